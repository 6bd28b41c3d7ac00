"""Three levels at one error rate: the whole grid, its slices and its conditions."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from rundelta import stats
from rundelta.comparison.cells import Cells, words_of
from rundelta.comparison.counts import Bools, Floats, Ints
from rundelta.comparison.methods.method import Interval, Method, Shares, Test
from rundelta.stats.arrays.segments import group_sums


class Partition(NamedTuple):
    """The conditions, grouped by the values of one axis."""

    axis: str
    group: Ints  # per condition
    tested: Bools  # per group
    values: pl.Series  # of the tested groups
    sizes: Ints


def partitions(axes: Mapping[str, pl.Series]) -> list[Partition]:
    """The slices: a value shared by more than one condition, and fewer than all."""
    found = []
    for axis, column in axes.items():
        values = column.unique().sort()
        if 1 < len(values) < len(column):
            numbered = values.to_frame("value").with_row_index("group")
            joined = column.to_frame("value").join(numbered, "value", nulls_equal=True, maintain_order="left")
            group = joined["group"].to_numpy().astype(np.int64)
            sizes = np.bincount(group)
            found.append(Partition(axis, group, sizes > 1, values.filter(sizes > 1), sizes[sizes > 1]))
    return found


class Pooled:
    """One level's tests over groups of conditions, as arrays of the shape (events, groups)."""

    def __init__(self, method: Method, parts: Sequence[Partition]) -> None:
        self.method, self.parts = method, parts
        self.size = sum(len(part.values) for part in parts)

    def _by_group(self, pooled: Callable[[Ints], ArrayLike], *fields: int) -> Floats:
        """What `pooled` gives for the tested groups of every axis, of the shape (*fields, events, groups)."""
        kept = [np.compress(part.tested, pooled(part.group), axis=-1) for part in self.parts]
        return np.concatenate([np.empty((*fields, len(self.method.counts.events), 0)), *kept], axis=-1)

    @cached_property
    def test(self) -> Test:
        return Test(*self._by_group(self.method.pooled_test, len(Test._fields)))

    @cached_property
    def interval(self) -> Interval:
        lo, hi = self._by_group(self.method.pooled_interval, 2)
        return lo, hi

    @cached_property
    def rates(self) -> tuple[Floats, Floats]:
        """Before and after, so that their difference is `delta` even where the arms' mixes differ."""
        before = self._by_group(self.method.pooled_rate)
        return before, np.clip(before + self.test.delta, 0, 1)

    @cached_property
    def totals(self) -> Shares:
        tables = np.broadcast_arrays(*self.method.shares)
        return Shares(*(self._by_group(partial(group_sums, table=one)).astype(np.int64) for one in tables))

    @cached_property
    def same_test_as(self) -> Ints:
        """Per event, the first event that has the same test: itself, or its complement over the whole grid."""
        counts = self.method.counts
        first, occurring = np.arange(len(counts.events)), np.flatnonzero(counts.occurring)
        exhaustive = all(arm.events.sum() == arm.n.sum() for arm in (counts.a, counts.b))
        if len(occurring) == 2 and exhaustive and not self.method.about_time:
            first[occurring[1]] = occurring[0]
        return first

    def can_pass(self, q: float) -> bool:
        """Whether the arm sizes let any test pass Holm's first step."""
        tests = self.size * len(np.unique(self.same_test_as))
        return any(self.method.pooled_p_min(part.group)[part.tested].min() < q / tests for part in self.parts)

    def holm(self) -> Floats:
        family, place = np.unique(self.same_test_as, return_inverse=True)
        return stats.holm(self.test.p[family].ravel()).reshape(len(family), -1)[place]


class Levels:
    """Which tests count. The levels in play share q equally, with Holm's procedure inside each."""

    def __init__(self, cells: Cells, axes: Mapping[str, pl.Series], scope: str) -> None:
        self.cells, conditions = cells, cells.p.shape[1]
        whole = Partition(
            "", np.zeros(conditions, np.int64), np.array([True]), pl.Series([""]), np.array([conditions])
        )
        self.overall, self.slices = Pooled(cells.method, [whole]), Pooled(cells.method, partitions(axes))
        pooled = scope == "all" and conditions > 1
        playing = {
            "overall": pooled and self.overall.can_pass(cells.level),
            "slices": pooled and self.slices.can_pass(cells.level),
            "conditions": not pooled or cells.p_min.min() < cells.level / cells.size,
        }
        self.in_play = [name for name, plays in playing.items() if plays]
        self.share = cells.level / max(len(self.in_play), 1)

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
        return words_of(self.cells.counts.events, self.all_signs)
