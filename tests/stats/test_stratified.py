from math import comb

import numpy as np
import polars as pl
import pytest
from scipy import stats

from rundelta.stats import miettinen_nurminen, tango
from rundelta.stats.stratified import (
    mantel_haenszel,
    sample_test,
    stratified_fisher,
    stratified_half_width,
    stratified_p_min,
    stratified_score_interval,
)
from rundelta.stats.stratified import tail as stratified_tail


def one_group(*columns):
    columns = [np.array(column, np.int64) for column in np.broadcast_arrays(*map(np.atleast_1d, columns))]
    return *columns, np.zeros(len(columns[0]), np.int64)


def random_strata(rng, groups, strata=6, most=25):
    group = rng.permutation(np.repeat(np.arange(groups), rng.integers(1, strata + 1, groups)))
    n_a, n_b = rng.integers(1, most + 1, (2, len(group)))
    events_a, events_b = rng.binomial([n_a, n_b], rng.beta(0.4, 0.4, (2, groups))[:, group])
    return events_a, n_a, events_b, n_b, group


def every_total(n_a, n_b, events):
    """One group for each of many totals that these margins allow, and its p by plain convolution."""
    n_a, n_b, events, _ = one_group(n_a, n_b, events)
    least, most = np.maximum(events - n_a, 0), np.minimum(events, n_b)
    mass = np.ones(1)
    for a, b, m, lo, hi in zip(*(column.tolist() for column in (n_a, n_b, events, least, most)), strict=True):
        whole = comb(a + b, m)
        mass = np.convolve(mass, [comb(b, x) * comb(a, m - x) / whole for x in range(lo, hi + 1)])
    p = np.minimum(1, 2 * np.minimum(mass.cumsum(), mass[::-1].cumsum()[::-1]))
    totals = np.flatnonzero(p > 1e-280)
    room = most - least
    events_b = (least + np.clip(totals[:, None] - (room.cumsum() - room), 0, room)).ravel()
    n_a, n_b, events = (np.tile(column, len(totals)) for column in (n_a, n_b, events))
    return (events - events_b, n_a, events_b, n_b, np.repeat(np.arange(len(totals)), len(room))), p[totals]


MARGINS = {
    "one small table": (5, 7, 4),
    "one large table": (900, 1100, 700),
    "one trial a side": (1, 1, [1] * 150),
    "five trials a side": (5, 5, np.arange(80) % 11),
    "sparse": (50, 50, [0] * 30 + [1] * 9 + [2] * 3),
    "nearly all events": (48, 50, [98, 97, 96, 90] * 10),
    "lopsided, mean near 0": (10**6, 1, [1] * 60),
    "lopsided, mean near 1": (100, 1, [1] * 120),
    "lopsided, mean near 9": (2, 400, [12] * 150),
    "lopsided both ways": ([1, 300] * 60, [300, 1] * 60, 15),
    "one rare event in a large table": (10**7, 10**5, 300),
    "one large among tiny": ([400] + [1] * 40, [300] + [2] * 40, [100] + [1] * 40),
    "twenty of fifty": (48, 49, np.arange(20)),
    "nothing can vary": (4, 6, [0, 10, 0]),
}


@pytest.mark.parametrize("margins", MARGINS.values(), ids=MARGINS)
def test_p_is_within_2_percent_at_every_total(margins, monkeypatch):
    monkeypatch.setattr(stratified_tail, "_FEW", 0)
    strata, exact = every_total(*margins)
    np.testing.assert_allclose(stratified_fisher(*strata), exact, rtol=0.02)


