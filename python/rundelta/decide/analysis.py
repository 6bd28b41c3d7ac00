"""A comparison or a check: every part of the answer, each computed when it is first asked for."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any, TypeVar

import polars as pl

from rundelta.base.errors import InputError, StoreError
from rundelta.base.settings import DEFAULT_THRESHOLD, Settings
from rundelta.base.threads import side_by_side
from rundelta.decide import frames, hidden
from rundelta.decide.cautions import Caution
from rundelta.decide.cells import Cells
from rundelta.decide.clusters import Clusters
from rundelta.decide.doubts import Cause, Doubt, doubts
from rundelta.decide.findings import Finding, findings
from rundelta.decide.gate import FAILED, INCONCLUSIVE, PASSED, Gate
from rundelta.decide.levels import Levels
from rundelta.decide.looks import looks_of
from rundelta.decide.rule import Rule
from rundelta.decide.slices import slices_of
from rundelta.decide.verdict import decide
from rundelta.measures import beside, of_outcomes
from rundelta.measures.measure import Measure
from rundelta.stats.clusters import Spread
from rundelta.store.axes import axis_columns, column_names
from rundelta.store.engine import cursor, register
from rundelta.store.run import Run
from rundelta.store.schema import condition_label
from rundelta.summaries.counts import Counts
from rundelta.summaries.events import ERRORED, Event, is_log
from rundelta.summaries.study import Study

T = TypeVar("T")


class Analysis:
    def __init__(self, study: Study, settings: Settings) -> None:
        self.study, self.settings, self._derived = study, settings, dict[object, Any]()
        self.grid = study.counts.failing_errors() if settings.errors == "fail" else study.counts
        _refuse_disjoint(study, self.grid)
        self.outcomes = of_outcomes(study, self.grid, settings)
        self.counts, self.measures = (
            self.outcomes.counts,
            [*self._of_outcomes(), *beside(self.outcomes, settings)],
        )
        self.events: tuple[Event, ...] = tuple(event for measure in self.measures for event in measure.events)
        _refuse_shared_names(self.events)
        self.looks, self.clusters = looks_of(study, settings), Clusters() if study.cluster else None
        self.threshold, self.threshold_source = _threshold(study, settings)
        self.names = study.names
        self.axes = column_names(study.axis_types, frames.RESERVED)
        if settings.margin or settings.tolerate:
            _ = self.rule  # refuses a name that is no event's
        self.gate = Gate(self.levels, self.grid, self.rule, settings) if settings.fail_on else None

    def _of_outcomes(self) -> list[Measure]:
        """Runs that have only measures have no outcome to compare, unless it is to have errored."""
        if self.study.has_outcomes:
            return [self.outcomes]
        return [
            of_outcomes(self.study, self.grid.of_events(slice(1, None)), self.settings)
        ] * self.grid.errors_fail

    @cached_property
    def rule(self) -> Rule:
        return Rule.of(self.levels, self.settings)

    @cached_property
    def spread(self) -> Spread | None:
        """How the runs or clusters of one side differ, overall: a column of events."""
        if self.clusters is None:
            return None
        return Spread(*self.levels.overall.stacked(self.clusters.spread, [0.0] * 4 + [True] + [0.0] * 3))

    @cached_property
    def found(self) -> list[Finding]:
        return findings(self.levels)

    @cached_property
    def family(self) -> Cells:
        return Cells(self.measures, self.settings.q, self.settings.power, self.threshold, self._cautions)

    @property
    def _cautions(self) -> list[Caution]:
        return [caution for caution in (self.clusters, self.looks) if caution]

    @cached_property
    def formal(self) -> Cells:
        """The cells that the Poisson format knows: those of single outcomes."""
        if self.measures == [self.outcomes] and not self._cautions:
            return self.family
        return Cells([self.outcomes], self.settings.q, self.settings.power, self.threshold)

    @cached_property
    def levels(self) -> Levels:
        family, conditions = self._tested
        slices = slices_of(conditions, self.axes, self.study.order, self.study.tags)
        return Levels(
            family, slices, self.counts, self.settings.scope, self.looks.growth if self.looks else 1
        )

    @cached_property
    def _tested(self) -> tuple[Cells, pl.DataFrame]:
        return side_by_side(lambda: self.family, lambda: self.compared_conditions)

    @cached_property
    def compared_conditions(self) -> pl.DataFrame:
        """`config_hash`, the axes and `config`, in the order of the arrays."""
        compared = self.grid.comparable
        return self.all_conditions if compared.all() else self.all_conditions.filter(compared)

    @cached_property
    def all_conditions(self) -> pl.DataFrame:
        axes = axis_columns(self.study.axis_types, self.axes)
        try:
            with cursor() as connection:
                conditions = register(connection, self.grid.conditions)
                return connection.sql(f"SELECT config_hash, {axes} config FROM {conditions}").pl()
        except InputError as error:
            cause = f"a condition of {' or '.join(map(repr, self.names))} does not fit its manifest ({error})"
            raise StoreError(f"{cause}: correct the manifest's axis_types, or restore the run") from None

    @cached_property
    def word(self) -> str:
        """The verdict on the change, which a check turns into passed, failed or inconclusive."""
        return decide(self.levels, self.rule.margins, self.settings.scope)

    @property
    def kind(self) -> str:
        return self.settings.kind

    @property
    def stored_runs(self) -> list[Run]:
        """The runs of both sides, if a store holds them; otherwise none."""
        runs = [*self.study.members(0), *self.study.members(1)]
        return [run for run in runs if isinstance(run, Run)]

    @property
    def verdict(self) -> str:
        """The answer in a word."""
        if self.gate is None:
            return self.word
        return FAILED if self.gate.failed else INCONCLUSIVE if self.doubts else PASSED

    @property
    def comparison_verdict(self) -> str:
        """The word from the conditions alone, as the Poisson format defines it."""
        return self.formal.word

    @cached_property
    def doubts(self) -> list[Doubt]:
        """What keeps a check from passing."""
        if self.gate is None or self.gate.failed:
            return []
        if self.settings.scope != "all":
            return [Doubt(Cause.UNSPENT)] if self.looks and 1 < self.looks.growth < inf else []
        stricter = self.other_errors if self.settings.errors == "drop" else None
        return [
            *hidden.other_readings(self.study, self.settings, self._shows_loss),
            *(hidden.relapses(self.gate, self.clusters, self.counts) if self.clusters else ()),
            *doubts(self.study, self.gate, stricter.gate if stricter else None, self.looks, self.spread),
            *self.lost_categories,
        ]

    @cached_property
    def lost_categories(self) -> list[Doubt]:
        return list(hidden.lost_categories(self.study, self.outcomes, self.all_conditions, self.axes))

    def _shows_loss(self, study: Study, settings: Settings) -> bool:
        """Whether another reading of the runs fails, or finds more categories gone."""
        other = Analysis(study, settings)
        more_gone = len(other.lost_categories) > len(self.lost_categories)
        return more_gone or bool(other.gate and other.gate.failed)

    @cached_property
    def other_errors(self) -> "Analysis | None":
        """The same under the other way of treating errored episodes, where that can differ."""
        counts, method = self.study.counts, self.outcomes.method
        if not (counts.a.errored.any() or counts.b.errored.any()):
            return None
        if self.settings.errors == "drop":
            other = Analysis(
                self.study, replace(self.settings, errors="fail", method=self.outcomes.for_errors)
            )
            if other.outcomes.method == method:
                return other
            # Another test has other words for the same events, so only the errors' own rise speaks.
            return other if (other.levels.all_signs[other.events.index(ERRORED)] > 0).any() else None
        if not counts.comparable.any() or (self.outcomes.paired and not counts.paired):
            return None
        sizes = {
            option: {
                name: size
                for name, size in (getattr(self.settings, option) or {}).items()
                if name != ERRORED.name
            }
            for option in ("margin", "tolerate")
        }
        return Analysis(self.study, replace(self.settings, errors="drop", **sizes))

    @cached_property
    def cells(self) -> pl.DataFrame:
        """A row per event and condition."""
        return frames.cells_frame(
            self._tested[0],
            lambda: (self.levels.flags, self.levels.conditions_count),
            self.compared_conditions,
            self.clusters,
        )

    @cached_property
    def formal_cells(self) -> pl.DataFrame:
        """The rows of `formal`, with the format's own flags as their verdicts."""
        formal, levels = self.formal, self.levels
        if self.outcomes in self.measures and not self._cautions:
            return self.cells.head(formal.size).with_columns(
                verdict=frames.word_column(formal.events, formal.direction)
            )
        counted = levels.conditions_count[: len(formal.events)] & (self.outcomes in self.measures)
        return frames.cells_frame(formal, lambda: (formal.direction, counted), self.compared_conditions, None)

    @property
    def margins(self) -> dict[str, float]:
        return {
            event.name: margin for event, margin in zip(self.events, self.rule.margins.tolist(), strict=True)
        }

    @cached_property
    def overall(self) -> pl.DataFrame:
        """A row per event, over the whole grid."""
        return frames.overall_frame(self.levels, self.spread)

    @cached_property
    def slices(self) -> pl.DataFrame:
        """A row per event, axis and value."""
        return frames.slices_frame(self.levels)

    @cached_property
    def findings(self) -> pl.DataFrame:
        return frames.findings_frame(self.levels, self.found, self.compared_conditions)

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """A row per condition of either run, and whether it could be compared."""
        return frames.coverage_frame(self.grid, self.all_conditions)

    def derived(self, compute: Callable[["Analysis"], T]) -> T:
        """A part that a later layer adds, computed once."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        return self._derived[compute]

    def incidence(self, config_hashes: Iterable[str]) -> pl.DataFrame:
        """Both runs' cumulative incidence over time in these conditions; empty for runs without times."""
        from rundelta.measures.incidence import curves

        return curves(self.study, self.study.counts, config_hashes)


