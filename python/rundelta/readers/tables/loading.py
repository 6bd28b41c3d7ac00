"""A table or harness log as a run in memory, for a comparison that stores nothing."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from rundelta.base.array_types import Ints
from rundelta.base.column_names import SAME_TWICE, listed, name_key
from rundelta.base.errors import InputError, listing
from rundelta.readers.cells import arrow_dictionary
from rundelta.readers.columns import Columns, flag, for_each_side, names_two_sides
from rundelta.readers.files.input import Input
from rundelta.readers.labels import require_seen, tidy
from rundelta.readers.tables.episodes import Episodes, RunBuilder, Vocabulary
from rundelta.readers.tables.inputs import STDIN, open_inputs, paths_of
from rundelta.readers.tables.kept import KeptColumns, Pieces
from rundelta.readers.tables.outcomes import mark_notes, require_passes
from rundelta.readers.tables.runs import read_runs, read_two
from rundelta.store.engine import query, register
from rundelta.store.manifest import Manifest
from rundelta.summaries.events import ways_to_fail

_WHOLE = 2**26  # rows of a frame that are read at once
_PIECE = 2**20  # rows that one of DuckDB's threads scans at a time


@dataclass(frozen=True, eq=False)
class Loaded:
    """A run that was never stored."""

    name: str
    manifest: Manifest
    episodes: pa.Table
    notes: list[str]
    kept: KeptColumns

    @property
    def weighted(self) -> bool:
        """Whether each row stands for `weight` episodes."""
        return "weight" in self.episodes.column_names

    def relation(self, connection: DuckDBPyConnection, kept: Sequence[str] = ()) -> str:
        table, more = self.episodes, ", weight" if self.weighted else ""
        for place, name in enumerate(kept):
            if name in self.kept:
                cells, kind = self.kept.column(name)
                table = table.append_column(
                    f"kept_{place}", cells.to_arrow(compat_level=pl.CompatLevel.newest())
                )
                more += f", kept_{place}::{kind} AS kept_{place}"
            else:
                more += f", NULL::DOUBLE AS kept_{place}"
        one = "CASE WHEN outcome IS NOT NULL THEN 1::DOUBLE END"
        absent = {"t": one, "horizon": one, "case_id": "NULL::VARCHAR"}
        columns = absent | {name: name for name in self.episodes.column_names}
        episodes = register(connection, pa.Table.from_batches(table.to_batches(_PIECE)))
        return f"({query('readers/loaded', episodes=episodes, more=more, **columns)})"


class _Held:
    def __init__(self, run: RunBuilder, *, is_side: bool = False) -> None:
        run.expands_counts = bool(run.columns.measures)  # a test of a number needs every value
        run.checks_keys = not (
            is_side and run.columns.axes is None
        )  # only the design will tell its conditions
        self.again = partial(_Held, is_side=is_side)
        self.run, self.tables, self.conditions = run, list[pa.Table](), list[Ints]()
        self.pieces: Pieces = []
        self.hashed_keys = False

    def take(self, episodes: Episodes) -> None:
        columns = {
            "replicate_index": pl.Series(episodes.replicate_index).to_arrow(),
            "outcome": episodes.outcomes(list(self.run.outcomes.counts)),
        }
        if episodes.times is not None:
            columns |= {name: episodes.times[name].to_arrow() for name in ("t", "horizon")}
        if episodes.weight is not None:
            columns["weight"] = pl.Series(episodes.weight).to_arrow()
        if (case_ids := episodes.case_ids()) is not None:
            columns["case_id"] = case_ids
        self.tables.append(pa.Table.from_pydict(columns))
        self.conditions.append(episodes.condition)
        self.pieces.append(episodes.batch.frame)
        self.hashed_keys |= episodes.hashed_keys

    def table(self) -> pa.Table:
        return pa.concat_tables(self.tables, promote_options="default")

    def loaded(self, name: str, inputs: list[Input]) -> Loaded:
        run, table = self.run, self.table()
        condition, known = np.concatenate(self.conditions, dtype=np.int32), run.conditions.table
        for column in known:
            table = table.append_column(column.name, arrow_dictionary(condition, column))
        run.require_unique_keys(lambda connection: register(connection, table))
        kept, run.name = self._kept(table, inputs), name
        notes = _without_folders(run.notes, run.source.paths)
        return Loaded(name, run.manifest(), table, notes, kept)

    def _kept(self, episodes: pa.Table, inputs: list[Input]) -> KeptColumns:
        columns, origin = self.run.columns, self.run.source.origin
        named = set(map(name_key, columns.named))
        unread = (name.strip() for table in self.run.source.tables for name in table.names)
        names = [*self.pieces[0].columns, *(name for name in unread if name and name_key(name) not in named)]
        names = [name for name in names if columns.keeps(name) or (self.hashed_keys and name == columns.key)]
        vocabulary, sink, read_as = self.run.vocabulary, self.again, self.run.name

        def read_all() -> Pieces:
            found = read_runs(inputs, vocabulary, sink, everything=True)
            again = next((held for held in found if held.run.name == read_as), found[0])
            then, now = episodes["outcome"], again.table()["outcome"]
            if then.cast(pa.string()) != now.cast(pa.string()):
                raise InputError(f"{origin} has changed since it was read: compare it again")
            return again.pieces

        held = [
            pl.DataFrame([piece[name] for name in listed(names) if name in piece]) for piece in self.pieces
        ]
        return KeptColumns(names, held, read_all)


def load(source: Any, columns: Columns, name: str | None = None) -> Loaded:
    """One run from a frame, a file, a folder or a list of files."""
    inputs = open_inputs(source, columns, name or "the table", _WHOLE)
    held = _only(read_runs(inputs, Vocabulary(), _Held, everything=_shows_design(inputs)))
    _require_labels(columns, held.run)
    return held.loaded(name or held.run.name or "table", inputs)


def load_many(sources: Sequence[Any], columns: Columns) -> list[list[Loaded]]:
    """Every run of each source, all spelled alike. A frame that is one run has no name."""
    opened = [open_inputs(source, columns, "the table", _WHOLE) for source in sources]
    vocabulary, sink = Vocabulary(), partial(_Held, is_side=True)
    while True:
        found = [read_runs(one, vocabulary, sink, everything=_shows_design(one)) for one in opened]
        runs = [held.run for own in found for held in own]
        if not any(run.misread for run in runs):
            break
    _require_labels(columns, *runs)
    return [
        [held.loaded(held.run.name or "", inputs) for held in own]
        for own, inputs in zip(found, opened, strict=True)
    ]


def load_sides(
    before: Any, after: Any, options: Mapping[str, Any], *, everything: bool = False
) -> tuple[Loaded, Loaded]:
    """The two runs that a user's options name. Without an `after`, the first source holds both."""
    if after is None and not names_two_sides(options):
        first = next(iter(paths_of(before)), "the table")
        raise InputError(
            f"{first} is only one side, and no stored run: give both the before and the after, "
            "or if it holds both, two values of --outcome, --pick, --sheet or --choose"
        )
    return load_pair(
        before, before if after is None else after, *for_each_side(options), everything=everything
    )


