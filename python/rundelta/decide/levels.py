"""Three levels at one error rate: the whole grid, its slices and its conditions."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rundelta import stats
from rundelta.decide.cells import UNTESTED, Cells, spread, words_of
from rundelta.decide.slices import Slices
from rundelta.measures.measure import Interval, Measure, Test
from rundelta.summaries.counts import Bools, Floats, Ints
from rundelta.summaries.groups import Groups

LEVEL = 0.95  # of overall and slice intervals


class Pooled:
    """Tests over groups of conditions, as arrays of the shape (events, groups)."""

    def __init__(self, cells: Cells, groups: Groups) -> None:
        self.cells, self.groups, self.size = cells, groups, groups.size

    def stacked(
        self, each: Callable[[Measure, Groups], Iterable[ArrayLike]], blanks: Sequence[ArrayLike]
    ) -> list[np.ndarray]:
        """The arrays that `each` gives for a measure and the groups that it has, over all of both."""
        found = []
        for measure in self.cells.measures:
            groups, has = self.groups.within(measure.covers)
            parts = zip(each(measure, groups) if groups.size else blanks, blanks, strict=True)
            found.append([spread(part, len(measure.events), has, blank) for part, blank in parts])
        return [np.vstack(parts) for parts in zip(*found, strict=True)]

    @cached_property
    def test(self) -> Test:
        return Test(*self.stacked(lambda measure, groups: measure.pooled_test(groups), UNTESTED))

    @cached_property
    def interval(self) -> Interval:
        lo, hi = self.stacked(lambda measure, groups: measure.pooled_interval(groups, LEVEL), [np.nan] * 2)
        return lo, hi

    @cached_property
    def values(self) -> list[Floats]:
        return self.stacked(lambda measure, groups: measure.pooled_values(groups), [np.nan] * 2)

    @cached_property
    def same_test_as(self) -> Ints:
        """Per event, the first event that has the same test: itself, or its complement over the whole grid."""
        return self.cells.per_event(lambda measure, rows: measure.same_test_as + rows.start)

    def can_pass(self, q: float) -> bool:
        """Whether the arm sizes let any test pass Holm's first step."""
        (p_min,) = self.stacked(lambda measure, groups: [measure.pooled_p_min(groups)], [1.0])
        return bool((p_min * self.size * len(np.unique(self.same_test_as)) < q).any())

    def holm(self) -> Floats:
        family, place = np.unique(self.same_test_as, return_inverse=True)
        return stats.holm(self.test.p[family].ravel()).reshape(len(family), -1)[place]


class Levels:
    """Which tests count. The levels in play share q equally, with Holm's procedure inside each."""

    def __init__(self, cells: Cells, slices: Slices, scope: str) -> None:
        self.cells, self.slicing, conditions = cells, slices, cells.p.shape[1]
        self.overall, self.slices = Pooled(cells, Groups.whole(conditions)), Pooled(cells, slices.groups)
        pooled = scope == "all" and conditions > 1
        playing = {
            "overall": pooled and self.overall.can_pass(cells.q),
            "slices": pooled and self.slices.can_pass(cells.q),
            "conditions": not pooled or cells.p_min.min() < cells.q / cells.size,
        }
        self.in_play = [name for name, plays in playing.items() if plays]
        self.share = cells.q / max(len(self.in_play), 1)

    def _counted(self, name: str, level: Pooled) -> Bools:
        if name in self.in_play:
            return level.holm() < self.share
        return np.zeros((len(self.cells.p), level.size), np.bool_)

    @cached_property
    def counted(self) -> dict[str, Bools]:
        return {
            "overall": self._counted("overall", self.overall),
            "slices": self._counted("slices", self.slices),
            "conditions": (self.cells.q_holm < self.share) & ("conditions" in self.in_play),
        }

    @cached_property
    def signs(self) -> dict[str, Floats]:
        """Per level, the sign of each test that counts, else 0."""
        signs = {
            "overall": self.overall.test.sign,
            "slices": self.slices.test.sign,
            "conditions": self.cells.sign,
        }
        return {name: signs[name] * counted for name, counted in self.counted.items()}

    @cached_property
    def all_signs(self) -> Floats:
        """The same with the levels side by side, a row per event."""
        return np.hstack(list(self.signs.values()))

    @cached_property
    def words(self) -> set[str]:
        return words_of(self.cells.events, self.all_signs)
