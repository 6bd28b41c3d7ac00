"""Plans that change the word. Each search takes a budget of flips, and gives what it finds."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from rundelta.artifacts.fragility.lattices import Lattice
from rundelta.artifacts.fragility.space import OUT_OF_REACH, Flips, Space
from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.decide.cells import Cells
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.multiplicity import holm

MOST_HELPERS = 3
_MOST_NEAR = 64
_MOST_WORK = 1e6  # limits, each weighed by its episodes to the power 0.75


class Move(NamedTuple):
    cell: int
    sign: int
    flips: int
    weaken: bool = False


class Word:
    """What the word rests on. A side is +1 for `worse` or `higher`, and −1 for the opposite."""

    def __init__(self, family: Cells) -> None:
        events, self.q, self.size = family.events, family.q, family.size
        judged = all(event.kind for event in events)
        self.polarity: Ints = np.repeat([event.harm if judged else 1 for event in events], family.p.shape[1])
        self.counting: Bools = family.holm.ravel()
        self.count = int(self.counting.sum())
        self.present = self.sides(family.sign.ravel(), self.counting)
        self.lacking = [side for side in (1, -1) if side not in self.present]

    def sides(self, signs: Floats | Ints, counting: Bools) -> list[int]:
        found = (signs * self.polarity)[counting]
        return [side for side in (1, -1) if side in found]

    def level(self, ahead: int) -> float:
        """What a p must be under to count, behind this many that do."""
        return self.q / max(self.size - ahead, 1)

    def towards(self, sides: list[int], *, counting: bool = False) -> tuple[Ints, Ints]:
        """The cells that do not count, or those that do, with the sign that puts them on each side."""
        cells = np.flatnonzero(self.counting == counting)
        return np.tile(cells, len(sides)), np.outer(sides, self.polarity[cells]).ravel().astype(np.int64)


def spelled(space: Space, word: Word, moves: list[Move]) -> list[Flips] | None:
    """The flips of these moves, if Holm's procedure then gives another word."""
    p, signs = space.p.copy(), space.sign.copy()
    for cell, sign, flips, weaken in moves:
        (after,) = space.best(np.array([cell]), np.array([sign]), np.array([flips]), weaken)
        p[cell], signs[cell] = (after, sign) if after <= 1 else (2 - after, -sign)
    if word.sides(signs, holm(p) < word.q) == word.present:
        return None
    return [flips for move in moves for flips in space.spell(*move) if flips.number]


def lone_addition(space: Space, word: Word, budget: int) -> Iterator[list[Move]]:
    """One cell comes to count on a side that the word lacks: a new one, or one that crosses over."""
    for counting in False, True:
        cells, signs = word.towards(word.lacking, counting=counting)
        costs = space.costs(cells, signs, word.level(word.count - counting), budget, wanted=1)
        if costs.min(initial=OUT_OF_REACH) <= budget:
            budget = int(costs.min()) - 1
            yield _moves(cells, signs, costs, [costs.argmin()])


def helped_addition(space: Space, word: Word, budget: int) -> Iterator[list[Move]]:
    """The same after a few other cells come to count, as each of them eases the level for the next."""
    if not (word.present and word.lacking):
        return
    loosest = word.level(word.count + MOST_HELPERS)
    targets = _nearest(space, *word.towards(word.lacking), loosest, budget, 1)
    if not len(targets[0]):
        return
    helpers = _nearest(space, *word.towards(word.present), loosest, budget, MOST_HELPERS + 1)
    for count in range(1, MOST_HELPERS + 1):
        moves: list[Move] = []
        for ahead, (cells, signs) in [(count, targets), *enumerate([helpers] * count)]:
            costs = space.costs(cells, signs, word.level(word.count + ahead), budget)
            costs[np.isin(cells, [move.cell for move in moves])] = OUT_OF_REACH
            if costs.min(initial=OUT_OF_REACH) > budget:
                break
            moves.append(Move(int(cells[best := costs.argmin()]), int(signs[best]), int(costs[best])))
        else:
            yield moves


def _nearest(
    space: Space, cells: Ints, signs: Ints, level: float, budget: int, wanted: int
) -> tuple[Ints, Ints]:
    costs = space.costs(cells, signs, level, budget, wanted=wanted)
    near = np.flatnonzero(costs <= budget)
    near = near[np.argsort(costs[near], kind="stable")[:_MOST_NEAR]]
    return cells[near], signs[near]


def removal(space: Space, word: Word, budget: int) -> Iterator[list[Move]]:
    """No cell of one side counts any more. Lifting some others too makes the level stricter."""
    for side in word.present:
        own = space.sign * word.polarity == side
        cells, others = np.flatnonzero(word.counting & own), np.flatnonzero(word.counting & ~own)
        ordered, options = np.sort(space.p[others]), []
        for kept, costs in _lifts(space, word, cells, len(others), budget):
            surplus = max(int(np.searchsorted(ordered, word.level(kept))) - kept, 0)
            options.append((int(costs.sum()) + surplus, surplus, kept, costs))
        for least, surplus, kept, costs in sorted(options, key=lambda option: option[:3]):
            if least > budget:
                break
            moves = _moves(cells, space.sign[cells], costs, range(len(cells)), weaken=True)
            moves += _cheapest_lifts(space, others, word.level(kept), budget - least + 1, surplus)
            if (cost := sum(move.flips for move in moves)) <= budget:
                budget = cost - 1
                yield moves


def _lifts(space: Space, word: Word, cells: Ints, most_kept: int, budget: int) -> Iterator[tuple[int, Ints]]:
    """For each number of cells left counting, the flips that lift these cells out, while in budget."""
    signs, spare = space.sign[cells], budget - int((space.p[cells] < word.level(0)).sum())
    if spare < 0:
        return
    costs = space.costs(cells, signs, word.level(0), spare + 1, weaken=True)
    if costs.sum() > budget:
        return
    scores = space.best(cells, signs, costs, True)
    for kept in range(most_kept + 1):
        while len(short := np.flatnonzero(scores < word.level(kept))):
            costs = costs + (scores < word.level(kept))
            if costs.sum() > budget:
                return
            scores[short] = space.best(cells[short], signs[short], costs[short], True)
        yield kept, costs


def _cheapest_lifts(space: Space, others: Ints, level: float, budget: int, count: int) -> list[Move]:
    if not count:
        return []
    cells = others[space.p[others] < level]
    costs = space.costs(cells, space.sign[cells], level, budget, weaken=True, wanted=count)
    return _moves(cells, space.sign[cells], costs, np.argsort(costs, kind="stable")[:count], weaken=True)


def _moves(
    cells: Ints, signs: Ints, costs: Ints, chosen: Iterable[Any], *, weaken: bool = False
) -> list[Move]:
    return [Move(int(cells[i]), int(signs[i]), int(costs[i]), weaken) for i in chosen if costs[i]]


def baseline_reach(lattice: Lattice) -> int:
    """How far the search can afford to move the baselines."""
    cells = _deciding(lattice)
    (_, n_a, _), _ = distinct(lattice.events[0, cells], *lattice.n[:, cells])
    return max(int(_MOST_WORK / ((n_a + 1) ** 0.75).sum()), 1)


def baseline_flips(lattice: Lattice, budget: int) -> list[Flips] | None:
    """Where no cell counts: flips in the before run until one cell cannot tell, or else until all can."""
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
