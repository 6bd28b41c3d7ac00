"""Searches that solve many problems at once. Each problem's steps depend on it alone."""

from collections.abc import Callable

import numpy as np

from rundelta.base.array_types import Array, Floats
from rundelta.stats.arrays.columns import keep

Curves = Callable[[Array, Array], Array]
"""Takes points and the indices of the problems that they belong to, and gives a value at each."""


def find_root(rising: Curves, low: Floats, at_low: Floats, high: Floats, guess: Floats) -> Floats:
    """Where each function, negative (`at_low`) at `low` and positive at `high`, crosses zero.

    Takes secant steps from `guess`, and bisects whenever one leaves the bracket. No function is
    evaluated at either end, so it may be undefined there.
    """
    root = np.array(high, np.float64)
    rows = np.flatnonzero(low < high)
    low, high, last, at_last = low[rows], high[rows], low[rows], at_low[rows]
    point = np.where((low < guess[rows]) & (guess[rows] < high), guess[rows], (low + high) / 2)
    for attempt in range(200):
        if not len(rows):
            break
        value = rising(point, rows)
        low, high = np.where(value < 0, point, low), np.where(value < 0, high, point)
        with np.errstate(all="ignore"):
            secant = point - value * (point - last) / (value - at_last)
        tolerance = 1e-12 * np.abs(point)
        settled = (np.abs(secant - point) <= tolerance) & np.isfinite(at_last)
        # Secants can crawl along a kink, so a slow problem bisects every other step.
        inside = (low < secant) & (secant < high) & (attempt < 12 or attempt % 2 == 0)
        last, at_last, point = point, value, np.where(settled | inside, secant, (low + high) / 2)
        done = settled | (high - low <= tolerance)
        if done.any():
            root[rows[done]] = point[done]
            left = np.flatnonzero(~done)
            rows, low, high, last, at_last, point = keep(left, rows, low, high, last, at_last, point)
    root[rows] = point
    return root


def first_true(holds: Curves, low: Floats, high: Floats) -> Floats:
    """The least whole number in [low, high] from which a condition holds. It is taken to hold at `high`."""
    low, high = low.copy(), high.copy()
    while len(rows := np.flatnonzero(low < high)):
        middle = np.floor((low[rows] + high[rows]) / 2)
        held = holds(middle, rows)
        high[rows[held]] = middle[held]
        low[rows[~held]] = middle[~held] + 1
    return high
