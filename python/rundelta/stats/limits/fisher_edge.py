"""The edge of the region that Fisher's test flags as a rise, shared by the problems of one design."""

import numpy as np
from scipy.special import ndtri

from rundelta.base.errors import InputError
from rundelta.stats.arrays.arguments import Array, Floats
from rundelta.stats.arrays.columns import CELLS, accumulate, clip
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.limits.fisher_region import TILE, critical_counts

MOST_TOTALS = 2**24  # for one problem, which bounds its memory


def totals_that_matter(
    low: Floats, high: Floats, n_a: Floats, n_b: Floats, alpha: Floats
) -> tuple[Floats, Floats]:
    """The totals below which no count of A in [low, high] is flagged as a rise, and above which all are."""
    size, z = n_a + n_b, 0.5 - ndtri(alpha / 2)
    # Wilson's upper bound on the pooled rate, with room to spare for skew.
    rate, spread = np.minimum((high + z * z / 6 + 1) / n_a, 1), z * z * n_b / (size * n_a)
    pooled = (rate + spread / 2 + np.sqrt(spread * (rate * (1 - rate) + spread / 4))) / (1 + spread)
    return np.floor(low * size / n_a), np.minimum(np.ceil(pooled * size), size)


class Edge:
    """A list of crossings, of which each problem owns those from `begin` to `end`.

    Where B's critical count passes `count_b` on the way to the next total, a run of flagged counts of A
    ends at `count_a` (sign 1). Where it passes back, as a two-sided test's sometimes does, a gap in that
    run ends there (sign -1).
    """

    def __init__(
        self, n_a: Floats, n_b: Floats, alpha: Floats, falls: Array, first: Floats, last: Floats
    ) -> None:
        """Cover the totals from `first` to `last`. For `falls`, all counts are of the other outcome."""
        length = (last - first).astype(np.intp)
        if length.max() > MOST_TOTALS:
            sizes = f"{n_a[length.argmax()]:,.0f} and {n_b[length.argmax()]:,.0f}"
            raise InputError(f"arms of {sizes} are too unequal for exact power: sample the larger one down")
        n_a, n_b, alpha, events, place = _cover(
            n_a, n_b, alpha, np.where(falls, n_a + n_b - last, first), length
        )
        cut, totals = _both_ways(n_a, n_b, alpha, events)
        place = np.where(falls, len(cut) - 1 - place - length, place)

        move = np.diff(cut) * (np.diff(totals) == 1)
        crossed, before = np.abs(move), np.zeros_like(cut)
        crossed.cumsum(dtype=np.int32, out=before[1:])
        self.count_b = np.repeat(np.minimum(cut[:-1], cut[1:]) - before[:-1], crossed) + np.arange(before[-1])
        self.count_a = np.repeat(totals[:-1], crossed) - self.count_b
        self.sign = np.repeat(np.sign(move).astype(np.int8), crossed)
        self.begin, self.end = before[place], before[place + length]
        self.least_b, self.sure_b = cut[[place, place + length]].astype(np.intp)

    def chances(self, rows: Array, weights_a: Floats, low_a: Array) -> tuple[Floats, Array]:
        """For some problems: a column of the chances of a flag by B's count, and the count it starts at.

        The first row is 0 and the last is 1. `weights_a` is A's distribution from `low_a` up.
        """
        start, crossings = self.least_b[rows] - 1, self.end[rows] - self.begin[rows]
        sure = np.maximum(self.sure_b[rows] - start, 1)
        counts = np.arange(sure.max() + 1)[:, None]
        chance, width = np.empty((len(counts), len(rows))), max(CELLS // 2 // max(crossings.max(), 1), 1)
        for first in range(0, len(rows), width):
            part = slice(first, first + width)
            masses = self._masses(rows[part], weights_a[:, part], low_a[part], len(counts))
            chance[:, part] = np.where(counts < sure[part], masses, 1)
        chance[0] = 0
        return chance, start

    def _masses(self, rows: Array, weights_a: Floats, low_a: Array, height: int) -> Array:
        """A's signed chances of lying inside the crossings, summed by B's count.

        A count outside its block is clipped to the block's first cell or its last.
        """
        width, columns, begin, end = len(rows), np.arange(len(rows)), self.begin[rows], self.end[rows]
        at_most_a = np.concatenate([np.zeros((1, width)), weights_a])
        accumulate(np.add, at_most_a)
        at_most_a /= at_most_a[-1].copy()
        at = begin + np.arange((end - begin).max())[:, None]
        from_a = self.count_a.take(at, mode="clip") * width + ((1 - low_a) * width + columns)
        to_b = self.count_b.take(at, mode="clip") * width + ((1 - self.least_b[rows]) * width + columns)
        mass = at_most_a.take(from_a, mode="clip") * (self.sign.take(at, mode="clip") * (at < end))
        cells = height * width
        return np.bincount(clip(to_b, 0, cells - 1).ravel(), mass.ravel(), cells).reshape(height, width)


def _cover(n_a: Floats, n_b: Floats, alpha: Floats, least: Floats, length: Array) -> tuple[Array, ...]:
    """The tiles that cover ranges of totals: designs, a column of totals each, and each range's start."""
    _, design = distinct(alpha.view(np.int64), n_a.astype(np.int64), n_b.astype(np.int64))
    first, offset = np.divmod(least.astype(np.intp), TILE)
    tiles = (offset + length) // TILE + 1
    begin, problem = tiles.cumsum() - tiles, np.repeat(np.arange(len(tiles)), tiles)
    (_, tile), place = distinct(design[problem], (first - begin)[problem] + np.arange(len(problem)))
    owner = np.empty_like(tile)
    owner[place] = problem
    events = np.minimum(tile * TILE + np.arange(TILE)[:, None], (n_a + n_b)[owner]).astype(np.int32)
    return n_a[owner], n_b[owner], alpha[owner], events, place[begin] * TILE + offset


def _both_ways(n_a: Floats, n_b: Floats, alpha: Floats, events: Array) -> tuple[Array, Array]:
    """B's critical counts and their totals, tile after tile, and then backwards for the other outcome."""
    cut_a, cut_b = critical_counts(n_a, n_b, alpha, events)
    pairs = (cut_b, n_b.astype(np.int32) - events + cut_a), (events, (n_a + n_b).astype(np.int32) - events)
    cut, totals = (np.concatenate([there.T.ravel(), back.T.ravel()[::-1]]) for there, back in pairs)
    return cut, totals
