"""Matched pairs, counted from bit masks that hold a bit per episode."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rundelta.base.array_types import Ints
from rundelta.base.errors import InputError
from rundelta.stats import recurring
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.segments import group_sums
from rundelta.stats.groups import Groups

Bits = NDArray[np.uint64]

_AT_ONCE = 2**16  # bits unpacked, which then stay in the cache
Z_95 = NormalDist().inv_cdf(0.975)


class Blocks(NamedTuple):
    """One run's episodes in each block of 64 replicates."""

    present: Bits
    ended: Bits  # those that rates are taken over
    events: Bits  # shape (events, blocks)


@dataclass(frozen=True)
class Masks:
    """The blocks that both runs have, in order of condition and block."""

    size: int  # how many conditions there are
    condition: Ints
    block: Ints  # of 64 replicates, or of 64 of the study's keys
    a: Blocks
    b: Blocks

    @classmethod
    def of(cls, size: int, condition: Ints, key: Ints, a: NDArray[np.bool_], b: NDArray[np.bool_]) -> Self:
        """From whether each pair's two episodes had one event, in order of condition and key."""
        first = np.flatnonzero(np.diff(condition, prepend=-1) | np.diff(key >> 6, prepend=-1))
        bit = np.uint64(1) << (key & 63).astype(np.uint64)
        present, has_a, has_b = (np.bitwise_or.reduceat(bit * had, first) for had in (True, a, b))
        sides = Blocks(present, present, has_a[None]), Blocks(present, present, has_b[None])
        return cls(size, condition[first], key[first] >> 6, *sides)

    @cached_property
    def matched(self) -> Bits:
        return self.a.ended & self.b.ended

    def count(self, bits: Bits) -> Ints:
        """Per condition, how many of these bits belong to a matched pair."""
        return group_sums(self.condition, np.bitwise_count(bits & self.matched), self.size).astype(np.int64)

    def pairs(self) -> "Pairs":
        a, b = self.a.events, self.b.events
        return Pairs(self.count(self.matched), self.count(a), self.count(a & ~b), self.count(b & ~a), self)

    def design_effect(self, groups: Groups) -> NDArray[np.float64]:
        """Per event and group of conditions, how much keys that recur inflate the variance of the total."""
        size, (rows, row_group) = groups.size, groups.rows(np.bincount(self.condition, minlength=self.size))
        (owner, _), cluster = distinct(row_group, self.block[rows])
        matched, a, b = self.matched[rows], self.a.events[:, rows], self.b.events[:, rows]
        gained, lost = matched & b & ~a, matched & a & ~b
        pairs, gains, losses = (
            group_sums(row_group, np.bitwise_count(x), size) for x in (matched, gained, lost)
        )
        mean = (gains - losses) / np.maximum(pairs, 1)
        within = gains + losses - pairs * mean**2

        # Per key: its pairs, m, and the sum of their differences, s. Integer sums are the same in any order.
        keys, mm, ms, ss = np.zeros(size), np.zeros(size), np.zeros(mean.shape), np.zeros(mean.shape)
        width, step = int(matched.max(initial=0)).bit_length(), max(_AT_ONCE // max(len(cluster), 1), 1)
        for first in range(0, width, step):
            bits = np.arange(first, min(first + step, width))
            key = (cluster + len(owner) * (bits - first)[:, None]).ravel()
            key_group = np.tile(owner, len(bits))
            m = group_sums(key, _unpacked(matched, bits), len(key_group))
            s = group_sums(key, _unpacked(gained, bits) - _unpacked(lost, bits), len(key_group))
            for total, term in (keys, m > 0), (mm, m * m), (ms, m * s), (ss, s * s):
                total += group_sums(key_group, term, size)
        between = ss - 2 * mean * ms + mean**2 * mm

        return recurring.design_effect(keys, pairs, between, np.where(within > 1e-9, within, 0))


def _unpacked(masks: Bits, bits: Ints) -> NDArray[np.int8]:
    """These bits of every mask, bit after bit along the last axis."""
    chosen = masks[..., None, :] >> bits.astype(np.uint64)[:, None]
    return (chosen.astype(np.int8) & 1).reshape(*masks.shape[:-1], -1)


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
            a, b = (
                Blocks(*(np.compress(rows, bits, axis=-1) for bits in side)) for side in (masks.a, masks.b)
            )
            masks = Masks(
                int(keep.sum()), (keep.cumsum() - 1)[masks.condition[rows]], masks.block[rows], a, b
            )
        return type(self)(*counts, masks=masks)

    def of_events(self, which: slice) -> Self:
        if masks := self.masks:
            a, b = (side._replace(events=side.events[which]) for side in (masks.a, masks.b))
            masks = replace(masks, a=a, b=b)
        return type(self)(self.n, self.events_a[which], self.n10[which], self.n01[which], masks)

    def failing_errors(self, place: int) -> "Pairs":
        """The same with errored episodes as the event at `place`, which may be a new last one."""
        if self.masks is None:
            raise InputError("counts do not say which episodes errored: count them as an event instead")

        def fail(side: Blocks) -> Blocks:
            events = np.pad(side.events, [(0, int(place == len(side.events))), (0, 0)])
            events[place] |= side.present & ~side.ended
            return Blocks(side.present, side.present, events)

        return replace(self.masks, a=fail(self.masks.a), b=fail(self.masks.b)).pairs()
