"""Fisher's p for tables of any size, by summing the few likelier tables, or else both tails.

Tables are held as in `hypergeometric`, facing the likeliest one with their margins.
"""

import math

import numpy as np

from rundelta.stats import hypergeometric
from rundelta.stats.arrays.arguments import Array, Floats
from rundelta.stats.arrays.columns import clip, keep, order_of
from rundelta.stats.factorials import TABULATED, log_mass
from rundelta.stats.hypergeometric import STEP

_TIE = 10**14  # tables whose chances differ by less than one part in this many are tied


def summed_p(events: Floats, n_a: Floats, n_b: Floats, events_a: Floats) -> Floats:
    """The p of each table."""
    events_b = events - events_a
    cells = _facing_the_mode(events_a, n_b - events_b, events_b, n_a - events_a)
    p, seen = np.ones(len(n_a)), log_mass(cells)
    mode, variance, mirror = _shape(cells)
    unsolved = hypergeometric.ratio(cells) > 1 + 1 / _TIE

    # Subtracting from 1 is as accurate only for a large p, and with a chance that is right to the last digits.
    near = unsolved & (mode * mode < 6 * variance) & (n_a + n_b < TABULATED)
    if count := np.count_nonzero(near):
        steps = np.where(near, clip(mirror - 1, 1, cells[0]), 0)
        rows = order_of(steps)[::-1][:count].copy()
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
