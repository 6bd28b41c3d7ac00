"""CSV files. Every cell arrives as text, so that no id is taken for a number or a date."""

import csv
import io
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rundelta.base.errors import InputError
from rundelta.readers.columns import Columns
from rundelta.readers.files.comments import is_worded
from rundelta.readers.files.quotes import swallowed_rows
from rundelta.readers.files.sheets import HEADER_WITHIN, Sheet, header_fit
from rundelta.readers.files.table import BATCH_BYTES, BATCH_ROWS, Table

# Arrow reads 32 blocks ahead, and a row must fit in one. So blocks are large only where rows are.
_SMALL_BLOCK, _LARGE_BLOCK = 2 * 2**20, 16 * 2**20
_HEAD_CHARACTERS = 130_000  # just under the longest cell that the csv module takes
# `12,5`, `1 234` and `1.234,5`, but not `1.234`.
_EUROPEAN = r"^ *(-?((\d+|[1-9]\d{0,2}(\p{Zs}\d{3})+)(,\d+)?|[1-9]\d{0,2}(\.\d{3})+,\d+)([eE][-+]?\d+)?)? *$"


def open_csv(path: Path, columns: Columns) -> Table:
    """The header is the row, and the delimiter the character, that give the columns asked for."""
    with io.TextIOWrapper(pa.input_stream(path), columns.encoding or "utf-8", newline="") as file:
        head = io.StringIO(file.read(_HEAD_CHARACTERS).removeprefix("\ufeff"), newline="").readlines()
    if not "".join(head).strip():
        raise InputError(f"{path} is empty: export it again")
    readers = [csv.reader(head, delimiter=delimiter) for delimiter in ",\t;|"]
    rows = ((row, reader.line_num, reader) for reader in readers for row in islice(reader, HEADER_WITHIN))
    names, header_end, reader = max(rows, key=lambda row: header_fit(row[0], columns))
    block = _SMALL_BLOCK if any(islice(reader, 1_000 - HEADER_WITHIN, None)) else _LARGE_BLOCK
    sheet = Sheet(path, names, columns)
    file = _Csv(sheet, reader.dialect.delimiter, header_end, block)
    return sheet.table(file.read if len(head) > header_end else lambda _: [])


@dataclass
class _Csv:
    sheet: Sheet
    delimiter: str
    header_end: int  # in lines
    block: int
    ragged: arrow_csv.InvalidRow | None = None

    def read(self, places: list[int]) -> Iterator[pl.DataFrame]:
        for frame in self.sheet.episodes(self._tables(), places):
            yield pl.DataFrame([*map(self._tidy, frame[:, :-1]), frame.to_series(-1)])

    def _tables(self) -> Iterator[pa.Table]:
        keys = [str(place) for place in range(len(self.sheet.names))]
        how = arrow_csv.ReadOptions(
            use_threads=False,
            block_size=self.block,
            skip_rows=self.header_end,
            column_names=keys,
            encoding=self.sheet.columns.encoding or "utf-8",
        )
        parse = arrow_csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=self._on_ragged_row
        )
        convert = arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()))
        last_cell = ""
        try:
            with arrow_csv.open_csv(self.sheet.path, how, parse, convert) as blocks:
                for table in _joined(blocks):
                    last_cell = table.columns[-1][-1].as_py()
                    self._note_stray_quote(table)
                    yield table
        except pa.ArrowInvalid as error:
            raise self._explained(error) from error
        self._require_closed(last_cell)

    def _tidy(self, cells: pl.Series) -> pl.Series:
        if self.sheet.is_spaced:  # `a, "b"` leaves its quotes in the cell
            cells = cells.str.replace(r'^ +"(.*)" *$', "$1")
        return _with_points(cells) if self.delimiter == ";" else cells

    def _on_ragged_row(self, row: arrow_csv.InvalidRow) -> str:
        cells = row.text.split(self.delimiter)
        is_comment = is_worded(cells) and all(cell[:1] in ("", " ") for cell in cells[1:])
        if is_comment or not row.text.strip(f" \t`\x1a{self.delimiter}"):
            return "skip"
        self.ragged = row
        return "error"

    def _explained(self, error: pa.ArrowInvalid) -> Exception:
        path, row = self.sheet.path, self.ragged
        if "straddling" in str(error):
            return InputError(
                f"{path} has a row of over {self.block >> 20} MiB: close its quote, or use Parquet"
            )
        if row is None:
            return ValueError(error)
        return InputError(
            f"{path}: the header has {row.expected_columns} cells and the row {row.text[:80]!r} has "
            f"{row.actual_columns}: complete or remove it, or quote the cells that hold {self.delimiter!r}"
        )

    def _note_stray_quote(self, table: pa.Table) -> None:
        """No refusal, since a cell may well quote a table."""
        if cell := swallowed_rows(table, self.delimiter, self.sheet.outcome):
            self.sheet.notes.setdefault(
                "quote",
                f"The quoted cell {cell[:40]!r} of {self.sheet.path.name} holds lines that look like rows, "
                "which were not counted. If they are episodes, close its quote.",
            )

    def _require_closed(self, last_cell: str) -> None:
        """A quote left open in the last column takes in the rest of the file, and Arrow lets that pass."""
        path = self.sheet.path
        if "\n" not in last_cell or path.suffix.lower() in (".gz", ".zst"):
            return
        with path.open("rb") as file:
            file.seek(-min(64, path.stat().st_size), os.SEEK_END)
            if not file.read().rstrip(b"\r\n\0 ").endswith(b'"'):
                raise InputError(f"{path}: the quote before {last_cell[:40]!r} is never closed: close it")


def _joined(blocks: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Blocks in batches that are large enough to be parts."""
    held, rows, size = [], 0, 0
    for block in blocks:
        held, rows, size = [*held, block], rows + block.num_rows, size + block.nbytes
        if rows >= BATCH_ROWS or size >= BATCH_BYTES:
            yield pa.Table.from_batches(held)
            held, rows, size = [], 0, 0
    if rows:
        yield pa.Table.from_batches(held)


def _with_points(cells: pl.Series) -> pl.Series:
    """Semicolons go with decimal commas. A column in which every comma could mark thousands is left alone."""
    if not cells.str.contains(_EUROPEAN).all():
        return cells
    certain = cells.str.contains(",", literal=True) & ~cells.str.contains(r"^ *-?[1-9]\d{0,2},\d{3} *$")
    return cells.str.replace_all(r"[.\s]", "").str.replace(",", ".", literal=True) if certain.any() else cells
