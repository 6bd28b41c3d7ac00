"""The mean of a number: labels are permuted within conditions, or signs flipped within pairs."""

from functools import cached_property

import numpy as np

from rundelta.base.array_types import Floats
from rundelta.measures.measure import Columns, Limits, Scores, Test
from rundelta.measures.number import Number
from rundelta.stats import means
from rundelta.stats.groups import Groups
from rundelta.stats.means import Change
from rundelta.summaries.clusters import Totals


class Mean(Number):
    title = "permutation test"

    @cached_property
    def design(self) -> means.Arms | means.Pairs:
        return means.Pairs(self.a.values, *self.b) if self.paired else means.Arms(*self.a, *self.b)

    @cached_property
    def test(self) -> Test:
        return Test(self.design.delta[None], np.sign(self.design.delta)[None], self.design.p()[None])

    @cached_property
    def values(self) -> tuple[Floats, Floats]:
        return self.design.before.mean[None], self.design.after.mean[None]

    @cached_property
    def p_min(self) -> Floats:
        return self.design.p_min()

    @cached_property
    def scores(self) -> Scores:
        null = self.design.null
        return Scores(null.observed[None], self.design.weight / (1 + self.paired), null.variance[None])

    @cached_property
    def by_cluster(self) -> Totals | None:
        return self.numbers.totals(self.a.values, self.b.values)

    def limits(self, alpha: Floats | float, power: float) -> Limits:
        limit, room = self.design.limit(np.max(alpha), power)[None], np.array(np.inf)
        return Limits(limit, limit, room, room)

    def columns(self, direction: Floats) -> Columns:
        return super().columns(direction) | {
            "ci_method": "t" if self.paired else "welch",
            "mde_test": "permutation",
        }

    def pooled_test(self, groups: Groups) -> Test:
        delta = groups.total(self.design.weight * self.design.delta) / groups.total(self.design.weight)
        p = self.design.p(groups, self.design_effect(groups)[0])
        return Test(delta[None], np.sign(delta)[None], p[None])

    def pooled_p_min(self, groups: Groups) -> Floats:
        return self.design.p_min(groups)

    def _pairs(self) -> means.Pairs:
        assert isinstance(self.design, means.Pairs)
        return self.design

    def _joined_by(self, end: Floats, before: Floats, after: Floats) -> Floats:
        return (end * len(self.a.values) + (after - before).sum()) / (len(self.a.values) + len(before))

    def _change(self, groups: Groups | None, level: float) -> Change:
        if groups is None:
            return self.design.change(level)
        return self.design.change(level, groups, self.design_effect(groups)[0])
