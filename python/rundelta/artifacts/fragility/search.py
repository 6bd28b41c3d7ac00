"""Trying each kind of plan within the cost of the best so far, and showing that no smaller one exists."""

import numpy as np
import polars as pl

from rundelta.artifacts.fragility import plans
from rundelta.artifacts.fragility.episodes import FLIP_COLUMNS, named
from rundelta.artifacts.fragility.lattices import Arms, Discordant, Lattice
from rundelta.artifacts.fragility.plans import Word, baseline_flips, baseline_reach
from rundelta.artifacts.fragility.space import MOST_FLIPS, OUT_OF_REACH, Flips, Space
from rundelta.artifacts.fragility.times import Times
from rundelta.artifacts.part import Part, require_outcomes
from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import Cells
from rundelta.measures.rate import McNemar, Rate
from rundelta.measures.time import LogRank
from rundelta.stats.multiplicity import holm

NONE_FOUND = f"no set of up to {MOST_FLIPS} flips was found that changes the word"
_MOST_WORK = 5e6  # tests × √episodes


class Fragility(Part):
    """The `count` of flips, the `flips` themselves, a `note` if there are none, and whether it is `exact`."""


def fragility(analysis: Analysis) -> Fragility:
    require_outcomes(analysis, "fragility")
    return analysis.derived(_search)


def _search(analysis: Analysis) -> Fragility:
    space, word = _space(analysis.formal, analysis.outcomes), Word(analysis.formal)
    for plan in sorted(_plans(space, word), key=_cost):
        flips = named(analysis.outcomes, plan, errors_fail=analysis.settings.errors == "fail")
        if flips is not None:
            return Fragility(
                count=flips.height, flips=flips, note=None, exact=is_least(space, word, flips.height)
            )
    return Fragility(count=None, flips=pl.DataFrame(schema=FLIP_COLUMNS), note=NONE_FOUND, exact=False)


def _space(family: Cells, method: Rate) -> Space:
    if isinstance(method, LogRank):
        return Times(family, method)
    return Discordant(family, method) if isinstance(method, McNemar) else Arms(family, method)


def _plans(space: Space, word: Word) -> list[list[Flips]]:
    found, budget = [], MOST_FLIPS
    for search in plans.removal, plans.lone_addition, plans.helped_addition:
        for moves in search(space, word, budget) if budget else ():
            if sum(move.flips for move in moves) <= budget and (plan := plans.spelled(space, word, moves)):
                found.append(plan)
                budget = _cost(plan) - 1
    if budget and not word.present and isinstance(space, Lattice) and (plan := baseline_flips(space, budget)):
        found.append(plan)
    return found


def _cost(plan: list[Flips]) -> int:
    return sum(flips.number for flips in plan)


def is_least(space: Space, word: Word, flips: int) -> bool:
    """Tries every point that a cell could reach. False also when that is too costly, or events compete for episodes."""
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
