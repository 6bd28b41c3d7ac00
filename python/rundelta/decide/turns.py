"""The turns of a history: change points, at one error rate for all its runs.

A track is the runs' values in some conditions: all, a slice or one. Its runs are merged bottom-up into level
stretches, and the number of turns is that with the least p, by an F test times the number of ways to place them.
A turn then stands only if the stretches on its two sides differ both by the runs' spread (Student's t) and by the
episodes' own exact test, each at its track's share of the error rate over the number of places.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaln, stdtr, stdtrit

from rundelta.base.array_types import Floats, Ints
from rundelta.stats.clusters import LEAST_FREEDOM
from rundelta.stats.groups import Groups

MOST_POOLED = LEAST_FREEDOM + 1  # runs, that leave their spread too little freedom once there is a turn
# A few runs with several turns hardly show their spread. A turn may then rest on its being no wider than this share
# of the scale, which weighs as much as this many more runs would.
WIDE_NOISE, WIDE_FREEDOM = 0.05, 8
_PAIRED = 1 / 16  # how far pairing may take the variance below that of independent episodes
_LEADS, _WORTH_FOLLOWING = (
    4,
    10,
)  # tracks that one look at the rest adds, and the squared score that they need


class Totals(NamedTuple):
    """One event, in arrays of the shape (runs, conditions)."""

    n: Floats
    total: Floats
    squares: Floats  # about each entry's own mean
    scale: float  # as `Measure.scale`
    step: float  # the most that one episode adds to a total, or 0 if that is not known


class Stretches(NamedTuple):
    """Two neighbouring stretches of runs: from `start` up to `turn`, and from there up to `end`."""

    start: int
    turn: int
    end: int


@dataclass(frozen=True)
class Track:
    at: Ints  # the runs that have a value
    value: Floats
    own: Floats  # its variance, going by the episodes
    scale: float

    @cached_property
    def weight(self) -> Floats:
        """Neighbours show the noise between runs, whatever a few turns do (von Neumann 1941, by the median)."""
        excess = np.diff(self.value) ** 2 / 0.455 - self.own[1:] - self.own[:-1]
        between = max(np.median(excess) / 2, 0) if len(excess) else 0
        return 1 / np.maximum(self.own + between, (1e-9 * self.scale) ** 2)

    def levels(self, turns: list[int]) -> tuple[Floats, Floats, Ints]:
        """Each stretch's weight and mean, and each run's stretch."""
        stretch, size = np.searchsorted(turns, self.at, "right"), len(turns) + 1
        weight = np.bincount(stretch, self.weight, size).astype(np.float64)
        total = np.bincount(stretch, self.weight * self.value, size)
        return weight, total / np.where(weight > 0, weight, np.nan), stretch

    def left(self, turns: list[int]) -> tuple[Floats, Floats]:
        """The weighted squares that these turns leave, and their degrees of freedom."""
        weight, mean, stretch = self.levels(turns)
        squares = self.weight @ (self.value - mean[stretch]) ** 2
        return np.array(squares), np.array(len(self.at) - (weight > 0).sum(), np.float64)

    def _readings(self, squares: Floats, freedom: Floats) -> Iterator[tuple[Floats, Floats]]:
        """The variance at unit weight and its freedom: as the runs show it, and with wide noise assumed."""
        own = np.mean(self.weight * self.own)
        least, wide = max(own * _PAIRED, 1e-9), own + self.weight.mean() * (WIDE_NOISE * self.scale) ** 2
        if len(self.at) <= MOST_POOLED:
            yield np.full_like(squares, least), np.full_like(freedom, 1e9)
            return
        some = np.maximum(freedom, 1)
        yield np.where(freedom > 0, np.maximum(squares / some, least), np.inf), some
        yield (squares + WIDE_FREEDOM * wide) / (freedom + WIDE_FREEDOM), freedom + WIDE_FREEDOM

    def p(self, turns: list[int]) -> Floats:
        """Of each turn, going by the runs."""
        weight, mean, _ = self.levels(turns)
        size = np.nan_to_num(
            np.diff(mean) ** 2 * weight[1:] * weight[:-1] / np.fmax(weight[1:] + weight[:-1], 1e-300)
        )
        readings = self._readings(*self.left(turns))
        return np.min([2 * stdtr(freedom, -np.sqrt(size / unit)) for unit, freedom in readings], axis=0)

    def reach(self, turns: list[int]) -> float:
        """Half the 95% interval of a change of unit weight, never less than the episodes give."""
        own = 1.96 * float(np.sqrt(np.mean(self.weight * self.own)))
        if len(self.at) <= MOST_POOLED:
            return own
        return max(
            own,
            float(min(stdtrit(df, 0.975) * np.sqrt(unit) for unit, df in self._readings(*self.left(turns)))),
        )

    def deviation(self, turns: list[int]) -> float | None:
        """How much runs between turns differ beyond what their episodes explain, if they are enough to tell."""
        squares, freedom = self.left(turns)
        if freedom < LEAST_FREEDOM:
            return None
        return float(
            np.sqrt(max(squares / freedom - np.mean(self.weight * self.own), 0) / self.weight.mean())
        )

    def proposed(self, level: float) -> list[int]:
        """The likeliest turns and the next best, unless chance at this level explains them."""
        size = len(self.at)
        if size <= MOST_POOLED:
            return self.at[1:].tolist()
        places, gains = self._merged()
        count, explained = np.arange(1.0, size), gains.cumsum()
        ways = -np.log(size) - betaln(count + 1, size - count) + np.log(count * (count + 1))
        readings = self._readings(np.maximum(explained[-1] - explained, 0), size - 1 - count)
        log_p = ways + np.min([_log_f_tail(explained / unit, count, df) for unit, df in readings], axis=0)
        best = int(log_p.argmin())
        return (
            self.at[self._settled(sorted(places[: best + 2]))].tolist() if log_p[best] < np.log(level) else []
        )

    def _merged(self) -> tuple[list[int], Floats]:
        """Every place between runs, the last to be merged first (Ward 1963), and the squares that each explains."""
        weight, mean, starts = self.weight.tolist(), self.value.tolist(), list(range(len(self.at)))

        def gain(at: int) -> float:
            return (mean[at] - mean[at + 1]) ** 2 / (1 / weight[at] + 1 / weight[at + 1])

        gains, merged = [gain(at) for at in starts[:-1]], []
        while gains:
            at = gains.index(min(gains))
            merged.append((starts.pop(at + 1), gains.pop(at)))
            weight[at] += (added := weight.pop(at + 1))
            mean[at] += (mean.pop(at + 1) - mean[at]) * added / weight[at]
            for near in range(max(at - 1, 0), min(at + 1, len(gains))):
                gains[near] = gain(near)
        return [place for place, _ in merged[::-1]], np.array([size for _, size in merged[::-1]])

    def _settled(self, places: list[int]) -> list[int]:
        """Each turn at the best place between its neighbours, which early merges may have taken."""
        ends = [0, *places, len(self.at)]
        for at in range(1, len(ends) - 1):
            weight, value = (x[ends[at - 1] : ends[at + 1]] for x in (self.weight, self.value))
            rising = np.cumsum(weight * (value - np.average(value, weights=weight)))[:-1]
            size = rising**2 * (1 / weight.cumsum()[:-1] + 1 / weight[::-1].cumsum()[-2::-1])
            ends[at] = ends[at - 1] + 1 + int(size.argmax())
        return ends[1:-1]


@np.errstate(divide="ignore", invalid="ignore")
def _log_f_tail(chi_square: Floats, count: Floats, freedom: Floats) -> Floats:
    """The leading term of its series stands in for a tail that is too small for a float."""
    a, b, x = freedom / 2, count / 2, freedom / (freedom + chi_square)
    tail = betainc(a, b, x)
    return np.where(tail > 1e-290, np.log(tail), a * np.log(x) + b * np.log1p(-x) - np.log(a) - betaln(a, b))


class Timeline:
    """One event's tracks. Group 0 is all the conditions, and `shares` divide the error rate among the groups."""

    def __init__(self, totals: Totals, groups: Groups, shares: Floats) -> None:
        self.shares, self.runs, self._totals = shares, len(totals.n), totals
        residual, variance = _fitted(totals)
        n, total, own = (groups.total(term) for term in (totals.n, residual, totals.n * variance))
        self._n, self._total, self._own = n, total, own
        self.track = cache(self._track)

    def _track(self, group: int) -> Track:
        at = np.flatnonzero(self._n[:, group])
        n = self._n[at, group]
        return Track(at, self._total[at, group] / n, self._own[at, group] / n**2, self._totals.scale)

    def turns(self, q: float, exact: Callable[[Stretches, int], float]) -> dict[int, list[int]]:
        """The first run of each new stretch, and the groups that show it, clearest first.

        `exact` gives the p of a group's change between two stretches, going by their episodes.
        """
        found, followed, leads, exact = dict[int, list[int]](), list[int](), [0], cache(exact)
        while leads:
            proposed = {
                group: self.track(group).proposed(q * self.shares[group] or 1e-300) for group in leads
            }
            followed += leads
            before = [*found]
            found = self._standing(sorted(set(found).union(*proposed.values())), followed, q, exact)
            leads = self._leads([*found], followed) if leads == [0] or [*found] != before else []
        return found

    def _standing(
        self, turns: list[int], groups: list[int], q: float, exact: Callable[[Stretches, int], float]
    ) -> dict[int, list[int]]:
        """Drop the weakest turn until all count. The exact tests cost most, so they come last."""
        groups = [group for group in groups if self.shares[group]]
        levels = q * self.shares[groups] / max(self.runs - 1, 1)
        while turns and groups:
            ratio = np.array([self.track(group).p(turns) for group in groups]).T / levels
            if ratio.min(axis=1).max() < 1:
                for at, stretches in enumerate(around(turns, self.runs)):
                    for place in np.flatnonzero(ratio[at] < 1).tolist():
                        p = exact(stretches, groups[place])
                        ratio[at, place] = max(ratio[at, place], p / levels[place])
            if ratio.min(axis=1).max() < 1:
                return {
                    turn: [groups[place] for place in np.argsort(own, kind="stable")[: (own < 1).sum()]]
                    for turn, own in zip(turns, ratio, strict=True)
                }
            del turns[int(ratio.min(axis=1).argmax())]
        return {}

    @np.errstate(divide="ignore", invalid="ignore")
    def _leads(self, turns: list[int], followed: list[int]) -> list[int]:
        """The groups in which some 1, 2, 4... runs in a row stand out most from the rest of their stretch.

        The score is that of Bernstein's inequality, so that a lone rare episode does not stand out.
        """
        best = np.zeros(len(self.shares))
        for start, end in pairwise([0, *turns, self.runs] if len(best) > 1 else []):
            n, total, own = (
                np.pad(term[start:end].cumsum(axis=0), [(1, 0), (0, 0)])
                for term in (self._n, self._total, self._own)
            )
            total -= n * total[-1] / n[-1]
            unit = own[-1] / n[-1] + (1e-9 * self._totals.scale) ** 2
            for width in 2 ** np.arange(((end - start) // 2).bit_length()):
                inside, excess = n[width:] - n[:-width], np.abs(total[width:] - total[:-width])
                variance = unit * inside * (1 - inside / n[-1])
                score = np.where(variance > 0, excess**2 / (variance + excess * self._totals.step / 3), 0)
                best = np.fmax(best, score.max(axis=0))
        best[followed] = 0
        best = np.where(best > _WORTH_FOLLOWING, best + 2 * np.log(self.shares), -np.inf)
        return [
            group for group in np.argsort(-best, kind="stable")[:_LEADS].tolist() if best[group] > -np.inf
        ]

    def changes(self, turns: list[int]) -> tuple[Floats, Floats]:
        """Each run's change from the runs since the last turn, and half its 95% interval. NaN without any.

        At a turn it is the change between the two stretches.
        """
        track = self.track(0)
        # Rates of 0 or 1 are still in doubt by an episode or two.
        track = replace(track, own=np.maximum(track.own, (self._totals.step / self._n[track.at, 0]) ** 2))
        weight, mean, stretch = track.levels(turns)
        first = np.searchsorted(stretch, stretch)
        earlier, total = (
            (sums := np.append(0, term.cumsum()))[:-1] - sums[first]
            for term in (track.weight, track.weight * track.value)
        )
        earlier[first == np.arange(len(first))] = np.nan
        change, variance = np.full((2, self.runs), np.nan)
        change[track.at], variance[track.at] = track.value - total / earlier, 1 / track.weight + 1 / earlier
        sides = np.where(weight > 0, weight, np.nan)
        change[turns], variance[turns] = np.diff(mean), 1 / sides[1:] + 1 / sides[:-1]
        return change, track.reach(turns) * np.sqrt(variance)


def with_conditions(
    conditions: int, slices: Groups, weights: Floats, scope: str = "all"
) -> tuple[Groups, Floats]:
    """The whole grid, these slices and each condition, and their shares of the error rate."""
    if conditions == 1:
        return Groups.whole(1), np.ones(1)
    groups, each = (
        Groups.joined([Groups.whole(conditions), slices, Groups.each(conditions)]),
        np.ones(conditions),
    )
    shares = np.concatenate([[3], weights / (weights.sum() or 1), each / conditions])
    shares[: 1 + slices.size] *= scope == "all"
    return groups, shares / shares.sum()


def around(turns: list[int], runs: int) -> list[Stretches]:
    ends = [0, *turns, runs]
    return [Stretches(*ends[at : at + 3]) for at in range(len(turns))]


def _fitted(totals: Totals) -> tuple[Floats, Floats]:
    """The totals less their conditions' own levels, and each condition's variance between episodes.

    Levels of runs and conditions are fitted in turn, so that a condition that joins or leaves moves no run.
    """
    n, total = totals.n, totals.total
    of_runs, of_conditions = np.maximum(n.sum(axis=1), 1), np.maximum(n.sum(axis=0), 1)
    by_run, by_condition, run = total.sum(axis=1), total.sum(axis=0), np.zeros(len(n))
    for _ in range(500):
        condition = (by_condition - run @ n) / of_conditions
        run, last = (by_run - n @ condition) / of_runs, run
        if np.abs(run - last).max() < 1e-9 * totals.scale:
            break
    residual = total - n * condition
    # Where a run has one episode of a condition, only other runs can show how episodes vary.
    within, freedom = totals.squares.sum(axis=0), of_conditions - (n > 0).sum(axis=0)
    across = ((residual - n * run[:, None] * (n.shape[1] > 1)) ** 2 / np.maximum(n, 1)).sum(axis=0)
    few = 2 * freedom < of_conditions
    return residual, (within + across * few) / np.maximum(np.where(few, of_conditions - 1, freedom), 1)
