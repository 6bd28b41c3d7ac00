"""The search for a detection limit along the grid of candidate changes."""

from itertools import count

import numpy as np
from scipy.special import ndtri

from rundelta.base.array_types import Floats
from rundelta.stats.arrays.columns import clip
from rundelta.stats.arrays.roots import Curves

STEPS = 10_000  # candidates in a change of 1
STEP = 1 / STEPS


def last_step(room: Floats) -> Floats:
    """How many candidates fit in the room that a rate has."""
    steps = np.floor(room / STEP + 1e-9)
    return steps - (steps * STEP > room + 1e-15)


def first_step(
    power_at: Curves, base: Floats, n_a: Floats, n_b: Floats, alpha: Floats, target: Floats
) -> Floats:
    """The first candidate rise from `base` with the target power, or one past the last.

    `power_at` takes B's rate, and may cross the target only once. Power on the normal scale is nearly straight
    in the rate's angle, so secant steps from an approximation need about four points where bisection needs 14.
    """
    goal = ndtri(target)
    angle, slope = _approximate(base, n_a, n_b, -ndtri(alpha / 2), goal)
    found, rows = last_step(1 - base) + 1, np.arange(len(base))
    low, high, unknown = np.zeros(len(rows)), found, np.full(len(rows), np.nan)
    state = np.array([base, target, goal, low, high, angle, slope, unknown, unknown])
    for attempt in count():
        left = np.flatnonzero(high - low > 1)
        if not len(left):
            break
        rows = rows[left]
        base, target, goal, low, high, angle, slope, last, last_excess = state.take(left, 1)
        step = np.rint((np.sin(clip(angle, 0, np.pi / 2)) ** 2 - base) / STEP)
        trusted = np.isfinite(step) & (attempt < 6 or attempt % 2 == 1)
        step = clip(np.where(trusted, step, (low + high) // 2), low + 1, high - 1)
        power = power_at(base + step * STEP, rows)
        low, high = np.where(power >= target, (low, step), (step, high))
        angle, excess = _angle(base + step * STEP), ndtri(clip(power, 1e-9, 1 - 1e-9)) - goal
        if attempt:
            secant = (excess - last_excess) / (angle - _angle(base + last * STEP))
            slope = np.where(secant > 0, secant, np.nan)
        found[rows], angle = high, angle - excess / slope
        state = np.array([base, target, goal, low, high, angle, slope, step, excess])
    return found


def _angle(rate: Floats) -> Floats:
    """The scale on which a binomial share has the same variance at every rate."""
    return np.arcsin(np.sqrt(np.minimum(rate, 1)))


def change(step: Floats, base: Floats) -> Floats:
    """The change at a step, or NaN past the end of the grid."""
    return np.where(step <= last_step(1 - base), step * STEP, np.nan)


def _approximate(base: Floats, n_a: Floats, n_b: Floats, z: Floats, goal: Floats) -> tuple[Floats, Floats]:
    """The limit's angle by the normal approximation with a continuity correction, and power's slope there."""
    spread = 1 / n_a + 1 / n_b
    rise = (z + goal) * np.sqrt(base * (1 - base) * spread) + z * z * spread / 4
    for _ in range(4):
        rate = clip(base + rise, base, 1 - (1 - base) / 20)
        pooled = (n_a * base + n_b * rate) / (n_a + n_b)
        deviation = np.sqrt(base * (1 - base) / n_a + rate * (1 - rate) / n_b)
        rise = z * np.sqrt(pooled * (1 - pooled) * spread) + goal * deviation + spread / 3
    return _angle(base + rise), 2 / np.sqrt(spread)
