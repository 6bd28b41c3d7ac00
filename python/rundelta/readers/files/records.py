"""Frames, and Python's own values as a frame, with no value bent to fit its neighbours' type."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from typing import Any

import polars as pl
import pyarrow as pa

from rundelta.base.errors import InputError
from rundelta.readers.files.table import Table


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


def plain(value: Any) -> Any:
    """A NumPy or pandas scalar, or an enum member, as the Python value that it stands for."""
    if isinstance(value, Enum):
        return value.value
    if type(value).__name__ == "NAType":  # pandas' missing value, which refuses to be true or false
        return None
    return value.tolist() if hasattr(value, "tolist") else value


def columns_of(records: Sequence[Mapping[Any, Any]]) -> dict[str, list[Any]]:
    names = {name: None for record in records for name in record}
    return {str(name): [record.get(name) for record in records] for name in names}


def frame_of(columns: Mapping[Any, Any]) -> pl.DataFrame:
    return pl.DataFrame({str(name): _column(values) for name, values in columns.items()}, strict=False)


def as_text(values: Iterable[Any]) -> pl.Series:
    return pl.Series([_text(value) for value in values], dtype=pl.String)


def _column(values: Any) -> Any:
    """Mixed types go as text, since their common type may round a long id or turn True into 1."""
    if not isinstance(values, list | tuple):
        return values
    kinds = set(map(type, values)) - {type(None)}
    rounds = int in kinds and any(type(value) is int and abs(value) > 2**53 for value in values)
    mixed = len(kinds) > 1 and kinds != {int, float}
    return as_text(map(plain, values)) if rounds or mixed else values


def _text(value: Any) -> str | None:
    if value is None or value != value:
        return None
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return str(value)
