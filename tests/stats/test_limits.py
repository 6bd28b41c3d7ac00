import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from rundelta import stats
from rundelta.base.errors import InputError
from rundelta.stats.limits.fisher_region import TILE, critical_counts
from rundelta.stats.limits.mcnemar import _flagged_minorities
from tests.stats import slow_kernels as slow

ALPHAS = [0.9, 0.05, 1 / 32, 1e-3, 1e-8, 2e-20]


@pytest.mark.parametrize(
    "problem",
    [
        (5, 30, 30, 0.05, 0.8),
        (0, 1, 1, 0.05, 0.8),
        (0, 3, 3, 0.1, 0.8),  # the least p equals alpha
        (0, 3, 3, 0.11, 0.8),
        (0, 1, 40, 0.05, 0.8),
        (12, 40, 1, 0.5, 0.3),
        (20, 20, 100, 0.001, 0.99),
        (11, 60, 14, 0.01, 0.5),
        (4, 47, 49, 1e-8, 0.8),
        (2, 18, 900, 0.05, 0.8),  # the flagged region has holes
    ],
)
def test_fisher_limits_against_the_whole_grid(problem):
    assert_array_equal(stats.fisher_mde(*problem), slow.fisher_mde(*problem))


@pytest.mark.parametrize(("events_a", "n_a", "n_b", "power"), [(0, 14, 5000, 0.317), (2, 30, 30_000, 0.353)])
def test_the_limit_lies_past_a_dip_in_power(events_a, n_a, n_b, power):
    steps = np.arange(1, 10_000 * (n_a - events_a) // n_a) * 1e-4
    enough = slow.fisher_power(events_a / n_a, events_a / n_a + steps, n_a, n_b, 0.05) >= power
    assert np.diff(enough).sum() == 3
    assert stats.fisher_mde(events_a, n_a, n_b, power=power)[0] == steps[np.flatnonzero(~enough)[-1] + 1]


@pytest.mark.parametrize(
    "problem",
    [
        (5, 30, 0.05, 0.8),
        (0, 1, 0.05, 0.8),
        (0, 6, 1 / 32, 0.8),
        (6, 6, 0.04, 0.8),
        (3, 40, 1e-6, 0.5),
        (4, 9, 0.5, 0.3),
    ],
)
def test_mcnemar_limits_against_the_whole_grid(problem):
    assert_array_equal(stats.mcnemar_mde(*problem), slow.mcnemar_mde(*problem))


def test_a_limit_is_the_first_step_with_the_power():
    rng = np.random.default_rng(2)
    n, m = np.exp(rng.uniform(2, 7, (2, 400))).astype(int)
    events, alpha, target = rng.integers(n // 2), rng.choice([0.05, 1e-5], 400), rng.uniform(0.3, 0.95, 400)
    a, back = events / n, np.array([[0], [1e-4]])
    b = np.minimum(a + stats.fisher_mde(events, n, m, alpha, target)[0] - back, 1)
    by_fisher = stats.fisher_power(a, b, n, m, alpha)
    b = np.minimum(a + stats.mcnemar_mde(events, n, alpha, target)[0] - back, 1)
    for at, before in by_fisher, stats.mcnemar_power(a * (1 - b), (1 - a) * b, n, alpha):
        assert ((before < target) & (at >= target)).sum() == np.isfinite(at).sum() > 250


def test_power_against_sums_over_every_table():
    rng = np.random.default_rng(0)
    for n, m in [
        *np.exp(rng.uniform(0, 5, (20, 2))).astype(int).tolist(),
        [700, 450],
        [1500, 30],
        [25, 3000],
    ]:
        alpha, (low, high) = rng.choice(ALPHAS[:-1]), np.sort(rng.beta(0.5, 0.5, (2, 6)), axis=0)
        expected = [slow.fisher_power(a, b, n, m, alpha) for a, b in zip(low, high, strict=True)]
        assert_allclose(stats.fisher_power(low, high, n, m, alpha), expected, rtol=0, atol=1e-10)
        assert_allclose(stats.fisher_power(1 - low, 1 - high, n, m, alpha), expected, rtol=0, atol=1e-10)
        p10, p01, pairs = low * (1 - high), high * (1 - low), min(n, 120)
        expected = slow.mcnemar_power(p10, p01, pairs, alpha)
        assert_allclose(
            stats.mcnemar_power([p10, p01], [p01, p10], pairs, alpha), [expected] * 2, rtol=0, atol=1e-10
        )


def test_power_at_certainties():
    assert_array_equal(stats.fisher_power([0, 1, 0, 0], [1, 0, 0, 1], [4, 4, 4, 0], 4), [1, 1, 0, 0])
    assert_allclose(stats.mcnemar_power([0, 0, 0, 0], [1, 1, 0, 1], [6, 5, 9, 0]), [1, 0, 0, 0], atol=1e-15)


@pytest.mark.parametrize("alpha", ALPHAS)
def test_critical_counts_agree_with_the_test(alpha):
    rng = np.random.default_rng(1)
    n_a, n_b = np.floor(np.exp(rng.uniform(0, [5] * 40 + [9] * 40 + [16] * 4, (2, 84))))
    size = n_a + n_b
    events = np.minimum(np.floor(size * rng.beta(0.3, 0.3, 84)) + np.arange(TILE)[:, None], size)
    with np.errstate(all="ignore"):
        cuts = critical_counts(n_a, n_b, np.full(84, alpha), events)
    for cut, n, other in zip(cuts, (n_a, n_b), (n_b, n_a), strict=True):
        at = np.where(cut <= np.minimum(n, events), cut, np.nan)
        assert not (stats.fisher(at, n, events - at, other) >= alpha).any()
        before = np.where((cut - 1) * size > events * n, cut - 1, np.nan)
        assert not (stats.fisher(before, n, events - before, other) < alpha).any()


@pytest.mark.parametrize("alpha", ALPHAS)
def test_flagged_minorities_agree_with_the_test(alpha):
    totals = np.concatenate([np.arange(5000.0), 10**7 + np.arange(200)])
    with np.errstate(all="ignore"):
        flagged = _flagged_minorities(totals, alpha)
    assert (stats.mcnemar(flagged, totals - flagged) >= alpha).all()
    assert (stats.mcnemar(flagged[flagged > 0] - 1, (totals - flagged + 1)[flagged > 0]) < alpha).all()


def test_ten_million_a_side_approaches_the_normal_approximation():
    n, a, b = 10**7, 0.3, 0.3005
    normal = scipy.stats.norm.sf(1.959964 - (b - a) * np.sqrt(n / (a * (1 - a) + b * (1 - b))))
    assert stats.fisher_power(a, b, n, n) == pytest.approx(normal, abs=3e-4)
    assert stats.mcnemar_power(a * (1 - b), b * (1 - a), n) == pytest.approx(normal, abs=3e-4)
    assert stats.fisher_mde(3 * 10**6, n, n) == stats.mcnemar_mde(3 * 10**6, n) == (6 * 1e-4, 6 * 1e-4)


def test_an_empty_arm_has_no_limits():
    assert np.isnan([stats.fisher_mde(0, 0, 9), stats.fisher_mde(3, 9, 0), stats.mcnemar_mde(0, 0)]).all()


def test_arms_too_unequal_are_refused():
    with pytest.raises(InputError, match="arms of 10 and 1,000,000,000 are too unequal"):
        stats.fisher_mde(3, 10, 10**9)
