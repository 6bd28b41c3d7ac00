"""The chances of 2×2 tables with fixed margins.

A batch of tables is an array of four rows: the cells of one diagonal, then those of the other. A *step* takes
one from each of the first two cells and gives it to the last two, which keeps the margins. So `cells[::-1]`
are the same tables, facing the other way.
"""

import numpy as np

from rundelta.stats.arrays.arguments import Array, Floats
from rundelta.stats.arrays.columns import accumulate, blocks, keep, total
from rundelta.stats.factorials import log_mass

STEP = np.array([[-1.0], [-1], [1], [1]])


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
