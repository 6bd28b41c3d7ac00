"""Changes in a quantile: its value in each run, a distribution-free interval, its test's counts, and limits.

A group's quantile is that of all its episodes together. Values are finite and lie condition after condition.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr

from rundelta.base.array_types import Array, Floats, Ints
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.ragged import pool, sort_within, take
from rundelta.stats.arrays.roots import first_true
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.exact import fisher, mcnemar
from rundelta.stats.groups import Groups
from rundelta.stats.intervals import quantile
from rundelta.stats.means.designs import laid_out
from rundelta.stats.means.intervals import Change

_MIX_MATTERS = 0.5  # standard errors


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
        self._n_a, self._n_b = (conditions.sizes for _, conditions in self._arms)
        self._each, self._above = Groups.each(len(self._n_a)), dict[Groups, Above]()

    def change(self, level: float, groups: Groups | None = None, inflation: ArrayLike = 1.0) -> Change:
        """Each run's exact interval between order statistics, joined as by Zou and Donner (2008)."""
        groups, tail = groups or self._each, (1 - level) / 2
        found, correlation = np.empty((2, 3, groups.size)), np.zeros(groups.size)
        ranks = [_ranks(groups.total(n), self._q, tail) for n in (self._n_a, self._n_b)]
        for part, members, _, arms in self._batches(groups):
            high = []
            for arm, (values, conditions) in enumerate(arms):
                episodes = Segments(members.total(conditions.sizes))
                ordered = sort_within(values, episodes)
                ends = (_at(ordered, episodes, rank[part]) for rank in ranks[arm])
                found[arm][:, part] = _quantile(ordered, episodes, self._q), *ends
                high.append(values > episodes.spread(found[arm, 0, part]))
            if self._matched:
                correlation[part] = _least_correlation(high[0], high[1], episodes, self._q, tail)
        for group in np.flatnonzero(self._mixes_differ(groups)):
            found[:, :, group] = self._at_one_mix(groups.member[groups.group == group], tail)
        (before, after), widen = found[:, 0], np.sqrt(inflation)
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(np.where((found[:, 1] > 0).all(axis=0), found, np.nan))
            relative = np.where(before != 0, (after - before) / np.abs(before), np.nan)
            ends = *_difference(found, correlation, widen), *np.expm1(_difference(logs, correlation, widen))
        return Change(before, after, after - before, *ends[:2], relative, *ends[2:])

    def above(self, groups: Groups | None = None) -> Above:
        """The event does not depend on the labels, so the exact tests for rates apply, with members as strata."""
        if (groups := groups or self._each) not in self._above:
            counts = np.zeros((3, len(groups.member)), np.int64)
            for _, members, rows, arms in self._batches(groups):
                (high_a, high_b), (of_a, of_b) = self._high(members, arms), (by for _, by in arms)
                counts[:2, rows] = of_a.total(high_a), of_b.total(high_b)
                if self._paired:
                    counts[2, rows] = of_a.total(high_a & high_b)
            self._above[groups] = Above(counts[0], counts[1], counts[2] if self._paired else None)
        return self._above[groups]

    def episodes_above(self) -> tuple[Ints, Ints]:
        """Before and after, 1 for each episode that `above` counts for its own condition."""
        return self._high(Segments(np.ones_like(self._n_a)), list(self._arms))

    def p_min(self) -> Floats:
        """Per condition: only so many episodes lie above a quantile, and at best one run has them all."""
        a, b, _ = self.above()
        n_a, n_b, above = self._n_a, self._n_b, np.maximum(self._usually_above, a + b)
        most = np.minimum(above, n_a), np.minimum(above, n_b)
        return np.minimum(
            self._p(most[0], n_a, above - most[0], n_b), self._p(above - most[1], n_a, most[1], n_b)
        )

    def limits(self, alpha: float, power: float = 0.8) -> tuple[Floats, Floats]:
        """Per condition, the least rise and fall of every value that gets a p under `alpha` this often.

        The test flags once one run's k-th largest value passes a certain one of the other's. How low the first
        and how high the second may lie among the values seen follows from ranks alone, and the limit is that gap.
        It is NaN where the test cannot flag, or where the gap reaches past the values seen.
        """
        (n_a, n_b, above), case = distinct(self._n_a, self._n_b, self._usually_above)
        z = float(quantile(2 * power - 1)) if power > 0.5 else 0.0
        values, conditions = self._arms[0]
        ordered = sort_within(values, conditions)
        # Tied values leave no gap, but they might differ by as much as any that were seen, or by their own size.
        least, most = ordered[conditions.starts], ordered[conditions.starts + self._n_a - 1]
        step = np.where(most > least, most - least, np.where(most == 0, 1, np.abs(most))) / np.sqrt(self._n_a)

        def gap(n: Ints, other: Ints) -> Floats:
            """For the run of `n` episodes to have the higher values."""
            k = self._critical(above, n, other, alpha)
            upper = n_a + 1 - _passed_by(other - above + k, n_a, other, z)  # from the other end
            high, low = (
                _at(ordered, conditions, (n_a - rank).astype(np.int64)[case])
                for rank in (upper, _passed_by(k, n_a, n, z))
            )
            seen = np.isfinite(high) & np.isfinite(low) & (k <= above)[case]
            found = np.subtract(high, low, out=np.full(len(high), np.nan), where=seen)
            return np.where(found <= 0, step, found)

        return gap(n_b, n_a), gap(n_a, n_b)

    @cached_property
    def _matched(self) -> bool:
        """One episode against one in every condition makes pairs too."""
        return self._paired or bool((self._n_a + self._n_b == 2).all())

    @cached_property
    def _usually_above(self) -> Ints:
        """Per condition, without ties."""
        return self._n_a + self._n_b - 1 - _place(self._n_a + self._n_b, self._q)

    def _p(self, a: Array, n_a: Array, b: Array, n_b: Array) -> Floats:
        """For pairs, with as few as can be that have both episodes above."""
        if not self._paired:
            return fisher(a, n_a, b, n_b)
        both = np.maximum(a + b - n_a, 0)
        return mcnemar(a - both, b - both)

    def _critical(self, above: Ints, n: Ints, other: Ints, alpha: float) -> Floats:
        """How many of those `above` the run of `n` episodes needs for a flag; more than `above` if none will do."""

        def flagged(own: Array, rows: Array) -> Array:
            return self._p(own, n[rows], above[rows] - own, other[rows]) < alpha

        most = np.minimum(above, n)
        found = first_true(flagged, np.ceil(above * n / (n + other)), most + 1.0)
        return np.where(found > most, above + 1, found)

    def _high(self, members: Segments, arms: list[tuple[Floats, Segments]]) -> tuple[Ints, Ints]:
        """Values tied with the quantile count as above it where that comes nearer to the share asked for."""
        (a, of_a), (b, of_b) = arms
        n_a, n_b = members.total(of_a.sizes), members.total(of_b.sizes)
        episodes = Segments(n_a + n_b)
        pooled, place = sort_within(pool(a, n_a, b, n_b), episodes), _place(n_a + n_b, self._q)
        cut, n = _at(pooled, episodes, place), episodes.sizes
        below, up_to = (
            episodes.total(side(pooled, episodes.spread(cut)) * 1) for side in (np.less, np.less_equal)
        )
        nearer = (below > 0) & ((up_to == n) | (place + 1 - below < up_to - place - 1))
        cut = np.where(nearer, np.nextafter(cut, -np.inf), cut)
        return (a > np.repeat(cut, n_a)) * 1, (b > np.repeat(cut, n_b)) * 1

    def _mixes_differ(self, groups: Groups) -> Array:
        """Whether having more of some conditions would by itself move a run's quantile."""
        n_a, n_b = self._n_a[groups.member], self._n_b[groups.member]
        all_a, all_b = groups.add(n_a), groups.add(n_b)
        if not (excess := n_b / all_b[groups.group] - n_a / all_a[groups.group]).any():
            return np.zeros(groups.size, np.bool_)
        a, b, _ = self.above(groups)
        error = np.sqrt(self._q * (1 - self._q) * (1 / all_a + 1 / all_b))
        return np.abs(groups.add(excess * (a + b) / (n_a + n_b))) > _MIX_MATTERS * error

    def _at_one_mix(self, members: Ints, tail: float) -> list[list[float]]:
        """Each run's quantile and its ends with conditions weighted as for rates (Woodruff 1952; Kish 1965)."""
        weight, found = 1 / (1 / self._n_a[members] + 1 / self._n_b[members]), []
        for values, conditions in self._arms:
            x, n = take(values, conditions, members), conditions.sizes[members]
            order = np.argsort(x, kind="stable")
            x, share = x[order], np.repeat(weight / n / weight.sum(), n)[order]
            size, reached = np.floor(1 / (share**2).sum(keepdims=True) + 1e-9), share.cumsum()
            (low,), (high,) = _ranks(size, self._q, tail)
            ends = x[np.searchsorted(reached[:-1], (np.array([low, high]) + 0.5) / size)]
            ends = np.where([low < 0, high >= size[0]], [-np.inf, np.inf], ends)
            middle = np.interp(self._q, reached - share / 2, x)
            found.append([middle, min(ends[0], middle), max(ends[1], middle)])
        return found

    def _batches(
        self, groups: Groups
    ) -> Iterator[tuple[Ints, Segments, Ints, list[tuple[Floats, Segments]]]]:
        """A few groups at a time: them, their members, the members' rows, and each arm's values by member."""
        for part, members, rows in groups.batches(
            np.arange(groups.size), groups.total(self._n_a + self._n_b)
        ):
            chosen = groups.member[rows]
            arms = [(take(x, by, chosen), Segments(by.sizes[chosen])) for x, by in self._arms]
            yield part, members, rows, arms


