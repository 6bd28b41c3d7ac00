"""From what a user names (a frame, files, a folder, a harness log, standard input) to inputs."""

import atexit
import os
import re
import shutil
import sys
import tempfile
from codecs import BOM_UTF8
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from rundelta.base.column_names import SOURCE_FILE
from rundelta.base.errors import InputError, listing
from rundelta.base.text import counted
from rundelta.readers.columns import Columns
from rundelta.readers.files import open_file, open_frame, reading
from rundelta.readers.files.folders import partition, require_each_once, table_files
from rundelta.readers.files.input import Input
from rundelta.readers.files.table import File, stem
from rundelta.store.buckets import bring, bucket_url

STDIN = Path("-")
# What a stream starts with, in place of the end of a file's name.
_PACKINGS = {rb"\x1f\x8b": ".gz", rb"\x28\xb5\x2f\xfd": ".zst"}
_FORMATS = {rb"PAR1": ".parquet", rb"PK\x03\x04": ".xlsx", rb'\{\s*"|\[\s*\{': ".json", rb"<[?a-z]": ".xml"}


def paths_of(source: Any, *, download: bool = False) -> list[Path]:
    """The files and folders that a source names: none if it is a frame. For a bucket's, where their copies go."""
    named = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in named):
        return []
    return [
        bring(url, now=download) if (url := bucket_url(path)) else Path(path).expanduser() for path in named
    ]


def open_inputs(source: Any, columns: Columns, origin: str, size: int, *, apart: bool = False) -> list[Input]:
    """One input, or one for each run of a harness log, or for each path when they are kept `apart`.

    A frame is called `origin` in messages, and is read `size` rows at a time.
    """
    given = paths_of(source, download=True)
    if not given:
        with reading(origin):
            return [Input(None, [open_frame(source, origin, size)], columns)]
    for path in given:
        if path != STDIN and not path.exists():
            raise InputError(f"there is no file {path}: check the path")
    paths = [_spooled(sys.stdin) if path == STDIN else path for path in given]
    if not all(path.suffix.lower() in (".csv", ".tsv", ".parquet") and path.is_file() for path in paths):
        from rundelta.readers.harness.inputs import log_inputs  # a plain table need not pay for the import

        if logs := log_inputs(paths, columns, size):
            return logs
    piped = {path for path, typed in zip(paths, given, strict=True) if typed == STDIN}
    if not apart:
        return [_from_files(paths, columns, _run_name(paths[0]), piped)]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError(f"a file is given twice among {listing(map(str, given))}: name each once")
    names = list(map(_run_name, paths))
    if len(set(names)) < len(names):  # old/results.csv beside new/results.csv
        names = [f"{path.resolve().parent.name}/{_run_name(path)}" for path in paths]
    return [_from_files([path], columns, name, piped) for path, name in zip(paths, names, strict=True)]


def _from_files(paths: list[Path], columns: Columns, name: str, piped: set[Path]) -> Input:
    found, left_out = [], []
    for path in paths:
        with reading(str(path)):
            inside, others = table_files(path) if path.is_dir() else ([path], [])
        found, left_out = found + inside, left_out + others
    require_each_once(found)
    folders = [(path if path.is_dir() else path.parent).absolute() for path in paths if path not in piped]
    top = os.path.commonpath(map(os.path.normpath, folders)) if folders else ""

    def within(path: Path) -> str:
        return "standard input" if path in piped else Path(os.path.relpath(path, top)).as_posix()

    files = [File(path, within(path) if path in piped else str(path), within(path)) for path in found]
    tables = [open_file(file, columns).adding(partition(Path(file.name))) for file in files]
    notes = []
    if len(files) > 1:
        tables = [table.adding({SOURCE_FILE: file.name}) for table, file in zip(tables, files, strict=True)]
        notes += [f"Read {len(files):,} files: {listing((file.name for file in files), 3)}."]
    if left_out:
        left_out.sort(key=lambda path: path.name.startswith("."))
        notes += [
            f"Left out {counted(len(left_out), 'other name')} in the folder: {listing(map(within, left_out))}."
        ]
    return Input(name, tables, columns, notes=notes, paths=paths)


def _run_name(path: Path) -> str:
    return path.resolve().name if path.is_dir() else stem(path)


@lru_cache(1)
def _spooled(stream: TextIO | None) -> Path:
    """Standard input as a file, since a table is read more than once. It lasts as long as the process."""
    if stream is None or stream.isatty():
        raise InputError(
            "'-' stands for standard input, and nothing is piped to it: pipe a table, or name a file"
        )
    folder = tempfile.mkdtemp(prefix="rundelta-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder, "stdin")
    with reading("standard input"):
        with path.open("w+b") as file:
            shutil.copyfileobj(stream.buffer, file)
            file.seek(0)
            packing = _suffix_for(file.read(4), _PACKINGS, "")
        path = path.rename(f"{path}{packing}")
        with File(path, "", "").open() as file:
            kind = _suffix_for(file.read(2**12).removeprefix(BOM_UTF8).lstrip(), _FORMATS, ".csv")
    return path.rename(path.with_name(f"stdin{kind}{packing}"))


def _suffix_for(start: bytes, patterns: dict[bytes, str], default: str) -> str:
    return next((suffix for pattern, suffix in patterns.items() if re.match(pattern, start)), default)
