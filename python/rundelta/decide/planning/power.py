"""The chance that a change counts under a design, and the margin that the design supports.

Power is that of the first step at one level. Later steps and the other levels can only add to it.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from rundelta import stats
from rundelta.decide.levels import offered_to_conditions
from rundelta.decide.planning.design import Design
from rundelta.decide.planning.noise import TYPICAL, Noise
from rundelta.stats.means.intervals import student

Changes = Sequence[float | None]  # for each event, the size to catch, if any
LEAST_RUNS = 3  # a side: fewer are pooled, and their spread is no part of the test
_SLACK = 1e-12


class Size(NamedTuple):
    replicates: int  # episodes a condition, in each run
    runs: int | None = None  # on each side, where runs differ

    @property
    def total(self) -> int:
        return self.replicates * (self.runs or 1)


class Shares(NamedTuple):
    """Of q, as `Levels` would make them."""

    in_play: tuple[str, ...]
    overall: float  # at the least
    conditions: float


class Chance(NamedTuple):
    """For the event and the direction in which its change is hardest to catch."""

    power: float
    alpha: float
    noise: Noise
    change: float  # signed


@lru_cache(maxsize=256)
def shares(design: Design, replicates: int) -> Shares:
    """With these arm sizes in every condition. Conditions are taken to spend all that they are offered."""
    n, q = replicates, design.q
    p_min = float(stats.mcnemar_p_min(n) if design.paired else stats.fisher_p_min(n, n))
    sets = {"overall": [(design.conditions, 1.0)], "slices": design.slice_weights} if design.pooled else {}
    others = [
        level
        for level, found in sets.items()
        if any(2 * (p_min / 2) ** size < q * weight / design.pooled_events for size, weight in found)
    ]
    offered = offered_to_conditions(q, len(others), p_min < q / (design.conditions * design.events))
    if others and p_min >= offered:
        return Shares(tuple(others), q / len(others), 0)
    return Shares((*others, "conditions"), (q - offered) / len(others) if others else offered, offered)


@lru_cache(maxsize=256)
def alpha_of(design: Design, level: str, replicates: int) -> float:
    """What a test's p must be below, at the level `overall` or `condition`."""
    found, tests = shares(design, replicates), design.conditions * design.events
    if level == "overall" and design.pooled:
        return found.overall / design.pooled_events
    share = found.conditions or design.q  # with no share, no p can be so small
    if not design.pooled or not found.conditions:
        return share / tests
    # The other conditions are charged what their margins let them spend, which is known only on average.
    t = np.geomspace(share / tests, share, 200)
    spent = np.mean([noise.nulls(replicates, design.paired).total(t) for noise in design.overall], axis=0)
    spent *= (tests - 1) / TYPICAL
    return float(t[t + spent + np.sqrt(t * spent) < share].max(initial=t[0]))


def has_room(noise: Noise, change: float) -> bool:
    return noise.room(-1 if change < 0 else 1) >= abs(change) - _SLACK


def chance(design: Design, level: str, size: Size, changes: Changes) -> Chance | None:
    """None if no event has room for its change."""
    pooled = level == "overall" and design.pooled
    alpha, conditions = alpha_of(design, level, size.total), design.conditions if pooled else 1

    def power(noise: Noise, change: float) -> float:
        own = noise.power(change, size.total, conditions, design.paired, alpha)
        if not size.runs:
            return own
        # The episodes' test and the runs' must both count. They go together, so the product is the least.
        error, critical = _run_error(noise, size, conditions), _student(2 * size.runs - 2, alpha / 2)
        return own * float(stdtr(_freedom(design, size.runs), np.asarray(abs(change) / error - critical)))

    cases = [
        Chance(power(noise, sign * change), alpha, noise, sign * change)
        for noise, change in zip(design.overall if pooled else design.condition, changes, strict=True)
        for sign in (-1, 1)
        if change and has_room(noise, sign * change)
    ]
    return min(cases, key=lambda case: case.power, default=None)


def margin(design: Design, noise: Noise, size: Size) -> float:
    """The margin that a check of an unchanged system clears 19 times in 20."""
    own = noise.margin(size.total, design.conditions, design.paired)
    if not size.runs:
        return own
    reach = _student(2 * size.runs - 2, 0.025) + _student(_freedom(design, size.runs), 0.05)
    return max(own, reach * _run_error(noise, size, design.conditions))


def _student(freedom: float, tail: float) -> float:
    return float(student(np.asarray(freedom, np.float64), np.asarray(tail)))


def _run_error(noise: Noise, size: Size, conditions: int) -> float:
    variance = 2 * noise.run_sd**2 + noise.variance / (size.replicates * conditions)
    return max(sqrt(variance / (size.runs or 1)), _SLACK)


def _freedom(design: Design, runs: int) -> float:
    """The runs' spread is estimated twice: by the pilot, and again by the test."""
    return 1 / (1 / (design.run_freedom or np.inf) + 1 / (2 * runs - 2))
