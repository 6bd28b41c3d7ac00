"""Solving a design for whichever of the replicates, the change and the power was not given."""

from bisect import bisect_left
from dataclasses import dataclass
from math import floor

from rundelta.base.errors import InputError
from rundelta.base.numbers import rounded_up
from rundelta.decide.planning.design import Design
from rundelta.decide.planning.power import chance, in_play, margin, rooms
from rundelta.stats.arrays.arguments import MOST_TRIALS
from rundelta.stats.limits.grid import STEPS

MOST_EPISODES = MOST_TRIALS


@dataclass(frozen=True)
class Answer:
    """What one level takes, or gives. What cannot be reached is None."""

    replicates: int | None  # episodes a condition, in each run
    episodes: int | None  # in each run
    change: float | None
    power: float | None = None
    event: str | None = None  # the event that is hardest to catch it in,
    rate_before: float | None = None  # and the harder direction
    rate_after: float | None = None
    alpha: float | None = None  # what the test's p must be below
    in_play: tuple[str, ...] = ()


def answer(design: Design, level: str, replicates: int | None, change: float | None, power: float) -> Answer:
    """For the level `overall` or `condition`, given the replicates, the change or both."""
    if change and change > _most_room(design, level) + 1e-12:
        if level == "overall":
            raise InputError(
                f"no rate has room for a change of {change:g}: give at most {_most_room(design, level):.3g}"
            )
        return Answer(replicates, replicates and replicates * design.conditions, change)
    if change and not replicates:
        replicates = _least_replicates(design, level, change, power)
    elif replicates and not change:
        change = _least_change(design, level, replicates, power)
    episodes = replicates and replicates * design.conditions
    if not (replicates and change):
        return Answer(replicates, episodes, change)
    found = chance(design, level, replicates, change)
    before = found.noise.rate
    after = min(max(round(before + found.sign * change, 12), 0.0), 1.0)
    playing = tuple(in_play(design, replicates))
    return Answer(
        replicates, episodes, change, found.power, found.noise.event, before, after, found.alpha, playing
    )


def margins(design: Design, replicates: int) -> dict[str, float]:
    """Per event, as `--margin` takes them; a stated rate stands for every event."""
    return {noise.event or "*": rounded_up(margin(design, noise, replicates)) for noise in design.overall}


def _most_room(design: Design, level: str) -> float:
    return max(room for room, _, _ in rooms(getattr(design, level)))


def _least_replicates(design: Design, level: str, change: float, power: float) -> int | None:
    """Power drops where another level comes into play, so search with all in play, then walk back."""
    most = MOST_EPISODES // design.conditions
    levels = len(in_play(design, most))

    def enough(replicates: int, levels: int = levels) -> bool:
        return chance(design, level, replicates, change, levels).power >= power

    high = 1
    while not enough(high):
        if high == most:
            return None
        high = min(2 * high, most)
    least = bisect_left(range(high), True, high // 2 + 1, key=enough)
    while least > 1 and enough(least - 1, 0):
        least -= 1
    return least


def _least_change(design: Design, level: str, replicates: int, power: float) -> float | None:
    steps = range(floor(_most_room(design, level) * STEPS + 1e-6) + 1)
    least = bisect_left(
        steps, True, 1, key=lambda step: chance(design, level, replicates, step / STEPS).power >= power
    )
    return least / STEPS if least < len(steps) else None
