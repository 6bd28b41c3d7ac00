"""Tables that people lay out, in CSV files and workbooks: which row is the header, and which are episodes."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from rundelta.base.errors import InputError
from rundelta.readers.cells import MISSING, Coded, Ints, Mask, blank, name_key, text, throughout
from rundelta.readers.columns import Columns, listed
from rundelta.readers.files import comments
from rundelta.readers.files.table import Table, find_column, named_among
from rundelta.readers.labels import declared_labels, label_key

HEADER_WITHIN = 100  # rows of titles and notes above a table
_UNITS_CHECKED = 20  # rows
_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|average|overall):?")
_NUMBER = re.compile(r'[\s"]*[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?[\s"]*')


def header_fit(row: Sequence[str | None], columns: Columns) -> tuple[int, int]:
    """How much a row looks like the header: by the named columns in it, or else by its width."""
    if found := named_among(row, columns):
        return found, not comments.is_worded(row)
    return 0, sum(map(bool, row))


class _Cells:
    """Some rows of a sheet. Most columns are never asked for, and so never converted."""

    def __init__(self, table: pa.Table, rows: Ints) -> None:
        self.table, self.rows = table, rows
        self.column = cache(lambda place: pl.Series(str(place), table.column(place)).rechunk())

    def columns(self) -> Iterator[pl.Series]:
        return map(self.column, range(self.table.num_columns))

    def row(self, place: int) -> list[str]:
        return [column[place].as_py() or "" for column in self.table.columns]


@dataclass(frozen=True)
class Sheet:
    path: Path
    names: list[str]
    columns: Columns
    notes: dict[str, str] = field(default_factory=dict)

    @cached_property
    def outcome(self) -> int:
        return find_column(str(self.path), self.names, self.columns.outcome_column)[0]

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each delimiter."""
        return any(name.startswith(" ") for name in self.names)

    def table(self, read: Callable[[list[int]], Iterable[pl.DataFrame]]) -> Table:
        return Table(str(self.path), self.names, read, numbered=True, notes=self.notes)

    def episodes(self, tables: Iterable[pa.Table], places: list[int]) -> Iterator[pl.DataFrame]:
        """Some columns, and the numbers, of the rows that are not empty, a header, units or a comment."""
        done, last = 0, None
        for table in tables:
            cells = _Cells(table, np.arange(done, done + len(table)) + 1)
            passed_over = throughout(cells.columns(), blank) | self._repeated_headers(cells)
            passed_over |= self._comments(cells)
            kept = np.flatnonzero(~passed_over)
            if not done and len(kept) > 1 and self._is_units(cells, kept[:_UNITS_CHECKED]):
                passed_over[kept[0]] = True
            frame = pl.DataFrame([*map(cells.column, places), pl.Series("row", cells.rows)])
            yield frame.filter(pl.Series(~passed_over)) if passed_over.any() else frame
            done, last = done + len(table), (cells, kept[-1]) if len(kept) else last
        if last:
            self._require_no_totals(*last)

    def _repeated_headers(self, cells: _Cells) -> Mask:
        """Joining files end to end repeats their header. In a lone column, its name may be a label."""

        def is_name(column: pl.Series) -> Mask:
            coded, name = Coded.of(column), name_key(self.names[int(column.name)])
            return coded.where({value for value in coded.values if name_key(value or "") == name})

        name = self.names[self.outcome].strip()
        named = cells.column(self.outcome).str.contains_any([name], ascii_case_insensitive=True).any()
        if named and len(self.names) > 1:
            return throughout(cells.columns(), is_name)
        return np.zeros(len(cells.rows), np.bool_)

    def _comments(self, cells: _Cells) -> Mask:
        mask = comments.worded(cells.column, len(self.names))
        if not mask.any():
            return mask
        places, worded = np.flatnonzero(mask), pl.Series(mask)
        rows = pl.DataFrame([column.filter(worded) for column in cells.columns()])
        others = text(cells.column(self.outcome).filter(~worded).unique()).drop_nulls()
        if len(others) or self.outcome == 0:
            found = comments.judge(rows, self.outcome, self._outcome_test(others), spaced=self.is_spaced)
            self._question(cells, places[found.doubtful], places[~found.comments])
        else:  # every episode starts with `#`
            own = [cell for cell in rows.to_series(self.outcome).unique() if cell and cell[0] != " "]
            found = comments.judge(rows, self.outcome, self._outcome_test(own), spaced=self.is_spaced)
        mask[mask] = found.comments
        return mask

    def _question(self, cells: _Cells, doubtful: Ints, kept: Ints) -> None:
        if len(doubtful):
            number, row = cells.rows[doubtful[0]], [cell.strip()[:60] for cell in cells.row(doubtful[0])]
            raise InputError(
                f"{self.path}, row {number:,}: {row[0]!r} may start a comment or an episode: "
                f"remove the row, or name {row[self.outcome]!r} with --success, --failure or --errored"
            )
        if len(kept):
            start = cells.row(kept[0])[0][:40]
            note = f"Read the rows that start like {start!r} as episodes. Remove any that is a comment."
            self.notes.setdefault("comment", note)

    def _outcome_test(self, others: Iterable[str]) -> Callable[[str], bool]:
        """Whether a cell could be an outcome, going by the options and by those of the other rows."""
        if self.columns.pass_mark is not None or self.columns.passed is not None:
            return lambda cell: _is_number(cell) or bool(MISSING.match(cell))
        known = set(map(label_key, [*others, *declared_labels(self.columns), *listed(self.columns.errored)]))
        # An object is where `--outcome result.ok` looks.
        return lambda cell: label_key(cell) in known or bool(MISSING.match(cell)) or cell.startswith("{")

    def _is_units(self, cells: _Cells, places: Ints) -> bool:
        """Whether the first of some rows has no outcome, and words only where the others have numbers."""
        first = [cell.strip() for cell in cells.row(places[0])]
        words = [at for at, cell in enumerate(first) if cell not in ("", "-")]
        if first[self.outcome] not in ("", "-" if words else ""):  # with no unit beside it, "-" is a label
            return False
        below = [cells.row(place) for place in places[1:]]
        return all(
            not _is_number(first[at]) and _mostly_numbers([row[at].strip() for row in below]) for at in words
        )

    def _require_no_totals(self, cells: _Cells, last: int) -> None:
        for place, cell in enumerate(map(str.strip, cells.row(last))):
            if _SUMMARY.fullmatch(cell) and (text(cells.column(place)) == cell).sum() == 1:
                raise InputError(
                    f"{self.path}, row {cells.rows[last]:,}: {cell!r} looks like a row of totals: "
                    "remove it, or move it up if it is an episode"
                )


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _mostly_numbers(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell and not MISSING.match(cell)]
    return 2 * sum(map(_is_number, filled)) > len(filled)
