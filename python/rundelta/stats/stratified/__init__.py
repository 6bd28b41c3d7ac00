"""Tests and intervals over many 2×2 tables at once, stratified by table.

Every array has one entry per stratum, and each arm of a stratum has an episode. `group` numbers the sets of
strata 0…G−1, all used and in any order, and results have one entry per group. Changes are after minus before.
"""

import numpy as np
from scipy.special import stdtr, stdtrit

from rundelta.stats.arrays.arguments import Array, Floats, kernel_settings
from rundelta.stats.arrays.distinct import Ints, distinct
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.hypergeometric import log_mass, table
from rundelta.stats.intervals import constrained_variance, quantile, score_interval
from rundelta.stats.stratified.tail import Strata, tail_chance

_ROUNDING = 1e-12  # differences of shares closer than this are equal


@kernel_settings()
def stratified_fisher(events_a: Ints, n_a: Ints, events_b: Ints, n_b: Ints, group: Ints) -> Floats:
    """The two-sided p of the summed after events, given every stratum's margins: the smaller tail, doubled.

    This is the conditional test of Birch (1964). It is exact for small inputs and for sums that are sparse or
    near the end of their range, and otherwise a saddlepoint value within 2% of exact.
    """
    if not len(group):
        return np.empty(0)
    events, n = events_a + events_b, n_a + n_b
    # The median is next to the mean, so only the tail away from the mean can be under a half.
    # Where that is the lower one, count the episodes without the event instead.
    fell = (np.bincount(group, events_b - n_b / n * events) < 0).take(group)
    observed: Array = np.bincount(group, np.abs(fell * n_b - events_b))
    return _doubled(tail_chance(Strata(n_a, n_b, np.abs(fell * n - events), group), observed))


def stratified_p_min(n_a: Ints, n_b: Ints, group: Ints) -> Floats:
    """The least p that these arm sizes allow: that of all against none in every stratum."""
    sizes, place = distinct(n_a, n_b)
    a, b = np.array(sizes, np.float64)
    return _doubled(np.exp(np.bincount(group, log_mass(table(a, a, b, a))[place])))


def _doubled(one_sided: Floats) -> Floats:
    # Without the last bits' noise, a p of exactly 1/20 is not below 0.05.
    p = np.minimum(2 * one_sided, 1)
    return np.where(p > 1e-3, p.round(14), p)


def mantel_haenszel(events_a: Array, n_a: Array, events_b: Array, n_b: Array, group: Ints) -> Floats:
    """The mean of the strata's changes in share, weighted by n_a·n_b/(n_a + n_b)."""
    n = n_a + n_b
    return np.bincount(group, (events_b * n_a - events_a * n_b) / n) / np.bincount(group, n_a * n_b / n)


@kernel_settings()
def stratified_interval(
    events_a: Array, n_a: Array, events_b: Array, n_b: Array, group: Ints, level: float = 0.95
) -> tuple[Floats, Floats]:
    """The score interval of Miettinen and Nurminen (1985) around `mantel_haenszel`, with its weights.

    Counts may be fractional, as float64.
    """
    tables, group, copies = _distinct_tables(group, events_a, n_a, events_b, n_b)
    groups = Segments(np.bincount(group))
    events_a, n_a, events_b, n_b = tables
    estimate = mantel_haenszel(*(tables * copies), group)
    weight = n_a * n_b / (n_a + n_b)
    square = copies * (weight / groups.total(copies * weight)[group]) ** 2

    def variance(delta: Floats, rows: Array) -> Floats:
        sums = np.empty(len(rows))
        for part, strata, entries in groups.blocks(rows):
            own = constrained_variance(strata.spread(delta[part]), *tables.take(entries, axis=1))
            sums[part] = strata.total(square[entries] * own)
        return sums

    pooled, z = (events_a + events_b + 0.1) / (n_a + n_b + 0.2), quantile(level)
    guess = z * np.sqrt(groups.total(square * pooled * (1 - pooled) / weight))
    return score_interval(estimate, variance, z, guess)


def _distinct_tables(group: Ints, *columns: Array) -> tuple[Floats, Ints, Ints]:
    """Each group's distinct tables as float columns, their groups in order, and how often each occurs."""
    (group, *bits), place = distinct(group, *(column.view(np.int64) for column in columns))
    tables = [found.view(column.dtype) for found, column in zip(bits, columns, strict=True)]
    return np.array(tables, np.float64), group, np.bincount(place)


def sample_test(differences: Floats, group: Ints, level: float = 0.95) -> tuple[Floats, Floats, Floats]:
    """Student's t test that the mean difference is 0, with its interval: (p, lo, hi), NaN under three.

    Equal differences have no spread to judge by. They get the sign test's p, and their value as both limits.
    """
    count = np.bincount(group)
    mean = np.bincount(group, differences) / count
    freedom = np.where(count < 3, np.nan, count - 1)
    spread = np.sqrt(np.bincount(group, (differences - mean[group]) ** 2) / freedom)
    error = spread / np.sqrt(count)
    equal = spread < _ROUNDING
    by_t = 2 * stdtr(freedom, -np.abs(mean) / np.where(equal, 1, error))
    by_sign = np.where(np.abs(mean) < _ROUNDING, 1, 0.5**freedom)
    margin = stdtrit(freedom, (1 + level) / 2) * error
    return np.where(equal, by_sign, by_t), mean - margin, mean + margin
