"""A frame's column order and types, noted in the provenance so that loading can give them back."""

from contextlib import suppress
from typing import Any

import polars as pl

from rundelta.bundles.errors import BundleError
from rundelta.bundles.table import LAYOUT_KEY

_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)
_OTHERS = (pl.Float32, pl.Float64, pl.Boolean, pl.String, pl.Categorical, pl.Null, pl.Date)
_PLAIN = {dtype.__name__: dtype for dtype in (*_INTEGERS, *_OTHERS)}


def describe_layout(frame: pl.DataFrame) -> dict[str, Any]:
    return {name: _describe(dtype, name) for name, dtype in frame.schema.items()}


def restore_layout(frame: pl.DataFrame, caller: dict[str, Any]) -> pl.DataFrame:
    """Apply the note wherever it still fits: a table can be edited and saved with its old provenance."""
    layout = caller.get(LAYOUT_KEY)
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
