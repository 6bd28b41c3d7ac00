"""Sets of conditions, which may overlap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rundelta.stats.arrays.segments import group_sums

Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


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

    def total(self, table: np.ndarray) -> NDArray[np.float64]:
        """Per group, the sum over the last axis, which has an entry for each condition."""
        return group_sums(self.group, table.take(self.member, axis=-1), self.size)

    def chosen(self, keep: Bools) -> Self:
        """Some of the groups."""
        if keep.all():
            return self
        entries = keep[self.group]
        return type(self)(self.member[entries], (keep.cumsum() - 1)[self.group[entries]], int(keep.sum()))

    def within(self, conditions: Bools) -> tuple[Self, Bools]:
        """The same over some of the conditions, and which of the groups still have one."""
        if conditions.all():
            return self, np.ones(self.size, np.bool_)
        entries = conditions[self.member]
        left = type(self)((conditions.cumsum() - 1)[self.member[entries]], self.group[entries], self.size)
        return left.chosen(left.sizes > 0), left.sizes > 0

    def rows(self, sizes: Ints) -> tuple[Ints, Ints]:
        """For a table with this many consecutive rows a condition: the groups' rows, and the group of each."""
        taken = sizes[self.member]
        shifts = np.repeat((sizes.cumsum() - sizes)[self.member] - (taken.cumsum() - taken), taken)
        return shifts + np.arange(len(shifts)), np.repeat(self.group, taken)

    def stacked(self, events: int) -> Ints:
        """Group numbers for the entries of every event, one event after another."""
        return (self.group + self.size * np.arange(events)[:, None]).ravel()
