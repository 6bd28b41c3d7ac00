"""From what a user names (a frame, files, a folder, a harness log) to batches of rows."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rundelta.base.errors import InputError, listing
from rundelta.ingest.cells import Batch, name_key
from rundelta.ingest.columns import Columns
from rundelta.ingest.readers import READERS, Table, open_file, open_frame, reading, suffix


@dataclass(frozen=True)
class Input:
    """Tables that are read as one, under the options that apply to them."""

    name: str | None
    tables: list[Table]
    columns: Columns
    harness: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def origin(self) -> str:
        return self.tables[0].origin + (" and the other files" if len(self.tables) > 1 else "")

    def batches(self, *, everything: bool) -> Iterator[Batch]:
        """The rows, with columns called as the options call them; without `everything`, only those in use."""
        for table in self.tables:
            places, done = _places(table, self.columns, everything), 0
            distinct = sorted(set(places.values()))
            with reading(table.origin):
                for frame in table.read(distinct):
                    series = frame.get_columns()
                    named = pl.DataFrame(
                        {name: series[distinct.index(place)] for name, place in places.items()}
                    )
                    yield Batch(table.origin, named, np.arange(done + 1, done + len(frame) + 1))
                    done += len(frame)


def paths_of(source: Any) -> list[Path]:
    """The files and folders that a source names: none if it is a frame."""
    named = source if isinstance(source, list | tuple) else [source]
    return (
        [Path(path).expanduser() for path in named]
        if all(isinstance(p, str | os.PathLike) for p in named)
        else []
    )


def open_inputs(source: Any, columns: Columns, origin: str, rows: int, *, apart: bool = False) -> list[Input]:
    """One input, or one for each run of a harness log. A frame is called `origin`, and cut every `rows`."""
    paths = paths_of(source)
    if not paths:
        with reading(origin):
            return [Input(None, [open_frame(source, origin, rows)], columns)]
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no file {path}: check the path")
    if logs := _logs(paths, columns):
        return [_from_log(log, columns, rows) for log in logs]
    files = [file for path in paths for file in _files(path)]
    if len({file.resolve() for file in files}) < len(files):
        raise InputError(f"a file is given twice among {listing(map(str, paths))}: name each once")
    groups = [[path] for path in paths] if apart else [paths]
    return [
        Input(_stem(group[0]), [open_file(file, columns) for path in group for file in _files(path)], columns)
        for group in groups
    ]


def _logs(paths: list[Path], columns: Columns) -> list[Any] | None:
    from rundelta.ingest.harness import read_logs

    return read_logs(paths, {key: str(value) for key, value in columns.choose.items()})


def _from_log(log: Any, given: Columns, rows: int) -> Input:
    """A log is a table that brings its own defaults."""
    columns = replace(given, axes=given.axes or log.axes, choose={})
    if given.pair_by is None and given.count is None:
        columns = replace(columns, pair_by=log.pair_by)
    if given.outcome_column == "outcome" and not (
        given.success or given.failures or given.pass_mark is not None
    ):
        columns = replace(columns, success=log.success, failures=log.failures)
    table = open_frame(log.frame, f"the {log.harness} log {log.name!r}", rows)
    return Input(log.name, [table], columns, log.harness, list(log.notes))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [
        file
        for file in sorted(path.rglob("*"))
        if suffix(file) in READERS.keys() - {".txt"}
        and file.is_file()
        and not any(part.startswith((".", "_", "~$")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"{path} holds no table or harness log: name the folder or the files that do")
    return files


def _stem(path: Path) -> str:
    return (
        path.resolve().name
        if path.is_dir()
        else Path(path.name.removesuffix(".gz").removesuffix(".zst")).stem
    )


def _places(table: Table, columns: Columns, everything: bool) -> dict[str, int]:
    places = {name: _place(table, name, columns) for name in columns.named}
    used = set(places.values())
    for place, name in enumerate(name.strip() for name in table.names):
        if name and place not in used and (everything or name == "case_id"):
            places[f"{name}_{place + 1}" if name in places else name] = place
    return places


def _place(table: Table, name: str, columns: Columns) -> int:
    found = [place for place, own in enumerate(table.names) if own.strip() == name]
    found = found or [place for place, own in enumerate(table.names) if name_key(own) == name_key(name)]
    if len(found) > 1:
        raise InputError(f"{table.origin} has {len(found)} columns called {name!r}: rename all but one")
    if not found:
        way = "name the column of outcomes with --outcome," if name == "outcome" else "use"
        raise InputError(f"{table.origin} has no column {name!r}: {way} one of {listing(table.names, 20)}")
    return found[0]
