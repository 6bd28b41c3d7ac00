"""Showing that no smaller set of flips changes the word, by trying every point that a cell could reach."""

import numpy as np

from rundelta.artifacts.fragility.baselines import baseline_reach
from rundelta.artifacts.fragility.lattices import Lattice
from rundelta.artifacts.fragility.plans import Word
from rundelta.artifacts.fragility.space import OUT_OF_REACH, Space
from rundelta.stats.multiplicity import holm

_MOST_WORK = 5e6  # tests × √episodes


def is_least(space: Space, word: Word, flips: int) -> bool:
    """False also when that is too costly to show. With several events the flips compete for episodes."""
    if flips == 1:
        return True
    if not isinstance(space, Lattice) or len(space.family.events) > 1:
        return False
    if 2 * flips**2 * np.sqrt(space.n[0] + 1).sum() > _MOST_WORK:
        return False
    if not word.present and flips - 1 > baseline_reach(space):
        return False
    return _stands(space, word, flips - 1)


def _stands(lattice: Lattice, word: Word, budget: int) -> bool:
    """Holm's count falls as any p rises, so every cell at its extreme bounds the levels in play."""
    steps = np.mgrid[-budget : budget + 1, -budget : budget + 1].reshape(2, -1)
    steps = steps[:, np.abs(steps).sum(axis=0) <= budget]
    cells, before, after = np.broadcast_arrays(
        np.arange(word.size)[:, None], *(lattice.point[..., None] + steps[:, None])
    )
    exists = lattice.holds(cells, before, after)
    p, sides = np.full((2, *cells.shape), np.nan)
    p[exists], sides[exists] = lattice.test_at(cells[exists], before[exists], after[exists])
    sides = np.sign(sides) * word.polarity[:, None]

    # Flips touch at most `budget` cells, and do the most by changing those at the far end.
    fewest_p, most_p = np.sort(lattice.p), np.sort(lattice.p)
    fewest_p[:budget], most_p[-budget:] = 1, 0
    fewest = max(_count(fewest_p, word), _count(np.nanmax(p, axis=1), word))
    most = min(_count(most_p, word), _count(np.nanmin(p, axis=1), word))

    if most and (np.isin(sides, word.lacking) & (p < word.level(most - 1))).any():
        return False
    distance = np.abs(steps).sum(axis=0)
    for side in word.present:
        out = exists & ((sides != side) | (p >= word.level(fewest)))
        if np.where(out, distance, OUT_OF_REACH).min(axis=1).sum() <= budget:
            return False
    return True


def _count(p: np.ndarray, word: Word) -> int:
    return int((holm(p) < word.q).sum())
