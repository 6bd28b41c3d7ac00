"""The search for a detection limit along the grid of candidate changes."""

import numpy as np
from scipy.special import ndtri

from rundelta.stats.arrays.arguments import Floats
from rundelta.stats.arrays.columns import keep
from rundelta.stats.arrays.roots import Curves

STEP = 1e-4


def last_step(room: Floats) -> Floats:
    """How many candidates fit in the room that a rate has."""
    steps = np.floor(room / STEP + 1e-9)
    return steps - (steps * STEP > room + 1e-15)


def first_step(
    power_at: Curves, base: Floats, n_a: Floats, n_b: Floats, alpha: Floats, target: Floats
) -> Floats:
    """The first candidate rise from `base` with the target power, or one past the last.

    `power_at` takes B's rate, and may cross the target only once. Power is nearly straight on the normal
    scale, so secant steps from the normal approximation need about four points where bisection needs 14.
    """
    goal = ndtri(target)
    step, slope = _approximate(base, n_a, n_b, -ndtri(alpha / 2), goal)
    found = last_step(1 - base) + 1
    rows = np.flatnonzero(found > 1)
    low, high, step, slope = np.zeros(len(rows)), found[rows], step[rows], slope[rows]
    last = at_last = np.full(len(rows), np.nan)
    attempt = 0
    while len(rows):
        trusted = np.isfinite(step) & (attempt < 6 or attempt % 2 == 1)
        step = np.clip(np.ceil(np.where(trusted, step, (low + high) / 2)), low + 1, high - 1)
        power = power_at(base[rows] + step * STEP, rows)
        enough = power >= target[rows]
        low, high = np.where(enough, low, step), np.where(enough, step, high)
        found[rows] = high
        excess = ndtri(power) - goal[rows]
        secant = (excess - at_last) / (step - last)
        slope = np.where((secant > 0) & (secant < np.inf), secant, slope)
        left = np.flatnonzero(high - low > 1)
        rows, low, high, slope, last, at_last = keep(left, rows, low, high, slope, step, excess)
        step, attempt = last - at_last / slope, attempt + 1
    return found


def change(step: Floats, base: Floats) -> Floats:
    """The change at a step, or NaN past the end of the grid."""
    return np.where(step <= last_step(1 - base), step * STEP, np.nan)


def _approximate(base: Floats, n_a: Floats, n_b: Floats, z: Floats, goal: Floats) -> tuple[Floats, Floats]:
    """The limit in steps by the normal approximation with Yates's correction, and power's slope there."""
    spread = 1 / n_a + 1 / n_b
    rise = (z + goal) * np.sqrt(base * (1 - base) * spread) + z * z * spread / 4
    for _ in range(4):
        rate = np.clip(base + rise, base, 1 - (1 - base) / 20)
        pooled = (n_a * base + n_b * rate) / (n_a + n_b)
        deviation = np.sqrt(base * (1 - base) / n_a + rate * (1 - rate) / n_b)
        rise = z * np.sqrt(pooled * (1 - pooled) * spread) + goal * deviation + spread / 3
    return rise / STEP, 0.85 * STEP / deviation
