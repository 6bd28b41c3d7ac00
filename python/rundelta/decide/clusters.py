"""Runs of a group, or clusters, whose episodes share their luck: their spread is part of every error."""

from typing import ClassVar

import numpy as np

from rundelta.base.errors import InputError
from rundelta.decide.cautions import At, normal_score
from rundelta.measures.measure import Interval, Measure
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.segments import group_sums
from rundelta.stats.clusters import Spread, spread
from rundelta.summaries.clusters import Totals
from rundelta.summaries.counts import Floats
from rundelta.summaries.groups import Groups

MOST_WORK = 2 * 10**8  # clusters times tests
_AT_ONCE = 2**20


class Clusters:
    keeps_margins: ClassVar[bool] = True

    def __init__(self) -> None:
        self._spreads: dict[tuple[Measure, Groups], Spread] = {}

    def spread(self, measure: Measure, groups: Groups) -> Spread:
        """Of the shape (events, groups)."""
        if (measure, groups) not in self._spreads:
            assert measure.by_cluster is not None, "only a study with clusters has this caution"
            self._spreads[measure, groups] = _spread(measure, measure.by_cluster, groups)
        return self._spreads[measure, groups]

    def p(self, measure: Measure, groups: Groups, p: Floats) -> Floats:
        return self.spread(measure, groups).p(p)

    def interval(self, measure: Measure, groups: Groups, delta: Floats, at: At, level: float) -> Interval:
        (lo, hi), found = at(level), self.spread(measure, groups)
        if measure.totals_in_units:
            return np.fmin(lo, delta - found.half_width(level)), np.fmax(hi, delta + found.half_width(level))
        wider = np.sqrt(found.design_effect(level))
        return delta - (delta - lo) * wider, delta + (hi - delta) * wider

    def limit(self, measure: Measure, groups: Groups, limit: Floats, alpha: float, power: float) -> Floats:
        found = self.spread(measure, groups)
        if not measure.totals_in_units:
            return limit * np.sqrt(found.design_effect(1 - alpha))
        reach = found.half_width(1 - alpha)
        return np.maximum(
            limit, np.where(reach > 0, reach + normal_score(power) * np.sqrt(found.variance), 0)
        )


def _spread(measure: Measure, totals: Totals, groups: Groups) -> Spread:
    """A cluster's value in a group is its episodes' mean distance from their conditions' means."""
    conditions = len(measure.sizes[0])
    (condition, after, cluster), entry = distinct(
        totals.condition, totals.after.astype(np.int64), totals.cluster
    )
    n, total = group_sums(entry, totals.n), group_sums(entry, totals.total)
    size = np.maximum(group_sums(condition, n, conditions), 1)
    mean = group_sums(condition, total, conditions) / size
    variance = (group_sums(totals.condition, totals.squares, conditions) - size * mean**2) / np.maximum(
        size - 1, 1
    )
    terms = n, total - n * mean[:, condition], n * np.maximum(variance, 0)[:, condition]
    (owners, owner), _ = distinct(condition, cluster)
    if len(np.unique(owners)) == len(owners) > len(np.unique(owner)):
        # Each condition lies in one cluster, as the questions on a document do, so both runs share its luck.
        scores, condition, cluster, after = measure.scores, owners, owner, np.ones(len(owner), np.int64)
        terms = np.broadcast_to(scores.weight, scores.total.shape)[0], scores.total, scores.variance
        terms = tuple(term[..., condition] for term in terms)
    (sides, _), cluster = distinct(after, cluster)
    if len(sides) * groups.size * len(measure.events) > MOST_WORK:
        raise InputError(
            f"{len(sides):,} clusters in {groups.size:,} conditions are too many: name coarser ones"
        )
    found, step = [], max(_AT_ONCE // len(sides), 1)
    for start in range(0, groups.size, step):
        some = groups.chosen((np.arange(groups.size) // step) == start // step)
        rows, group = some.rows(np.bincount(condition, minlength=conditions))
        place, shape = cluster[rows] * some.size + group, (len(sides), some.size)
        n, total, variance = (
            group_sums(place, term[..., rows], shape[0] * shape[1]).reshape(*term.shape[:-1], *shape)
            for term in terms
        )
        present = np.where(n > 0, n, np.nan)
        each = [
            spread(one / present, own / present**2, sides > 0, n)
            for one, own in zip(total, variance, strict=True)
        ]
        found.append([np.array(field) for field in zip(*each, strict=True)])
    return Spread(*(np.hstack(field) for field in zip(*found, strict=True)))
