"""Python's own values as a frame, with no value bent to fit its neighbours' type."""

import json
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import Any

import polars as pl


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
