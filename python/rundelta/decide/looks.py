"""Looking at a run while it grows: which rule keeps every look valid, and each test's share of the whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import Any, ClassVar

import numpy as np

from rundelta.base.array_types import Floats
from rundelta.base.errors import InputError
from rundelta.base.settings import Settings
from rundelta.decide.cautions import At, normal_score
from rundelta.measures.measure import Interval, Measure
from rundelta.stats.groups import Groups
from rundelta.stats.looks import Budgeted, Early, Look, OpenEnded, information_share
from rundelta.store.run import Source
from rundelta.summaries.study import Study
from rundelta.summaries.summary import Summary

USUAL_SIZE = 1_000  # episodes, at about which a rule for runs of unknown size is at its best


@dataclass(frozen=True, eq=False)
class Looks:
    """The rule and the planned sizes must be the same at every look, so neither may depend on what was seen."""

    seen: tuple[int, int]  # episodes, before and after
    mix: Floats  # per compared condition, its share of the before run
    whole: float  # the share of the before run that any filter leaves
    planned: tuple[int, int] = (USUAL_SIZE, USUAL_SIZE)
    rule: Callable[[Floats], Look] = OpenEnded  # from a test's share of the information
    side: int = 1  # the one that grows
    budget: int | None = None  # that side's, if its size is known
    declared: bool = True  # otherwise the look is early, and the finished run will get the last word
    covered: bool = True  # no sweep is still in its first round, so the conditions are all known

    keeps_margins: ClassVar[bool] = False  # they differ from look to look

    def p(self, measure: Measure, groups: Groups, p: Floats) -> Floats:
        return self._look(measure, groups).p(p)

    def interval(self, measure: Measure, groups: Groups, delta: Floats, at: At, level: float) -> Interval:
        """The kernels take one level, so it is the lowest that a test needs, and the others are stretched."""
        look = self._look(measure, groups)
        used = float(np.min(look.level(level)))
        (lo, hi), wider = at(used), np.maximum(look.z(level) / normal_score((1 + used) / 2), 1)
        with np.errstate(invalid="ignore"):
            return np.fmin(lo, delta - (delta - lo) * wider), np.fmax(hi, delta + (hi - delta) * wider)

    def limit(self, measure: Measure, groups: Groups, limit: Floats, alpha: float, power: float) -> Floats:
        z, z_power = self._look(measure, groups).z(1 - alpha), normal_score(power)
        return limit * np.maximum((z + z_power) / (z_power - normal_score(alpha / 2)), 1)

    @property
    def growth(self) -> float:
        """How many times its present size the run may reach."""
        return self.budget / max(self.seen[self.side], 1) if self.budget else inf

    def _look(self, measure: Measure, groups: Groups) -> Look:
        """A test is to get the share of the planned episodes that it has of the before run's."""
        mix = self.mix[measure.covers]
        mix = np.where(groups.sizes == len(mix), self.whole, groups.total(mix))
        planned_a, planned_b = [min(self.planned)] * 2 if measure.paired else self.planned
        share = information_share(*map(groups.total, measure.sizes), planned_a * mix, planned_b * mix)
        return self.rule(np.minimum(share, 1) if self.budget else share)


