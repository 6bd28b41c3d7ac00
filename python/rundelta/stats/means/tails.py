"""The upper tail of a sum of values drawn without replacement within strata: counted, or by saddlepoint."""

from functools import cache
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr

from rundelta.base.array_types import Array, Floats, Ints
from rundelta.stats.arrays.columns import keep
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.ragged import entries, take
from rundelta.stats.arrays.segments import Segments

_FEW = 12  # up to 2 to this power, the draws are listed
_LISTED = 2**17  # sums at a time
_TIE = 1e-9  # in standard deviations: far above rounding, and far below any real difference


class Strata(NamedTuple):
    """Values by stratum, and strata by test. No stratum is constant, and each test's sum has variance 1."""

    values: Floats  # rising within a stratum, and with a mean of 0 there
    strata: Segments  # of the values
    drawn: Ints  # per stratum
    tests: Segments  # of the strata

    def only(self, tests: Ints) -> tuple["Strata", Ints]:
        """Some of the tests, and which strata they have."""
        rows = entries(self.tests.starts[tests], self.tests.sizes[tests])
        values, strata = take(self.values, self.strata, rows), Segments(self.strata.sizes[rows])
        return Strata(values, strata, self.drawn[rows], Segments(self.tests.sizes[tests])), rows


def log_choose(n: Array, k: Array) -> Floats:
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def upper_tail(data: Strata, observed: Floats) -> Floats:
    """The chance that each test's sum is at least `observed`, which is positive."""
    x, strata, drawn, tests = data
    log_orders = tests.total(log_choose(strata.sizes, drawn))

    # The greatest sum draws the top of each stratum, in as many ways as the ties at the cut allow.
    cut = x[strata.starts + strata.sizes - drawn]
    beyond = x - strata.spread(cut)
    above, tied = (strata.total(mask.astype(np.int64)) for mask in (beyond > _TIE, np.abs(beyond) <= _TIE))
    greatest = tests.total(strata.total(np.maximum(beyond, 0)) + drawn * cut)
    tail = np.exp(tests.total(log_choose(tied, drawn - above)) - log_orders)

    inside, few = observed < greatest - _TIE, log_orders < _FEW * np.log(2) + 1e-6
    for method, rows in (
        (_listed, np.flatnonzero(inside & few)),
        (_saddlepoint, np.flatnonzero(inside & ~few)),
    ):
        if len(rows):
            tail[rows] = np.maximum(tail[rows], method(data.only(rows)[0], observed[rows]))
    return tail


