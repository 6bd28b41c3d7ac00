"""Cells whose p depends on two counts, so that flips are steps on a lattice."""

from abc import abstractmethod

import numpy as np

from rundelta import stats
from rundelta.artifacts.fragility.episodes import free_episodes, free_in_pairs
from rundelta.artifacts.fragility.space import Flips, Space, score
from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.decide.cells import Cells, limit_at_threshold
from rundelta.measures.measure import Limits
from rundelta.measures.rate import McNemar, Rate
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.segments import Segments


class Lattice(Space):
    """Arrays have a row for each run, and a column for each cell."""

    paired: bool
    point: Ints  # the two counts
    free: Ints  # the episodes that could be given the event

    def __init__(self, family: Cells, method: Rate) -> None:
        super().__init__(family)
        events_a, n_a, events_b, n_b = method.shares
        self.events, self.n = self._per_cell(events_a, events_b), self._per_cell(n_a, n_b)

    def _per_cell(self, before: Ints, after: Ints) -> Ints:
        return np.array([np.broadcast_to(side, self.family.p.shape).ravel() for side in (before, after)])

    def promising(self, cells: Ints, sign: Ints, level: float, weaken: bool) -> Bools:
        return weaken | (self.family.p_min.ravel()[cells] < level)

    def can_tell(self, cells: Ints, events_a: Ints) -> Bools:
        """Whether each cell could tell the threshold from another baseline."""
        family, share = self.family, events_a / np.maximum(self.n[0, cells], 1)
        limits = Limits(*self._mde(cells, events_a, family.q / family.size), 1 - share, share)
        return ~np.isnan(limit_at_threshold(limits, family.threshold))

    @abstractmethod
    def test_at(self, cells: Ints, before: Ints, after: Ints) -> tuple[Floats, Ints]:
        """p at another point, and a number with the sign of the change."""

    @abstractmethod
    def holds(self, cells: Ints, before: Ints, after: Ints) -> Bools:
        """Whether these points exist."""

    @abstractmethod
    def _mde(self, cells: Ints, events_a: Ints, level: float) -> tuple[Floats, Floats]: ...


class Arms(Lattice):
    """Fisher's test, on the events of each run. Every split of the flips between the runs is tried."""

    paired = False

    def __init__(self, family: Cells, method: Rate) -> None:
        super().__init__(family, method)
        self.point, self.free = self.events, self._per_cell(*free_episodes(method))

    def test_at(self, cells: Ints, before: Ints, after: Ints) -> tuple[Floats, Ints]:
        n_a, n_b = self.n[:, cells]
        return stats.fisher(before, n_a, after, n_b), after * n_a - before * n_b

    def holds(self, cells: Ints, before: Ints, after: Ints) -> Bools:
        return (before >= 0) & (after >= 0) & (before <= self.n[0, cells]) & (after <= self.n[1, cells])

    def _mde(self, cells: Ints, events_a: Ints, level: float) -> tuple[Floats, Floats]:
        return stats.fisher_mde(events_a, self.n[0, cells], self.n[1, cells], level, self.family.power)

    def best(self, cells: Ints, sign: Ints, flips: Ints, weaken: bool) -> Floats:
        room = np.minimum(self.free[:, cells], flips)
        _, alike = distinct(*self.n[:, cells], *self.events[:, cells], *room, sign, flips)
        examples = np.empty(alike.max(initial=-1) + 1, np.int64)
        examples[alike] = np.arange(len(cells))
        splits, _, scores = self._splits(cells[examples], sign[examples], flips[examples], weaken)
        return (np.maximum if weaken else np.minimum).reduceat(scores, splits.starts)[alike]

    def spell(self, cell: int, sign: int, flips: int, weaken: bool) -> list[Flips]:
        _, in_a, scores = self._splits(np.array([cell]), np.array([sign]), np.array([flips]), weaken)
        chosen, up = int(in_a[scores.argmax() if weaken else scores.argmin()]), (sign > 0) != weaken
        return [Flips(cell, 0, not up, chosen), Flips(cell, 1, up, flips - chosen)]

    def _splits(self, cells: Ints, sign: Ints, flips: Ints, weaken: bool) -> tuple[Segments, Ints, Floats]:
        """Each cell's splits, how many flips each puts in the before run, and its score."""
        push, events, free = -sign if weaken else sign, self.events[:, cells], self.free[:, cells]
        room_a, room_b = np.where(push > 0, events[0], free[0]), np.where(push > 0, free[1], events[1])
        flips = np.minimum(flips, room_a + room_b)
        fewest = np.maximum(flips - room_b, 0)
        splits = Segments(np.minimum(flips, room_a) - fewest + 1)
        in_a = np.arange(splits.sizes.sum()) + splits.spread(fewest - splits.starts)
        shift = splits.spread(push) * in_a
        before, after = splits.spread(events[0]) - shift, splits.spread(events[1] + push * flips) - shift
        return splits, in_a, score(*self.test_at(splits.spread(cells), before, after), splits.spread(sign))


class Discordant(Lattice):
    """McNemar's test, on the pairs where only one run had the event.

    For a given difference, fewer such pairs give a smaller p. So the best flips undo the pairs that
    stand against a change before adding any, and the best flips against it add pairs first.
    """

    paired = True

    def __init__(self, family: Cells, method: McNemar) -> None:
        super().__init__(family, method)
        pairs = method.pairs
        self.point = self._per_cell(pairs.n10, pairs.n01)
        self.free, self.blocked = (self._per_cell(*part) for part in free_in_pairs(method, pairs))

    def test_at(self, cells: Ints, before: Ints, after: Ints) -> tuple[Floats, Ints]:
        return stats.mcnemar(before, after), after - before

    def holds(self, cells: Ints, before: Ints, after: Ints) -> Bools:
        return (before >= 0) & (after >= 0) & (before + after <= self.n[0, cells])

    def _mde(self, cells: Ints, events_a: Ints, level: float) -> tuple[Floats, Floats]:
        return stats.mcnemar_mde(events_a, self.n[0, cells], level, self.family.power)

    def best(self, cells: Ints, sign: Ints, flips: Ints, weaken: bool) -> Floats:
        run = ((sign > 0) != weaken).astype(np.int64)
        undone, added = self._steps(cells, run, flips, weaken)
        ahead, behind = self.point[run, cells] + added, self.point[1 - run, cells] - undone
        return score(stats.mcnemar(ahead, behind), (ahead - behind) * (2 * run - 1), sign)

    def spell(self, cell: int, sign: int, flips: int, weaken: bool) -> list[Flips]:
        run = int((sign > 0) != weaken)
        undone, added = (step.item() for step in self._steps(np.array([cell]), run, flips, weaken))
        from_both = min(added, int(self.events[0, cell] - self.point[0, cell]))
        return [
            Flips(cell, 1 - run, False, undone, "lacks"),
            Flips(cell, 1 - run, False, from_both, "has"),
            Flips(cell, run, True, added - from_both, "lacks"),
        ]

    def _steps(self, cells: Ints, run: Ints | int, flips: Ints | int, weaken: bool) -> tuple[Ints, Ints]:
        """In favour of the event in `run`: the other run's pairs undone, and this one's added."""
        against, blocked = self.point[1 - run, cells], self.blocked[run, cells]
        ready = self.events[0, cells] - self.point[0, cells] + self.free[run, cells] - blocked
        if not weaken:
            undone = np.minimum(flips, against)
            return undone, np.minimum(flips - undone, ready + blocked)
        added = np.minimum(flips, ready)
        added += np.minimum((flips - added) // 2, blocked)  # a blocked pair is undone, then added
        return np.minimum(flips - added, against), added
