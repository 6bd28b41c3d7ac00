"""A table's other columns, which are read and typed only when something asks for them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

import polars as pl

from rundelta.readers.cells import nameless, text, typed

Pieces = list[pl.DataFrame]  # a frame for each batch


class KeptColumns(Mapping[str, str]):
    """Each column's SQL type, by its name."""

    def __init__(self, names: list[str], held: Pieces, read_all: Callable[[], Pieces]) -> None:
        self._names, self._held, self._read_all = dict.fromkeys(names), held, cache(read_all)
        self._typed: dict[str, tuple[pl.Series, str]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> str:
        return self.column(name)[1]

    def column(self, name: str) -> tuple[pl.Series, str]:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._typed:
            pieces = self._held if all(name in piece for piece in self._held) else self._read_all()
            cells = _joined(pieces, name)
            self._typed[name] = _for_sql(text(cells) if name == "case_id" else typed(cells))
        return self._typed[name]


def _joined(pieces: Pieces, name: str) -> pl.Series:
    """Files of one run may give a column different types, or lack it."""
    parts = [nameless(one[name]) if name in one else pl.Series([None] * len(one)) for one in pieces]
    types = {part.dtype for part in parts if part.null_count() < len(part)}
    if len(types) > 1:
        return pl.concat(map(text, parts))
    dtype = types.pop() if types else pl.Float64()
    return pl.concat(
        part if part.dtype == dtype else pl.Series(dtype=dtype).clear(len(part)) for part in parts
    )


def _for_sql(column: pl.Series) -> tuple[pl.Series, str]:
    dtype = column.dtype
    if dtype == pl.Boolean:
        return column, "BOOLEAN"
    if dtype.is_integer():
        whole = column.cast(pl.Int64, strict=False)
        if whole.null_count() == column.null_count():
            return whole, "BIGINT"
    elif dtype.is_numeric():
        return (text(column) if dtype == pl.Float32 else column).cast(pl.Float64), "DOUBLE"  # 0.7 stays 0.7
    if dtype == pl.String:
        return column, "VARCHAR"
    return text(column), "JSON" if dtype.is_nested() else "VARCHAR"
