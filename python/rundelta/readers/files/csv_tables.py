"""CSV files. Every cell arrives as text, so that no id is taken for a number or a date."""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rundelta.base.errors import InputError
from rundelta.readers.columns import Columns
from rundelta.readers.files.sheets import HEADER_WITHIN, Sheet, header_fit
from rundelta.readers.files.table import BATCH_BYTES, BATCH_ROWS, File, Table

# Arrow reads 32 blocks ahead, and a row must fit in one. So blocks are large only where rows are.
_SMALL_BLOCK, _LARGE_BLOCK = 2 * 2**20, 16 * 2**20
_HEAD_CHARACTERS = 130_000  # just under the longest cell that the csv module takes
# `12,5`, `1 234` and `1.234,5`, but not `1.234`.
_EUROPEAN = r"^ *(-?((\d+|[1-9]\d{0,2}(\p{Zs}\d{3})+)(,\d+)?|[1-9]\d{0,2}(\.\d{3})+,\d+)([eE][-+]?\d+)?)? *$"


def open_csv(file: File, columns: Columns) -> Table:
    """The header is the row, and the delimiter the character, that give the columns asked for."""
    with _text(file, columns) as stream:
        start = stream.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
        if not _breaks_line(start):  # the header of a very wide table
            start += stream.readline(_SMALL_BLOCK)
        has_more = bool(stream.read(1))
    head = io.StringIO(start, newline="").readlines()
    if not start.strip():
        raise InputError(f"{file.origin} is empty: export it again")
    rows = [row for delimiter in _delimiters(columns) for row in _first_rows(head, delimiter, columns)]
    if not rows:
        raise InputError(f"{file.origin} has no header near its start: check --header-row and --delimiter")
    names, above, lines, delimiter = max(rows, key=lambda r: (header_fit(r[0], columns), -r[1], len(r[0])))
    if lines == len(head) and has_more and not start.endswith(("\n", "\r")):
        raise InputError(
            f"{file.origin} has no whole header near its start: remove what is above it, or use Parquet"
        )
    has_short_rows = any(islice(csv.reader(head, delimiter=delimiter), 1_000, None))
    sheet = Sheet(file, names, above, columns)
    reader = _Csv(sheet, delimiter, lines, _SMALL_BLOCK if has_short_rows else _LARGE_BLOCK)
    return sheet.table(reader.read if has_more or len(head) > lines else lambda _: [])


def _text(file: File, columns: Columns) -> io.TextIOWrapper:
    return io.TextIOWrapper(file.open(), columns.encoding or "utf-8", newline="")


def _delimiters(columns: Columns) -> str:
    if columns.delimiter is None:
        return ",\t;|"
    given = {"tab": "\t", r"\t": "\t"}.get(columns.delimiter, columns.delimiter)
    if not (isinstance(given, str) and len(given) == 1 and given.isascii()) or given in '"\r\n\0':
        raise InputError(f"the delimiter is {given!r:.40}: give one character, such as ';', or 'tab'")
    return given


def _first_rows(
    head: list[str], delimiter: str, columns: Columns
) -> Iterator[tuple[list[str], int, int, str]]:
    """The rows that may be the header, each with the rows above it and the line that it ends on."""
    reader, given = csv.reader(head, delimiter=delimiter), columns.header_row
    with suppress(csv.Error):  # a wide header is one overlong cell by the wrong delimiter
        for above, row in islice(enumerate(reader), (given or 1) - 1, given or HEADER_WITHIN):
            if row:
                yield row, above, reader.line_num, delimiter


