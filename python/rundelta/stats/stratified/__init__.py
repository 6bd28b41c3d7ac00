"""Tests and intervals over many 2×2 tables at once, stratified by table.

Every array has one entry per stratum, and each arm of a stratum has an episode. `group` numbers the sets of
strata 0…G−1, all used and in any order, and results have one entry per group. Changes are after minus before.
"""

import numpy as np
from scipy.special import stdtr, stdtrit

from rundelta.base.array_types import Array, Floats, Ints
from rundelta.stats.arrays.arguments import kernel_settings
from rundelta.stats.arrays.columns import clip, keep
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.roots import Curves
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.hypergeometric import log_mass, table
from rundelta.stats.intervals import constrained_variance, paired_variance, quantile, score_interval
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
    if (group[1:] < group[:-1]).any():
        events_a, n_a, events_b, n_b = keep(group.argsort(kind="stable"), events_a, n_a, events_b, n_b)
    events, n, sums = events_a + events_b, n_a + n_b, Segments(np.bincount(group))
    # The median is next to the mean, so only the tail away from the mean can be under a half.
    # Where that is the lower one, count the episodes without the event instead.
    fell = sums.spread(sums.total(events_b - n_b / n * events) < 0)
    observed = sums.total(np.where(fell, n_b - events_b, events_b)).astype(np.float64)
    return _doubled(tail_chance(Strata(n_a, n_b, np.where(fell, n - events, events), sums), observed))


def stratified_p_min(n_a: Ints, n_b: Ints, group: Ints) -> Floats:
    """The least p that these arm sizes allow: that of all against none in every stratum."""
    sizes, place = distinct(n_a, n_b)
    a, b = np.array(sizes, np.float64)
    return _doubled(np.exp(np.bincount(group, log_mass(table(a, a, b, a))[place])))


def _doubled(one_sided: Floats) -> Floats:
    # Without the last bits' noise, a p of exactly 1/20 is not below 0.05.
    p = np.minimum(2.0 * one_sided, 1)
    return np.where(p > 1e-3, p.round(14), p)


def mantel_haenszel(events_a: Array, n_a: Array, events_b: Array, n_b: Array, group: Ints) -> Floats:
    """The mean of the strata's changes in share, weighted by n_a·n_b/(n_a + n_b)."""
    change, weight = mantel_haenszel_terms(events_a, n_a, events_b, n_b)
    return np.bincount(group, change) / np.bincount(group, weight)


def mantel_haenszel_terms(events_a: Array, n_a: Array, events_b: Array, n_b: Array) -> tuple[Floats, Floats]:
    """Each stratum's weighted change, and its weight."""
    n = n_a + n_b
    return (events_b * n_a - events_a * n_b) / n, n_a * n_b / n


@kernel_settings()
def stratified_score_interval(
    events_a: Array, n_a: Array, events_b: Array, n_b: Array, group: Ints, level: float = 0.95
) -> tuple[Floats, Floats]:
    """A score interval around `mantel_haenszel` that does not take every stratum to change alike.

    Miettinen and Nurminen's (1985) variance puts the whole change into each stratum, on top of the noise seen,
    which is far too much where most strata always pass or always fail. Tango's (1998), for matched pairs as
    noisy as the strata, does not, but knows nothing of unequal arms. This mixes the two: all Tango's where
    every stratum is one against one, and all theirs for one larger stratum. Counts may be fractional, as float64.
    """
    tables, group, copies = _distinct_tables(group, events_a, n_a, events_b, n_b)
    events, n, groups = tables[::2], tables[1::2], Segments(np.bincount(group))
    estimate = mantel_haenszel(*(tables * copies), group)
    weight = 1 / (1 / n[0] + 1 / n[1])
    weight /= groups.spread(groups.total(copies * weight))  # Mantel and Haenszel's, as shares of a group
    square = copies * weight**2
    common = _common_variance(tables, groups, square)
    a, b = rate = events / n
    # An arm's own spread lacks one episode's worth of the variance, which the arms' disagreement makes up.
    disagreement = a * (1 - b) + b * (1 - a) - groups.spread(estimate**2)
    own = (rate * (1 - rate) + disagreement / (2 * np.maximum(n, 1))) / n
    pairs = 1 / groups.total(square / n).max(axis=0)
    seen = groups.total(square * own.sum(axis=0))
    discordance = clip(pairs * seen + estimate**2, np.abs(estimate), 1)
    n10, n01 = pairs * (discordance - estimate) / 2, pairs * (discordance + estimate) / 2
    paired = groups.total(copies * weight * _pairedness(n[0], n[1], weight))
    # A common change lends a small arm the large one's rates, which hides noise where strata changed unalike.
    several = 1 - groups.total(square)
    hidden = several * np.maximum(seen - common(estimate, np.arange(len(estimate))), 0)

    def variance(delta: Floats, rows: Array) -> Floats:
        as_pairs = paired_variance(delta, *keep(rows, n10, n01, pairs))
        return paired[rows] * as_pairs + (1 - paired[rows]) * (common(delta, rows) + hidden[rows])

    z = quantile(level)
    return score_interval(estimate, variance, z, z * np.sqrt(pairs * discordance + z * z) / pairs)


@kernel_settings()
def stratified_half_width(
    rate: float,
    discordance: float,
    replicates: int,
    strata: int,
    design_effect: float = 1,
    level: float = 0.95,
) -> float:
    """The half-width to expect of `stratified_score_interval` with nothing changed and equal arms.

    `discordance` is the chance that two episodes of one stratum disagree.
    """
    pairs, n = np.float64(replicates * strata / design_effect), np.float64(replicates)
    varying = discordance / (2 * rate * (1 - rate)) if discordance else 0
    agreeing = 1 - varying * (1 - rate ** (2 * n) - (1 - rate) ** (2 * n))
    paired, each_way = _pairedness(*np.array([n, n, 1 / strata])), pairs * discordance / 2

    def variance(delta: Floats, _: Array) -> Floats:
        common = (discordance + agreeing * np.abs(delta) * (1 - np.abs(delta)) * 2 * n / (2 * n - 1)) / pairs
        as_pairs = paired_variance(delta, *np.array([each_way, each_way, pairs]))
        return paired * as_pairs + (1 - paired) * common

    return float(score_interval(np.zeros(1), variance, quantile(level), np.array([pairs**-0.5]))[1][0])


def _pairedness(n_a: Floats, n_b: Floats, weight: Floats) -> Floats:
    """How far a stratum is like matched pairs: its arms are equal, and it is one pair or one of many."""
    return np.minimum(n_a, n_b) / np.maximum(n_a, n_b) * (1 - weight * (n_a + n_b > 2))


def _common_variance(tables: Floats, groups: Segments, square: Floats) -> Curves:
    """Miettinen and Nurminen's variance of each group's estimate, given a common change and `square` weights."""
    # Their factor N / (N - 1) has a pole, so fractional strata under two episodes get the factor of two.
    scale = np.maximum(2 / (tables[1] + tables[3]), 1)
    square, tables = square * scale, tables * scale

    def variance(delta: Floats, rows: Array) -> Floats:
        sums = np.empty(len(rows))
        for part, strata, entries in groups.blocks(rows):
            own = constrained_variance(strata.spread(delta[part]), *tables.take(entries, axis=1))
            sums[part] = strata.total(square[entries] * own)
        return sums

    return variance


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
