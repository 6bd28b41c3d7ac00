"""Each event's value from run to run, and the runs at which it turned."""

import logging
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rundelta.base.column_names import SOURCE_FILE, listed, name_key
from rundelta.base.errors import InputError, RundeltaError, StoreError, listing
from rundelta.base.measure_names import MeasureName, parse_measures
from rundelta.base.progress import progress
from rundelta.base.settings import Settings, as_words
from rundelta.batch.choosing import chosen_runs
from rundelta.batch.series import BASELINE, NOT_COMPARED, REFUSED, Columns, Series, Turn
from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import NO_CHANGE, TOO_SMALL
from rundelta.decide.verdict import decide, overall_bounds
from rundelta.store.catalog import Catalog
from rundelta.store.choosing import Reference, find_side, is_group
from rundelta.store.run import Run, Source
from rundelta.summaries.comparing import Side, refuse_filter_on, study_of
from rundelta.summaries.design import arrange
from rundelta.summaries.early_logs import by_ids
from rundelta.summaries.events import is_log
from rundelta.summaries.filters import Filter
from rundelta.summaries.inference import names_cases
from rundelta.summaries.numbers import measured_column
from rundelta.summaries.profiles import Profiles, profiles_of
from rundelta.summaries.regrouping import column_names, count_values
from rundelta.summaries.summary import Summary

COLUMNS = {
    "run_id": pl.String,
    "run_name": pl.String,
    "created_at": pl.Datetime("us"),
    "event": pl.String,
    **dict.fromkeys(("n", "events"), pl.Int64),
    **dict.fromkeys(("rate", "rate_lo", "rate_hi", "delta", "ci_lo", "ci_hi"), pl.Float64),
    "verdict": pl.String,
    "turned": pl.Boolean,
    "problem": pl.String,
    **dict.fromkeys(("series", "errored"), pl.Int64),
    **dict.fromkeys(("title", "value_unit"), pl.String),
    **dict.fromkeys(("value", "value_lo", "value_hi", "run_sd"), pl.Float64),
    "slice": pl.String,
}
_RECENT_SERIES = 50  # those that a run with a new set of conditions may join

Read = Callable[[Mapping[str, Summary], Sequence[MeasureName], float | None], Profiles]


def history(
    root: Path, baseline: Reference | None = None, runs: Sequence[Reference] | None = None, **settings: Any
) -> pl.DataFrame:
    """A row per run and event, oldest first. Nothing is written."""
    found = History(Catalog.read(root), baseline, runs, Settings.of(settings))
    for note in found.notes:
        logging.getLogger(__name__).warning("note: %s", note)
    return found.frame


