"""What every reader gives, and how a column is found by its name."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl
import pyarrow as pa

from rundelta.base.column_names import name_key
from rundelta.base.errors import InputError, listing
from rundelta.readers.columns import Columns

BATCH_ROWS = 250_000
BATCH_BYTES = 32 * 2**20
COMPRESSIONS = {".gz": "gzip", ".zst": "zstd"}


@dataclass(frozen=True)
class File:
    """A file, and what refusals and notes call it. Notes reach reports, and so name no folder above the source."""

    path: Path
    origin: str
    name: str

    @property
    def compression(self) -> str | None:
        return COMPRESSIONS.get(self.path.suffix.lower())

    def open(self) -> pa.NativeFile:
        return pa.input_stream(self.path, self.compression)


def suffix(path: Path) -> str:
    return _unpacked(path).suffix.lower()


def stem(path: Path) -> str:
    return _unpacked(path).stem


def _unpacked(path: Path) -> Path:
    return Path(path.stem) if path.suffix.lower() in COMPRESSIONS else path


@dataclass(frozen=True)
class Table:
    """A table's column names, and a way to read the columns at given places."""

    origin: str
    names: list[str]
    read: Callable[[list[int]], Iterable[pl.DataFrame]]
    numbered: bool = False  # it passes over some rows, so its frames end with a column of row numbers
    notes: dict[str, str] = field(default_factory=dict)  # what reading it has shown so far, one of each kind
    added: dict[str, str | None] = field(default_factory=dict)  # the last names, whose values its path gives

    @property
    def width(self) -> int:
        """How many columns `read` has."""
        return len(self.names) - len(self.added)

    def adding(self, values: dict[str, str | None]) -> "Table":
        """With further columns of one value each, unless it has columns of those names."""
        keys = set(map(name_key, self.names))
        added = {name: value for name, value in values.items() if name_key(name) not in keys}
        return replace(self, names=[*self.names, *added], added=self.added | added)


def batch_rows(row_bytes: float) -> int:
    return int(max(1, min(BATCH_ROWS, BATCH_BYTES // max(row_bytes, 1))))


def named_among(names: Iterable[str | None], columns: Columns) -> int:
    """How many of the columns that the options name are among these."""
    return len({name_key(name) for name in names if name} & set(map(name_key, columns.named)))


def find_column(origin: str, names: list[str], name: str) -> tuple[int, list[str]]:
    """A column's place, and the keys to follow within it, as for `config.task`."""
    outer, *keys = name.split(".")
    found = [place for place, own in enumerate(names) if own.strip() == name]
    found = found or [place for place, own in enumerate(names) if name_key(own) == name_key(name)]
    if len(found) > 1:
        raise InputError(f"{origin} has {len(found)} columns called {name!r}: rename all but one")
    if found:
        return found[0], []
    if outer in names:
        return names.index(outer), keys
    way = "name the column of outcomes with --outcome, from" if name == "outcome" else "use one of"
    if len(names) == 1 and re.search(r"\w[^\w.-]+\w", names[0]):
        way = f"give --delimiter if its header is several names, or {way}"
    raise InputError(f"{origin} has no column {name!r}: {way} {listing(names, 20)}")
