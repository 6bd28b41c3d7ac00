"""Which files of a folder are its table, and what their paths say about their rows."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from rundelta.base.errors import InputError
from rundelta.readers.files import READERS
from rundelta.readers.files.table import stem, suffix

_TABLES = READERS.keys() - {".txt"}  # in a folder, a text file is more often a log
_UNREAD = {".xls", ".xlsb", ".ods", ".arrow", ".feather", ".ipc", ".orc", ".avro"}
_PACKED = {".bz2", ".xz", ".lz4", ".zip", ".br", ".zstd", ".7z"}
# These formats keep superseded files beside the current ones, and only their logs tell which is which.
_LOGGED = {
    "_delta_log": "Delta Lake",
    "metadata/*.metadata.json*": "Iceberg",
    ".hoodie": "Hudi",
    "snapshot/snapshot-[0-9]*": "Paimon",
    "_spark_metadata": "Spark streaming",
}


def table_files(folder: Path) -> tuple[list[Path], list[Path]]:
    """The tables in a folder and below it, and all else that is there."""
    for outer in folder.resolve().parents:
        _require_no_log(outer)
    tables, others = [], []
    for path in _walk(folder, folder.resolve(), set()):
        kind, is_file = suffix(path), not (_is_hidden(path) or path.is_dir())
        if is_file and (kind in _UNREAD or (kind in _PACKED and suffix(path.with_suffix("")) in _TABLES)):
            raise InputError(
                f"{path} is a table in a form that rundelta does not read: save it as CSV or Parquet, or move it"
            )
        (tables if is_file and kind in _TABLES else others).append(path)
    if not tables:
        raise InputError(f"{folder} holds no table or harness log: name the folder or the files that do")
    return tables, others


def _walk(folder: Path, top: Path, linked: set[Path]) -> Iterator[Path]:
    """Files, and the folders that are not entered: hidden ones, and links to what is read anyway."""
    _require_no_log(folder)
    for path in sorted(folder.iterdir()):
        if _is_hidden(path) or not path.is_dir():
            yield path
        elif not path.is_symlink():
            yield from _walk(path, top, linked)
        elif (real := path.resolve()) in linked or real.is_relative_to(top) or top.is_relative_to(real):
            yield path
        else:
            linked.add(real)
            yield from _walk(path, top, linked)


def _is_hidden(path: Path) -> bool:
    """Writers keep their unfinished work and their bookkeeping under such names."""
    return path.name.startswith((".", "_", "~$")) and not ("=" in path.name and path.is_dir())


def _require_no_log(folder: Path) -> None:
    for marker, kind in _LOGGED.items():
        if any(folder.glob(marker)):
            raise InputError(
                f"{folder} is in the {kind} format, which keeps superseded files: export its current rows "
                "as Parquet, or give rundelta a frame of them in Python"
            )


def require_each_once(files: list[Path]) -> None:
    """No file twice, and no table beside its copy: `a.csv` with `a.parquet/` or with `json/a.json`."""
    if len(set(map(os.path.realpath, files))) < len(files):
        twice = Counter(map(os.path.realpath, files)).most_common(1)[0][0]
        raise InputError(f"{twice} is given twice: name each file once")
    forms: dict[tuple[str, ...], Path] = {}
    for file in files:
        for table in (file, *(folder for folder in file.parents if suffix(folder) in _TABLES)):
            place = [part for part in table.parent.parts if f".{part.lower()}" not in _TABLES]
            other = forms.setdefault((*place, stem(table)), table)
            if other.name != table.name:
                raise InputError(
                    f"{other} and {table} look like one table in two forms, which would count twice: "
                    "give only one, or rename one if they differ"
                )


def partition(within: Path) -> dict[str, str | None]:
    """The columns that a data set keeps in its folders' names, as in `task=sort/`."""
    pairs = (map(unquote, part.split("=", 1)) for part in within.parent.parts if "=" in part[1:])
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
