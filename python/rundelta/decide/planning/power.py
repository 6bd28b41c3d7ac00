"""The chance that a change counts under a design, and the margin that the design supports.

A change turns every episode that has room to move with the same chance. Power is that of Holm's first step
at one level. Later steps and the other levels can only add to it.
"""

from collections.abc import Sequence
from math import sqrt
from typing import NamedTuple

import numpy as np

from rundelta import stats
from rundelta.decide.planning.design import Design, Noise
from rundelta.decide.verdict import Z_95, supported_margin

_SLACK = 1e-12
_MOST_FISHER = 2000  # beyond it, matching at random loses next to nothing and is far quicker to sum


class Chance(NamedTuple):
    """For the event and the direction in which the change is hardest to catch."""

    power: float
    alpha: float
    noise: Noise
    sign: int


def in_play(design: Design, replicates: int) -> list[str]:
    """The levels that `Levels` would share q between, with these arm sizes in every condition."""
    if design.conditions == 1:
        return ["conditions"]
    n = replicates
    p_min = float(stats.mcnemar_p_min(n) if design.paired else stats.fisher_p_min(n, n))
    families = {
        "overall": (design.conditions, design.pooled_events),
        "slices": (design.largest_slice, design.slices * design.pooled_events),
        "conditions": (1, design.conditions * design.events),
    }
    return [
        level
        for level, (size, tests) in families.items()
        if tests and 2 * (p_min / 2) ** size < design.q / tests
    ]


def rooms(noises: Sequence[Noise]) -> list[tuple[float, Noise, int]]:
    """How far each event can fall and rise, with the sign."""
    return [(room, noise, sign) for noise in noises for room, sign in ((noise.rate, -1), (1 - noise.rate, 1))]


def chance(design: Design, level: str, replicates: int, change: float, levels: int = 0) -> Chance:
    """At the level `overall` or `condition`. Some event must have room for the change."""
    pooled = level == "overall" and design.conditions > 1
    share = design.q / (levels or max(len(in_play(design, replicates)), 1))
    alpha = share / (design.pooled_events if pooled else design.events * design.conditions)
    cases = [case for case in rooms(getattr(design, level)) if case[0] >= change - _SLACK]
    room, discordance, effect = np.array([(room, n.discordance, n.design_effect) for room, n, _ in cases]).T
    left = np.maximum(room - change, 0)
    if pooled or design.paired or replicates > _MOST_FISHER:
        # Unpaired episodes, matched at random in their condition, make a test just short of the real one.
        against = np.minimum(discordance / 2 * left / room, np.maximum(1 - change, 0) / 2)
        pairs = np.floor(replicates * (design.conditions if pooled else 1) / effect)
        power = stats.mcnemar_power(np.minimum(against + change, 1 - against), against, pairs, alpha)
    else:
        power = stats.fisher_power(room, left, replicates, replicates, alpha)
    worst = int(power.argmin())
    return Chance(float(power[worst]), alpha, *cases[worst][1:])


def margin(design: Design, noise: Noise, replicates: int) -> float:
    """The margin that a check of an unchanged system clears 19 times in 20."""
    episodes = replicates * design.conditions / noise.design_effect
    if design.paired:
        each_way = episodes * noise.discordance / 2
        half_width = float(stats.tango(each_way, each_way, episodes)[1])
    else:
        half_width = _stratified_half_width(noise, replicates, episodes)
    return min(supported_margin(half_width), 1)


def _stratified_half_width(noise: Noise, replicates: int, episodes: float) -> float:
    """Solves Miettinen and Nurminen's score equation, N·h² = z²·(discordance + c·h·(1 − h)), for h.

    The second term is the variance that it gives to conditions whose episodes all agree.
    """
    rate, both = noise.rate, 2 * replicates
    varying = noise.discordance / (2 * rate * (1 - rate)) if noise.discordance else 0
    agreeing = 1 - varying * (1 - rate**both - (1 - rate) ** both)
    c = agreeing * both / (both - 1)
    a = episodes / Z_95**2 + c
    return (c + sqrt(c * c + 4 * a * noise.discordance)) / (2 * a)
