"""How often episodes end in an event: Fisher's exact test for independent arms, and McNemar's for pairs."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from rundelta import stats
from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.base.arrays import labelled
from rundelta.measures.measure import Columns, Interval, Limits, Measure, Scores, Test
from rundelta.stats import stratified
from rundelta.stats.discrete import Family
from rundelta.stats.groups import Groups
from rundelta.stats.relative import relative_interval
from rundelta.stats.survival import Incidence, incidence
from rundelta.summaries.clusters import Totals, outcome_totals
from rundelta.summaries.counts import Counts
from rundelta.summaries.pairs import Pairs
from rundelta.summaries.study import Study
from rundelta.summaries.times import LifeTable, life_table


class Shares(NamedTuple):
    """The episodes that shares are taken over."""

    events_a: Ints
    n_a: Ints
    events_b: Ints
    n_b: Ints


class Rate(Measure):
    """`grid` also has the conditions that are not compared."""

    method: ClassVar[str]
    mde_test: ClassVar[str]
    ci_method: ClassVar[str]
    ci_basis: ClassVar[str]
    most_change = 1.0

    def __init__(self, study: Study, grid: Counts) -> None:
        self.study, self.grid, self.counts = study, grid, grid.only(grid.comparable)
        self.events, self.sizes = grid.events, (self.shares.n_a, self.shares.n_b)
        self.covers = np.ones(self.counts.conditions.height, np.bool_)

    @cached_property
    def by_cluster(self) -> Totals | None:
        return outcome_totals(self.study, self.counts) if self.study.cluster else None

    @property
    def for_errors(self) -> str:
        """The method that can take errored episodes as failures."""
        return self.method

    @cached_property
    def shares(self) -> Shares:
        a, b = self.counts.a, self.counts.b
        return Shares(a.events, a.n, b.events, b.n)

    @cached_property
    def times(self) -> LifeTable:
        return life_table(self.study, self.counts.conditions["config_hash"], self.events)

    @cached_property
    def incidences(self) -> tuple[Incidence, Incidence]:
        return incidence(self.times.a), incidence(self.times.b)

    @cached_property
    def values(self) -> tuple[Floats, Floats]:
        """The chance of ending in the event by the horizon, which without censoring is its share."""
        a, b = self.counts.a, self.counts.b
        if self.study.censored and not self.counts.errors_fail and all(event.labels for event in self.events):
            return self.incidences[0].rate, self.incidences[1].rate
        return a.events / a.n, b.events / b.n

    @property
    def effective(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Events and sizes, before and after, that have the rates and variances behind `delta`."""
        return self.shares

    @cached_property
    def p_min(self) -> Floats:
        return self.least_p(*self.sizes)

    @staticmethod
    @abstractmethod
    def least_p(n_a: Ints, n_b: Ints) -> Floats: ...

    @abstractmethod
    def statistic(self) -> Floats: ...

    def columns(self, direction: Floats) -> Columns:
        a, b, shares, stat = self.counts.a, self.counts.b, self.shares, self.statistic()
        columns: Columns = {
            **{"n_a": a.n, "n_b": b.n, "events_a": a.events, "events_b": b.events},
            "stat": np.where(np.isinf(stat), np.nan, stat),
            "stat_note": labelled([None, "the odds ratio is infinite"], np.isinf(stat)),
            **{"ci_method": self.ci_method, "mde_test": self.mde_test, "mde_basis": "test"},
        }
        for side, arm, rate, (events, n) in zip(
            "ab", (a, b), self.values, (shares[:2], shares[2:]), strict=True
        ):
            absent, name, (lo, hi) = np.where(n > 0, 0, np.nan), f"share_{side}", stats.wilson(events, n)
            columns |= {name: events / (n + absent), f"{name}_lo": lo + absent, f"{name}_hi": hi + absent}
            columns |= {f"rate_{side}": rate, f"{name}_differs": np.abs(rate - arm.events / arm.n) > 1e-12}
        return columns

    @abstractmethod
    def pooled_delta(self, groups: Groups) -> Floats: ...

    def pooled_values(self, groups: Groups) -> tuple[Floats, Floats]:
        events_a, n_a, _, n_b = np.broadcast_arrays(*self.effective)
        weight = n_b / np.maximum(n_a + n_b, 1)
        total = groups.total(n_a * weight)
        before = groups.total(events_a * weight) / np.where(total > 0, total, np.nan)
        return before, np.clip(before + self.pooled_delta(groups), 0, 1)

    def pooled_relative(self, groups: Groups, level: float, interval: Interval) -> Interval:
        (before, after), (n_a, n_b) = self.pooled_values(groups), map(groups.total, self.sizes)
        return relative_interval(before, n_a, after, n_b, *interval, level)

    def pooled_events(self, groups: Groups) -> tuple[Floats, Floats]:
        return groups.total(self.shares.events_a), groups.total(self.shares.events_b)

    @property
    def tested(self) -> Bools:
        """Per condition of the grid, whether the test has any episodes of it: in both runs, or in pairs."""
        used = self.grid.comparable.copy()
        used[used] = self.sizes[0] > 0
        return used

    def worst_case(self, lo: Floats, hi: Floats) -> Interval:
        before, used = self.grid.a, self.tested
        compared, missing, had = before.n[used].sum(), before.n[~used].sum(), before.events[:, ~used].sum(1)
        total = compared + missing
        return (lo * compared - had) / total, (hi * compared + missing - had) / total

    @cached_property
    def moves_with(self) -> Ints:
        return self.counts.complement

    @cached_property
    def same_test_as(self) -> Ints:
        first, occurring = np.arange(len(self.events)), np.flatnonzero(self.counts.occurring)
        exhaustive = all(arm.events.sum() == arm.n.sum() for arm in (self.counts.a, self.counts.b))
        if len(occurring) == 2 and exhaustive:
            first[occurring[1]] = occurring[0]
        return first

    def _limits_from_share(self, rise: Floats, fall: Floats) -> Limits:
        share = self.shares.events_a / np.maximum(self.shares.n_a, 1)
        return Limits(rise, fall, 1 - share, share)


