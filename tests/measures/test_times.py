from collections import Counter

import numpy as np
import polars as pl
import pytest
from scipy import stats

import rundelta as rd
from rundelta.api.result import content_of
from rundelta.summaries.times import outcomes_by_condition


def timed(rng, scale, n=60):
    labels = rng.choice(["fail", "ok", "lost"], 3 * n, p=[0.5, 0.3, 0.2])
    return pl.DataFrame(
        {"task": np.repeat(["a", "b", "c"], n), "outcome": labels, "s": rng.exponential(scale, 3 * n).round()}
    )


def test_cells_match_scipy_with_ties_zeros_censoring_and_a_cut():
    rng = np.random.default_rng(0)
    runs = timed(rng, 6), timed(rng, 2)
    result = rd.compare(*runs, axes="task", time="s", censored="lost", failures="fail", horizon=5)
    for cell in result.cells.iter_rows(named=True):
        samples = (run.filter(task=cell["task"]) for run in runs)
        a, b = (
            stats.CensoredData.right_censored(
                s["s"].clip(None, 5).to_numpy(), ((s["outcome"] != "fail") | (s["s"] > 5)).to_numpy()
            )
            for s in samples
        )
        assert cell["p"] == pytest.approx(stats.logrank(a, b).pvalue, rel=1e-10)
    assert (result.verdict, result.cells["mde_test"][0]) == ("worse", "logrank")
    assert result.sentence.startswith("fail came sooner")


def test_a_slower_run_is_not_cut_at_the_faster_ones_longest_time():
    fast, slow = (pl.DataFrame({"outcome": ["ok"] * 20, "s": np.arange(1, 21) * k}) for k in (1, 50))
    result = rd.compare(fast, slow, time="s", success="ok")
    assert (
        result.cells["events_b"].item(),
        content_of(result).study.truncated,
        content_of(result).study.horizon,
    ) == (20, 0, None)
    by_time = rd.compare(fast, slow, time="s", success="ok", method="logrank_bh").cells.row(0, named=True)
    assert (by_time["verdict"], by_time["delta"]) == ("worse", 0)
    assert by_time["direction_note"]


def test_log_rank_does_not_hide_errors_or_a_success_that_became_rarer():
    before = pl.DataFrame({"outcome": ["ok"] * 800, "s": np.linspace(10, 20, 800)})
    options = {"time": "s", "success": "ok", "method": "logrank_bh"}
    hasty = pl.DataFrame({"outcome": ["ok"] * 744 + ["wrong"] * 56, "s": 1.0})
    result = rd.check(before, hasty, **options)
    assert (content_of(result).word, result.verdict) == ("safer", "inconclusive")
    assert "fisher_bh" in dict(rd.compare(before, hasty, **options).details)["next"]
    broken = before.with_columns(outcome=pl.when(pl.int_range(800) % 4 == 0).then("outcome"))
    assert "errors count as failures" in rd.check(before, broken, **options).sentence


def test_competing_shift_lists_the_other_outcomes_that_moved():
    before = pl.DataFrame({"outcome": ["fail"] * 10 + ["ok"] * 40, "s": 1.0})
    after = pl.DataFrame({"outcome": ["fail"] * 10 + ["slow"] * 40, "s": 1.0})
    cells = rd.compare(before, after, time="s", events=["fail", "slow"], method="logrank_bh").cells
    assert cells["competing_shift"].to_list() == [["ok", "slow"], ["ok"]]


def test_incidence_curves_run_from_zero_to_the_horizon():
    before = pl.DataFrame({"outcome": ["fail", "lost", "fail", "ok"], "s": [1, 2, 3, 4]})
    after = pl.DataFrame({"outcome": ["fail", "ok"], "s": [0, 4]})
    result = rd.compare(before, after, time="s", censored="lost", failures="fail", horizon=9)
    curve = result.incidence(result.cells["config_hash"])["t", "before", "after"].to_numpy()
    np.testing.assert_allclose(curve, [(0, 0, 0.5), (1, 0.25, 0.5), (3, 0.625, 0.5), (9, 0.625, 0.5)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "logrank_bh"}, "log-rank needs times"),
        ({"horizon": 3}, "horizon needs times"),
        ({"time": "s", "censored": "lost", "errors": "fail"}, "they have no time"),
        ({"time": "gaps", "method": "logrank_bh"}, "'before' lacks one for 60 episodes"),
        ({"time": "s", "censored": "lost", "events": "lost"}, "marks censored episodes"),
    ],
)
def test_refusals(options, message):
    frame = timed(np.random.default_rng(0), 3).with_columns(gaps=pl.when(pl.col("task") != "a").then("s"))
    with pytest.raises(rd.InputError, match=message):
        rd.compare(frame, frame, failures="fail", **options)


@pytest.mark.parametrize("endings", [["died"], ["died", "died", "left"], ["died", "left"]])
def test_beside_a_censored_label_every_outcome_is_compared(endings):
    run = pl.DataFrame({"outcome": [*endings, "alive"], "days": range(1, len(endings) + 2)})
    assert rd.compare(run, run, time="days", censored="alive").overall["event"].to_list() == sorted(
        set(endings)
    )


@pytest.mark.parametrize("horizon", [None, 4])
@pytest.mark.parametrize("censored", [None, "lost"])
@pytest.mark.parametrize("events", [["fail"], ["fail", "ok"], ["fail", "lost"], ["fail", "ok", "lost"]])
def test_outcomes_by_condition_are_the_same_from_counts_or_episodes(events, censored, horizon):
    rng = np.random.default_rng(0)
    runs, events = (timed(rng, 6), timed(rng, 2)), [event for event in events if event != censored]
    result = rd.compare(*runs, axes="task", time="s", censored=censored, failures=events, horizon=horizon)
    found, tasks = (
        outcomes_by_condition(content_of(result).study, content_of(result).counts),
        content_of(result).compared_conditions["task"],
    )
    for run, column in zip(runs, ("ended_a", "ended_b"), strict=True):
        ended = Counter(
            (task, outcome) for task, outcome, s in run.rows() if outcome != censored and s <= (horizon or s)
        )
        assert {
            (tasks[at], outcome): n for at, outcome, n in found["condition", "outcome", column].rows()
        } == ended
