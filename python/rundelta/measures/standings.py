"""Measures over many runs: each run's own value, and the tests of many pairs at once.

Pairs are laid end to end as the conditions of one comparison, in which each pair is a group of conditions.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.base.errors import InputError
from rundelta.base.measure_names import MeasureName
from rundelta.measures import of_column
from rundelta.measures.measure import LEVEL, Measure
from rundelta.measures.rate import Fisher, McNemar, Rate
from rundelta.stats.arrays.segments import Segments, group_sums
from rundelta.stats.clusters import Spread, spread
from rundelta.stats.groups import Groups
from rundelta.stats.means.intervals import Estimate, interval
from rundelta.stats.means.moments import moments
from rundelta.stats.quantiles import Quantiles
from rundelta.summaries.clusters import Totals, joined
from rundelta.summaries.counts import Arm, Counts
from rundelta.summaries.entrants import Entrants, Matched
from rundelta.summaries.events import Event
from rundelta.summaries.numbers import Numbers, Slots
from rundelta.summaries.pairs import Blocks, Masks

_AT_ONCE = 2**18  # conditions, blocks or values of the pairs in one batch


class Value(NamedTuple):
    value: float
    lo: float
    hi: float


class Batch(NamedTuple):
    """Some pairs, as a measure with a group for each that has anything to compare."""

    before: Ints
    after: Ints
    measure: Measure
    groups: Groups


class Standing(ABC):
    """One event. `missing` is each run's episodes that it leaves out, having no outcome or no value."""

    event: Event
    missing: Ints

    def __init__(self, entrants: Entrants) -> None:
        self.entrants, self.runs = entrants, len(entrants.names)
        self.weights = entrants.arms.rows.sum(axis=0) * 1.0  # the same for all, whatever each run's own mix
        self.keys_recur = any(one.keys_recur for one in entrants.matched)

    @cached_property
    def spreads(self) -> list[Spread | None]:
        """How each run's own clusters differ."""
        return [totals and _spread(totals) for totals in map(self._by_cluster, range(self.runs))]

    @abstractmethod
    def _by_cluster(self, run: int) -> Totals | None:
        """Without other clusters, a key that serves several conditions is one."""

    @abstractmethod
    def value(self, run: int) -> Value: ...

    @abstractmethod
    def batches(self) -> Iterator[Batch]:
        """Every pair once."""

    def _pairs(self, matched: list[Matched]) -> Iterator[tuple[Matched | None, Ints, Ints]]:
        """The pairs within each set of runs that pair, and then the rest."""
        (before, after), among = np.triu_indices(self.runs, 1), np.full(self.runs, -1)
        for at, one in enumerate(matched):
            among[one.members] = at
        both = np.where(among[before] == among[after], among[before], -1)
        for at, one in [*enumerate(matched), (-1, None)]:
            yield one, before[both == at], after[both == at]


def standings(entrants: Entrants) -> list[Standing]:
    outcomes = (Outcome(entrants, at) for at in range(len(entrants.events)))
    return [*outcomes, *(Column(entrants, name) for name in entrants.study.measures)]


