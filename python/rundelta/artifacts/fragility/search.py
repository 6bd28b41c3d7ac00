"""Trying each kind of plan within the cost of the best so far."""

import polars as pl

from rundelta.artifacts.fragility import plans
from rundelta.artifacts.fragility.baselines import baseline_flips
from rundelta.artifacts.fragility.episodes import FLIP_COLUMNS, named
from rundelta.artifacts.fragility.lattices import Arms, Discordant, Lattice
from rundelta.artifacts.fragility.proof import is_least
from rundelta.artifacts.fragility.space import MOST_FLIPS, Flips, Space
from rundelta.artifacts.fragility.times import Times
from rundelta.artifacts.part import Part
from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import Cells
from rundelta.measures.rate import McNemar, Rate
from rundelta.measures.time import LogRank

NONE_FOUND = f"no set of up to {MOST_FLIPS} flips was found that changes the word"


class Fragility(Part):
    """The `count` of flips, the `flips` themselves, a `note` if there are none, and whether it is `exact`."""


def fragility(analysis: Analysis) -> Fragility:
    return analysis.derived(_search)


def _search(analysis: Analysis) -> Fragility:
    space, word = _space(analysis.formal, analysis.outcomes), plans.Word(analysis.formal)
    for plan in sorted(_plans(space, word), key=_cost):
        flips = named(analysis.outcomes, plan, errors_fail=analysis.settings.errors == "fail")
        if flips is not None:
            return Fragility(
                count=flips.height, flips=flips, note=None, exact=is_least(space, word, flips.height)
            )
    return Fragility(count=None, flips=pl.DataFrame(schema=FLIP_COLUMNS), note=NONE_FOUND, exact=False)


def _space(family: Cells, method: Rate) -> Space:
    if isinstance(method, LogRank):
        return Times(family, method)
    return Discordant(family, method) if isinstance(method, McNemar) else Arms(family, method)


def _plans(space: Space, word: plans.Word) -> list[list[Flips]]:
    found, budget = [], MOST_FLIPS
    for search in plans.removal, plans.lone_addition, plans.helped_addition:
        for moves in search(space, word, budget) if budget else ():
            if sum(move.flips for move in moves) <= budget and (plan := plans.spelled(space, word, moves)):
                found.append(plan)
                budget = _cost(plan) - 1
    if budget and not word.present and isinstance(space, Lattice) and (plan := baseline_flips(space, budget)):
        found.append(plan)
    return found


def _cost(plan: list[Flips]) -> int:
    return sum(flips.number for flips in plan)
