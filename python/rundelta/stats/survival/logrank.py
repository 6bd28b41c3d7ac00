"""The cause-specific log-rank test (Mantel 1966) on a life table: see `survival` for the table."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import erfc

from rundelta.base.array_types import Array, Floats, Ints
from rundelta.stats.survival import Arm


class LogRank(NamedTuple):
    """The after run's events less those expected, and the variance of that. Both add up over strata."""

    u: Floats
    v: Floats

    @property
    def statistic(self) -> Floats:
        """Chi-square on one degree of freedom; 0 where nothing could have varied."""
        return np.divide(self.u**2, self.v, out=np.zeros(self.u.shape), where=self.v > 0)

    @property
    def p(self) -> Floats:
        return _chi_square_tail(self.statistic)

    def stratified(self, group: Ints) -> Self:
        """One test for each group of cells. `group` numbers the cells, event by event, from 0."""
        u, v = np.array([np.bincount(group.ravel(), part.ravel()) for part in self], np.float64)
        return type(self)(u, v)


def logrank(a: Arm, b: Arm) -> LogRank:
    """The test of every cell. For each event, the other outcomes censor."""
    at_risk = (a.at_risk + b.at_risk).astype(np.float64)
    part_a, part_b = a.at_risk / at_risk, b.at_risk / at_risk
    # With one episode at risk, one of the parts is 0.
    balance = part_a * part_b / np.maximum(at_risk - 1, 1)
    u, v = np.empty((2, len(a.events), len(a.n)))
    for event, (ends_a, ends_b) in enumerate(zip(a.events, b.events, strict=True)):
        ends = ends_a + ends_b
        u[event] = a.conditions.total(ends_b * part_a - ends_a * part_b)
        v[event] = a.conditions.total(ends * (at_risk - ends) * balance)
    return LogRank(u, v)


def logrank_p_min(n_a: Ints, n_b: Ints) -> Floats:
    """The p of all against none at one time."""
    return _chi_square_tail(n_a + n_b - 1)


def stratified_logrank_p_min(n_a: Ints, n_b: Ints, group: Ints) -> Floats:
    """The same for groups of strata: reached when they have the same arm sizes, and else a lower bound."""
    return _chi_square_tail(np.bincount(group, n_a + n_b - 1))


def _chi_square_tail(statistic: Array) -> Floats:
    return erfc(np.sqrt(statistic / 2))
