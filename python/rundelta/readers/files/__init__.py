"""Files and frames as tables, each format through its own library."""

import csv
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager

import duckdb
import polars as pl
import pyarrow as pa

from rundelta.base.errors import InputError, RundeltaError, first_line
from rundelta.readers.columns import Columns
from rundelta.readers.files.csv_tables import open_csv
from rundelta.readers.files.json_tables import open_json
from rundelta.readers.files.records import open_frame
from rundelta.readers.files.table import File, Table, batch_rows, suffix
from rundelta.readers.files.workbooks import open_workbook

__all__ = ["READERS", "open_file", "open_frame", "reading"]

_COMPLAINTS = ValueError, LookupError, OSError, RecursionError, csv.Error
_LIBRARY_COMPLAINTS = pa.ArrowException, pl.exceptions.PolarsError, duckdb.Error


@contextmanager
def reading(origin: str) -> Generator[None]:
    """Turn a library's complaint about a table into a refusal that names the table."""
    try:
        yield
    except RundeltaError:
        raise
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except (*_COMPLAINTS, *_LIBRARY_COMPLAINTS) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{origin} is in another encoding: save it as UTF-8, or give --encoding (cp1252, utf-16)"
            ) from error
        raise InputError(
            f"{origin} cannot be read ({first_line(error)[:300]}): repair it or save it again"
        ) from error


def open_file(file: File, columns: Columns) -> Table:
    if suffix(file.path) not in READERS:
        raise InputError(
            f"{file.origin} is no table or harness log that rundelta reads: use one of {', '.join(READERS)}"
        )
    with reading(file.origin):
        if not file.path.stat().st_size:
            raise InputError(f"{file.origin} is empty: export it again")
        return READERS[suffix(file.path)](file, columns)


def _parquet(file: File, columns: Columns) -> Table:
    import pyarrow.parquet as pq

    names = pq.read_schema(file.path).names

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        wanted = [names[place] for place in places]
        with pq.ParquetFile(file.path, pre_buffer=False, buffer_size=2**20) as parquet:
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            rows = batch_rows(
                sum(group.total_byte_size for group in groups) / max(parquet.metadata.num_rows, 1)
            )
            for batch in parquet.iter_batches(rows, columns=wanted, use_threads=False):
                yield pl.DataFrame(batch.select(wanted))

    return Table(file.origin, names, read)


READERS: dict[str, Callable[[File, Columns], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], open_csv),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], open_json),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    **dict.fromkeys([".xlsx", ".xlsm"], open_workbook),
}