@dataclass
class _Csv:
    sheet: Sheet
    delimiter: str
    header_end: int  # in lines
    block: int
    ragged: arrow_csv.InvalidRow | None = None

    def read(self, places: list[int]) -> Iterator[pl.DataFrame]:
        is_spaced = any(name.startswith(" ") for name in self.sheet.names)
        for frame in self.sheet.episodes(self._tables(), places):
            if is_spaced:  # `a, "b"` leaves its quotes in the cell
                frame = frame.with_columns(pl.col(pl.String).str.replace(r'^ +"(.*)" *$', "$1"))
            yield pl.DataFrame(map(_with_points, frame)) if self.delimiter == ";" else frame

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
            delimiter=self.delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=self._on_ragged_row,
        )
        convert = arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()))
        done, last_cell = 0, ""
        try:
            with arrow_csv.open_csv(self.sheet.file.open(), how, parse, convert) as blocks:
                for table in _joined(blocks):
                    self._require_no_rows_in_cells(table, done)
                    done, last_cell = done + len(table), table.columns[-1][-1].as_py()
                    yield table
        except pa.ArrowInvalid as error:
            raise self._explained(error) from error
        if _breaks_line(last_cell) and not self._is_closed(last_cell):
            raise self.sheet.refusal(done, f"the quote before {last_cell[:40]!r} is never closed: close it")

    def _on_ragged_row(self, row: arrow_csv.InvalidRow) -> str:
        prefix = self.sheet.columns.comment
        if prefix and row.text.lstrip().startswith(prefix) and not _breaks_line(row.text):
            self.sheet.skipped["comment"] += 1
        elif row.text.strip(f" \t`\x1a{self.delimiter}"):
            self.ragged = row
            return "error"
        return "skip"

    def _explained(self, error: pa.ArrowInvalid) -> Exception:
        origin, row = self.sheet.file.origin, self.ragged
        if "straddling" in str(error):
            return InputError(
                f"{origin} has a row of over {self.block >> 20} MiB: close its quote, or use Parquet"
            )
        if row is None:
            return ValueError(error)
        if _breaks_line(row.text):
            way = "close its quote"
        elif row.text.lstrip().startswith("#"):
            way = "give --comment '#' if it is a comment"
        elif row.expected_columns == 1:
            way = "give --delimiter or --header-row"
        else:
            way = f"complete or remove it, or quote the cells that hold {self.delimiter!r}"
        return self.sheet.refusal(
            row.number - self.header_end,
            f"the header has {row.expected_columns} cells and {row.text[:80]!r} has {row.actual_columns}: {way}",
        )

    def _is_closed(self, last_cell: str) -> bool:
        """A quote left open in the last column takes in the rest of the file, and Arrow lets that pass."""
        closed = last_cell.replace('"', '""') + '"'
        with _text(self.sheet.file, self.sheet.columns) as stream:
            return closed in "".join(deque(iter(lambda: stream.read(len(closed) + 2**20), ""), 2))

    def _require_no_rows_in_cells(self, table: pa.Table, done: int) -> None:
        """A stray quote takes in the rows up to the next one, and what is left is still valid CSV."""
        outcome, gaps = self.sheet.outcome, table.num_columns - 1
        if outcome is None or not gaps:
            return
        for column in filter(_has_newline, table.columns):
            cells, labels = pl.Series(column), pl.Series(table.column(outcome))
            breaks = cells.str.count_matches(r"\n(?:[^\r\n]|\z)")
            fits = cells.str.count_matches(self.delimiter, literal=True) == breaks * gaps
            places = (fits & (breaks > 0)).arg_true()
            known = set(labels.unique()) if len(places) else set()
            for place in places:
                row = self.delimiter.join(other[place].as_py() for other in table.columns)
                lines = [line.split(self.delimiter) for line in row.splitlines() if line]
                if any(len(line) != gaps + 1 for line in lines):
                    continue
                # A few lines of prose may have a row's shape by chance, but hardly its outcomes too.
                if len(lines) * gaps >= 8 or sum(line[outcome] in known for line in lines) > 1:
                    raise self.sheet.refusal(
                        done + place + 1,
                        f"the quote before {cells[place][:40]!r} takes in other rows: "
                        "close it, or use JSONL or Parquet if they are one cell",
                    )


def _breaks_line(text: str) -> bool:
    return "\n" in text or "\r" in text


def _has_newline(cells: pa.ChunkedArray) -> bool:
    """Looks at all the cells' bytes at once, which costs next to nothing."""
    return any(
        (np.frombuffer(chunk.buffers()[2] or b"", np.uint8) == ord("\n")).any() for chunk in cells.chunks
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
    if cells.dtype != pl.String or not cells.str.contains(_EUROPEAN).all():
        return cells
    certain = cells.str.contains(",", literal=True) & ~cells.str.contains(r"^ *-?[1-9]\d{0,2},\d{3} *$")
    return cells.str.replace_all(r"[.\s]", "").str.replace(",", ".", literal=True) if certain.any() else cells
