"""CSV files and workbooks. Every cell arrives as text, so that no id is taken for a number or a date."""

import csv
import io
import os
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rundelta.base.errors import InputError, listing
from rundelta.ingest.cells import name_key
from rundelta.ingest.columns import Columns
from rundelta.ingest.tables.readers.quotes import swallowed_rows
from rundelta.ingest.tables.readers.table import BATCH_BYTES, BATCH_ROWS, HEADER_WITHIN, Table, header_fit

if TYPE_CHECKING:
    from fastexcel import ExcelReader

# Arrow reads 32 blocks ahead, and a row must fit in one. So blocks are large only where rows are.
_SMALL_BLOCK, _LARGE_BLOCK = 2 * 2**20, 16 * 2**20
MOST_WORKBOOK_BYTES = 2**30  # unpacked
_MOST_CHECKED_COLUMNS = 100  # the pattern of a wider row is slow to compile
_HEAD_CHARACTERS = 130_000  # just under the longest cell that the csv module takes


def open_csv(path: Path, columns: Columns) -> Table:
    """The header is the line, and the delimiter the character, that give the columns asked for."""
    encoding = columns.encoding or "utf-8"
    with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as file:
        head = io.StringIO(file.read(_HEAD_CHARACTERS).removeprefix("\ufeff"), newline="").readlines()
    readers = {delimiter: csv.reader(head, delimiter=delimiter) for delimiter in ",\t;|"}
    short_rows = len(head) > 1_000 and not any(line.count('"') % 2 for line in head[:-1])
    block = _SMALL_BLOCK if short_rows else _LARGE_BLOCK
    candidates = [
        _Csv(path, encoding, delimiter, reader.line_num, row, block, columns.outcome_column)
        for delimiter, reader in readers.items()
        for row in islice(reader, HEADER_WITHIN)
    ]
    if not any(line.strip() for line in head):
        raise InputError(f"{path} is empty: export it again")
    layout = max(candidates, key=lambda candidate: header_fit(candidate.names, columns))
    has_rows = len(head) > layout.header_end
    return Table(
        str(path), layout.names, layout.read if has_rows else lambda _: [], is_sheet=True, notes=layout.notes
    )


