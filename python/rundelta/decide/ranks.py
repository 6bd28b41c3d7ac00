"""Ranks from all pairs of runs, under one correction (Holm 1979)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.base.array_types import Bools, Floats
from rundelta.base.errors import InputError
from rundelta.decide.clusters import Clusters
from rundelta.measures.standings import Batch, Standing, standings
from rundelta.stats.clusters import LEAST_FREEDOM, Spread
from rundelta.summaries.entrants import Entrants


class Tests(NamedTuple):
    """Each run against each other, as (before, after)."""

    delta: Floats
    sign: Floats
    p: Floats
    freedom: Floats  # of the spread between clusters


class Ranks:
    """Arrays have the shape (events, runs), or (events, before, after)."""

    def __init__(self, entrants: Entrants, q: float) -> None:
        self.entrants, self.q, self.standings = entrants, q, standings(entrants)
        self.events, self.names, self.titles = (
            [one.event for one in self.standings],
            entrants.names,
            set[str](),
        )
        if len({event.name for event in self.events}) < len(self.events):
            raise InputError(
                "a measure has the name of an outcome: rename the column, or leave the measure out"
            )
        self.good = -np.array([event.harm for event in self.events])
        values = [[one.value(run) for run in range(one.runs)] for one in self.standings]
        tests = [self._tests(one) for one in self.standings]
        self.value, self.lo, self.hi = np.moveaxis(np.array(values), -1, 0)
        self.tests = Tests._make(np.moveaxis(np.array(tests), 1, 0))
        # Best first, by the first event and then by the next.
        self.order = np.lexsort((self.names, *(-self.value * self.good[:, None])[::-1].round(12)))

    def _tests(self, standing: Standing) -> Floats:
        found = np.zeros((len(Tests._fields), standing.runs, standing.runs))
        found[0], found[2] = np.nan, 1
        for batch in standing.batches():
            before, after, measure, groups = batch
            if not groups.size:
                continue
            (delta, sign, p), freedom = measure.pooled_test(groups), np.zeros((1, groups.size))
            if self.entrants.study.cluster:
                spread = _spread(standing, batch)
                p, freedom = spread.p(p), spread.freedom
            found[:, before, after] = np.vstack([delta, sign, p, freedom])
            found[:, after, before] = np.vstack([-delta, -sign, p, freedom])
            self.titles.add(measure.title)
        return found

    @cached_property
    def adjusted(self) -> Floats:
        """Holm's p, over every pair and event."""
        (before, after), found = np.triu_indices(len(self.names), 1), np.ones(self.tests.p.shape)
        p = self.tests.p[:, before, after]
        found[:, before, after] = found[:, after, before] = stats.holm(p.ravel()).reshape(p.shape)
        return found

    @cached_property
    def _leads(self) -> Bools:
        return (self.adjusted < self.q) & (self.tests.sign * self.good[:, None, None] > 0)

    @cached_property
    def unearned(self) -> Bools:
        """The leads in an outcome of which the leader's further errors could be the larger part."""
        missing = np.array([one.missing * bool(one.event.labels) for one in self.standings])
        share = missing / self.entrants.arms.rows.sum(axis=1)
        return self._leads & (share[:, None, :] - share[:, :, None] > np.abs(self.tests.delta) / 2)

    @cached_property
    def wins(self) -> Bools:
        """Whether the after run beats the before run."""
        return self._leads & ~self.unearned

    @property
    def few_clusters(self) -> bool:
        return bool(((self.tests.freedom > 0) & (self.tests.freedom < LEAST_FREEDOM)).any())

    @property
    def without_spread(self) -> int:
        """How many pairs had too few clusters to show a spread."""
        lone = np.triu((self.tests.freedom == 0).any(axis=0), 1)
        return int(lone.sum()) if self.entrants.study.cluster else 0

    @cached_property
    def table(self) -> pl.DataFrame:
        """A row per event and run, in the order of the first event."""
        order, wins, runs = self.order, self.wins, len(self.names)
        on_all = np.asarray(wins.all(axis=0))[np.ix_(order, order)]
        beaten_by = [self.names[order[row.argmax()]] if row.any() else None for row in on_all]
        each = {
            **{"value": self.value, "ci_lo": self.lo, "ci_hi": self.hi},
            **{"rank_lo": 1 + wins.sum(axis=2), "rank_hi": runs - wins.sum(axis=1)},
            "n": self.entrants.arms.rows.sum(axis=1) - np.array([one.missing for one in self.standings]),
            "missing": np.array([one.missing for one in self.standings]),
        }
        return pl.DataFrame(
            {
                "run": pl.Series(self.names).gather(np.tile(order, len(self.events))),
                "event": self._per_event([event.name for event in self.events], runs),
                **{name: column[:, order].ravel() for name, column in each.items()},
                "beaten_by": pl.Series(beaten_by * len(self.events), dtype=pl.String),
                "value_unit": self._per_event([event.unit for event in self.events], runs),
            }
        ).with_columns(pl.col("ci_lo", "ci_hi").replace([-np.inf, np.inf], None).fill_nan(None))

    @cached_property
    def pairs(self) -> pl.DataFrame:
        """A row per event and pair. `after` is the run that stands higher in the table."""
        after, before = (self.order[places] for places in np.triu_indices(len(self.names), 1))
        counted = self.wins | self.wins.swapaxes(1, 2)
        each = {"delta": self.tests.delta, "p": self.tests.p, "p_holm": self.adjusted, "counted": counted}
        return pl.DataFrame(
            {
                "before": pl.Series(self.names).gather(np.tile(before, len(self.events))),
                "after": pl.Series(self.names).gather(np.tile(after, len(self.events))),
                "event": self._per_event([event.name for event in self.events], len(before)),
                **{name: column[:, before, after].ravel() for name, column in each.items()},
            },
            nan_to_null=True,
        ).with_columns(
            winner=pl.when(pl.Series(self.wins[:, before, after].ravel()))
            .then("after")
            .when("counted")
            .then("before")
        )

    def _per_event(self, texts: list[str], rows: int) -> pl.Series:
        return pl.Series(texts).gather(np.repeat(np.arange(len(texts)), rows))


def _spread(standing: Standing, batch: Batch) -> Spread:
    """A pair with too few clusters takes the spread of all the runs' clusters, and is never pooled if it has any.

    A check can withhold its word where runs are too few, but a range of ranks can only widen.
    """
    clusters = Clusters()
    own = clusters.spread(batch.measure, batch.groups)
    each = [(one.freedom[0], one.noise_floor[0]) for one in standing.spreads if one]
    freedom, deviation = np.nan_to_num(np.array(each)).T
    if freedom.any():
        # Clusters that both runs share, such as documents, differ for other reasons than luck.
        borrows = own.pooled & ~(clusters.terms(batch.measure).shared & (own.freedom > 0))
        pooled = np.average(deviation**2, weights=freedom)
        variance = pooled / (freedom[batch.before] + 1) + pooled / (freedom[batch.after] + 1)
        own = own._replace(
            variance=np.where(borrows, variance, own.variance),
            freedom=np.where(borrows, freedom.sum(), own.freedom),
        )
    return own._replace(pooled=own.freedom == 0)