class Fisher(Rate):
    """Stratified by condition for groups."""

    method = "fisher_bh"
    title = "Fisher's exact test"
    mde_test = "fisher"
    ci_method = "miettinen-nurminen"
    ci_basis = "score_rd"

    @cached_property
    def test(self) -> Test:
        events_a, n_a, events_b, n_b = self.shares
        delta = events_b / n_b - events_a / n_a
        return Test(delta, np.sign(delta), stats.fisher(*self.shares))

    @cached_property
    def scores(self) -> Scores:
        events_a, n_a, events_b, n_b = self.shares
        n, weight = n_a + n_b, n_a * n_b / (n_a + n_b)
        pooled = (events_a + events_b) / n
        return Scores(weight * self.test.delta, weight, weight * pooled * (1 - pooled) * n / (n - 1))

    def nulls(self) -> Family:
        return Family.fisher(*self.shares)

    def statistic(self) -> Floats:
        """The odds before over the odds after."""
        events_a, n_a, events_b, n_b = self.shares
        with np.errstate(divide="ignore", invalid="ignore"):
            return events_a * (n_b - events_b) / ((n_a - events_a) * events_b)

    def interval(self, level: float) -> Interval:
        return stats.miettinen_nurminen(*self.effective, level)

    def limits(self, alpha: Floats | float, power: float) -> Limits:
        events_a, n_a, _, n_b = self.shares
        return self._limits_from_share(*stats.fisher_mde(events_a, n_a, n_b, alpha, power))

    @staticmethod
    def least_p(n_a: Ints, n_b: Ints) -> Floats:
        return stats.fisher_p_min(n_a, n_b)

    @cached_property
    def _terms(self) -> tuple[Floats, Floats]:
        return stratified.mantel_haenszel_terms(*self.effective)

    def pooled_delta(self, groups: Groups) -> Floats:
        change, weight = map(groups.total, self._terms)
        return change / weight

    def pooled_test(self, groups: Groups) -> Test:
        delta, p = self.pooled_delta(groups), stratified.stratified_fisher(*self._strata(groups))
        return Test(delta, np.sign(delta), p.reshape(delta.shape))

    def pooled_interval(self, groups: Groups, level: float) -> Interval:
        lo, hi = stratified.stratified_score_interval(*self._strata(groups), level)
        return lo.reshape(-1, groups.size), hi.reshape(-1, groups.size)

    def pooled_p_min(self, groups: Groups) -> Floats:
        n_a, n_b = self.sizes
        return stratified.stratified_p_min(n_a[groups.member], n_b[groups.member], groups.group)

    def _strata(self, groups: Groups) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Ints]:
        """The table and the group of each entry of every event, laid flat."""
        tables = np.broadcast_arrays(*(column.take(groups.in_order, axis=-1) for column in self.effective))
        events_a, n_a, events_b, n_b = (column.ravel() for column in tables)
        sizes = np.tile(groups.sizes, len(self.events))
        return events_a, n_a, events_b, n_b, np.repeat(np.arange(len(sizes)), sizes)


