"""How soon episodes end in an event: the cause-specific log-rank test, stratified by condition for groups."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.base.array_types import Floats, Ints
from rundelta.base.arrays import labelled
from rundelta.measures.measure import Columns, Limits, Scores, Test
from rundelta.measures.rate import Fisher
from rundelta.stats.discrete import Family
from rundelta.stats.groups import Groups
from rundelta.stats.survival import logrank
from rundelta.stats.survival.limits import logrank_mde
from rundelta.summaries.counts import Counts
from rundelta.summaries.study import Study
from rundelta.summaries.times import outcomes_by_condition

_AGAINST = "the direction is how soon the event comes; its incidence at the horizon did not move that way"


class LogRank(Fisher):
    """The change and its interval are those of the incidence, taken as for any independent rates."""

    method = "logrank_bh"
    title = "log-rank test"
    mde_test = "logrank"
    tests_the_change = False
    for_errors = Fisher.method  # an error has no time

    def __init__(self, study: Study, grid: Counts, q: float) -> None:
        super().__init__(study, grid)
        self.events, self.q = tuple(replace(event, unit="time") for event in self.events), q
        self.ranks = logrank.logrank(self.times.a, self.times.b)
        # An event's complement can come at other times, so each has a test of its own.
        self.moves_with, self.same_test_as = np.full(self.ranks.u.shape, -1), np.arange(len(self.events))

    @cached_property
    def effective(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Counts that have each incidence's rate and variance: the real ones, without censoring."""
        a, b = self.incidences
        return a.events, a.size, b.events, b.size

    @cached_property
    def test(self) -> Test:
        return Test(self.values[1] - self.values[0], np.sign(self.ranks.u), self.ranks.p)

    @cached_property
    def scores(self) -> Scores:
        return Scores(self.ranks.u, self.ranks.v, self.ranks.v)

    def nulls(self) -> Family:
        return Family.continuous(self.ranks.u.size)

    def statistic(self) -> Floats:
        return self.ranks.statistic

    def limits(self, alpha: Floats | float, power: float) -> Limits:
        times = self.times
        # Without a horizon, the before run's last ending stands for it.
        is_last = (times.a.ended > 0) & (times.a.at_risk == times.a.ended)
        horizon = self.study.horizons_of(self.counts)[times.condition]
        at_horizon = np.where(np.isfinite(horizon), times.t >= horizon, is_last)
        found = logrank_mde(times.a, self.counts.b.n, at_horizon, float(np.max(alpha)), power)
        return Limits(found.rise, found.fall, found.rise_room, found.fall_room, found.rise_ratio)

    @staticmethod
    def least_p(n_a: Ints, n_b: Ints) -> Floats:
        return logrank.logrank_p_min(n_a, n_b)

    def pooled_test(self, groups: Groups) -> Test:
        scores = logrank.LogRank(groups.total(self.ranks.u), groups.total(self.ranks.v))
        return Test(self.pooled_delta(groups), np.sign(scores.u), scores.p)

    def pooled_p_min(self, groups: Groups) -> Floats:
        n_a, n_b = self.sizes
        return logrank.stratified_logrank_p_min(n_a[groups.member], n_b[groups.member], groups.group)

    def columns(self, direction: Floats) -> Columns:
        against = (direction != 0) & (direction * self.test.delta < 1e-12)
        return super().columns(direction) | {
            "direction_note": labelled([None, _AGAINST], against),
            "mde_basis": labelled(["test", "zero baseline"], self.counts.a.events == 0),
            "competing_shift": self._competing_shift(),
        }

    def _competing_shift(self) -> pl.Series:
        """Per cell, the other outcomes whose share changed, by Fisher's test without adjustment."""
        hashes, a, b = self.counts.conditions["config_hash"], self.counts.a, self.counts.b
        ended = outcomes_by_condition(self.study, self.counts)
        condition = ended["condition"].to_numpy()
        p = stats.fisher(ended["ended_a"], a.n[condition], ended["ended_b"], b.n[condition])
        shifted = ended.filter(p < self.q).group_by("condition").agg(pl.col("outcome").sort())
        every = pl.select(condition=pl.int_range(len(hashes), dtype=pl.UInt32))
        lists = every.join(shifted, "condition", "left", maintain_order="left")["outcome"].fill_null([])
        return pl.concat(lists.list.filter(pl.element() != event.name) for event in self.counts.events)
