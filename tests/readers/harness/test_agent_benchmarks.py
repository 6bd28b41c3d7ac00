import pytest

from rundelta.base.errors import InputError
from rundelta.readers.harness import read_logs
from tests.readers.harness.logs import outcomes, read, rows, swe_report, tally, write


def test_tau_bench_exceptions_are_errors_though_logged_as_zero(tmp_path):
    results = [(1 - 1e-9, {}), (0.0, {"reward_info": None}), (0.0, {"error": "RateLimit", "traceback": ""})]
    trials = [
        {"task_id": 3, "reward": r, "info": info, "traj": [], "trial": i}
        for i, (r, info) in enumerate(results)
    ]
    frame = read(write(tmp_path / "a.json", trials)).frame.select("task", "outcome", "error", "trial")
    assert frame.rows() == [(3, "pass", None, 0), (3, "fail", None, 1), (3, None, "RateLimit", 2)]


def test_tau2_domains_of_one_model_are_one_run(tmp_path):
    endings = [("user_stop", 1.0), ("max_steps", 0.0), ("user_error", 0.0), ("agent_stop", None)]
    simulations = [
        {"task_id": "0", "termination_reason": ending, "reward_info": None if r is None else {"reward": r}}
        for ending, r in endings
    ]
    for domain in ("airline", "retail"):
        info = {"agent_info": {"llm": "m"}, "environment_info": {"domain_name": domain}}
        tasks = [{"id": "0"}, {"id": "1"}]
        write(tmp_path / f"{domain}.json", {"info": info, "tasks": tasks, "simulations": simulations})
    log = read(tmp_path)
    assert (log.name, log.axes) == ("m", ("domain", "task"))
    assert outcomes(log) == ["pass", "fail", None, None] * 2
    assert "Left out 1 retail task that never ran." in log.notes


def test_swe_bench_run_report(tmp_path):
    lists = {"empty_patch_ids": [4], "error_ids": [5], "infra_failure_ids": [3], "incomplete_ids": [6]}
    log = read(swe_report(tmp_path / "a.json", [1], [2, 3], **lists))
    assert outcomes(log) == ["resolved", "unresolved", None, "empty_patch", None]
    assert log.frame.row(0)[:2] == ("acme/app", "acme__app-1")
    assert "ran 5 of 10" in log.notes[1]


def test_swe_bench_instance_reports_count_once_beside_their_run_report(tmp_path):
    for number in (1, 2):
        verdict = {"patch_is_None": False, "resolved": number == 1, "tests_status": {}}
        write(tmp_path / f"logs/run/m/acme__app-{number}/report.json", {f"acme__app-{number}": verdict})
    assert outcomes(read(tmp_path)) == ["resolved", "unresolved"]
    swe_report(tmp_path / "m.run.json", [1], [2], empty_patch_ids=[3])
    assert outcomes(read(tmp_path)) == ["resolved", "unresolved", "empty_patch"]


def test_a_leaderboard_entry_is_never_read_as_all_resolved(tmp_path):
    lists = {"no_generation": ["a__b-2"], "no_logs": ["a__b-3"], "resolved": ["a__b-1"]}
    path = write(tmp_path / "entry/results/results.json", lists)
    with pytest.raises(InputError, match="--choose instances="):
        read(path)
    expected = ["resolved", "empty_patch", None, "unresolved"]
    (ids := tmp_path / "ids.txt").write_text("a__b-1\na__b-4\n")
    assert outcomes(read(path, instances=str(ids))) == expected
    (tmp_path / "entry/logs/a__b-4").mkdir(parents=True)
    assert (read(path).name, outcomes(read(path))) == ("entry", expected)
    assert (
        outcomes(read(write(tmp_path / "old.json", lists | {"generated": ["a__b-1", "a__b-4"]}))) == expected
    )


def test_the_leaderboard_sites_files(tmp_path):
    details = {"a__b-1": {"cost": 0.5, "resolved": True}, "a__b-2": {"cost": 1, "resolved": False}}
    assert outcomes(read(write(tmp_path / "m/per_instance_details.json", details))) == [
        "resolved",
        "unresolved",
    ]
    entries = [{"name": "m", "per_instance_details": details}, {"name": "n", "per_instance_details": details}]
    for document in (
        {"m": details, "n": details},
        {"leaderboards": [{"results": [*entries, {"name": "bare"}]}]},
    ):
        path = write(tmp_path / "site.json", document)
        assert [log.name for log in read_logs([path], {})] == ["m", "n"]
        assert read(path, model="n").frame["cost_usd"].to_list() == [0.5, 1]


