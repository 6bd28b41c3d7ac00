"""What every reader gives, and how the header of a table that people laid out is found."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from rundelta.ingest.cells import name_key
from rundelta.ingest.columns import Columns

BATCH_ROWS = 250_000
BATCH_BYTES = 32 * 2**20
HEADER_WITHIN = 100  # rows of titles and notes above a table

Row = Sequence[str | None]


@dataclass(frozen=True)
class Table:
    """A table's column names, and a way to read the columns at given places."""

    origin: str
    names: list[str]
    read: Callable[[list[int]], Iterable[pl.DataFrame]]
    is_sheet: bool = False  # CSV or a workbook, which may hold rows of units or totals
    notes: list[str] = field(default_factory=list)  # what reading it has shown so far


def batch_rows(row_bytes: float) -> int:
    return int(max(1, min(BATCH_ROWS, BATCH_BYTES // max(row_bytes, 1))))


def header_fit(row: Row, columns: Columns) -> tuple[int, int]:
    """How much a row looks like the header: by the named columns in it, or else by its width."""
    found = len({name_key(cell) for cell in row if cell} & {name_key(name) for name in columns.named})
    return found, 0 if found else sum(map(bool, row))
