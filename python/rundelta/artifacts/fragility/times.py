"""Flips under log-rank. A flip keeps its time, so the risk sets stay, and only U and V move."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from rundelta.artifacts.fragility.space import MOST_FLIPS, Flips, Space, score
from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.decide.cells import Cells
from rundelta.measures.time import LogRank
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.survival import logrank

_MOST_TRIED = 200


class _Path(NamedTuple):
    """A cell's flips, the most telling first."""

    rows: Ints  # of the life table
    to_event: Bools
    scores: Floats  # before the first, and after each


class Times(Space):
    def __init__(self, family: Cells, method: LogRank) -> None:
        super().__init__(family)
        self.table, self.u, self.v = method.times, method.ranks.u.ravel(), method.ranks.v.ravel()
        self.z = -ndtri(np.float64(family.q / family.size / 2))
        self.paths: dict[tuple[int, int, bool], _Path] = {}

    def promising(self, cells: Ints, sign: Ints, level: float, weaken: bool) -> Bools:
        """The nearest to the level, if each flip moved U by a half and V by a quarter."""
        u, v = self.u[cells] * sign, self.v[cells]
        distance = (
            u - self.z * np.sqrt(v)
            if weaken
            else self.z * np.sqrt(np.maximum(self.z**2 / 16 + v - u / 2, 0)) - u
        )
        chosen = np.zeros(len(cells), np.bool_)
        chosen[np.argsort(distance, kind="stable")[:_MOST_TRIED]] = True
        return chosen

    def best(self, cells: Ints, sign: Ints, flips: Ints, weaken: bool) -> Floats:
        asked = zip(cells.tolist(), sign.tolist(), flips, strict=True)
        return np.array([self._path(cell, way, weaken).scores[: count + 1][-1] for cell, way, count in asked])

    def spell(self, cell: int, sign: int, flips: int, weaken: bool) -> list[Flips]:
        path, up = self._path(cell, sign, weaken), (sign > 0) != weaken
        steps = zip(self.table.t[path.rows[:flips]].tolist(), path.to_event.tolist(), strict=False)
        return [Flips(cell, int(up == to_event), to_event, 1, t=t) for t, to_event in steps]

    def _path(self, cell: int, sign: int, weaken: bool) -> _Path:
        if (cell, sign, weaken) not in self.paths:
            self.paths[cell, sign, weaken] = self._walk(cell, sign, weaken)
        return self.paths[cell, sign, weaken]

    def _walk(self, cell: int, sign: int, weaken: bool) -> _Path:
        """Greedily, by each flip's effect on U − z√V. The scores along the way are exact."""
        push, conditions = -sign if weaken else sign, self.table.a.conditions
        gaining, losing = (self.table.b, self.table.a) if push > 0 else (self.table.a, self.table.b)
        event, condition = divmod(cell, len(conditions.sizes))
        times = conditions.starts[condition] + np.arange(conditions.sizes[condition])

        # Each time offers two moves: to add the event in one run, and to remove it from the other.
        rows, step = np.tile(times, 2), np.repeat([1, -1], len(times))
        room = np.concatenate([gaining.other[times], losing.events[event, times]])
        at_risk = gaining.at_risk[rows] + losing.at_risk[rows]
        gain = np.concatenate([losing.at_risk[times], gaining.at_risk[times]]) / at_risk
        balance = gain * (1 - gain) / np.maximum(at_risk - 1, 1)
        gap = at_risk - 2 * (gaining.events[event, rows] + losing.events[event, rows])
        price = self.z / (2 * np.sqrt(max(self.v[cell], 1))) * (-1 if weaken else 1)

        order = np.argsort(price * balance * (step * gap - 1) - gain, kind="stable")
        moves = np.repeat(order, np.diff(np.minimum(room[order].cumsum(), MOST_FLIPS), prepend=0))
        added = _earlier(step[moves], rows[moves])
        spread = balance[moves] * (step[moves] * (gap[moves] - 2 * added) - 1)
        u = self.u[cell] + push * np.append(0, gain[moves].cumsum())
        v = self.v[cell] + np.append(0, spread.cumsum())
        p = logrank.LogRank(u, np.where(v > 1e-12, v, 0)).p
        return _Path(rows[moves], step[moves] > 0, score(p, u, np.array(sign)))


def _earlier(steps: Ints, rows: Ints) -> Ints:
    """For each step, the sum of the steps before it in the same row."""
    order, sums = np.argsort(rows, kind="stable"), np.empty_like(steps)
    if len(steps):
        sums[order] = Segments(np.unique(rows, return_counts=True)[1]).before(steps[order])
    return sums
