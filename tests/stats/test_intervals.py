import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from rundelta import stats
from rundelta.stats.arrays.roots import find_root, first_true
from tests.stats import slow_kernels as slow

STRICT = 1 - 1e-8


def assert_same_interval(got, expected):
    assert_allclose(got, expected, rtol=0, atol=1e-10 * (expected[1] - expected[0]) + 1e-15)


@pytest.mark.parametrize("level", [0.5, 0.95, STRICT])
@pytest.mark.parametrize(("events", "n"), [(0, 1), (1, 1), (0, 20), (1, 29), (81, 263), (3, 10**7)])
def test_wilson(events, n, level):
    expected = scipy.stats.binomtest(events, n).proportion_ci(level, "wilson")
    assert_allclose(stats.wilson(events, n, level), expected, rtol=1e-7)


def test_wilson_ends_are_exact():
    n = np.arange(500)
    assert_array_equal(stats.wilson(0, n)[0], 0)
    assert_array_equal(stats.wilson(n, n)[1], 1)


@pytest.mark.parametrize("level", [0.95, STRICT])
@pytest.mark.parametrize(
    "table",
    [
        (26, 100, 1, 100),
        (0, 1, 0, 1),
        (0, 1, 1, 1),
        (0, 10, 0, 20),
        (20, 20, 3, 7),
        (1, 1, 4, 10**7),
        (2, 10**7, 0, 10**7),
        (10**7 - 3, 10**7, 10**7 - 1, 10**7),
        (2.5, 11.25, 7.75, 9.5),
    ],
)
def test_miettinen_nurminen(table, level):
    assert_same_interval(stats.miettinen_nurminen(*table, level), slow.miettinen_nurminen(*table, level))


@pytest.mark.parametrize("level", [0.95, STRICT])
@pytest.mark.parametrize(
    "table",
    [
        (25, 0, 100),
        (0, 0, 1),
        (0, 1, 1),
        (7, 0, 7),
        (3, 4, 7),
        (0, 0, 10**7),
        (2, 5, 10**7),
        (0.4, 3.7, 12.9),
    ],
)
def test_tango(table, level):
    assert_same_interval(stats.tango(*table, level), slow.tango(*table, level))


@pytest.mark.parametrize("level", [0.01, 0.95, STRICT])
def test_intervals_hold_the_estimate_and_mirror(level):
    rng = np.random.default_rng(0)
    n, m = np.exp(rng.uniform(0, 8, (2, 5000))).astype(int)
    a, b = (rng.binomial(size, rng.beta(0.2, 0.2, len(size))) for size in (n, m))
    gained = rng.binomial(n - a, rng.beta(0.2, 0.2, len(n)))
    for estimate, (low, high), (mirror_low, mirror_high) in [
        (
            b / m - a / n,
            stats.miettinen_nurminen(a, n, b, m, level),
            stats.miettinen_nurminen(b, m, a, n, level),
        ),
        ((gained - a) / n, stats.tango(a, gained, n, level), stats.tango(gained, a, n, level)),
    ]:
        assert ((low >= -1) & (low <= estimate) & (estimate <= high) & (high <= 1) & (low < high)).all()
        assert_allclose([low, high], [-mirror_high, -mirror_low], rtol=0, atol=1e-10)


def test_no_data_leaves_every_change_possible():
    assert stats.tango(0, 0, 0) == stats.miettinen_nurminen(0, 0, 3, 9) == (-1, 1)


def test_counts_divided_by_a_design_effect_may_round_past_their_total():
    effect = np.linspace(1, 9, 200)
    assert np.isfinite(stats.tango(3 / effect, 7 / effect, 10 / effect)).all()


def test_find_root_survives_bad_guesses_and_a_kink():
    roots = np.array([1e-9, 0.3, 0.999, 0.5])

    def rising(x, rows):
        return np.cbrt(x - roots[rows])

    found = find_root(rising, np.zeros(4), np.cbrt(-roots), np.ones(4), np.array([0.9, np.nan, 7, 0.5]))
    assert_allclose(found, roots, rtol=1e-10)


def test_first_true():
    first = np.array([0, 7, 99, 500])
    found = first_true(lambda x, rows: x >= first[rows], np.zeros(4), np.full(4, 100.0))
    assert_array_equal(found, [0, 7, 99, 100])
