"""The two designs, independent arms and pairs, behind one interface.

Values are finite and lie condition after condition. Methods answer for each condition, or given `groups`
for each group. `inflation` multiplies a group's variance, as for a design effect.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rundelta.base.array_types import Floats, Ints
from rundelta.base.errors import InputError
from rundelta.stats import recurring
from rundelta.stats.arrays.ragged import pool, sort_within, take
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.groups import Groups
from rundelta.stats.means.intervals import Change, Estimate, interval
from rundelta.stats.means.limits import Plan, Spread
from rundelta.stats.means.moments import Moments, moments
from rundelta.stats.means.permutation import Null, least_p, p_values
from rundelta.stats.means.tails import Strata, log_choose

_ROUNDING = 4 * np.finfo(np.float64).eps
_LEAST = 1e-70  # whose fourth power is still a number
_FEW_PAIRS = 10
_MILD_SKEW = 0.2  # Cochran's (1977) rule: up to this skew of a mean, a plain interval covers


class Design(ABC):
    """Per condition, `before` has the before run's moments, and `weight` is the weight of the change `delta`."""

    before: Moments
    after: Moments
    weight: Floats
    delta: Floats

    def p(self, groups: Groups | None = None, inflation: ArrayLike = 1.0) -> Floats:
        """The two-sided permutation p. Among many episodes, one that cannot matter is only an upper estimate."""
        return p_values(self.null, self._or_each(groups), self._strata, np.asarray(inflation, np.float64))

    def p_min(self, groups: Groups | None = None) -> Floats:
        """The least p that the numbers of episodes allow."""
        return least_p(self._or_each(groups).total(self.null.log_orders))

    def change(self, level: ArrayLike, groups: Groups | None = None, inflation: ArrayLike = 1.0) -> Change:
        groups = self._or_each(groups)
        with np.errstate(divide="ignore", invalid="ignore"):
            estimate = self._estimate(groups)
        # Values that never varied, or pairs that seldom did, still might: allow for about four that differ by
        # their own size.
        weight, size = groups.total(self.weight), groups.total(self.weight * self._size)
        steady = (estimate.variance * weight <= (_ROUNDING * size / weight) ** 2) | self._seldom_vary(groups)
        unseen = (2 * size / weight / groups.total(self._fewer)) ** 2
        estimate = estimate._replace(
            variance=np.where(steady, np.maximum(unseen, estimate.variance), estimate.variance),
            skew=np.where(steady, 0, estimate.skew),
        )
        return interval(estimate, np.asarray(level, np.float64), np.asarray(inflation, np.float64))

    @abstractmethod
    def limit(self, alpha: ArrayLike, power: ArrayLike = 0.8) -> Floats:
        """Each condition's detection limit, or NaN where no shift can get a p under `alpha`."""

    @abstractmethod
    def spread(self) -> Spread:
        """What limits and plans start from."""

    @abstractmethod
    def _estimate(self, groups: Groups) -> Estimate: ...

    @abstractmethod
    def _strata(self, conditions: Ints, tests: Segments, scale: Floats) -> Strata: ...

    @cached_property
    @abstractmethod
    def null(self) -> Null: ...

    _fewer: Ints  # the episodes of the smaller arm

    def _seldom_vary(self, groups: Groups) -> np.ndarray:
        return np.zeros(groups.size, np.bool_)

    def _or_each(self, groups: Groups | None) -> Groups:
        return Groups.each(len(self.weight)) if groups is None else groups

    @cached_property
    def _size(self) -> Floats:
        """How large a condition's values are. Where all are 0 the others say, and failing that it is 1."""
        size = np.sqrt(np.maximum(*(arm.mean**2 + arm.squares / arm.n for arm in (self.before, self.after))))
        return np.where(size > _LEAST, size, size.mean() if size.max() > _LEAST else 1.0)

    def _spread(self, seen: Moments) -> Spread:
        """A condition of one episode takes the spread between such conditions' changes."""
        varies = seen.variance > np.maximum((_ROUNDING * self._size) ** 2, _LEAST**2)
        sd = np.where(varies, np.sqrt(seen.variance), self._size / np.sqrt(seen.n))
        skew, df = np.where(varies, seen.cubes / seen.n / sd**3, 0), seen.n - 1.0
        if (lone := seen.n == 1).any():
            scores = self.delta[lone] * np.sqrt(self.weight[lone])
            centred = scores - np.sqrt(self.weight[lone]) * np.average(self.delta, weights=self.weight)
            between = np.sqrt((centred**2).sum() / max(lone.sum() - 1, 1))
            sd[lone], df[lone] = between or sd[lone], 1
        return Spread(sd, skew, df)

    def _means(self, groups: Groups) -> tuple[Floats, Floats, Floats, np.ndarray]:
        """Each group's weight, before mean and change, and whether its before values have one sign."""
        weight = groups.total(self.weight)
        before, delta = (groups.total(self.weight * x) / weight for x in (self.before.mean, self.delta))
        one_sign = (groups.largest(-self.before.least) <= 0) | (groups.largest(self.before.most) <= 0)
        return weight, before, delta, one_sign

    def _between(self, groups: Groups, before: Floats, delta: Floats, weight: Floats) -> Floats:
        """Weighted sums of squares about the groups' means: of the change, of before, and of their product."""
        x = self.before.mean[groups.member] - before[groups.group]
        d = self.delta[groups.member] - delta[groups.group]
        return np.array([groups.add(weight[groups.member] * term) for term in (d * d, x * x, x * d)])