def load_pair(
    before: Any,
    after: Any,
    columns: Columns,
    after_columns: Columns | None = None,
    *,
    everything: bool = False,
) -> tuple[Loaded, Loaded]:
    """Two runs that spell their labels and axis values alike. Two `pick`s are one for each side.

    With `everything`, the columns that no option names are read at once, and not in a second pass when asked for.
    """
    picks = listed(columns.pick)
    if len(picks) > 2:
        raise InputError(f"--pick names {len(picks)} runs: give one for both sides, or one for each")
    sides = replace(columns, pick=picks[:1]), replace(after_columns or columns, pick=picks[-1:])
    is_one_source, labels = _is_same(before, after), _side_labels(*sides)
    _require_sides(labels, is_one_source, columns)
    if is_one_source and not labels and STDIN in paths_of(before):
        raise InputError("standard input is given as both sides: name a file for one of them")
    sources = [
        open_inputs(before, sides[0], "the before table", _WHOLE),
        open_inputs(after, sides[1], "the after table", _WHOLE),
    ]
    # Two lazy frames may stand on one database connection, which takes one query at a time.
    at_once = not (isinstance(before, pl.LazyFrame) and isinstance(after, pl.LazyFrame))
    sink, everything = partial(_Held, is_side=True), everything or _shows_design(sources[0])
    a, b = map(_only, read_two(sources, sink, at_once=at_once, everything=everything))
    _require_labels(columns, a.run, b.run)
    names = a.run.name or "before", b.run.name or "after"
    if names[0] == names[1] and labels:
        names = next(iter(labels.values()))
    elif names[0] == names[1]:
        folders = [path.absolute().parent.name for side in (before, after) for path in paths_of(side)[:1]]
        one, other = folders if len(set(folders)) == 2 else ("before", "after")
        names = f"{one}/{names[0]}", f"{other}/{names[1]}"
    runs = a.loaded(names[0], sources[0]), b.loaded(names[1], sources[1])
    notes = [SAME_TWICE] if is_one_source and not labels else []
    for run in runs:
        run.notes.extend([*notes, *mark_notes(a.run.outcomes, b.run.outcomes)])
    return runs


