"""Looking at a run while it grows: which rule keeps every look valid, and each test's share of the whole."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import ClassVar

import numpy as np

from rundelta.base.errors import InputError
from rundelta.base.settings import Settings
from rundelta.decide.cautions import At, normal_score
from rundelta.measures.measure import Interval, Measure
from rundelta.stats.looks import Budgeted, Early, Look, OpenEnded, information_share
from rundelta.store.run import Source
from rundelta.summaries.counts import Floats
from rundelta.summaries.groups import Groups
from rundelta.summaries.study import Study

USUAL_SIZE = 1_000  # episodes, at about which a rule for runs of unknown size is at its best


@dataclass(frozen=True)
class Looks:
    rule: Callable[[Floats], Look]  # from a test's share of the information
    planned: tuple[float, float]  # episodes, before and after
    seen: tuple[int, int]
    budget: int | None  # if the size is known
    declared: bool  # otherwise the look is early, and the finished run will get the last word

    keeps_margins: ClassVar[bool] = False  # they differ from look to look

    def p(self, measure: Measure, groups: Groups, p: Floats) -> Floats:
        return self.rule(self._shares(measure, groups)).p(p)

    def interval(self, measure: Measure, groups: Groups, delta: Floats, at: At, level: float) -> Interval:
        """The kernels take one level, so it is the furthest test's, and the others are stretched."""
        z = self.rule(self._shares(measure, groups)).z(level)
        used = float(np.min(self.rule(self._shares(measure, groups)).level(level)))
        (lo, hi), wider = at(used), np.maximum(z / normal_score((1 + used) / 2), 1)
        with np.errstate(invalid="ignore"):
            return np.fmin(lo, delta - (delta - lo) * wider), np.fmax(hi, delta + (hi - delta) * wider)

    def limit(self, measure: Measure, groups: Groups, limit: Floats, alpha: float, power: float) -> Floats:
        z = self.rule(self._shares(measure, groups)).z(1 - alpha)
        return limit * np.maximum(
            (z + normal_score(power)) / (normal_score(power) - normal_score(alpha / 2)), 1
        )

    @property
    def growth(self) -> float:
        """How many times its present size the after run may reach."""
        return self.planned[1] / max(self.seen[1], 1) if self.budget else inf

    def _shares(self, measure: Measure, groups: Groups) -> Floats:
        """A test is taken to get the share of the planned episodes that it has of the before run's."""
        n_a, n_b = map(groups.total, measure.sizes)
        mix = np.maximum(n_a, 1) / max(self.seen[0], 1)
        planned_a, planned_b = [min(self.planned)] * 2 if measure.paired else self.planned
        share = information_share(n_a, n_b, planned_a * mix, planned_b * mix)
        return np.minimum(share, 1) if self.budget else share


def looks_of(study: Study, settings: Settings) -> Looks | None:
    """None for runs whose sizes were fixed in advance."""
    before, after = seen = int(study.counts.a.rows.sum()), int(study.counts.b.rows.sum())
    runs = [*study.members(0), *study.members(1)]
    stopping = next((rule for run in reversed(runs) if (rule := run.manifest.own.stopping)), None)
    if budget := settings.budget or (stopping.budget if stopping else None):
        if after > budget and settings.budget:
            raise InputError(
                f"{study.names[1]!r} has {after:,} episodes, past its budget of {budget:,}: a budget is fixed before "
                "the first look, so compare only that many, or start again with a larger one"
            )
        # A before run that may still grow is planned like the after run. That is safe for one that does not.
        rounds = stopping.rounds if stopping and not settings.budget and _at_a_stop(runs) else inf
        return Looks(
            partial(Budgeted, rounds=rounds), (max(before, budget), max(after, budget)), seen, budget, True
        )
    partial_sides = [
        [run for run in study.members(side) if run.manifest.status == "partial"] for side in (0, 1)
    ]
    if not any(partial_sides):
        if any(map(_grew_after_a_look, runs)):
            return Looks(OpenEnded, (USUAL_SIZE, USUAL_SIZE), seen, None, True)
        return None
    if all(run.manifest.own.budget for side in partial_sides for run in side):
        a, b = (
            max(size, *(run.manifest.own.budget or 0 for run in side), 1)
            for size, side in zip(seen, partial_sides, strict=True)
        )
        return Looks(
            lambda share: Early(Budgeted(share), settings.q),
            (a, b),
            seen,
            b if partial_sides[1] else a,
            False,
        )
    usual = USUAL_SIZE if partial_sides[0] else before
    return Looks(lambda share: Early(OpenEnded(share), settings.q), (usual, usual), seen, None, False)


def _at_a_stop(runs: list[Source]) -> bool:
    return all(run.manifest.status == "complete" for run in runs)


def _grew_after_a_look(run: Source) -> bool:
    """A run that knew its size was always going to reach it."""
    looked = any(resume.get("after_comparison") for resume in run.manifest.environment.resumes)
    return looked and not run.manifest.own.budget
