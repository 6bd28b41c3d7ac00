"""From what a user names (a frame, files, a folder, a harness log) to batches of rows."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from rundelta.base.errors import InputError, listing
from rundelta.readers.cells import Batch, blank, text, throughout
from rundelta.readers.columns import Columns, listed
from rundelta.readers.files import READERS, open_file, open_frame, partitioned, reading, suffix
from rundelta.readers.files.table import Table, find_column
from rundelta.readers.labels import label_key

if TYPE_CHECKING:
    from rundelta.readers.harness import Log


@dataclass(frozen=True)
class Input:
    """Tables that are read as one, under the options that apply to them."""

    name: str | None
    tables: list[Table]
    columns: Columns
    harness: str | None = None
    notes: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)  # as the user gave them

    @property
    def origin(self) -> str:
        return self.tables[0].origin + (" and the other files" if len(self.tables) > 1 else "")

    def batches(self, *, everything: bool) -> Iterator[Batch]:
        """The rows that are episodes, with columns called as the options call them.

        Without `everything`, columns that no option names may be left out.
        """
        for table in self.tables:
            with reading(table.origin):
                yield from _episodes(table, self.columns, everything)


def _episodes(table: Table, columns: Columns, everything: bool, after: int = 0) -> Iterator[Batch]:
    """The rows that are not wholly blank, from a given one on."""
    for batch in _read(table, columns, everything):
        # Most columns rule out every row at once: numbers for next to nothing, the outcomes least often.
        empty = throughout(sorted(batch.frame[:, ::-1], key=lambda column: column.dtype == pl.String), blank)
        if empty.any() and not everything:  # only the other columns tell an errored episode from no episode
            yield from _episodes(table, columns, True, batch.rows[0] - 1)
            return
        if len(kept := batch.keep(~empty & (batch.rows > after))):
            yield kept


def _read(table: Table, columns: Columns, everything: bool) -> Iterator[Batch]:
    places, done = _places(table, columns, everything), 0
    distinct = sorted({place for place, _ in places.values()})
    unseen = {name for name, (_, keys) in places.items() if keys}
    for frame in filter(len, table.read(distinct)):
        series = dict(zip(distinct, frame, strict=False))
        named = {name: _member(series[place], keys) for name, (place, keys) in places.items()}
        rows = frame.to_series(-1).to_numpy() if table.numbered else np.arange(done, done + len(frame)) + 1
        yield Batch(table.origin, pl.DataFrame(named), rows)
        done += len(frame)
        unseen = {name for name in unseen if named[name].null_count() == len(frame)}
    if unseen and done:
        raise InputError(
            f"no row of {table.origin} has a value for {listing(sorted(unseen))}: check its keys"
        )


def paths_of(source: Any) -> list[Path]:
    """The files and folders that a source names: none if it is a frame."""
    named = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in named):
        return []
    return [Path(path).expanduser() for path in named]


def open_inputs(source: Any, columns: Columns, origin: str, size: int, *, apart: bool = False) -> list[Input]:
    """One input, or one for each run of a harness log, or for each path when they are kept `apart`.

    A frame is called `origin` in messages, and is read `size` rows at a time.
    """
    paths = paths_of(source)
    if not paths:
        with reading(origin):
            return [Input(None, [open_frame(source, origin, size)], columns)]
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no file {path}: check the path")
    if logs := _logs(paths, columns):
        return [replace(_from_log(log, columns, size), paths=paths) for log in logs]
    files = [file for path in paths for file in _files(path)]
    if len({file.resolve() for file in files}) < len(files):
        raise InputError(f"a file is given twice among {listing(map(str, paths))}: name each once")
    if not apart:
        return [_from_files(paths, columns, _stem(paths[0]))]
    stems = [_stem(path) for path in paths]
    if len(set(stems)) < len(stems):  # old/results.csv beside new/results.csv
        stems = [f"{path.resolve().parent.name}/{_stem(path)}" for path in paths]
    return [_from_files([path], columns, stem) for path, stem in zip(paths, stems, strict=True)]


def _from_files(paths: list[Path], columns: Columns, name: str) -> Input:
    tables = [_table(file, path, columns) for path in paths for file in _files(path)]
    notes = [f"Read {len(tables):,} files as one run."] if len(tables) > 1 else []
    return Input(name, tables, columns, notes=notes, paths=paths)


def _table(file: Path, given: Path, columns: Columns) -> Table:
    table, within = open_file(file, columns), file.relative_to(given)
    if suffix(file) not in (".parquet", ".pq") or "=" not in str(within.parent):
        return table
    with reading(table.origin):
        return partitioned(table, within)


def _logs(paths: list[Path], columns: Columns) -> "list[Log] | None":
    from rundelta.readers.harness import read_logs

    choices = dict(columns.choose)
    if columns.pass_mark is not None and columns.outcome is None:
        choices["pass_mark"] = columns.pass_mark
    return read_logs(paths, {key: str(value) for key, value in choices.items()})


def _from_log(log: "Log", given: Columns, size: int) -> Input:
    """A log is a table that brings its own defaults."""
    columns = replace(given, axes=given.axes or log.axes, choose={})
    if given.outcome is None:
        taken = {
            label_key(label)
            for kind in (given.success, given.failures, given.errored)
            for label in listed(kind)
        }
        success, failures = (
            [label for label in listed(kind) if label_key(label) not in taken]
            for kind in (log.success, log.failures)
        )
        columns = replace(
            columns, success=given.success or success, failures=given.failures or failures, pass_mark=None
        )
    table = open_frame(log.frame, f"the {log.harness} log {log.name!r}", size)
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
    if path.is_dir():
        return path.resolve().name
    return Path(path.name.removesuffix(".gz").removesuffix(".zst")).stem


def _places(table: Table, columns: Columns, everything: bool) -> dict[str, tuple[int, list[str]]]:
    """For each name, its column's place and the keys to follow within it, as for `config.task`."""
    places = {name: find_column(table.origin, table.names, name) for name in columns.named}
    used = {place for place, keys in places.values() if not keys}
    for place, name in enumerate(name.strip() for name in table.names):
        if place not in used and name and (everything or name == "case_id"):
            places[name if name not in places else f"{name}_{place + 1}"] = place, []
    return places


def _member(column: pl.Series, keys: list[str]) -> pl.Series:
    if not keys:
        return column
    return text(column).str.json_path_match("$" + "".join(f"[{json.dumps(key)}]" for key in keys))
