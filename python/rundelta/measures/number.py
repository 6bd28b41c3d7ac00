"""What the measures of a numeric column share."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from rundelta.measures.measure import Columns, Interval, Measure
from rundelta.stats import means, quantiles
from rundelta.stats.groups import Groups
from rundelta.summaries.counts import Bools, Floats
from rundelta.summaries.events import Event
from rundelta.summaries.numbers import Numbers

Change = means.Change | quantiles.Change


class Number(Measure):
    """`compared` marks the compared conditions among all. With `keys_recur`, a pair's key may serve several."""

    def __init__(self, event: Event, numbers: Numbers, compared: Bools, keys_recur: bool) -> None:
        self.events, self.numbers, self.keys_recur = (event,), numbers, keys_recur and numbers.paired
        self.a, self.b = numbers.arms
        self.covers, self.sizes = numbers.covered[compared], (self.a.sizes, self.b.sizes)
        self.paired, self.blanks = numbers.paired, numbers.blanks
        self.scale = float(np.abs(self.a.values).mean() or np.abs(self.b.values).mean() or 1)
        self._changes: dict[tuple[Groups | None, float], Change] = {}

    @abstractmethod
    def _change(self, groups: Groups | None, level: float) -> Change: ...

    def change(self, groups: Groups | None = None, level: float = 0.95) -> Change:
        if (groups, level) not in self._changes:
            self._changes[groups, level] = self._change(groups, level)
        return self._changes[groups, level]

    @cached_property
    def values(self) -> tuple[Floats, Floats]:
        return self.change().before[None], self.change().after[None]

    def interval(self, level: float) -> Interval:
        return (found := self.change(None, level)).lo[None], found.hi[None]

    def columns(self, direction: Floats) -> Columns:
        pairs: Columns = {"pairs": self.a.sizes} if self.paired else {}
        return {"n_a": self.a.sizes, "n_b": self.b.sizes, "mde_basis": "test", **pairs}

    def pooled_values(self, groups: Groups) -> tuple[Floats, Floats]:
        return self.change(groups).before[None], self.change(groups).after[None]

    def pooled_interval(self, groups: Groups, level: float) -> Interval:
        return (found := self.change(groups, level)).lo[None], found.hi[None]

    def pooled_relative(self, groups: Groups, level: float, interval: Interval) -> Interval:
        return (found := self.change(groups, level)).relative_lo[None], found.relative_hi[None]

    def worst_case(self, lo: Floats, hi: Floats) -> Interval:
        """As far as they can is taken as the extremes that either run has shown."""
        numbers = self.numbers
        if numbers.covered.all():
            return lo, hi
        unused = numbers.a[numbers.present[0] & ~numbers.covered[numbers.condition]]
        seen, compared = np.concatenate([self.a.values, self.b.values, unused]), len(self.a.values)
        total = compared + len(unused)
        return (lo * compared + (seen.min() - unused).sum()) / total, (
            hi * compared + (seen.max() - unused).sum()
        ) / total
