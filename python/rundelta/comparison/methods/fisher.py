"""Independent arms: Fisher's exact test, stratified by condition for groups."""

import numpy as np

from rundelta import stats
from rundelta.comparison.counts import Floats, Ints
from rundelta.comparison.methods.independent import Independent
from rundelta.comparison.methods.method import Limits, Test
from rundelta.stats import stratified


class Fisher(Independent):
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

    def limits(self, alpha: Floats | float, power: float) -> Limits:
        events_a, n_a, _, n_b = self.shares
        return self._limits_from_share(*stats.fisher_mde(events_a, n_a, n_b, alpha, power))

    @staticmethod
    def p_min(n_a: Ints, n_b: Ints) -> Floats:
        return stats.fisher_p_min(n_a, n_b)

    def pooled_test(self, group: Ints) -> Test:
        delta, p = self.pooled_delta(group), stratified.stratified_fisher(*self.strata(group))
        return Test(delta, np.sign(delta), p.reshape(delta.shape))

    def pooled_p_min(self, group: Ints) -> Floats:
        return stratified.stratified_p_min(self.shares.n_a, self.shares.n_b, group)
