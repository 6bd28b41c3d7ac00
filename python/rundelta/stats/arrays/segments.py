"""Ragged data in flat arrays: consecutive stretches, none of them empty, and sums within them."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rundelta.base.array_types import Array, Floats, Ints

_BLOCK = 2**14  # entries at a time, so that a kernel's temporaries stay in the cache


class Segments:
    """The stretches with these sizes."""

    def __init__(self, sizes: Ints) -> None:
        self.sizes = sizes
        self.starts = np.cumsum(sizes) - sizes

    def total(self, values: Array) -> Array:
        """The sum of each segment, along the last axis."""
        return np.add.reduceat(values, self.starts, axis=-1)

    def spread(self, values: Array) -> Array:
        """Each segment's value, on each of its entries."""
        return np.repeat(values, self.sizes, axis=-1)

    def before(self, values: Array) -> Array:
        """The sum of the earlier entries of each entry's segment."""
        steps = np.roll(values, 1)
        # Taking each segment's total off again keeps the running sum small, and so precise.
        steps[self.starts] -= np.roll(self.total(values), 1)
        steps[:1] = 0
        running = np.cumsum(steps)
        return running - self.spread(running[self.starts])

    def blocks(self, chosen: Ints) -> Iterator[tuple[slice, "Segments", Ints]]:
        """Go through some segments, which may repeat: a part of `chosen`, its segments and their entries."""
        sizes = self.sizes[chosen]
        edges = np.flatnonzero(np.diff(np.cumsum(sizes) // _BLOCK, prepend=-1))
        for start, stop in pairwise([*edges, len(chosen)]):
            part = slice(start, stop)
            picked = Segments(sizes[part])
            shifts = picked.spread(self.starts[chosen[part]] - picked.starts)
            yield part, picked, shifts + np.arange(len(shifts))


def group_sums(group: Ints, table: Array, size: int = 0) -> Floats:
    """Totals along the last axis, for groups in any order; at least `size` of them."""
    totals = np.array([np.bincount(group, row, size) for row in np.atleast_2d(table)], np.float64)
    return totals.reshape(*table.shape[:-1], totals.shape[-1])
