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
            key, examples = _ranks(key, span)
            span = len(examples)
        if span * base >= 2**63:
            digits, examples = _argsorted_ranks(digits)
            least, base = 0, len(examples)
        if base > 1:
            # In place, to spare the copies. A sum that wraps around wraps back.
            if span > 1:
                key *= base
            key += digits
            if least:
                key -= least
            span *= base
    inverse, examples = _ranks(key, span)
    return tuple(
        column.take(examples, mode="clip").astype(np.int64, copy=False) for column in columns
    ), inverse


def _ranks(key: Ints, span: int) -> tuple[Ints, Ints]:
    """Renumber keys in [0, span) as 0, 1, 2..., and find a row with each. `key` is used up."""
    if span <= min(16 * len(key), 2**26):
        return _tabled_ranks(key, span)
    return _packed_ranks(key) if span << len(key).bit_length() < 2**63 else _argsorted_ranks(key)


def _tabled_ranks(key: Ints, span: int) -> tuple[Ints, Ints]:
    seen = np.zeros(span, np.bool_)
    seen[key] = True
    present = np.flatnonzero(seen)
    rank, examples = np.empty(span, np.int32), np.empty_like(present)
    rank[present] = np.arange(len(present))
    key[:] = rank.take(key, mode="clip")
    examples[key] = np.arange(len(key))
    return key, examples


def _packed_ranks(key: Ints) -> tuple[Ints, Ints]:
    """Sort the keys with their rows packed beneath them, which is several times quicker than an argsort."""
    bits, rows = len(key).bit_length(), np.arange(len(key))
    key <<= bits
    key |= rows
    key.sort()
    np.bitwise_and(key, 2**bits - 1, out=rows)
    key >>= bits
    new = np.concatenate([[True], key[1:] != key[:-1]])
    key[rows] = new.cumsum(dtype=np.uint32) - 1
    return key, rows.compress(new)


def _argsorted_ranks(key: Ints) -> tuple[Ints, Ints]:
    _, examples, inverse = np.unique(key, return_index=True, return_inverse=True)
    return inverse, examples
