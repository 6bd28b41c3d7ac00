"""Detection limits of the log-rank test, from the before run's life table and the after run's size."""

from typing import NamedTuple

import numpy as np
from scipy.special import betainc, ndtri

from rundelta.base.array_types import Array, Floats, Ints
from rundelta.stats.arrays.arguments import kernel_settings, per_distinct
from rundelta.stats.arrays.roots import first_true
from rundelta.stats.limits import grid
from rundelta.stats.survival import Arm
from rundelta.stats.survival.power import STEP, Hazards, Search


class Limits(NamedTuple):
    """Per cell. A limit is NaN where no change has the power; a room under 0.0001 holds no candidate."""

    rise: Floats
    fall: Floats
    rise_ratio: Floats  # the hazard ratio behind `rise`; NaN at a zero baseline, which no ratio moves
    rise_room: Floats
    fall_room: Floats


@kernel_settings()
def logrank_mde(a: Arm, n_b: Ints, at_horizon: Array, alpha: float = 0.05, power: float = 0.8) -> Limits:
    """The least changes in each event's share from which the test keeps this `power` at `alpha`.

    `at_horizon` marks the rows of the life table whose time is the horizon. Under censoring, the changes are
    of the share of episodes *seen* to end in the event, with the after run censored as the before run was.
    """
    z, z_power = -ndtri(np.float64(alpha / 2)), ndtri(np.float64(power))
    rise, fall, ratio, rise_room = np.full((4, len(a.events), len(n_b)), np.nan)
    hazards = Hazards(a, n_b)
    cells = hazards.cells
    up, down = (Search(hazards, sign, z + z_power) for sign in (1, -1))
    rise_room[cells] = up.room
    steps, rise[cells] = up.limits()
    ratio[cells] = np.exp(STEP * steps)
    _, fall[cells] = down.limits()

    fall_room = a.conditions.total(a.events) / a.n
    never = np.nonzero(fall_room == 0)
    sizes = (column[never[1]] for column in (a.conditions.total(a.ended * at_horizon), a.n, n_b))
    rise[never], rise_room[never] = per_distinct(lambda *s: _from_zero(*s, z, power), *sizes, outputs=2)
    return Limits(rise, fall, ratio, rise_room, fall_room)


def _from_zero(risk_a: Floats, n_a: Floats, n_b: Floats, z: float, power: float) -> tuple[Floats, Floats]:
    """The rise and its room, if every new event came at the horizon, where the fewest are at risk."""
    risk_b = np.floor(n_b * risk_a / n_a + 0.5)
    risk, room = risk_a + risk_b, risk_b / n_b
    # k events at one time give a chi-square of k·risk_a·(risk − 1) / (risk_b·(risk − k)).
    fewest = np.floor(z * z * risk_b * risk / (risk_a * (risk - 1) + z * z * risk_b)) + 1

    def enough(step: Floats, rows: Array) -> Array:
        chance = np.minimum(step * grid.STEP * n_b[rows] / risk_b[rows], 1)
        return (fewest[rows] <= risk_b[rows]) & (
            betainc(fewest[rows], (risk_b - fewest + 1)[rows], chance) >= power
        )

    last = grid.last_step(room)
    step = first_true(enough, np.ones_like(last), last + 1)
    return np.where(step <= last, step * grid.STEP, np.nan), room