@pytest.mark.parametrize("margins", MARGINS.values(), ids=MARGINS)
def test_p_of_one_small_group_is_exact(margins):
    (*tables, group), exact = every_total(*margins)
    for g in range(0, len(exact), 1 + len(exact) // 20):
        p = stratified_fisher(*one_group(*(column[group == g] for column in tables)))
        assert p == pytest.approx(exact[g], rel=1e-10, abs=0)


@pytest.mark.parametrize("name", ["one small table", "sparse", "lopsided, mean near 0", "nothing can vary"])
def test_p_of_narrow_sums_is_exact_however_many_there_are(name, monkeypatch):
    monkeypatch.setattr(stratified_tail, "_FEW", 0)
    strata, exact = every_total(*MARGINS[name])
    narrow = slice(7)
    np.testing.assert_allclose(stratified_fisher(*strata)[narrow], exact[narrow], rtol=1e-6)


def test_p_is_within_2_percent_on_random_margins(monkeypatch):
    monkeypatch.setattr(stratified_tail, "_FEW", 0)
    rng = np.random.default_rng(1)
    for _ in range(60):
        size = rng.integers(1, 40)
        n_a, n_b = (rng.integers(1, rng.choice([2, 6, 50, 400]), size) for _ in "ab")
        strata, exact = every_total(n_a, n_b, rng.binomial(n_a + n_b, rng.beta(0.5, 2)))
        np.testing.assert_allclose(stratified_fisher(*strata), exact, rtol=0.02)


def test_p_of_a_million_single_trials_is_the_sign_test():
    won = np.arange(10**6) < 502_500
    expected = 2 * stats.binom.sf(502_499, 10**6, 0.5)
    assert stratified_fisher(*one_group(~won, 1, won, 1)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("excess", [0, 1, 3, 2000, 60_000])
def test_p_of_a_billion_episodes_is_normal(excess):
    n, events = 10**9, 3 * 10**8
    z = (excess - 0.5) / np.sqrt(n * 0.3 * 0.7 / 2)
    p = stratified_fisher(*one_group(events - excess, n, events + excess, n))
    assert p == pytest.approx(min(1, 2 * stats.norm.sf(z)), rel=1e-3)


def test_p_too_small_for_a_float_is_0():
    assert stratified_fisher(*one_group([0, 10, 0], 10**5, [10**5, 90_000, 10**5], 10**5)) == 0
    assert stratified_fisher(*one_group(0, [10**9, 3], [10**9, 3], [10**9, 3])) == 0


@pytest.mark.parametrize("rate_a", [1e-3, 0.5, 0.99])
def test_p_keeps_falling_with_the_change_in_huge_arms(rate_a):
    n, events = 10**9, int(rate_a * 10**9)
    events_b = events - np.geomspace(1e4, events, 40).astype(np.int64)
    p = stratified_fisher(*one_group(events, n, events_b, n)[:4], np.arange(40))
    assert np.all(np.diff(p) <= 0)
    assert p[0] > 1e-13
    assert p[-1] == 0


def test_a_p_equal_to_the_level_is_not_below_it():
    assert stratified_fisher(*one_group(0, 39, 1, 1)) == stratified_p_min(*one_group(39, 1)) == 0.05


def test_groups_do_not_affect_each_other():
    *tables, group = random_strata(np.random.default_rng(2), 40)
    for kernel in (stratified_fisher, mantel_haenszel, stratified_score_interval):
        alone = [kernel(*one_group(*(column[group == g] for column in tables))) for g in range(40)]
        np.testing.assert_allclose(kernel(*tables, group), np.concatenate(alone, axis=-1), rtol=1e-7)


def test_swapping_the_runs_mirrors_everything():
    events_a, n_a, events_b, n_b, group = strata = random_strata(np.random.default_rng(3), 2000, most=60)
    swapped = events_b, n_b, events_a, n_a, group
    np.testing.assert_allclose(stratified_fisher(*swapped), stratified_fisher(*strata), rtol=1e-7)
    lo, hi = stratified_score_interval(*strata)
    np.testing.assert_allclose(stratified_score_interval(*swapped), (-hi, -lo), atol=1e-7)
    delta = mantel_haenszel(*strata)
    assert np.all((lo >= -1) & (lo <= delta) & (delta <= hi) & (hi <= 1) & (lo < hi))


def test_p_min_is_the_least_p_of_any_outcome():
    n_a, n_b = np.array([2, 3]), np.array([4, 1])
    outcomes = np.indices([*n_a + 1, *n_b + 1]).reshape(4, -1).T
    count = len(outcomes)
    group = np.repeat(np.arange(count), 2)
    events_a, events_b = outcomes[:, :2].ravel(), outcomes[:, 2:].ravel()
    p = stratified_fisher(events_a, np.tile(n_a, count), events_b, np.tile(n_b, count), group)
    assert stratified_p_min(n_a, n_b, group[:2]) == pytest.approx(p.min()) == 2 / (15 * 4)
    assert stratified_p_min(*one_group(1, 1)) == pytest.approx(1)


@pytest.mark.parametrize("level", [0.8, 0.95, 0.9999])
@pytest.mark.parametrize("effect", [1, 1.3, 2, 5])
def test_one_trial_a_stratum_is_matched_pairs(level, effect):
    rng = np.random.default_rng(6)
    group = np.repeat(np.arange(200), rng.integers(1, 30, 200))
    a, b = rng.random((2, len(group))) < rng.beta(0.3, 0.3, (2, 200))[:, group]
    one = np.full(len(group), 1 / effect)
    pairs = (np.bincount(group, column) / effect for column in (a > b, a < b, one > 0))
    ours = stratified_score_interval(a * one, one, b * one, one, group, level)
    np.testing.assert_allclose(ours, tango(*pairs, level), atol=1e-7)


def test_one_stratum_is_two_independent_arms():
    *tables, _ = random_strata(np.random.default_rng(7), 50)
    tables = [column[tables[1] + tables[3] > 2] for column in tables]
    ours = stratified_score_interval(*tables, np.arange(len(tables[0])), 0.99)
    np.testing.assert_allclose(ours, miettinen_nurminen(*tables, 0.99), atol=1e-10)


def test_swapping_the_arms_or_the_outcomes_mirrors_the_interval():
    a, n_a, b, n_b, group = strata = random_strata(np.random.default_rng(8), 200, most=4)
    lo, hi = stratified_score_interval(*strata)
    assert ((lo <= mantel_haenszel(*strata)) & (mantel_haenszel(*strata) <= hi) & (lo < hi)).all()
    for mirror in (b, n_b, a, n_a), (n_a - a, n_a, n_b - b, n_b):
        np.testing.assert_allclose(stratified_score_interval(*mirror, group), [-hi, -lo], atol=1e-7)


def simulated_intervals(rate_a, rate_b, n_a, n_b, runs=2000):
    rng, group = np.random.default_rng(9), np.repeat(np.arange(runs), len(rate_a))
    a, b = (rng.binomial(n, np.tile(rate, runs)) for n, rate in ((n_a, rate_a), (n_b, rate_b)))
    return stratified_score_interval(a, np.full_like(a, n_a), b, np.full_like(a, n_b), group)


@pytest.mark.parametrize(("n_a", "n_b"), [(2, 2), (5, 5), (35, 5)])
@pytest.mark.parametrize("run", [("terminal_bench", "droid_sonnet-4"), ("evalperf", "deepseek-v2.5")])
def test_width_and_coverage_on_real_rates(shared, run, n_a, n_b):
    passed, n, *_ = real_strata(shared, *run, run[1])
    rate = np.sort(passed / n)
    lo, hi = simulated_intervals(rate, rate, n_a, n_b)
    discordance, half_width = np.mean(2 * rate * (1 - rate)), np.mean(hi - lo) / 2
    assert half_width < 1.2 * 1.96 * np.sqrt(discordance / 2 * (1 / n_a + 1 / n_b) / len(rate))
    if n_a == n_b:
        planned = stratified_half_width(rate.mean(), discordance, n_a, len(rate))
        assert planned == pytest.approx(half_width, rel=0.03)
    for after in rate, 0.9 * rate, np.append(rate[:-8], [0.5] * 8), np.append(rate[:-4], [0] * 4):
        (lo, hi), change = simulated_intervals(rate, after, n_a, n_b), np.mean(after - rate)
        assert np.mean(lo > change) < 0.035
        assert np.mean((lo <= change) & (change <= hi)) > 0.935


def test_plans_for_one_trial_are_those_for_pairs_and_for_one_stratum_those_for_two_arms():
    assert stratified_half_width(0.6, 0.2, 1, 500, 2, 0.9) == pytest.approx(tango(25, 25, 250, 0.9)[1])
    expected = miettinen_nurminen(300, 500, 300, 500)[1]
    assert stratified_half_width(0.6, 0.48, 500, 1) == pytest.approx(expected, rel=0.005)


def test_sample_test_is_students():
    rng = np.random.default_rng(5)
    differences, group = rng.normal(0.05, 0.1, 60), rng.permutation(np.repeat([0, 1, 2], [3, 7, 50]))
    for g, ours in enumerate(zip(*sample_test(differences, group, 0.9), strict=True)):
        theirs = stats.ttest_1samp(differences[group == g], 0)
        assert ours == pytest.approx((theirs.pvalue, *theirs.confidence_interval(0.9)))


def test_sample_test_without_spread_or_enough_conditions():
    differences = np.array([0.5, 0.1, 0.2, 0, 0, 0, 0.6 - 0.4, 0.2, 0.8 - 0.6, 0.2])
    p, lo, hi = sample_test(differences, np.repeat([0, 1, 2, 3], [1, 2, 3, 4]))
    np.testing.assert_array_equal(p, [np.nan, np.nan, 1, 1 / 8])
    np.testing.assert_allclose([lo, hi], [[np.nan, np.nan, 0, 0.2]] * 2)


def test_no_strata_give_no_groups():
    none = np.empty(0, np.int64)
    assert stratified_fisher(*[none] * 5).shape == mantel_haenszel(*[none] * 5).shape == (0,)
    assert stratified_p_min(*[none] * 3).shape == (0,)
    assert np.shape(stratified_score_interval(*[none] * 5)) == (2, 0)
    assert np.shape(sample_test(np.empty(0), none)) == (3, 0)


def real_strata(shared, folder, before, after):
    axis = "instance_id" if folder == "swe_bench_verified" else "task"
    columns = []
    for run in (before, after):
        (path,) = (shared / "data" / folder).glob(f"{run}.*")
        rows = pl.read_csv(path) if path.suffix == ".csv" else pl.read_parquet(path)
        counts = rows.group_by(axis).agg(pl.col("outcome").is_in(["resolved", "pass"]).sum(), pl.len())
        columns += counts.sort(axis).drop(axis).to_numpy().T.tolist()
    return one_group(*columns)


@pytest.mark.parametrize(
    ("folder", "before", "after", "p"),
    [
        ("terminal_bench", "droid_sonnet-4", "droid_opus-4.1", "4.29e-05"),
        ("terminal_bench", "droid_sonnet-4", "droid_gpt-5", "0.405"),
        ("terminal_bench", "openhands_sonnet-4", "droid_sonnet-4", "9.79e-06"),
        ("terminal_bench", "openhands_sonnet-4", "mini-swe-agent_sonnet-4", "1.09e-32"),
        ("evalperf", "o1-mini", "o1-mini_perf-prompt", "3.75e-08"),
        ("swe_bench_verified", "sonnet-4", "sonnet-4-5", "0.00147"),
    ],
)
def test_p_on_real_runs(shared, folder, before, after, p):
    assert f"{stratified_fisher(*real_strata(shared, folder, before, after))[0]:.3g}" == p


def test_one_trial_a_task_on_real_runs_gives_the_paired_interval(shared):
    before, _, after, *_ = strata = real_strata(shared, "swe_bench_verified", "sonnet-4", "gpt-5")
    paired = tango((before > after).sum(), (before < after).sum(), 500)
    assert mantel_haenszel(*strata) == pytest.approx(0.002)
    assert np.ravel(stratified_score_interval(*strata)) == pytest.approx(np.ravel(paired))


@pytest.mark.parametrize(("trials", "most"), [(1, 1.2), (2, 1.12), (5, 1.06)])
def test_the_interval_is_near_its_true_width_on_real_rates(shared, trials, most):
    passed, n, *_ = real_strata(shared, "terminal_bench", "droid_sonnet-4", "droid_gpt-5")
    rates, group = passed / n, np.repeat(np.arange(500), len(n))
    a, b = np.random.default_rng(0).binomial(trials, np.tile(rates, 500), (2, len(group)))
    lo, hi = stratified_score_interval(a, 0 * a + trials, b, 0 * b + trials, group)
    true = 1.96 * np.sqrt(np.mean(2 * rates * (1 - rates)) / trials / len(n))
    assert 1 < np.mean(hi - lo) / 2 / true < most
    assert np.mean((lo < 0) & (hi > 0)) > 0.93


def test_sample_test_on_real_runs(shared):
    def result(*runs):
        events_a, n_a, events_b, n_b, group = real_strata(shared, *runs)
        return np.ravel(sample_test(events_b / n_b - events_a / n_a, group))

    assert result("evalperf", "o1-mini", "o1-mini_perf-prompt")[0] == pytest.approx(0.0815, abs=5e-5)
    limits = result("terminal_bench", "droid_sonnet-4", "droid_opus-4.1")[1:]
    assert limits == pytest.approx((0.0217, 0.1433), abs=5e-5)