class Outcome(Standing):
    def __init__(self, entrants: Entrants, place: int) -> None:
        super().__init__(entrants)
        self.event, self.own = entrants.events[place], slice(place, place + 1)
        self.missing = (entrants.arms.rows - entrants.arms.n).sum(axis=1)
        if entrants.study.censored and not entrants.errors_fail:
            _refuse_early_censoring(entrants)

    def value(self, run: int) -> Value:
        arms = self.entrants.arms
        return _widened(
            _rate(arms.events[self.own][0, run], arms.n[run], self.weights), self.spreads[run], 0, 1
        )

    def _by_cluster(self, run: int) -> Totals | None:
        return self._totals(run) or self._by_key(run)

    def _totals(self, run: int) -> Totals | None:
        if (totals := self.entrants.totals) is None:
            return None
        return totals[run]._replace(total=totals[run].total[self.own], squares=totals[run].squares[self.own])

    def _by_key(self, run: int) -> Totals | None:
        for one in self.entrants.matched:
            if self.keys_recur and run in one.members:
                at = one.members.tolist().index(run)
                ended, had = (
                    np.unpackbits(bits.view(np.uint8), bitorder="little")
                    for bits in (one.bits.ended[at], one.bits.events[self.own][0, at])
                )
                bit = np.flatnonzero(ended)
                return _each(
                    one.block[bit >> 6] * 64 + (bit & 63),
                    one.condition[bit >> 6],
                    had[bit].astype(np.float64),
                )
        return None

    def batches(self) -> Iterator[Batch]:
        entrants, arms = self.entrants, self.entrants.arms
        is_plain = arms.rows.max() == 1 and not (self.keys_recur or entrants.study.cluster)
        for matched, befores, afters in self._pairs([_as_pairs(entrants)] if is_plain else entrants.matched):
            for before, after in _split(befores, afters, len(matched.block if matched else self.weights)):
                yield self._paired(matched, before, after) if matched else self._unpaired(before, after)

    def _arm(self, runs: Ints, conditions: int) -> Arm:
        """These runs end to end, each as this many conditions: all of them, or one."""
        arms = self.entrants.arms._replace(events=self.entrants.arms.events[self.own])
        if conditions == 1:
            return Arm._make(column.sum(axis=-1)[..., runs] for column in arms)
        return Arm._make(column[..., runs, :].reshape(*column.shape[:-2], -1) for column in arms)

    def _counts(self, before: Ints, after: Ints, conditions: int) -> Counts:
        a, b = self._arm(before, conditions), self._arm(after, conditions)
        return Counts(_numbered(len(a.n)), (self.event,), a, b)

    def _unpaired(self, before: Ints, after: Ints) -> Batch:
        return self._batch(
            before, after, Fisher(self.entrants.study, self._counts(before, after, len(self.weights)))
        )

    def _paired(self, matched: Matched, before: Ints, after: Ints) -> Batch:
        """The test adds up a pair's conditions, so only clusters need them apart."""
        conditions = len(self.weights) if self.entrants.study.cluster else 1
        present, ended, events = matched.bits
        a, b = (
            Blocks(present[at].ravel(), ended[at].ravel(), events[self.own, at].reshape(1, -1))
            for at in (np.searchsorted(matched.members, runs) for runs in (before, after))
        )
        condition = _end_to_end(matched.condition * (conditions > 1), conditions, len(before))
        pairs = Masks(len(before) * conditions, condition, np.tile(matched.block, len(before)), a, b).pairs()
        pairs = pairs if self.keys_recur else replace(pairs, masks=None)
        grid = replace(self._counts(before, after, conditions), pairs=pairs)
        return self._batch(before, after, McNemar(matched.study, grid))

    def _batch(self, before: Ints, after: Ints, measure: Rate) -> Batch:
        compared = measure.grid.comparable
        if self.entrants.totals is not None:
            first = len(self.weights) * np.arange(len(before))
            every = joined(
                [
                    own._replace(after=own.after | side, condition=own.condition + start)
                    for side, runs in ((False, before), (True, after))
                    for own, start in zip(filter(None, map(self._totals, runs.tolist())), first, strict=True)
                ]
            )
            every = Totals._make(column[..., compared[every.condition]] for column in every)
            measure.by_cluster = every._replace(condition=(compared.cumsum() - 1)[every.condition])
        return _batch(before, after, measure, compared)


