"""The upper tail of a sum of hypergeometrics, for many sums at once.

Each sum is first tilted until its observed value is a typical one. If it then has a large variance, the
saddlepoint formula is accurate. If not, it lives on a few values, and a short FFT gives it exactly.
Tilts are multiples of a half, so that strata with the same margins share their work across sums.

A hypergeometric variable is a sum of Bernoulli ones (Vatutin and Mikhailov 1982), and so is any total. Its
cumulant generating function K has no singularity within π of the real line, so the first six derivatives
at one point give K to many digits for half a unit around. A *series* is those seven numbers, K first, as
the rows of an array with one column per sum. Sums are measured from their observed value: the tail is
P(S ≥ 0), and the saddlepoint is the minimum of K.
"""

from collections import deque
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx

from rundelta.base.array_types import Floats, Ints
from rundelta.stats.arrays.columns import keep
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.hypergeometric import step_up
from rundelta.stats.stratified.tilt import Tilted, reach, support

_SMOOTH = 7.0  # the tilted variance from which the saddlepoint value is within 2%
_FEW, _SHORT = 1024, 4096  # the strata, and the values of a sum, up to which plain convolution is quick
_BLOCK = 2**16  # complex factors multiplied at once


class Strata(NamedTuple):
    """The margins of 2×2 tables, sum after sum."""

    n_a: Ints
    n_b: Ints
    events: Ints
    sums: Segments

    def of(self, groups: NDArray[np.bool_]) -> Self:
        """The strata of the marked groups, which are numbered anew."""
        n_a, n_b, events = keep(np.flatnonzero(self.sums.spread(groups)), self.n_a, self.n_b, self.events)
        return type(self)(n_a, n_b, events, Segments(self.sums.sizes[groups]))

    def tilted(self, tilt: Floats) -> tuple[Tilted, Ints]:
        """The distinct distributions under a tilt per group, and each stratum's place among them."""
        if not tilt.any():
            (n_a, n_b, events), place = distinct(self.n_a, self.n_b, self.events)
            return Tilted(n_a, n_b, events, np.zeros(len(events))), place
        halves = self.sums.spread((2 * tilt).astype(np.int64))
        (n_a, n_b, events, halves), place = distinct(self.n_a, self.n_b, self.events, halves)
        return Tilted(n_a, n_b, events, halves / 2), place


def tail_chance(strata: Strata, observed: Floats) -> Floats:
    """P(sum ≥ observed) for each group, where that is not below the sum's mean."""
    spread = support(strata.n_a, strata.n_b, strata.events)
    varying = np.count_nonzero(spread)
    few = varying <= _FEW and varying * spread.max() <= 16 * _SHORT
    if few and strata.sums.total(spread).max() <= _SHORT:
        return _convolved(strata, spread, observed)
    tilt, p = np.zeros(len(observed)), np.empty(len(observed))
    series = _settle(strata, observed, tilt)
    smooth = series[2] >= _SMOOTH
    # The formula is 0/0 at the mean. This close to it, the tail is over a half.
    central = smooth & (tilt == 0) & (series[1] > -0.1)
    p[central] = 0.5
    far, rough = smooth & ~central, ~smooth
    p[far] = _saddlepoint_tail(series[:, far], tilt[far])
    if rough.any():
        p[rough] = _inverted(strata.of(rough), observed[rough], tilt[rough], series[:, rough])
    return p


