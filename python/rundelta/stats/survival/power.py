"""The least hazard ratio that the log-rank test detects, on a grid of ratios exp(±0.001·k).

The after run is imagined as the before run with one event's hazard multiplied by the ratio, and its expected
counts go through the test. Power is then Φ(|U|/√V − z), so it meets its target where |U|/√V is high enough.
"""

from itertools import count

import numpy as np

from rundelta.base.array_types import Array, Floats, Ints
from rundelta.stats.arrays.columns import clip, keep
from rundelta.stats.arrays.segments import Segments
from rundelta.stats.survival import Arm

STEP, STEPS = 0.001, 13_815  # ratios from 1e-6 to 1e6
LEAST_CHANGE = 1e-4  # smaller changes of share are passed over

_TINY = 1e-150


class Hazards:
    """The cells in which the before run has the event, each with only the times at which it has."""

    def __init__(self, a: Arm, n_b: Ints) -> None:
        occurs = a.events > 0
        sizes = a.conditions.total(occurs)
        self.cells = np.nonzero(sizes)
        self.times = Segments(sizes[self.cells])
        entries = np.flatnonzero(occurs)
        ends = a.events.take(entries).astype(np.float64)
        at_risk = a.at_risk.take(entries % len(a.at_risk)).astype(np.float64)
        n_a, self.n_b = a.n[self.cells[1]], n_b[self.cells[1]]
        self.events, self.allocation = self.times.total(ends), self.n_b / n_a
        self.share = self.events / n_a
        hazard = -np.log1p(-ends / at_risk)
        # The hazard is infinite only when nobody is left, and so never before another time.
        earlier = self.times.before(np.where(ends < at_risk, hazard, 0))
        self.first_hazard = hazard[self.times.starts]
        self._columns = ends, at_risk, hazard, earlier

    def expected(self, cells: Ints, log_ratio: Array) -> tuple[Floats, Floats]:
        """|U|/√V, and the size of the change in share, for each pair of a cell and a log hazard ratio."""
        u, v, ends_b = sums = np.empty((3, len(cells)))
        for part, times, entries in self.times.blocks(cells):
            ratio, allocation = times.spread(
                np.array([np.exp(log_ratio[part]), self.allocation[cells[part]]])
            )
            sums[:, part] = [times.total(terms) for terms in self._terms(entries, ratio, allocation)]
        score = np.divide(np.abs(u), np.sqrt(v), out=np.zeros(len(v)), where=v > 0)
        return score, np.abs(ends_b / self.n_b[cells] - self.share[cells])

    def _terms(self, entries: Ints, ratio: Floats, allocation: Floats) -> tuple[Floats, Floats, Floats]:
        ends_a, risk_a, hazard, earlier = (column.take(entries) for column in self._columns)
        # Other endings thin both runs alike, so only this event's extra hazard sets them apart.
        risk_b = risk_a * allocation * np.exp((1 - ratio) * earlier)
        ends_b = -risk_b * np.expm1(-ratio * hazard)
        risk, ends = risk_a + risk_b, ends_a + ends_b
        u = (ends_b * risk_a - ends_a * risk_b) / risk
        v = risk_a * risk_b * ends * (risk - ends) / (risk * risk * np.maximum(risk - 1, 1))
        return u, v, ends_b