class McNemar(Rate):
    """On summed discordant pairs for groups."""

    method = "mcnemar_bh"
    title = "McNemar's exact test"
    mde_test = "mcnemar"
    ci_method = "tango"
    ci_basis = "score_rd_paired"
    paired = True

    def __init__(self, study: Study, grid: Counts) -> None:
        super().__init__(study, grid)
        self._effects: dict[Groups, Floats] = {}

    @cached_property
    def pairs(self) -> Pairs:
        assert self.counts.pairs is not None, "only runs that pair are tested so"
        return self.counts.pairs

    @cached_property
    def shares(self) -> Shares:
        return Shares(self.pairs.events_a, self.pairs.n, self.pairs.events_b, self.pairs.n)

    @cached_property
    def test(self) -> Test:
        return _mcnemar(self.pairs.n10, self.pairs.n01, self.pairs.n)

    @cached_property
    def scores(self) -> Scores:
        n10, n01 = self.pairs.n10 * 1.0, self.pairs.n01 * 1.0
        return Scores(n01 - n10, self.pairs.n.astype(np.float64), n01 + n10)

    def nulls(self) -> Family:
        return Family.mcnemar(self.pairs.n10 + self.pairs.n01)

    def statistic(self) -> Floats:
        return (self.pairs.n10 - self.pairs.n01).astype(np.float64)

    def interval(self, level: float) -> Interval:
        return stats.tango(self.pairs.n10, self.pairs.n01, self.pairs.n, level)

    def limits(self, alpha: Floats | float, power: float) -> Limits:
        return self._limits_from_share(*stats.mcnemar_mde(self.pairs.events_a, self.pairs.n, alpha, power))

    @staticmethod
    def least_p(n_a: Ints, n_b: Ints) -> Floats:
        return stats.mcnemar_p_min(np.minimum(n_a, n_b))

    def columns(self, direction: Floats) -> Columns:
        return super().columns(direction) | {
            "pairs": self.pairs.n,
            "n10": self.pairs.n10,
            "n01": self.pairs.n01,
        }

    def pooled_delta(self, groups: Groups) -> Floats:
        return _paired_change(*self._sums(groups))

    def pooled_test(self, groups: Groups) -> Test:
        return _mcnemar(*self._sums(groups))

    def pooled_interval(self, groups: Groups, level: float) -> Interval:
        return stats.tango(*self._sums(groups), level)

    def pooled_p_min(self, groups: Groups) -> Floats:
        return stats.mcnemar_p_min(groups.total(self.pairs.n))

    def design_effect(self, groups: Groups) -> Floats:
        # A derived seed is a condition's own; the user's key may be one scene or case in many.
        if not (self.study.pair_by and self.pairs.masks):
            return super().design_effect(groups)
        if groups not in self._effects:
            self._effects[groups] = self.pairs.masks.design_effect(groups)
        return self._effects[groups]

    def _sums(self, groups: Groups) -> tuple[Floats, Floats, Floats]:
        effect, pairs = self.design_effect(groups), self.pairs
        return (
            groups.total(pairs.n10) / effect,
            groups.total(pairs.n01) / effect,
            groups.total(pairs.n) / effect,
        )


def _mcnemar(n10: Ints | Floats, n01: Ints | Floats, pairs: Ints | Floats) -> Test:
    delta = _paired_change(n10, n01, pairs)
    return Test(delta, np.sign(delta), stats.mcnemar(n10, n01))


def _paired_change(n10: Ints | Floats, n01: Ints | Floats, pairs: Ints | Floats) -> Floats:
    return np.divide(n01 - n10, pairs, out=np.zeros(n10.shape), where=pairs > 0)