def looks_of(study: Study, settings: Settings) -> Looks | None:
    """None for runs whose sizes were fixed in advance."""
    before, after = sides = study.members(0), study.members(1)
    # A run that has its whole budget is an ordinary baseline.
    ruled = any(0 < _budget(run) != _episodes(run) for run in before), any(map(_budget, after))
    early = [[run for run in side if _is_partial(run) and not _budget(run)] for side in sides]
    grown_from = list(_sizes_outgrown(before, after))
    if not (settings.budget or any(ruled) or any(early) or grown_from):
        return None

    grid = study.counts.failing_errors() if settings.errors == "fail" else study.counts
    kept = int(grid.a.rows.sum()), int(grid.b.rows.sum())
    seen = (sum(map(_episodes, before)), sum(map(_episodes, after))) if settings.where else kept
    covered = not any(map(_in_first_round, [*before, *after]))
    looks = Looks(seen, grid.a.rows[grid.comparable] / seen[0], kept[0] / seen[0], covered=covered)
    planned = seen[0] + sum(map(_to_come, before)), seen[1] + sum(map(_to_come, after))
    if settings.budget and not (ruled[1] and settings.budget == sum(map(_budget, after))):
        _refuse_past(study.names[1], seen[1], budget := settings.budget)
        # The before run is planned as if it grew too, which is safe for one that does not.
        return replace(looks, planned=(max(seen[0], budget), budget), rule=Budgeted, budget=budget)
    for run in filter(_budget, after):
        _refuse_past(run.name, _episodes(run), _budget(run))
    if grown_from:
        return replace(looks, planned=(size := min(grown_from), size))
    if any(early):
        looks = replace(looks, side=(side := int(bool(early[1]))), declared=False)
        if all(run.manifest.own.budget for runs in early for run in runs):
            return replace(looks, planned=planned, rule=_early(Budgeted, settings.q), budget=planned[side])
        size = USUAL_SIZE if any(map(_is_partial, sides[1 - side])) else seen[1 - side]
        return replace(looks, planned=(size, size), rule=_early(OpenEnded, settings.q))
    rule, side = partial(Budgeted, rounds=inf if ruled[0] else _rounds(after, seen[1])), int(ruled[1])
    return replace(looks, planned=planned, rule=rule, side=side, budget=planned[side])


def _early(rule: Callable[[Floats], Look], q: float) -> Callable[[Floats], Look]:
    return lambda share: Early(rule(share), q)


def _is_partial(run: Source) -> bool:
    return run.manifest.status == "partial"


def _episodes(run: Source) -> int:
    return int(Summary(run).tally([""], False).conditions["rows"].sum())


def _budget(run: Source) -> int:
    """Of a run that may end before it; otherwise 0."""
    own = run.manifest.own
    return own.stopping.budget * max(len(own.merged_from), 1) if own.stopping else 0


def _to_come(run: Source) -> int:
    most = _budget(run) or (_is_partial(run) and run.manifest.own.budget)
    return max(most - _episodes(run), 0) if most else 0


def _rounds(runs: Sequence[Source], seen: int) -> float:
    """The rounds of a run that is seen where its rule could stop it. Anywhere else, any moment is a look."""
    rule = runs[0].manifest.own.stopping
    return rule.rounds if rule and len(runs) == 1 and seen in stops(rule.budget, rule.rounds) else inf


def stops(budget: int, rounds: int) -> list[int]:
    """The episodes at the end of each round."""
    return [budget * number // rounds for number in range(1, rounds + 1)]


def _in_first_round(run: Source) -> bool:
    conditions = run.manifest.sweep.get("configs") or ()
    return _is_partial(run) and bool(conditions) and _episodes(run) < len(conditions)


def _sizes_outgrown(before: Sequence[Source], after: Sequence[Source]) -> Iterator[int]:
    """The sizes that runs went past after a look. A baseline cannot have grown for a run that came later."""
    began = min((f"{run.manifest.created_at:%Y-%m-%dT%H:%M:%SZ}" for run in after), default="")
    for runs, since in (before, began), (after, ""):
        for run in runs:
            for resume in run.manifest.environment.resumes:
                if resume.get("after_comparison") and _grew(run, resume) and str(resume.get("at")) > since:
                    yield resume.get("episodes_before") or USUAL_SIZE


def _grew(run: Source, resume: dict[str, Any]) -> bool:
    """A run that knew its size was always going to reach it."""
    if "replicates_before" in resume:
        return bool(resume.get("extended")) or resume.get("replicates_after") != resume["replicates_before"]
    return not run.manifest.own.budget


def _refuse_past(name: str, episodes: int, budget: int) -> None:
    if episodes > budget:
        raise InputError(
            f"{name!r} has {episodes:,} episodes, past its budget of {budget:,}: a budget is fixed before "
            "the first look, so compare only that many, or start again with a larger one"
        )