def _threshold(study: Study, settings: Settings) -> tuple[float, str]:
    if settings.threshold:
        return settings.threshold, "named"
    recorded = {value for run in study.runs if (value := run.manifest.environment.max_mde_accepted)}
    if recorded:
        return min(recorded), "recorded" if len(recorded) == 1 else "smaller"
    return DEFAULT_THRESHOLD, "default"


def _refuse_disjoint(study: Study, grid: Counts) -> None:
    if grid.comparable.any():
        return
    examples = []
    for name, arm in zip(study.names, (grid.a, grid.b), strict=True):
        if not arm.n.any():
            raise InputError(
                f"{name!r} has no episode with an outcome: compare once some have finished without an error"
            )
        examples.append(f"{name!r} has {condition_label(grid.conditions['config'].filter(arm.n > 0)[0])}")
    way_out = "give both the same axes and values"
    if study.runs and is_log(study.runs[0].manifest):
        way_out = "the logs share no case; if the change rewrote the inputs, add --choose match=id"
    raise InputError(f"the runs have no condition in common ({', and '.join(examples)}): {way_out}")


def _refuse_shared_names(events: tuple[Event, ...]) -> None:
    names = [event.name for event in events]
    for name in {name for name in names if names.count(name) > 1}:
        raise InputError(
            f"{name!r} names both an outcome and a measure: rename the column, or leave the measure out"
        )
