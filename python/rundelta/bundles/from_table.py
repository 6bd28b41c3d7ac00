"""A table's rows and matrices as Polars columns."""

import json
from collections.abc import Container, Iterator
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import numpy as np
import polars as pl

from rundelta.base.forks import require_threads
from rundelta.bundles import rules
from rundelta.bundles.table import ResultsTable

# A matrix has no null, so a null is one particular NaN: that of R's NA_real_, whose payload is 1954.
# Other readers see a plain NaN, and a true NaN stays apart from it.
NULL_BITS = np.uint64(0x7FF8_0000_0000_0000 + 1954)
EXACT_INTEGERS = 2**53

_DTYPES = {str: pl.String, bool: pl.Boolean, int: pl.Int64, float: pl.Float64}


def table_frame(table: ResultsTable) -> pl.DataFrame:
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
