"""What makes a test less sure than its episodes alone suggest."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import ClassVar, Protocol

from rundelta.base.array_types import Floats
from rundelta.measures.measure import Interval, Measure
from rundelta.stats.groups import Groups

At = Callable[[float], Interval]  # an interval, from its level
normal_score = NormalDist().inv_cdf


class Caution(Protocol):
    """It only ever raises a p, widens an interval, and moves a limit out."""

    keeps_margins: ClassVar[bool]  # whether tests may still be judged given their tables' margins

    def p(self, measure: Measure, groups: Groups, p: Floats) -> Floats: ...

    def interval(self, measure: Measure, groups: Groups, delta: Floats, at: At, level: float) -> Interval: ...

    def limit(
        self, measure: Measure, groups: Groups, limit: Floats, alpha: float, power: float
    ) -> Floats: ...


def cautious_p(cautions: Sequence[Caution], measure: Measure, groups: Groups, p: Floats) -> Floats:
    for caution in cautions:
        p = caution.p(measure, groups, p)
    return p


def cautious_interval(
    cautions: Sequence[Caution], measure: Measure, groups: Groups, delta: Floats, at: At, level: float
) -> Interval:
    for caution in cautions:
        at = partial(caution.interval, measure, groups, delta, at)
    lo, hi = at(level)
    return lo.clip(-measure.most_change), hi.clip(max=measure.most_change)
