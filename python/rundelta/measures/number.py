"""What the measures of a numeric column share."""

from abc import abstractmethod

import numpy as np

from rundelta.base.array_types import Bools, Floats
from rundelta.measures.measure import Columns, Interval, Measure
from rundelta.stats.groups import Groups
from rundelta.stats.means import Change, Pairs
from rundelta.summaries.events import Event
from rundelta.summaries.numbers import Numbers


class Number(Measure):
    """`compared` marks the compared conditions among all. With `keys_recur`, a pair's key may serve several."""

    def __init__(self, event: Event, numbers: Numbers, compared: Bools, keys_recur: bool) -> None:
        self.events, self.numbers, self.keys_recur = (event,), numbers, keys_recur and numbers.paired
        self.a, self.b = numbers.arms
        self.covers, self.sizes = numbers.covered[compared], (self.a.sizes, self.b.sizes)
        self.paired, self.blanks, self.blanks_p = numbers.paired, numbers.blanks, numbers.blanks_p
        self.scale = _size(self.a.values) or _size(self.b.values) or 1.0
        self._effects: dict[Groups, Floats] = {}
        self._changes: dict[tuple[Groups | None, float], Change] = {}

    @abstractmethod
    def _change(self, groups: Groups | None, level: float) -> Change: ...

    def change(self, groups: Groups | None = None, level: float = 0.95) -> Change:
        if (groups, level) not in self._changes:
            self._changes[groups, level] = self._change(groups, level)
        return self._changes[groups, level]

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

    def design_effect(self, groups: Groups) -> Floats:
        if not self.keys_recur:
            return super().design_effect(groups)
        if groups not in self._effects:
            self._effects[groups] = self._pairs().design_effect(self.numbers.keys, groups)[None]
        return self._effects[groups]

    @abstractmethod
    def _pairs(self) -> Pairs:
        """The paired values whose dependence the tests must allow for."""

    def worst_case(self, lo: Floats, hi: Floats) -> Interval:
        """A number has no bound. They go to the extremes that either run has shown, and by `scale` at least."""
        if not len(unused := self.numbers.unused):
            return lo, hi
        seen = self.a.values, self.b.values, unused
        least = np.minimum(min(x.min() for x in seen), unused - self.scale)
        most = np.maximum(max(x.max() for x in seen), unused + self.scale)
        return self._joined_by(lo, unused, least), self._joined_by(hi, unused, most)

    @abstractmethod
    def _joined_by(self, end: Floats, before: Floats, after: Floats) -> Floats:
        """An end of the overall interval, with these further values."""


def _size(values: Floats) -> float:
    return float(values.mean() if values.min() >= 0 else np.abs(values).mean())
