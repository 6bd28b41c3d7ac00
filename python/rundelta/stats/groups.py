"""Sets of conditions, which may overlap."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.stats.arrays.ragged import entries
from rundelta.stats.arrays.segments import Segments, group_sums

_BATCH = 2**16  # episodes at a time


@dataclass(frozen=True, eq=False)
class Groups:
    """An entry for each condition of each group. Groups are numbered from 0, and none is empty."""

    member: Ints
    group: Ints
    size: int

    @classmethod
    def whole(cls, conditions: int) -> Self:
        return cls(np.arange(conditions), np.zeros(conditions, np.int64), 1)

    @classmethod
    def each(cls, conditions: int) -> Self:
        return cls(np.arange(conditions), np.arange(conditions), conditions)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        none, firsts = np.zeros(0, np.int64), np.cumsum([0, *(part.size for part in parts)])
        group = [part.group + first for part, first in zip(parts, firsts, strict=False)]
        member = [part.member for part in parts]
        return cls(np.concatenate([none, *member]), np.concatenate([none, *group]), int(firsts[-1]))

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.group, minlength=self.size)

    def total(self, table: np.ndarray) -> Floats:
        """Per group, the sum over the last axis, which has an entry for each condition."""
        rows, filled = np.atleast_2d(table), self.sizes > 0
        totals, segments = np.zeros((len(rows), self.size)), Segments(self.sizes[filled])
        for total, row in zip(totals, rows, strict=True):  # a history has thousands, too many to take at once
            total[filled] = segments.total(row.astype(np.float64, copy=False).take(self.in_order))
        return totals.reshape(*table.shape[:-1], self.size)

    @cached_property
    def in_order(self) -> Ints:
        """The members, group after group, which add up five times as fast as scattered ones."""
        return self.member[self._order]

    def add(self, per_entry: np.ndarray) -> Floats:
        return group_sums(self.group, per_entry, self.size)

    def largest(self, per_condition: Floats) -> Floats:
        found = np.full(self.size, -np.inf)
        np.maximum.at(found, self.group, per_condition[self.member])
        return found

    def where(self, conditions: Bools) -> Self:
        """With only the marked conditions, and nothing renumbered: here a group may be left empty."""
        if conditions.all():
            return self
        kept = conditions[self.member]
        return type(self)(self.member[kept], self.group[kept], self.size)

    def chosen(self, keep: Bools) -> Self:
        """Some of the groups."""
        if keep.all():
            return self
        kept = keep[self.group]
        return type(self)(self.member[kept], (keep.cumsum() - 1)[self.group[kept]], int(keep.sum()))

    def within(self, conditions: Bools) -> tuple[Self, Bools]:
        """The same over some of the conditions, and which of the groups still have one."""
        if conditions.all():
            return self, np.ones(self.size, np.bool_)
        kept = conditions[self.member]
        left = type(self)((conditions.cumsum() - 1)[self.member[kept]], self.group[kept], self.size)
        return left.chosen(left.sizes > 0), left.sizes > 0

    def rows(self, sizes: Ints) -> tuple[Ints, Ints]:
        """For a table with this many consecutive rows a condition: the groups' rows, and the group of each."""
        taken = sizes[self.member]
        return entries((sizes.cumsum() - sizes)[self.member], taken), np.repeat(self.group, taken)

    def batches(self, chosen: Ints, episodes: np.ndarray) -> Iterator[tuple[Ints, Segments, Ints]]:
        """Go through some groups, given each group's episodes: a few groups, their members and those entries."""
        edges = np.flatnonzero(np.diff(np.cumsum(episodes[chosen]) // _BATCH, prepend=-1))
        starts = self.sizes.cumsum() - self.sizes
        for start, stop in pairwise([*edges, len(chosen)]):
            part = chosen[start:stop]
            yield part, Segments(self.sizes[part]), self._order[entries(starts[part], self.sizes[part])]

    @cached_property
    def _order(self) -> Ints:
        narrow = self.group.astype(np.min_scalar_type(self.size))  # up to 16 bits sort by radix
        return np.argsort(narrow, kind="stable")
