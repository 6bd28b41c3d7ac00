"""Pairs whose keys recur across conditions, as one scene does that serves many tasks."""

import numpy as np
from scipy.special import stdtrit

from rundelta.base.array_types import Array, Floats
from rundelta.stats.intervals import quantile

FEW_KEYS = 30


def design_effect(keys: Array, pairs: Array, between: Floats, within: Floats) -> Floats:
    """How much the variance of a total is inflated, at least 1: Rao and Scott (1992), with each key a cluster.

    `between` and `within` are the sums of squares of the keys' totals and of the single differences. Few keys
    estimate it poorly, and would let false alarms through, so it is widened as Student's t widens an interval.
    """
    allowance = np.where(keys < FEW_KEYS, (stdtrit(np.maximum(keys - 1, 1), 0.975) / quantile(0.95)) ** 2, 1)
    recurs = (keys > 1) & (keys < pairs) & (within > 0)
    effect = np.divide(allowance * keys * between, (keys - 1) * within, np.ones(within.shape), where=recurs)
    return np.maximum(effect, 1)
