"""What every kind of measure provides."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.stats.discrete import Family
from rundelta.stats.groups import Groups
from rundelta.summaries.clusters import Totals
from rundelta.summaries.events import Event

LEVEL = 0.95  # of overall and slice intervals, and of a run's own

Interval = tuple[Floats, Floats]
Columns = dict[str, np.ndarray | pl.Series | str | float]


class Test(NamedTuple):
    """Per event, and per condition or group of conditions."""

    delta: Floats
    sign: Floats  # of the change that p speaks for
    p: Floats


class Limits(NamedTuple):
    """Per cell, the least change that would be flagged (NaN for none), and the most there is room for."""

    rise: Floats
    fall: Floats
    rise_room: Floats
    fall_room: Floats
    rise_ratio: Floats | float = np.nan  # the hazard ratio behind `rise`


class Scores(NamedTuple):
    """Per cell, terms that add over any set of conditions: its change is about `total` over `weight`."""

    total: Floats
    weight: Floats
    variance: Floats  # of `total`, with nothing changed


class Measure(ABC):
    """Some events, tested in the same way. Arrays have the shape (events, conditions) or (events, groups).

    Its conditions are those that it `covers` among the compared ones, and groups are of those.
    """

    title: str
    paired: bool = False
    tests_the_change: ClassVar[bool] = True  # otherwise p and the interval answer different questions

    events: tuple[Event, ...]
    covers: Bools
    sizes: tuple[Ints, Ints]  # per condition, the episodes that the tests use
    scale: float = 1.0  # what default margins and thresholds are shares of
    most_change: ClassVar[float] = np.inf
    blanks: tuple[int, int, int, int] | None = None  # as `Numbers.blanks`, for a column that may have some
    blanks_p: float = 1.0  # as `Numbers.blanks_p`
    totals_in_units: ClassVar[bool] = True  # whether `by_cluster` adds up what the change is in

    @property
    @abstractmethod
    def test(self) -> Test: ...

    @property
    @abstractmethod
    def values(self) -> tuple[Floats, Floats]:
        """Before and after."""

    @property
    @abstractmethod
    def p_min(self) -> Floats:
        """Per condition, the least p that its arm sizes allow."""

    @property
    @abstractmethod
    def scores(self) -> Scores: ...

    @property
    @abstractmethod
    def by_cluster(self) -> Totals | None: ...

    @abstractmethod
    def interval(self, level: float) -> Interval: ...

    @abstractmethod
    def limits(self, alpha: Floats | float, power: float) -> Limits: ...

    @abstractmethod
    def columns(self, direction: Floats) -> Columns:
        """The columns of `cells` that depend on the kind, given the signs of the flags."""

    @abstractmethod
    def pooled_test(self, groups: Groups) -> Test: ...

    @abstractmethod
    def pooled_values(self, groups: Groups) -> tuple[Floats, Floats]:
        """Before and after, so that their difference is the change even where the arms' mixes differ."""

    @abstractmethod
    def pooled_p_min(self, groups: Groups) -> Floats: ...

    @abstractmethod
    def pooled_interval(self, groups: Groups, level: float) -> Interval: ...

    @abstractmethod
    def pooled_relative(self, groups: Groups, level: float, interval: Interval) -> Interval:
        """Of the change over the value before, given the change's own `interval`; NaN where that could be zero."""

    @abstractmethod
    def worst_case(self, lo: Floats, hi: Floats) -> Interval:
        """The overall interval, had the conditions that it could not use gone as far as they can."""

    def nulls(self) -> Family:
        """How its cells' p-values fall with nothing changed."""
        return Family.continuous(self.test.p.size)

    def pooled_events(self, groups: Groups) -> tuple[Floats, Floats]:
        """How many episodes ended in each event, before and after, where that is what is measured."""
        return (blank := np.full((len(self.events), groups.size), np.nan)), blank

    def design_effect(self, groups: Groups) -> Floats:
        """How much dependence between conditions inflates the variance."""
        return np.ones((len(self.events), groups.size))

    @cached_property
    def moves_with(self) -> Ints:
        """Per cell, the event that is its complement and so has the same test, else -1."""
        return np.full(self.test.p.shape, -1)

    @cached_property
    def same_test_as(self) -> Ints:
        """Per event, the first event that has the same test over the whole grid."""
        return np.arange(len(self.events))
