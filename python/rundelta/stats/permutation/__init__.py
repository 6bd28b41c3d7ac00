"""Permutation tests of "no condition changed", over a whole grid and over each group of its conditions.

Per event the statistics are |Σδ| and Σδ², and the test takes the least of their p-values (Westfall and
Young 1993). Draws come from counts, a batch of conditions at a time, and only the sums are kept.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, pairwise
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rundelta.base.array_types import Array, Floats, Ints

_BATCH = 2**17  # conditions × draws at a time, so that the work stays in the cache
_AHEAD = 32  # batches in memory at once
_TIE = 1e-11  # far above the rounding of a sum, relative to the statistic's range


class Null(Protocol):
    """How arms are exchanged. A cell's change δ is a whole number over its condition's `scale`."""

    scale: Ints
    observed: Ints  # δ × scale, with the shape (events, conditions)
    moves: NDArray[np.bool_]  # per condition, whether a draw can differ from zero
    joint: bool  # whether one draw moves a condition's events together, as the data would

    def draw(self, conditions: Ints, draws: int, rng: np.random.Generator) -> Array:
        """Draws of δ × scale, with the shape (events, conditions, draws)."""
        ...


class Tested(NamedTuple):
    """For one set of conditions, or with a leading axis for several."""

    p_location: Floats  # per event
    p_dispersion: Floats
    p: Floats


def permutation_test(null: Null, group: Ints, draws: int, seed: int) -> tuple[Tested, Tested]:
    """The test of the whole grid and of each group, on the same draws. `group` numbers from 0."""
    events, size = len(null.observed), int(group.max()) + 1
    each = Tested(np.ones((size, events)), np.ones((size, events)), np.ones(size))
    whole = np.zeros((2, events, draws + 1))
    for number, parts in groupby(_partial_sums(null, group, draws, seed), lambda part: part[0]):
        sums = np.zeros_like(whole)
        for _, part in parts:
            sums += part
        whole += sums
        for column, value in zip(each, _rank(sums, null.joint), strict=True):
            column[number] = value
    return _rank(whole, null.joint), each


def _partial_sums(null: Null, group: Ints, draws: int, seed: int) -> Iterator[tuple[int, Floats]]:
    """Group by group. A batch has its own random stream, so the number of threads has no effect."""
    order = np.lexsort((null.scale, group))
    order, step = order[null.moves[order]], min(max(_BATCH // draws, 1), 256)

    def batch(start: int) -> list[tuple[int, Floats]]:
        conditions = order[start : start + step]
        drawn = null.draw(conditions, draws, np.random.Generator(np.random.SFC64([seed, start])))
        return _sums(drawn, null.observed[:, conditions], group[conditions], null.scale[conditions])

    starts = range(0, len(order), step)
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for first in range(0, len(starts), _AHEAD):
            for parts in pool.map(batch, starts[first : first + _AHEAD]):
                yield from parts


def _sums(drawn: Array, observed: Ints, group: Ints, scale: Ints) -> list[tuple[int, Floats]]:
    """Σδ and Σδ² per group, with the data as draw 0. Conditions of one scale add up as whole numbers."""
    largest = max(int(drawn.max()), -int(drawn.min())) ** 2 * len(group)
    drawn = drawn.astype(np.float32 if largest < 2**24 else np.float64)  # whole sums stay exact
    edges = np.flatnonzero(np.diff(group, prepend=-1, append=-1) | np.diff(scale, prepend=0, append=0))
    found: dict[int, Floats] = {}
    for start, stop in pairwise(edges):
        part, seen = drawn[:, start:stop], observed[:, start:stop].astype(np.float64)
        sums = np.empty((2, len(drawn), drawn.shape[2] + 1))
        sums[0, :, 0], sums[0, :, 1:] = seen.sum(axis=1), np.einsum("ecd->ed", part)
        sums[1, :, 0], sums[1, :, 1:] = (seen**2).sum(axis=1), np.einsum("ecd,ecd->ed", part, part)
        sums[0] *= 1 / float(scale[start])
        sums[1] *= 1 / float(scale[start]) ** 2
        if (total := found.setdefault(int(group[start]), sums)) is not sums:
            total += sums
    return list(found.items())


def _rank(sums: Floats, joint: bool) -> Tested:
    """Events that were drawn apart are tested apart, and combined by Bonferroni's bound."""
    statistics = np.abs(sums)
    lowered = statistics - _TIE * statistics.max(axis=-1, keepdims=True)
    ranks, rows = (statistics >= lowered[..., :1]).sum(axis=-1), sums.shape[-1]
    parts = [slice(None)] if joint else range(sums.shape[1])
    least = min(_as_extreme(statistics[:, part], lowered[:, part], ranks[:, part].min()) for part in parts)
    return Tested(ranks[0] / rows, ranks[1] / rows, np.minimum(least * len(parts) / rows, 1.0))


def _as_extreme(statistics: Floats, lowered: Floats, rank: int) -> int:
    """How many draws have this rank or better in some statistic: those that beat the next one down."""
    rows = statistics.shape[-1]
    if rank == rows:
        return rows
    next_down = np.partition(statistics, rows - rank - 1)[..., rows - rank - 1, None]
    return int((lowered > next_down).reshape(-1, rows).any(axis=0).sum())
