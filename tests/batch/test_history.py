import json
import shlex
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, ttest_1samp

import rundelta as rd
from benchmarks import bench_history
from tests.batch.stores import add_stranger, episodes, folder_of, store_of

BROKEN = {"search": 4, "refund": 30}
CRASHES = [4, 5, BROKEN, BROKEN, 4]
SAME = "no significant change"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("history"), CRASHES)


def nights(root, rates, tasks=80, trials=5, noise=0, broken=lambda night, task: False, cost=None, **columns):
    """A run for each rate of passing."""
    store, rng = rd.Store(root), np.random.default_rng(3)
    for night, rate in enumerate(rates):
        task = np.repeat(tasks[night] if isinstance(tasks, list) else np.arange(tasks), trials)
        chance = rate + rng.normal(0, noise) + 0.15 * np.cos(task)
        passed = (rng.random(len(task)) < chance) & ~np.array([broken(night, one) for one in task])
        frame = {"task": [f"t{one}" for one in task], "outcome": np.where(passed, "pass", "fail")}
        frame |= {"cost": cost[night] * rng.lognormal(0, 0.5, len(task))} if cost else {}
        store.add(pl.DataFrame(frame), f"n{night}", **{"axes": ["task"], "success": ["pass"]} | columns)
    return store


def turns(frame, *more):
    return frame.filter("turned").select("run_name", "verdict", *more).rows()


def test_marks_the_run_that_broke_it_and_the_one_that_mended_it(store):
    frame = store.history()
    assert turns(frame) == [("v2", "worse"), ("v4", "safer")]
    assert frame["delta"].to_list() == pytest.approx([None, 0.025, 0.3125, 0, -0.325])
    assert frame["ci_lo"][2] <= store.compare("v0,v1", "v2,v3").overall["ci_lo"][0] < 0.3125


@pytest.mark.parametrize(
    ("rates", "due"),
    [
        ([0.8, 0.68, 0.54], [("n1", "worse"), ("n2", "worse")]),
        ([0.8] * 4 + [0.7] * 4 + [0.56] * 4, [("n4", "worse"), ("n8", "worse")]),
        ([0.4] * 3 + [0.8] * 4 + [0.4], [("n3", "safer"), ("n7", "worse")]),
    ],
)
def test_finds_a_second_regression_and_one_after_a_gain(tmp_path, rates, due):
    assert turns(nights(tmp_path, rates).history()) == due


def test_luck_between_runs_is_no_turn_and_is_measured(tmp_path):
    store = nights(tmp_path, [0.6] * 14, tasks=10, trials=200, noise=0.05)
    frame = store.history()
    assert turns(frame) == [] != turns(store.history("n0"))
    assert frame["run_sd"][0] == pytest.approx(frame["rate"].std(), rel=0.1)


@pytest.mark.parametrize("noise", [0, 0.02, 0.05])
def test_an_unchanged_system_seldom_turns_in_60_runs(noise):
    assert bench_history.false_alarms(noise, 100) <= 0.05


@pytest.mark.parametrize("noise", [0, 0.02])
def test_weekly_steps_are_found_at_their_runs(noise):
    hardest, _, stray = bench_history.steps_found(noise, 30)
    assert hardest >= 0.9 and stray <= 0.1


def test_finds_one_task_that_broke_among_many(tmp_path):
    store = nights(tmp_path, [0.8] * 12, broken=lambda night, task: task == 44 and night >= 7)
    assert turns(store.history(), "slice") == [("n7", "worse", "task t44")]


def test_a_lone_rare_failure_is_no_turn(tmp_path):
    assert turns(store_of(tmp_path, [0, 0, 0, 0, 0, 0, {"search": 1, "refund": 0}]).history()) == []


def test_suites_are_series_and_new_hard_tasks_are_no_turn(tmp_path):
    old, more, other = np.arange(40), np.arange(60), np.arange(100, 140)
    suites = [old, other, old, other, old, more, more, other, more]
    rates = [0.7, 0.8, 0.7, 0.8, 0.7, 0.7, 0.7, 0.3, 0.7]
    frame = nights(tmp_path, rates, suites, broken=lambda night, task: 40 <= task < 60).history()
    assert frame["series"].to_list() == [1, 2, 1, 2, 1, 1, 1, 2, 1]
    assert turns(frame) == [("n7", "worse")]
    assert frame["rate"][5] < 0.55 and abs(frame["delta"][5]) < 0.1


