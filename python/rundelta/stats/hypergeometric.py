"""The chances of 2×2 tables with fixed margins.

A batch of tables is an array of four rows: the cells of one diagonal, then those of the other. A *step* takes
one from each of the first two cells and gives it to the last two, which keeps the margins. So `cells[::-1]`
are the same tables, facing the other way.
"""

from functools import cache

import numpy as np

from rundelta.base.array_types import Array, Floats
from rundelta.stats.arrays.columns import accumulate, blocks, keep, total

STEP = np.array([[-1.0], [-1], [1], [1]])
TABULATED = 2**15  # tables of fewer episodes look their factorials up


def table(x: Floats, n: Floats, other: Floats, events: Floats) -> Floats:
    """With `x` of the `events` in an arm of `n`, and the rest in an `other` arm. A step raises `x`."""
    return np.array([n - x, events - x, x, other - events + x])


def step_up(x: Floats, n: Floats, other: Floats, events: Floats) -> Floats:
    """The `ratio` of that table, for arguments that broadcast."""
    return (n - x) * (events - x) / ((x + 1) * (other - events + 1 + x))


def ratio(cells: Floats) -> Floats:
    """The chance one step on, over the table's own."""
    return cells[0] * cells[1] / ((cells[2] + 1) * (cells[3] + 1))


def tail_ratio(cells: Floats) -> Floats:
    """The chance of a table and all beyond it, over its own. It must not lie before the likeliest."""
    steps, result = _steps_that_matter(cells), np.empty(cells.shape[1])
    for rows in blocks(steps):
        (a, d, b, c), ends = keep(rows, cells, steps)
        k = np.arange(ends.max() + 1.0)[:, None]
        terms, other = a - k, d - k
        terms *= other
        np.add(b, k + 1, out=other)
        other *= c + (k + 1)
        terms /= other
        terms[ends, np.arange(len(rows))] = 0  # so that the height of the block has no effect
        result[rows] = 1 + total(accumulate(np.multiply, terms))
    return result


def _steps_that_matter(cells: Floats) -> Array:
    """Until chances fall by 1e-16. Bernstein's inequality bounds that, and more tightly given a bound."""
    a, d, b, c = cells
    slope, steps = -np.log(ratio(cells)), np.minimum(a, d)
    for _ in range(2):
        bend = 1 / a + 1 / d + 3 / (3 * b + 3 + steps) + 3 / (3 * c + 3 + steps)
        steps = np.fmin(steps, 74 / (slope + np.sqrt(slope * slope + 74 * bend)) + 1)
    return np.maximum(steps, 0).astype(np.intp)


def rounded(chance: Floats, drawn: Floats, size: Floats) -> Floats:
    """Round in place to the nearest multiple of 1 / C(size, drawn), where that is coarser than our error.

    Small draws so get the float nearest their exact chance, and 1/500 is not below 0.002.
    """
    drawn = np.minimum(drawn, size - drawn)
    rows = np.flatnonzero(drawn <= 43)
    cells = np.zeros((4, len(rows)))
    cells[0], cells[1] = drawn[rows], size[rows] - drawn[rows]
    ways = np.rint(np.exp(-log_mass(cells)))
    chance[rows] = np.where(ways < 2**43, np.rint(chance[rows] * ways) / ways, chance[rows])
    return chance


@cache
def _log_factorials(count: int) -> Array:
    """log k! as a whole power of two (the real part) and the log of the rest, so that sums lose no digits."""
    k = np.maximum(np.arange(float(count)), 1)
    power = np.log2(k).cumsum().astype(np.int32)
    factor = np.ldexp(k, -np.diff(power, prepend=0))
    rest = factor.cumprod()
    # Splitting one factor in two gives each product's rounding error exactly (Dekker 1971).
    head = rest[:-1].astype(np.float32)
    error = (head * factor[1:] - rest[1:]) + (rest[:-1] - head) * factor[1:]
    return power + 1j * (np.log(rest) + np.append(0, (error / rest[1:]).cumsum()))


def log_mass(cells: Floats) -> Floats:
    """The log of each table's chance: a ratio of factorials, which must not lose their digits."""
    a, d, b, c = cells.astype(np.intp)
    top, bottom = a + b, c + d
    size = top + bottom
    large = size >= TABULATED
    known = _log_factorials(max(2 ** int((size * ~large).max(initial=0)).bit_length(), 2**10))
    logs = known.take(top, mode="clip")
    for margin in bottom, a + c, b + d:
        logs += known.take(margin, mode="clip")
    for count in size, a, b, c, d:
        logs -= known.take(count, mode="clip")
    result = logs.real * np.log(2) + logs.imag
    if large.any():
        result[large] = _log_mass_by_deviance(cells.compress(large, axis=1))
    return result


@np.errstate(divide="ignore", invalid="ignore")
def _log_mass_by_deviance(cells: Floats) -> Floats:
    """As in Loader (2000), the factorials' huge leading terms are cancelled on paper."""
    a, d, b, c = cells.astype(np.int64)
    rows, columns = cells + cells[[2, 3, 0, 1]], cells + cells[::-1]
    excess = np.outer([1, 1, -1, -1], a * d - b * c)
    # fmax replaces the log 0 or NaN of an empty cell, whose term is 0.
    terms = cells * np.log1p(np.fmax(excess / (rows * columns), 2**-53 - 1)) + _rest(cells)
    return total(_rest(rows[:2]) + _rest(columns[:2])) - _rest(rows[0] + rows[1]) - total(terms)


def _stirling_series(k: Floats) -> Floats:
    r = 1 / (k * k)
    series = 1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * 691 / 360360))))
    return np.log(2 * np.pi * k) / 2 + series / k


_FEW = np.arange(1.0, 12)
_RESTS = np.concatenate([[0], np.log(_FEW.cumprod() / _FEW**_FEW * np.exp(_FEW))])


def _rest(k: Floats) -> Floats:
    """log k! less its leading terms, k log k - k."""
    return np.where(k < len(_RESTS), _RESTS.take(k.astype(np.intp), mode="clip"), _stirling_series(k))
