"""Hypergeometric variables under an exponential tilt: their mass, cumulants and Fourier transform.

X is the after run's share of a stratum's `events`. Tilting by t multiplies P(X = x) by exp(t·x), which
gives Fisher's noncentral distribution with odds ratio exp(t). Only the window that holds the mass is summed.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

_BLOCK = 2**16  # window entries worked on at once


def reach(variance: Floats) -> Ints:
    """The distance from the mean past which a sum of Bernoulli variables has under 1e-11 of its mass."""
    return (7 * np.sqrt(variance + 0.5) + 6).astype(np.int64)


def support(n_a: Ints, n_b: Ints, events: Ints) -> Ints:
    """The distance from the least value of X to the greatest."""
    return np.minimum(np.minimum(n_a, n_b), np.minimum(events, n_a + n_b - events))


def log_choose(n: Ints | Floats, k: Ints | Floats) -> Floats:
    return -np.log1p(n) - betaln(n - k + 1, k + 1)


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
        self.reach = np.clip(support(n_a, n_b, events), 1, reach(variance))

    def series(self) -> Floats:
        """The cumulant generating function of X at the tilt and its first six derivatives, as rows."""
        sums = np.empty((7, len(self.tilt)))
        for rows, offsets, weights in self._windows():
            sums[:, rows] = np.einsum("xk,xs->ks", np.vander(offsets, 7, increasing=True), weights)
        series = _cumulants(sums / sums[0])
        series[1] += self.centre
        if self.tilt.any():
            a, b, m, x = self.n_a, self.n_b, self.events, self.centre
            log_mass = log_choose(b, x) + log_choose(a, m - x) - log_choose(a + b, m)
            series[0] = log_mass + self.tilt * x + np.log(sums[0])
        return series

    def spectrum(self, length: int) -> NDArray[np.complex128]:
        """The real FFT of the mass of X − centre on a circle of `length` > 2·reach; a row per frequency."""
        mass = np.zeros((length, len(self.tilt)))
        for rows, offsets, weights in self._windows():
            mass[offsets.astype(np.int64)[:, None], rows] = weights / weights.sum(axis=0)
        return np.fft.rfft(mass, axis=0)

    def _windows(self) -> Iterator[tuple[Ints, Floats, Floats]]:
        """For blocks of like reach: their rows, the offsets, and P(centre + offset) / P(centre)."""
        size_class = np.frexp(np.maximum(self.reach, 16))[1]
        for size in np.flatnonzero(np.bincount(size_class)):
            members = np.flatnonzero(size_class == size)
            most = int(self.reach[members].max())
            steps, block = np.arange(most, dtype=np.float64)[:, None], _BLOCK // (2 * most) + 1
            offsets = np.concatenate([[0], steps[:, 0] + 1, -steps[:, 0] - 1])
            for start in range(0, len(members), block):
                rows = members[start : start + block]
                x, odds = self.centre[rows], np.exp(self.tilt[rows])
                misses, others = self.n_b[rows] - x, self.events[rows] - x
                rest = self.n_a[rows] - others
                weights = np.ones((2 * most + 1, len(rows)))
                # A ratio is 0 at the end of the support, which keeps the product at 0 past it.
                up = (misses - steps) * (others - steps) * odds / ((x + 1 + steps) * (rest + 1 + steps))
                down = (x - steps) * (rest - steps) / ((misses + 1 + steps) * (others + 1 + steps) * odds)
                np.cumprod(up, axis=0, out=weights[1 : most + 1])
                np.cumprod(down, axis=0, out=weights[most + 1 :])
                yield rows, offsets, weights


def _cumulants(moments: Floats) -> Floats:
    """Cumulants from moments about any point near the mean, by the recursion of Smith (1995)."""
    cumulants, binomials = np.zeros_like(moments), np.ones(1)
    for order in range(1, len(moments)):
        lower = binomials[:-1, None] * cumulants[1:order] * moments[order - 1 : 0 : -1]
        cumulants[order] = moments[order] - lower.sum(axis=0)
        binomials = np.convolve(binomials, [1, 1])
    return cumulants
