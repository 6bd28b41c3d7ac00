"""Changes in a quantile: its value in each run, a distribution-free interval, and the counts that test it.

A group's quantile is that of all its episodes together. Values are finite and lie condition after condition.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr

from rundelta.stats.arrays.arguments import Array, Floats
from rundelta.stats.arrays.distinct import Ints
from rundelta.stats.arrays.ragged import pool, sort_within, take
from rundelta.stats.arrays.roots import first_true
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.groups import Groups
from rundelta.stats.means.designs import laid_out


class Change(NamedTuple):
    """Per condition or group. An end that the episodes are too few to bound is infinite."""

    before: Floats
    after: Floats
    delta: Floats
    lo: Floats
    hi: Floats
    relative: Floats  # the change over the size of `before`: 0.5 is +50%
    relative_lo: Floats  # NaN unless both quantiles are surely positive
    relative_hi: Floats


class Above(NamedTuple):
    """Episodes above the quantile of both runs pooled: per condition, or per member of a group."""

    events_a: Ints
    events_b: Ints
    both: Ints | None  # pairs with both episodes above it


class Quantiles:
    """The quantile `q` of `n_a` of the values `a` and `n_b` of the values `b` in each condition."""

    def __init__(
        self, a: ArrayLike, n_a: ArrayLike, b: ArrayLike, n_b: ArrayLike, q: float, *, paired: bool = False
    ) -> None:
        self._arms, self._q, self._paired = (laid_out(a, n_a), laid_out(b, n_b)), q, paired

    def change(self, level: ArrayLike, groups: Groups | None = None, inflation: ArrayLike = 1.0) -> Change:
        """Each run's exact interval between order statistics, joined as by Zou and Donner (2008)."""
        groups = self._or_each(groups)
        tail, found = (1 - np.asarray(level, np.float64)) / 2, np.empty((2, 3, groups.size))
        sizes = [groups.total(conditions.sizes) for _, conditions in self._arms]
        ranks = [
            (_rank(n, self._q, tail) - 1, n.astype(np.int64) - _rank(n, 1 - self._q, tail)) for n in sizes
        ]
        for part, members, _, arms in self._batches(groups):
            for arm, (values, conditions) in enumerate(arms):
                episodes = Segments(members.total(conditions.sizes))
                values, (low, high) = sort_within(values, episodes), ranks[arm]
                found[arm, 0, part] = _quantile(values, episodes, self._q)
                found[arm, 1, part] = _at(values, episodes, low[part])
                found[arm, 2, part] = _at(values, episodes, high[part])
        before, after = found[:, 0]
        widen = np.sqrt(inflation)
        with np.errstate(divide="ignore", invalid="ignore"):
            positive = (found[:, 1] > 0).all(axis=0)
            relative = np.where(before != 0, (after - before) / np.abs(before), np.nan)
            ends = np.expm1(_difference(np.log(np.where(positive, found, np.nan)), widen))
        return Change(before, after, after - before, *_difference(found, widen), relative, *ends)

    def above(self, groups: Groups | None = None) -> Above:
        """The event does not depend on the labels, so the exact tests for rates apply, with members as strata.

        Where ties at the top leave nothing above the quantile, it is to be at the quantile.
        """
        groups = self._or_each(groups)
        counts = np.zeros((3, len(groups.member)), np.int64)
        for _, members, rows, ((a, of_a), (b, of_b)) in self._batches(groups):
            n_a, n_b = members.total(of_a.sizes), members.total(of_b.sizes)
            episodes = Segments(n_a + n_b)
            pooled = sort_within(pool(a, n_a, b, n_b), episodes)
            cut = _at(pooled, episodes, np.floor((episodes.sizes - 1) * self._q + 1e-9).astype(np.int64))
            at_top = (cut == _at(pooled, episodes, episodes.sizes - 1)) & (cut > pooled[episodes.starts])
            cut = np.where(at_top, np.nextafter(cut, -np.inf), cut)
            high_a, high_b = ((x > np.repeat(cut, n)).astype(np.int64) for x, n in ((a, n_a), (b, n_b)))
            counts[:2, rows] = of_a.total(high_a), of_b.total(high_b)
            if self._paired:
                counts[2, rows] = of_a.total(high_a & high_b)
        return Above(counts[0], counts[1], counts[2] if self._paired else None)

    def _or_each(self, groups: Groups | None) -> Groups:
        return Groups.each(len(self._arms[0][1].sizes)) if groups is None else groups

    def _batches(
        self, groups: Groups
    ) -> Iterator[tuple[Ints, Segments, Ints, list[tuple[Floats, Segments]]]]:
        """A few groups at a time: them, their members, the members' rows, and each arm's values by member."""
        episodes = groups.total(self._arms[0][1].sizes + self._arms[1][1].sizes)
        for part, members, rows in groups.batches(np.arange(groups.size), episodes):
            chosen = groups.member[rows]
            yield (
                part,
                members,
                rows,
                [(take(x, by, chosen), Segments(by.sizes[chosen])) for x, by in self._arms],
            )


def _rank(n: Floats, q: float, tail: Floats) -> Ints:
    """The greatest rank, from 1, whose value is above the quantile with at most this chance. 0 if none."""
    cases, case = np.unique(n + 1j * tail, return_inverse=True)
    sizes = cases.real.astype(np.int64)

    def too_likely(below: Array, rows: Array) -> Array:
        return bdtr(below, sizes[rows], q) > cases.imag[rows]

    return first_true(too_likely, np.zeros(len(cases)), cases.real).astype(np.int64)[case]


def _at(ordered: Floats, segments: Segments, place: Ints) -> Floats:
    """Each segment's value at this place, from 0. Beyond its ends are the infinities."""
    value = ordered[segments.starts + np.clip(place, 0, segments.sizes - 1)]
    return np.where(place < 0, -np.inf, np.where(place < segments.sizes, value, np.inf))


def _quantile(ordered: Floats, segments: Segments, q: float) -> Floats:
    """By linear interpolation: the seventh of Hyndman and Fan (1996)."""
    place = (segments.sizes - 1) * q
    low, high = (_at(ordered, segments, whole(place).astype(np.int64)) for whole in (np.floor, np.ceil))
    return low + (high - low) * (place % 1)


def _difference(found: Floats, widen: Floats) -> tuple[Floats, Floats]:
    (a, a_low, a_high), (b, b_low, b_high) = found
    return b - a - widen * np.hypot(b - b_low, a_high - a), b - a + widen * np.hypot(b_high - b, a - a_low)
