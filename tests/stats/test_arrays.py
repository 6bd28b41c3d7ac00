"""What every kernel promises of its arguments and results, and the adjustments of a family."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

from rundelta import stats
from rundelta.base.errors import InputError
from rundelta.stats.arrays.distinct import distinct


def batch(size=700):
    rng = np.random.default_rng(0)
    n, m = np.exp(rng.uniform(1, 6, (2, size))).astype(int)
    a, b, gained = rng.integers(n + 1), rng.integers(m + 1), rng.integers(n // 2 + 1)
    alpha = rng.choice([0.05, 1e-4], size)
    return {
        "fisher": (a, n, b, m),
        "mcnemar": (a, b),
        "wilson": (a, n, 1 - alpha),
        "miettinen_nurminen": (a, n, b, m, 1 - alpha),
        "tango": (a // 2, gained, n, 1 - alpha),
        "fisher_p_min": (n, m),
        "mcnemar_p_min": (n,),
        "fisher_mde": (a, n, m, alpha),
        "mcnemar_mde": (a, n, alpha),
        "fisher_power": (a / n, b / m, n, m, alpha),
        "mcnemar_power": (a / n / 2, gained / n, n, alpha),
        "pass_at_k": (a, n, gained),
        "pass_all_k": (a, n, gained),
    }


BATCH = batch()


@pytest.mark.parametrize("name", BATCH)
def test_a_result_does_not_depend_on_the_batch(name):
    kernel, columns = getattr(stats, name), BATCH[name]
    together = np.array(kernel(*columns))
    assert_array_equal(kernel(*(column[::-7] for column in columns)), together[..., ::-7])
    for row in range(25):
        alone = kernel(*(column[row].item() for column in columns))
        assert all(type(value) is np.float64 for value in (alone if together.ndim > 1 else [alone]))
        assert_array_equal(alone, together[..., row])


@pytest.mark.parametrize("name", BATCH)
def test_missing_and_empty_arguments(name):
    kernel, row = getattr(stats, name), [column[0] for column in BATCH[name]]
    for i, value in enumerate(row):
        for column in ([value, None], [value, np.nan], np.ma.array([value, value], mask=[0, 1])):
            result = np.array(kernel(*row[:i], column, *row[i + 1 :]))
            assert_array_equal(result[..., 0], kernel(*row))
            assert np.isnan(result[..., 1]).all()
        assert np.isnan(kernel(*row[:i], None, *row[i + 1 :])).all()
        assert np.shape(kernel(*row[:i], [], *row[i + 1 :]))[-1] == 0


def test_numpy_is_left_as_it_was_found():
    before = np.geterr(), np.getbufsize()
    stats.fisher(1, 5, 2, 9)
    assert (np.geterr(), np.getbufsize()) == before


def test_arguments_broadcast_whatever_their_type():
    grid = stats.fisher(np.array([[0], [100]], np.uint8), 200, np.array([1, 2, 120], np.int8), np.uint64(200))
    assert_array_equal(grid, [[stats.fisher(a, 200, b, 200) for b in (1, 2, 120)] for a in (0, 100)])


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("fisher", ([1, 7], 5, 0, 5), "events_a must be at most n_a, but holds 7"),
        ("fisher", (1, 5, -1, 5), "events_b must be a count from 0"),
        ("fisher", (1.5, 5, 1, 5), "events_a must be a whole number"),
        ("fisher", ("1", 5, 1, 5), "events_a must be a number"),
        ("fisher", ([1, [2]], 5, 1, 5), "events_a must be a number"),
        ("fisher", ([1, 2], 5, [1, 2, 3], 5), "do not broadcast"),
        ("fisher_p_min", (10**30, 5), "n_a must be a count from 0 to 1,000,000,000"),
        ("mcnemar", (np.inf, 1), "n10 must be a count"),
        ("wilson", (1, 5, 95), "level must be above 0 and below 1"),
        ("wilson", ([1, 2], 5, [0.9] * 3), "do not broadcast"),
        ("tango", (3, 3, 5), r"n10 \+ n01 must be at most pairs"),
        ("fisher_mde", (1, 5, 5, 0), "alpha must be above 1e-20"),
        ("mcnemar_mde", (1, 5, 0.05, 1), "power must be above 0 and below 1"),
        ("fisher_power", (0.5, 1.1, 5, 5), "rate_b must be from 0 to 1"),
        ("mcnemar_power", (0.5, 0.6, 5), r"p10 \+ p01 must be at most 1"),
        ("pass_at_k", (5, 4, 1), "passed must be at most n"),
        ("holm", ([0.5, 2],), "p must be from 0 to 1"),
        ("holm", ([[0.5]],), "p must be one family"),
    ],
)
def test_impossible_arguments_are_refused(name, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(stats, name)(*arguments)


@pytest.mark.parametrize("reach", [1, 3, 1000, 2**40, 2**63 - 1])
def test_distinct(reach):
    rows = np.random.default_rng(0).integers(-reach, reach, (300, 4)).repeat(2, axis=0)
    columns, inverse = distinct(*rows.T)
    expected, expected_inverse = np.unique(rows, axis=0, return_inverse=True)
    assert_array_equal(np.transpose(columns), expected)
    assert_array_equal(inverse, expected_inverse)


@pytest.mark.parametrize("values", [5, 2000, 100_000])
def test_adjustments_with_many_ties_or_few(values):
    rng = np.random.default_rng(0)
    p = rng.choice([0.0, -0.0, 1.0, np.nan, *rng.random(values) ** 20], 20_000)
    adjusted, known = stats.adjust(p), ~np.isnan(p)
    order = np.flatnonzero(known)[p[known].argsort()]
    holm = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    assert_array_equal(adjusted.holm[order], holm)
    assert_allclose(
        adjusted.benjamini_hochberg[known], scipy.stats.false_discovery_control(p[known]), rtol=1e-15
    )
    assert np.isnan(np.array(adjusted)[:, ~known]).all()


def test_adjustments_of_small_families():
    assert_allclose(stats.holm([0.01, 0.04, None, 0.03]), [0.03, 0.06, np.nan, 0.06])
    assert_allclose(stats.benjamini_hochberg([0.01, 0.04, None, 0.03]), [0.03, 0.04, np.nan, 0.04])
    assert stats.holm(0.3) == 0.3
    assert stats.holm([]).shape == (0,)


def test_the_largest_p_is_its_own_q():
    for size in range(1, 60):
        assert_array_equal(stats.benjamini_hochberg([0.05] * size), 0.05)
