import numpy as np
import polars as pl
import pytest
import scipy.stats
from numpy.testing import assert_allclose

from rundelta import stats
from rundelta.stats.groups import Groups
from rundelta.stats.means import Arms, Pairs
from tests.stats.slow_means import permutation_p


def arms(a, b):
    return Arms(a.ravel(), [a.shape[1]] * len(a), b.ravel(), [b.shape[1]] * len(b))


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize(
    ("conditions", "n_a", "n_b"), [(1, 5, 5), (1, 12, 2), (1, 2, 9), (2, 3, 2), (8, 1, 1)]
)
def test_few_values_get_the_exact_p(conditions, n_a, n_b, offset):
    rng = np.random.default_rng(0)
    for top in 2, 4, 1000:
        a, b = (rng.integers(top, size=(conditions, n)) + offset for n in (n_a, n_b))
        assert_allclose(arms(a, b).p(Groups.whole(conditions)), permutation_p(zip(a, b, strict=True)))


def test_saddlepoint_is_close_on_a_lattice():
    a, b = (np.arange(50) < k for k in (10, 28))
    assert_allclose(Arms(a, [50], b, [50]).p(), stats.fisher(10, 50, 28, 50), rtol=0.05)
    assert_allclose(Pairs(a, ~a, [50]).p(), stats.mcnemar(10, 40), rtol=0.05)


def test_constant_values_show_no_change_and_keep_some_doubt():
    same = np.full(3, 0.1)
    for design in Arms(same, [3], same, [3]), Pairs(same, same, [3]):
        change = design.change(0.95)
        assert design.p() == 1
        assert change.lo < change.delta == 0 < change.hi


def test_one_against_one_has_no_interval():
    assert np.isnan(Arms([1], [1], [2], [1]).change(0.95).lo)


def test_intervals_are_students():
    a, b = np.random.default_rng(1).normal(size=(2, 30))
    for design, test in (
        (Arms(a, [30], b, [30]), scipy.stats.ttest_ind(b, a, equal_var=False)),
        (Pairs(a, b, [10, 20]), scipy.stats.ttest_rel(b, a)),
    ):
        change = design.change(0.95, Groups.whole(len(design.weight)))
        assert_allclose(np.ravel([change.lo, change.hi]), test.confidence_interval())


def test_published_costs(shared):
    a, b = (
        pl.read_csv(shared / f"data/swe_bench_verified/{run}.csv").sort("instance_id")["cost_usd"]
        for run in ("sonnet-4", "gpt-5")
    )
    for design in Arms(a, [1] * 500, b, [1] * 500), Pairs(a, b, [1] * 500):
        change = design.change(0.95, Groups.whole(500))
        assert_allclose(np.ravel(change[2:5]), [-0.091069, -0.116392, -0.065746], atol=1e-6)


@pytest.mark.parametrize(("n_a", "n_b"), [(20, 20), (100, 10)])
def test_skewed_values_keep_the_error_rate_coverage_and_power(n_a, n_b):
    rng = np.random.default_rng(2)
    a, b = (rng.lognormal(0, 1.5, (2000, n)) for n in (n_a, n_b))
    design = arms(a, b)
    change, limit = design.change(0.95), design.limit(0.001)[:, None]
    assert np.mean(design.p() < 0.01) < 0.016
    assert np.mean((change.lo < 0) & (change.hi > 0)) > 0.93
    assert min(np.mean(arms(a, b + shift).p() < 0.001) for shift in (limit, -limit)) > 0.8
