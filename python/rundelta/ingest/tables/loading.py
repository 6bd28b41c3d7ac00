"""A table or harness log as a run in memory, for a comparison that stores nothing."""

import secrets
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

from rundelta.base.errors import InputError, listing
from rundelta.ingest.cells import text
from rundelta.ingest.columns import Columns, listed
from rundelta.ingest.labels import require_seen
from rundelta.ingest.pairing import first_repeat
from rundelta.ingest.tables.episodes import Episodes, RunBuilder, Vocabulary, repeated_key
from rundelta.ingest.tables.inputs import open_inputs, paths_of
from rundelta.ingest.tables.runs import read_runs
from rundelta.store.engine import query
from rundelta.store.manifest import Manifest

_WHOLE = 2**26  # rows of a frame that are read at once


@dataclass(frozen=True, eq=False)
class Loaded:
    """A run that was never stored."""

    name: str
    manifest: Manifest
    episodes: pl.DataFrame
    conditions: pl.DataFrame
    notes: list[str]

    def relation(self, connection: DuckDBPyConnection) -> str:
        names = {kind: f"{kind}_{secrets.token_hex(6)}" for kind in ("episodes", "conditions")}
        connection.register(names["episodes"], _Stream(self.episodes))
        connection.register(names["conditions"], _Stream(self.conditions))
        one = "CASE WHEN outcome IS NOT NULL THEN 1::DOUBLE END"
        absent = {"t": one, "horizon": one, "case_id": "NULL::VARCHAR"}
        columns = {name: name if name in self.episodes else value for name, value in absent.items()}
        return f"({query('ingest/loaded', **names, **columns)})"


@dataclass(frozen=True)
class _Stream:
    """Shows DuckDB a frame as a bare Arrow stream, which it scans without loading pyarrow.dataset."""

    frame: pl.DataFrame

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.frame.__arrow_c_stream__(requested_schema)


class _Held:
    def __init__(self, run: RunBuilder) -> None:
        self.run, self.frames = run, []

    def take(self, episodes: Episodes) -> None:
        frame = pl.DataFrame(
            {
                "condition": episodes.condition.astype(np.int32),
                "replicate_index": episodes.replicate_index,
                "outcome": episodes.outcome,
            }
        )
        if episodes.times is not None:
            frame = frame.hstack(episodes.times.select("t", "horizon"))
        if "case_id" in episodes.batch.frame:
            frame = frame.with_columns(case_id=text(episodes.batch.frame["case_id"]))
        self.frames.append(frame)

    def loaded(self, name: str) -> Loaded:
        run, frame = self.run, pl.concat(self.frames, how="diagonal")
        if run.tally.may_repeat:
            condition, key = frame["condition"].cast(pl.Int64).to_numpy(), frame["replicate_index"].to_numpy()
            if (place := first_repeat(condition, key)) is not None:
                raise repeated_key(run, run.conditions.table["config"][int(condition[place])], key[place])
        labels = pl.Series([*run.outcomes.counts, None], dtype=pl.Enum(list(run.outcomes.counts)))
        frame = frame.with_columns(outcome=labels.gather(frame["outcome"].cast(pl.Int32)))
        conditions = run.conditions.table.with_columns(condition=pl.int_range(pl.len(), dtype=pl.Int32))
        run.name = name
        return Loaded(name, run.manifest(), frame, conditions, _without_folders(run.notes, run.source.paths))


def load(source: Any, columns: Columns, name: str | None = None) -> Loaded:
    """One run from a frame, a file, a folder or a list of files."""
    (held,) = _hold({name or "the table": (source, columns)})
    return held.loaded(name or held.run.name or "table")


def load_pair(before: Any, after: Any, columns: Columns) -> tuple[Loaded, Loaded]:
    """Two runs that spell their labels and axis values alike. Two `pick`s are one for each side."""
    picks = listed(columns.pick)
    if len(picks) > 2:
        raise InputError(f"--pick names {len(picks)} runs: give one for both sides, or one for each")
    first, second = replace(columns, pick=picks[:1]), replace(columns, pick=picks[-1:])
    a, b = _hold({"the before table": (before, first), "the after table": (after, second)})
    names = a.run.name or "before", b.run.name or "after"
    if names[0] == names[1]:
        folders = [path.absolute().parent.name for side in (before, after) for path in paths_of(side)[:1]]
        one, other = folders if len(set(folders)) == 2 else ("before", "after")
        names = f"{one}/{names[0]}", f"{other}/{names[1]}"
    return a.loaded(names[0]), b.loaded(names[1])


def pair_notes(a: Loaded, b: Loaded) -> tuple[str, ...]:
    """What holds for both runs once, then each one's own under its name."""
    own = [
        f"{run.name}: {note}"
        for run, other in ((a, b), (b, a))
        for note in run.notes
        if note not in other.notes
    ]
    return (*(note for note in a.notes if note in b.notes), *own)


def _without_folders(notes: list[str], paths: list[Path]) -> list[str]:
    """These notes reach reports, which must not tell where the files were."""
    folders = {str(one.parent) for path in paths for one in (path, path.resolve())} - {".", "/"}
    for folder in sorted(folders, key=len, reverse=True):
        notes = [note.replace(f"{folder}/", "") for note in notes]
    return notes


def _hold(sides: dict[str, tuple[Any, Columns]]) -> list[_Held]:
    sources = [open_inputs(source, columns, origin, _WHOLE) for origin, (source, columns) in sides.items()]
    found = read_runs(sources, Vocabulary(), _Held, everything=False)
    for held, (origin, (source, _)) in zip(found, sides.items(), strict=True):
        if len(held) > 1:
            where, names = next(iter(paths_of(source)), origin), listing(own.run.name for own in held)
            raise InputError(f"{where} holds several runs: --pick from {names}, once or for each side")
    runs = [held[0].run for held in found]
    seen = {label for run in runs for label in run.outcomes.counts}
    origin = " or ".join(dict.fromkeys(run.source.origin for run in runs))
    require_seen(next(iter(sides.values()))[1], seen, [], origin, alone=len(runs) == 1)
    return [held[0] for held in found]