class Arms(Design):
    """Independent episodes: `n_a` of the values `a` and `n_b` of the values `b` in each condition."""

    def __init__(self, a: ArrayLike, n_a: ArrayLike, b: ArrayLike, n_b: ArrayLike) -> None:
        self._a, self._b = laid_out(a, n_a), laid_out(b, n_b)
        self.before, self.after = first, second = moments(*self._a), moments(*self._b)
        self.weight = first.n * second.n / (first.n + second.n)
        self.delta = (second.least - first.least) + (second.excess - first.excess)
        self._fewer = np.minimum(first.n, second.n)

    def limit(self, alpha: ArrayLike, power: ArrayLike = 0.8) -> Floats:
        return Plan(self.spread(), self.before.n, self.after.n).limit(alpha, power)

    def spread(self) -> Spread:
        """The before run's, or where it has one episode the after run's."""
        seen = (np.where(self.before.n > 1, *both) for both in zip(self.before, self.after, strict=True))
        return self._spread(Moments(*seen))

    def _estimate(self, groups: Groups) -> Estimate:
        """Welch (1947) and Satterthwaite (1946). An arm of one episode takes the other arm's spread.

        Conditions of one against one show no spread of their own, so they are a sample, as in a paired t.
        """
        a, b, w = self.before, self.after, self.weight
        weight, before, delta, one_sign = self._means(groups)
        pooled = (a.squares + b.squares) / np.maximum(a.n + b.n - 2, 1)
        of_a, of_b = (w * w * np.where(arm.n > 1, arm.variance, pooled) / arm.n for arm in (a, b))
        doubt = np.where(
            self._fewer > 1,
            of_a**2 / (a.n - 1) + of_b**2 / (b.n - 1),
            (of_a + of_b) ** 2 / np.maximum(a.n + b.n - 2, 1),
        )
        lone = groups.where(a.n + b.n == 2)
        lone_df = np.maximum(lone.add(np.ones(len(lone.group))) - 1, 1)
        between = self._between(lone, before, delta, w * w) / np.where(weight > 0.5, 1 - 0.5 / weight, np.nan)
        variance, within_before = groups.total(of_a + of_b) + between[0], groups.total(of_a)
        df = variance**2 / (groups.total(doubt) + between[0] ** 2 / lone_df)
        df = np.where(variance == 0, np.maximum(groups.total(a.n + b.n - 2), lone_df), df)

        # A small arm seldom holds the rare large values that the other arm shows to exist.
        alike = groups.total(w * pooled) + between[0]
        shared = groups.total(w * (a.cubes + b.cubes) * (a.n - b.n) / (a.n + b.n) ** 2) / alike**1.5
        own = groups.total(w**3 * (b.cubes / b.n**3 - a.cubes / a.n**3)) / variance**1.5
        own = np.sign(own) * np.maximum(np.abs(own) - _MILD_SKEW, 0)
        skew = np.nan_to_num(np.where(np.abs(own) > np.abs(shared), own, shared))
        skewed = variance + np.maximum(alike - variance, 0) * np.minimum(np.abs(skew) / _MILD_SKEW, 1)
        square = weight**2
        errors = (within_before + between[1]) / square, (between[2] - within_before) / square
        return Estimate(before, delta, variance / square, df, *errors, one_sign, skew, skewed / square)

    @cached_property
    def null(self) -> Null:
        a, b, n = self.before, self.after, self.before.n + self.after.n
        squares = a.squares + b.squares + self.weight * self.delta**2
        least = np.minimum(a.least, b.least)
        width, below = np.maximum(a.most, b.most) - least, a.least - least + a.excess + self.delta * b.n / n
        skews = (a.n - b.n) / n * np.array([width - below, -below])
        observed, variance = self.weight * self.delta, self.weight * squares / (n - 1)
        return Null(observed, variance, width, skews.max(axis=0), -skews.min(axis=0), n, log_choose(n, a.n))

    def _strata(self, conditions: Ints, tests: Segments, scale: Floats) -> Strata:
        n_a, n_b = self.before.n[conditions], self.after.n[conditions]
        strata = Segments(n_a + n_b)
        x = pool(take(*self._a, conditions), n_a, take(*self._b, conditions), n_b)
        x -= strata.spread(x[strata.starts])
        x -= strata.spread(strata.total(x) / strata.sizes)
        return Strata(sort_within(x * strata.spread(scale), strata), strata, n_b, tests)


