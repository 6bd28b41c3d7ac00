"""Tests and intervals over many 2×2 tables at once, stratified by table.

Every array has one entry per stratum, and each arm of a stratum has an episode. `group` numbers the sets of
strata 0…G−1, all used and in any order, and results have one entry per group. Changes are after minus before.
"""

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from rundelta.stats.distinct import distinct
from rundelta.stats.stratified_tail import Strata, tail
from rundelta.stats.stratified_tilt import Floats, Ints, log_choose

_ROUNDING = 1e-12  # differences of shares closer than this are equal


def stratified_fisher(events_a: Ints, n_a: Ints, events_b: Ints, n_b: Ints, group: Ints) -> Floats:
    """The two-sided p of the summed after events, given every stratum's margins: the smaller tail, doubled.

    This is the conditional test of Birch (1964). It is exact for small inputs and for sums that are sparse or
    near the end of their range, and otherwise a saddlepoint value within 2% of exact.
    """
    if not len(group):
        return np.empty(0)
    events, n = events_a + events_b, n_a + n_b
    observed = np.bincount(group, events_b)
    # The median is next to the mean, so only the tail away from the mean can be under a half.
    # Where that is the lower one, count the episodes without the event instead.
    fell = observed < np.bincount(group, n_b / n * events)
    events += fell.take(group) * (n - 2 * events)
    observed = np.where(fell, np.bincount(group, n_b) - observed, observed)
    return np.minimum(2 * tail(Strata(n_a, n_b, events, group), observed), 1)


def stratified_p_min(n_a: Ints, n_b: Ints, group: Ints) -> Floats:
    """The least p that these arm sizes allow: that of all against none in every stratum."""
    (n_a, n_b), place = distinct(n_a, n_b)
    return np.minimum(2 * np.exp(-np.bincount(group, log_choose(n_a + n_b, n_a)[place])), 1)


def mantel_haenszel(events_a: Ints, n_a: Ints, events_b: Ints, n_b: Ints, group: Ints) -> Floats:
    """The mean of the strata's changes in share, weighted by n_a·n_b/(n_a + n_b)."""
    n = n_a + n_b
    return np.bincount(group, (events_b * n_a - events_a * n_b) / n) / np.bincount(group, n_a * n_b / n)


def stratified_interval(
    events_a: Ints, n_a: Ints, events_b: Ints, n_b: Ints, group: Ints, level: float = 0.95
) -> tuple[Floats, Floats]:
    """The score interval of Miettinen and Nurminen (1985) around `mantel_haenszel`, with its weights."""
    delta = mantel_haenszel(events_a, n_a, events_b, n_b, group)
    weight = n_a * n_b / (n_a + n_b)
    weight = (weight / np.bincount(group, weight)[group]) ** 2
    limits = []
    for end in (-1.0, 1.0):
        inside, outside = delta, np.full_like(delta, end)
        for _ in range(45):
            middle = (inside + outside) / 2
            variance = np.bincount(group, weight * _variance(events_a, n_a, events_b, n_b, middle[group]))
            holds = (middle - delta) ** 2 <= ndtri((1 + level) / 2) ** 2 * variance
            inside, outside = np.where(holds, middle, inside), np.where(holds, outside, middle)
        limits.append(inside)
    return limits[0], limits[1]


def _variance(events_a: Ints, n_a: Ints, events_b: Ints, n_b: Ints, delta: Floats) -> Floats:
    n, events = n_a + n_b, events_a + events_b
    c2 = ((n_b + 2 * n_a) * delta - n - events) / (3 * n)
    c1 = ((n_a * delta - n - 2 * events_a) * delta + events) / (3 * n)
    q = c2**3 - 1.5 * c2 * c1 + events_a * delta * (1 - delta) / (2 * n)
    r = np.sqrt(np.maximum(c2**2 - c1, 1e-100))
    a = 2 * r * np.cos((np.pi + np.arccos(np.clip(q / r**3, -1, 1))) / 3) - c2
    return (a * (1 - a) / n_a + (a + delta) * (1 - a - delta) / n_b) * n / (n - 1)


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
