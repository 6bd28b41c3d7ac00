"""Medians and percentiles, through the public interface."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import rundelta as rd
from tests.measures.tables import normal, overall, table

P95, MEDIAN = ({"measures": f"x:lower:{name}", "axes": "task"} for name in ("p95", "median"))


@pytest.mark.parametrize(
    ("provider", "median", "p95"),
    [("bedrock", 0.3877, 0.5421), ("lepton", 0.9253, 1.0116), ("replicate", 1.1880, 24.2281)],
)
def test_published_latencies(shared, provider, median, p95):
    options = {"measures": ["ttft_s:lower:median", "ttft_s:lower:p95"], "error": "error_code"}
    result = rd.compare(
        shared / "data/llmperf_70b/data.csv", run_column="provider", pick=["anyscale", provider], **options
    )
    assert result.verdict == "worse"
    assert_allclose(result.overall.select("value_a", "value_b"), [[0.2128, median], [0.3620, p95]], atol=1e-4)


def test_a_slower_tail_fails_the_p95_and_not_the_median():
    after = normal(1, 2000)
    runs = table(normal(0, 2000)), table(np.where(after > 11.2, after + 5, after))
    assert (rd.check(*runs, **P95).verdict, rd.check(*runs, **MEDIAN).verdict) == ("failed", "passed")


def test_too_few_values_for_a_p95_never_pass():
    result = rd.check(table(normal(0, 40, sd=0.01)), table(normal(1, 40, sd=0.01)), **P95)
    assert result.verdict == "inconclusive"
    assert overall(result, "x:p95", "ci_lo ci_hi") == (None, None)
    assert not result.cells["flaggable"].any()
    assert result.cells["mde_note"].unique().to_list() == ["cannot be flagged"]


def test_a_few_huge_values_do_not_widen_the_margin_of_a_median():
    runs = (table(np.r_[normal(run, 39, sd=6), 1e6]) for run in (0, 1))
    assert rd.check(*runs, **MEDIAN).verdict == "inconclusive"


def test_fewer_episodes_of_a_slow_task_are_no_gain():
    def run(slow, fast):
        times = np.r_[normal(slow, slow), normal(fast, fast, mean=1, sd=0.1)]
        return pl.DataFrame({"task": ["slow"] * slow + ["fast"] * fast, "x": times})

    lo, hi = overall(rd.compare(run(600, 400), run(300, 700), **MEDIAN), "x:median", "ci_lo ci_hi")
    assert lo < 0 < hi


def test_a_few_missing_cases_could_hold_the_whole_tail():
    before = table(normal(0, 2400), tasks=48)
    after = table(normal(1, 2400), tasks=48).filter(~pl.col("task").is_in(["t0", "t1", "t2"]))
    assert (rd.check(before, after, **P95).verdict, rd.check(before, after, **MEDIAN).verdict) == (
        "inconclusive",
        "passed",
    )


def test_grades_tied_at_the_median():
    before, after = (table(np.repeat([1, 4, 5], counts)) for counts in ([40, 320, 40], [240, 120, 40]))
    result = rd.check(before, after, measures="x:higher:median", axes="task")
    assert result.verdict == "failed"
    assert overall(result, "x:median", "value_a value_b") == (4, 1)


def test_a_column_of_zeros_and_ones():
    runs = [table(np.arange(400) < count) for count in (8, 120)]
    assert overall(rd.check(*runs, **P95), "x:p95", "value_a value_b verdict") == (0, 1, "worse")
    assert "moved 0 (0 to 0), but more episodes have high values" in rd.check(*runs, **MEDIAN).sentence


def test_constant_values_have_a_p_of_the_usual_type():
    result = rd.compare(table(np.full(28, 5.0)), table(np.full(28, 5.0)), **MEDIAN)
    assert result.overall["p"].dtype == result.slices["p"].dtype == pl.Float64


def test_pairs_narrow_the_interval():
    x, seed = np.exp(normal(0, 1000, mean=0)), np.arange(1000)
    runs = table(x, seed=seed), table(x * 1.1, seed=seed)
    paired, apart = (
        overall(rd.compare(*runs, pair_by=key, **MEDIAN), "x:median", "relative_lo relative_hi")
        for key in ("seed", False)
    )
    assert apart[0] < 0 < paired[0] < 0.1 < paired[1] < apart[1]


def test_groups_of_runs_show_a_change_in_a_fast_task():
    fast = np.arange(400) % 4 == 0
    runs = [table(np.where(fast, normal(run, mean=1 + (run >= 4), sd=0.1), normal(run))) for run in range(8)]
    result = rd.check(runs[:4], runs[4:], **P95)
    assert result.verdict == "failed"
    assert result.cells.filter("counted")["task"].to_list() == ["t0"]
