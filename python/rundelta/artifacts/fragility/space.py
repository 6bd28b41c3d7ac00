"""Where flips can take a cell, and how many it takes to get there.

Cells are numbered event by event. A cell's *score* for a sign is its p when the change has that sign, and
2 − p when not, so that it falls all the way from one extreme to the other.
"""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import numpy as np

from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.decide.cells import Cells

MOST_FLIPS = 400
OUT_OF_REACH = 10**9


class Flips(NamedTuple):
    """Flips that are alike, before their episodes are chosen."""

    cell: int
    run: int  # 0 is before
    to_event: bool
    number: int
    partner: Literal["has", "lacks", "any"] | None = None  # the event, where the episode must be in a pair
    t: float | None = None


def score(p: Floats, change: Floats | Ints, sign: Ints | Floats) -> Floats:
    return np.where(change * sign > 0, p, 2 - p)


class Space(ABC):
    """Flips strengthen a cell's change of some sign, or `weaken` it."""

    def __init__(self, family: Cells) -> None:
        self.family = family
        self.p, self.sign = family.p.ravel(), family.sign.ravel().astype(np.int64)

    @abstractmethod
    def best(self, cells: Ints, sign: Ints, flips: Ints, weaken: bool) -> Floats:
        """The lowest score after this many flips, or the highest."""

    @abstractmethod
    def spell(self, cell: int, sign: int, flips: int, weaken: bool) -> list[Flips]:
        """The flips behind `best`."""

    @abstractmethod
    def promising(self, cells: Ints, sign: Ints, level: float, weaken: bool) -> Bools:
        """The cells worth trying, when only the cheapest are wanted."""

    def costs(
        self, cells: Ints, sign: Ints, level: float, budget: int, *, weaken: bool = False, wanted: int = 0
    ) -> Ints:
        """The flips that take each score below `level`, or lift it there; else `OUT_OF_REACH`.

        With `wanted`, the search ends once that many cells have arrived.
        """

        def arrives(rows: Ints, flips: Ints) -> Bools:
            return (self.best(cells[rows], sign[rows], flips, weaken) < level) != weaken

        there = (score(self.p[cells], self.sign[cells], sign) < level) != weaken
        low, high = np.zeros(len(cells), np.int64), np.where(there, 0, OUT_OF_REACH)
        rows = np.flatnonzero(~there & self.promising(cells, sign, level, weaken) if wanted else ~there)
        flips = 0
        while len(rows) and flips < budget and not 0 < wanted <= (high < OUT_OF_REACH).sum():
            flips = min(flips + flips // 2 + 1, budget)
            arrived = arrives(rows, np.full(len(rows), flips))
            high[rows[arrived]], rows = flips, rows[~arrived]
            low[rows] = flips
        while len(rows := np.flatnonzero((high - low > 1) & (high < OUT_OF_REACH))):
            middle = (low[rows] + high[rows]) // 2
            arrived = arrives(rows, middle)
            high[rows[arrived]], low[rows[~arrived]] = middle[arrived], middle[~arrived]
        return high