class History:
    """Turns are change points in each series, or with a baseline, changes in the verdict against it.

    `read` gives the profiles of runs as they are stored, for a caller that keeps them.
    """

    def __init__(
        self,
        catalog: Catalog,
        baseline: Reference | None,
        runs: Sequence[Reference] | None,
        settings: Settings,
        read: Read = profiles_of,
    ) -> None:
        if settings.fail_on:
            raise InputError("a history has no gate: leave out fail_on")
        if baseline is None and (settings.slice_by or settings.budget):
            raise InputError("slice_by and budget are for comparisons: name a baseline, or leave them out")
        self.settings, self.notes, self.series = settings, list[str](), list[Series]()
        self._names = Counter(catalog.names.values())
        base = None if baseline is None else catalog.find(baseline)
        self.runs, self._problems = _chosen(catalog, runs, base)
        self._shared = {} if base else _shared(self.runs)
        self._measures = measures_of(self.runs, settings)
        self._summaries = self._filtered([run for run in self.runs if run.id not in self._shared], base)
        self._table = self._read(read, self._summaries)
        frames = [*self._against(base)] if base else [*self._in_series()]
        self.frame = self._whole(frames)
        if base:
            self.frame = self.frame.with_columns(turned=_turned())

    def command(self, turn: Turn, *options: str) -> str:
        """That compares the runs on the two sides of a turn."""

        def word(run: Run) -> str:
            return (
                run.name if self._names[run.name] == 1 and re.fullmatch(r"[^-,][^,]*", run.name) else run.id
            )

        sides = (",".join(map(word, side)) for side in (turn.before, turn.after))
        where = [text for one in self.settings.where for text in _as_typed(one)]
        asked = self.settings.asked() | {"where": where}
        return shlex.join(["rundelta", "diff", *sides, *as_words(asked), *options])

    def _filtered(self, runs: list[Run], base: Run | None) -> dict[str, Summary]:
        """A filter that leaves no run, or not the baseline, is at fault itself."""
        if not self.settings.where:
            return {run.id: Summary(run) for run in runs}
        for name, value in (pair for one in self.settings.where for pair in _values_in(one)):
            _require_value(runs, name, value)
        found, errors = {}, {}
        for run in runs:
            try:
                for measure in self._measures:
                    refuse_filter_on(measure.column, run, self.settings)
                design = arrange([run], axes=[*run.manifest.axis_types], where=self.settings.where, bins={})
                found[run.id] = Summary(design.sources[0])
            except RundeltaError as error:
                errors[run.id] = error
        if errors and (not found or (base and base.id in errors)):
            raise errors[base.id if base else runs[-1].id]
        self._problems |= {run: str(error) for run, error in errors.items()}
        return found

    def _read(self, read: Read, summaries: Mapping[str, Summary]) -> pl.DataFrame:
        table, problems = read(summaries, self._measures, self.settings.horizon)
        has_outcome = set(table.drop_nulls("outcome")["run"].unique())
        for run in summaries.keys() - has_outcome:
            self._problems[run] = problems.get(run, "it has no episode with an outcome")
        return table

    def _readable(self) -> list[Run]:
        return [run for run in self.runs if run.id in self._summaries and run.id not in self._problems]

    def _series_of(self, runs: list[Run], table: pl.DataFrame) -> Series | None:
        try:
            found = Series(
                runs, [self._summaries[run.id] for run in runs], table, self._measures, self.settings
            )
        except RundeltaError as error:
            self._problems |= {run.id: str(error) for run in runs}
            return None
        self.series.append(found)
        return found

    def _in_series(self) -> Iterator[pl.DataFrame]:
        self._arrange()
        codes = pl.col("config").to_physical().drop_nulls().unique()
        conditions = {
            run: own.to_numpy() for run, own in zip(*self._table.group_by("run").agg(codes), strict=True)
        }
        for runs in _by_suite(self._readable(), self._summaries, conditions):
            if series := self._series_of(runs, self._rows_of(runs)):
                for event in series.totals:
                    yield _frame(
                        runs, series.values(event) | series.changes(event) | {"series": len(self.series)}
                    )
                self._problems |= series.problems

    def _arrange(self) -> None:
        """Where the runs' conditions are not those that were stored, all that are alike get one design."""
        settings, alike = self.settings, defaultdict(list)
        for run in self._readable():
            manifest = run.manifest
            is_open = not (manifest.axis_types or manifest.own.pooled)
            columns = _case_names(run) if is_open else manifest.axis_types
            alike[() if settings.axes else (is_open, *sorted(columns))].append(run.id)
        for key, ids in alike.items():
            sources = [self._summaries[run].run for run in ids]
            try:
                arranged = by_ids(sources) or sources
                if settings.axes is not None or settings.bins or (key[0] and len(ids) > 1):
                    ignore = [*(measure.column for measure in self._measures), SOURCE_FILE]
                    chosen = {name: getattr(settings, name) for name in ("axes", "pair_by", "cluster")}
                    design = arrange(arranged, **chosen, bins=dict(settings.bins or {}), ignore=ignore)
                    if design.unshared and _recur(sources, design.unshared):  # several suites
                        design = arrange(arranged, **chosen | {"axes": design.unshared}, bins={})
                    arranged, self.notes = design.sources, [*self.notes, *design.notes]
            except RundeltaError as error:
                self._problems |= dict.fromkeys(ids, str(error))
                continue
            new = {
                run: Summary(now)
                for run, old, now in zip(ids, sources, arranged, strict=True)
                if now is not old
            }
            if new:
                self._summaries |= new
                self._table = pl.concat(
                    [self._table.filter(~pl.col("run").is_in(new)), self._read(profiles_of, new)]
                )

    def _against(self, base: Run) -> Iterator[pl.DataFrame]:
        if base.id in self._problems:
            raise StoreError(f"{base.name!r} cannot be the baseline: {self._problems[base.id]}")
        # Two runs from before an event first occurred cannot tell that it exists. All the runs together can.
        alike = [
            run
            for run in self._readable()
            if run.manifest.axis_types.keys() == base.manifest.axis_types.keys()
        ]
        if not (every := self._series_of(alike, self._rows_of(alike))):
            return
        named = {name: getattr(every.settings, name) for name in ("events", "success", "failures")}
        settings, rows = replace(self.settings, **named, where=()), dict[str, dict[str, Columns]]()
        with progress(
            "comparing", len(others := [run for run in self._readable() if run is not base])
        ) as update:
            for done, run in enumerate(others, 1):
                try:
                    sides = Side([self._summaries[base.id]]), Side([self._summaries[run.id]])
                    rows[run.id] = _changes(
                        Analysis(study_of(*sides, settings, every.choice.labels), settings)
                    )
                except RundeltaError as error:
                    self._problems[run.id] = str(error)
                update(done)
        self.series.clear()
        if series := self._series_of(runs := self._readable(), self._rows_of(runs)):
            for event in series.totals:
                own = [
                    {"verdict": BASELINE}
                    if run is base
                    else rows[run.id].get(event.name, {"verdict": NOT_COMPARED})
                    for run in runs
                ]
                changes = {
                    name: [row.get(name) for row in own] for name in ("delta", "ci_lo", "ci_hi", "verdict")
                }
                yield _frame(runs, series.values(event) | changes | {"series": 1})

    def _rows_of(self, runs: list[Run]) -> pl.DataFrame:
        return self._table.filter(pl.col("run").is_in([run.id for run in runs]))

    def _whole(self, frames: list[pl.DataFrame]) -> pl.DataFrame:
        """With a row for each run that has none, and a run whose manifest is damaged last."""
        known = {run.id: (run.name, run.manifest.created_at.replace(tzinfo=None)) for run in self.runs}
        causes = self._shared | self._problems
        heads = [(run, *known.get(run, (run, None)), causes.get(run)) for run in known | causes]
        schema = {name: COLUMNS[name] for name in ("run_id", "run_name", "created_at", "problem")}
        rest = pl.DataFrame(
            schema={name: kind for name, kind in COLUMNS.items() if name == "run_id" or name not in schema}
        )
        rows = pl.concat([rest, *frames], how="diagonal")
        frame = pl.DataFrame(heads, schema, orient="row").join(
            rows, "run_id", "left", maintain_order="left_right"
        )
        refused = pl.col("run_id").is_in([*self._problems]) & ~pl.col("turned").fill_null(False)
        verdict = pl.when(refused).then(pl.lit(REFUSED)).otherwise(pl.col("verdict").fill_null(NOT_COMPARED))
        return frame.with_columns(pl.col("turned").fill_null(False), verdict=verdict)[[*COLUMNS]]


