"""DeepEval, LeRobot, EvalPlus, HELM and BFCL."""

import json

import pytest

from rundelta.base.errors import InputError
from tests.readers.harness.logs import outcomes, read, rows, tally, write


def deepeval_case(name, text, success=True, **metric):
    metrics = [{"name": "Tone", "score": 0.9} | metric]
    return {"name": name, "input": text, "success": success, "metricsData": metrics, "tokenCost": 0.5}


@pytest.mark.parametrize("name", ["test_case_{}", "test_bot[test_case{}]", "test_bot[golden{}]"])
def test_deepeval_matches_numbered_cases_by_their_input(tmp_path, name):
    def cases(texts):
        run = {
            "testCases": [deepeval_case(name.format(i), text, text == "a") for i, text in enumerate(texts)]
        }
        return dict(rows(read(write(tmp_path / "a.json", {"testRunData": run})), "test", "outcome"))

    assert cases("abc") == cases("cab")
    assert len(cases("abc")) == 3


def test_deepeval_conversations_and_a_judges_outage(tmp_path):
    cases = [
        deepeval_case("greets", "Hi"),
        deepeval_case("sums", "2 + 3?", False, score=None, error="HTTP 503"),
    ]
    talk = {
        "name": "conversational_test_case_0",
        "success": False,
        "turns": [{"role": "user", "content": "Help"}],
    }
    log = read(write(tmp_path / "a.json", {"testCases": cases, "conversationalTestCases": [talk]}))
    assert rows(log, "test", "outcome", "error", "score", "cost_usd")[:2] == [
        ("greets", "pass", None, 0.9, 0.5),
        ("sums", None, "HTTP 503", None, 0.5),
    ]
    assert (log.frame["test"][2][:6], outcomes(log)[2]) == ("Help #", "fail")


def test_lerobot_tasks_and_the_earlier_single_task(tmp_path):
    metrics = {
        "sum_rewards": [2.5, 0],
        "max_rewards": [1, 0],
        "successes": [True, False],
        "video_paths": ["a"],
    }
    tasks = [{"task_group": "shelf", "task_id": n, "metrics": metrics} for n in (0, 1)]
    log = read(write(tmp_path / "policy/eval_info.json", {"per_task": tasks}))
    assert log.name == "policy"
    assert rows(log, "task_id", "sample_id", "outcome", "score")[1:3] == [
        (0, 1, "failure", 0),
        (1, 0, "success", 2.5),
    ]
    earlier = {"per_episode": [{"episode_ix": 0, "sum_reward": 1, "success": True, "seed": 1000}]}
    assert rows(read(write(tmp_path / "a.json", earlier)), "outcome", "seed") == [("success", 1000)]
    metrics["successes"].pop()
    with pytest.raises(InputError, match="not laid out as LeRobot"):
        read(write(tmp_path / "b.json", {"per_task": tasks}))


def test_evalplus_needs_both_sets_of_tests_to_pass(tmp_path):
    verdicts = [("pass", "pass"), ("pass", "fail"), ("fail", "pass"), ("pass", "timeout")]
    solutions = [{"base_status": base, "plus_status": plus} for base, plus in verdicts]
    path = write(tmp_path / "m.eval_results.json", {"hash": "0", "eval": {"Mbpp/2": solutions}})
    log, base = read(path), read(path, tests="base")
    assert (log.name, outcomes(log)) == ("m", ["pass", "fail_plus", "fail", "timeout"])
    assert outcomes(base) == ["pass", "pass", "fail", "pass"]
    assert (log.frame["dataset"][0], base.frame["dataset"][0]) == ("Mbpp+", "Mbpp")
    earlier = {
        "nfiles": 2,
        "base": [["success", []], ["success", []]],
        "plus": [["success", []], ["failed", []]],
    }
    assert outcomes(read(write(path, {"hash": "0", "eval": {"Mbpp/2": earlier}}))) == ["pass", "fail_plus"]


def helm_record(instance, perturbation=None, **stats):
    stats = [{"name": {"name": name}, "count": 1, "mean": mean} for name, mean in stats.items()]
    return {"instance_id": instance, "train_trial_index": 0, "stats": stats, "perturbation": perturbation}


def helm_run(folder, scenario, *records):
    write(folder / "run_spec.json", {"name": f"{scenario}:model=a_m,k=1", "adapter_spec": {"model": "a/m"}})
    return write(folder / "per_instance_stats.json", records)


def test_a_helm_suite_is_a_run_judged_by_each_scenarios_own_metric(tmp_path):
    usage = {"num_prompt_tokens": 10, "num_output_tokens": 2, "inference_runtime": 1.5}
    perturbed = helm_record("id0", {"name": "typos"}, exact_match=0)
    helm_run(
        tmp_path / "a", "mmlu", helm_record("id0", exact_match=1, quasi_exact_match=0, **usage), perturbed
    )
    helm_run(
        tmp_path / "b", "math", helm_record("id0", exact_match=1, **usage), helm_record("id0", math_equiv=0)
    )
    log = read(tmp_path)
    assert log.name == "a-m"
    assert rows(log, "task", "outcome", "total_tokens", "latency_s") == [
        ("mmlu:k=1", "correct", 12, 1.5),
        ("math:k=1", "incorrect", 12, 1.5),
    ]
    assert "Task mmlu:k=1: left out 1 perturbed copy." in log.notes


def test_helm_does_not_assume_a_direction(tmp_path):
    path = helm_run(tmp_path, "toxicity", helm_record("id0", toxic_frac=0.2))
    with pytest.raises(InputError, match="--choose better=lower"):
        read(path)
    assert read(path, better="lower").measure == "score:lower"


def lines(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def test_bfcl_counts_the_passes_that_it_does_not_list(tmp_path):
    totals, failure = (
        {"accuracy": 0.75, "correct_count": 3, "total_count": 4},
        {"id": "simple_1", "valid": False},
    )
    path = lines(tmp_path / "score/m/non_live/BFCL_v4_simple_score.json", totals, failure)
    assert (read(path).name, tally(read(path))) == ("m", {"correct": 3, "incorrect": 1})
    answers = [{"id": f"simple_{n}", "result": "f()", "latency": [[1, 2], [3]]} for n in range(4)]
    answers[3]["result"] = "Error during inference: 429"
    lines(tmp_path / "result/m/non_live/BFCL_v4_simple_result.json", *answers)
    assert rows(read(tmp_path), "category", "case", "outcome", "latency_s")[1:] == [
        ("simple", "simple_1", "incorrect", 6),
        ("simple", "simple_2", "correct", 6),
        ("simple", "simple_3", None, 6),
    ]
    with pytest.raises(InputError, match="counts 1 failures of 4 and lists 0"):
        read(lines(path, totals))
    assert tally(read(lines(path, totals | {"total_count": 3}))) == {"correct": 3}
