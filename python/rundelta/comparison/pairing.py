"""Matched pairs, counted from bit masks that hold a bit per episode."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from rundelta.base.errors import InputError
from rundelta.stats.arrays.distinct import distinct

Ints = NDArray[np.int64]
Bits = NDArray[np.uint64]

FEW_KEYS = 30
Z_95 = NormalDist().inv_cdf(0.975)


class Side(NamedTuple):
    """One run's episodes in each block of 64 replicates."""

    present: Bits
    ended: Bits  # those that rates are taken over
    events: Bits  # shape (events, blocks)


@dataclass(frozen=True)
class Masks:
    """The blocks that both runs have, in order of condition and block."""

    size: int  # how many conditions there are
    condition: Ints
    block: Ints  # replicate_index // 64
    a: Side
    b: Side

    @cached_property
    def matched(self) -> Bits:
        return self.a.ended & self.b.ended

    def count(self, bits: Bits) -> Ints:
        """Per condition, how many of these bits belong to a matched pair."""
        ones = np.bitwise_count(bits & self.matched)
        totals = [np.bincount(self.condition, row, self.size) for row in np.atleast_2d(ones)]
        return np.array(totals, np.int64).reshape(*ones.shape[:-1], self.size)

    def pairs(self) -> "Pairs":
        a, b = self.a.events, self.b.events
        return Pairs(self.count(self.matched), self.count(a), self.count(a & ~b), self.count(b & ~a), self)

    @cached_property
    def _each_pair(self) -> tuple[Ints, Bits]:
        """The block and the bit of every pair."""
        blocks, bits, left = [], [], self.matched
        index = np.arange(len(left))
        while len(left):
            index, left = index[left > 0], left[left > 0]
            blocks.append(index)
            bits.append(left & ~(left - np.uint64(1)))
            left = left ^ bits[-1]
        return np.concatenate(blocks), np.concatenate(bits)

    @cached_property
    def _keys(self) -> Ints:
        """Every pair's key, numbered from 0."""
        blocks, bits = self._each_pair
        return distinct(self.block)[1][blocks] * 64 + np.bitwise_count(bits - np.uint64(1))

    @cached_property
    def _discordant(self) -> list[tuple[Ints, Ints]]:
        """Per event, the pairs that differ, and their differences."""
        blocks, bits = self._each_pair
        found = []
        for a, b in zip(self.a.events, self.b.events, strict=True):
            which = np.flatnonzero((a ^ b)[blocks] & bits)
            found.append((which, np.where(b[blocks[which]] & bits[which], 1, -1)))
        return found

    def design_effect(self, group: Ints) -> NDArray[np.float64]:
        """Per event and group of conditions, how much keys that recur inflate the variance of the total.

        Rao and Scott (1992), with each key as a cluster; at least 1. Few keys estimate it poorly, and would
        let false alarms through, so there it is widened as Student's t widens a normal interval.
        """
        size = int(group.max()) + 1
        (owner, _), cluster = distinct(group[self.condition][self._each_pair[0]], self._keys)
        members = np.bincount(cluster)
        keys, pairs = np.bincount(owner, minlength=size), np.bincount(owner, members, size)
        allowance = np.where(keys < FEW_KEYS, (stdtrit(np.maximum(keys - 1, 1), 0.975) / Z_95) ** 2, 1)
        effect = np.ones((len(self._discordant), size))
        for event, (which, differences) in enumerate(self._discordant):
            sums = np.bincount(cluster[which], differences, len(owner))
            mean = np.bincount(owner, sums, size) / np.maximum(pairs, 1)
            between = np.bincount(owner, (sums - members * mean[owner]) ** 2, size)
            within = np.bincount(owner[cluster[which]], minlength=size) - pairs * mean**2
            recurs = (keys > 1) & (keys < pairs) & (within > 1e-9)
            np.divide(allowance * keys * between, (keys - 1) * within, out=effect[event], where=recurs)
        return np.maximum(effect, 1)


@dataclass(frozen=True)
class Pairs:
    n: Ints
    events_a: Ints
    n10: Ints  # only the before run had the event
    n01: Ints
    masks: Masks | None = None  # None when the caller gave counts

    @property
    def events_b(self) -> Ints:
        return self.events_a - self.n10 + self.n01

    def only(self, keep: NDArray[np.bool_]) -> Self:
        counts = (
            np.compress(keep, column, axis=-1) for column in (self.n, self.events_a, self.n10, self.n01)
        )
        if (masks := self.masks) is not None:
            rows = keep[masks.condition]
            a, b = (Side(*(np.compress(rows, bits, axis=-1) for bits in side)) for side in (masks.a, masks.b))
            masks = Masks(
                int(keep.sum()), (keep.cumsum() - 1)[masks.condition[rows]], masks.block[rows], a, b
            )
        return type(self)(*counts, masks=masks)

    def failing_errors(self, place: int) -> "Pairs":
        """The same with errored episodes as the event at `place`, which may be a new last one."""
        if self.masks is None:
            raise InputError("counts do not say which episodes errored: count them as an event instead")

        def fail(side: Side) -> Side:
            events = np.pad(side.events, [(0, int(place == len(side.events))), (0, 0)])
            events[place] |= side.present & ~side.ended
            return Side(side.present, side.present, events)

        return replace(self.masks, a=fail(self.masks.a), b=fail(self.masks.b)).pairs()
