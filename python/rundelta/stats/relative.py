"""A change as a share of the value before it."""

import numpy as np

from rundelta.base.array_types import Floats
from rundelta.stats.intervals import quantile


@np.errstate(divide="ignore", invalid="ignore")
def relative_interval(
    before: Floats, n_a: Floats, after: Floats, n_b: Floats, lo: Floats, hi: Floats, level: float
) -> tuple[Floats, Floats]:
    """Fieller's (1954) interval for two rates, whose covariance is recovered from their difference's interval.

    So it follows pairing and strata, and leaves out zero when that does. NaN where `before` could be zero.
    """
    of_a, of_b = (quantile(level) ** 2 * rate * (1 - rate) / n for rate, n in ((before, n_a), (after, n_b)))
    a, c = np.where(before**2 > of_a, before**2 - of_a, np.nan), after**2 - of_b

    def root(end: Floats, side: int) -> Floats:
        b = 2 * before * after - of_a - of_b + (end - (after - before)) ** 2
        return np.maximum((b + side * np.sqrt(np.maximum(b * b - 4 * a * c, 0))) / (2 * a), 0) - 1

    return root(lo, -1), root(hi, 1)
