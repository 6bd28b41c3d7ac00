"""Adjusting a family of p-values for its size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rundelta.base.errors import InputError
from rundelta.stats.arrays.arguments import Array, Floats, share


class Adjusted(NamedTuple):
    """One family of p-values, adjusted both ways."""

    benjamini_hochberg: Floats
    holm: Floats


def benjamini_hochberg(p: ArrayLike) -> Floats:
    """Benjamini and Hochberg's (1995) q-values, which bound the false discovery rate.

    NaN passes through, and does not count towards the size of the family.
    """
    return adjust(p).benjamini_hochberg


def holm(p: ArrayLike) -> Floats:
    """Holm's (1979) adjusted p-values, which bound the chance of any false alarm.

    NaN passes through, and does not count towards the size of the family.
    """
    return adjust(p).holm


def adjust(p: ArrayLike) -> Adjusted:
    """Both adjustments `(benjamini_hochberg, holm)` for the price of one."""
    p = share("p", p)
    if p.ndim > 1:
        raise InputError(f"p must be one family, but has shape {p.shape}: flatten it or adjust each row")
    values, ties, inverse = _tally(p.ravel() + 0.0)  # adding zero turns -0.0 into 0.0
    ties[np.isnan(values)] = 0
    size, last_rank = ties.sum(), ties.cumsum()
    step_up = np.fmin.accumulate((values * (size / np.maximum(last_rank, 1)))[::-1])[::-1]
    step_down = np.maximum.accumulate(values * (size - last_rank + ties))
    return Adjusted(*(np.minimum(q, 1).take(inverse).reshape(p.shape)[()] for q in (step_up, step_down)))


def _tally(p: Floats) -> tuple[Floats, Array, Array]:
    """The distinct values in order, how often each occurs, and each p's place among them."""
    values, ties = np.unique(p, return_counts=True)
    if 4 * len(values) > len(p):
        return values, ties, np.unique(p, return_inverse=True)[1]
    # Exact tests give few distinct values, and looking them up by hash beats an argsort severalfold.
    bits = min(len(values).bit_length() + 5, 22)
    places = np.zeros(2**bits, np.int32)
    places[_hash(values, bits)] = np.arange(len(values))
    inverse = places.take(_hash(p, bits)).astype(np.intp)
    collided = np.flatnonzero(values.take(inverse) != p)
    inverse[collided] = np.searchsorted(values, p[collided])
    return values, ties, inverse


def _hash(values: Floats, bits: int) -> Array:
    """Knuth's multiplicative hash."""
    mixed = values.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed >>= np.uint64(64 - bits)
    return mixed.view(np.int64)
