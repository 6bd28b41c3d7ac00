"""Binomial chances over the window of counts that holds all but about 1e-12 of them."""

from collections.abc import Callable

import numpy as np

from rundelta.stats.arrays.arguments import Array, Floats
from rundelta.stats.arrays.columns import accumulate, blocks, total


def window(n: Floats, rate: Floats) -> tuple[Floats, Floats]:
    """The least and greatest counts that matter: seven deviations, and more on the long-tailed side."""
    mean, reach, skew = n * rate, 7.1 * np.sqrt(n * rate * (1 - rate)), 8 * (1 - 2 * rate)
    low, high = np.floor(mean - reach + np.minimum(skew, 0)), np.ceil(mean + reach + np.maximum(skew, 0))
    return np.maximum(low, 0), np.minimum(high, n)


def weights(n: Floats, rate: Floats, low: Floats, high: Floats) -> Floats:
    """A column for each window, proportional to the chances of low, low + 1... and 0 past `high`."""
    steps = np.arange((high - low).max() + 1)[:, None]
    odds = rate / np.maximum(1 - rate, 1e-18)
    block = np.empty((len(steps), len(n)))
    block[0] = 1
    ratios = np.subtract(n - low + 1, steps[1:], out=block[1:])
    ratios *= odds
    ratios /= low + steps[1:]
    ragged = int((high - low).min()) + 1
    block[ragged:] *= steps[ragged:] <= high - low
    return accumulate(np.multiply, block)


def expectation(values: Callable[[Array, Array], Floats], n: Floats, rate: Floats) -> Floats:
    """The mean of a function of Bin(n, rate), for each problem.

    `values` takes a block of consecutive counts, a column a problem, and the indices of those problems.
    """
    rate = np.clip(rate, 0, 1)
    low, high = window(n, rate)
    result = np.empty(len(n))
    for rows in blocks(high - low + 1):
        block = weights(n[rows], rate[rows], low[rows], high[rows])
        whole = total(block)
        block *= values(low[rows].astype(np.intp) + np.arange(len(block))[:, None], rows)
        result[rows] = total(block) / whole
    return result
