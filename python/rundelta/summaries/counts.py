"""Two runs reduced to counts. Per-condition arrays have the shape (conditions,) or (events, conditions)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from rundelta.base.array_types import Bools, Ints
from rundelta.summaries.events import ERRORED, Event
from rundelta.summaries.pairs import Pairs


class Arm(NamedTuple):
    """One run's side."""

    rows: Ints  # every episode
    errored: Ints
    n: Ints  # the episodes that rates are taken over
    events: Ints


@dataclass(frozen=True)
class Counts:
    conditions: pl.DataFrame  # config_hash and config, in order of hash
    events: tuple[Event, ...]
    a: Arm
    b: Arm
    pairs: Pairs | None = None  # when the runs share their seeds
    errors_fail: bool = False  # errored episodes are in n

    @cached_property
    def comparable(self) -> Bools:
        return (self.a.n > 0) & (self.b.n > 0)

    @property
    def paired(self) -> bool:
        return self.pairs is not None and bool(self.pairs.n.any())

    @property
    def lacking(self) -> Bools:
        """The conditions with outcomes before, and none after."""
        return (self.a.n > 0) & (self.b.n == 0)

    @property
    def occurring(self) -> Bools:
        """Per event, whether any episode ended in it."""
        return (self.a.events.sum(axis=1) + self.b.events.sum(axis=1)) > 0

    def only(self, keep: Bools) -> Self:
        """The same for some of the conditions."""
        if keep.all():
            return self
        a, b = (Arm(*(np.compress(keep, column, axis=-1) for column in arm)) for arm in (self.a, self.b))
        pairs = self.pairs and self.pairs.only(keep)
        return replace(self, conditions=self.conditions.filter(keep), a=a, b=b, pairs=pairs)

    def failing_errors(self) -> Self:
        """The same with errored episodes kept in n, as the failure `errored`."""
        names = [event.name for event in self.events]
        place = names.index(ERRORED.name) if ERRORED.name in names else len(names)
        labelled = replace(ERRORED, labels=(ERRORED.name,) * (place < len(names)))
        events = (*self.events[:place], labelled, *self.events[place + 1 :])

        def fail(arm: Arm) -> Arm:
            ended = np.pad(arm.events, [(0, len(events) - len(names)), (0, 0)])
            ended[place] += arm.errored
            return arm._replace(n=arm.rows, events=ended)

        pairs = self.pairs and self.pairs.failing_errors(place)
        return replace(self, events=events, a=fail(self.a), b=fail(self.b), pairs=pairs, errors_fail=True)

    def of_events(self, which: slice) -> Self:
        a, b = (arm._replace(events=arm.events[which]) for arm in (self.a, self.b))
        return replace(
            self, events=self.events[which], a=a, b=b, pairs=self.pairs and self.pairs.of_events(which)
        )

    @cached_property
    def complement(self) -> Ints:
        """Per cell, the last other event that takes all the remaining episodes of both runs, else -1."""
        found = np.full(self.a.events.shape, -1)
        whole = np.flatnonzero((self.a.events.sum(0) == self.a.n) & (self.b.events.sum(0) == self.b.n))
        pooled = self.a.events[:, whole] + self.b.events[:, whole]
        for other, ended in enumerate(pooled):
            fits = pooled + ended == pooled.sum(0)
            fits[other] = False
            found[:, whole] = np.where(fits, other, found[:, whole])
        return found
