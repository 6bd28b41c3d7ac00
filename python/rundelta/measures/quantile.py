"""A quantile of a number. What is tested is the rate of lying above the quantile of both runs pooled."""

from functools import cached_property

import numpy as np

from rundelta import stats
from rundelta.base.array_types import Bools, Floats
from rundelta.measures.measure import Columns, Limits, Scores, Test
from rundelta.measures.number import Number
from rundelta.stats import means, stratified
from rundelta.stats.discrete import Family
from rundelta.stats.groups import Groups
from rundelta.stats.means import Change
from rundelta.stats.quantiles import Quantiles
from rundelta.summaries.clusters import Totals
from rundelta.summaries.events import Event
from rundelta.summaries.numbers import Numbers


class Quantile(Number):
    title = "exact test of the share above the pooled quantile"
    totals_in_units = False

    def __init__(
        self, event: Event, numbers: Numbers, compared: Bools, keys_recur: bool, share: float
    ) -> None:
        super().__init__(event, numbers, compared, keys_recur)
        self.share, self.quantiles = share, Quantiles(*self.a, *self.b, share, paired=self.paired)
        # A few huge values would give a median a margin many times itself.
        self.scale = min(self.scale, float(np.quantile(np.abs(self.a.values), max(share, 0.5))) or np.inf)

    @cached_property
    def values(self) -> tuple[Floats, Floats]:
        return self.change().before[None], self.change().after[None]

    @cached_property
    def test(self) -> Test:
        (a, b, both), (before, after), (n_a, n_b) = self.quantiles.above(), self.values, self.sizes
        p = stats.fisher(a, n_a, b, n_b) if both is None else stats.mcnemar(a - both, b - both)
        return Test(after - before, np.sign(b / n_b - a / n_a)[None], p[None])

    @cached_property
    def p_min(self) -> Floats:
        return self.quantiles.p_min()

    def nulls(self) -> Family:
        (a, b, both), (n_a, n_b) = self.quantiles.above(), self.sizes
        return Family.fisher(a, n_a, b, n_b) if both is None else Family.mcnemar(a + b - 2 * both)

    @cached_property
    def scores(self) -> Scores:
        """A set of conditions has a quantile of its own, so each condition's stands in for it."""
        (a, b, both), (n_a, n_b) = self.quantiles.above(), self.sizes
        weight, pooled = n_a * n_b / (n_a + n_b), (a + b) / (n_a + n_b)
        variance = weight * pooled * (1 - pooled) if both is None else (a + b - 2 * both) / 4
        return Scores((weight * (b / n_b - a / n_a))[None], weight, variance[None])

    @cached_property
    def by_cluster(self) -> Totals | None:
        if self.numbers.slots.cluster is None:
            return None
        a, b = self.quantiles.episodes_above()
        return self.numbers.totals(a.astype(np.float64), b.astype(np.float64))

    def limits(self, alpha: Floats | float, power: float) -> Limits:
        rise, fall = self.quantiles.limits(float(np.max(alpha)), power)
        return Limits(rise[None], fall[None], np.array(np.inf), np.array(np.inf))

    def columns(self, direction: Floats) -> Columns:
        test = "mcnemar" if self.paired else "fisher"
        return super().columns(direction) | {"ci_method": "order statistics", "mde_test": test}

    def pooled_test(self, groups: Groups) -> Test:
        (a, b, both), (before, after) = self.quantiles.above(groups), self.pooled_values(groups)
        n_a, n_b = (n[groups.member] for n in self.sizes)
        if both is None:
            p = stratified.stratified_fisher(a, n_a, b, n_b, groups.group)
        else:
            effect = self.design_effect(groups)[0]
            p = stats.mcnemar(*(np.bincount(groups.group, only - both) / effect for only in (a, b)))
        return Test(
            after - before, np.sign(stratified.mantel_haenszel(a, n_a, b, n_b, groups.group))[None], p[None]
        )

    def pooled_p_min(self, groups: Groups) -> Floats:
        if self.paired:
            return stats.mcnemar_p_min(groups.total(self.a.sizes))
        n_a, n_b = self.sizes
        return stratified.stratified_p_min(n_a[groups.member], n_b[groups.member], groups.group)

    def _pairs(self) -> means.Pairs:
        return means.Pairs(*self.quantiles.episodes_above(), self.a.sizes)

    def _joined_by(self, end: Floats, before: Floats, after: Floats) -> Floats:
        a, b = (
            np.quantile(np.concatenate([own, more]), self.share) - np.quantile(own, self.share)
            for own, more in ((self.a.values, before), (self.b.values, after))
        )
        return end + b - a

    def _change(self, groups: Groups | None, level: float) -> Change:
        if groups is None:
            return self.quantiles.change(level)
        return self.quantiles.change(level, groups, self.design_effect(groups)[0])
