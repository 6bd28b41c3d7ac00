"""Binomial chances over the window of counts that holds all but about 1e-12 of them."""

from collections.abc import Callable

import numpy as np

from rundelta.base.array_types import Array, Floats
from rundelta.stats.arrays.columns import accumulate, blocks, clip, total


def window(n: Floats, rate: Floats) -> tuple[Floats, Floats]:
    """The least and greatest counts that matter: seven deviations, and more on the long-tailed side."""
    mean, reach, skew = n * rate, 7.1 * np.sqrt(n * rate * (1 - rate)), 8 * (1 - 2 * rate)
    low, high = np.floor(mean - reach + np.minimum(skew, 0)), np.ceil(mean + reach + np.maximum(skew, 0))
    return np.maximum(low, 0), np.minimum(high, n)


def weights(n: Floats, rate: Floats, low: Floats, high: Floats) -> Floats:
    """A column for each window, proportional to the chances of low, low + 1... and 0 past `high`."""
    last = (high - low).astype(np.intp)
    steps = np.arange(last.max() + 2.0)[:, None]
    block = (n - low + 1) - steps
    block *= rate / np.maximum(1 - rate, 1e-18)
    block[1:] /= low + steps[1:]
    block[0] = 1
    block[last + 1, np.arange(len(n))] = 0
    return accumulate(np.multiply, block[:-1])


def expectation(values: Callable[[Array, int, Array], Floats], n: Floats, rate: Floats) -> Floats:
    """The mean of a function of Bin(n, rate), for each problem.

    `values` takes some problems' first counts, a height and their indices, and gives a column for each.
    """
    rate = clip(rate, 0, 1)
    low, high = window(n, rate)
    result = np.empty(len(n))
    for rows in blocks(high - low + 1):
        block = weights(n[rows], rate[rows], low[rows], high[rows])
        whole = total(block)
        block *= values(low[rows].astype(np.intp), len(block), rows)
        result[rows] = total(block) / whole
    return result
