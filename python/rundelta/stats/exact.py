"""Exact two-sided tests of a change in rate, and the least p that a design allows.

Fisher's p sums the few likelier tables, or else both tails. Tables are held as in `hypergeometric`, facing the
likeliest one with their margins.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from rundelta.base.array_types import Array, Floats
from rundelta.stats import hypergeometric
from rundelta.stats.arrays.arguments import at_most, counts, per_distinct
from rundelta.stats.arrays.columns import clip, keep
from rundelta.stats.hypergeometric import STEP, TABULATED, log_mass

_TIE = 10**14  # tables whose chances differ by less than one part in this many are tied


def fisher(events_a: ArrayLike, n_a: ArrayLike, events_b: ArrayLike, n_b: ArrayLike) -> Floats:
    """Fisher's exact p for independent arms: the mass of the tables no likelier than the one seen."""
    events_a, n_a, events_b, n_b = counts(events_a=events_a, n_a=n_a, events_b=events_b, n_b=n_b)
    at_most("events_a", events_a, "n_a", n_a)
    at_most("events_b", events_b, "n_b", n_b)
    return per_distinct(_fisher, events_a, n_a, events_b, n_b)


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


def _fisher(events_a: Floats, n_a: Floats, events_b: Floats, n_b: Floats) -> Floats:
    cells = _facing_the_mode(events_a, n_b - events_b, events_b, n_a - events_a)
    p, seen = np.ones(len(n_a)), log_mass(cells)
    mode, variance, mirror = _shape(cells)
    unsolved = hypergeometric.ratio(cells) > 1 + 1 / _TIE

    # Subtracting from 1 is as accurate only for a large p, and with a chance that is right to the last digits.
    near = unsolved & (mode * mode < 6 * variance) & (n_a + n_b < TABULATED)
    if count := np.count_nonzero(near):
        steps = np.where(near, clip(mirror - 1, 1, cells[0]), 0)
        rows = np.argsort(-steps)[:count]
        p[rows] = 1 - np.exp(seen[rows]) * _likelier(*keep(rows, cells, steps))
        unsolved &= ~(near & (p > 0.01))

    if len(rows := np.flatnonzero(unsolved)):
        p[rows] = _both_tails(*keep(rows, cells, seen, mode, mirror))
    return hypergeometric.rounded(p, cells[0] + cells[2], n_a + n_b)


def _facing_the_mode(a: Floats, d: Floats, b: Floats, c: Floats) -> Floats:
    """The heavier diagonal first, and in each the smaller cell. Mirror images so give the same bytes."""
    cells = np.array([np.minimum(a, d), np.maximum(a, d), np.minimum(b, c), np.maximum(b, c)])
    swap = (cells[2:] - cells[:2]) * (a * d < b * c)
    cells[:2] += swap
    cells[2:] -= swap
    return cells


def _shape(cells: Floats) -> tuple[Floats, Floats, Floats]:
    """In steps: the distance to the mode, about the variance, and a guess at the first table no likelier."""
    a, d, b, c = cells + 0.5
    heavy, light = a + d, b + c
    mode = (a * d - b * c) / (heavy + light)
    product = (a - mode) * (d - mode)
    skew = mode * (heavy - light - 4 * mode) / (3 * product)
    return mode, product / (heavy + light), np.ceil(mode + mode / np.maximum(1 + skew, 0.5) - 1e-6)


def _symmetric(cells: Floats) -> Array:
    return cells[1] - cells[0] == cells[3] - cells[2]


def _likelier(cells: Floats, steps: Floats) -> Floats:
    """The chance of the next `steps` tables over the table's own; NaN unless they are just the likelier ones.

    All tables step together, so `steps` must be in falling order.
    """
    a, d, b, c = cells
    # A step's ratio is of two quadratics, which their differences carry exactly.
    above, fall, below, rise = a * d, a + d - 1, (b + 1) * (c + 1), b + c + 3
    term, between = np.ones(len(a)), np.zeros(len(a))
    for going in np.searchsorted(-steps, -np.arange(steps[0])).tolist():
        top, less, bottom, more, chance, total = (
            row[:going] for row in (above, fall, below, rise, term, between)
        )
        chance *= top
        chance /= bottom
        total += chance
        top -= less
        less -= 2
        bottom += more
        more += 2
    sure = (term > 1 + 1e-12) & (term * above < (1 - 1e-12) * below)
    return np.where(sure | _symmetric(cells), between, np.nan)


def _both_tails(cells: Floats, seen: Floats, mode: Floats, mirror: Floats) -> Floats:
    symmetric, visible = _symmetric(cells), seen > -760  # any lower, p underflows
    near, far = np.flatnonzero(visible), np.flatnonzero(visible & ~symmetric)
    start, chance = _far_start(*keep(far, cells, seen, mode, mirror))
    tails = hypergeometric.tail_ratio(np.hstack([cells[::-1].take(near, axis=1), start]))
    ratio = 1.0 + symmetric
    ratio[near] *= tails[: len(near)]
    ratio[far] += np.exp(chance - seen[far]) * tails[len(near) :]
    return np.minimum(np.exp(seen + np.log(ratio)), 1)


def _far_start(cells: Floats, seen: Floats, mode: Floats, guess: Floats) -> tuple[Floats, Floats]:
    """The first table past the mode that is no likelier, and its log chance; or the last table and -inf."""
    # The mode and one past the end bracket the answer, and Newton steps close in.
    low, high = np.maximum(np.rint(mode), 1), cells[0] + 1
    far, rows = np.full(len(seen), -np.inf), np.flatnonzero(high - low > 1)
    while len(rows):
        at = clip(guess[rows], low[rows] + 1, high[rows] - 1)
        there = cells.take(rows, axis=1) + STEP * at
        mass = log_mass(there)
        gap = mass - seen[rows]
        beyond, doubt = gap <= 0, 1e-14 * (10 + at - mass)
        for i in np.flatnonzero(np.abs(gap) < doubt):
            beyond[i] = _no_likelier(int(at[i]), *map(int, cells[:, rows[i]]))
        # One step towards the crossing is cheap, and usually settles it.
        slope = np.log(hypergeometric.ratio(there - STEP * beyond))
        back, on = beyond & (gap - slope > doubt), ~beyond & (gap + slope < -doubt)
        low[rows] = np.where(beyond, np.where(back, at - 1, low[rows]), at)
        high[rows] = np.where(beyond, at, np.where(on, at + 1, high[rows]))
        far[rows] = np.where(beyond, mass, np.where(on, mass + slope, far[rows]))
        guess[rows] = np.fmax(np.ceil(at - gap / slope), 0)
        rows = rows[high[rows] - low[rows] > 1]
    return cells + STEP * np.minimum(high, cells[0]), far


def _no_likelier(steps: int, a: int, d: int, b: int, c: int) -> bool:
    """Whether the table some steps on is no likelier, in whole numbers, where floats cannot tell."""
    there, here = (
        math.perm(a, steps) * math.perm(d, steps),
        math.perm(b + steps, steps) * math.perm(c + steps, steps),
    )
    return there * _TIE <= here * (_TIE + 1)
