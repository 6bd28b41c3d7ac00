"""What every reader gives, and how a column is found by its name."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import polars as pl

from rundelta.base.errors import InputError, listing
from rundelta.readers.cells import name_key
from rundelta.readers.columns import Columns

BATCH_ROWS = 250_000
BATCH_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Table:
    """A table's column names, and a way to read the columns at given places."""

    origin: str
    names: list[str]
    read: Callable[[list[int]], Iterable[pl.DataFrame]]
    numbered: bool = False  # it passes over some rows, so its frames end with a column of row numbers
    notes: dict[str, str] = field(default_factory=dict)  # what reading it has shown so far, one of each kind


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
    raise InputError(f"{origin} has no column {name!r}: {way} {listing(names, 20)}")
