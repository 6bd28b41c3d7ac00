"""Three levels at one error rate: the whole grid, its slices and its conditions."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial, reduce
from operator import add

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from rundelta import stats
from rundelta.base.array_types import Bools, Floats
from rundelta.decide.cautions import cautious_interval, cautious_p
from rundelta.decide.cells import UNTESTED, Cells, spread
from rundelta.decide.slices import Slices
from rundelta.measures.measure import LEVEL, Interval, Measure, Test
from rundelta.stats.discrete import Family
from rundelta.stats.groups import Groups
from rundelta.stats.multiplicity import weighted_holm
from rundelta.summaries.counts import Counts

SMALL_SHARE = 0.2  # of q, for conditions so small that only their margins let any count
_WORTH_TESTING = 1.9  # a slice's normal score, under which its exact p could not count
_ROUGHNESS = 100  # how many times its exact p a slice's normal p may be, near its bar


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

    def holm(self, weights: Floats, among: Bools | bool = True) -> Floats:
        """Adjusted p-values, for groups with these parts of the error rate. Only those `among` can count."""
        family, place = np.unique(self.cells.same_test_as, return_inverse=True)
        p, rest = np.ones((len(family), self.size)), max(1 - weights.sum(), 0)
        np.minimum.at(p, place, np.where(among, self.test.p[family][place], 1))
        return weighted_holm(p, np.broadcast_to(weights / len(family), p.shape), rest)[place]


def offered_to_conditions(q: float, others: int, large: bool) -> float:
    """Their part of q beside so many other levels. They are `large` if Holm's procedure could count one."""
    return q / (others + 1) if large or not others else q * SMALL_SHARE


class Levels:
    """Which tests count. The levels in play share q, with a step-down procedure inside each.

    Among slices and among conditions, losses do not lower the bar for gains, nor gains for losses.

    `growth` is how many times its size a run that is looked at early may reach: the shares of q must not
    change from look to look, so they go by that size.
    """

    def __init__(self, cells: Cells, slices: Slices, counts: Counts, scope: str, growth: float = 1) -> None:
        self.cells, self.slices, self._counts, conditions = cells, slices, counts, cells.p.shape[1]
        self.overall, self._slices_found = Pooled(cells, Groups.whole(conditions)), dict[bool, Floats]()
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
        return {
            "overall": self._overall_signs,
            "slices": self._slice_signs(good=True) + self._slice_signs(good=False),
            "conditions": self.cell_signs * self.conditions_count,
        }

    def any_counts(self, good: bool) -> bool:
        """Whether a gain does, or a loss. The slices cost most, and are tested only if it rests on them."""
        others = np.hstack([self._overall_signs, self.cell_signs * self.conditions_count])
        return bool(self._side(others, good).any() or self._slice_signs(good).any())

    def _side(self, signs: Floats, good: bool) -> Bools:
        """The gains or the losses. For an event without a kind, a fall goes with the gains."""
        return signs * np.array([[event.harm or 1] for event in self.cells.events]) * (-1 if good else 1) > 0

    @cached_property
    def _overall_signs(self) -> Floats:
        counts = self.overall.holm(np.ones(1)) < self.share if "overall" in self.in_play else False
        return self.earned(self.overall.test, self.overall.groups) * counts

    @cached_property
    def cell_signs(self) -> Floats:
        return self.earned(Test(self.cells.delta, self.cells.sign, self.cells.p), None)

    @cached_property
    def flags(self) -> Floats:
        """The sign of each cell that is flagged or counts."""
        return self.cell_signs * (self.cells.flagged | self.conditions_count)

    def earned(self, test: Test, groups: Groups | None) -> Floats:
        """The signs, but for gains in an outcome of which a rise in errors could be the larger part."""
        a, b = self._counts.a, self._counts.b
        if not b.errored.any():
            return test.sign
        total = groups.total if groups else np.asarray
        more = total(b.errored) / total(b.rows) - total(a.errored) / total(a.rows)
        harm = np.array([[event.harm * bool(event.labels)] for event in self.cells.events])
        return test.sign * ~((test.sign * harm < 0) & (more > np.abs(test.delta) / 2))

    @cached_property
    def conditions_count(self) -> Bools:
        cells, share = self.cells, self.conditions_share
        if self._nulls is None:
            joint = cells.q_holm if len(cells.measures) == 1 else stats.holm(cells.p.ravel())
            return (joint.reshape(cells.p.shape) < share) & (self.cell_signs != 0)
        (tested,), counts = cells.stacked(lambda *_: [True], [False]), np.zeros(cells.p.shape, np.bool_)
        for good in True, False:
            if (p := np.where(self._side(cells.sign, good), cells.p, 1)[tested]).min() < share:
                counts[tested] |= self._nulls.step_down(p, share) < share
        return counts & (self.cell_signs != 0)

    @cached_property
    def _slice_leads(self) -> Floats:
        """The sign of each slice whose normal score is near enough to its bar for an exact test."""
        slices, scores = self.slices, self.cells.scores
        if "slices" not in self.in_play:
            return np.zeros((len(self.cells.events), slices.groups.size))
        near = np.minimum(_ROUGHNESS * self.share * slices.weights / self.events, 1)
        bar, total = np.maximum(-ndtri(near / 2), _WORTH_TESTING), slices.groups.total(scores.total)
        return np.sign(total) * ((total / bar) ** 2 > slices.groups.total(scores.variance))

    def _slice_signs(self, good: bool) -> Floats:
        if good not in self._slices_found:
            slices, signs = self.slices, np.zeros(self._slice_leads.shape)
            if (chosen := self._side(self._slice_leads, good).any(axis=0) & (slices.weights > 0)).any():
                tested = Pooled(self.cells, slices.groups.chosen(chosen))
                own = self._side(tested.test.sign, good)
                counts = own & (tested.holm(slices.weights[chosen], own) < self.share)
                signs[:, chosen] = self.earned(tested.test, tested.groups) * counts
            self._slices_found[good] = signs[:, slices.same_as]
        return self._slices_found[good]

    @cached_property
    def all_signs(self) -> Floats:
        """The levels side by side, a row per event."""
        return np.hstack(list(self.signs.values()))
