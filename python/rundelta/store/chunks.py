"""Running a kernel on the Arrow chunks that DuckDB hands to a function.

Arrays cross through Polars, because PyArrow's own conversions import pandas wherever it is installed.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from rundelta import stats
from rundelta.base.array_types import Floats

_SLOT_BITS = 18


def over_rows(name: str, arguments: int, fields: tuple[str, ...]) -> Callable[..., pa.Array]:
    """The kernel of this name, from DOUBLE columns to one more or to a struct of `fields`."""
    kernel = _remembering(getattr(stats, name), arguments, len(fields) or 1)

    def call(*columns: pa.ChunkedArray) -> pa.Array:
        results = kernel(np.column_stack([pl.Series(column).to_numpy() for column in columns]))
        arrays = [pl.Series(values, nan_to_null=True).to_arrow() for values in results.T]
        return pa.StructArray.from_arrays(arrays, fields) if fields else arrays[0]

    return call


def over_lists(name: str) -> Callable[[pa.ChunkedArray], pa.Array]:
    """The kernel of this name, from each list of DOUBLE to one as long."""
    kernel = getattr(stats, name)

    def call(column: pa.ChunkedArray) -> pa.Array:
        lists = [
            None if family is None else pl.Series(kernel(family.to_numpy()), nan_to_null=True)
            for family in pl.Series(column)
        ]
        return pl.Series(lists, dtype=pl.List(pl.Float64)).to_arrow()

    return call


def _remembering(kernel: Callable[..., Any], arguments: int, results: int) -> Callable[[Floats], Floats]:
    """A kernel runs once for each distinct row of a call, but a chunk has only 2,048 rows.

    So the rows of earlier chunks are kept in a direct-mapped cache, under Knuth's multiplicative hash.
    """
    asked, answers = np.full((2**_SLOT_BITS, arguments), np.nan), np.empty((2**_SLOT_BITS, results))
    weights, lock = np.cumprod(np.full(arguments, 0x9E3779B97F4A7C15, np.uint64)), threading.Lock()

    def call(rows: Floats) -> Floats:
        # Swapped, because a small count differs from another only in its high bytes.
        slots = (rows.byteswap().view(np.uint64) @ weights >> (64 - _SLOT_BITS)).astype(np.intp)
        with lock:
            found = answers.take(slots, axis=0)
            if len(new := np.flatnonzero((asked.take(slots, axis=0) != rows).any(axis=1))):
                found[new] = np.atleast_2d(kernel(*rows[new].T)).T
                asked[slots[new]], answers[slots[new]] = rows[new], found[new]
        return found

    return call
