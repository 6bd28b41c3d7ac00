"""Independent arms: Fisher's exact test, stratified by condition for groups."""

from functools import cached_property

import numpy as np

from rundelta import stats
from rundelta.comparison.counts import Floats, Ints
from rundelta.comparison.methods.method import Interval, Limits, Method, Test, stacked
from rundelta.stats import stratified


class Fisher(Method):
    name = "fisher_bh"
    title = "Fisher's exact test"
    mde_test = "fisher"

    def test(self) -> Test:
        events_a, n_a, events_b, n_b = self.shares
        delta = events_b / n_b - events_a / n_a
        return Test(delta, np.sign(delta), stats.fisher(*self.shares))

    def statistic(self) -> Floats:
        """The odds before over the odds after."""
        events_a, n_a, events_b, n_b = self.shares
        with np.errstate(divide="ignore", invalid="ignore"):
            return events_a * (n_b - events_b) / ((n_a - events_a) * events_b)

    def interval(self, level: float) -> Interval:
        return stats.miettinen_nurminen(*self.shares, level)

    def limits(self, alpha: Floats | float, power: float) -> Limits:
        events_a, n_a, _, n_b = self.shares
        return self._limits_from_share(*stats.fisher_mde(events_a, n_a, n_b, alpha, power))

    @staticmethod
    def p_min(n_a: Ints, n_b: Ints) -> Floats:
        return stats.fisher_p_min(n_a, n_b)

    def pooled_test(self, group: Ints) -> Test:
        events = len(self.counts.events)
        strata = (*self._strata, stacked(group, events))
        delta = stratified.mantel_haenszel(*strata).reshape(events, -1)
        return Test(delta, np.sign(delta), stratified.stratified_fisher(*strata).reshape(events, -1))

    def pooled_interval(self, group: Ints) -> Interval:
        events = len(self.counts.events)
        lo, hi = stratified.stratified_interval(*self._strata, stacked(group, events))
        return lo.reshape(events, -1), hi.reshape(events, -1)

    def pooled_p_min(self, group: Ints) -> Floats:
        return stratified.stratified_p_min(self.shares.n_a, self.shares.n_b, group)

    @cached_property
    def _strata(self) -> tuple[Ints, Ints, Ints, Ints]:
        events_a, n_a, events_b, n_b = (column.ravel() for column in np.broadcast_arrays(*self.shares))
        return events_a, n_a, events_b, n_b
