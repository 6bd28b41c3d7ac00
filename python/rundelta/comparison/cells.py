"""The family of per-condition tests: flags, intervals, limits and the format's verdict word."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from rundelta import stats
from rundelta.comparison.counts import Bools, Floats, Ints
from rundelta.comparison.events import Event, direction
from rundelta.comparison.methods.method import Interval, Limits, Method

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


class Cells:
    """Arrays of the shape (events, conditions), each computed when first needed."""

    def __init__(self, method: Method, q: float, power: float, threshold: float) -> None:
        self.method, self.counts = method, method.counts
        self.level, self.power, self.threshold = q, power, threshold
        self.delta, self.sign, self.p = method.test()
        self.size = self.p.size
        self.q, self.q_holm = (adjusted.reshape(self.p.shape) for adjusted in stats.adjust(self.p.ravel()))
        self.flagged: Bools = self.q < q
        self.holm: Bools = self.q_holm < q
        self.direction: Floats = self.sign * self.flagged

    @property
    def alpha_star(self) -> float:
        """The level of each interval that keeps the false coverage rate at q (Benjamini and Yekutieli 2005)."""
        return self.level * max(int(self.flagged.sum()), 1) / self.size

    @cached_property
    def interval(self) -> Interval:
        return self.method.interval(1 - self.alpha_star)

    @cached_property
    def p_min(self) -> Floats:
        shares = self.method.shares
        return np.broadcast_to(self.method.p_min(shares.n_a, shares.n_b), self.p.shape)

    @cached_property
    def moves_with(self) -> Ints:
        return np.full(self.p.shape, -1) if self.method.about_time else self.counts.complement

    @cached_property
    def mde_level(self) -> Floats:
        """A cell with a complement is flagged together with it, which doubles the level that it must pass."""
        return np.where(self.moves_with >= 0, 2.0, 1.0) * (self.level / self.size)

    @cached_property
    def flaggable(self) -> Bools:
        return self.p_min < self.mde_level

    @cached_property
    def verdict_limits(self) -> Limits:
        return self.method.limits(self.level / self.size, self.power)

    @cached_property
    def limits(self) -> Limits:
        if (self.mde_level == self.level / self.size).all():
            return self.verdict_limits
        return self.method.limits(self.mde_level, self.power)

    @cached_property
    def told(self) -> Floats:
        """The larger limit among the directions with room for the threshold; NaN if that is out of reach."""
        return limit_at_threshold(self.verdict_limits, self.threshold)

    @property
    def can_tell(self) -> Bools:
        return ~np.isnan(self.told)

    @property
    def verdict_limit(self) -> float | None:
        consulted = self.told[~self.holm]
        return float(consulted.max()) if consulted.size and not np.isnan(consulted).any() else None

    @cached_property
    def word(self) -> str:
        return self.word_for(slice(None))

    def word_for(self, events: slice) -> str:
        counting = one_word(words_of(self.counts.events[events], (self.sign * self.holm)[events]))
        return counting or (NO_CHANGE if self.can_tell[events].all() else TOO_SMALL)


def limit_at_threshold(limits: Limits, threshold: float) -> Floats:
    asked = np.minimum(threshold, np.maximum(limits.rise_room, limits.fall_room))
    rise = np.where(limits.rise_room >= asked - _SLACK, limits.rise, 0)
    fall = np.where(limits.fall_room >= asked - _SLACK, limits.fall, 0)
    larger = np.maximum(rise, fall)
    return np.where(larger <= asked + _SLACK, larger, np.nan)