class Column(Standing):
    def __init__(self, entrants: Entrants, name: MeasureName) -> None:
        super().__init__(entrants)
        self.name, self.values, slots = name, entrants.columns.values[name.column], entrants.columns.slots
        self.condition, finite = np.repeat(np.arange(len(slots.sizes)), slots.sizes), np.isfinite(self.values)
        self.missing = entrants.arms.rows.sum(axis=1) - finite.sum(axis=1)
        is_rate = name.percentile is None and np.isin(self.values[finite], (0, 1)).all()
        self.event = Event(
            name.event, "failure" if name.lower_is_better else "success", "rate" if is_rate else "number"
        )

    def value(self, run: int) -> Value:
        has, clusters = np.isfinite(self.values[run]), self.spreads[run]
        values, n = self.values[run, has], self.entrants.columns.slots.total(has)
        if self.name.percentile is not None:
            return _quantile(
                values, self.name.percentile / 100, clusters.design_effect(LEVEL) if clusters else 1
            )
        if self.event.unit == "rate":
            return _widened(
                _rate(group_sums(self.condition[has], values, len(n)), n, self.weights), clusters, 0, 1
            )
        return _widened(_mean(values, n[n > 0], self.weights[n > 0]), clusters, -np.inf, np.inf)

    def _by_cluster(self, run: int) -> Totals | None:
        (slots, _, clusters), has = self.entrants.columns, np.isfinite(self.values[run])
        cluster = clusters[run] if clusters is not None else slots.key if self.keys_recur else None
        if cluster is None:
            return None
        values = self.values[run, has]
        if self.name.percentile is not None:
            values = (values > np.quantile(values, self.name.percentile / 100)) * 1.0
        return _each(cluster[has], self.condition[has], values)

    def batches(self) -> Iterator[Batch]:
        slots, _, cluster = self.entrants.columns
        ended = self.entrants.arms.rows - self.entrants.arms.errored
        # The spread of a quantile is that of lying above one pair's own.
        alone = self.name.percentile is not None and (self.keys_recur or cluster is not None)
        for matched, befores, afters in self._pairs(self.entrants.matched):
            for before, after in _split(befores, afters, _AT_ONCE if alone else len(self.condition)):
                sides, pairs = (before, after), len(before)
                laid = Slots(
                    np.tile(slots.sizes, pairs),
                    None if slots.key is None else np.tile(slots.key, pairs),
                    None if cluster is None else [cluster[runs].ravel() for runs in sides],
                )
                a, b = (self.values[runs].ravel() for runs in sides)
                numbers = Numbers(laid, a, b, (ended[before].ravel(), ended[after].ravel()), bool(matched))
                if numbers.covered.any():
                    every = np.ones(len(laid.sizes), np.bool_)
                    study = (matched or self.entrants).study
                    measure = of_column(study, self.name, numbers, _numbered(len(every)), every)
                    yield _batch(before, after, measure, measure.covers)


