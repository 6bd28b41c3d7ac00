"""Which tables Fisher's test flags: for each total of events, the two critical counts.

The flagged tables of one total are its least likely ones, taken while their mass stays under alpha.
Each total starts from a close guess and moves a table at a time, so no p-value is ever computed.
"""

import numpy as np
from scipy.special import ndtri

from rundelta.stats import hypergeometric
from rundelta.stats.arguments import Array, Floats

TILE = 32  # consecutive totals that share one summed tail
_TIE = 1 + 1e-9


def critical_counts(n_a: Floats, n_b: Floats, alpha: Floats, events: Floats) -> Floats:
    """The least count in A that is flagged as a fall, and the least in B as a rise, stacked.

    `events` runs in tiles of consecutive totals of one design. Where nothing is flagged, the critical
    count is one more than is possible.
    """
    result = np.empty((2, len(events)))
    for start in range(0, len(events), 128 * TILE):
        part = slice(start, start + 128 * TILE)
        tails = _Tails(np.array([n_a[part], n_b[part]]), events[part], alpha[part])
        tails.shrink()
        tails.grow()
        result[:, part] = tails.cut.reshape(2, -1)
    return result


class _Tails:
    """Both tails of many totals, each as the upper tail of one arm's count: all of A's, then all of B's.

    A tail starts at the count `cut` and holds `mass`. `edge` is the chance of `cut`, `inner` that of the
    count before it.
    """

    def __init__(self, arms: Floats, events: Floats, alpha: Floats) -> None:
        self.size, self.alpha = len(events), alpha / _TIE  # a p equal to alpha is not flagged
        self.margins = margins = arms.ravel(), arms[::-1].ravel(), np.tile(events, 2)
        n, _, events = margins
        mean, variance, skew = hypergeometric.moments(*margins)
        z = np.tile(np.repeat(-ndtri(alpha[::TILE] / 2), TILE), 2)
        reach = z * np.sqrt(variance)
        guess = np.ceil(mean + reach + np.maximum(skew * (z * z - 3) / 6, -reach / 2) + 0.5)
        self.cut = np.clip(guess, hypergeometric.mode(*margins), np.minimum(n, events))
        self.edge = np.exp(hypergeometric.log_mass(self.cut, *margins))
        self.inner = self.edge / hypergeometric.step_up(self.cut - 1, *margins)
        self.mass = self._masses(smooth=variance > 4)

    def _masses(self, smooth: Array) -> Floats:
        """Sum a tail once a tile, and reach the next total's by adding what one more event carries over."""
        n, other, events = self.margins
        cut, edge = self.cut, self.edge
        moved = np.diff(cut, prepend=0)
        # A narrow distribution is quick to sum, and its tail varies too much to be carried accurately.
        carried = smooth & np.roll(smooth, 1) & ((moved == 0) | (moved == 1))
        carried[::TILE] = False
        # With the cut kept, the new event lifts the count just below it. With the cut moved up, a count
        # at the old cut drops out unless the event lifts it.
        gained = self.inner * (n - cut + 1) / (n + other - events)
        lost = edge * (other - events + cut) / (n + other - events)
        steps = np.where(carried, np.where(moved == 0, np.roll(gained, 1), -np.roll(lost, 1)), 0)
        steps = steps.reshape(-1, TILE).cumsum(axis=1).ravel()
        fresh = np.flatnonzero(~carried)
        summed = edge[fresh] * hypergeometric.tail_ratio(cut[fresh], n[fresh], other[fresh], events[fresh])
        since = (~carried).cumsum() - 1
        return summed[since] + (steps - steps[fresh][since])

    def shrink(self) -> None:
        """Drop the likeliest table until the tails hold under alpha, and only the least likely tables."""
        a = np.arange(self.size)
        while len(a):
            b = a + self.size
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
        a = np.arange(self.size)
        while len(a):
            b = a + self.size
            inner_a, inner_b = self.inner[a], self.inner[b]
            take_a, take_b = inner_a <= inner_b * _TIE, inner_b <= inner_a * _TIE
            fits = self.mass[a] + self.mass[b] + take_a * inner_a + take_b * inner_b < self.alpha[a]
            a, at = a[fits], np.concatenate([a[fits & take_a], b[fits & take_b]])
            self.mass[at] += self.inner[at]
            self.inner[at] /= self._step_up(at, -2)
            self.cut[at] -= 1

    def _step_up(self, at: Array, offset: int) -> Floats:
        return hypergeometric.step_up(self.cut[at] + offset, *(margin[at] for margin in self.margins))
