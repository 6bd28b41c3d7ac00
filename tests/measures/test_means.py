"""Means and yes-or-no columns, through the public interface."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import rundelta as rd
from tests.measures.tables import normal, overall, table
from tests.stores import episodes, write_run

LOWER = {"measures": "x:lower", "axes": "task"}


@pytest.mark.parametrize(
    ("after", "verdict", "change"),
    [
        ("gpt-5", "safer", (-0.091069, -0.116392, -0.065746)),
        ("sonnet-4-5", "trade", (0.186882, 0.162171, 0.211594)),
    ],
)
def test_published_costs(shared, after, verdict, change):
    runs = (shared / f"data/swe_bench_verified/{name}.csv" for name in ("sonnet-4", after))
    result = rd.compare(*runs, success="resolved", measures="cost_usd:lower")
    assert result.verdict == verdict
    assert_allclose(overall(result, "cost_usd", "value_a delta ci_lo ci_hi"), [0.371454, *change], atol=1e-6)


@pytest.mark.parametrize(
    ("rival", "totals", "change"),
    [
        ("llama-13b", (513, 694), (2.2625, 1.81919, 2.70581)),
        ("alpaca-13b", (583, 704), (1.5125, 1.25965, 1.76535)),
        ("bard", (664, 655.5), (-0.10625, -0.540165, 0.327665)),
        ("gpt35", (693, 638), (-0.6875, -1.04483, -0.330165)),
    ],
)
def test_published_judge_scores(shared, rival, totals, change):
    rows = pl.read_csv(shared / "data/vicuna_judge/data.csv").filter(matchup=rival)
    runs = (rows.filter(model=name).drop("model") for name in (rival, "vicuna-13b"))
    result = rd.compare(*runs, measures="score:higher", axes="category", pair_by="question_id")
    found = overall(result, "score", "value_a value_b delta ci_lo ci_hi")
    assert_allclose(found, [*np.divide(totals, 80), *change], atol=1e-5)


def test_published_latencies_leave_out_errored_requests(shared):
    def compare(after):
        options = {"measures": ["ttft_s:lower", "latency_s:lower"], "error": "error_code"}
        return rd.compare(
            shared / "data/llmperf_70b/data.csv", run_column="provider", pick=["anyscale", after], **options
        )

    together = compare("together")
    assert_allclose(
        overall(together, "ttft_s", "delta ci_lo ci_hi"), [0.373427, 0.354983, 0.391871], atol=1e-6
    )
    assert_allclose(overall(together, "latency_s", "ci_lo ci_hi"), [0.049177, 0.222775], atol=1e-6)
    assert_allclose(overall(compare("lepton"), "ttft_s", "value_b n_b"), [0.8995, 20], atol=1e-4)


@pytest.mark.parametrize(
    ("agents", "expected"),
    [
        (["IRIS", "DIAMOND"], [1.0459, 1.4590, 0.413117, 0.101291, 0.724943, 0.0114731]),
        (["DrQ_eps", "SPR"], [0.4647, 0.6158, 0.151054, -0.0553419, 0.357451, 0.144266]),
    ],
)
def test_published_returns(shared, agents, expected):
    result = rd.compare(
        shared / "data/atari_100k/data.csv", run_column="agent", pick=agents, measures="hns:higher"
    )
    assert overall(result, "hns", "verdict") == ("safer",)
    assert_allclose(
        overall(result, "hns", "value_a value_b delta sample_lo sample_hi sample_p"), expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("case", "measures", "told"),
    [
        ("grades_collapse", ["score"], "score fell 33%"),
        ("two_scorers", ["correct", "safe"], "safe fell 30.0 points"),
    ],
)
def test_scores_that_a_pass_mark_or_one_scorer_would_hide(shared, cli, case, measures, told):
    files = (shared / f"cases/{case}/{name}.csv" for name in ("before", "after"))
    assert told in cli("check", *files, *(f"--measure={name}:higher" for name in measures), code=4).output


@pytest.mark.parametrize("blank", [np.nan, np.inf, -np.inf])
def test_blanks_are_reported_and_a_clear_rise_blocks_a_pass(blank):
    for count, verdict in (2, "passed"), (40, "inconclusive"):
        after = np.where(np.arange(400) < count, blank, normal(1))
        result = rd.check(table(normal(0)), table(after), **LOWER)
        assert result.verdict == verdict
        assert f"x has no value in 0 of 400 episodes before, and {count} of 400 after" in str(result)
        assert overall(result, "x", "n_b") == (400 - count,)


@pytest.mark.parametrize("paired", [False, True])
def test_a_condition_without_values_blocks_a_pass(paired):
    """The blanks only moved, and no value that was seen is far from the rest."""
    task, seed = np.arange(400) % 4, {"seed": np.arange(400) // 4} if paired else {}
    before, after = (table(np.where(task == lost, np.nan, normal(lost, sd=0.01)), **seed) for lost in (0, 1))
    result = rd.check(before, after, **LOWER)
    assert result.verdict == "inconclusive"
    assert result.cells.sort("task")["delta"].is_null().to_list() == [True, True, False, False]


def test_blanks_that_gather_in_one_condition_block_a_pass():
    place = np.arange(400)
    before, after = (
        np.where(place < 80, np.nan, normal(0)),
        np.where((place < 320) & (place % 4 == 0), np.nan, normal(1)),
    )
    result = rd.check(table(before), table(after), **LOWER)
    assert result.verdict == "inconclusive"
    assert "x has no value in 80 of 400" in result.sentence


def test_errors_in_runs_that_have_only_measures():
    error = pl.Series([None] * 300 + ["rate limit"] * 100)
    runs = table(normal(0), error=error.clear(400)), table(np.r_[normal(1, 300), np.zeros(100)], error=error)
    dropped, failed = (rd.check(*runs, error="error", errors=rule, **LOWER) for rule in ("drop", "fail"))
    assert (dropped.verdict, failed.verdict) == ("inconclusive", "failed")
    assert overall(failed, "errored", "value_b") == (0.25,)
    for result in dropped, failed:
        assert_allclose(overall(result, "x", "value_b"), normal(1, 300).mean())


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (np.zeros(400), np.zeros(400), "passed"),
        (np.zeros(400), normal(1) * 1e-9, "failed"),
        (np.zeros(400), (np.arange(400) < 2) * 500.0, "inconclusive"),
        (np.full(8, 5.0), np.full(8, 5.0), "inconclusive"),
        (normal(0, mean=-10), normal(1, mean=-10), "passed"),
        (normal(0, mean=-10), normal(1, mean=-8), "failed"),
        (np.where(np.arange(400) % 4, normal(0), normal(0) * 1e-200),) * 2 + ("passed",),
    ],
)
def test_zeros_constants_and_negative_values(before, after, verdict):
    result = rd.check(table(before), table(after), **LOWER)
    assert result.verdict == verdict
    assert json.loads(result.to_json())["verdict"] == verdict


def test_a_few_pairs_that_nearly_all_agree_do_not_pass():
    before = normal(0, 12)
    runs = (table(x, seed=np.arange(12) // 4) for x in (before, before + (np.arange(12) == 0) * 1e-6))
    assert rd.check(*runs, **LOWER).verdict == "inconclusive"


def test_a_run_of_nothing_but_errors_is_refused():
    error, night = pl.Series(["rate limit"] * 400), np.arange(400) // 40
    runs = (table(normal(0), error=own, night=night) for own in (error.clear(400), error))
    with pytest.raises(rd.InputError, match="fix the errors"):
        rd.check(*runs, error="error", errors="fail", cluster="night", **LOWER)


def test_values_near_a_billion_keep_their_digits():
    a, b = np.round(normal(0) * 8) / 8, np.round(normal(1, mean=10.25) * 8) / 8
    small, large = (rd.compare(table(a + offset), table(b + offset), **LOWER) for offset in (0, 1e9))
    assert_allclose(*(overall(result, "x", "delta ci_lo ci_hi p") for result in (large, small)), rtol=1e-9)
    assert "%" not in large.sentence


@pytest.mark.parametrize("seeds", [np.arange(400), np.arange(400) * 7919 + 10**12])
def test_pairs_are_matched_by_key(seeds):
    a = normal(0, sd=5)
    b = a + normal(1, mean=0.1, sd=0.5)
    after = table(b, seed=seeds).sample(fraction=1, shuffle=True, seed=0)
    result = rd.compare(table(a, seed=seeds), after, pair_by="seed", **LOWER)
    assert_allclose(overall(result, "x", "ci_lo ci_hi"), scipy.stats.ttest_rel(b, a).confidence_interval())


def test_keys_that_recur_count_once():
    """Forty scenes serve ten tasks, and each scene changes alike in all of them."""
    scene, by_scene = np.arange(400) // 10, normal(1, 40, mean=0)
    runs = (table(x, tasks=10, seed=scene) for x in (normal(0), normal(0) + by_scene[scene]))
    lo, hi = overall(rd.compare(*runs, pair_by="seed", **LOWER), "x", "ci_lo ci_hi")
    assert_allclose(hi - lo, np.ptp(scipy.stats.ttest_1samp(by_scene, 0).confidence_interval()), rtol=0.05)


def test_runs_and_clusters_are_the_sample():
    runs = [table(normal(run) + shift, night=run) for run, shift in enumerate([0, 2, -2, 1, 1, 3, -1, 0])]
    means = [run["x"].mean() for run in runs]
    expected = scipy.stats.ttest_ind(means[4:], means[:4])
    for result in (
        rd.check(runs[:4], runs[4:], **LOWER),
        rd.check(pl.concat(runs[:4]), pl.concat(runs[4:]), cluster="night", **LOWER),
    ):
        assert result.verdict == "inconclusive"
        assert_allclose(
            overall(result, "x", "ci_lo ci_hi p"), [*expected.confidence_interval(), expected.pvalue]
        )


@pytest.mark.parametrize("paired", [False, True])
def test_a_column_of_truth_values_is_a_rate(paired):
    seed = {"seed": np.arange(400) // 4} if paired else {}
    runs = [table(normal(run) > cut, **seed) for run, cut in enumerate([9, 9.5])]
    measured = rd.compare(*runs, measures="x:higher", axes="task")
    ended = rd.compare(*runs, outcome="x", success=True, axes="task")
    columns = "value_a value_b ci_lo ci_hi p"
    assert_allclose(overall(measured, "x", columns), overall(ended, ended.overall["event"][0], columns))


def test_a_page_shows_a_condition_without_truth_values():
    passed = (normal(0) > 9) * 1.0
    result = rd.compare(table(passed), table(np.where(np.arange(400) % 4, passed, np.nan)), **LOWER)
    assert "0 of 0" in result.to_html()


def test_censored_runs_and_a_filter():
    ends = {"outcome": ["crashed", "running"] * 200, "hours": normal(2), "night": np.arange(400) // 200}
    after = np.r_[normal(1, 200), normal(1, 200, mean=15)]
    options = {"time": "hours", "censored": "running", "failures": "crashed", **LOWER}
    runs = table(normal(0), **ends), table(after, **ends)
    assert rd.compare(*runs, **options).verdict == "worse"
    early = rd.compare(*runs, where="night = 0", **options)
    assert_allclose(overall(early, "x", "value_b"), after[:200].mean())


def _stored(root, values, shuffle=False):
    """As release 0.1 and other tools write runs: numbers are only in `meta`."""
    root.mkdir()
    for name, own in zip(("before", "after"), values, strict=True):
        rows = [
            episodes({"task": f"t{at % 4}"}, ["ok"], start=at // 4, meta=json.dumps({"x": value}))[0]
            for at, value in enumerate(own)
        ]
        write_run(root, name, rows[:: -1 if shuffle else 1], part_rows=70 if shuffle else 1000)
    return rd.Store(root)


def test_stored_text_that_is_all_numbers(tmp_path):
    store = _stored(tmp_path / "numbers", [["0.50", 1.2, None, "N/A", "1e1"] * 8, [2.5] * 40])
    assert_allclose(
        overall(store.compare("before", "after", measures="x:lower"), "x", "value_a n_a"), [3.9, 24]
    )
    store = _stored(tmp_path / "words", [["0.50", "slow"] * 20, [2.5] * 40])
    with pytest.raises(rd.InputError, match="'x' of 'before' holds text such as 'slow'"):
        store.compare("before", "after", measures="x:lower")


def test_the_same_bytes_at_any_thread_count_and_part_order(tmp_path):
    values = [np.exp(normal(run, mean=0)).tolist() for run in (0, 1)]
    _stored(tmp_path / "shuffled", values, shuffle=True)
    answer = (
        "[store.compare('before', 'after', measures=['x:lower', 'x:lower:p90'], axes=axes).overall.write_json()"
        " for axes in (None, [])]"
    )
    program = f"import sys, rundelta; store = rundelta.Store(sys.argv[1]); print({answer})"
    command, one = [sys.executable, "-c", program, tmp_path / "shuffled"], {"POLARS_MAX_THREADS": "1"}
    printed = subprocess.run(command, env=os.environ | one, capture_output=True, text=True, check=True).stdout
    assert printed.strip() == str(eval(answer, {"store": _stored(tmp_path / "plain", values)}))


@pytest.mark.parametrize(
    ("measure", "cause"),
    [
        ("x", "say which way is good"),
        ("y:lower", "no column 'y'"),
        ("note:lower", "not a plain number"),
        ("blank:lower", "no condition has a value of 'blank'"),
        ("huge:lower", "too extreme"),
        ("task:lower", "so it cannot change"),
    ],
)
def test_refusals_take_one_line(cli, measure, cause):
    rows = table(normal(0, 8), note="fine", blank=np.nan, huge=sys.float_info.max)
    rows.with_columns(task=pl.int_range(8) % 2).write_csv("run.csv")
    (line,) = cli(
        "check", "run.csv", "run.csv", "--axis", "task", "--measure", measure, code=1
    ).output.splitlines()
    assert cause in line


@pytest.mark.parametrize("blanks", [0, 1200])
def test_numbers_in_meta_however_late_or_spelled(tmp_path, blanks):
    values = [None] * blanks + [1, 2.5, True, " FALSE ", "0.50", "1e0", "n/a"] * 8
    result = _stored(tmp_path / "store", [values, [2.5] * len(values)]).compare(
        "before", "after", measures="x:lower"
    )
    assert_allclose(overall(result, "x", "value_a n_a"), [1, 48])


def test_text_after_many_numbers_in_meta_is_refused(tmp_path):
    store = _stored(tmp_path / "store", [[2.5] * 1202, [*range(1200), "slow", [1]]])
    with pytest.raises(rd.InputError, match=r"'x' of 'after' holds text such as '\[1\]'"):
        store.compare("before", "after", measures="x:lower")
