"""Time to event: the cause-specific log-rank test, stratified by condition for groups."""

from functools import cached_property

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.comparison.columns import labelled
from rundelta.comparison.counting.times import outcomes_by_condition
from rundelta.comparison.counts import Counts, Floats, Ints
from rundelta.comparison.methods.independent import Independent
from rundelta.comparison.methods.method import Limits, Test, stacked
from rundelta.comparison.study import Study
from rundelta.stats.survival import logrank
from rundelta.stats.survival.limits import logrank_mde

_AGAINST = "the direction is how soon the event comes; its incidence at the horizon did not move that way"


class LogRank(Independent):
    name = "logrank_bh"
    title = "log-rank test"
    mde_test = "logrank"
    about_time = True

    def __init__(self, study: Study, counts: Counts, q: float) -> None:
        super().__init__(study, counts)
        self.q = q
        self.scores = logrank.logrank(self.times.a, self.times.b)

    @cached_property
    def effective(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Counts that have each incidence's rate and variance: the real ones, without censoring."""
        a, b = self.incidences
        return a.events, a.size, b.events, b.size

    def test(self) -> Test:
        return Test(self.rates[1] - self.rates[0], np.sign(self.scores.u), self.scores.p)

    def statistic(self) -> Floats:
        return self.scores.statistic

    def limits(self, alpha: Floats | float, power: float) -> Limits:
        times = self.times
        # Without a horizon, the before run's last ending stands for it.
        is_last = (times.a.ended > 0) & (times.a.at_risk == times.a.ended)
        horizon = self.study.horizons_of(self.counts)[times.condition]
        at_horizon = np.where(np.isfinite(horizon), times.t >= horizon, is_last)
        found = logrank_mde(times.a, self.counts.b.n, at_horizon, float(np.max(alpha)), power)
        return Limits(found.rise, found.fall, found.rise_room, found.fall_room, found.rise_ratio)

    @staticmethod
    def p_min(n_a: Ints, n_b: Ints) -> Floats:
        return logrank.logrank_p_min(n_a, n_b)

    def pooled_test(self, group: Ints) -> Test:
        delta = self.pooled_delta(group)
        scores = self.scores.stratified(stacked(group, len(delta)))
        return Test(delta, np.sign(scores.u).reshape(delta.shape), scores.p.reshape(delta.shape))

    def pooled_p_min(self, group: Ints) -> Floats:
        return logrank.stratified_logrank_p_min(self.counts.a.n, self.counts.b.n, group)

    def own_columns(self, direction: Floats) -> dict[str, pl.Series]:
        against = (direction != 0) & (direction * self.test().delta < 1e-12)
        return {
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