def _split(before: Ints, after: Ints, size: int) -> Iterator[tuple[Ints, Ints]]:
    step = max(_AT_ONCE // size, 1)
    for start in range(0, len(before), step):
        yield before[start : start + step], after[start : start + step]


def _numbered(conditions: int) -> pl.DataFrame:
    return pl.DataFrame({"condition": np.arange(conditions)})


def _end_to_end(condition: Ints, conditions: int, pairs: int) -> Ints:
    return (condition + conditions * np.arange(pairs)[:, None]).ravel()


def _batch(before: Ints, after: Ints, measure: Measure, compared: Bools) -> Batch:
    every = np.arange(len(compared))
    groups, has = Groups(every, every // (len(every) // len(before)), len(before)).within(compared)
    return Batch(before[has], after[has], measure, groups)


def _as_pairs(entrants: Entrants) -> Matched:
    """With one episode a condition the stratified test is McNemar's, so conditions pack 64 to a block."""
    arms = entrants.arms
    blocks = -(-arms.n.shape[1] // 64)

    def packed(counts: Ints) -> np.ndarray:
        spare = [(0, 0)] * (counts.ndim - 1) + [(0, blocks * 64 - counts.shape[-1])]
        return np.packbits(np.pad(counts > 0, spare), axis=-1).view(np.uint64)

    bits = Blocks(packed(arms.rows), packed(arms.n), packed(arms.events))
    return Matched(
        entrants.study, np.arange(len(arms.n)), np.zeros(blocks, np.int64), np.arange(blocks), bits
    )


def _refuse_early_censoring(entrants: Entrants) -> None:
    """Its share of episodes is an event's chance by the horizon only if all were watched that long."""
    for study in entrants.studies[1:]:
        measure = Fisher(study, study.counts)
        for name, arm, chance in zip(
            study.names, (measure.counts.a, measure.counts.b), measure.values, strict=True
        ):
            if not np.allclose(chance, arm.events / arm.n):
                raise InputError(
                    f"{name!r} has episodes that were censored early, so its rates would mislead: "
                    "give an earlier --horizon, or compare two runs at a time with diff"
                )


def _rate(events: np.ndarray, n: Ints, weights: Floats) -> Value:
    """Wilson's interval, for as many episodes as the weights leave (Kish 1965)."""
    events, weights, n = events[n > 0], weights[n > 0], n[n > 0]
    rate = min(float(weights @ (events / n) / weights.sum()), 1.0)
    size = weights.sum() ** 2 / (weights**2 / n).sum()
    return Value(rate, *map(float, stats.wilson(rate * size, size, LEVEL)))


@np.errstate(divide="ignore", invalid="ignore")
def _mean(values: Floats, n: Ints, weights: Floats) -> Value:
    """Welch and Satterthwaite over the conditions. Those of one episode show no spread, so they are a sample."""
    own, share = moments(values, Segments(n)), weights / weights.sum()
    mean, lone = share @ own.mean, n == 1
    off = (share * (own.mean - mean))[lone]
    within, between = (
        share**2 * own.variance / n,
        (off**2).sum() * len(n) / np.float64(len(n) - 1) if lone.any() else 0,
    )
    variance = within.sum() + between
    doubt = (within**2 / np.maximum(n - 1, 1)).sum() + between**2 / max(lone.sum() - 1, 1)
    skew = (((share / n) ** 3 * own.cubes).sum() + (off**3).sum()) / variance**1.5
    freedom, skew = (variance**2 / doubt, skew) if variance > 0 else (1.0, 0.0)
    fields = (np.array([x]) for x in (0.0, mean, variance, freedom, 0.0, 0.0, False, skew, variance))
    found = interval(Estimate._make(fields), np.array(LEVEL), np.array(1.0))
    return Value(float(mean), float(found.lo[0]), float(found.hi[0]))


def _quantile(values: Floats, share: float, inflation: Floats | float) -> Value:
    """As the change from a run that is all zeros, and long enough to be sure of that."""
    zeros = np.zeros(max(len(values), 2**13))
    found = Quantiles(zeros, [len(zeros)], values, [len(values)], share).change(LEVEL, None, inflation)
    return Value(float(found.after[0]), float(found.lo[0]), float(found.hi[0]))


def _each(cluster: Ints, condition: Ints, values: Floats) -> Totals:
    values = (values - values.mean())[None]
    return Totals(
        cluster, np.zeros(len(cluster), np.bool_), condition, np.ones(len(cluster)), values, values**2
    )


def _spread(totals: Totals) -> Spread:
    """Of one run's clusters. A cluster that has conditions to itself is set against the whole run."""
    cluster, _, condition, n, (total,), (squares,) = Totals._make(
        column[..., totals.n > 0] for column in totals
    )
    cluster, whole = np.unique(cluster, return_inverse=True)[1], total.sum() / n.sum()
    mean = group_sums(condition, total) / np.maximum(group_sums(condition, n), 1)
    shares = np.zeros(len(mean), np.int64)
    shares[condition] = cluster
    centre = whole if (shares[condition] == cluster).all() else mean[condition]
    sizes, variance = group_sums(cluster, n)[:, None], max(squares.sum() / n.sum() - whole**2, 0)
    values = group_sums(cluster, total - n * centre)[:, None] / sizes
    found = spread(values, variance / sizes, np.ones(len(sizes), np.bool_), sizes)
    return found._replace(pooled=found.freedom == 0)


def _widened(found: Value, clusters: Spread | None, least: float, most: float) -> Value:
    if clusters is None:
        return found
    value, reach = found.value, float(clusters.half_width(LEVEL)[0])
    return Value(value, max(min(found.lo, value - reach), least), min(max(found.hi, value + reach), most))