def trial(task, resolved, mode="unset"):
    times = {"agent_started_at": "2026-01-01T00:00:00+00:00", "agent_ended_at": "2026-01-01T00:01:30+00:00"}
    return {"trial_name": task, "task_id": task, "is_resolved": resolved, "failure_mode": mode} | times


def test_terminal_bench_run_folder(tmp_path):
    trials = [
        trial("a", True, "agent_timeout"),
        trial("b", False, "agent_timeout"),
        trial("c", False),
        trial("d", None, "parse_error"),
    ]
    for each in trials:
        write(tmp_path / "run" / each["task_id"] / "1-of-1/results.json", each)
    expected = ["resolved", "agent_timeout", "unresolved", None]
    assert outcomes(read(tmp_path)) == expected
    write(tmp_path / "run/results.json", {"results": trials})
    write(tmp_path / "run/run_metadata.json", {"agent_name": "x", "task_ids": list("abcde")})
    log = read(tmp_path, agent="x")
    assert (log.name, outcomes(log)) == ("run", expected)
    assert rows(log, "task", "outcome", "error", "failure_mode", "latency_s")[3] == (
        "d",
        None,
        "parse_error",
        "parse_error",
        90,
    )
    assert "Left out 1 task that never ran." in log.notes


def test_harbor_trials_make_a_run_for_each_agent(tmp_path):
    job = write(tmp_path / "job/result.json", {"n_total_trials": 10})
    with pytest.raises(InputError, match="only totals"):
        read(job)
    results = [(1, None), (0, None), (0, "AgentTimeoutError"), (0, "ApiRateLimitError"), (None, "Other")]
    for agent in "xy":
        for index, (reward, fault) in enumerate(results):
            fields = {"task_name": "t", "trial_name": "t", "task_checksum": "", "agent_info": {"name": agent}}
            fields["verifier_result"] = None if reward is None else {"rewards": {"reward": reward}}
            fields["exception_info"] = fault and {"exception_type": fault}
            fields["reward_valid"] = fault != "ApiRateLimitError"
            write(tmp_path / f"job/t__{agent}{index}/result.json", fields)
    assert len(read_logs([tmp_path], {})) == 2
    assert tally(read(tmp_path, agent="y")) == {"resolved": 1, "unresolved": 1, "agent_timeout": 1, None: 2}


def test_a_patch_that_was_never_evaluated_is_no_failure(tmp_path):
    ids = [f"a__b-{number}" for number in range(4)]
    lists = {"generated": ids, "with_logs": ids[:3], "no_apply": ids[2:3], "resolved": ids[:1]}
    log = read(write(tmp_path / "results.json", {"no_generation": []} | lists))
    assert outcomes(log) == ["resolved", "unresolved", "unresolved", None]
    assert log.frame["error"][3] == "no logs"


def tau2(domain="airline", implementation="llm_agent"):
    info = {
        "agent_info": {"llm": "m", "implementation": implementation},
        "environment_info": {"domain_name": domain},
    }
    return {"info": info, "tasks": [{"id": "0"}, {"id": "1"}]}


def simulation(number, reward):
    return {"id": f"s{number}", "task_id": str(number), "reward_info": {"reward": reward}, "agent_cost": 0.5}


def test_a_tau2_folder_is_its_simulations_without_the_discarded_tries(tmp_path):
    index = [{"id": f"s{n}", "task_id": str(n), "reward": 1.0} for n in (0, 1)]
    path = write(tmp_path / "results.json", tau2() | {"simulation_index": index})
    write(tmp_path / "hallucination_discarded/results.json", tau2() | {"simulations": [simulation(0, 0)]})
    assert outcomes(read(tmp_path)) == ["pass", "pass"]
    write(tmp_path / "simulations/s0.json", simulation(0, 1))
    with pytest.raises(InputError, match=r"s1\.json, which is missing"):
        read(tmp_path)
    write(tmp_path / "simulations/s1.json", simulation(1, 1))
    for given in (path, tmp_path):
        assert rows(read(given), "sample_id", "outcome", "cost_usd") == [
            ("s0", "pass", 0.5),
            ("s1", "pass", 0.5),
        ]


