"""Running sums and products down the columns of a block that holds one problem a column.

They go strictly in order, so a column's result is the same bytes whatever stands beside it.
"""

from collections.abc import Iterator

import numpy as np

from rundelta.base.array_types import Array, Floats

CELLS = 2**16  # in a block, so that it stays in the cache


def accumulate(operation: np.ufunc, block: Array) -> Array:
    """Accumulate down each column, in place."""
    if block.shape[1] < 128:
        return operation.accumulate(block, out=block)
    # A call a row uses vector instructions, which NumPy's own accumulate does not.
    above = block[0]
    for row in block[1:]:
        above = operation(above, row, row)
    return block


def total(block: Floats) -> Floats:
    """The sum of each column."""
    # NumPy sums pairwise along the axis that is contiguous in memory, as a lone column is.
    return np.ascontiguousarray(block).sum(axis=0) if block.shape[1] > 1 else block.cumsum(axis=0)[-1]


def clip(values: Array, low: Array | float, high: Array | float) -> Array:
    """`np.clip` without its checks, which on a short array take most of the time."""
    return np.minimum(np.maximum(values, low), high)


def keep(rows: Array, *arrays: Array) -> list[Array]:
    """The problems with these indices, from the last axis of several arrays."""
    return [array.take(rows, axis=-1, mode="clip") for array in arrays]  # clipping is quicker than checking


def blocks(heights: Array, cells: int = CELLS) -> Iterator[Array]:
    """The indices of problems, in groups of like height that each fill about one block."""
    if len(heights) * heights.max(initial=0) <= cells:
        yield from [np.arange(len(heights))] if len(heights) else []
        return
    order = np.argsort(-heights)
    while len(order):
        width = max(cells // max(int(heights[order[0]]), 1), 1)
        yield order[:width]
        order = order[width:]
