"""Adjusting a family of p-values for its size."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rundelta.base.array_types import Floats
from rundelta.base.errors import InputError
from rundelta.stats.arrays.arguments import share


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
    values, inverse, ties = np.unique(np.abs(p.ravel()), return_inverse=True, return_counts=True)  # no -0.0
    ties[np.isnan(values)] = 0
    size, last_rank = ties.sum(), ties.cumsum()
    step_up = np.fmin.accumulate((values * (size / np.maximum(last_rank, 1)))[::-1])[::-1]
    step_down = np.maximum.accumulate(values * (size - last_rank + ties))
    return Adjusted(*(np.minimum(q, 1).take(inverse).reshape(p.shape)[()] for q in (step_up, step_down)))


def weighted_holm(p: Floats, weights: Floats, rest: float = 0.0) -> Floats:
    """Holm's (1979) adjusted p-values for tests with unequal, positive parts of the error rate.

    `rest` is the part held by further tests, none of which is rejected.
    """
    order = np.argsort((p / weights).ravel(), kind="stable")
    ordered, adjusted = weights.ravel()[order], np.empty(p.size)
    adjusted[order] = np.maximum.accumulate(
        p.ravel()[order] / ordered * (ordered[::-1].cumsum()[::-1] + rest)
    )
    return np.minimum(adjusted, 1).reshape(p.shape)
