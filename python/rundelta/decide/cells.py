"""The family of per-condition tests: flags, intervals, limits and the format's verdict word."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike

from rundelta import stats
from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.decide.cautions import Caution, cautious_interval, cautious_p
from rundelta.measures.measure import Interval, Limits, Measure, Scores, Test
from rundelta.stats.groups import Groups
from rundelta.summaries.events import Event, direction

UNTESTED = Test(np.array(np.nan), np.array(0.0), np.array(1.0))
NO_CHANGE, TOO_SMALL = "no significant change", "too small to tell"
_SLACK = 1e-12


def words_of(events: Sequence[Event], signs: Floats) -> set[str]:
    """What the changes of these signs, a row per event, are called. One event without a kind leaves all without."""
    judged = all(event.kind for event in events)
    return {
        event.word(sign) if judged else direction(sign)
        for event, row in zip(events, signs, strict=True)
        for sign in (1, -1)
        if (row == sign).any()
    }


def one_word(words: set[str]) -> str | None:
    if len(words) == 2:
        return "trade" if "worse" in words else "mixed"
    return next(iter(words), None)


def spread(part: ArrayLike, rows: int, where: Bools, blank: ArrayLike) -> np.ndarray:
    """An array over some columns, as one over all."""
    if where.all():
        return np.broadcast_to(part, (rows, len(where)))
    whole = np.full((rows, len(where)), blank, np.result_type(np.asarray(part), np.asarray(blank)))
    whole[:, where] = part
    return whole


class Cells:
    """Every measure's events in every condition, as arrays of that shape, each computed when first needed.

    The first measure is a family of its own, so that its numbers are the format's whatever else is compared.
    """

    def __init__(
        self,
        measures: Sequence[Measure],
        q: float,
        power: float,
        threshold: float,
        cautions: Sequence[Caution] = (),
    ) -> None:
        self.measures, self.q, self.power, self.threshold = measures, q, power, threshold
        self.cautions, self.singly = cautions, {one: Groups.each(len(one.sizes[0])) for one in measures}
        self.events = tuple(event for measure in measures for event in measure.events)
        edges = accumulate((len(measure.events) for measure in measures), initial=0)
        self.rows = [slice(*ends) for ends in pairwise(edges)]
        self.delta, self.sign, self.p = self.stacked(self._test, UNTESTED)
        self.size, first = self.p.size, self.rows[0]
        self.q_bh, self.q_holm = (q.reshape(self.p.shape) for q in stats.adjust(self.p.ravel()))
        self.family = np.full((len(self.events), 1), self.size)
        if len(measures) > 1:
            own = (q.reshape(self.p[first].shape) for q in stats.adjust(self.p[first].ravel()))
            (self.q_bh[first], self.q_holm[first]), self.family[first] = own, self.p[first].size
        self.flagged: Bools = self.q_bh < q
        self.holm: Bools = self.q_holm < q
        self.direction: Floats = self.sign * self.flagged

    def _test(self, measure: Measure, _: slice) -> Test:
        return measure.test._replace(
            p=cautious_p(self.cautions, measure, self.singly[measure], measure.test.p)
        )

    def _limits(self, measure: Measure, alpha: Floats | float) -> Limits:
        found = measure.limits(alpha, self.power)
        for caution in self.cautions:
            rise, fall = (
                caution.limit(measure, self.singly[measure], limit, float(np.max(alpha)), self.power)
                for limit in found[:2]
            )
            found = found._replace(
                rise=np.where(rise <= found.rise_room, rise, np.nan),
                fall=np.where(fall <= found.fall_room, fall, np.nan),
            )
        return found

    def stacked(
        self, each: Callable[[Measure, slice], Iterable[ArrayLike]], blanks: Sequence[ArrayLike]
    ) -> list[np.ndarray]:
        """The arrays that `each` gives for a measure and its rows, over all measures and conditions."""
        found = [
            [
                spread(part, len(measure.events), measure.covers, blank)
                for part, blank in zip(each(measure, rows), blanks, strict=True)
            ]
            for measure, rows in zip(self.measures, self.rows, strict=True)
        ]
        return [np.vstack(parts) for parts in zip(*found, strict=True)]

    def per_event(self, each: Callable[[Measure, slice], ArrayLike]) -> np.ndarray:
        """The same for one value an event."""
        pieces = zip(self.measures, self.rows, strict=True)
        return np.concatenate([np.broadcast_to(each(one, rows), len(one.events)) for one, rows in pieces])

    @cached_property
    def alpha_star(self) -> Floats:
        """Per event, the level of intervals that keeps the false coverage rate at q (Benjamini and Yekutieli 2005)."""
        flags = np.full(self.family.shape, self.flagged.sum())
        flags[self.rows[0]] = self.flagged[self.rows[0]].sum()
        return self.q * np.maximum(flags, 1) / self.family

    @cached_property
    def interval(self) -> Interval:
        def own(one: Measure, rows: slice) -> Interval:
            level = 1 - self.alpha_star[rows.start, 0]
            return cautious_interval(
                self.cautions, one, self.singly[one], one.test.delta, one.interval, level
            )

        lo, hi = self.stacked(own, [np.nan] * 2)
        return lo, hi

    @cached_property
    def values(self) -> list[Floats]:
        return self.stacked(lambda measure, _: measure.values, [np.nan] * 2)

    @cached_property
    def scores(self) -> Scores:
        return Scores(*self.stacked(lambda measure, _: measure.scores, [0.0] * 3))

    @cached_property
    def scales(self) -> Floats:
        return self.per_event(lambda measure, _: measure.scale)

    @cached_property
    def same_test_as(self) -> Ints:
        """Per event, the first event that has the same test: itself, or its complement over the whole grid."""
        return self.per_event(lambda measure, rows: measure.same_test_as + rows.start)

    @cached_property
    def p_min(self) -> Floats:
        return self.stacked(lambda measure, _: [measure.p_min], [1.0])[0]

    @cached_property
    def moves_with(self) -> Ints:
        def among_all(measure: Measure, rows: slice) -> list[Ints]:
            return [np.where(measure.moves_with < 0, -1, measure.moves_with + rows.start)]

        return self.stacked(among_all, [-1])[0]

    @cached_property
    def mde_level(self) -> Floats:
        """A cell with a complement is flagged together with it, which doubles the level that it must pass."""
        return np.where(self.moves_with >= 0, 2.0, 1.0) * (self.q / self.family)

    @cached_property
    def flaggable(self) -> Bools:
        return self.p_min < self.mde_level

    @cached_property
    def verdict_limits(self) -> Limits:
        def own(measure: Measure, rows: slice) -> Limits:
            return self._limits(measure, self.q / self.family[rows.start, 0])

        return Limits(*self.stacked(own, [np.nan] * len(Limits._fields)))

    @cached_property
    def limits(self) -> Limits:
        def own(measure: Measure, rows: slice) -> Iterable[ArrayLike]:
            if (measure.moves_with < 0).all():
                return (np.asarray(part)[rows, measure.covers] for part in self.verdict_limits)
            return self._limits(measure, self.mde_level[rows, measure.covers])

        if (self.moves_with < 0).all():
            return self.verdict_limits
        return Limits(*self.stacked(own, [np.nan] * len(Limits._fields)))

    @cached_property
    def telling_limit(self) -> Floats:
        """The larger limit among the directions with room for the threshold; NaN if that is out of reach."""
        return limit_at_threshold(self.verdict_limits, self.threshold * self.scales[:, None])

    @property
    def can_tell(self) -> Bools:
        return ~np.isnan(self.telling_limit)

    @property
    def verdict_limit(self) -> float | None:
        consulted = self.telling_limit[~self.holm]
        return float(consulted.max()) if consulted.size and not np.isnan(consulted).any() else None

    @cached_property
    def word(self) -> str:
        counting = one_word(words_of(self.events, self.sign * self.holm))
        return counting or (NO_CHANGE if self.can_tell.all() else TOO_SMALL)


def limit_at_threshold(limits: Limits, threshold: Floats | float) -> Floats:
    asked = np.minimum(threshold, np.maximum(limits.rise_room, limits.fall_room))
    rise = np.where(limits.rise_room >= asked - _SLACK, limits.rise, 0)
    fall = np.where(limits.fall_room >= asked - _SLACK, limits.fall, 0)
    larger = np.maximum(rise, fall)
    return np.where(larger <= asked + _SLACK, larger, np.nan)
