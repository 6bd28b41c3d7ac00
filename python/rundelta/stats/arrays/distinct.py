"""The distinct rows of a few integer columns, so that a kernel runs once for each."""

import numpy as np
from numpy.typing import NDArray

from rundelta.base.array_types import Ints


def distinct(*columns: NDArray[np.integer]) -> tuple[tuple[Ints, ...], Ints]:
    """The distinct rows in sorted order, as columns, and for every input row its place among them.

    The columns are one-dimensional, of one length, and hold anything that fits in int64.
    """
    key, span = np.zeros(len(columns[0]), np.int64), 1
    if not len(key):
        return tuple(key for _ in columns), key
    # Each column is a digit of one key. Where the key would overflow, ranks stand in for the values.
    for column in columns:
        digits = column.astype(np.int64, copy=False)
        least, most = int(digits.min()), int(digits.max())
        if most - least >= 2**31:
            digits = _ranks(digits)
            least, most = 0, int(digits.max())
        base = most - least + 1
        if span * base >= 2**63:
            key, span = _ranks(key), len(key)
        key *= base
        key += digits  # a sum that wraps around wraps back
        key -= least
        span *= base
    inverse = _ranks(key)
    examples = np.empty(inverse.max() + 1, np.intp)
    examples[inverse] = np.arange(len(key))
    return tuple(column[examples].astype(np.int64, copy=False) for column in columns), inverse


def _ranks(key: Ints) -> Ints:
    """The keys renumbered as 0, 1, 2... Small ones need no sort, which saves a tenth of a wide comparison."""
    if key.min() < 0 or key.max() > 8 * len(key):
        return np.unique(key, return_inverse=True)[1]
    seen = np.zeros(key.max() + 1, np.bool_)
    seen[key] = True
    return (seen.cumsum() - 1)[key]