def _is_same(before: Any, after: Any) -> bool:
    paths = [set(map(os.path.realpath, paths_of(side))) for side in (before, after)]
    return before is after or (bool(paths[0]) and paths[0] == paths[1])


def _side_labels(a: Columns, b: Columns) -> dict[str, tuple[str, str]]:
    """The options that tell the two sides apart, and their values."""
    given = [
        ("pick", *(next(iter(listed(side.pick)), None) for side in (a, b))),
        ("outcome", a.outcome, b.outcome),
        ("sheet", a.sheet, b.sheet),
        *(("choose", value, b.choose.get(key)) for key, value in a.choose.items()),
    ]
    same = {"outcome": name_key, "choose": tidy}
    return {
        option: (str(one), str(other))
        for option, one, other in given
        if same.get(option, str)(str(one)) != same.get(option, str)(str(other))
    }


def _require_sides(labels: dict[str, tuple[str, str]], is_one_source: bool, columns: Columns) -> None:
    """With two files, two outcomes are two things to judge, and each side would be judged on only one."""
    for option, values in labels.items():
        if option != "pick" and not is_one_source:
            way = "compare once for each"
            if option == "outcome":
                way = f"give one, and the other as --measure {values[1]}:higher (or :lower)"
            raise InputError(f"{flag(option)} is given {listing(values)}, and there are two files: {way}")
    if labels.keys() == {"outcome"} and columns.measures:
        raise InputError("both sides would have the same column for --measure: give each side its own rows")


def pair_notes(a: Loaded, b: Loaded) -> tuple[str, ...]:
    """What holds for both runs once, then each one's own, under its name unless it names its file."""
    own = [
        note if re.search(rf"(^| ){re.escape(run.name)}\.[a-z]", note) else f"{run.name}: {note}"
        for run, other in ((a, b), (b, a))
        for note in run.notes
        if note not in other.notes
    ]
    return (*(note for note in a.notes if note in b.notes), *own)


def _shows_design(inputs: list[Input]) -> bool:
    """Whether columns that no option names will be looked at, so that they are best read at once."""
    columns, names = inputs[0].columns, inputs[0].tables[0].names
    return columns.axes is None or (not columns.key and any("seed" in name_key(name) for name in names))


def _without_folders(notes: list[str], paths: list[Path]) -> list[str]:
    """These notes reach reports, which must not tell where the files were."""
    folders = {str(one.parent) for path in paths for one in (path, path.resolve())} - {".", "/"}
    for folder in sorted(folders, key=len, reverse=True):
        notes = [note.replace(f"{folder}/", "") for note in notes]
    return notes


def _only(found: list[_Held]) -> _Held:
    if len(found) > 1:
        source, names = found[0].run.source, listing(held.run.name for held in found)
        where = next(iter(source.paths), source.origin)
        repeats = ", or --choose files=merge if they are repeats" if source.harness else ""
        raise InputError(f"{where} holds several runs: --pick from {names}, once or for each side{repeats}")
    return found[0]


def _require_labels(columns: Columns, *runs: RunBuilder) -> None:
    seen = {label for run in runs for label in run.outcomes.counts}
    origin = " or ".join(dict.fromkeys(run.source.origin for run in runs))
    known = ways_to_fail(*(run.source.harness for run in runs))
    require_seen(columns, seen, known, origin, alone=len(runs) == 1)
    if len(runs) > 1:
        require_passes(origin, *(run.outcomes for run in runs))
