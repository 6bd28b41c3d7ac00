"""A run that is as bad as a few earlier ones, which stand out from the rest.

In Student's test of one run against many, such earlier runs widen the spread until no loss can count: with one among
seven, the same loss again has a t of 2.1, however large it is.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr

from rundelta.base.array_types import Floats
from rundelta.stats.clusters import CLEARLY


class Relapse(NamedTuple):
    """For each test, the last run against the earlier ones less those that are clearly higher than the rest."""

    p: Floats  # two-sided; 1 if none stands out, or the last run is no higher
    rise: Floats


@np.errstate(divide="ignore", invalid="ignore")
def relapse(values: Floats, variances: Floats) -> Relapse:
    """From each run's `values`, of the shape (runs, tests) and NaN where absent, and their `variances` by episodes.

    Every split of the earlier runs into a lower majority and the rest is tried.
    """
    order = np.argsort(values[:-1], axis=0)  # the absent come last
    earlier, own = (np.take_along_axis(x[:-1], order, axis=0) for x in (values, variances))
    earlier, last = earlier - earlier[0], values[-1] - earlier[0]  # so that squares keep their digits
    kept = np.arange(1.0, len(earlier))[:, None]
    mean, mean_own, squares = (x.cumsum(axis=0)[:-1] / kept for x in (earlier, own, earlier**2))
    variance = np.maximum(squares - mean**2, 0) * (kept + 1) / (kept - 1)

    def p_of(value: Floats, own: Floats) -> Floats:
        """The greater of the runs' p and the episodes', as in every test of a group."""
        by_runs = stdtr(kept - 1, (mean - value) / np.sqrt(variance))
        return 2 * np.maximum(by_runs, ndtr((mean - value) / np.sqrt(own + mean_own / kept)))

    odd = (~np.isnan(earlier)).sum(axis=0) - kept
    # The more runs are set aside, the likelier it is that the rest agree by chance.
    stands_out = (odd < kept) & (p_of(earlier[1:], own[1:]) * odd**2 < CLEARLY)
    p = np.fmin(np.where(stands_out, p_of(last, variances[-1]), 1), 1)
    return Relapse(p.min(axis=0), last - mean[p.argmin(axis=0), np.arange(len(last))])