class Search:
    """For one direction, the first step of each cell from which the score stays at `needed` or above."""

    def __init__(self, hazards: Hazards, sign: int, needed: float) -> None:
        self.hazards, self.sign, self.needed = hazards, sign, max(needed, _TINY)
        self.last = np.full(len(hazards.share), STEPS)
        if sign > 0:
            # Past this ratio the whole after run ends at the first time, and nothing changes any more.
            flat = np.log(np.maximum(40 / hazards.first_hazard, 2)) / STEP
            self.last = np.minimum(self.last, flat.astype(np.int64))
        self.last_margin, self.room = self._margin(np.arange(len(self.last)), self.last)

    def limits(self) -> tuple[Floats, Floats]:
        """That step and the change in share that it brings, or NaN where there is none."""
        steps, change = np.full((2, len(self.last)), np.nan)
        cells = np.flatnonzero(self.last_margin >= 0)
        failing = np.zeros_like(cells)
        while len(cells):
            first, change[cells] = self._crossing(cells, failing)
            steps[cells], dip = first, self._dip(cells, first)
            cells, failing = cells[dip > 0], dip[dip > 0]
        return steps, change

    def _margin(self, cells: Ints, steps: Ints) -> tuple[Floats, Floats]:
        """By how much each step passes, on a log scale (negative if it fails), and its change in share."""
        score, change = self.hazards.expected(cells, self.sign * STEP * steps)
        return np.log(np.maximum(np.minimum(score / self.needed, change / LEAST_CHANGE), _TINY)), change

    def _crossing(self, cells: Ints, failing: Ints) -> tuple[Ints, Floats]:
        """A passing step that follows a failing one, above `failing`, and its change: by secants in a bracket.

        The score is nearly proportional to the step at first, so the secants are drawn on log scales.
        """
        found, change, place = self.last[cells], self.room[cells], np.arange(len(cells))
        lo, hi, guess = failing, found.copy(), self._guess(cells)
        x = y = np.full(len(cells), np.nan)
        for attempt in count():
            left = np.flatnonzero(hi - lo > 1)
            if not len(left):
                break
            place, lo, hi, guess, last_x, last_y = keep(left, place, lo, hi, guess, x, y)
            trusted = (guess > lo - 1) & (guess < hi + 1) & (attempt < 8 or attempt % 2 == 1)
            step = clip(np.where(trusted, np.rint(guess), (lo + hi) // 2), lo + 1, hi - 1).astype(np.int64)
            x, (y, moved) = np.log(step), self._margin(cells[place], step)
            lo, hi = np.where(y < 0, (step, hi), (lo, step))
            found[place], change[place] = hi, np.where(y < 0, change[place], moved)
            guess = np.exp(x - y * ((x - last_x) / (y - last_y) if attempt else 1))
        return found, change

    def _guess(self, cells: Ints) -> Floats:
        """The step at which two Poisson counts, in the ratio of the hazards, would give the score needed."""
        events, allocation = self.hazards.events[cells], self.hazards.allocation[cells]
        half = self.needed**2 / (2 * events)
        excess = half + self.sign * np.sqrt(half * (half + 2 + 2 / allocation))
        return np.abs(np.log(np.maximum(1 + excess, 0.01))) / STEP

    def _dip(self, cells: Ints, first: Ints) -> Ints:
        """A failing step between `first` and the last, or 0 if there is none.

        The score can sag as the after run is used up, but only gently. A stretch is halved until a parabola
        as curved as the log score ever gets, hung between its ends, stays above 0. That bound on the
        curvature comes from a search over random life tables; it is not proved.
        """
        allocation = self.hazards.allocation[cells]
        curvature = 0.5 * np.maximum(allocation, 1 / allocation)
        dip, place = np.zeros_like(cells), np.arange(len(cells))
        lo, hi = first, self.last[cells]
        lo_root, hi_root = np.zeros(len(cells)), np.sqrt(self.last_margin[cells])
        while True:
            unsure = (hi - lo > 1) & (lo_root + hi_root < STEP * (hi - lo) * np.sqrt(curvature[place] / 2))
            left = np.flatnonzero(unsure & (hi > dip[place]))
            if not len(left):
                return dip
            place, lo, hi, lo_root, hi_root = keep(left, place, lo, hi, lo_root, hi_root)
            middle = (lo + hi) // 2
            margin, _ = self._margin(cells[place], middle)
            np.maximum.at(dip, place[margin < 0], middle[margin < 0])
            root = np.sqrt(np.maximum(margin, 0))
            place, lo, hi = np.tile(place, 2), np.append(lo, middle), np.append(middle, hi)
            lo_root, hi_root = np.append(lo_root, root), np.append(root, hi_root)
