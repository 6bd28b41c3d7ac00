"""Tests and intervals for runs, or clusters, whose episodes share their luck.

The runs are the sample: Student's t test on their values, with the spread pooled over both sides (Donner and
Klar 2000). It only ever overrules the episodes' own test towards doubt, so an exact test stays valid.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, ndtr, ndtri, stdtr, stdtrit

from rundelta.base.array_types import Array, Floats
from rundelta.stats.arrays.segments import group_sums
from rundelta.stats.intervals import quantile

LEAST_FREEDOM = 4  # with less, the spread says too little to judge by, and the runs are pooled
CLEARLY = 0.01  # the p under which runs are taken to differ
_ODD_ONES = (
    3  # so few conditions that stand out are taken for earlier breakages, which must not hide the next
)


class Spread(NamedTuple):
    """How the runs of one side differ, for each test."""

    change: Floats  # between the sides' means
    variance: Floats  # of the change, going by the runs
    own_variance: Floats  # of the change, going by the episodes
    freedom: Floats
    pooled: Array  # where there are too few runs, so that the episodes' own p and interval stand
    deviation: Floats  # of a run's value, beyond what its episodes explain
    noise_floor: Floats  # the whole deviation of a run's value
    disagreement: Floats  # the p that runs of one side differ by no more than their episodes explain

    @property
    @np.errstate(divide="ignore", invalid="ignore")
    def inflation(self) -> Floats:
        """The variance of the change over the episodes' own, at least 1."""
        return np.fmax(self.variance / self.own_variance, 1)

    @np.errstate(divide="ignore", invalid="ignore")
    def p(self, p: ArrayLike) -> Floats:
        """The greater of the episodes' two-sided `p` and the runs'."""
        t = np.where(self.change == 0, 0, np.abs(self.change) / np.sqrt(self.variance))
        return np.maximum(p, np.where(self.pooled, 0, 2 * stdtr(self.freedom, -t)))

    def half_width(self, level: float | Floats = 0.95) -> Floats:
        """How far the runs' interval reaches each way, which no interval should fall short of; 0 if pooled."""
        t = -stdtrit(self.freedom, (1 - level) / 2)
        return np.where(self.pooled, 0, t * np.sqrt(self.variance))

    @np.errstate(divide="ignore", invalid="ignore")
    def design_effect(self, level: float | Floats = 0.95) -> Floats:
        """What to divide counts by, at least 1, for their interval at this level to be as wide as the runs'."""
        return np.fmax((self.half_width(level) / quantile(level)) ** 2 / self.own_variance, 1)


@np.errstate(divide="ignore", invalid="ignore")
def spread(values: ArrayLike, variances: ArrayLike, after: ArrayLike, sizes: ArrayLike = 1) -> Spread:
    """From each run's `values`, of the shape (runs, tests) and NaN where absent, and their `variances`.

    `after` marks the runs of the second side. A side's mean weights its runs by their `sizes`. Clusters that
    lie on both sides give their differences as values, all marked `after`.
    """
    values, after = np.asarray(values, np.float64), np.asarray(after, np.bool_)
    sizes = np.where(np.isnan(values), 0, sizes)
    present = sizes > 0
    values, variances = np.where(present, values, 0), np.where(present, variances, 0)
    sides, side = np.array([~after, after], np.float64), after.astype(np.intp)
    totals = sides @ sizes
    weights = np.where(present, sizes / totals[side], 0)
    means = sides @ (weights * values)
    freedom = present.sum(axis=0) - (totals > 0).sum(axis=0).astype(np.float64)

    # The moment estimate of the variance between runs, as in DerSimonian and Laird (1986).
    squares, leverage = (sizes * (values - means[side]) ** 2).sum(axis=0), sizes * (1 - weights)
    explained, room = (leverage * variances).sum(axis=0), leverage.sum(axis=0)
    squares = np.where(
        squares > 1e-28 * (sizes * values**2).sum(axis=0), squares, 0
    )  # or it is only rounding
    between, own = (squares - explained) / room, (weights**2 * variances).sum(axis=0)
    ratio = np.where(squares > 0, squares / explained, 0)
    variance = np.where(between > 0, own + between * (weights**2).sum(axis=0), own * ratio)
    # A few large runs make up most of the spread, which then has less freedom (Satterthwaite 1946).
    evenness = room**2 / (freedom * (leverage * sizes).sum(axis=0))
    return Spread(
        change=means[1] - means[0],
        variance=np.where(freedom > 0, variance, np.nan),
        own_variance=own,
        freedom=np.where(freedom > 0, freedom * evenness, 0),
        pooled=freedom < LEAST_FREEDOM,
        deviation=np.sqrt(np.maximum(between, 0)),
        noise_floor=np.sqrt(squares / room),
        disagreement=np.where(freedom > 0, chdtrc(freedom, freedom * ratio), 1),
    )


@np.errstate(divide="ignore", invalid="ignore")
def dispersion(totals: Floats, variances: Floats, sizes: Floats, alike: Array) -> Floats:
    """Per row, how many times their `variances` the `totals` vary by; 1 unless that is clearly and widely more.

    Totals with one value of `alike` should have one mean per unit of size. This is Pearson's chi-square over its
    degrees of freedom (McCullagh and Nelder 1989).
    """
    varies = variances > 0
    precision = np.where(varies, sizes / variances, 0)
    mean = group_sums(alike, precision * totals) / group_sums(alike, precision * sizes)
    squares = group_sums(alike, np.where(varies, (totals - sizes * mean[:, alike]) ** 2 / variances, 0))
    freedom = np.maximum(group_sums(alike, varies * 1.0) - 1, 0)
    usual = np.argsort(squares, axis=1, kind="stable")[:, : max(squares.shape[1] - _ODD_ONES, 1)]
    rest, rest_freedom = (np.take_along_axis(x, usual, axis=1).sum(axis=1) for x in (squares, freedom))
    is_clear = (rest_freedom > 0) & (chdtrc(rest_freedom, rest) < CLEARLY)
    return np.where(is_clear, np.maximum(squares.sum(axis=1) / freedom.sum(axis=1), 1), 1)


def deflated(p: Floats, inflation: Floats) -> Floats:
    """The two-sided `p` of a test whose variance is really this many times as large."""
    score = ndtri(np.maximum(p, np.finfo(np.float64).tiny) / 2)
    return np.where(inflation > 1, 2 * ndtr(score / np.sqrt(inflation)), p)
