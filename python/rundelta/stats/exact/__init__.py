"""Exact two-sided tests of a change in rate, and the least p that a design allows."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from rundelta.stats import hypergeometric
from rundelta.stats.arrays.arguments import Floats, at_most, counts, per_distinct
from rundelta.stats.arrays.columns import keep
from rundelta.stats.exact.fisher_listed import LARGEST_ARM, listed_p
from rundelta.stats.exact.fisher_summed import summed_p
from rundelta.stats.factorials import log_mass


def fisher(events_a: ArrayLike, n_a: ArrayLike, events_b: ArrayLike, n_b: ArrayLike) -> Floats:
    """Fisher's exact p for independent arms: the mass of the tables no likelier than the one seen."""
    events_a, n_a, events_b, n_b = counts(events_a=events_a, n_a=n_a, events_b=events_b, n_b=n_b)
    at_most("events_a", events_a, "n_a", n_a)
    at_most("events_b", events_b, "n_b", n_b)
    # Taking the smaller arm first halves the margins, and sorting by margin lets tables share their work.
    events_first = np.where(n_b < n_a, events_b, events_a)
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
    """All against none. Only with equal arms is the other extreme of its margins as unlikely."""
    chance = hypergeometric.rounded(
        np.exp(log_mass(hypergeometric.table(n_a, n_a, n_b, n_a))), n_a, n_a + n_b
    )
    return np.minimum(chance * (1 + (n_a == n_b)), 1)


def _fisher(events: Floats, smaller: Floats, larger: Floats, in_smaller: Floats) -> Floats:
    p, small = np.empty(len(events)), larger <= LARGEST_ARM
    for chosen, method in ((small, listed_p), (~small, summed_p)):
        if chosen.all():
            return method(events, smaller, larger, in_smaller)
        if len(rows := np.flatnonzero(chosen)):
            p[rows] = method(*keep(rows, events, smaller, larger, in_smaller))
    return p