def test_follows_measures_whether_declared_or_asked_for(tmp_path):
    store = nights(tmp_path, [0.7] * 8, cost=[1] * 5 + [1.4] * 3, measures=["cost:lower"])
    frame = store.history(measures=["cost:lower:p90"])
    assert turns(frame, "event") == [("n5", "worse", "cost"), ("n5", "worse", "cost:p90")]
    costs = store.episodes("n5").collect()["cost"].to_numpy()
    mean, p90 = frame.filter(run_name="n5", value_unit="number").to_dicts()
    assert (mean["value"], p90["value"], mean["rate"]) == pytest.approx(
        (costs.mean(), np.quantile(costs, 0.9), None)
    )
    assert (mean["value_lo"], mean["value_hi"]) == pytest.approx(ttest_1samp(costs, 0).confidence_interval())
    assert turns(store.history("n0"), "event") == [("n5", "worse", "cost")]


def test_runs_without_axes_are_arranged_and_paired_as_a_comparison_does(tmp_path, cli):
    for passes in 150, 150, 140:
        outcomes = ["pass"] * passes + ["fail"] * (200 - passes)
        rd.Store().add(
            pl.DataFrame({"id": [f"q{n}" for n in range(200)], "outcome": outcomes}), success="pass"
        )
    assert rd.Store().history()["turned"].to_list() == [False, False, True]
    assert not rd.Store().history(axes=[])["turned"].any()
    assert "Inferred from the columns: --axis id" in cli("history").stderr


def test_a_run_that_another_extends_is_counted_once(tmp_path):
    store, options = rd.Store(tmp_path), {"success": "pass", "quiet": True}
    store.sweep(passing, {"task": ["a"]}, name="short", replicates=5, **options)
    store.sweep(passing, {"task": ["a"]}, name="long", replicates=9, extend="short", **options)
    assert store.history()["n", "verdict", "problem"].rows() == [
        (None, "not compared", "its episodes are part of 'long'"),
        (9, "baseline", None),
    ]


def passing(task):
    return "pass"


def test_errors_can_fail_and_a_horizon_cuts(tmp_path):
    store = rd.Store(tmp_path)
    for errors in 0, 60:
        outcomes = ["pass"] * (100 - errors) + [None] * errors
        frame = pl.DataFrame({"outcome": outcomes, "steps": [1, 9] * 50})
        store.add(frame, f"e{errors}", success="pass", time="steps", axes=[])
    assert store.history()["n", "errored", "rate", "turned"].row(1) == (40, 60, 1, False)
    assert turns(store.history(errors="fail"), "event", "rate") == [
        ("e60", "worse", "pass", 0.4),
        ("e60", "worse", "errored", 0.6),
    ]
    assert store.history(horizon=5)["rate"].to_list() == [0.5, 0.5]


def test_runs_of_measures_alone_and_a_measure_of_yes_or_no(tmp_path):
    store = rd.Store(tmp_path)
    for name, late in ("a", 10), ("b", 60):
        frame = pl.DataFrame({"late": np.arange(100) < late, "score": np.arange(100.0)})
        store.add(frame, name, axes=[], measures=["late:lower", "score:higher"])
    rows = store.history().filter(run_name="b")["event", "value_unit", "value", "turned"].rows()
    assert rows == [("late", "rate", 0.6, True), ("score", "number", 49.5, False)]


def test_a_part_that_was_copied_in_twice_is_refused(tmp_path):
    store = store_of(tmp_path, [4, 4])
    (parts := folder_of(store, "v1") / "episodes").joinpath("part-00001.parquet").write_bytes(
        (parts / "part-00000.parquet").read_bytes()
    )
    assert store.history()["verdict"].to_list() == ["baseline", "refused"]


def test_summaries_give_the_same_history(tmp_path):
    store = store_of(tmp_path, CRASHES)
    cold = store.history()
    store.compact()
    assert store.history().equals(cold)


def test_a_baseline_marks_where_the_verdict_against_it_turned(store):
    frame = store.history("v0")
    assert frame["run_name"].to_list() == ["v0", "v1", "v2", "v3", "v4"]
    assert frame["verdict"].to_list() == ["baseline", SAME, "worse", "worse", SAME]
    assert frame["turned"].to_list() == [False, False, True, False, True]
    assert frame["events"].to_list() == [16, 20, 68, 68, 16]
    assert frame["created_at"].equals(store.runs()["created_at"])


