"""Runs of a group, or clusters, whose episodes share their luck: their spread is part of every error."""

from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import numpy as np

from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.base.errors import InputError
from rundelta.decide.cautions import At, normal_score
from rundelta.measures.measure import Interval, Measure
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.segments import group_sums
from rundelta.stats.clusters import Spread, deflated, dispersion, spread
from rundelta.stats.groups import Groups
from rundelta.stats.relapses import Relapse, relapse

MOST_WORK = 2 * 10**8  # clusters times tests
_AT_ONCE = 2**20


class Terms(NamedTuple):
    """An entry for each cluster of each condition, in order of condition. They add over conditions."""

    condition: Ints
    cluster: Ints
    after: Bools  # per cluster
    n: Floats
    total: Floats  # shape (events, entries)
    variance: Floats  # of `total`, going by the episodes
    shared: bool  # each cluster lies on both sides, and its total is of the change


class Clusters:
    keeps_margins: ClassVar[bool] = True

    def __init__(self) -> None:
        self._terms: dict[Measure, Terms] = {}
        self._dispersions: dict[Measure, Floats] = {}
        self._spreads: dict[tuple[Measure, Groups], Spread] = {}

    def terms(self, measure: Measure) -> Terms:
        if measure not in self._terms:
            self._terms[measure] = _terms(measure)
        return self._terms[measure]

    def spread(self, measure: Measure, groups: Groups) -> Spread:
        """Of the shape (events, groups)."""
        if (measure, groups) not in self._spreads:
            self._spreads[measure, groups] = _spread(self.terms(measure), groups, len(measure.sizes[0]))
        return self._spreads[measure, groups]

    def dispersion(self, measure: Measure) -> Floats:
        """A column of events. A few runs can agree on one condition by chance, so all the conditions speak for it."""
        if measure not in self._dispersions:
            condition, cluster, after, n, total, variance, shared = self.terms(measure)
            alike = np.zeros_like(condition) if shared else 2 * condition + after[cluster]
            self._dispersions[measure] = dispersion(total, variance, n, alike)[:, None]
        return self._dispersions[measure]

    def relapse(self, measure: Measure, groups: Groups, sign: int) -> Relapse:
        """Of the shape (events, groups), in the direction of `sign`. The rise of a quantile is not known, and 0."""
        terms, shape = self.terms(measure), (len(measure.events), groups.size)
        if terms.shared or terms.after.sum() != 1 or len(terms.after) < 4:
            return Relapse(np.ones(shape), np.zeros(shape))
        found = [
            np.stack([*map(relapse, sign * values, variances * self.dispersion(measure)[..., None])], axis=1)
            for values, variances, _ in _by_cluster(terms, groups, len(measure.sizes[0]))
        ]
        p, rise = np.concatenate(found, axis=-1)
        return Relapse(p, rise * measure.totals_in_units)

    def p(self, measure: Measure, groups: Groups, p: Floats) -> Floats:
        return self.spread(measure, groups).p(deflated(p, self.dispersion(measure)))

    def interval(self, measure: Measure, groups: Groups, delta: Floats, at: At, level: float) -> Interval:
        (lo, hi), found = at(level), self.spread(measure, groups)
        own = 1 if measure.totals_in_units else found.design_effect(level)
        more = np.sqrt(np.maximum(own, self.dispersion(measure))) - 1
        with np.errstate(invalid="ignore"):  # no width times no bound is no bound
            lo, hi = (np.where(more > 0, end + (end - delta) * more, end) for end in (lo, hi))
        if not measure.totals_in_units:
            return lo, hi
        return np.minimum(lo, delta - found.half_width(level)), np.maximum(
            hi, delta + found.half_width(level)
        )

    def limit(self, measure: Measure, groups: Groups, limit: Floats, alpha: float, power: float) -> Floats:
        found, effect = self.spread(measure, groups), self.dispersion(measure)
        if not measure.totals_in_units:
            return limit * np.sqrt(np.maximum(found.design_effect(1 - alpha), effect))
        reach = found.half_width(1 - alpha)
        by_runs = np.where(reach > 0, reach + normal_score(power) * np.sqrt(found.variance), 0)
        return np.maximum(limit * np.sqrt(effect), by_runs)


def _terms(measure: Measure) -> Terms:
    """A cluster's total is of its episodes' distances from their conditions' means."""
    totals, conditions = measure.by_cluster, len(measure.sizes[0])
    assert totals is not None, "only a study with clusters has this caution"
    (owners, owner), _ = distinct(totals.condition, totals.cluster)
    if np.array_equal(owners, np.arange(conditions)):
        # Each condition lies in one cluster, as the questions on a document do, so both runs share its luck.
        scores, (names, cluster) = measure.scores, np.unique(owner, return_inverse=True)
        n = np.broadcast_to(scores.weight, scores.total.shape)[0]
        return Terms(owners, cluster, np.ones(len(names), np.bool_), n, scores.total, scores.variance, True)
    (condition, after, cluster), entry = distinct(
        totals.condition, totals.after.astype(np.int64), totals.cluster
    )
    n, total = group_sums(entry, totals.n), group_sums(entry, totals.total)
    size = np.maximum(group_sums(condition, n, conditions), 1)
    mean = group_sums(condition, total, conditions) / size
    squares = group_sums(totals.condition, totals.squares, conditions) - size * mean**2
    variance = np.maximum(squares, 0) / np.maximum(size - 1, 1)
    (sides, _), cluster = distinct(after, cluster)
    centred = total - n * mean[:, condition]
    return Terms(condition, cluster, sides > 0, n, centred, n * variance[:, condition], False)


def _spread(terms: Terms, groups: Groups, conditions: int) -> Spread:
    if terms.shared and (groups.sizes == 1).all():  # one cluster a group has no spread
        terms = terms._replace(cluster=np.zeros_like(terms.cluster), after=terms.after[:1])
    if (clusters := len(terms.after)) * groups.size * len(terms.total) > MOST_WORK:
        raise InputError(
            f"{clusters:,} clusters in {groups.size:,} conditions are too many: name coarser ones"
        )
    found = []
    for values, variances, n in _by_cluster(terms, groups, conditions):
        each = [spread(one, own, terms.after, n) for one, own in zip(values, variances, strict=True)]
        found.append([np.array(field) for field in zip(*each, strict=True)])
    return Spread(*(np.hstack(field) for field in zip(*found, strict=True)))


def _by_cluster(terms: Terms, groups: Groups, conditions: int) -> Iterator[tuple[Floats, Floats, Floats]]:
    """For some groups at a time, values and variances of the shape (events, clusters, groups), and their episodes."""
    clusters, sizes = len(terms.after), np.bincount(terms.condition, minlength=conditions)
    step = max(_AT_ONCE // clusters, 1)
    for start in range(0, groups.size, step):
        some = groups.chosen((np.arange(groups.size) // step) == start // step)
        rows, group = some.rows(sizes)
        place, shape = terms.cluster[rows] * some.size + group, (clusters, some.size)
        n, total, variance = (
            group_sums(place, term[..., rows], shape[0] * shape[1]).reshape(*term.shape[:-1], *shape)
            for term in (terms.n, terms.total, terms.variance)
        )
        present = np.where(n > 0, n, np.nan)
        yield total / present, variance / present**2, n
