"""A comparison or a check: every part of the answer, each computed when it is first asked for."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import polars as pl

from rundelta.base.errors import InputError, StoreError, listing
from rundelta.base.settings import DEFAULT_THRESHOLD, Settings
from rundelta.base.threads import side_by_side
from rundelta.decide import frames
from rundelta.decide.cells import Cells
from rundelta.decide.doubts import Doubt, doubts
from rundelta.decide.gate import FAILED, INCONCLUSIVE, PASSED, Gate
from rundelta.decide.levels import Levels
from rundelta.decide.slices import slices_of
from rundelta.decide.verdict import decide
from rundelta.measures import of_outcomes
from rundelta.store.axes import axis_columns, column_names
from rundelta.store.engine import cursor, register
from rundelta.store.run import Run
from rundelta.store.schema import condition_label
from rundelta.summaries.counts import Counts
from rundelta.summaries.events import ERRORED, Event
from rundelta.summaries.study import Study

T = TypeVar("T")


class Analysis:
    def __init__(self, study: Study, settings: Settings) -> None:
        self.study, self.settings, self._derived = study, settings, dict[object, Any]()
        self.grid = study.counts.failing_errors() if settings.errors == "fail" else study.counts
        _refuse_disjoint(study, self.grid)
        self.outcomes = of_outcomes(study, self.grid, settings)
        self.counts, self.measures = self.outcomes.counts, [self.outcomes]
        self.events: tuple[Event, ...] = tuple(event for measure in self.measures for event in measure.events)
        self.threshold, self.threshold_source = _threshold(study, settings)
        self.names = study.names
        self.axes = column_names(study.axis_types, frames.RESERVED)
        _refuse_unknown_margins(self.events, settings)
        self.gate = Gate(self.levels, self.grid, settings) if settings.fail_on else None

    @cached_property
    def family(self) -> Cells:
        return Cells(self.measures, self.settings.q, self.settings.power, self.threshold)

    @cached_property
    def formal(self) -> Cells:
        """The cells that the Poisson format knows: those of single outcomes."""
        if self.measures == [self.outcomes]:
            return self.family
        return Cells([self.outcomes], self.settings.q, self.settings.power, self.threshold)

    @cached_property
    def levels(self) -> Levels:
        family, conditions = side_by_side(lambda: self.family, lambda: self.compared_conditions)
        columns = {axis: conditions[name] for axis, name in self.axes.items()}
        return Levels(family, slices_of(columns), self.settings.scope)

    @cached_property
    def compared_conditions(self) -> pl.DataFrame:
        """`config_hash`, the axes and `config`, in the order of the arrays."""
        compared = self.grid.comparable
        return self._all_conditions if compared.all() else self._all_conditions.filter(compared)

    @cached_property
    def _all_conditions(self) -> pl.DataFrame:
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
        return decide(self.levels, self.settings)

    @property
    def kind(self) -> str:
        return self.settings.kind

    @property
    def stored_runs(self) -> list[Run]:
        """Both runs, if a store holds them; otherwise none."""
        return [run for run in self.study.runs if isinstance(run, Run)]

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
        if self.gate is None or self.gate.failed or self.settings.scope != "all":
            return []
        stricter = self.other_errors if self.settings.errors == "drop" else None
        return list(doubts(self.study, self.gate, stricter.gate if stricter else None))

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
        margin = {event.name: self.settings.margin_of(event.name) for event in counts.events}
        return Analysis(self.study, replace(self.settings, errors="drop", margin=margin))

    @cached_property
    def cells(self) -> pl.DataFrame:
        """A row per event and condition."""
        return frames.cells_frame(self.levels, self.compared_conditions)

    @cached_property
    def overall(self) -> pl.DataFrame:
        """A row per event, over the whole grid."""
        return frames.overall_frame(self.levels)

    @cached_property
    def slices(self) -> pl.DataFrame:
        """A row per event, axis and value."""
        return frames.slices_frame(self.levels)

    @cached_property
    def counted_slices(self) -> pl.DataFrame:
        """The slices that count, clearest first, without their intervals."""
        return (
            frames.slices_frame(self.levels, interval=False).filter("counted").sort("p", maintain_order=True)
        )

    @cached_property
    def coverage(self) -> pl.DataFrame:
        """A row per condition of either run, and whether it could be compared."""
        return frames.coverage_frame(self.grid, self._all_conditions)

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
    raise InputError(
        f"the runs have no condition in common ({', and '.join(examples)}): give both the same axes and values"
    )


def _refuse_unknown_margins(events: tuple[Event, ...], settings: Settings) -> None:
    names = [event.name for event in events]
    if not isinstance(settings.margin, int | float) and (unknown := settings.margin.keys() - {"*", *names}):
        raise InputError(
            f"there is a margin for {listing(sorted(unknown))}, but the events compared are {listing(names)}"
        )
