"""Several runs a side: their spread is part of every test."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_1samp, ttest_ind

import rundelta as rd


def night(passes, trials=5):
    """From each task's number of passes."""
    task, trial = np.indices((len(passes), trials)).reshape(2, -1)
    return pl.DataFrame({"task": task, "outcome": trial < np.asarray(passes)[task]})


def overall(before, after, **options):
    return rd.compare(before, after, axes="task", success=True, **options).overall.row(0, named=True)


def test_the_overall_test_is_students_on_the_runs():
    before, after = [50, 60, 72, 55, 41], [40, 45, 62, 33, 48]
    found = overall(*([night([count] * 4, 100) for count in side] for side in (before, after)))
    expected = ttest_ind(np.array(after) / 100, np.array(before) / 100)
    assert found["p"] == pytest.approx(expected.pvalue)
    assert (found["ci_lo"], found["ci_hi"]) == pytest.approx(expected.confidence_interval())


def test_a_run_counts_in_the_spread_though_one_of_its_conditions_errored():
    before, after = ([night([count] * 30, 20) for count in side] for side in ([10, 12, 14], [11, 13, 4]))
    whole = overall(before, after)
    after[2] = after[2].with_columns(outcome=pl.when(pl.col("task") > 0).then("outcome"))
    assert overall(before, after)["run_sd"] == pytest.approx(whole["run_sd"], rel=0.05)


def test_conditions_that_are_their_own_clusters_are_a_sample_of_changes():
    before, after = np.array([20, 20, 20, 20, 20, 20, 10, 10]), np.array([0, 20, 2, 20, 20, 5, 18, 10])
    found = overall(night(before, 20), night(after, 20), cluster="task")
    assert found["p"] == pytest.approx(ttest_1samp(after - before, 0).pvalue)


def test_tasks_that_are_all_or_none_by_run_raise_no_alarm():
    rng = np.random.default_rng(0)
    nights = [night(5 * (rng.random(80) < 0.85)) for _ in range(8)]
    cells = rd.compare(nights[:7], nights[7], axes="task", success=True).cells
    assert cells.filter(value_a=1, value_b=0).height
    assert not cells["counted"].any()


def test_a_steady_task_that_breaks_fails_the_nightly_gate(tmp_path):
    rng, store = np.random.default_rng(0), rd.Store(tmp_path)
    for at in range(8):
        store.add(night([5 * (at < 7), *rng.binomial(5, 0.8, 79)]), f"night-{at}", axes="task", success=True)
    result = store.check("last:7", "latest")
    assert result.verdict == "failed"
    assert result.cells.filter("counted")["task"].to_list() == [0]


def test_an_earlier_breakage_does_not_hide_the_next():
    nights = [night([5 * (at not in (3, 4)), 5 * (at < 7), *[5] * 78]) for at in range(8)]
    assert rd.check(nights[:7], nights[7], axes="task", success=True).verdict == "failed"


def test_few_runs_that_disagree_cannot_pass():
    before, after = ([night([count] * 20, 20) for count in side] for side in ([10, 16], [13, 14]))
    assert rd.check(before, after, axes="task", success=True).verdict == "inconclusive"


def test_few_runs_give_way_to_their_training_seeds(tmp_path):
    store = rd.Store(tmp_path)
    for name, counts in {
        "a1": [20, 50, 80],
        "a2": [21, 51, 81],
        "b1": [10, 35, 70],
        "b2": [11, 36, 71],
    }.items():
        seeds = (night([count] * 4, 100).with_columns(train_seed=at) for at, count in enumerate(counts))
        store.add(pl.concat(seeds), name, axes="task", success=True)
    assert not store.compare("a*", "b*").overall["counted"].any()


def test_a_list_of_lazy_frames_is_a_group():
    nights = [night([count] * 10) for count in (1, 2, 3, 4)]
    assert overall([one.lazy() for one in nights], nights[0]) == overall(nights, nights[0])


def test_one_algorithm_against_itself(shared):
    sides = (shared / "cases/training_seeds" / name for name in ("before.csv", "after.csv"))
    result = rd.compare(*sides, success="ok")
    assert not any(frame["counted"].any() for frame in (result.overall, result.cells))
    assert "--cluster train_seed" in str(result)
