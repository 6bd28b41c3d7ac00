"""From what a user names (a frame, files, a folder, a harness log) to batches of rows."""

import os
from pathlib import Path
from typing import Any

from rundelta.base.errors import InputError, listing
from rundelta.readers.columns import Columns
from rundelta.readers.files import READERS, open_file, open_frame, partitioned, reading, suffix
from rundelta.readers.files.input import Input
from rundelta.readers.files.table import Table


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
    from rundelta.readers.harness.inputs import log_inputs  # a frame need not pay for the import

    if logs := log_inputs(paths, columns, size):
        return logs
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