@dataclass
class _Csv:
    path: Path
    encoding: str
    delimiter: str
    header_end: int
    names: list[str]
    block: int
    outcome: str
    ragged: str | None = None
    notes: list[str] = field(default_factory=list)

    def read(self, places: list[int]) -> Iterator[pl.DataFrame]:
        keys = [str(place) for place in range(len(self.names))]
        how = arrow_csv.ReadOptions(
            use_threads=False,
            block_size=self.block,
            skip_rows=self.header_end,
            column_names=keys,
            encoding=self.encoding,
        )
        parse = arrow_csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=self._on_ragged_row
        )
        convert = arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()))
        last_cell = ""
        try:
            with arrow_csv.open_csv(self.path, how, parse, convert) as batches:
                for table in _joined(batches):
                    last_cell = table.columns[-1][-1].as_py()
                    self._note_stray_quote(table)
                    yield self._tidy(pl.DataFrame(table.select(places)).rechunk())
        except pa.ArrowInvalid as error:
            if "straddling" in str(error):
                raise InputError(
                    f"{self.path} has a row of over {self.block >> 20} MiB: close its quote, or use Parquet"
                ) from error
            if self.ragged is None:
                raise
            raise InputError(self.ragged) from error
        self._require_closed(last_cell)

    def _tidy(self, frame: pl.DataFrame) -> pl.DataFrame:
        if any(name.startswith(" ") for name in self.names):  # `a, "b"` leaves its quotes in the cell
            frame = frame.select(pl.all().str.replace(r'^ +"(.*)" *$', "$1"))
        return pl.DataFrame(map(_with_points, frame)) if self.delimiter == ";" else frame

    def _on_ragged_row(self, row: arrow_csv.InvalidRow) -> str:
        is_comment = row.actual_columns == 1 and row.text.startswith("# ")
        if is_comment or not row.text.strip(f" \t`\x1a{self.delimiter}"):
            return "skip"
        self.ragged = (
            f"{self.path}: the header has {len(self.names)} cells and the row {row.text[:80]!r} has "
            f"{row.actual_columns}: complete or remove it, or quote the cells that hold {self.delimiter!r}"
        )
        return "error"

    def _note_stray_quote(self, table: pa.Table) -> None:
        """No refusal, since a cell may well quote a table."""
        keys, outcome = [*map(name_key, self.names)], name_key(self.outcome)
        if self.notes or outcome not in keys or len(keys) > _MOST_CHECKED_COLUMNS:
            return
        if cell := swallowed_rows(table, self.delimiter, keys.index(outcome)):
            self.notes.append(
                f"The quoted cell {cell[:40]!r} of {self.path.name} holds lines that look like rows, "
                "which were not counted. If they are episodes, close its quote."
            )

    def _require_closed(self, last_cell: str) -> None:
        """A quote left open in the last column takes in the rest of the file, and Arrow lets that pass."""
        if "\n" not in last_cell or self.path.suffix.lower() in (".gz", ".zst"):
            return
        with self.path.open("rb") as file:
            file.seek(-min(64, self.path.stat().st_size), os.SEEK_END)
            if not file.read().rstrip(b"\r\n\0 ").endswith(b'"'):
                raise InputError(
                    f"{self.path}: the quote before {last_cell[:40]!r} is never closed: close it"
                )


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
    if not cells.str.contains(r"^ *(-?\d+(,\d+)?([eE][-+]?\d+)?)? *$").all():
        return cells
    certain = cells.str.contains(",", literal=True) & ~cells.str.contains(r"^ *-?[1-9]\d{0,2},\d{3} *$")
    return cells.str.replace(",", ".", literal=True) if certain.any() else cells


def open_workbook(path: Path, columns: Columns) -> Table:
    """The sheet that is named, or else the one that has the columns asked for."""
    sheets = _sheets(path, columns.sheet)
    fits = {
        name: [header_fit(row, columns) for row in cells.head(HEADER_WITHIN).rows()]
        for name, cells in sheets.items()
    }
    best = max((fit for rows in fits.values() for fit in rows), default=None)
    if best is None:
        raise InputError(f"{path} is empty: export it again")
    fitting = [name for name, rows in fits.items() if best in rows]
    if len(fitting) > 1 and best[0]:
        raise InputError(
            f"{path} has a table on each of the sheets {listing(fitting)}: name one with --sheet"
        )
    cells, header = sheets[fitting[0]], fits[fitting[0]].index(best)
    names = [name or "" for name in cells.row(header)]
    return Table(str(path), names, lambda places: [cells[header + 1 :, places]], is_sheet=True)


def _sheets(path: Path, only: str | None) -> dict[str, pl.DataFrame]:
    import fastexcel

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
                raise InputError(f"{path} unpacks to over {MOST_WORKBOOK_BYTES >> 30} GiB: save it as CSV")
        book = fastexcel.read_excel(path)
        if only is not None and only not in book.sheet_names:
            raise InputError(f"{path} has no sheet {only!r}: use one of {listing(book.sheet_names)}")
        return {name: _cells(book, name) for name in book.sheet_names if only in (None, name)}
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise ValueError(error) from error


def _cells(book: "ExcelReader", sheet: str) -> pl.DataFrame:
    """fastexcel rounds numbers to nine decimals as text, so those it changes are spelled afresh."""
    texts = book.load_sheet(sheet, header_row=None, dtypes="string").to_polars()
    floats = book.load_sheet(sheet, header_row=None, dtypes="float").to_polars()
    return pl.DataFrame(
        number.cast(pl.String)
        .zip_with((cell.cast(pl.Float64, strict=False) != number).fill_null(False), cell)
        .str.strip_suffix(" 00:00:00")  # a date, as CSV has it
        for cell, number in zip(texts, floats, strict=True)
    )
