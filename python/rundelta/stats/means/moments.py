"""Each condition's mean, central sums and extremes."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rundelta.base.array_types import Floats, Ints
from rundelta.stats.arrays.segments import Segments

_BLOCK = 2**15  # values at a time, so that the passes over them stay in the cache


class Moments(NamedTuple):
    """The mean is kept in two parts, so that close means of large values subtract without loss."""

    n: Ints
    least: Floats
    most: Floats
    excess: Floats  # of the mean over the least value
    squares: Floats  # summed, of the distances from the mean
    cubes: Floats

    @property
    def mean(self) -> Floats:
        return self.least + self.excess

    @property
    def variance(self) -> Floats:
        """Of one value. It is 0 where there is only one."""
        return self.squares / np.maximum(self.n - 1, 1)


def moments(values: Floats, segments: Segments, less: Floats | None = None) -> Moments:
    """Of `values - less`, by two passes (Chan, Golub and LeVeque 1983). Constants give sums of exactly 0."""
    found = np.empty((5, len(segments.sizes)))
    edges = np.flatnonzero(np.diff(segments.starts // _BLOCK, prepend=-1))
    for start, stop in pairwise([*edges, len(segments.sizes)]):
        block = Segments(segments.sizes[start:stop])
        rows = slice(segments.starts[start], segments.starts[start] + block.sizes.sum())
        x = values[rows] if less is None else values[rows] - less[rows]
        least, most = np.minimum.reduceat(x, block.starts), np.maximum.reduceat(x, block.starts)
        x = x - block.spread(least)
        excess = block.total(x) / block.sizes
        x -= block.spread(excess)
        square = x * x
        found[:, start:stop] = least, most, excess, block.total(square), block.total(square * x)
    return Moments(segments.sizes, *found)