def _chosen(
    catalog: Catalog, named: Sequence[Reference] | None, base: Run | None
) -> tuple[list[Run], dict[str, str]]:
    chosen, problems = (list[Run](), {}) if named is not None else chosen_runs(catalog, None)
    for one in [named] if isinstance(named, str | Run) else named or ():
        if isinstance(one, Run) and one.id in catalog.names:
            chosen.append(one)
        else:
            found, damaged = (
                (find_side(catalog, one), {}) if is_group(catalog, one) else chosen_runs(catalog, [one])
            )
            chosen, problems = chosen + found, problems | damaged
    ids = {run.id for run in [*chosen, base] if run}
    if not ids:
        raise StoreError(f"{catalog.root} has no run to follow: import or record one first")
    return [run for run in catalog.runs if run.id in ids], problems


def _values_in(where: str | Mapping[str, Any]) -> list[tuple[str, Any]]:
    items = () if isinstance(where, str) else where.items()
    return [(name, value) for name, own in items for value in ([None] if own is None else listed(own))]


def _as_typed(where: str | Mapping[str, Any]) -> list[str]:
    """As `rundelta diff` takes it."""
    if isinstance(where, str):
        return [where]
    (name, value), *more = _values_in(where)
    if not more and re.fullmatch(r"[\w.-]+=[\w.-]+", plain := f"{name}={value}") and value is not None:
        return [plain]
    return [one.text for one in Filter.all_of(where, tuple, str)]


def _require_value(runs: list[Run], name: str, value: Any) -> None:
    """A slip in one of several values would otherwise go unseen."""
    known, (wanted,) = pl.Series(), Filter.all_of({name: [value]}, tuple, str)
    for run in reversed(runs):
        with suppress(StoreError):
            if name in column_names(run):
                known = count_values(run, ["kept_0"], [name])["kept_0"]
                if wanted.passes({name: known}.__getitem__).any():
                    return
    if len(known):
        raise InputError(f"no run has {name} {value!r}: its values are {listing(known.sort())}")


