"""Fisher's p for small tables, by listing the ways to draw each margin once from Pascal's triangle.

Ways below 2^53 are exact, so the smallest tables get the float nearest their p: 1/20 is not below 0.05.
"""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rundelta.stats.arrays.arguments import Array, Floats
from rundelta.stats.arrays.columns import CELLS, accumulate

LARGEST_ARM = 320


def _triangle() -> Floats:
    """C(n, k) at [n, k + 1], with zeros before it and a whole row's length of them after."""
    ways = np.zeros((LARGEST_ARM + 1, 2 * LARGEST_ARM + 3))
    ways[0, 1] = 1
    for above, row in pairwise(ways):
        np.add(above[:-1], above[1:], out=row[1:])
    return ways


_WAYS_FROM = sliding_window_view(_triangle(), LARGEST_ARM + 3, axis=1)  # [n, k] is C(n, k - 1), C(n, k)...


def listed_p(events: Floats, n_a: Floats, n_b: Floats, events_a: Floats) -> Floats:
    """The p of each table. Neighbours with the same margins share their work."""
    new = np.ones(len(events), np.bool_)
    new[1:] = (events[1:] != events[:-1]) | (n_a[1:] != n_a[:-1]) | (n_b[1:] != n_b[:-1])
    bounds = np.append(np.flatnonzero(new), len(new))
    events, n_a, n_b = (column[bounds[:-1]].astype(np.intp) for column in (events, n_a, n_b))
    least = np.maximum(events - n_b, 0)
    heights, quiet_b = np.minimum(events, n_a) - least + 3, n_b - events + least
    # The rows of the likeliest count: the same one twice, unless two tie.
    peaks = ((events + 1) * (n_a + 1) - [[1], [0]]) // (n_a + n_b + 2) - least + 1
    p, width = np.empty(len(new)), 2 * CELLS // heights.max()
    for start in range(0, len(events), width):
        part, runs = slice(start, start + width), bounds[start : start + width + 1]
        # A column for each margin, with a row of zeros before its least count and after its greatest.
        ways_from = _WAYS_FROM[:, :, : heights[part].max()]
        ways = ways_from[n_a[part], least[part]]
        ways *= ways_from[n_b[part], quiet_b[part]]
        column, tables = np.repeat(np.arange(len(ways)), np.diff(runs)), slice(runs[0], runs[-1])
        row = events_a[tables].astype(np.intp) - least[part][column] + 1
        p[tables] = _no_likelier(ways.T.copy(), peaks[:, part], row, column)
    return p


def _no_likelier(ways: Floats, peaks: Array, row: Array, column: Array) -> Floats:
    """The share of a column's ways in the rows that have no more than a given one."""
    height, width = ways.shape
    low, high = peaks * width + np.arange(width)
    seen, inside = row * width + column, high.take(column)
    limit = ways.take(seen) * (1 + 1e-14)
    likeliest = ways.take(inside) <= limit
    # Bisect away from the peak, on its far side, for the last likelier row. Beyond the block all is zero.
    away = np.where(seen < inside, width, -width)
    for bit in reversed(range((height - 3).bit_length())):
        stride = away << bit
        stride *= ways.take(inside + stride, mode="clip") > limit
        inside += stride
    outside = inside + away

    # Each side is summed from its end to the peak, so a margin and its mirror image give the same bytes.
    middle, first = ways.take(low) + ways.take(high) * (high > low), peaks.min()
    upper = ways[first:].copy()
    accumulate(np.add, upper[::-1])
    lower = accumulate(np.add, ways[: peaks.max()])
    whole = lower.take(low - width) + upper.take(high + (1 - first) * width) + middle
    tails = lower.take(np.minimum(seen, outside), mode="clip") + upper.take(
        np.maximum(seen, outside) - first * width
    )
    return np.where(likeliest, 1, tails / whole.take(column))
