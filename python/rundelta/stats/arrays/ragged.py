"""Picking, joining and sorting the segments of a flat array."""

import numpy as np

from rundelta.base.array_types import Array, Floats, Ints
from rundelta.stats.arrays.segments import Segments


def entries(starts: Ints, sizes: Ints) -> Ints:
    """The places of the stretches with these starts and sizes, one after another."""
    shifts = np.repeat(starts - (np.cumsum(sizes) - sizes), sizes)
    return shifts + np.arange(len(shifts))


def take(values: Array, segments: Segments, chosen: Ints) -> Array:
    """The values of some segments, one after another."""
    return values[entries(segments.starts[chosen], segments.sizes[chosen])]


def pool(a: Floats, n_a: Ints, b: Floats, n_b: Ints) -> Floats:
    """Two arms as one array, with each segment of `a` followed by that of `b`."""
    pooled, starts = np.empty(len(a) + len(b)), np.cumsum(n_a + n_b) - n_a - n_b
    pooled[entries(starts, n_a)], pooled[entries(starts + n_a, n_b)] = a, b
    return pooled


def sort_within(values: Floats, segments: Segments) -> Floats:
    """Each segment in rising order. Those of one size are sorted together, as the rows of a table."""
    sizes = np.unique(segments.sizes)
    if len(sizes) == 1:
        return np.sort(values.reshape(-1, sizes[0])).ravel()
    ordered = np.empty_like(values)
    for size in sizes:
        places = segments.starts[segments.sizes == size, None] + np.arange(size)
        ordered[places] = np.sort(values[places])
    return ordered