class Pairs(Design):
    """Matched episodes: `a` and `b` are aligned, with `n` pairs in each condition."""

    def __init__(self, a: ArrayLike, b: ArrayLike, n: ArrayLike) -> None:
        (a, pairs), (b, _) = laid_out(a, n), laid_out(b, n)
        self._a, self._b, self._pairs = a, b, pairs
        self.before, self.after = moments(a, pairs), moments(b, pairs)
        self.differences = moments(b, pairs, less=a)
        self.weight, self._fewer = pairs.sizes.astype(np.float64), pairs.sizes
        self.delta, self._differing = (
            self.differences.mean,
            np.add.reduceat(a != b, pairs.starts, dtype=np.int32),
        )

    def limit(self, alpha: ArrayLike, power: ArrayLike = 0.8) -> Floats:
        return Plan(self.spread(), self.before.n).limit(alpha, power)

    def spread(self) -> Spread:
        """That of the differences."""
        return self._spread(self.differences)

    def design_effect(self, key: ArrayLike, groups: Groups) -> Floats:
        """How much keys that recur across conditions inflate each group's variance. `key` numbers each pair's."""
        from scipy.sparse import csr_array  # slow to import, and seldom needed

        key, pairs = np.asarray(key, np.int64), self._pairs
        if not len(key) or np.bincount(key).max() == 1:
            return np.ones(groups.size)
        n, before, delta, _ = self._means(groups)
        within = groups.total(self.differences.squares) + self._between(groups, before, delta, self.weight)[0]
        # The imaginary part counts the pairs, so one product gives each key's sum and size in each group.
        by_key = csr_array((self._b - self._a + 1j, key, np.append(pairs.starts, len(key))))
        keys, between = np.zeros((2, groups.size))
        for part, members, rows in groups.batches(np.arange(groups.size), n / 16):
            chosen = (
                np.ones(len(rows), np.complex128),
                groups.member[rows],
                np.append(members.starts, len(rows)),
            )
            sums = csr_array(chosen, shape=(len(part), len(self.weight))) @ by_key
            clusters = Segments(np.diff(sums.indptr))
            keys[part] = clusters.sizes
            between[part] = clusters.total(
                (sums.data.real - clusters.spread(delta[part]) * sums.data.imag) ** 2
            )
        rounding = groups.total(self.weight * (_ROUNDING * self._size) ** 2)
        return recurring.design_effect(keys, n, between, np.where(within > rounding, within, 0))

    def _seldom_vary(self, groups: Groups) -> np.ndarray:
        return groups.total(self._differing) < np.minimum(groups.total(self.weight) / 2, _FEW_PAIRS)

    def _estimate(self, groups: Groups) -> Estimate:
        """The paired t, over all of a group's pairs."""
        n, before, delta, one_sign = self._means(groups)
        of_d, of_a = self.differences.squares, self.before.squares
        within = [groups.total(term) for term in (of_d, of_a, (self.after.squares - of_a - of_d) / 2)]
        df = np.where(n > 1, n - 1, np.nan)
        variance, *errors = (
            self._between(groups, before, delta, self.weight) + np.array(within, np.float64)
        ) / (n * df)
        return Estimate(before, delta, variance, df, *errors, one_sign, np.zeros(len(n)), variance)

    @cached_property
    def null(self) -> Null:
        """A pair is a condition of one against one, so each adds half its difference."""
        d, none = self.differences, np.zeros(len(self.weight))
        variance, step = (d.squares + d.n * d.mean**2) / 4, np.maximum(d.most, -d.least)
        return Null(d.n * d.mean / 2, variance, step, none, none, 2 * d.n, d.n * np.log(2))

    def _strata(self, conditions: Ints, tests: Segments, scale: Floats) -> Strata:
        pairs = Segments(self.before.n[conditions])
        a, b = (take(x, self._pairs, conditions) for x in (self._a, self._b))
        half = np.abs((b - a) * pairs.spread(scale)) / 2
        tests = Segments(tests.total(pairs.total((half > 0).astype(np.int64))))
        half = half[half > 0]
        ones = np.ones(len(half), np.int64)
        return Strata(np.column_stack([-half, half]).ravel(), Segments(2 * ones), ones, tests)


def laid_out(values: ArrayLike, sizes: ArrayLike) -> tuple[Floats, Segments]:
    values, sizes = np.asarray(values, np.float64), np.asarray(sizes, np.int64)
    if (sizes < 1).any() or sizes.sum() != len(values):
        raise InputError("every condition needs a value, and the sizes must add up to the number of values")
    return values, Segments(sizes)
