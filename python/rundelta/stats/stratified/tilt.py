"""Hypergeometric variables under an exponential tilt: their mass, cumulants and Fourier transform.

X is the after run's share of a stratum's `events`. Tilting by t multiplies P(X = x) by exp(t·x), which
gives Fisher's noncentral distribution with odds ratio exp(t). Only the window that holds the mass is summed.
"""

from collections.abc import Iterator
from math import comb

import numpy as np
from numpy.typing import NDArray

from rundelta.base.array_types import Floats, Ints
from rundelta.stats.arrays.columns import accumulate, blocks, clip
from rundelta.stats.hypergeometric import log_mass, step_up, table


def reach(variance: Floats) -> Ints:
    """The distance from the mean past which a sum of Bernoulli variables has under 1e-11 of its mass."""
    return (7 * np.sqrt(variance + 0.5) + 6).astype(np.int64)


def support(n_a: Ints, n_b: Ints, events: Ints) -> Ints:
    """The distance from the least value of X to the greatest."""
    return np.minimum(np.minimum(n_a, n_b), np.minimum(events, n_a + n_b - events))


class Tilted:
    """One tilted hypergeometric per entry of the arrays. No tilt is negative."""

    def __init__(self, n_a: Ints, n_b: Ints, events: Ints, tilt: Floats) -> None:
        self.tilt = tilt
        self.n_a, self.n_b, self.events = a, b, m = np.array([n_a, n_b, events], np.float64)
        # Cornfield's (1956) mean: the table with these margins and this odds ratio.
        odds, rest = np.exp(tilt), a - m
        root = np.sqrt((odds * (b - m)) ** 2 + rest**2 + 2 * odds * (a * b + m * (b + rest)))
        self.centre = x = np.rint(2 * odds * b * m / (odds * (b + m) + rest + root))
        variance = 1 / (1 / (x + 0.5) + 1 / (b - x + 0.5) + 1 / (m - x + 0.5) + 1 / (rest + x + 0.5))
        self.reach = clip(support(n_a, n_b, events), 1, reach(variance))

    def series(self) -> Floats:
        """The cumulant generating function of X at the tilt and its first six derivatives, as rows."""
        sums = np.empty((7, len(self.tilt)))
        for rows, offsets, weights in self._windows():
            sums[:, rows] = np.einsum("xk,xs->ks", np.vander(offsets, 7, increasing=True), weights)
        series = _cumulants(sums / sums[0])
        series[1] += self.centre
        # No higher cumulant exceeds the variance. In a wide window, the noise of the high moments would.
        series[3:] = clip(series[3:], -series[2], series[2])
        if self.tilt.any():
            at_centre = log_mass(table(self.centre, self.n_b, self.n_a, self.events))
            series[0] = at_centre + self.tilt * self.centre + np.log(sums[0])
        return series

    def spectrum(self, length: int) -> NDArray[np.complex128]:
        """The real FFT of the mass of X − centre on a circle of `length` > 2·reach; a row per frequency."""
        mass = np.zeros((length, len(self.tilt)))
        for rows, offsets, weights in self._windows():
            mass[offsets.astype(np.int64)[:, None], rows] = weights / weights.sum(axis=0)
        return np.fft.rfft(mass, axis=0)

    def _windows(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """For blocks of like reach: their rows, the offsets, and P(centre + offset) / P(centre)."""
        for rows in blocks(self.reach):
            steps = np.arange(self.reach[rows].max(), dtype=np.float64)[:, None]
            n_a, n_b, events, x = (column[rows] for column in (self.n_a, self.n_b, self.events, self.centre))
            odds = np.exp(self.tilt[rows])
            # A ratio is 0 at the end of the support, which keeps the product at 0 past it.
            up = accumulate(np.multiply, step_up(x + steps, n_b, n_a, events) * odds)
            down = accumulate(np.multiply, step_up(events - x + steps, n_a, n_b, events) / odds)
            yield rows, np.append(0, [steps + 1, -steps - 1]), np.vstack([np.ones(len(rows)), up, down])


def _cumulants(moments: Floats) -> Floats:
    """Cumulants from moments about any point near the mean, by the recursion of Smith (1995)."""
    cumulants = np.zeros_like(moments)
    for order in range(1, len(moments)):
        lower = (comb(order - 1, k - 1) * cumulants[k] * moments[order - k] for k in range(1, order))
        cumulants[order] = moments[order] - sum(lower)
    return cumulants
