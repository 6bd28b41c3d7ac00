"""Three levels at one error rate: the whole grid, its slices and its conditions."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial, reduce
from operator import add

import numpy as np
from numpy.typing import ArrayLike

from rundelta import stats
from rundelta.decide.cautions import cautious_interval, cautious_p
from rundelta.decide.cells import UNTESTED, Cells, spread
from rundelta.decide.slices import Slices
from rundelta.measures.measure import Interval, Measure, Test
from rundelta.stats.discrete import Family
from rundelta.stats.multiplicity import weighted_holm
from rundelta.summaries.counts import Bools, Counts, Floats
from rundelta.summaries.groups import Groups

LEVEL = 0.95  # of overall and slice intervals
SMALL_SHARE = 0.2  # of q, for conditions so small that only their margins let any count
_WORTH_TESTING = 1.9  # a slice's normal score, under which its exact p could not count


class Pooled:
    """Tests over groups of conditions, as arrays of the shape (events, groups)."""

    def __init__(self, cells: Cells, groups: Groups) -> None:
        self.cells, self.groups, self.size = cells, groups, groups.size
        self._own = {measure: groups.within(measure.covers) for measure in cells.measures}
        self._tests: dict[Measure, Test] = {}

    def stacked(
        self, each: Callable[[Measure, Groups], Iterable[ArrayLike]], blanks: Sequence[ArrayLike]
    ) -> list[np.ndarray]:
        """The arrays that `each` gives for a measure and the groups that it has, over all of both."""
        found = []
        for measure, (groups, has) in self._own.items():
            parts = zip(each(measure, groups) if groups.size else blanks, blanks, strict=True)
            found.append([spread(part, len(measure.events), has, blank) for part, blank in parts])
        return [np.vstack(parts) for parts in zip(*found, strict=True)]

    def _test(self, measure: Measure, groups: Groups) -> Test:
        if measure not in self._tests:
            test = measure.pooled_test(groups)
            self._tests[measure] = test._replace(p=cautious_p(self.cells.cautions, measure, groups, test.p))
        return self._tests[measure]

    @cached_property
    def test(self) -> Test:
        return Test(*self.stacked(self._test, UNTESTED))

    @cached_property
    def _intervals(self) -> list[Floats]:
        def own(measure: Measure, groups: Groups) -> list[Floats]:
            at, delta = partial(measure.pooled_interval, groups), self._test(measure, groups).delta
            return [*cautious_interval(self.cells.cautions, measure, groups, delta, at, LEVEL)]

        return self.stacked(own, [np.nan] * 2)

    @property
    def interval(self) -> Interval:
        """Without an end where the episodes give none."""
        lo, hi = self._intervals
        return np.where(np.isnan(lo), -np.inf, lo), np.where(np.isnan(hi), np.inf, hi)

    @cached_property
    def values(self) -> list[Floats]:
        return self.stacked(lambda measure, groups: measure.pooled_values(groups), [np.nan] * 2)

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def relative(self) -> list[Floats]:
        """The change over the size of the value before, and its interval."""
        rows = dict(zip(self.cells.measures, self.cells.rows, strict=True))
        delta, before = self.test.delta, np.where(self.values[0] == 0, np.nan, np.abs(self.values[0]))

        def own(measure: Measure, groups: Groups) -> list[Floats]:
            lo, hi, size = (x[rows[measure]][:, self._own[measure][1]] for x in (*self._intervals, before))
            if not self.cells.cautions:
                return [*measure.pooled_relative(groups, LEVEL, (lo, hi))]
            plain = measure.pooled_interval(groups, LEVEL)
            ends = zip(measure.pooled_relative(groups, LEVEL, plain), (lo, hi), plain, strict=True)
            return [end + (wide - narrow) / size for end, wide, narrow in ends]

        return [delta / before, *self.stacked(own, [np.nan] * 2)]

    def p_min(self) -> Floats:
        return self.stacked(lambda measure, groups: [measure.pooled_p_min(groups)], [1.0])[0]

    def holm(self, weights: Floats) -> Floats:
        """Adjusted p-values, for groups with these parts of the error rate."""
        family, place = np.unique(self.cells.same_test_as, return_inverse=True)
        p, rest = self.test.p[family], max(1 - weights.sum(), 0)
        return weighted_holm(p, np.broadcast_to(weights / len(family), p.shape), rest)[place]


def offered_to_conditions(q: float, others: int, large: bool) -> float:
    """Their part of q beside so many other levels. They are `large` if Holm's procedure could count one."""
    return q / (others + 1) if large or not others else q * SMALL_SHARE


