"""The chance of `x` events in an arm of `n`, when it and an `other` arm hold `events` between them.

Nothing here is tabulated by arm size, so arms of millions cost no memory.
"""

import numpy as np
from scipy.special import gammaln

from rundelta.stats.arrays.arguments import Floats
from rundelta.stats.arrays.columns import CELLS, accumulate, keep, total


def _stirling_series(k: Floats) -> Floats:
    r = 1 / (k * k)
    series = 1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * 691 / 360360))))
    return np.log(2 * np.pi * k) / 2 + series / k


_FEW = np.arange(1.0, 12)
_RESTS = np.concatenate(
    [[0], np.log(_FEW.cumprod() / _FEW**_FEW * np.exp(_FEW)), _stirling_series(np.arange(12.0, 2**13))]
)


def _rest(k: Floats) -> Floats:
    """log k! less its leading terms, k log k - k."""
    rest = _RESTS.take(k.astype(np.intp), mode="clip")
    if k.max(initial=0) < len(_RESTS):
        return rest
    return np.where(k < len(_RESTS), rest, np.log(2 * np.pi * k) / 2 + 1 / (12 * k))


def log_mass(x: Floats, n: Floats, other: Floats, events: Floats) -> Floats:
    """The log of the chance of `x`, which must be possible.

    As in Loader (2000), the factorials' huge leading terms are cancelled on paper, leaving the deviance.
    """
    size = n + other
    quiet = size - events
    cross = x.astype(np.int64) * size.astype(np.int64) - events.astype(np.int64) * n.astype(np.int64)
    excess = cross.astype(np.float64)
    result = _rest(n) + _rest(other) + _rest(events) + _rest(quiet) - _rest(size)
    for cell, margins in (
        (x, n * events),
        (n - x, -n * quiet),
        (events - x, -other * events),
        (other - events + x, other * quiet),
    ):
        # fmax replaces the log 0 or NaN of an empty cell, whose term is 0.
        result = result - (cell * np.log1p(np.fmax(excess / margins, 2**-53 - 1)) + _rest(cell))
    return result


def mode(n: Floats, other: Floats, events: Floats) -> Floats:
    """The likeliest count, or the higher of two."""
    product = (events + 1).astype(np.int64) * (n + 1).astype(np.int64)
    return (product // (n + other + 2).astype(np.int64)).astype(np.float64)


def moments(n: Floats, other: Floats, events: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, the variance, and about the third central moment over the variance."""
    size = np.maximum(n + other, 2)
    rate = events / size
    return n * rate, n * other * rate * (1 - rate) / (size - 1), (1 - 2 * rate) * (other - n) / size


def step_up(x: Floats, n: Floats, other: Floats, events: Floats) -> Floats:
    """The chance of x + 1 over the chance of x."""
    return (n - x) * (events - x) / ((x + 1) * (other - events + 1 + x))


def tail_ratio(x: Floats, n: Floats, other: Floats, events: Floats) -> Floats:
    """The chance of x or more over the chance of x, for x from the mode upwards.

    Terms are added in order until they no longer change the sum, so where a block ends has no effect.
    """
    result, rows = np.empty(len(x)), np.arange(len(x))
    term, running, height = np.ones(len(x)), np.ones(len(x)), 8
    while len(rows):
        height = max(min(2 * height, CELLS // 4 // len(rows)), 4)
        terms = step_up(x + np.arange(height)[:, None], n, other, events)
        terms[0] *= term
        term = accumulate(np.multiply, terms)[-1].copy()
        terms[0] += running
        result[rows] = running = total(terms)
        x = x + height
        left = np.flatnonzero(term > 2**-54 * running)
        if len(left) < len(rows):
            rows, x, n, other, events, term, running = keep(left, rows, x, n, other, events, term, running)
    return result


def rounded(chance: Floats, drawn: Floats, size: Floats) -> Floats:
    """Round to the nearest multiple of 1 / C(size, drawn), where that is coarser than our error.

    Small draws so get the float nearest their exact chance, and 1/500 is not below 0.002.
    """
    log_ways = gammaln(size + 1) - gammaln(drawn + 1) - gammaln(size - drawn + 1)
    ways = np.rint(np.exp(log_ways))
    coarse = ways * size < 1e12  # gammaln's error grows with the size
    return np.where(coarse & (size < 1e5), np.rint(chance * ways) / ways, chance)
