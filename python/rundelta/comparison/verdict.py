"""The verdict across all three levels, and what it would take to reach one."""

from math import inf

import numpy as np
from scipy.special import ndtri

from rundelta.comparison.cells import NO_CHANGE, TOO_SMALL, one_word
from rundelta.comparison.counts import Floats
from rundelta.comparison.levels import Levels
from rundelta.comparison.settings import Settings

Z_95 = float(ndtri(0.975))


def margins(levels: Levels, settings: Settings) -> Floats:
    return np.array([settings.margin_of(event.name) for event in levels.cells.counts.events])


def overall_bounds(levels: Levels) -> tuple[Floats, Floats]:
    lo, hi = levels.overall.interval
    return lo[:, 0], hi[:, 0]


def decide(levels: Levels, settings: Settings) -> str:
    if settings.scope == "conditions":
        return levels.cells.word
    if word := one_word(levels.words):
        return word
    lo, hi = overall_bounds(levels)
    inside = (np.maximum(-lo, hi) <= margins(levels, settings)).all()
    return NO_CHANGE if inside and not levels.cells.flagged.any() else TOO_SMALL


def supported_margin(half_width: float) -> float:
    """The margin that an unchanged system stays inside 19 times in 20, given its 95% interval."""
    return half_width * (1 + float(ndtri(0.95)) / Z_95)


def growth_to_settle(levels: Levels, settings: Settings) -> float:
    """About how many times the episodes would give a word, were the changes seen the true ones.

    An overall change is settled once its interval fits the margin or its test counts, and a flagged
    condition once it counts. Both go by the normal approximation, at the comparison's power.
    """
    cells, z_power = levels.cells, max(float(ndtri(settings.power)), 0)
    (lo, hi), delta = overall_bounds(levels), np.abs(levels.overall.test.delta[:, 0])
    error, margin = (hi - lo) / (2 * Z_95), margins(levels, settings)
    with np.errstate(divide="ignore"):
        to_fit = np.where(delta < margin, (Z_95 + z_power) * error / (margin - delta), inf)
        to_count = (z_power - ndtri(levels.share / len(delta) / 2)) * error / delta
    growth = np.minimum(to_fit, to_count)[np.maximum(-lo, hi) > margin].max(initial=1.0)
    if cells.flagged.any():
        seen = -ndtri(cells.p[cells.flagged].min() / 2)
        growth = max(growth, (z_power - ndtri(levels.share / cells.size / 2)) / seen)
    return float(growth) ** 2
