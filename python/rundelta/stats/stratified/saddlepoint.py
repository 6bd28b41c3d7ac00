"""The upper tail of a sum of independent Bernoulli variables, from its cumulants.

A hypergeometric variable is such a sum (Vatutin and Mikhailov 1982), and so is any total of them. Its
cumulant generating function K has no singularity within π of the real line, so the first six derivatives
at one point give K to many digits for half a unit around. A *series* is those seven numbers, K first, as
the rows of an array with one column per sum. Sums are measured from their observed value: the tail is
P(S ≥ 0), and the saddlepoint is the minimum of K.
"""

import numpy as np
from scipy.special import erfcx

from rundelta.stats.arrays.arguments import Floats


def upper_tail(series: Floats, tilt: Floats) -> Floats:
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