def _place(n: Ints, q: float) -> Ints:
    """Of the greatest value that is not above the quantile, from 0."""
    return np.floor((n - 1) * q + 1e-9).astype(np.int64)


def _ranks(n: Floats, q: float, tail: float) -> tuple[Ints, Ints]:
    """The places, from 0, of the values that lie above and below the true quantile with at most this chance."""
    sizes, case = np.unique(n.astype(np.int64), return_inverse=True)

    def rank(share: float) -> Ints:
        def too_likely(below: Array, rows: Array) -> Array:
            return bdtr(below, sizes[rows], share) > tail

        return first_true(too_likely, np.zeros(len(sizes)), sizes.astype(np.float64)).astype(np.int64)

    return (rank(q) - 1)[case], (sizes - rank(1 - q))[case]


def _passed_by(k: Floats, n_a: Ints, n_b: Ints, z: float) -> Floats:
    """The first of `n_a` values, from the top and from 1, that the k-th of `n_b` like them is `z` sure to pass.

    It passes the m-th if at least k of the top m + k - 1 are among the `n_b`, and their number is hypergeometric.
    """

    def passes(m: Array, rows: Array) -> Array:
        n, top = n_a[rows] + n_b[rows], m + k[rows] - 1
        share = n_b[rows] / n
        variance = np.maximum(top * share * (1 - share) * (n - top) / (n - 1), 0)
        return top * share - k[rows] + 0.5 >= z * np.sqrt(variance)

    return first_true(passes, np.ones(len(k)), (n_a + 1).astype(np.float64))