def test_tau2_agents_of_one_model_are_separate_runs(tmp_path):
    for domain, agent in (("airline", "llm_agent"), ("telecom", "llm_agent_gt")):
        write(tmp_path / f"{domain}.json", tau2(domain, agent) | {"simulations": [simulation(0, 1)]})
    assert len(read_logs([tmp_path], {"files": "merge"})) == 2


def test_sb_cli_reports_of_different_runs_or_data_sets_are_not_shards(tmp_path):
    for number, name in enumerate(["lite__test__a", "lite__test__b", "verified__test__a"]):
        swe_report(tmp_path / f"swe-bench_{name}.json", [number])
    assert len(read_logs([tmp_path], {})) == 3


def harbor_trial(folder, task="t", reward=1, fault=None, **fields):
    fields = {
        "task_name": task,
        "trial_name": folder.name,
        "task_checksum": "",
        "agent_info": {"name": "x"},
        "verifier_result": {"rewards": {"reward": reward}},
        "exception_info": fault and {"exception_type": fault},
    } | fields
    return write(folder / "result.json", fields)


def test_older_harbor_trials_lose_their_reward_to_an_outage_too(tmp_path):
    for number, fault in enumerate(
        ["ApiRateLimitError", "Timeout", "ContextWindowExceededError", "OwnError"]
    ):
        harbor_trial(tmp_path / f"t__{number}", reward=0, fault=fault)
    harbor_trial(tmp_path / "t__9", step_results=[{"exception_info": {"exception_type": "ApiError"}}])
    assert outcomes(read(tmp_path)) == [None, None, "unresolved", "unresolved", None]


def test_a_verifiers_reports_belong_to_their_trial(tmp_path):
    usage = {"n_input_tokens": 10, "n_output_tokens": 2, "cost_usd": 0.5}
    harbor_trial(tmp_path / "a__b-1__x", agent_result=usage)
    write(tmp_path / "a__b-1__x/verifier/report.json", {"a__b-1": {"resolved": True}})
    expected = [("a__b-1__x/result.json", 12, 0.5)]
    assert rows(read(tmp_path), "source_file", "total_tokens", "cost_usd") == expected
    job = write(tmp_path / "result.json", {"n_total_trials": 1})
    for given in ([job], [tmp_path], [job, tmp_path / "a__b-1__x"]):
        assert rows(read(*given), "source_file", "total_tokens", "cost_usd") == expected


def test_harbor_keeps_data_sets_and_agents_arguments_apart(tmp_path):
    harbor_trial(tmp_path / "job/t__1", source="easy")
    harbor_trial(tmp_path / "job/t__2", source="hard", reward=0)
    assert rows(read(tmp_path), "task", "outcome") == [
        ("t (dataset=easy)", "resolved"),
        ("t (dataset=hard)", "unresolved"),
    ]
    harbor_trial(tmp_path / "job/t__3", config={"agent": {"kwargs": {"effort": "high"}}})
    assert [log.name for log in read_logs([tmp_path], {})] == ["job-effort=unset", "job-effort=high"]


def test_a_harbor_jobs_file_is_enough(tmp_path):
    stats = {
        "reward_stats": {"reward": {"1.0": ["a__b-1__p", "c__q"], "0.0": ["c__r", "d__s", "e__t"]}},
        "exception_stats": {
            "ApiRateLimitError": ["d__s"],
            "AgentTimeoutError": ["e__t"],
            "OwnError": ["f__u"],
        },
    }
    job = {"n_total_trials": 7, "stats": {"evals": {"x__m__bench": stats}}}
    log = read(write(tmp_path / "result.json", job), agent="x", model="m")
    assert rows(log, "task", "outcome") == [
        *[("a__b-1", "resolved"), ("c", "resolved"), ("c", "unresolved")],
        *[("d", None), ("e", "agent_timeout"), ("f", None)],
    ]
    assert "Left out 1 trial of which the job has no result." in log.notes
