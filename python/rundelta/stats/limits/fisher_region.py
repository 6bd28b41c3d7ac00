"""Which tables Fisher's test flags: for each total of events, the two critical counts.

The flagged tables of one total are its least likely ones, taken while their mass stays under alpha.
Each total starts from a close guess and moves a table at a time, so no p-value is ever computed.
The problems of one design share the `Edge` of the region that is flagged as a rise.
"""

import numpy as np
from scipy.special import ndtri

from rundelta.base.array_types import Array, Floats
from rundelta.base.errors import InputError
from rundelta.stats import hypergeometric
from rundelta.stats.arrays.columns import CELLS, accumulate, clip
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.hypergeometric import log_mass

TILE = 64  # consecutive totals, each derived from the one before
_TILES = 256  # at a time
_TIE = 1 + 1e-9
MOST_TOTALS = 2**24  # for one problem, which bounds its memory


def critical_counts(n_a: Floats, n_b: Floats, alpha: Floats, events: Array) -> Array:
    """The least counts in A that are flagged as a fall, and the least in B as a rise, stacked.

    `events` has a column for each design, of consecutive totals that may stop at the greatest possible.
    Where nothing is flagged, the critical count is one more than is possible.
    """
    result = np.empty((2, *events.shape), np.int32)
    for start in range(0, len(alpha), _TILES):
        part = slice(start, start + _TILES)
        tails = _Tails(n_a[part], n_b[part], alpha[part], events[:, part].astype(np.float64))
        tails.shrink()
        tails.grow()
        result[:, :, part] = tails.cut.reshape(2, len(events), -1)
    return result


def _guess(n: Floats, other: Floats, events: Floats, z: Floats) -> Floats:
    """Possible counts near the critical ones, from the mode up, that grow by 0 or 1 from total to total."""
    size = n + other
    rate = events / size
    reach = np.sqrt(rate * (1 - rate) * (z * z * n * other / (size - 1)))
    skew = (0.5 - rate) * ((other - n) / size * (z * z - 3) / 3)
    mode = (events + 1).astype(np.int64) * (n + 1).astype(np.int64) // (size + 2).astype(np.int64)
    bounds = mode.astype(np.float64), np.minimum(n, events)
    cut = clip(np.ceil(n * rate + reach + np.maximum(skew, reach * -0.5) + 0.3), *bounds)
    cut[1:] = cut[1:] > cut[:-1]
    return clip(accumulate(np.add, cut), *bounds)


def _walk(cut: Floats, n: Floats, other: Floats, events: Floats, alpha: Floats) -> tuple[Floats, ...]:
    """Down each column: the chance of the count before `cut`, of `cut`, and of `cut` or more."""
    x, before, moved = cut[:-1], events[:-1], cut[1:] > cut[:-1]
    top = hypergeometric.table(cut[0], n, other, events[0])
    # One more event lands in this arm or the other, in proportion to the places left in them.
    free, free_here = n + other - before, n - x
    free_there = free - free_here
    edge, mass = np.empty((2, *cut.shape))
    edge[0] = np.exp(log_mass(top))
    ratio = np.where(moved, free_here / (x + 1), free_there / (before + 1 - x)) * (before + 1) / free
    edge[1:] = np.where(free > 0, ratio, 1)
    accumulate(np.multiply, edge)
    inner = edge / hypergeometric.step_up(cut - 1, n, other, events)
    mass[0] = edge[0] * hypergeometric.tail_ratio(top)
    gained = np.where(moved, -edge[:-1] * free_there, inner[:-1] * (free_here + 1)) / free
    mass[1:] = np.where(free > 0, gained, 0)
    accumulate(np.add, mass)

    # A mass far above alpha leaves too large a rounding error in those after it, which are summed afresh.
    if (large := mass > 100 * alpha).any():
        at = np.flatnonzero(accumulate(np.logical_or, large))
        tables = hypergeometric.table(cut.take(at), n[at % len(n)], other[at % len(n)], events.take(at))
        mass.put(at, edge.take(at) * hypergeometric.tail_ratio(tables))
    return inner, edge, mass


class _Tails:
    """Both tails of many totals, each as the upper tail of one arm's count, in flat arrays: A's, then B's.

    A tail starts at the count `cut` and holds `mass`. `edge` is the chance of `cut`, and `inner` that of the
    count before it.
    """

    def __init__(self, n_a: Floats, n_b: Floats, alpha: Floats, events: Floats) -> None:
        n, other, level = np.concatenate([(n_a, n_b, alpha), (n_b, n_a, alpha)], axis=1)
        twice = np.concatenate([events, events], axis=1)
        cut = _guess(n, other, twice, -ndtri(level / 2))
        columns = cut, *_walk(cut, n, other, twice, level)
        by_arm = (both.reshape(len(events), 2, -1).swapaxes(0, 1).ravel() for both in columns)
        self.cut, self.inner, self.edge, self.mass = by_arm
        sizes = np.array([n_a, n_b, n_a])[:, None].repeat(len(events), axis=1)
        self.margins = sizes[:2].ravel(), sizes[1:].ravel(), np.append(events, events)
        self.alpha = np.tile(alpha / _TIE, len(events))  # a p equal to alpha is not flagged
        self.every = np.arange(events.size)

    def shrink(self) -> None:
        """Drop the likeliest table until the tails hold under alpha, and only the least likely tables."""
        totals = self.every
        while len(totals):
            inner, edge, spare = (
                self._at(totals, self.inner),
                self._at(totals, self.edge),
                self._spare(totals),
            )
            top = np.maximum(*edge)
            wrong = np.flatnonzero(((spare <= 0) | (top * _TIE >= np.minimum(*inner))) & (top > 0))
            totals = totals[wrong]
            at = totals + (edge[0] <= edge[1])[wrong] * len(self.every)
            self.inner[at] = dropped = self.edge[at]
            self.edge[at] = following = dropped * self._step_up(at, 0)
            self.mass[at] = (self.mass[at] - dropped) * (following > 0)
            self.cut[at] += 1

    def grow(self) -> None:
        """Add the least likely table left, or both if they tie, while the tails stay under alpha."""
        totals = self.every
        while len(totals):
            inner = self._at(totals, self.inner)
            taken = inner <= inner[::-1] * _TIE
            fits = np.flatnonzero(np.add(*taken * inner) < self._spare(totals))
            totals = totals[fits]
            at = np.append(totals, totals + len(self.every)).compress(taken.take(fits, axis=1).ravel())
            self.mass[at] += self.inner[at]
            self.inner[at] /= self._step_up(at, -2)
            self.cut[at] -= 1

    def _at(self, totals: Array, values: Floats) -> Floats:
        """A row for each arm."""
        arms = values.reshape(-1, len(self.every))
        return arms if totals is self.every else arms.take(totals, axis=1, mode="clip")

    def _spare(self, totals: Array) -> Floats:
        return self._at(totals, self.alpha)[0] - np.add(*self._at(totals, self.mass))

    def _step_up(self, at: Array, offset: int) -> Floats:
        return hypergeometric.step_up(self.cut[at] + offset, *(margin[at] for margin in self.margins))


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