def _at(ordered: Floats, segments: Segments, place: Ints) -> Floats:
    """Each segment's value at this place, from 0. Beyond its ends are the infinities."""
    value = ordered[segments.starts + np.clip(place, 0, segments.sizes - 1)]
    return np.where(place < 0, -np.inf, np.where(place < segments.sizes, value, np.inf))


def _quantile(ordered: Floats, segments: Segments, q: float) -> Floats:
    """By linear interpolation: the seventh of Hyndman and Fan (1996)."""
    place = (segments.sizes - 1) * q
    low, high = (_at(ordered, segments, whole(place).astype(np.int64)) for whole in (np.floor, np.ceil))
    return low + (high - low) * (place % 1)


def _least_correlation(a: Array, b: Array, pairs: Segments, q: float, tail: float) -> Floats:
    """Two quantiles are as correlated as lying above them is, which few pairs can show only to be at least this."""
    n, both, z = pairs.sizes, pairs.total((a & b) * 1), quantile(1 - 2 * tail)
    apart = np.maximum(pairs.total((a ^ b) * 1), 2 * (n * (1 - q) - both))  # ties leave too few above
    return np.maximum(1 - (apart + z * np.sqrt(apart) + z * z) / (2 * n * q * (1 - q)), 0)


def _difference(found: Floats, correlation: Floats, widen: Floats) -> tuple[Floats, Floats]:
    def reach(u: Floats, v: Floats) -> Floats:
        return widen * np.where(np.isinf(u + v), np.inf, np.sqrt(u * u + v * v - 2 * correlation * u * v))

    (a, a_low, a_high), (b, b_low, b_high) = found
    return b - a - reach(b - b_low, a_high - a), b - a + reach(b_high - b, a - a_low)
