"""The verdict across all three levels, and what it would take to reach one."""

from math import inf
from statistics import NormalDist

import numpy as np

from rundelta.base.settings import Settings
from rundelta.decide.cells import NO_CHANGE, TOO_SMALL, one_word, words_of
from rundelta.decide.levels import Levels
from rundelta.summaries.counts import Floats
from rundelta.summaries.pairs import Z_95

_quantile = NormalDist().inv_cdf


def margins(levels: Levels, settings: Settings) -> Floats:
    return np.array([settings.margin_of(event.name) for event in levels.cells.events])


def overall_bounds(levels: Levels) -> tuple[Floats, Floats]:
    lo, hi = levels.overall.interval
    return lo[:, 0], hi[:, 0]


def decide(levels: Levels, settings: Settings, events: slice = slice(None)) -> str:
    """The word for all the events, or for some of them."""
    cells = levels.cells
    if settings.scope == "conditions":
        return cells.word_for(events)
    if word := one_word(words_of(cells.events[events], levels.all_signs[events])):
        return word
    lo, hi = overall_bounds(levels)
    inside = np.maximum(-lo, hi) <= margins(levels, settings)
    return NO_CHANGE if inside[events].all() and not cells.flagged[events].any() else TOO_SMALL


def supported_margin(half_width: float) -> float:
    """The margin that an unchanged system stays inside 19 times in 20, given its 95% interval."""
    return half_width * (1 + _quantile(0.95) / Z_95)


def growth_to_settle(levels: Levels, settings: Settings, loss: Floats | None = None) -> float:
    """About how many times the episodes would give a word, were the changes seen the true ones.

    An overall change is settled once its interval fits the margin or its test counts, and a flagged
    condition once it counts. Both go by the normal approximation, at the comparison's power. A gate
    minds one side only, and gives the change seen on that side as `loss`.
    """
    cells, z_power = levels.cells, max(_quantile(settings.power), 0)
    (lo, hi), margin = overall_bounds(levels), margins(levels, settings)
    delta, error = levels.overall.test.delta[:, 0], (hi - lo) / (2 * Z_95)
    seen = np.abs(delta) if loss is None else loss
    by_p = np.array([_z_of(p) for p in levels.overall.test.p[:, 0]])
    z_overall = np.where(cells.per_event(lambda measure, _: measure.tests_the_change), seen / error, by_p)
    with np.errstate(divide="ignore"):
        to_fit = np.where(seen < margin, (Z_95 + z_power) * error / (margin - seen), inf)
        to_count = (z_power + _z_of(levels.share / len(seen))) / np.maximum(z_overall, 0)
    unsettled = seen + np.maximum(hi - delta, delta - lo) > margin
    growth = np.minimum(to_fit, to_count)[unsettled].max(initial=1.0)
    if loss is None and cells.flagged.any():
        growth = max(
            growth, (z_power + _z_of(levels.share / cells.size)) / _z_of(cells.p[cells.flagged].min())
        )
    return float(growth) ** 2


def _z_of(p: float) -> float:
    return abs(_quantile(max(p / 2, 1e-300)))


def untested_change(levels: Levels) -> Floats:
    """Per event, the sign of a clear overall change that is not what its tests are about, and that none speaks for."""
    lo, hi = overall_bounds(levels)
    sign = (lo > 0) * 1.0 - (hi < 0)
    unspoken = ~(levels.all_signs == sign[:, None]).any(axis=1)
    return sign * unspoken * ~levels.cells.per_event(lambda measure, _: measure.tests_the_change)
