"""When no cell counts, the word rests on whether every cell can tell, which depends on its baseline."""

import numpy as np

from rundelta.artifacts.fragility.lattices import Lattice
from rundelta.artifacts.fragility.space import Flips
from rundelta.stats.arrays.distinct import distinct
from rundelta.summaries.counts import Ints

_MOST_WORK = 1e6  # limits, each weighed by its episodes to the power 0.75


def baseline_reach(lattice: Lattice) -> int:
    """How far the search can afford to move the baselines."""
    cells = _deciding(lattice)
    (_, n_a, _), _ = distinct(lattice.events[0, cells], *lattice.n[:, cells])
    return max(int(_MOST_WORK / ((n_a + 1) ** 0.75).sum()), 1)


def baseline_flips(lattice: Lattice, budget: int) -> list[Flips] | None:
    """Flips in the before run until one cell cannot tell, or else until all can."""
    cells, all_tell = _deciding(lattice), bool(lattice.family.can_tell.all())
    partner = "any" if lattice.paired else None
    found: list[Flips] = []
    for count in range(1, min(budget, baseline_reach(lattice)) + 1):
        if not all_tell and sum(flips.number for flips in found) + count * len(cells) > budget:
            return None
        for to_event, room in (False, lattice.events[0]), (True, lattice.free[0]):
            able = cells[room[cells] >= count]
            baselines = lattice.events[0, able] + (count if to_event else -count)
            moved = able[lattice.can_tell(able, baselines) != all_tell]
            needed = moved[:1] if all_tell else moved
            found += [Flips(cell, 0, to_event, count, partner) for cell in needed.tolist()]
            cells = np.setdiff1d(cells, moved, assume_unique=True)
            if found and (all_tell or not len(cells)):
                return found
        if count >= np.maximum(lattice.events[0, cells], lattice.free[0, cells]).max():
            break
    return None


def _deciding(lattice: Lattice) -> Ints:
    blind = np.flatnonzero(~lattice.family.can_tell)
    return blind if len(blind) else np.arange(lattice.family.size)
