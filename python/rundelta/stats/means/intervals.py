"""Intervals on a change in mean and on its size relative to the before run."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from rundelta.base.array_types import Floats

_MANY = 2**12


class Change(NamedTuple):
    """Per condition or group. What the episodes cannot give is NaN.

    For a quantile, an end that they are too few to bound is infinite, and the relative ends are NaN unless both
    quantiles are surely positive.
    """

    before: Floats
    after: Floats
    delta: Floats
    lo: Floats
    hi: Floats
    relative: Floats  # the change over the size of `before`: 0.5 is +50%
    relative_lo: Floats
    relative_hi: Floats


class Estimate(NamedTuple):
    """A change and its errors, before a level is chosen."""

    before: Floats
    delta: Floats
    variance: Floats
    df: Floats
    before_variance: Floats
    covariance: Floats  # of `before` and `delta`
    one_sign: np.ndarray  # whether the before run's values all lie on one side of zero
    skew: Floats  # of `delta`
    skewed_variance: Floats  # what the variance may be on the side of the skew


def student(df: Floats, tail: Floats) -> Floats:
    """The t that leaves this much above it. It is slow to find, so many `df` are rounded down to ten bits."""
    if np.size(df) < _MANY or np.ndim(tail):
        return -stdtrit(df, tail)
    mantissa, exponent = np.frexp(df)
    rounded, place = np.unique(np.ldexp(np.floor(mantissa * 1024), exponent - 10), return_inverse=True)
    return -stdtrit(rounded, tail)[place]


def interval(estimate: Estimate, level: Floats, inflation: Floats) -> Change:
    before, delta, skew = estimate.before, estimate.delta, estimate.skew
    variance, t = estimate.variance * inflation, student(estimate.df, (1 - level) / 2)
    plain = t * np.sqrt(variance)
    wide = skewed_reach(t, np.abs(skew)) * np.sqrt(estimate.skewed_variance * inflation)
    down, up = np.where(skew < 0, wide, plain), np.where(skew > 0, wide, plain)

    # Fieller's (1954) interval, each end with the reach that the change has on that side (Donner and Zou 2012).
    with np.errstate(all="ignore"):
        size, doubt = np.abs(before), t * np.sqrt(estimate.before_variance * inflation)
        ratio, g = delta / size, doubt / size
        lean = np.sign(before) * estimate.covariance * inflation * t * t / (size * plain)
        ends = []
        for side, reach in (-1, down / size), (1, up / size):
            middle = ratio - lean * reach
            root = np.sqrt(np.maximum(middle**2 - (1 - g * g) * (ratio**2 - reach**2), 0))
            ends.append(np.where(g < 1, (middle + side * root) / (1 - g * g), np.nan))
    ratio = np.where((g < 1) | (estimate.one_sign & (size > 0)), ratio, np.nan)
    return Change(before, before + delta, delta, delta - down, delta + up, ratio, *ends)


def skewed_reach(t: Floats, skew: Floats) -> Floats:
    """How many standard errors an interval goes on the side of the skew (Johnson 1978)."""
    return t + skew * (2 * t * t + 1) / 6