def test_rates_have_wilson_intervals(store):
    for row in store.history().iter_rows(named=True):
        due = binomtest(row["events"], 160).proportion_ci(method="wilson")
        assert (row["n"], row["rate"]) == (160, row["events"] / 160)
        assert (row["rate_lo"], row["rate_hi"]) == pytest.approx(due)


@pytest.mark.parametrize("settings", [{}, {"scope": "conditions"}, {"margin": 0.01}, {"q": 1e-12}])
def test_each_row_is_what_a_comparison_says(store, settings):
    for row in store.history("v1", **settings).filter(pl.col("run_name") != "v1").iter_rows(named=True):
        direct = store.compare("v1", row["run_id"], **settings)
        assert row["verdict"] == direct.verdict
        assert (row["delta"], row["ci_lo"], row["ci_hi"]) == direct.overall["delta", "ci_lo", "ci_hi"].row(0)


def test_each_event_has_a_verdict_of_its_own(tmp_path):
    store = rd.Store(tmp_path)
    for counts in (300, 100, 100), (100, 300, 100):
        outcomes = [name for name, count in zip("abc", counts, strict=True) for _ in range(count)]
        store.add(pl.DataFrame({"task": "t", "outcome": [*outcomes, "ok"]}), axes=["task"], failures=[*"abc"])
    assert store.compare().verdict == "trade"
    due = [("a", "safer"), ("b", "worse"), ("c", SAME), ("any failure", SAME)]
    assert store.history()["event", "verdict"].rows()[4:] == due
    assert store.history("#1")["event", "verdict"].rows()[4:] == due


def test_doubt_is_not_a_turn(store):
    frame = store.history(runs=["v4", "v1"], baseline="v0", margin=0.075)
    assert frame["verdict"].to_list() == ["baseline", "too small to tell", SAME]
    assert not frame["turned"].any()


@pytest.mark.parametrize(
    ("where", "n", "events"),
    [
        ({"task": "refund"}, 80, 60),
        ({"task": "search"}, 80, 8),
        ({"task": "refund", "load": "1"}, 40, 30),
        ({"load": [1, 2.5]}, 160, 68),
    ],
)
def test_a_slice(store, where, n, events):
    row = store.history(runs=["v0", "v2"], where=where).row(1, named=True)
    assert (row["n"], row["events"], row["turned"]) == (n, events, events > 8)


def test_a_paired_slice_is_the_comparison_of_those_episodes(tmp_path):
    row = (
        store_of(tmp_path, [4, BROKEN], pair_by="trial")
        .history("v0", where={"task": "refund"})
        .row(1, named=True)
    )
    sides = (episodes(count).filter(task="refund") for count in (4, BROKEN))
    direct = rd.compare(*sides, axes=["task", "load"], pair_by="trial", failures=["crash"])
    assert (row["delta"], row["ci_lo"], row["ci_hi"]) == direct.overall["delta", "ci_lo", "ci_hi"].row(0)


def test_a_value_is_text_whatever_it_holds(tmp_path):
    odd = "x') OR ('1'='1"
    store = store_of(tmp_path, [{odd: 1, "other": 9}, {odd: 2, "other": 9}, {"other": 9}])
    frame = store.history(where={"task": odd})
    assert frame["events"].to_list() == [2, 4, None]
    assert "passes the filter" in frame["problem"][2]


@pytest.mark.parametrize("settings", [{}, {"events": ["crash:failure"]}])
def test_runs_from_before_the_first_crash_have_a_rate_of_zero(tmp_path, settings):
    frame = store_of(tmp_path, [0, 0, 12], failures=[]).history(**settings)
    assert frame["rate", "turned"].rows() == [(0, False), (0, False), (0.3, True)]


