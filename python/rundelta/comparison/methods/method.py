"""What every method provides."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import polars as pl

from rundelta.comparison.counting.times import LifeTable, life_table
from rundelta.comparison.counts import Counts, Floats, Ints
from rundelta.comparison.events import ERRORED
from rundelta.comparison.study import Study
from rundelta.stats.arrays.segments import group_sums
from rundelta.stats.survival import Incidence, incidence

Interval = tuple[Floats, Floats]


class Shares(NamedTuple):
    """The episodes that shares are taken over."""

    events_a: Ints
    n_a: Ints
    events_b: Ints
    n_b: Ints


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


class Method(ABC):
    """A `group` numbers each condition's group from 0, and uses every number."""

    name: ClassVar[str]
    title: ClassVar[str]
    mde_test: ClassVar[str]
    ci_method: ClassVar[str]
    ci_basis: ClassVar[str]
    about_time: ClassVar[bool] = False  # otherwise two events that are each other's complement are one test

    def __init__(self, study: Study, counts: Counts) -> None:
        self.study, self.counts = study, counts

    @cached_property
    def shares(self) -> Shares:
        a, b = self.counts.a, self.counts.b
        return Shares(a.events, a.n, b.events, b.n)

    @cached_property
    def times(self) -> LifeTable:
        return life_table(self.study, self.counts.conditions["config_hash"], self.counts.events)

    @cached_property
    def incidences(self) -> tuple[Incidence, Incidence]:
        return incidence(self.times.a), incidence(self.times.b)

    @cached_property
    def rates(self) -> tuple[Floats, Floats]:
        """The chance of ending in the event by the horizon, which without censoring is its share."""
        a, b = self.counts.a, self.counts.b
        if self.study.censored and ERRORED not in self.counts.events:
            return self.incidences[0].rate, self.incidences[1].rate
        return a.events / a.n, b.events / b.n

    @property
    def effective(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Events and sizes, before and after, that have the rates and variances behind `delta`."""
        return self.shares

    def pooled_rate(self, group: Ints) -> Floats:
        """The before run's rate, with the conditions weighted as in the pooled change."""
        events_a, n_a, _, n_b = np.broadcast_arrays(*self.effective)
        weight = n_b / np.maximum(n_a + n_b, 1)
        total = group_sums(group, n_a * weight)
        return np.divide(
            group_sums(group, events_a * weight), total, out=np.full(total.shape, np.nan), where=total > 0
        )

    def design_effect(self, group: Ints) -> Floats:
        """Per event and group, how much dependence between conditions inflates the variance."""
        return np.ones((len(self.counts.events), group.max() + 1))

    def own_columns(self, direction: Floats) -> dict[str, pl.Series]:
        """The columns of `cells` that only this method fills, given the signs of the flags."""
        return {}

    @abstractmethod
    def test(self) -> Test: ...

    @abstractmethod
    def statistic(self) -> Floats: ...

    @abstractmethod
    def interval(self, level: float) -> Interval: ...

    @abstractmethod
    def limits(self, alpha: Floats | float, power: float) -> Limits: ...

    @staticmethod
    @abstractmethod
    def p_min(n_a: Ints, n_b: Ints) -> Floats:
        """The least p that arms of these sizes can give."""

    @abstractmethod
    def pooled_test(self, group: Ints) -> Test: ...

    @abstractmethod
    def pooled_interval(self, group: Ints) -> Interval:
        """At 95%."""

    @abstractmethod
    def pooled_p_min(self, group: Ints) -> Floats: ...

    def _limits_from_share(self, rise: Floats, fall: Floats) -> Limits:
        share = self.shares.events_a / np.maximum(self.shares.n_a, 1)
        return Limits(rise, fall, 1 - share, share)


def stacked(group: Ints, events: int) -> Ints:
    """Group numbers for every cell, event by event."""
    return (group + (group.max() + 1) * np.arange(events)[:, None]).ravel()
