"""What shift in a mean the permutation test would find, and what loss an interval would rule out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr

from rundelta.base.array_types import Floats
from rundelta.stats.means.intervals import skewed_reach, student
from rundelta.stats.means.permutation import least_p
from rundelta.stats.means.tails import log_choose


class Spread(NamedTuple):
    """Per condition, how an episode's value varies, or for pairs how a pair's difference does."""

    sd: ArrayLike
    skew: ArrayLike = 0.0
    df: ArrayLike = np.inf  # of the estimate of `sd`


class Plan:
    """Arms of `n_a` and `n_b` episodes, or `n_a` pairs, in each condition. Arguments broadcast.

    The answers are for each condition, or if `overall` for a shift of all those along the last axis.
    """

    def __init__(
        self, spread: Spread, n_a: ArrayLike, n_b: ArrayLike | None = None, *, overall: bool = False
    ) -> None:
        sd, skew, known, n, m = np.broadcast_arrays(*spread, n_a, n_a if n_b is None else n_b)
        if n_b is None:
            weight, df, log_orders, lopsided = n * 1.0, n - 1.0, n * np.log(2), 0.0
        else:
            weight, df, log_orders = n * m / (n + m), n + m - 2.0, log_choose(n + m, n)
            lopsided = (n - m) / (n + m)
        hidden = (1 - np.abs(lopsided)) * np.abs(skew)
        variance = weight * sd**2
        parts = weight, variance, variance * sd * skew * lopsided, df, variance**2 / known, log_orders
        weight, variance, third, df, doubt, log_orders, hidden = (
            np.atleast_1d(part).sum(axis=-1) if overall else part for part in (*parts, variance * hidden)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            self._error, self._skew = np.sqrt(variance) / weight, np.abs(third) / variance**1.5
            self._df, self._known = np.maximum(df, 1), variance**2 / doubt
            # A small or skewed sample usually lacks the rarest values, and so understates the spread. The factors
            # here and in `_critical` were set by simulation.
            self._error = self._error * (1 + 4 * hidden / variance / np.sqrt(self._known) + 2.5 / self._known)
        self._p_min = least_p(log_orders)

    def limit(self, alpha: ArrayLike, power: ArrayLike = 0.8) -> Floats:
        """The least shift, up or down, that gets a p under `alpha` this often. NaN where none can."""
        return self._error * (self._critical(alpha) + student(self._known, 1 - np.asarray(power)))

    def power(self, shift: ArrayLike, alpha: ArrayLike) -> Floats:
        """How often a shift of this size gets a p under `alpha`."""
        critical = self._critical(alpha)
        return np.where(np.isnan(critical), 0, stdtr(self._known, np.abs(shift) / self._error - critical))

    def margin(self, level: ArrayLike, power: ArrayLike = 0.8) -> Floats:
        """The least loss that the interval at this level rules out this often, when nothing changed."""
        reach = skewed_reach(student(self._df, (1 - np.asarray(level)) / 2), self._skew)
        return self._error * (reach + student(self._known, 1 - np.asarray(power)))

    def _critical(self, alpha: ArrayLike) -> Floats:
        alpha = np.asarray(alpha, np.float64)
        # Near its least p, the test needs the runs not to overlap at all, which takes more.
        nearness = np.log(alpha) / np.log(np.clip(self._p_min, 1e-300, alpha))
        critical = skewed_reach(student(self._df, alpha / 2), self._skew) * (1 + nearness**4)
        return np.where(self._p_min <= alpha, critical, np.nan)
