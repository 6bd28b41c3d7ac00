"""Exact two-sided tests of a change in rate, and the least p that a design allows."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from rundelta.stats import hypergeometric
from rundelta.stats.arrays.arguments import Floats, at_most, counts, per_distinct
from rundelta.stats.arrays.columns import keep
from rundelta.stats.exact.fisher_small import LARGEST_ARM, listed_p

_TIE = 10**14  # tables whose chances differ by less than one part in this many are tied


def fisher(events_a: ArrayLike, n_a: ArrayLike, events_b: ArrayLike, n_b: ArrayLike) -> Floats:
    """Fisher's exact p for independent arms: the mass of the tables no likelier than the one seen."""
    events_a, n_a, events_b, n_b = counts(events_a=events_a, n_a=n_a, events_b=events_b, n_b=n_b)
    at_most("events_a", events_a, "n_a", n_a)
    at_most("events_b", events_b, "n_b", n_b)
    # Taking the smaller arm first halves the margins, and sorting by margin lets tables share their work.
    events_first = events_a + (n_b < n_a) * (events_b - events_a)
    return per_distinct(
        _fisher, events_a + events_b, np.minimum(n_a, n_b), np.maximum(n_a, n_b), events_first
    )


def mcnemar(n10: ArrayLike, n01: ArrayLike) -> Floats:
    """McNemar's exact p, from the pairs with the event in A only (`n10`) and in B only (`n01`).

    Fractional counts go through the incomplete beta function, which extends the binomial tail.
    """
    return per_distinct(sign_test, *counts(n10=n10, n01=n01, whole=False))


def fisher_p_min(n_a: ArrayLike, n_b: ArrayLike) -> Floats:
    """The least p that Fisher's test can give with arms of these sizes."""
    return per_distinct(_least_p, *counts(n_a=n_a, n_b=n_b))


def mcnemar_p_min(pairs: ArrayLike) -> Floats:
    """The least p that McNemar's test can give with this many pairs."""
    return per_distinct(lambda n: np.minimum(np.exp2(1 - n), 1), *counts(pairs=pairs, whole=False))


def sign_test(n10: Floats, n01: Floats) -> Floats:
    """`mcnemar` on trusted arrays."""
    fewer, more = np.minimum(n10, n01), np.maximum(n10, n01)
    p = np.where(more > fewer + 1, np.minimum(2 * betainc(more, fewer + 1, 0.5), 1), 1)
    # With few whole pairs p is a multiple of 2^-pairs, which rounding restores exactly.
    ways = np.exp2(n10 + n01)
    return np.where((ways < 2**44) & (fewer % 1 == 0) & (more % 1 == 0), np.rint(p * ways) / ways, p)


def _least_p(n_a: Floats, n_b: Floats) -> Floats:
    """The two all-against-none tables are mirror images, so one gives the p of both."""
    return _fisher(n_b, n_a, n_b, 0 * n_a)


def _fisher(events: Floats, n_a: Floats, n_b: Floats, events_a: Floats) -> Floats:
    p, small = np.empty(len(events)), np.maximum(n_a, n_b) <= LARGEST_ARM
    for rows, method in ((small, listed_p), (~small, _summed_p)):
        if rows.any():
            p[rows] = method(*keep(rows, events, n_a, n_b, events_a))
    return p


def _summed_p(events: Floats, n_a: Floats, n_b: Floats, events_a: Floats) -> Floats:
    """p for tables of any size, by summing each tail outwards until its terms vanish."""
    # Count the rarer outcome, in the arm with more than its share: mirror images then give the same bytes.
    size, events_b = n_a + n_b, events - events_a
    surplus = 2 * events - size
    a_ahead = events_a.astype(np.int64) * n_b.astype(np.int64) > events_b.astype(np.int64) * n_a.astype(
        np.int64
    )
    flip = (surplus > 0) | ((surplus == 0) & (a_ahead == (n_a > n_b)))
    events_a, events_b = np.abs(flip * n_a - events_a), np.abs(flip * n_b - events_b)
    use_a = a_ahead != flip
    x, n = np.where(use_a, events_a, events_b), np.where(use_a, n_a, n_b)
    other, events = size - n, events_a + events_b

    p = np.ones(len(x))
    rows = np.flatnonzero(x > hypergeometric.mode(n, other, events))
    p[rows] = _both_tails(*keep(rows, x, n, other, events))
    return hypergeometric.rounded(p, events, size)


def _both_tails(x: Floats, n: Floats, other: Floats, events: Floats) -> Floats:
    """p for a count above the mode. The far tail is the upper tail of the other arm's count."""
    seen = hypergeometric.log_mass(x, n, other, events)
    ratio = hypergeometric.tail_ratio(x, n, other, events)
    symmetric = (n == other) | (2 * events == n + other)
    ratio[symmetric] *= 2
    rows = np.flatnonzero(~symmetric & (seen > -760))  # any lower, p underflows
    n, other, events = n[rows], other[rows], events[rows]
    y, far = _far_start(x[rows], n, other, events, seen[rows])
    ratio[rows] += np.exp(far - seen[rows]) * hypergeometric.tail_ratio(y, other, n, events)
    return np.minimum(np.exp(seen + np.log(ratio)), 1)


def _far_start(x: Floats, n: Floats, other: Floats, events: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """The other arm's least count past the mode that is no likelier than `x`, and its log chance.

    Where there is none, they are its greatest count and -inf.
    """
    mean, variance, skew = hypergeometric.moments(n, other, events)
    reach = x - mean + skew / 2
    reach /= 1 + np.clip(skew * reach / (3 * variance), -0.5, 1)
    # The mode and one past the end bracket the answer. Newton steps from the mirror image of x close in.
    low, high = events - hypergeometric.mode(n, other, events), np.minimum(other, events) + 1
    y = np.ceil(events - mean + skew / 2 + reach)
    far, rows = np.full(len(x), -np.inf), np.flatnonzero(high - low > 1)
    while len(rows):
        at, margins = np.clip(y[rows], low[rows] + 1, high[rows] - 1), (other[rows], n[rows], events[rows])
        mass = hypergeometric.log_mass(at, *margins)
        gap = mass - seen[rows]
        beyond = gap <= 0
        doubt = 1e-14 * (10 + np.abs(at + x[rows] - events[rows]) - mass)
        for i in np.flatnonzero(np.abs(gap) < doubt):
            table = (int(column[rows[i]]) for column in (x, n, other, events))
            beyond[i] = _no_likelier(int(events[rows[i]] - at[i]), *table)
        # One step towards the crossing is cheap, and usually settles it.
        slope = np.log(hypergeometric.step_up(at - beyond, *margins))
        back, on = beyond & (gap - slope > doubt), ~beyond & (gap + slope < -doubt)
        low[rows] = np.where(beyond, np.where(back, at - 1, low[rows]), at)
        high[rows] = np.where(beyond, at, np.where(on, at + 1, high[rows]))
        far[rows] = np.where(beyond, mass, np.where(on, mass + slope, far[rows]))
        y[rows] = np.ceil(at - np.nan_to_num(gap / slope))
        rows = rows[high[rows] - low[rows] > 1]
    return np.minimum(high, np.minimum(other, events)), far


def _no_likelier(low: int, x: int, n: int, other: int, events: int) -> bool:
    """Whether a lower count is no likelier than `x`, in whole numbers, where floats cannot tell."""
    steps = x - low
    at_low = math.perm(x, steps) * math.perm(other - events + x, steps)
    at_x = math.perm(n - low, steps) * math.perm(events - low, steps)
    return at_low * _TIE <= at_x * (_TIE + 1)
