"""The verdict across all three levels, and what it would take to reach one."""

from math import inf

import numpy as np

from rundelta.base.array_types import Floats
from rundelta.decide.cautions import normal_score
from rundelta.decide.cells import NO_CHANGE, TOO_SMALL, one_word, words_of
from rundelta.decide.levels import Levels
from rundelta.summaries.events import ERRORED
from rundelta.summaries.pairs import Z_95


def overall_bounds(levels: Levels) -> tuple[Floats, Floats]:
    lo, hi = levels.overall.interval
    return lo[:, 0], hi[:, 0]


def worst_bounds(levels: Levels) -> tuple[Floats, Floats]:
    """The overall interval, had the conditions that only the before run has gone as far as they can."""
    cells, (lo, hi) = levels.cells, overall_bounds(levels)
    ends = (one.worst_case(lo[rows], hi[rows]) for one, rows in zip(cells.measures, cells.rows, strict=True))
    lo, hi = np.hstack(list(ends))
    return lo, hi


def hidden_loss(levels: Levels) -> Floats:
    """Per event, the loss that those conditions leave open. Either way is one for an event without a kind."""
    return _loss(levels, *worst_bounds(levels))


def loss_if_missing(levels: Levels, share: float) -> Floats:
    """The same, had this share of the after run's episodes gone badly unseen. A number loses its scale."""
    (lo, hi), cells, after = overall_bounds(levels), levels.cells, levels.overall.values[1][:, 0]
    is_rate = np.array([event.unit != "number" for event in cells.events])
    down, up = np.where(is_rate, [after, 1 - after], cells.scales)
    return _loss(levels, lo - share * down, hi + share * up)


def _loss(levels: Levels, lo: Floats, hi: Floats) -> Floats:
    harm = np.array([event.harm for event in levels.cells.events])
    return np.maximum(np.where(harm <= 0, -lo, 0), np.where(harm >= 0, hi, 0))


def counting_words(levels: Levels, events: slice = slice(None)) -> set[str]:
    """An outcome without a kind that did not move takes no word from a measure that did."""
    if events == slice(None) and all(event.kind for event in levels.cells.events):
        return {word for word, good in (("safer", True), ("worse", False)) if levels.any_counts(good)}
    chosen, signs = levels.cells.events[events], levels.all_signs[events]
    if any(event.kind and not event.labels and event != ERRORED for event in chosen):
        moved = np.asarray(signs.any(axis=1))
        chosen, signs = [event for event, kept in zip(chosen, moved, strict=True) if kept], signs[moved]
    return words_of(chosen, signs)


def decide(levels: Levels, margins: Floats, scope: str, events: slice = slice(None)) -> str:
    """The word for all the events, or for some of them."""
    if word := one_word(counting_words(levels, events)):
        return word
    if scope == "conditions":
        return NO_CHANGE if levels.cells.can_tell[events].all() else TOO_SMALL
    lo, hi = overall_bounds(levels)
    inside = np.maximum.reduce([-lo, hi, hidden_loss(levels)]) <= margins
    return NO_CHANGE if inside[events].all() and not levels.cells.flagged[events].any() else TOO_SMALL


def supported_margin(half_width: float) -> float:
    """The margin that an unchanged system stays inside 19 times in 20, given its 95% interval."""
    return half_width * (1 + normal_score(0.95) / Z_95)


@np.errstate(divide="ignore", invalid="ignore")
def growth_to_settle(levels: Levels, margin: Floats, loss: Floats | None = None) -> float:
    """About how many times the episodes would give a word, were the changes seen the true ones.

    An overall change is settled once its interval fits the margin or its test counts, and a flagged
    condition once it counts. Both go by the normal approximation, at the comparison's power. A gate
    minds one side only, and gives the change seen on that side as `loss`.
    """
    cells, z_power = levels.cells, max(normal_score(levels.cells.power), 0)
    lo, hi = overall_bounds(levels)
    delta, error = levels.overall.test.delta[:, 0], (hi - lo) / (2 * Z_95)
    seen = np.abs(delta) if loss is None else loss
    by_p = np.array([_z_of(p) for p in levels.overall.test.p[:, 0]])
    z_overall = np.where(cells.per_event(lambda measure, _: measure.tests_the_change), seen / error, by_p)
    to_fit = np.where(seen < margin, (Z_95 + z_power) * error / (margin - seen), inf)
    to_count = (z_power + _z_of(levels.share / len(seen))) / np.maximum(z_overall, 0)
    unsettled = seen + np.maximum(hi - delta, delta - lo) > margin
    growth = np.fmin(to_fit, to_count)[unsettled].max(initial=1.0)
    if loss is None and cells.flagged.any():
        growth = max(
            growth,
            (z_power + _z_of((levels.conditions_share or levels.share) / cells.size))
            / _z_of(cells.p[cells.flagged].min()),
        )
    return float(growth) ** 2


def _z_of(p: float) -> float:
    return abs(normal_score(max(p / 2, 1e-300)))


def untested_change(levels: Levels) -> Floats:
    """Per event, the sign of a clear overall change that is not what its tests are about, and that none speaks for."""
    lo, hi = overall_bounds(levels)
    sign = (lo > 0) * 1.0 - (hi < 0)
    unspoken = ~(levels.all_signs == sign[:, None]).any(axis=1)
    return sign * unspoken * ~levels.cells.per_event(lambda measure, _: measure.tests_the_change)
