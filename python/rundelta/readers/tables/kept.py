"""A table's other columns, which are read and typed only when something asks for them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache

import polars as pl

from rundelta.readers.cells import nameless, text
from rundelta.readers.tables.parts import as_kept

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
            self._typed[name] = (text(cells), "VARCHAR") if name == "case_id" else _for_sql(cells)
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
    """Typed as an import would store it."""
    cells, kind = as_kept(column)
    if kind == "empty":
        return pl.Series(dtype=pl.Float64).clear(len(cells)), "DOUBLE"
    if kind in ("BIGINT", "DOUBLE", "BOOLEAN"):
        return cells, kind
    return cells if cells.dtype == pl.String else text(cells), "JSON" if kind == "JSON" else "VARCHAR"
