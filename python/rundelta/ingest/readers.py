"""Files and frames as batches of rows. CSV, JSON and spreadsheet cells arrive as text, just as typed."""

import csv
import glob
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from rundelta.base.errors import InputError, RundeltaError, first_line, listing
from rundelta.ingest.cells import name_key
from rundelta.ingest.columns import Columns
from rundelta.store.engine import cursor, identifier, literal, query

BATCH_ROWS = 250_000
HEADER_WITHIN = 100  # rows of titles and notes above a table
MOST_ROW_BYTES = 16 * 2**20
MOST_WORKBOOK_BYTES = 2**30  # unpacked


@dataclass(frozen=True)
class Table:
    """A table's column names, and a way to read the columns at given places."""

    origin: str
    names: list[str]
    read: Callable[[list[int]], Iterable[pl.DataFrame]]


@contextmanager
def reading(origin: str) -> Iterator[None]:
    """Turn a library's complaint about a table into a refusal that names the table."""
    try:
        yield
    except RundeltaError:
        raise
    except (
        ValueError,
        LookupError,
        OSError,
        csv.Error,
        pa.ArrowException,
        pl.exceptions.PolarsError,
    ) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{origin} is not in the expected encoding: save it as UTF-8, or give --encoding (cp1252, utf-16, ...)"
            ) from error
        raise InputError(
            f"{origin} cannot be read ({first_line(error)[:200]}): repair it or save it again"
        ) from error


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz").removesuffix(".zst")).suffix


def open_file(path: Path, columns: Columns) -> Table:
    if suffix(path) not in READERS:
        raise InputError(
            f"{path} is no table or harness log that rundelta reads: use one of {', '.join(READERS)}"
        )
    if not path.stat().st_size:
        raise InputError(f"{path} is empty: export it again")
    with reading(str(path)):
        return READERS[suffix(path)](path, columns)


def open_frame(source: Any, origin: str, rows: int) -> Table:
    """A Polars, pandas or Arrow frame, a DuckDB relation, or plain columns or records."""
    if isinstance(source, pl.LazyFrame):
        names = source.collect_schema().names()
        return Table(
            origin, names, lambda places: source.select(pl.nth(places)).collect_batches(chunk_size=rows)
        )
    if type(source).__module__.startswith("pandas") and hasattr(source, "columns"):
        return _pandas(source, origin, rows)
    if not (hasattr(source, "__arrow_c_stream__") or isinstance(source, dict | list)):
        raise InputError(f"{origin} is a {type(source).__name__}: give a data frame, a file or a folder")
    if isinstance(source, dict | list):
        frame = pl.DataFrame(source, strict=False, infer_schema_length=None)
    else:
        frame = source.pl() if hasattr(source, "pl") else pl.DataFrame(source)
    return Table(origin, frame.columns, lambda places: frame[:, places].iter_slices(rows))


def _pandas(source: Any, origin: str, rows: int) -> Table:
    frame = source.reset_index() if set(source.index.names) - {None, *source.columns} else source

    def column(place: int) -> pl.Series:
        values = frame.iloc[:, place]
        try:
            return pl.Series(str(place), pa.array(values, from_pandas=True))
        except (pa.ArrowException, OverflowError):  # an object column of mixed types
            return pl.Series(str(place), pa.array(values.astype("string"), from_pandas=True))

    names = [str(name) for name in frame.columns]
    return Table(origin, names, lambda places: pl.DataFrame(map(column, places)).iter_slices(rows))


def _parquet(path: Path, columns: Columns) -> Table:
    import pyarrow.parquet as pq

    names = pq.read_schema(path).names

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        wanted = [names[place] for place in places]
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(BATCH_ROWS, columns=wanted, use_threads=False):
                yield pl.DataFrame(batch.select(wanted))

    return Table(str(path), names, read)


def _fit(row: Sequence[str | None], columns: Columns) -> tuple[int, int]:
    """How much a row looks like the header: by the named columns in it, or else by its width."""
    found = len({name_key(cell) for cell in row if cell} & {name_key(name) for name in columns.named})
    return found, 0 if found else sum(map(bool, row))


