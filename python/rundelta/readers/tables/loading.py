"""A table or harness log as a run in memory, for a comparison that stores nothing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from rundelta.base.errors import InputError, listing
from rundelta.readers.cells import Ints, arrow_dictionary, name_key
from rundelta.readers.columns import Columns, listed
from rundelta.readers.files.input import Input
from rundelta.readers.labels import require_seen
from rundelta.readers.pairing import first_repeat
from rundelta.readers.tables.episodes import Episodes, RunBuilder, Vocabulary
from rundelta.readers.tables.inputs import open_inputs, paths_of
from rundelta.readers.tables.kept import KeptColumns, Pieces
from rundelta.readers.tables.runs import read_runs, read_two
from rundelta.store.engine import query, register
from rundelta.store.manifest import Manifest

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

    def relation(self, connection: DuckDBPyConnection, kept: Sequence[str] = ()) -> str:
        table, more = self.episodes, ""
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
    def __init__(self, run: RunBuilder) -> None:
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
        if run.replicates.may_repeat:
            key = pl.Series(table["replicate_index"]).to_numpy()
            if (place := first_repeat(condition.astype(np.int64), key)) is not None:
                run.refuse_repeat(known["config"][int(condition[place])], key[place])
        for column in known:
            table = table.append_column(column.name, arrow_dictionary(condition, column))
        run.name = name
        notes = _without_folders(run.notes, run.source.paths)
        return Loaded(name, run.manifest(), table, notes, self._kept(table, inputs))

    def _kept(self, episodes: pa.Table, inputs: list[Input]) -> KeptColumns:
        columns, origin = self.run.columns, self.run.source.origin
        named = set(map(name_key, columns.named))
        unread = (name.strip() for table in self.run.source.tables for name in table.names)
        names = [*self.pieces[0].columns, *(name for name in unread if name and name_key(name) not in named)]
        names = [name for name in names if columns.keeps(name) or (self.hashed_keys and name == columns.key)]
        vocabulary = self.run.vocabulary

        def read_all() -> Pieces:
            again = _only(read_runs(inputs, vocabulary, _Held, everything=True))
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


def load_pair(before: Any, after: Any, columns: Columns) -> tuple[Loaded, Loaded]:
    """Two runs that spell their labels and axis values alike. Two `pick`s are one for each side."""
    picks = listed(columns.pick)
    if len(picks) > 2:
        raise InputError(f"--pick names {len(picks)} runs: give one for both sides, or one for each")
    sources = [
        open_inputs(before, replace(columns, pick=picks[:1]), "the before table", _WHOLE),
        open_inputs(after, replace(columns, pick=picks[-1:]), "the after table", _WHOLE),
    ]
    # Two lazy frames may stand on one database connection, which takes one query at a time.
    at_once = not (isinstance(before, pl.LazyFrame) and isinstance(after, pl.LazyFrame))
    a, b = map(_only, read_two(sources, _Held, at_once=at_once, everything=_shows_design(sources[0])))
    _require_labels(columns, a.run, b.run)
    names = a.run.name or "before", b.run.name or "after"
    if names[0] == names[1]:
        folders = [path.absolute().parent.name for side in (before, after) for path in paths_of(side)[:1]]
        one, other = folders if len(set(folders)) == 2 else ("before", "after")
        names = f"{one}/{names[0]}", f"{other}/{names[1]}"
    return a.loaded(names[0], sources[0]), b.loaded(names[1], sources[1])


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
        raise InputError(f"{where} holds several runs: --pick from {names}, once or for each side")
    return found[0]


def _require_labels(columns: Columns, *runs: RunBuilder) -> None:
    seen = {label for run in runs for label in run.outcomes.counts}
    origin = " or ".join(dict.fromkeys(run.source.origin for run in runs))
    require_seen(columns, seen, [], origin, alone=len(runs) == 1)
