"""The distinct rows of a few integer columns, so that a kernel runs once for each."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def distinct(*columns: NDArray[np.integer]) -> tuple[tuple[Ints, ...], Ints]:
    """The distinct rows in sorted order, as columns, and for every input row its place among them.

    The columns are one-dimensional, of one length, and hold anything that fits in int64.
    """
    size = len(columns[0])
    key, span = np.zeros(size, np.int64), 1
    if not size:
        return tuple(key for _ in columns), key
    for column in columns:
        digits = column.astype(np.int64, copy=False)
        least = int(digits.min())
        base = int(digits.max()) - least + 1
        if span * base >= 2**63:
            key, span = _ranks(key, span)
        if span * base >= 2**63:
            (digits, base), least = _sorted_ranks(digits), 0
        if base > 1:
            # In place, to spare the copies. A sum that wraps around wraps back.
            key *= base
            key += digits
            key -= least
            span *= base
    inverse, count = _ranks(key, span)
    example = np.empty(count, np.int64)
    example[inverse] = np.arange(size)
    return tuple(column[example].astype(np.int64, copy=False) for column in columns), inverse


def _ranks(key: Ints, span: int) -> tuple[Ints, int]:
    """Renumber keys in [0, span) as 0, 1, 2... and count them: by a table when that beats sorting."""
    if span > 64 * len(key) or span > 2**26:
        return _sorted_ranks(key)
    seen = np.zeros(span, np.bool_)
    seen[key] = True
    present = np.flatnonzero(seen)
    rank = np.empty(span, np.int32)
    rank[present] = np.arange(len(present))
    return rank.take(key).astype(np.int64), len(present)


def _sorted_ranks(key: Ints) -> tuple[Ints, int]:
    values, inverse = np.unique(key, return_inverse=True)
    return inverse, len(values)