def _delimited(path: Path, columns: Columns) -> Table:
    from pyarrow import csv as arrow_csv

    encoding = columns.encoding or "utf-8"
    with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as file:
        head = [line for line in islice(iter(lambda: file.readline(100_000), ""), HEADER_WITHIN)]
    candidates = [
        (reader.line_num, delimiter, row)
        for delimiter in ",\t;|"
        for reader in [csv.reader([line.lstrip("\ufeff") for line in head], delimiter=delimiter)]
        for row in reader
    ]
    above, delimiter, names = max(candidates, key=lambda candidate: _fit(candidate[2], columns))
    keys, ragged = [str(place) for place in range(len(names))], []

    def on_ragged_row(row: Any) -> str:
        if not row.text.strip(f" \t`\x1a{delimiter}"):
            return "skip"
        ragged.append(row)
        return "error"

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        wanted = [keys[place] for place in places]
        try:
            with arrow_csv.open_csv(
                path,
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=MOST_ROW_BYTES // 2,
                    skip_rows=above,
                    column_names=keys,
                    encoding=encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter=delimiter, newlines_in_values=True, invalid_row_handler=on_ragged_row
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()), include_columns=wanted
                ),
            ) as batches:
                yield from map(pl.DataFrame, batches)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            row = ragged[0]
            raise InputError(
                f"{path}: the header has {len(names)} cells and the row {row.text[:80]!r} has {row.actual_columns}: "
                f"complete or remove that row, or quote the cells that hold {delimiter!r}"
            ) from None

    return Table(str(path), names, read)


def _json(path: Path, columns: Columns) -> Table:
    file = literal(glob.escape(str(path.absolute())))
    with cursor() as connection:
        names = [name for (name,) in connection.sql(query("ingest/json_keys", file=file)).fetchall()]

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        pointers = ", ".join(literal("/" + names[p].replace("~", "~0").replace("/", "~1")) for p in places)
        cells = ", ".join(f"cells[{at}] AS {identifier(str(at))}" for at in range(1, len(places) + 1))
        with cursor() as connection:
            rows = connection.sql(query("ingest/json_cells", file=file, pointers=pointers, cells=cells))
            yield from map(pl.DataFrame, rows.to_arrow_reader(BATCH_ROWS))

    return Table(str(path), names, read)


def _workbook(path: Path, columns: Columns) -> Table:
    import fastexcel

    try:
        book = fastexcel.read_excel(path)
        if columns.sheet is not None and columns.sheet not in book.sheet_names:
            raise InputError(f"{path} has no sheet {columns.sheet!r}: use one of {listing(book.sheet_names)}")
        sheets = {
            name: book.load_sheet(name, header_row=None, dtypes="string").to_polars()
            for name in ([columns.sheet] if columns.sheet else book.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        raise ValueError(error) from error
    fits = {
        name: [_fit(row, columns) for row in cells.head(HEADER_WITHIN).rows()]
        for name, cells in sheets.items()
    }
    best = max((fit for rows in fits.values() for fit in rows), default=None)
    fitting = [name for name, rows in fits.items() if best in rows]
    if best is None:
        raise InputError(f"{path} is empty: export it again")
    if len(fitting) > 1 and best[0]:
        raise InputError(
            f"{path} has a table on each of the sheets {listing(fitting)}: name one with --sheet"
        )
    cells, header = sheets[fitting[0]], fits[fitting[0]].index(best)
    body = cells.slice(header + 1).select(pl.all().str.strip_suffix(" 00:00:00"))  # a date, as CSV has it
    return Table(str(path), [name or "" for name in cells.row(header)], lambda places: [body[:, places]])


READERS: dict[str, Callable[[Path, Columns], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], _delimited),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], _json),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    **dict.fromkeys([".xlsx", ".xlsm"], _workbook),
}
