import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from rundelta.stats.groups import Groups
from rundelta.stats.quantiles import Quantiles


def test_overlapping_groups_agree_with_numpy():
    a, b = np.random.default_rng(0).lognormal(size=(2, 60))
    quantiles, groups = (
        Quantiles(a, [20, 40], b, [35, 25], 0.9),
        Groups(np.array([0, 1, 1]), np.array([0, 0, 1]), 2),
    )
    change, above = quantiles.change(0.95, groups), quantiles.above(groups)
    assert_allclose(change.before, [np.quantile(a, 0.9), np.quantile(a[20:], 0.9)])
    assert_allclose(change.after, [np.quantile(b, 0.9), np.quantile(b[35:], 0.9)])
    whole, second = np.quantile([*a, *b], 0.9), np.quantile([*a[20:], *b[35:]], 0.9)
    assert_array_equal(above.events_a, [sum(a[:20] > whole), sum(a[20:] > whole), sum(a[20:] > second)])


def test_thirty_values_bound_a_median_but_not_a_p95():
    a = np.arange(30.0)
    median, p95 = (Quantiles(a, [30], a, [30], q).change(0.95) for q in (0.5, 0.95))
    assert_allclose(median.hi, np.hypot(5.5, 5.5))  # the 10th and 21st values
    assert (p95.lo, p95.hi) == (-np.inf, np.inf)
