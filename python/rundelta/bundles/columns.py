"""A table as Polars columns. A frame's column order and types are noted in the provenance, and given back."""

import json
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np
import polars as pl

from rundelta.base.forks import require_threads
from rundelta.bundles import rules
from rundelta.bundles.errors import BundleError

# A matrix has no null, so a null is one particular NaN: that of R's NA_real_, whose payload is 1954.
# Other readers see a plain NaN, and a true NaN stays apart from it.
NULL_BITS = np.uint64(0x7FF8_0000_0000_0000 + 1954)
EXACT_INTEGERS = 2**53

_DTYPES = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64}
_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_OTHERS = (pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Categorical, pl.Null, pl.Date)
_PLAIN = {dtype.__name__: dtype for dtype in (*_INTEGERS, *_OTHERS)}


def table_frame(table: rules.Rows) -> pl.DataFrame:
    require_threads()
    rules.check_table(table)
    # A name is kept by the first of these that has it.
    parts = {
        "score": _matrix_columns(table.scores, table.observable_names),
        "config": _row_columns(table.configs),
        "annotation": _matrix_columns(table.annotations, table.annotation_names),
        "metadata": _row_columns(table.metadata),
    }
    taken: set[str] = set()
    named: dict[str, list[pl.Series]] = {part: [] for part in parts}
    for part, columns in parts.items():
        for name, column in columns:
            name = free_name(name.encode(errors="backslashreplace").decode(), part, taken)
            taken.add(name)
            named[part].append(column.alias(name))
    columns = named["config"] + named["score"] + named["annotation"] + named["metadata"]
    return pl.DataFrame({column.name: column for column in columns})


def free_name(name: str, prefix: str, taken: Container[str]) -> str:
    while name in taken:
        name = f"{prefix}_{name}"
    return name


def _matrix_columns(matrix: np.ndarray | None, names: list[str]) -> Iterator[tuple[str, pl.Series]]:
    if matrix is None:
        return
    dtype = matrix.dtype.newbyteorder("=")
    if dtype.kind == "f":  # the two widths that both Polars and DuckDB have
        dtype = np.dtype(np.float32 if dtype.itemsize <= 4 else np.float64)
    for name, values in zip(names, np.array(matrix.T, dtype, order="C"), strict=True):
        column = pl.Series(values)
        if dtype == np.float64 and (nulls := values.view(np.uint64) == NULL_BITS).any():
            column = column.set(pl.Series(nulls), None)
        yield name, column


def _row_columns(rows: list[dict[str, Any]]) -> Iterator[tuple[str, pl.Series]]:
    for key in dict.fromkeys(chain.from_iterable(rows)):
        yield str(key), _column(list(map(dict.get, rows, repeat(key))))


def _column(values: list[Any]) -> pl.Series:
    """A typed column where one type holds every value exactly, and otherwise each value as JSON text."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pl.Series(values, dtype=pl.Null)
    if kinds == {int, float} and all(abs(each) <= EXACT_INTEGERS for each in values if type(each) is int):
        kinds = {float}
    if len(kinds) == 1 and (dtype := _DTYPES.get(kinds.pop())):
        with suppress(TypeError, OverflowError, UnicodeError):  # past 64 bits, or a lone surrogate
            return pl.Series(values, dtype=dtype)
    encoder = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, default=str)
    texts = (
        None if each is None else encoder.encode(each).encode(errors="backslashreplace") for each in values
    )
    return pl.Series(list(texts), dtype=pl.Binary).cast(pl.String)


def describe_layout(frame: pl.DataFrame) -> dict[str, Any]:
    return {name: _describe(dtype, name) for name, dtype in frame.schema.items()}


def restore_layout(frame: pl.DataFrame, layout: Any) -> pl.DataFrame:
    """Apply the note wherever it still fits: a table can be edited and saved with its old provenance."""
    if not isinstance(layout, dict):
        return frame
    columns = frame.to_dict()
    if frame.is_empty():  # no rows means no config or metadata keys
        columns = {name: pl.Series(dtype=pl.Null) for name in layout} | columns
    ordered = {name: _restore(columns.pop(name), layout[name]) for name in layout if name in columns}
    return pl.DataFrame(ordered | columns)


def as_stored(column: pl.Series) -> pl.Series:
    """Dates and times are stored as ISO 8601 text."""
    return column.dt.to_string("iso:strict") if column.dtype.is_temporal() else column


def _describe(dtype: Any, name: str, *, nested: bool = False) -> Any:
    if not (nested and dtype.is_temporal()):
        match dtype:
            case pl.Enum():
                return {"Enum": dtype.categories.to_list()}
            case pl.Datetime():
                return {"Datetime": [dtype.time_unit, dtype.time_zone]}
            case pl.List():
                return {"List": _describe(dtype.inner, name, nested=True)}
            case pl.Struct():
                return {"Struct": {f.name: _describe(f.dtype, name, nested=True) for f in dtype.fields}}
            case _ if dtype.base_type().__name__ in _PLAIN:
                return dtype.base_type().__name__
    raise BundleError(f"column {name!r} holds {dtype}, which a bundle cannot; cast it to a number or text")


def _dtype(description: Any) -> Any:
    match description:
        case {"Enum": categories}:
            return pl.Enum(categories)
        case {"Datetime": [unit, zone]}:
            return pl.Datetime(unit, zone)
        case {"List": inner}:
            return pl.List(_dtype(inner))
        case {"Struct": {**fields}}:
            return pl.Struct({name: _dtype(inner) for name, inner in fields.items()})
    return _PLAIN[description]()


def _restore(column: pl.Series, description: Any) -> pl.Series:
    with suppress(pl.exceptions.PolarsError, LookupError, TypeError, ValueError, RecursionError):
        return _convert(column.alias(""), _dtype(description))
    return column


def _convert(column: pl.Series, dtype: Any) -> pl.Series:
    if column.dtype == dtype:
        return column
    if column.null_count() == len(column):
        return pl.Series(dtype=dtype).clear(len(column))
    if dtype.is_nested():
        return column.str.json_decode(dtype)
    if dtype == pl.Date:
        return column.str.to_date("%Y-%m-%d")
    if dtype == pl.Datetime:
        pattern = "%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if dtype.time_zone else "")
        return column.str.to_datetime(pattern, time_unit=dtype.time_unit, time_zone=dtype.time_zone)
    cast = column.cast(dtype)
    # A Float32 is written in its shortest digits, so only its text comes back exactly.
    lossless = cast.cast(column.dtype).equals(column) or (
        dtype == pl.Float32 and cast.cast(pl.String).cast(column.dtype).equals(column)
    )
    return cast if lossless else column
