"""Exact power and detection limits of Fisher's test.

Given B's count, the chance of a flag depends on A's rate alone. That curve is built once, and the
power at any rate of B is its binomial mean. A fall is a rise in the other outcome.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from rundelta.stats import binomial, grid
from rundelta.stats.arguments import (
    LEAST_ALPHA,
    Array,
    Floats,
    at_most,
    counts,
    inner_share,
    per_distinct,
    share,
)
from rundelta.stats.columns import accumulate, blocks
from rundelta.stats.distinct import distinct
from rundelta.stats.fisher_region import TILE, critical_counts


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
        def chance_at(count: Array, rows: Array) -> Floats:
            columns = problems[rows]
            count -= self.start[columns]
            np.clip(count, 0, len(self.chance) - 1, out=count)
            count *= self.chance.shape[1]
            count += columns
            return self.chance.take(count)

        return binomial.expectation(chance_at, self.n_b[problems], rate_b)


def _power(alpha: Floats, n_a: Floats, n_b: Floats, rate_a: Floats, rate_b: Floats) -> Floats:
    falls = rate_b < rate_a
    rate_b, result = np.where(falls, 1 - rate_b, rate_b), np.zeros(len(alpha))
    for rows, curves in _curves(rate_a, n_a, n_b, alpha, falls):
        result[rows] = curves.power(rate_b[rows], np.arange(len(rows)))
    return np.clip(result, 0, 1)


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
    curves.chance[:, dips] = np.where(short_later, np.minimum(true.chance, target[dips]), true.chance)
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
    rate, n_a, n_b, alpha, falls = (a[usable] for a in (rate, n_a, n_b, alpha, falls))
    base = np.where(falls, 1 - rate, rate)
    low, high = binomial.window(n_a, base)
    first, last = _totals_that_matter(low, high, n_a, n_b, alpha)
    for batch in blocks(last - first + 1, 2**22):
        edge = _Edge(n_a[batch], n_b[batch], alpha[batch], falls[batch], first[batch], last[batch])
        for part in blocks(np.maximum(edge.end - edge.begin, (high - low)[batch]) + 2, 2**18):
            rows = batch[part]
            at_most_a = accumulate(np.add, binomial.weights(n_a[rows], base[rows], low[rows], high[rows]))
            chance, start = edge.chances(part, at_most_a / at_most_a[-1], low[rows].astype(np.intp))
            yield usable[rows], _Curves(chance, start, n_b[rows])


def _totals_that_matter(
    low: Floats, high: Floats, n_a: Floats, n_b: Floats, alpha: Floats
) -> tuple[Floats, Floats]:
    """The totals below which no count of A in [low, high] is flagged as a rise, and above which all are."""
    size, z = n_a + n_b, 0.5 - ndtri(alpha / 2)
    # Wilson's upper bound on the pooled rate, with room to spare for skew.
    rate, spread = np.minimum((high + z * z / 6 + 1) / n_a, 1), z * z * n_b / (size * n_a)
    pooled = (rate + spread / 2 + np.sqrt(spread * (rate * (1 - rate) + spread / 4))) / (1 + spread)
    return np.floor(low * size / n_a), np.minimum(np.ceil(pooled * size), size)


class _Edge:
    """The edge of the flagged region, shared by problems of one design.

    It is a list of crossings. Where B's critical count passes `count_b` on the way to the next total, a run of
    flagged counts of A ends at `count_a` (sign 1). Where it passes back, as a two-sided test's sometimes
    does, a gap in that run ends there (sign -1). Each problem owns the crossings from `begin` to `end`.
    """

    def __init__(
        self, n_a: Floats, n_b: Floats, alpha: Floats, falls: Array, first: Floats, last: Floats
    ) -> None:
        size = n_a + n_b
        least, most = np.where(falls, size - last, first), np.where(falls, size - first, last)
        (n_a, n_b, alpha, events), place = _cover(n_a, n_b, alpha, least, most)
        cut_a, cut_b = critical_counts(n_a, n_b, alpha, events)
        # Read backwards, in counts of the other outcome, the falls are rises too.
        cut = np.concatenate([cut_b, (n_b - events + cut_a)[::-1]]).astype(np.intp)
        totals = np.concatenate([events, (n_a + n_b - events)[::-1]]).astype(np.intp)
        length = (last - first).astype(np.intp)
        place = np.where(falls, len(cut) - 1 - place - length, place)

        move = np.diff(cut) * (np.diff(totals) == 1)
        before = np.concatenate([[0], np.abs(move).cumsum()])
        source = np.repeat(np.arange(len(move)), np.abs(move))
        self.count_b = (np.minimum(cut[:-1], cut[1:]) - before[:-1])[source] + np.arange(len(source))
        self.count_a, self.sign = totals[source] - self.count_b, np.sign(move)[source].astype(np.float64)
        self.begin, self.end = before[place], before[place + length]
        self.least_b, self.sure_b = cut[place], cut[place + length]

    def chances(self, rows: Array, at_most_a: Floats, low_a: Array) -> tuple[Floats, Array]:
        """The curves of some problems, and where they start, given A's distribution from `low_a` up."""
        begin, end, start = self.begin[rows], self.end[rows], self.least_b[rows] - 1
        width, columns, sure = len(rows), np.arange(len(rows)), self.sure_b[rows] - start
        height = max(sure.max(), 1) + 1
        at = begin + np.arange((end - begin).max())[:, None]
        count_a = self.count_a.take(at, mode="clip") - low_a
        mass = self.sign.take(at, mode="clip") * ((at < end) & (count_a >= 0))
        mass *= at_most_a.take(np.clip(count_a, 0, len(at_most_a) - 1) * width + columns)
        cell = np.clip(self.count_b.take(at, mode="clip") - start, 0, height - 1) * width + columns
        chance = (
            np.bincount(cell.ravel(), mass.ravel(), height * width)
            .reshape(height, width)
            .astype(np.float64, copy=False)
        )
        chance[0] = 0
        np.copyto(chance, 1, where=np.arange(height)[:, None] >= sure)
        return chance, start


def _cover(
    n_a: Floats, n_b: Floats, alpha: Floats, least: Floats, most: Floats
) -> tuple[list[Floats], Array]:
    """Designs and totals, in the fewest tiles that cover every range, and where each range begins in them."""
    (levels, sizes_a, sizes_b), design = distinct(
        alpha.view(np.int64), n_a.astype(np.int64), n_b.astype(np.int64)
    )
    first, last = (least // TILE).astype(np.intp), (most // TILE).astype(np.intp)
    tiles = last - first + 1
    begin = tiles.cumsum() - tiles
    (design, tile), place = distinct(
        np.repeat(design, tiles), np.repeat(first - begin, tiles) + np.arange(tiles.sum())
    )
    n_a, n_b, alpha = (
        np.repeat(a[design].astype(np.float64), TILE) for a in (sizes_a, sizes_b, levels.view(np.float64))
    )
    events = np.minimum((tile[:, None] * TILE + np.arange(TILE)).ravel(), n_a + n_b)
    return [n_a, n_b, alpha, events], place[begin] * TILE + least.astype(np.intp) % TILE
