"""Which tables Fisher's test flags: for each total of events, the two critical counts.

The flagged tables of one total are its least likely ones, taken while their mass stays under alpha.
Each total starts from a close guess and moves a table at a time, so no p-value is ever computed.
"""

import numpy as np
from scipy.special import ndtri

from rundelta.stats import hypergeometric
from rundelta.stats.arrays.arguments import Array, Floats
from rundelta.stats.arrays.columns import accumulate, clip
from rundelta.stats.factorials import log_mass

TILE = 64  # consecutive totals, each derived from the one before
_TILES = 128
_TIE = 1 + 1e-9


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
        result[:, :, part] = tails.cut.reshape(len(events), 2, -1).swapaxes(0, 1)
    return result


def _guess(n: Floats, other: Floats, events: Floats, z: Floats) -> Floats:
    """Possible counts near the critical ones, from the mode up, that grow by 0 or 1 from total to total."""
    size = n + other
    rate = events / size
    reach = np.sqrt(rate * (1 - rate) * (z * z * n * other / (size - 1)))
    skew = (0.5 - rate) * ((other - n) / size * (z * z - 3) / 3)
    mode = ((events + 1).astype(np.int64) * (n + 1).astype(np.int64) / (size + 2)).astype(np.int64)
    most = np.minimum(n, events)
    cut = clip(np.ceil(n * rate + reach + np.maximum(skew, reach * -0.5) + 0.3), mode, most)
    cut[1:] = clip(cut[1:] - cut[:-1], 0, 1)
    return clip(accumulate(np.add, cut), mode, most)


def _walk(cut: Floats, n: Floats, other: Floats, events: Floats) -> tuple[Floats, Floats, Floats]:
    """Down each column: the chance of the count before `cut`, of `cut`, and of `cut` or more."""
    x, before, moved = cut[:-1], events[:-1], cut[1:] > cut[:-1]
    # One more event lands in this arm or the other, in proportion to the places left in them.
    free, free_here = n + other - before, n - x
    free_there = free - free_here
    edge = np.empty_like(cut)
    edge[0] = np.exp(log_mass(hypergeometric.table(cut[0], n, other, events[0])))
    ratio = np.where(moved, free_here / (x + 1), free_there / (before + 1 - x)) * (before + 1) / free
    edge[1:] = np.where(free > 0, ratio, 1)
    accumulate(np.multiply, edge)
    inner = edge / hypergeometric.step_up(cut - 1, n, other, events)

    # The tail is summed at the top, and where it is short: there it varies too much to be carried accurately.
    fresh = events * (n + other - events) * (n * other / (n + other) ** 3) < 4
    fresh[1:] |= fresh[:-1]
    fresh[0] = True
    row, column = np.nonzero(fresh)
    summed = hypergeometric.tail_ratio(
        hypergeometric.table(cut[fresh], n[column], other[column], events[fresh])
    )
    mass = np.empty_like(cut)
    mass[1:] = np.where(moved, -edge[:-1] * free_there, inner[:-1] * (free_here + 1)) / free
    mass[row, column] = edge[fresh] * summed
    for above, below, carried in zip(mass, mass[1:], ~fresh[1:], strict=False):
        below += above * carried
    return inner, edge, mass


class _Tails:
    """Both tails of many totals, each as the upper tail of one arm's count, in flat arrays.

    A tail starts at the count `cut` and holds `mass`. `edge` is the chance of `cut`, and `inner` that of the
    count before it. A's tails are at the places `of_a`, and B's are `to_b` further on.
    """

    def __init__(self, n_a: Floats, n_b: Floats, alpha: Floats, events: Floats) -> None:
        margins = np.concatenate([n_a, n_b]), np.concatenate([n_b, n_a]), np.tile(events, 2)
        cut = _guess(*margins, np.tile(-ndtri(alpha / 2), 2))
        self.cut, self.inner, self.edge, self.mass = (a.ravel() for a in (cut, *_walk(cut, *margins)))
        self.margins = [np.broadcast_to(margin, cut.shape).ravel() for margin in margins]
        self.alpha = np.tile(alpha / _TIE, 2 * len(events))  # a p equal to alpha is not flagged
        self.to_b = len(alpha)
        self.of_a = np.arange(cut.size).reshape(cut.shape)[:, : self.to_b].ravel()

    def shrink(self) -> None:
        """Drop the likeliest table until the tails hold under alpha, and only the least likely tables."""
        a = self.of_a
        while len(a):
            b = a + self.to_b
            edge_a, edge_b = self.edge[a], self.edge[b]
            top = np.maximum(edge_a, edge_b)
            too_much = self.mass[a] + self.mass[b] >= self.alpha[a]
            wrong = (too_much | (top * _TIE >= np.minimum(self.inner[a], self.inner[b]))) & (top > 0)
            a, at = a[wrong], np.where(edge_a > edge_b, a, b)[wrong]
            self.inner[at] = dropped = self.edge[at]
            self.edge[at] = edge = dropped * self._step_up(at, 0)
            self.mass[at] = (self.mass[at] - dropped) * (edge > 0)
            self.cut[at] += 1

    def grow(self) -> None:
        """Add the least likely table left, or both if they tie, while the tails stay under alpha."""
        a = self.of_a
        while len(a):
            b = a + self.to_b
            inner_a, inner_b = self.inner[a], self.inner[b]
            take_a, take_b = inner_a <= inner_b * _TIE, inner_b <= inner_a * _TIE
            fits = self.mass[a] + self.mass[b] + take_a * inner_a + take_b * inner_b < self.alpha[a]
            a, at = a[fits], np.concatenate([a[fits & take_a], b[fits & take_b]])
            self.mass[at] += self.inner[at]
            self.inner[at] /= self._step_up(at, -2)
            self.cut[at] -= 1

    def _step_up(self, at: Array, offset: int) -> Floats:
        return hypergeometric.step_up(self.cut[at] + offset, *(margin[at] for margin in self.margins))
