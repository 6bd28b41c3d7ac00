"""Matched pairs: McNemar's exact test, on summed discordant pairs for groups."""

from functools import cached_property

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.comparison.columns import numbers
from rundelta.comparison.counts import Counts, Floats, Ints
from rundelta.comparison.methods.method import Interval, Limits, Method, Shares, Test
from rundelta.comparison.pairing import Pairs
from rundelta.comparison.study import Study
from rundelta.stats.arrays.segments import group_sums


class McNemar(Method):
    name = "mcnemar_bh"
    title = "McNemar's exact test"
    mde_test = "mcnemar"
    ci_method = "tango"
    ci_basis = "score_rd_paired"

    def __init__(self, study: Study, counts: Counts, pairs: Pairs) -> None:
        super().__init__(study, counts)
        self.pairs = pairs
        self._effects: dict[bytes, Floats] = {}

    @cached_property
    def shares(self) -> Shares:
        return Shares(self.pairs.events_a, self.pairs.n, self.pairs.events_b, self.pairs.n)

    def own_columns(self, direction: Floats) -> dict[str, pl.Series]:
        return numbers(direction.shape, pairs=self.pairs.n, n10=self.pairs.n10, n01=self.pairs.n01)

    def test(self) -> Test:
        return _test(self.pairs.n10, self.pairs.n01, self.pairs.n)

    def statistic(self) -> Floats:
        return (self.pairs.n10 - self.pairs.n01).astype(np.float64)

    def interval(self, level: float) -> Interval:
        return stats.tango(self.pairs.n10, self.pairs.n01, self.pairs.n, level)

    def limits(self, alpha: Floats | float, power: float) -> Limits:
        return self._limits_from_share(*stats.mcnemar_mde(self.pairs.events_a, self.pairs.n, alpha, power))

    @staticmethod
    def p_min(n_a: Ints, n_b: Ints) -> Floats:
        return stats.mcnemar_p_min(np.minimum(n_a, n_b))

    def pooled_test(self, group: Ints) -> Test:
        return _test(*self._sums(group))

    def pooled_interval(self, group: Ints) -> Interval:
        return stats.tango(*self._sums(group))

    def pooled_p_min(self, group: Ints) -> Floats:
        return stats.mcnemar_p_min(np.bincount(group, self.pairs.n))

    def design_effect(self, group: Ints) -> Floats:
        # A derived seed is a condition's own; the user's key may be one scene or case in many.
        if not (self.study.pair_by and self.pairs.masks):
            return super().design_effect(group)
        if (key := group.tobytes()) not in self._effects:
            self._effects[key] = self.pairs.masks.design_effect(group)
        return self._effects[key]

    def _sums(self, group: Ints) -> tuple[Floats, Floats, Floats]:
        effect = self.design_effect(group)
        n10, n01 = group_sums(group, self.pairs.n10), group_sums(group, self.pairs.n01)
        return n10 / effect, n01 / effect, np.bincount(group, self.pairs.n) / effect


def _test(n10: Ints | Floats, n01: Ints | Floats, pairs: Ints | Floats) -> Test:
    delta = np.divide(n01 - n10, pairs, out=np.zeros(n10.shape), where=pairs > 0)
    return Test(delta, np.sign(delta), stats.mcnemar(n10, n01))
