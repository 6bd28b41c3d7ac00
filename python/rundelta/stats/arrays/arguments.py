"""From what a caller passes to the trusted arrays that kernels work on, and back."""

from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rundelta.base.array_types import Array, Floats
from rundelta.base.errors import InputError
from rundelta.stats.arrays.distinct import distinct

MOST_TRIALS = 10**9  # keeps a product of two margins inside int64
LEAST_ALPHA = 1e-20
_ROWS = 2**15  # at a time, so that a kernel's temporaries stay in the cache


def numbers(name: str, values: ArrayLike) -> Array:
    """An int64 or float64 array, with NaN for whatever is missing."""
    try:
        array = np.asarray(values)
        if np.ma.is_masked(values):
            return np.ma.filled(np.ma.asarray(values, np.float64), np.nan)
        if array.dtype.kind in "biufO":
            return array.astype(np.int64 if np.can_cast(array.dtype, np.int64) else np.float64, copy=False)
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{name} must be a number or an array of numbers")


def counts(*, whole: bool = True, **named: ArrayLike) -> list[Array]:
    """Check each argument as a count."""
    arrays = [numbers(name, values) for name, values in named.items()]
    broadcast_shape(*arrays)
    for name, array in zip(named, arrays, strict=True):
        if np.fmin.reduce(array, None, initial=0) < 0 or np.fmax.reduce(array, None, initial=0) > MOST_TRIALS:
            _refuse(name, array, (array < 0) | (array > MOST_TRIALS), f"a count from 0 to {MOST_TRIALS:,}")
        if whole and array.dtype.kind == "f":
            _refuse(name, array, array > np.floor(array), "a whole number")
    return arrays


def at_most(part_name: str, part: Array, total_name: str, total: Array) -> None:
    """Refuse a count above its total. Fractional counts may overshoot by a rounding error."""
    exact = part.dtype.kind == total.dtype.kind == "i"
    _refuse(part_name, part, part > (total if exact else total * (1 + 1e-14)), f"at most {total_name}")


def share(name: str, values: ArrayLike) -> Array:
    """Check a probability that may be 0 or 1."""
    array = numbers(name, values).astype(np.float64, copy=False)
    _refuse(name, array, (array < 0) | (array > 1), "from 0 to 1")
    return array


def inner_share(name: str, values: ArrayLike, above: float = 0) -> Array:
    """Check a level or a power."""
    array = numbers(name, values).astype(np.float64, copy=False)
    _refuse(name, array, (array <= above) | (array >= 1), f"above {above:g} and below 1")
    return array


def _refuse(name: str, array: Array, wrong: Array, rule: str) -> None:
    if wrong.any():
        raise InputError(f"{name} must be {rule}, but holds {np.broadcast_to(array, wrong.shape)[wrong][0]}")


def broadcast_shape(*arrays: Array) -> tuple[int, ...]:
    """Refuses arrays that have none."""
    try:
        return np.broadcast(*arrays).shape
    except ValueError:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise InputError(f"arguments of shapes {shapes} do not broadcast: give them one length") from None


@contextmanager
def kernel_settings() -> Generator[None]:
    """Kernels divide by zero at their edges on purpose, and deal with the outcome."""
    with np.errstate(all="ignore"):
        # NumPy copies the rows of a broadcast that are shorter than its buffer. Leaving errstate restores it.
        np.setbufsize(256)
        yield


def per_distinct(kernel: Callable[..., Any], *arrays: Array, outputs: int = 1) -> Any:
    """Broadcast the arrays, run a kernel on their distinct complete rows, and scatter its results back.

    No value may be negative. The kernel gets float64 columns of one length, some thousands of rows at a time.
    """
    shape = broadcast_shape(*arrays)
    columns, inverse = _distinct_rows(arrays, shape)
    complete = (columns >= 0).all(axis=0)
    if not complete.all():
        columns, inverse = columns.compress(complete, axis=1), (complete.cumsum() * complete - 1)[inverse]
    results = np.full((outputs, columns.shape[1] + 1), np.nan)  # incomplete rows point at the last
    with kernel_settings():
        for start in range(0, columns.shape[1], _ROWS):
            rows = slice(start, min(start + _ROWS, columns.shape[1]))
            results[:, rows] = kernel(*columns[:, rows])
    scattered = tuple(result.take(inverse, mode="wrap").reshape(shape)[()] for result in results)
    return scattered if outputs > 1 else scattered[0]


def _distinct_rows(arrays: tuple[Array, ...], shape: tuple[int, ...]) -> tuple[Floats, Array]:
    varying = [i for i, array in enumerate(arrays) if array.size != 1] or [0]
    keys = [_key(np.broadcast_to(arrays[i], shape).ravel()) for i in varying]
    unique, inverse = distinct(*(key.view(np.int64) for key in keys))
    found = {i: column.view(key.dtype) for i, column, key in zip(varying, unique, keys, strict=True)}
    columns = np.empty((len(arrays), len(unique[0])))
    for i, array in enumerate(arrays):
        columns[i] = found[i] if i in found else array.item() + 0
    return columns, inverse


def _key(column: Array) -> Array:
    """Whole floats become integers, which pack tightly, and NaN becomes -1. Other floats keep their bits."""
    if column.dtype.kind != "f":
        return column
    column = np.fmax(column, -1) + 0
    whole = column.astype(np.int64)
    return whole if (whole == column).all() else column