def test_runs_that_cannot_be_compared_keep_their_rows(tmp_path):
    store = store_of(tmp_path, [4, 30, 30, 30])
    add_stranger(store)
    store.add(episodes(30), "last", axes=["task", "load"], failures=["crash"])
    next((folder_of(store, "v2") / "episodes").iterdir()).write_text("not Parquet")
    (folder_of(store, "v3") / "manifest.json").write_text("{")
    alone = store.history()
    assert alone["verdict"].to_list() == ["baseline", "worse", "refused", "baseline", SAME, "refused"]
    frame = store.history("v0")
    assert frame["verdict"].to_list() == ["baseline", "worse", "refused", "refused", "worse", "refused"]
    assert frame["turned"].to_list() == [False, True, False, False, False, False]
    causes = "damaged", "no condition in common", "manifest.json"
    assert all(cause in why for cause, why in zip(causes, frame["problem"].drop_nulls(), strict=True))


def test_the_baseline_has_a_rate_without_any_comparison(tmp_path):
    store = store_of(tmp_path, [4])
    assert store.history()["rate", "verdict"].rows() == [(0.1, "baseline")]
    add_stranger(store)
    assert store.history("v0")["rate", "verdict"].rows() == [(0.1, "baseline"), (None, "refused")]


def test_writes_nothing(store):
    files = sorted(store.root.rglob("*"))
    store.history()
    assert sorted(store.root.rglob("*")) == files


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": {"tsak": "refund"}}, "no column 'tsak'"),
        ({"where": {"task": "refnud"}}, "its values are 'refund', 'search'"),
        ({"where": {"load": "heavy"}}, "no run has load 'heavy'"),
        ({"where": {"task": []}}, "passes the filter"),
        ({"where": "load > 9"}, "passes the filter"),
        ({"measures": "cots:lower"}, "no column 'cots'"),
        ({"baseline": "v9"}, "no run 'v9'"),
        ({"runs": []}, "no run to follow"),
        ({"fail_on": "worse"}, "no gate"),
    ],
)
def test_refusals(store, options, cause):
    with pytest.raises(rd.RundeltaError, match=cause):
        store.history(**options)


def test_command(store, cli):
    lines = cli("history", "--store", store.root, "--where", "task=refund").stdout.splitlines()
    assert "75.0% (64.5 to 83.2)" in lines[3]
    assert [line.split()[1] for line in lines if line.endswith("turned")] == ["v2", "v4"]
    both = "--where", "task=refund", "--where", "task=search"
    rows = json.loads(cli("history", "--store", store.root, *both, "--run", "v2", "--json").stdout)
    assert [(row["run_name"], row["n"]) for row in rows] == [("v2", 160)]
    cli("history", "--store", store.root, "--where", "refund", code=1)


@pytest.mark.parametrize("where", [["task=refund"], ["task=refund", "task=search"], ["load < 2"]])
def test_command_gives_the_way_to_each_turns_comparison(store, cli, where):
    printed = cli("history", "--store", store.root, *(f"--where={one}" for one in where)).stdout
    words = shlex.split(printed.partition("at v2: rundelta ")[2].splitlines()[0])
    assert words[:3] == ["diff", "v0,v1", "v2,v3"]
    assert "worse" in cli(*words).stdout


def test_command_draws_a_chart(store, cli):
    cli("history", "--store", store.root, "--chart", "history.svg")
    assert "v2" in "".join(ElementTree.parse("history.svg").getroot().itertext())


def test_command_refuses_a_history_without_any_rate(store, cli):
    result = cli("history", "--store", store.root, "--event", "crsah", code=1)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert "ended in 'crsah'" in result.stderr


def test_command_names_the_value_that_is_no_number(store, cli):
    values = "--where", "load=1", "--where", "load=heavy"
    assert "no run has load 'heavy'" in cli("history", "--store", store.root, *values, code=1).stderr


def test_command_does_not_round_a_rare_event_to_nothing(cli):
    for count in 1, 20:
        outcomes = ["crash"] * count + ["ok"] * (50_000 - count)
        rd.Store().add(pl.DataFrame({"outcome": outcomes}), failures=["crash"])
    _, before, after = cli("history", "--baseline", "#1").stdout.splitlines()
    assert "0.002% (" in before
    assert "0.04% (0.03 to 0.06)" in after
    assert "+0.04 (+0.02 to +0.06)  worse" in after


def test_command_says_which_run_is_partial(tmp_path, cli):
    store = store_of(tmp_path / "runs", [4, 5, 30])
    manifest = folder_of(store, "v2") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"status": "partial"}))
    assert cli("history", "--store", store.root).stderr.startswith("warning: v2 is partial")
    assert not cli("history", "--store", store.root, "--run", "v0", "--run", "v1").stderr