class Levels:
    """Which tests count. The levels in play share q, with a step-down procedure inside each.

    `growth` is how many times its size a run that is looked at early may reach: the shares of q must not
    change from look to look, so they go by that size.
    """

    def __init__(self, cells: Cells, slices: Slices, counts: Counts, scope: str, growth: float = 1) -> None:
        self.cells, self.slices, self._counts, conditions = cells, slices, counts, cells.p.shape[1]
        self.overall = Pooled(cells, Groups.whole(conditions))
        self._pooled, self.events = scope == "all" and conditions > 1, len(np.unique(cells.same_test_as))
        playing = {"overall": False, "slices": False}
        if self._pooled:
            playing["overall"] = self.overall.p_min().min() ** growth < cells.q / self.events
            least = Pooled(cells, slices.groups).p_min().min(axis=0) ** growth
            playing["slices"] = (least < cells.q * slices.weights / self.events).any()
        others = sum(map(bool, playing.values()))
        large = cells.p_min.min() ** growth < cells.q / cells.size
        offered = offered_to_conditions(cells.q, others, large)
        if others and not large and (not self._nulls or cells.p_min.min() >= offered):
            offered = 0.0
        self.conditions_share = self._nulls.spend(offered) if self._nulls and offered else offered
        self.in_play = [
            name for name, plays in (playing | {"conditions": self.conditions_share}).items() if plays
        ]
        self.share = (cells.q - self.conditions_share) / others if others else cells.q

    @cached_property
    def _nulls(self) -> Family | None:
        """Given their margins most small tables cannot reach a small p, and need none of the error rate."""
        if self._pooled and all(caution.keeps_margins for caution in self.cells.cautions):
            return reduce(add, (measure.nulls() for measure in self.cells.measures))
        return None

    @cached_property
    def signs(self) -> dict[str, Floats]:
        """Per level, the sign of each test that counts, else 0."""
        cells, whole = self.cells, np.ones(1)
        counts = self.overall.holm(whole) < self.share if "overall" in self.in_play else False
        return {
            "overall": self.earned(self.overall.test, self.overall.groups) * counts,
            "slices": self._slice_signs(),
            "conditions": self.cell_signs * self._conditions_count(cells),
        }

    @cached_property
    def cell_signs(self) -> Floats:
        return self.earned(Test(self.cells.delta, self.cells.sign, self.cells.p), None)

    @cached_property
    def flags(self) -> Floats:
        """The sign of each cell that is flagged or counts."""
        return self.cell_signs * (self.cells.flagged | self.counted["conditions"])

    def earned(self, test: Test, groups: Groups | None) -> Floats:
        """The signs, but for gains in an outcome of which a rise in errors could be the larger part."""
        a, b = self._counts.a, self._counts.b
        if not b.errored.any():
            return test.sign
        total = groups.total if groups else np.asarray
        more = total(b.errored) / total(b.rows) - total(a.errored) / total(a.rows)
        harm = np.array([[event.harm * bool(event.labels)] for event in self.cells.events])
        return test.sign * ~((test.sign * harm < 0) & (more > np.abs(test.delta) / 2))

    def _conditions_count(self, cells: Cells) -> Bools:
        if self._nulls is None:
            joint = (
                cells.q_holm
                if len(cells.measures) == 1
                else stats.holm(cells.p.ravel()).reshape(cells.p.shape)
            )
            return joint < self.conditions_share
        (tested,), counts = (
            cells.stacked(lambda measure, _: [True], [False]),
            np.zeros(cells.p.shape, np.bool_),
        )
        # Losses do not lower the bar for gains, nor gains for losses: each side of a trade stands alone.
        good = cells.sign * np.array([[event.harm or 1] for event in cells.events]) < 0
        for side in (good, ~good) if self.conditions_share else ():
            if (p := np.where(side, cells.p, 1)[tested]).min() < self.conditions_share:
                counts[tested] |= self._nulls.step_down(p, self.conditions_share) < self.conditions_share
        return counts

    def _slice_signs(self) -> Floats:
        slices, scores = self.slices, self.cells.scores
        signs = np.zeros((len(self.cells.events), slices.groups.size))
        if "slices" in self.in_play:
            large = slices.groups.total(scores.total) ** 2 > _WORTH_TESTING**2 * slices.groups.total(
                scores.variance
            )
            if (chosen := large.any(axis=0) & (slices.weights > 0)).any():
                tested = Pooled(self.cells, slices.groups.chosen(chosen))
                counts = tested.holm(slices.weights[chosen]) < self.share
                signs[:, chosen] = self.earned(tested.test, tested.groups) * counts
        return signs[:, slices.same_as]

    @cached_property
    def counted(self) -> dict[str, Bools]:
        return {name: signs != 0 for name, signs in self.signs.items()}

    @cached_property
    def all_signs(self) -> Floats:
        """The levels side by side, a row per event."""
        return np.hstack(list(self.signs.values()))
