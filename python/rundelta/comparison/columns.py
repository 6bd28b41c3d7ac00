"""Arrays as frame columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray


def labelled(labels: Sequence[str | None], codes: NDArray[Any]) -> pl.Series:
    return pl.Series(labels, dtype=pl.String).gather(codes.ravel().astype(np.uint32))


def numbers(shape: tuple[int, ...], **arrays: ArrayLike) -> dict[str, pl.Series]:
    """Each array broadcast to `shape` and laid flat, with null for NaN."""
    return {
        name: pl.Series(np.broadcast_to(array, shape).ravel(), nan_to_null=True)
        for name, array in arrays.items()
    }
