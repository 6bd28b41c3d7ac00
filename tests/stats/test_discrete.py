from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rundelta import stats
from rundelta.stats.discrete import Family
from tests.stats import slow_kernels as slow


def mixed_family(seed):
    """Some Fisher, McNemar and continuous tests: their family, p-values and attainable p-values."""
    rng = np.random.default_rng(seed)
    n_a, n_b = rng.choice([0, 3, 5, 5, 8, 8, 21], (2, 25))
    a, b = rng.binomial([n_a, n_b], rng.beta(0.4, 0.4, (2, 25)))
    n10, n01 = rng.integers(0, [[3], [14]], (2, 8))
    smooth = rng.random(seed % 3) ** 6
    family = Family.fisher(a, n_a, b, n_b) + Family.continuous(len(smooth)) + Family.mcnemar(n10 + n01)
    levels = [
        *(slow.fisher_margin(*margin).values() for margin in np.transpose([n_a, n_b, a + b]).tolist()),
        *[None] * len(smooth),
        *([slow.mcnemar(k, n - k) for k in range(n + 1)] for n in (n10 + n01).tolist()),
    ]
    return family, np.concatenate([stats.fisher(a, n_a, b, n_b), smooth, stats.mcnemar(n10, n01)]), levels


def slow_total(levels, t):
    return sum(
        t if own is None else max((float(p) for p in own if float(p) <= t * (1 + 1e-12)), default=0)
        for own in levels
    )


def slow_step_down(p, levels):
    adjusted, running = np.full(len(p), np.nan), 0
    order = [i for i in np.argsort(p) if not np.isnan(p[i])]
    for rank, i in enumerate(order):
        running = max(running, p[i], slow_total([levels[j] for j in order[rank:]], p[i]))
        adjusted[i] = min(running, 1)
    return adjusted


@pytest.mark.parametrize("seed", range(9))
def test_a_mixed_family_against_the_definitions(seed):
    family, p, levels = mixed_family(seed)
    assert_allclose(family.total(p), [slow_total(levels, t) for t in p], rtol=1e-11)
    assert_allclose(family.step_down(p, 1), slow_step_down(p, levels), rtol=1e-11)
    assert_array_equal(family.step_down(p), np.where(p <= 0.05, family.step_down(p, 1), 1))
    assert (family.step_down(p, 1) <= stats.holm(p)).all()

    raised = np.where(np.arange(len(p)) % 7, np.minimum(1.7 * p, 1), np.nan)
    assert_allclose(family.step_down(raised, 1), slow_step_down(raised, levels), rtol=1e-11)


@pytest.mark.parametrize("seed", range(9))
def test_what_a_family_spends_is_its_greatest_sum_within_the_level(seed):
    family, _, levels = mixed_family(seed)
    for alpha in 0.001, 0.025, 0.05:
        low, high = 0, 1
        for _ in range(50):
            middle = (low + high) / 2
            low, high = (middle, high) if slow_total(levels, middle) <= alpha else (low, middle)
        assert family.spend(alpha) == pytest.approx(slow_total(levels, low), rel=1e-7)


def test_tasks_that_always_pass_cost_nothing():
    a, b = [5] * 80, [0] + [5] * 79
    family, p = Family.fisher(a, 5, b, 5), stats.fisher(a, 5, b, 5)
    assert stats.holm(p)[0] > 0.6
    assert family.step_down(p)[0] == pytest.approx(Fraction(1, 126))
    assert family.step_down(p)[0] < family.spend(0.025) == pytest.approx(1 / 126)
    assert Family.fisher([5] * 4, 5, 0, 5).spend(0.025) == Family.mcnemar([1, 0, 1]).spend(0.05) == 0


def test_huge_tables_and_fractional_pairs_get_holm():
    a, b = np.array([5000, 4000, 100_000]), np.array([5300, 4200, 100_100])
    p = np.append(stats.fisher(a, 10**6, b, 10**6), stats.mcnemar([0.5, 5000], [9.2, 5300]))
    family = Family.fisher(a, 10**6, b, 10**6) + Family.mcnemar([9.7, 10_300])
    assert_allclose(family.step_down(p, 1), stats.holm(p))
    assert family.spend(0.05) == 0.05


def test_empty_families_missing_tables_and_shapes():
    empty = Family.fisher([], [], [], []) + Family.mcnemar([]) + Family.continuous(0)
    assert (empty.step_down([]).shape, empty.spend(0.05), empty.total(0.5)) == ((0,), 0, 0)
    table = [[5, np.nan], [5, 5]], 5, [[0, 0], [5, 5]], 5
    assert_allclose(Family.fisher(*table).step_down(stats.fisher(*table)), [[1 / 126, np.nan], [1, 1]])


def test_one_broken_task_on_real_rates(shared):
    rows = pl.read_csv(shared / "data/terminal_bench/droid_sonnet-4.csv")
    rates = rows.group_by("task").agg((pl.col("outcome") == "resolved").mean()).sort("task")[:, 1].to_numpy()
    rng, counted = np.random.default_rng(0), []
    for _ in range(200):
        a, b = rng.binomial(8, [np.append(0.95, rates[1:]), np.append(0.1, rates[1:])])
        counted.append(Family.fisher(a, 8, b, 8).step_down(stats.fisher(a, 8, b, 8)) < 0.025)
    assert np.mean(counted, axis=0)[0] > 0.6
    assert np.any(counted, axis=1, where=np.arange(80) > 0).mean() <= 0.04