def _shared(runs: list[Run]) -> dict[str, str]:
    """The runs whose episodes another has too, and which would otherwise count twice."""
    ids = {run.id for run in runs}
    return {
        source: f"its episodes are part of {run.name!r}"
        for run in runs
        for source in [run.manifest.own.extends, *run.manifest.own.merged_from]
        if source in ids
    }


def measures_of(runs: list[Run], settings: Settings) -> tuple[MeasureName, ...]:
    """Those asked for, which some run must have, and those declared, with the newest run's direction."""
    asked = parse_measures(settings.measures)
    for measure in asked:
        errors = []
        for run in reversed(runs):
            try:
                measured_column(run, measure.column)
                break
            except RundeltaError as error:
                errors.append(error)
        else:
            raise errors[0]
    declared = (measure for run in runs for measure in parse_measures(run.manifest.own.measures))
    return tuple({measure.event: measure for measure in [*declared, *asked]}.values())


def _case_names(run: Run) -> list[str]:
    """The columns named like cases, or else all. A run that gains some other column stays in its series."""
    return [name for name in run.kept if names_cases(name) or name_key(name) == "id"] or [*run.kept]


def _recur(runs: Sequence[Source], column: str) -> bool:
    """Whether its values come back in other runs, as a suite's cases do and fresh samples do not."""
    values = pl.concat(count_values(run, ["kept_0::VARCHAR AS value"], [column]) for run in runs)["value"]
    return values.is_duplicated().sum() > len(values) / 2


def _by_suite(
    runs: list[Run], summaries: Mapping[str, Summary], conditions: Mapping[str, np.ndarray]
) -> list[list[Run]]:
    """A run joins the series whose newest complete run has most of its conditions, and few others."""
    found: list[list[Run]] = []
    newest: dict[int, tuple[object, set[int]]] = {}  # of each series, the longest without a run first
    for run in runs:
        manifest, is_whole = summaries[run.id].run.manifest, run.manifest.status == "complete"
        declared = frozenset(manifest.declared.outcomes if manifest.declared else ())
        kind = (
            manifest.own.has_outcomes or is_log(manifest),
            manifest.own.has_times,
            manifest.t_unit,
            declared,
        )
        own = set(conditions[run.id].tolist())
        shares = {
            number: len(own & theirs) / max(len(own), len(theirs) * is_whole)
            for number, (their_kind, theirs) in [*newest.items()][: -_RECENT_SERIES - 1 : -1]
            if their_kind == kind
        }
        number = max(shares, key=shares.__getitem__, default=0)
        if shares.get(number, 0) <= 1 / 2:
            number = len(found)
            found.append([])
        found[number].append(run)
        earlier = newest.pop(number, None)
        newest[number] = earlier if earlier and not is_whole else (kind, own)
    return found


def _frame(runs: list[Run], columns: Columns) -> pl.DataFrame:
    def typed(name: str, values: Any) -> pl.Series:
        each = values if isinstance(values, np.ndarray | list) else [values] * len(runs)
        if COLUMNS[name] not in (pl.Float64, pl.Int64):
            return pl.Series(name, each, COLUMNS[name])
        return pl.Series(name, np.array(each, np.float64), nan_to_null=True).cast(COLUMNS[name])

    return pl.DataFrame(
        [typed(*column) for column in (columns | {"run_id": [run.id for run in runs]}).items()]
    )


def _changes(analysis: Analysis) -> dict[str, Columns]:
    """The comparison's overall change, and its verdict read one event at a time."""
    levels, (lo, hi) = analysis.levels, overall_bounds(analysis.levels)
    return {
        event.name: {
            **{"delta": levels.overall.test.delta[at, 0], "ci_lo": lo[at], "ci_hi": hi[at]},
            "verdict": decide(levels, analysis.rule.margins, analysis.settings.scope, slice(at, at + 1)),
        }
        for at, event in enumerate(analysis.events)
    }


def _turned() -> pl.Expr:
    """Whether a change appeared, went or reversed since the last run that could be compared."""
    verdict = pl.col("verdict")
    state = verdict.replace(
        dict.fromkeys((BASELINE, TOO_SMALL), NO_CHANGE) | dict.fromkeys((REFUSED, NOT_COMPARED))
    )
    moved = state != state.forward_fill().shift().over("event")
    return moved.fill_null(False) & (verdict != BASELINE)
