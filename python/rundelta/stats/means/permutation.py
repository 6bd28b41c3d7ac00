"""The permutation test of a change in mean, with labels exchanged within conditions.

The statistic is the sum of the after run's values, each less its condition's mean over both runs. The p is
twice the tail on the side of the change. Every test gets a cautious p from moments, and those that could
matter get a close one from their episodes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from rundelta.base.array_types import Floats, Ints
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.groups import Groups
from rundelta.stats.means.tails import Strata, upper_tail
from rundelta.stats.multiplicity import benjamini_hochberg

_ALL = 2**15  # with no more episodes than this over all the tests, none is screened out
_BUDGET = 2**20  # episodes that are looked at in one call, the most promising tests first
_LONG_SHOTS = 2**17  # of those, for tests whose normal p is far from being flagged
_NEAR = 0.2  # a false discovery rate
_PROMISING = 1.645  # standard deviations
_SETTLED = 1e-12  # a cautious p that counts under any correction
_TIGHT = 0.05  # how far the log of a cautious p may be from that of the normal one, for it to stand


class Null(NamedTuple):
    """Each condition's part of the statistic, and how it moves when labels are exchanged."""

    observed: Floats
    variance: Floats
    step: Floats  # the most that one exchange moves it
    rise: Floats  # the most skew, as third cumulant over second, that one episode gives it
    fall: Floats  # the same for its negative
    episodes: Ints
    log_orders: Floats  # the log of the number of ways to give out the labels


Gather = Callable[[Ints, Segments, Floats], Strata]
"""Takes conditions, their division into tests and a sign for each, and gives the values times the sign."""


def least_p(log_orders: Floats) -> Floats:
    return np.minimum(2 * np.exp(-log_orders), 1)


def p_values(null: Null, groups: Groups, gather: Gather, inflation: Floats) -> Floats:
    floor = least_p(groups.total(null.log_orders))
    groups = groups.where(null.variance > 0)
    observed, variance = groups.total(null.observed), groups.total(null.variance)
    sd = np.sqrt(np.where(variance > 0, variance, 1))
    z = np.abs(observed) / sd
    skew = np.where(observed > 0, groups.largest(null.rise), groups.largest(null.fall))
    cautious = _cautious_score(z, np.maximum(groups.largest(null.step), 0) / sd, np.maximum(skew, 0) / sd)
    tail = ndtr(-cautious)

    episodes = groups.total(null.episodes)
    for part, members, rows in groups.batches(_worth_a_look(z, cautious, episodes), episodes):
        strata = gather(groups.member[rows], members, members.spread(np.sign(observed[part]) / sd[part]))
        tail[part] = upper_tail(strata, z[part])
    p = np.minimum(2 * tail, 1)
    return np.maximum(np.where(inflation > 1, 2 * ndtr(ndtri(p / 2) / np.sqrt(inflation)), p), floor)


def _cautious_score(z: Floats, step: Floats, skew: Floats) -> Floats:
    """A normal score that errs low, by Bennett's (1962) exponent, half the largest step short of `z`."""
    z = np.maximum(z - step / 2, 0)
    u = np.maximum(skew * z, 1e-5)
    return z * np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u


def _worth_a_look(z: Floats, cautious: Floats, episodes: Floats) -> Ints:
    if episodes.sum() <= _ALL:
        return np.flatnonzero(z > 0)
    unsettled = (ndtr(-cautious) > _SETTLED) & (z * z - cautious * cautious > 2 * _TIGHT)
    tests = np.flatnonzero((z > _PROMISING) & unsettled & (episodes <= _BUDGET / 4))
    tests = tests[np.argsort(-z[tests], kind="stable")]
    near = benjamini_hochberg(2 * ndtr(-z))[tests] < _NEAR
    return tests[np.cumsum(episodes[tests]) <= np.where(near, _BUDGET, _LONG_SHOTS)]
