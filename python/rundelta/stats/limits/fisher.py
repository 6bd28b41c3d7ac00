"""Exact power and detection limits of Fisher's test.

Given B's count, the chance of a flag depends on A's rate alone. That curve is built once, and the
power at any rate of B is its binomial mean. A fall is a rise in the other outcome.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rundelta.base.array_types import Array, Floats
from rundelta.stats.arrays.arguments import LEAST_ALPHA, at_most, counts, inner_share, per_distinct, share
from rundelta.stats.arrays.columns import blocks, clip, keep
from rundelta.stats.limits import binomial, grid
from rundelta.stats.limits.fisher_region import Edge, totals_that_matter


def fisher_mde(
    events_a: ArrayLike, n_a: ArrayLike, n_b: ArrayLike, alpha: ArrayLike = 0.05, power: ArrayLike = 0.8
) -> tuple[Floats, Floats]:
    """The least `(rise, fall)` from A's rate that Fisher's test flags at `alpha` with this `power`.

    Each is the first multiple of 0.0001 from which exact power stays at or above the target, or NaN.
    """
    events_a, n_a, n_b = counts(events_a=events_a, n_a=n_a, n_b=n_b)
    at_most("events_a", events_a, "n_a", n_a)
    alpha, power = inner_share("alpha", alpha, LEAST_ALPHA), inner_share("power", power)
    return per_distinct(_limits, alpha, n_a, n_b, events_a, power, outputs=2)


def fisher_power(
    rate_a: ArrayLike, rate_b: ArrayLike, n_a: ArrayLike, n_b: ArrayLike, alpha: ArrayLike = 0.05
) -> Floats:
    """The exact chance that Fisher's test gives p < `alpha` with the change pointing the true way.

    Equal rates count as a rise.
    """
    rates = share("rate_a", rate_a), share("rate_b", rate_b)
    return per_distinct(_power, inner_share("alpha", alpha, LEAST_ALPHA), *counts(n_a=n_a, n_b=n_b), *rates)


class _Curves(NamedTuple):
    """A column for each problem: the chance of a flag when B's count is start, start + 1...

    Below its first row a curve stays 0, and past its last it stays 1.
    """

    chance: Floats
    start: Array
    n_b: Floats

    def power(self, rate_b: Floats, problems: Array) -> Floats:
        def chance_at(first: Array, height: int, rows: Array) -> Floats:
            columns, width = problems[rows], len(self.start)
            places = (first - self.start[columns]) * width + columns + np.arange(height)[:, None] * width
            return self.chance.take(places, mode="clip")

        return binomial.expectation(chance_at, self.n_b[problems], rate_b)


def _power(alpha: Floats, n_a: Floats, n_b: Floats, rate_a: Floats, rate_b: Floats) -> Floats:
    falls = rate_b < rate_a
    rate_b, result = np.where(falls, 1 - rate_b, rate_b), np.zeros(len(alpha))
    for rows, curves in _curves(rate_a, n_a, n_b, alpha, falls):
        result[rows] = curves.power(rate_b[rows], np.arange(len(rows)))
    return clip(result, 0, 1)


def _limits(alpha: Floats, n_a: Floats, n_b: Floats, events_a: Floats, target: Floats) -> Floats:
    falls = np.repeat([False, True], len(alpha))
    rate, n_a, n_b, alpha, target = np.tile([events_a / n_a, n_a, n_b, alpha, target], 2)
    base, steps = np.where(falls, 1 - rate, rate), np.full(len(rate), np.nan)
    for rows, curves in _curves(rate, n_a, n_b, alpha, falls):
        steps[rows] = _lasting_step(curves, base[rows], n_a[rows], alpha[rows], target[rows])
    return grid.change(steps, base).reshape(2, -1)


def _lasting_step(curves: _Curves, base: Floats, n_a: Floats, alpha: Floats, target: Floats) -> Floats:
    """The first step from which power stays at the target.

    A binomial mean crosses a level no more often than its curve does (Karlin 1968). The rare curve that
    crosses again is cut down to cross once, which gives a safe step, and the true curve is walked back.
    """
    short = curves.chance < target
    dips = np.flatnonzero((short[1:] > short[:-1]).any(axis=0))
    true = _Curves(curves.chance.take(dips, axis=1), curves.start[dips], curves.n_b[dips])
    short_later = np.logical_or.accumulate(short[::-1, dips])[::-1]
    curves.chance[:, dips] = np.where(short_later, np.minimum(true.chance, target[dips] - 1e-6), true.chance)
    steps = grid.first_step(curves.power, base, n_a, curves.n_b, alpha, target)

    walking, back = np.arange(len(dips)), np.arange(1, 9)[:, None]
    while len(walking):
        rows = dips[walking]
        earlier = steps[rows] - back
        power = true.power((base[rows] + earlier * grid.STEP).ravel(), np.tile(walking, len(back)))
        stays = np.logical_and.accumulate((power.reshape(earlier.shape) >= target[rows]) & (earlier > 0))
        steps[rows] -= stays.sum(axis=0)
        walking = walking[stays[-1]]
    return steps


def _curves(
    rate: Floats, n_a: Floats, n_b: Floats, alpha: Floats, falls: Array
) -> Iterator[tuple[Array, _Curves]]:
    """Blocks of problems with their curves. Problems with an empty arm are left out."""
    usable = np.flatnonzero((n_a > 0) & (n_b > 0))
    rate, n_a, n_b, alpha, falls = keep(usable, rate, n_a, n_b, alpha, falls)
    base = np.where(falls, 1 - rate, rate)
    low, high = binomial.window(n_a, base)
    first, last = totals_that_matter(low, high, n_a, n_b, alpha)
    for batch in blocks(last - first + 1, 2**22):
        edge = Edge(*keep(batch, n_a, n_b, alpha, falls, first, last))
        for part in blocks(np.maximum(edge.end - edge.begin, (high - low)[batch]) + 2, 2**18):
            rows = batch[part]
            weights = binomial.weights(*keep(rows, n_a, base, low, high))
            chance, start = edge.chances(part, weights, low[rows].astype(np.intp))
            yield usable[rows], _Curves(chance, start, n_b[rows])