def _convolved(strata: Strata, spread: Ints, observed: Floats) -> Floats:
    """The tail of the whole distribution. Strata are joined pair by pair, as long arrays convolve quickest."""
    least, rows = np.maximum(strata.events - strata.n_a, 0), np.flatnonzero(spread)
    n_a, n_b, events = np.array(strata[:3], np.float64)[:, rows, None]
    ratios = step_up(least[rows, None] + np.arange(spread.max()), n_b, n_a, events)
    log_mass = np.zeros((len(rows), spread.max() + 1))
    log_mass[:, 1:] = np.log(np.maximum(ratios, 0)).cumsum(axis=1)
    mass = np.exp(log_mass - log_mass.max(axis=1, keepdims=True))
    mass /= mass.sum(axis=1, keepdims=True)
    sums: list[deque[Floats]] = [deque() for _ in observed]
    owner = strata.sums.spread(np.arange(len(observed)))
    for row, group, last in zip(mass, owner[rows].tolist(), spread[rows].tolist(), strict=True):
        sums[group].append(row[: last + 1])
    for parts in sums:
        while len(parts) > 1:
            parts.append(np.convolve(parts.popleft(), parts.popleft()))
    starts = (observed - strata.sums.total(least)).astype(np.int64).tolist()
    return np.array(
        [parts[0][start:].sum() if parts else 1 for parts, start in zip(sums, starts, strict=True)]
    )


def _series(strata: Strata, observed: Floats, tilt: Floats) -> Floats:
    """The cumulant generating function of each sum less its observed value, as a series."""
    distributions, place = strata.tilted(tilt)
    series = np.array([strata.sums.total(row.take(place)) for row in distributions.series()])
    series[0] -= tilt * observed
    series[1] -= observed
    return series


def _settle(strata: Strata, observed: Floats, tilt: Floats) -> Floats:
    """Raise `tilt` in place, by halves, until each sum's mean is near `observed`; return the series there."""
    series = _series(strata, observed, tilt)
    gap, variance = -series[1], series[2]
    far = gap > np.maximum(0.45 * variance, 0.5)
    if far.any():
        # The variance grows at most as exp(tilt), so this step passes the saddlepoint only by its rounding.
        moved = tilt[far] + np.rint(2 * np.log1p(gap[far] / variance[far])) / 2
        series[:, far] = _settle(strata.of(far), observed[far], moved)
        tilt[far] = moved
    return series


def _inverted(strata: Strata, observed: Floats, tilt: Floats, series: Floats) -> Floats:
    """Convolve the tilted strata on a circle that holds all their sum's mass, then undo the tilt."""
    distributions, place = strata.tilted(tilt)
    half = int(max(reach(series[2]).max(), distributions.reach.max())) + 4
    spectrum = distributions.spectrum(2 * half)
    block = _BLOCK // len(place) + 1
    product = [
        np.multiply.reduceat(spectrum[row : row + block].take(place, axis=1), strata.sums.starts, axis=1)
        for row in range(0, half + 1, block)
    ]
    mass = np.fft.irfft(np.concatenate(product), axis=0)
    start = observed - strata.sums.total(distributions.centre[place])
    beyond = np.arange(half)[:, None]
    mass = np.take_along_axis(mass, (start.astype(np.int64) + beyond) % (2 * half), axis=0)
    return np.exp(series[0]) * (mass * np.exp(-tilt * beyond)).sum(axis=0)


def _saddlepoint_tail(series: Floats, tilt: Floats) -> Floats:
    """P(S ≥ 0) from the series at `tilt`, for sums with a mean below 0.

    Lugannani and Rice (1980) with the first continuity correction of Daniels (1987). The relative error
    is at most about 1/(12·K″).
    """
    step = _saddlepoint(series)
    depth = -_taylor(series, step)
    w = np.sqrt(2 * depth)
    u = -np.expm1(-(tilt + step)) * np.sqrt(_taylor(series[2:], step))
    return np.exp(-depth) * (erfcx(w / np.sqrt(2)) / 2 + (1 / u - 1 / w) / np.sqrt(2 * np.pi))


def _saddlepoint(series: Floats) -> Floats:
    """How far the minimum of K lies from where the series was taken."""
    step = -series[1] / series[2]
    for _ in range(4):
        step -= _taylor(series[1:], step) / _taylor(series[2:], step)
    return step


def _taylor(derivatives: Floats, step: Floats) -> Floats:
    value = derivatives[-1]
    for order in range(len(derivatives) - 1, 0, -1):
        value = derivatives[order - 1] + value * step / order
    return value
