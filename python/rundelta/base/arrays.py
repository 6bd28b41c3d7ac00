"""Arrays as frame columns, and columns as arrays of codes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray


def labelled(labels: Sequence[str | None], codes: NDArray[Any]) -> pl.Series:
    choices = pl.Series(labels, dtype=pl.String)
    if codes.size and (first := codes.flat[0]) == codes.min() == codes.max():
        return choices.new_from_index(int(first), codes.size)
    return choices[pl.Series(codes.ravel().astype(np.uint32))]


def numbers(shape: tuple[int, ...], **arrays: ArrayLike) -> dict[str, pl.Series]:
    """Each array broadcast to `shape` and laid flat, with null for NaN."""
    return {
        name: pl.Series(np.broadcast_to(array, shape).ravel(), nan_to_null=True)
        for name, array in arrays.items()
    }


def coded(column: pl.Series) -> tuple[pl.Series, NDArray[np.int32]]:
    """The distinct values as they first occur, null among them, and each row's place among those."""
    cells = column.rechunk().to_arrow(compat_level=pl.CompatLevel.newest())
    found = pc.call_function("dictionary_encode", [cells], pc.DictionaryEncodeOptions("encode"))
    return pl.Series(found.dictionary), pl.Series(found.indices).to_numpy()
