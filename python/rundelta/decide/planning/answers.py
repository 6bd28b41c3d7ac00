"""Solving a design for whichever of the size, the change and the power was not given."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite

from rundelta.base.errors import InputError
from rundelta.base.numbers import rounded_up
from rundelta.decide.cautions import normal_score
from rundelta.decide.planning.design import Design
from rundelta.decide.planning.power import LEAST_RUNS, Chance, Changes, Size, chance, margin, shares
from rundelta.stats.arrays.arguments import MOST_TRIALS
from rundelta.stats.looks import budget_power, budget_used

MOST_EPISODES = MOST_TRIALS
_UNEVEN = 16  # sizes up to which power can drop, as another level comes into play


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
    runs: int | None = None  # on each side, where runs differ
    unit: str = "rate"
    relative: float | None = None  # the change over the value before


@dataclass(frozen=True)
class Stopping:
    """A check after every round, which stops once it passes or fails. Sizes are episodes in each run."""

    budget: int
    power: float
    margin: float
    unchanged: int  # the episodes to expect if nothing changed,
    changed: int  # and after a loss the size of the change


def answer(
    design: Design, level: str, size: Size | None, changes: Changes | None, power: float, each_run: int
) -> Answer:
    """For the level `overall` or `condition`, given the size, the changes or both.

    Where runs differ, the size that is solved for is their number, at `each_run` replicates.
    """

    def sized(count: int) -> Size:
        return Size(each_run, count) if design.source_runs else Size(count)

    def enough(count: int) -> bool:
        found = chance(design, level, sized(count), changes or ())
        return found is not None and found.power >= power

    if not changes:
        assert size is not None, "there is something to plan for"
        return least_change(design, level, size, 0, power)
    if not (found := chance(design, level, size or sized(LEAST_RUNS), changes)) and level == "overall":
        most = max(noise.room(sign) for noise in design.overall for sign in (1, -1) if noise.unit == "rate")
        raise InputError(
            f"no rate has room for a change of {max(filter(None, changes)):g}: give at most {most:.3g}"
        )
    if not size and found:
        most = MOST_EPISODES // design.conditions // sized(1).total
        count = _least(enough, LEAST_RUNS if design.source_runs else 1, most, _UNEVEN * (level == "overall"))
        size, found = (sized(count), chance(design, level, sized(count), changes)) if count else (None, None)
    noise, change = next(pair for pair in zip(design.overall, changes, strict=True) if pair[1])
    return _answer(design, size, found, change, noise.event, noise.unit)


def least_change(design: Design, level: str, size: Size, event: int, power: float) -> Answer:
    """In this event. Rates have one unit, so for one of them it is the least in all."""
    noises = design.overall if level == "overall" and design.pooled else design.condition
    alike = [at == event or noise.unit == noises[event].unit == "rate" for at, noise in enumerate(noises)]
    sizes = max((noise.changes() for noise, taken in zip(noises, alike, strict=True) if taken), key=len)

    def at(change: float) -> Chance | None:
        return chance(design, level, size, [change * taken for taken in alike])

    least = bisect_left(sizes, True, key=lambda change: bool((found := at(change)) and found.power >= power))
    found = at(sizes[least]) if least < len(sizes) else None
    return _answer(design, size, found, None, noises[event].event, noises[event].unit)


def _answer(
    design: Design,
    size: Size | None,
    found: Chance | None,
    change: float | None,
    event: str | None,
    unit: str,
) -> Answer:
    replicates, runs = size or (None, None)
    episodes = replicates and replicates * design.conditions
    if not (size and found):
        return Answer(
            replicates, episodes, change, event=event if unit != "rate" else None, runs=runs, unit=unit
        )
    noise, is_rate = found.noise, found.noise.unit == "rate"
    return Answer(
        replicates,
        episodes,
        abs(found.change),
        found.power,
        noise.event,
        noise.before if is_rate else None,
        min(max(round(noise.before + found.change, 12), 0.0), 1.0) if is_rate else None,
        found.alpha,
        shares(design, size.total).in_play,
        runs,
        noise.unit,
        abs(found.change / noise.before) if noise.before else None,
    )


def margins(design: Design, size: Size) -> dict[str, float]:
    """Per event, as `--margin` takes them; a stated rate stands for every event."""
    found = {noise.event or "*": margin(design, noise, size) for noise in design.overall}
    return {event: rounded_up(size) for event, size in found.items() if isfinite(size)}


def stopping(
    design: Design, fixed: Answer, is_given: bool, accepted: Changes, power: float
) -> Stopping | None:
    """Within the size that was given, or else within the least that has the power.

    The margin is the one `accepted` for the event, or else the change.
    """
    if fixed.runs or not (fixed.power and fixed.change and fixed.replicates):
        return None
    event = [noise.event for noise in design.overall].index(fixed.event)
    changes = [fixed.change * (at == event) for at in range(len(design.overall))]

    def at(replicates: int) -> tuple[float, float]:
        """The change in standard errors that gives a fixed size its power, and alpha."""
        found = chance(design, "overall", Size(replicates), changes)
        assert found is not None, "the change has room"
        z_power = normal_score(min(max(found.power, 1e-12), 1 - 1e-12))
        return max(z_power - normal_score(found.alpha / 2), 0), found.alpha

    rounds = fixed.replicates
    if not is_given:
        most = MOST_EPISODES // design.conditions
        rounds = _least(lambda count: bool(budget_power(*at(count)) >= power), rounds, most)
    if not rounds or rounds < 2:
        return None
    loss, (drift, alpha) = accepted[event] or fixed.change, at(rounds)
    error = margin(design, design.overall[event], Size(rounds)) / (normal_score(0.975) + normal_score(0.95))
    unchanged, changed = (  # a stop waits for the end of its round
        round(min(max(float(share) * rounds + 0.5, 1), rounds) * design.conditions)
        for share in (budget_used(loss / error, 0.05), budget_used(drift, alpha))
    )
    return Stopping(rounds * design.conditions, float(budget_power(drift, alpha)), loss, unchanged, changed)


def _least(enough: Callable[[int], bool], low: int, most: int, uneven: int = 0) -> int | None:
    """Sizes up to `uneven` are tried one by one."""
    high = low
    while not enough(high):
        if high >= most:
            return None
        low, high = high + 1, min(high + 1 if high < uneven else 2 * high, most)
    return bisect_left(range(high), True, low, key=enough)
