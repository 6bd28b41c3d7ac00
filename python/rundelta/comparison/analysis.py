"""A comparison or a check: every part of the answer, each computed when it is first asked for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from rundelta.base.errors import InputError, StoreError, listing
from rundelta.base.threads import side_by_side
from rundelta.comparison import frames
from rundelta.comparison.cells import Cells
from rundelta.comparison.counts import Counts
from rundelta.comparison.events import ERRORED, Event
from rundelta.comparison.gate import FAILED, INCONCLUSIVE, PASSED, Gate
from rundelta.comparison.levels import Levels
from rundelta.comparison.long_table import long_table
from rundelta.comparison.methods import choose_method
from rundelta.comparison.prose import details, doubts, sentence
from rundelta.comparison.prose.doubts import Doubt
from rundelta.comparison.settings import DEFAULT_THRESHOLD, Settings
from rundelta.comparison.study import Study
from rundelta.comparison.verdict import decide
from rundelta.store.axes import axis_columns, column_names
from rundelta.store.engine import cursor, register
from rundelta.store.schema import condition_label

if TYPE_CHECKING:
    from rundelta.comparison.fragility import Fragility
    from rundelta.comparison.layered import LayeredReport


class Analysis:
    def __init__(self, study: Study, settings: Settings) -> None:
        self.study, self.settings = study, settings
        self.grid = study.counts.failing_errors() if settings.errors == "fail" else study.counts
        _refuse_disjoint(study, self.grid)
        self.counts = self.grid.only(self.grid.comparable)
        self.events: tuple[Event, ...] = self.counts.events
        self.method = choose_method(study, self.counts, settings)
        self.threshold, self.threshold_source = _threshold(study, settings)
        self.names = study.names
        self.axes = column_names(study.axis_types, frames.RESERVED)
        _refuse_unknown_margins(self.events, settings)
        self.gate = Gate(self.levels, self.grid, settings) if settings.fail_on else None

    @cached_property
    def family(self) -> Cells:
        return Cells(self.method, self.settings.q, self.settings.power, self.threshold)

    @cached_property
    def levels(self) -> Levels:
        family, conditions = side_by_side(lambda: self.family, lambda: self.compared_conditions)
        columns = {axis: conditions[name] for axis, name in self.axes.items()}
        return Levels(family, columns, self.settings.scope)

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
    def verdict(self) -> str:
        """The answer in a word."""
        if self.gate is None:
            return self.word
        return FAILED if self.gate.failed else INCONCLUSIVE if self.doubts else PASSED

    @property
    def comparison_verdict(self) -> str:
        """The word from the conditions alone, as the Poisson format defines it."""
        return self.family.word

    @cached_property
    def sentence(self) -> str:
        """The answer in a sentence: the overall change, and where the word comes from."""
        return sentence.sentence(self)

    @cached_property
    def details(self) -> list[tuple[str, str]]:
        """The labelled lines that stand under the verdict."""
        return details.details(self)

    @cached_property
    def doubts(self) -> list[Doubt]:
        """What keeps a check from passing."""
        return doubts.doubts(self, self.gate) if self.gate and self.settings.scope == "all" else []

    @cached_property
    def other_errors(self) -> Analysis | None:
        """The same under the other way of treating errored episodes, where that can differ."""
        counts = self.study.counts
        if not (counts.a.errored.any() or counts.b.errored.any()):
            return None
        if self.method.about_time:  # errors have no time, so they are tested by their share, and alone
            other = Analysis(self.study, replace(self.settings, errors="fail", method="fisher_bh"))
            rose = (other.levels.all_signs[other.events.index(ERRORED)] > 0).any()
            return other if rose else None
        if self.settings.errors == "drop":
            return Analysis(self.study, replace(self.settings, errors="fail", method=self.method.name))
        if not counts.comparable.any() or (self.method.name == "mcnemar_bh" and not counts.paired):
            return None
        margin = {event.name: self.settings.margin_of(event.name) for event in counts.events}
        return Analysis(self.study, replace(self.settings, errors="drop", margin=margin))

    @cached_property
    def cells(self) -> pl.DataFrame:
        """A row per event and condition."""
        return frames.cells_frame(self.levels, self.compared_conditions)

    @cached_property
    def conditions(self) -> pl.DataFrame:
        """The long table: a row per event, condition, arm and metric."""
        return long_table(self.cells)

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

    @cached_property
    def fragility(self) -> Fragility:
        """The fewest stored outcomes found that would change `comparison_verdict`, and which they are."""
        from rundelta.comparison.fragility import fragility

        return fragility(self)

    @cached_property
    def tree(self) -> LayeredReport:
        """The layered report: did anything change, in which groups, and in which of their conditions."""
        from rundelta.comparison.layered import layered_report

        return layered_report(self)

    def incidence(self, config_hashes: Iterable[str]) -> pl.DataFrame:
        """Both runs' cumulative incidence over time in these conditions; empty for runs without times."""
        from rundelta.comparison.incidence import curves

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