def _listed(data: Strata, observed: Floats) -> Floats:
    """List every draw, for all the tests of one shape together."""
    x, strata, drawn, tests = data
    shape = np.zeros((2, tests.sizes.max(), len(observed)), np.int64)
    place = np.arange(len(drawn)) - tests.spread(tests.starts)
    shape[:, place, tests.spread(np.arange(len(observed)))] = strata.sizes, drawn
    shapes, kind = distinct(*shape.reshape(-1, len(observed)))
    tail = np.empty(len(observed))
    for number, (sizes, draws) in enumerate(np.transpose(shapes).reshape(-1, 2, shape.shape[1]).tolist()):
        alike = np.flatnonzero(kind == number)
        orders = np.prod(list(map(comb, sizes, draws)))
        for rows in np.array_split(alike, -(-len(alike) * orders // _LISTED)):
            sums = np.zeros((1, len(rows)))
            for rank, (n, k) in enumerate(zip(sizes, draws, strict=True)):
                if n:
                    values = x[strata.starts[tests.starts[rows] + rank] + np.arange(n)[:, None]]
                    # The values add up to 0, so those left behind give the same sums with the other sign.
                    own = _subset_sums(values, k) if 2 * k <= n else _subset_sums(-values, n - k)
                    sums = (sums[:, None] + own).reshape(-1, len(rows))
            tail[rows] = np.count_nonzero(sums >= observed[rows] - _TIE, axis=0) / orders
    return tail


def _subset_sums(values: Floats, k: int) -> Floats:
    """The sum of every `k` rows."""
    sums = np.zeros((1, values.shape[1]))
    for size in range(1, k + 1):
        smaller, last = _extensions(len(values) - k + size, size)
        sums = sums[smaller] + values[last]
    return sums


@cache
def _extensions(n: int, size: int) -> tuple[Ints, Ints]:
    """The subsets of this size in order of their last item: the rest as a smaller subset, and that item."""
    counts = np.array([comb(last, size - 1) for last in range(n)])
    return entries(np.zeros(n, np.int64), counts), np.repeat(np.arange(n), counts)


def _saddlepoint(data: Strata, observed: Floats) -> Floats:
    """Skovgaard's (1987) double saddlepoint with his second continuity correction, in Barndorff-Nielsen's form.

    The least gap between two values of a stratum stands for the span of their lattice.
    """
    x, strata, _, tests = data
    gaps = np.diff(x, prepend=np.inf)
    gaps[strata.starts] = 0
    span = np.minimum.reduceat(np.where(gaps > _TIE, gaps, np.inf), strata.starts[tests.starts])
    target = observed - span / 2
    tail = np.full(len(observed), 0.5)
    rows = np.flatnonzero(target > 0.02)  # nearer the mean, the formula divides nothing by nothing
    if len(rows):
        tilt, depth, curvature, adjustment = _tilted(data.only(rows)[0], target[rows])
        w, half = np.sqrt(2 * depth), tilt * span[rows] / 2
        log_u = half + np.log(-np.expm1(-2 * half) / span[rows] * np.sqrt(curvature))
        tail[rows] = ndtr(-w - (log_u - np.log(w) + adjustment) / w)
    return tail


def _tilted(data: Strata, target: Floats) -> Floats:
    """Tilt each test until its mean is `target`, by Newton's method with halved steps.

    Each value is drawn by itself, with log-odds of its stratum's level plus the tilt times the value. That
    understates the variance of a stratum of n by (n - 1) / n, an error that many small strata would pile up,
    so their cumulant functions are stretched to make it good. For a stratum of two that is exact.

    The rows are the tilt, the depth and curvature there, and the log of the factor for the fixed counts.
    """
    found, left = np.empty((4, len(target))), np.arange(len(target))
    level = np.log(data.drawn / (data.strata.sizes - data.drawn))
    tilt, best, length = np.zeros(len(target)), np.zeros(len(target)), np.ones(len(target))
    tilt_step, level_step = target.copy(), np.zeros(len(level))
    done = np.zeros(len(target), np.bool_)
    for _ in range(200):
        x, strata, drawn, tests = data
        n, share = strata.sizes, drawn / strata.sizes
        stretch = n / (n - 1)
        new_tilt, new_level = tilt + length * tilt_step, level + tests.spread(length) * level_step
        slope = tests.spread(new_tilt) * stretch
        odds = strata.spread(new_level) + strata.spread(slope) * x
        small = np.exp(-np.abs(odds))
        large = 1 / (1 + small)
        chance, weight = np.where(odds > 0, large, small * large), small * large * large
        cumulant = strata.total(np.maximum(odds, 0) - np.log(large)) - drawn * new_level
        cumulant += drawn * np.log(share) + (n - drawn) * np.log1p(-share)
        depth = new_tilt * target - tests.total(cumulant / stretch)

        surplus, mean = strata.total(chance) - drawn, strata.total(chance * x)
        mass = strata.total(weight) + 1e-12
        centre = strata.total(weight * x) / mass
        curvature = tests.total(stretch * strata.total(weight * (x - strata.spread(centre)) ** 2)) + 1e-300
        shortfall = target - tests.total(mean - centre * surplus)
        counts = np.log(mass / (drawn * (1 - share))) / 2 + (slope * mean - cumulant) / n
        adjustment = tests.total(np.where(n > 2, counts, 0))

        better = (depth >= best - 1e-9) & ~done
        found[:, left[better]] = np.array([new_tilt, depth, curvature, adjustment])[:, better]
        with np.errstate(over="ignore"):
            remaining = shortfall**2 / curvature + tests.total(surplus**2 / mass)
        done |= better & (remaining < 1e-5 * np.minimum(depth, 1) ** 2)
        if done.all():
            break
        moved = tests.spread(better)
        tilt, level = np.where(better, new_tilt, tilt), np.where(moved, new_level, level)
        best, length = np.where(better, depth, best), np.where(better, 1, length / 2)
        # Where the tilted chances are all near 0 or 1, a whole step would leap far past the answer.
        tilt_step = np.where(better, np.clip(shortfall / curvature, -tilt / 2, 4 * tilt), tilt_step)
        toward = np.clip(-surplus / mass, -4, 4) - centre * stretch * tests.spread(tilt_step)
        level_step = np.where(moved, toward, level_step)
        if 3 * done.sum() > len(done):
            rows = np.flatnonzero(~done)
            data, kept = data.only(rows)
            level, level_step = level[kept], level_step[kept]
            left, target, tilt, tilt_step, best, length, done = keep(
                rows, left, target, tilt, tilt_step, best, length, done
            )
    return found
