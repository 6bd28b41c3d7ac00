"""Running a kernel on the Arrow chunks that DuckDB hands to a function.

Arrays cross as buffers, because PyArrow's own conversions import pandas wherever it is installed.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from rundelta import stats
from rundelta.stats.arrays.arguments import Floats

_MOST_REMEMBERED = 2**17  # rows, of about 200 bytes


def over_chunks(name: str, fields: tuple[str, ...], *, remember: bool) -> Callable[..., pa.Array]:
    """The kernel of this name, from DOUBLE columns to one more or to a struct of `fields`."""
    kernel = _remembering(getattr(stats, name)) if remember else getattr(stats, name)

    def call(*columns: pa.ChunkedArray) -> pa.Array:
        arrays = [_to_arrow(values) for values in np.atleast_2d(kernel(*map(_to_numpy, columns)))]
        return pa.StructArray.from_arrays(arrays, fields) if fields else arrays[0]

    return call


def _remembering(kernel: Callable[..., Any]) -> Callable[..., Floats]:
    """A kernel of two results runs once for each distinct row of a call: this extends that to all its calls."""
    known: dict[bytes, complex] = {}

    def call(*columns: Floats) -> Floats:
        nonlocal known
        if len(known) > _MOST_REMEMBERED:
            known = {}
        seen = known  # which another thread can add to, but never empty
        rows = np.column_stack(columns).view(f"V{8 * len(columns)}").ravel().tolist()
        if new := [row for row in rows if row not in seen]:
            pairs = np.column_stack(kernel(*np.frombuffer(b"".join(new)).reshape(len(new), -1).T))
            seen.update(zip(new, pairs.view(complex).ravel().tolist(), strict=True))
        found = np.fromiter(map(seen.__getitem__, rows), complex, len(rows))
        return np.array([found.real, found.imag])

    return call


def _to_numpy(column: pa.ChunkedArray) -> Floats:
    array = column.combine_chunks()
    validity, data = array.buffers()
    rows = slice(array.offset, array.offset + len(array))
    values = np.frombuffer(data, count=rows.stop)[rows]
    if not array.null_count:
        return values
    return np.where(np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[rows], values, np.nan)


def _to_arrow(values: Floats) -> pa.Array:
    validity = np.packbits(~np.isnan(values), bitorder="little")
    return pa.Array.from_buffers(pa.float64(), len(values), [pa.py_buffer(validity), pa.py_buffer(values)])
