"""Files and frames as tables, each format through its own library."""

import csv
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
import pyarrow as pa

from rundelta.base.errors import InputError, RundeltaError, first_line
from rundelta.readers.columns import Columns
from rundelta.readers.files.csv_tables import open_csv
from rundelta.readers.files.json_tables import open_json
from rundelta.readers.files.records import columns_of, frame_of
from rundelta.readers.files.table import Table, batch_rows
from rundelta.readers.files.workbooks import open_workbook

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
    if hasattr(source, "__arrow_c_stream__"):
        frame = source.pl() if hasattr(source, "pl") else pl.DataFrame(source)
    else:
        frame = frame_of(source if isinstance(source, Mapping) else columns_of(_records(source, origin)))
    return Table(origin, frame.columns, lambda places: frame[:, places].iter_slices(rows))


def _records(source: Any, origin: str) -> list[Mapping[str, Any]]:
    if not isinstance(source, list | tuple | Iterator):
        raise InputError(f"{origin} is a {type(source).__name__}: give a data frame, a file or a folder")
    records = [_fields(record) for record in source]
    for record in records:
        if not isinstance(record, Mapping):
            raise InputError(
                f"{origin} is a list of {type(record).__name__}: give one frame, a list of dicts, or a list of files"
            )
    return records


def _fields(record: Any) -> Any:
    """Named tuples, dataclasses and Pydantic models are records too."""
    if hasattr(record, "_asdict"):
        return record._asdict()
    if is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in fields(record)}
    return record.model_dump() if hasattr(record, "model_dump") else record


def _pandas(source: Any, origin: str, rows: int) -> Table:
    frame = source.reset_index() if set(source.index.names) - {None, *source.columns} else source

    def column(place: int) -> pl.Series:
        values = frame.iloc[:, place]
        with suppress(pa.ArrowException, OverflowError):  # an object column of mixed types
            array = pa.array(values, from_pandas=True)
            if "extension<pandas." not in str(array.type):  # periods and intervals are best as printed
                return pl.Series(str(place), array)
        return pl.Series(str(place), pa.array(values.astype("string"), from_pandas=True))

    names = [str(name) for name in frame.columns]
    return Table(origin, names, lambda places: pl.DataFrame(map(column, places)).iter_slices(rows))


def partitioned(table: Table, within: Path) -> Table:
    """With the columns that a Parquet data set keeps in its folders' names, as in `task=sort/`."""
    from pyarrow.dataset import HivePartitioning, get_partition_keys

    names = [part.partition("=")[0] for part in within.parent.parts if "=" in part]
    names = [name for name in names if name not in table.names]
    scheme = HivePartitioning(pa.schema(dict.fromkeys(names, pa.string())))
    values, width = get_partition_keys(scheme.parse(within.as_posix())), len(table.names)

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        own = [place for place in places if place < width]
        added = [
            pl.lit(values.get(names[p - width]), pl.String).alias(names[p - width])
            for p in places[len(own) :]
        ]
        for frame in table.read(own or [0]):
            yield frame.with_columns(added)[:, 0 if own else 1 :]

    return Table(table.origin, [*table.names, *names], read)


def _parquet(path: Path, columns: Columns) -> Table:
    import pyarrow.parquet as pq

    names = pq.read_schema(path).names

    def read(places: list[int]) -> Iterator[pl.DataFrame]:
        wanted = [names[place] for place in places]
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            rows = batch_rows(sum(group.total_byte_size for group in groups) / max(file.metadata.num_rows, 1))
            for batch in file.iter_batches(rows, columns=wanted, use_threads=False):
                yield pl.DataFrame(batch.select(wanted))

    return Table(str(path), names, read)


READERS: dict[str, Callable[[Path, Columns], Table]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], open_csv),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], open_json),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    **dict.fromkeys([".xlsx", ".xlsm"], open_workbook),
}
