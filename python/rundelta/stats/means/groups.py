"""Sets of conditions that may overlap, and the ways from a set to its episodes."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from rundelta.stats.arrays.arguments import Array, Floats
from rundelta.stats.arrays.distinct import Ints
from rundelta.stats.arrays.segments import Segments

_BATCH = 2**16  # episodes at a time


class Groups:
    """Condition `member[i]` belongs to group `group[i]`. Groups are numbered from 0, and none is empty."""

    def __init__(self, member: ArrayLike, group: ArrayLike) -> None:
        self.member, self.group = np.asarray(member, np.int64), np.asarray(group, np.int64)
        self.size = int(self.group.max(initial=-1)) + 1

    @classmethod
    def each(cls, conditions: int) -> Self:
        """Every condition by itself."""
        return cls(np.arange(conditions), np.arange(conditions))

    @classmethod
    def whole(cls, conditions: int) -> Self:
        """One group of all the conditions."""
        return cls(np.arange(conditions), np.zeros(conditions, np.int64))

    def add(self, per_member: Array) -> Floats:
        return np.bincount(self.group, per_member, self.size).astype(np.float64, copy=False)

    def total(self, per_condition: Array) -> Floats:
        return self.add(per_condition[self.member])

    def largest(self, per_condition: Floats) -> Floats:
        found = np.full(self.size, -np.inf)
        np.maximum.at(found, self.group, per_condition[self.member])
        return found

    def where(self, kept: Array) -> "Groups":
        """The same groups, which may then be empty, with only the conditions marked in `kept`."""
        rows = np.flatnonzero(kept[self.member])
        groups = Groups(self.member[rows], self.group[rows])
        groups.size = self.size
        return groups

    def batches(self, chosen: Ints, episodes: Array) -> Iterator[tuple[Ints, Segments, Ints]]:
        """Go through some groups, given each group's episodes: a few groups, their members and those rows."""
        order, members = self._sorted
        edges = np.flatnonzero(np.diff(np.cumsum(episodes[chosen]) // _BATCH, prepend=-1))
        for start, stop in pairwise([*edges, len(chosen)]):
            part = chosen[start:stop]
            yield (
                part,
                Segments(members.sizes[part]),
                order[entries(members.starts[part], members.sizes[part])],
            )

    @cached_property
    def _sorted(self) -> tuple[Ints, Segments]:
        return np.argsort(self.group, kind="stable"), Segments(np.bincount(self.group, minlength=self.size))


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
