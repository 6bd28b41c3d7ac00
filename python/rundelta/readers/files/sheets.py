"""Tables that people lay out, in CSV files and workbooks: which row is the header, and which are episodes."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
import polars as pl
import pyarrow as pa

from rundelta.base.array_types import Bools, Ints
from rundelta.base.column_names import name_key
from rundelta.base.errors import InputError
from rundelta.base.text import counted
from rundelta.readers.cells import MISSING, blank, text, throughout
from rundelta.readers.columns import Columns
from rundelta.readers.files.table import File, Table, named_among

HEADER_WITHIN = 100  # rows of titles and notes above a table
_TOTALS = re.compile(r"(?i)((grand |sub)?totals?|average|overall):?")
_NUMBER = re.compile(r'"?[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?"?')


def header_fit(row: Sequence[str | None], columns: Columns) -> tuple[int, bool, int]:
    """How much a row looks like the header: by the named columns in it, or else by having several cells."""
    first = "".join(filter(None, row[:1])).strip()
    is_remark = first.startswith(columns.comment or "#") and first != "#"
    found = named_among(row, columns)
    return found, not is_remark, 0 if found else min(2, sum(map(bool, row)))


class _Cells:
    """Some rows of a sheet. Most columns are never asked for, and so never converted."""

    def __init__(self, table: pa.Table, rows: Ints) -> None:
        self.table, self.rows = table, rows
        self.column = cache(lambda place: pl.Series(str(place), table.column(place)).rechunk())

    def columns(self) -> Iterator[pl.Series]:
        return map(self.column, range(self.table.num_columns))

    def row(self, place: int) -> list[str]:
        return [(column[place].as_py() or "").strip() for column in self.table.columns]


@dataclass(frozen=True)
class Sheet:
    file: File
    names: list[str]
    above: int  # the rows of the file above the header
    columns: Columns
    notes: dict[str, str] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)  # rows by kind, in the current reading

    @cached_property
    def keys(self) -> list[str]:
        return list(map(name_key, self.names))

    @cached_property
    def outcome(self) -> int | None:
        key = name_key(self.columns.outcome_column)
        return self.keys.index(key) if key in self.keys else None

    def table(self, read: Callable[[list[int]], Iterable[pl.DataFrame]]) -> Table:
        if self.above and self.columns.header_row is None:
            self.notes["header"] = f"Took row {self.above + 1} of {self.file.name} as its header."
        return Table(self.file.origin, self.names, read, numbered=True, notes=self.notes)

    def episodes(self, tables: Iterable[pa.Table], places: list[int]) -> Iterator[pl.DataFrame]:
        """Some columns, and the numbers, of the rows that are not empty, the header again or a comment."""
        done, last = 0, None
        self.skipped.clear()
        for table in tables:
            cells = _Cells(table, np.arange(done, done + len(table)) + 1)
            kept = np.flatnonzero(~(self._empty(cells) | self._headers(cells) | self._comments(cells)))
            if not done and len(kept) > 1:
                self._require_no_units(cells, kept[:20])
            frame = pl.DataFrame([*map(cells.column, places), pl.Series("row", cells.rows)])
            yield frame if len(kept) == len(frame) else frame[kept]
            done, last = done + len(table), (cells, kept[-1]) if len(kept) else last
        if last:
            self._require_no_totals(*last)
        for kind, rows in (+self.skipped).items():
            self.notes[kind] = f"Skipped {counted(rows, kind)} in {self.file.name}."

    def refusal(self, row: int, why: str) -> InputError:
        return InputError(f"{self.file.origin}, row {row:,}: {why}")

    def _empty(self, cells: _Cells) -> Bools:
        """In a lone column an empty row may be an episode with no outcome, which the folder's name can show."""
        return throughout(cells.columns(), blank) & (len(self.names) > 1)

    def _headers(self, cells: _Cells) -> Bools:
        """Joining files end to end repeats their header. In a lone column, its name may be a label."""
        found = np.zeros(len(cells.rows), np.bool_)
        if len(self.names) == 1:
            return found

        def is_name(column: pl.Series) -> Bools:
            keys = column.fill_null("").str.to_lowercase().str.replace_all(r'[\s_\-"\ufeff]', "")
            return keys.is_in(self.keys).to_numpy()

        # A quick look at the outcomes, which seldom hold a word of the header, spares most tables the rest.
        words = [word for name in self.names for word in re.findall(r"[^\W_]+", name)[:1]]
        first = cells.column(self.outcome or 0)
        if is_name(first.filter(first.str.contains_any(words, ascii_case_insensitive=True)).unique()).any():
            for place in np.flatnonzero(throughout(cells.columns(), is_name)):
                row = list(map(name_key, cells.row(place)))
                found[place] = row == self.keys
                if row != self.keys and sorted(row) == sorted(self.keys):
                    why = "the header is repeated in another order: give each table a file of its own"
                    raise self.refusal(cells.rows[place], why)
        self.skipped["repeated header"] += int(found.sum())
        return found

    def _comments(self, cells: _Cells) -> Bools:
        """Only the user can tell a comment from an id like `#12` or a Markdown prompt."""
        first, prefix = cells.column(0), self.columns.comment
        if prefix:
            found = first.str.strip_chars_start().str.starts_with(prefix).fill_null(False).to_numpy()
            self.skipped["comment"] += int(found.sum())
            return found
        if (first < "$").any():
            for place in first.str.contains(r"^ *#(\D|$)").arg_true().head(1):
                self.notes.setdefault(
                    "hash",
                    f"Read row {cells.rows[place]:,} of {self.file.name}, {first[place][:40]!r}, and any like it "
                    "as episodes. If they are comments, give --comment '#'.",
                )
        return np.zeros(len(first), np.bool_)

    def _require_no_units(self, cells: _Cells, places: Ints) -> None:
        """A first row with no outcome, and only words where the next rows have numbers, could be either."""
        first = cells.row(places[0])
        own = {at: cell for at, cell in enumerate(first) if cell and name_key(cell) != self.keys[at]}
        if not own or self.outcome is None or own.get(self.outcome, "-") != "-":
            return
        below = zip(*map(cells.row, places[1:]), strict=True)
        numeric = [at for at, column in enumerate(below) if _are_numbers(column)]
        words = {at for at in numeric if at in own and not _NUMBER.fullmatch(own[at])}
        if not words or any(
            MISSING.match(cell) or (at not in words and cell != "-") for at, cell in own.items()
        ):
            return
        row, unit = (
            cells.rows[places[0]],
            max((own[at] for at in sorted(words)), key=lambda cell: cell != "-")[:40],
        )
        if self.columns.header_row is None:
            raise self.refusal(
                row,
                f"{unit!r} stands above numbers in a row with no outcome, as units do: remove the row, "
                f"or give --header-row {self.above + 1} to read every row below the header as an episode",
            )
        self.notes["units"] = f"Read row {row} of {self.file.name}, with {unit!r}, as an episode."

    def _require_no_totals(self, cells: _Cells, last: int) -> None:
        for place, cell in enumerate(cells.row(last)):
            if _TOTALS.fullmatch(cell) and (text(cells.column(place)) == cell).sum() == 1:
                why = f"{cell!r} looks like a row of totals: remove it, or move it up if it is an episode"
                raise self.refusal(cells.rows[last], why)


def _are_numbers(cells: Iterable[str]) -> bool:
    filled = [cell for cell in cells if cell and not MISSING.match(cell)]
    return bool(filled) and all(map(_NUMBER.fullmatch, filled))
