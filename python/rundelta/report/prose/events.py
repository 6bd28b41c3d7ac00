"""Which events a reader is told about, and in what order."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rundelta.decide.analysis import Analysis
from rundelta.summaries.events import ERRORED, Event


def harms(analysis: Analysis) -> np.ndarray:
    """A column of each event's sign for the worse."""
    return np.array([[event.harm] for event in analysis.events])


def worth_telling(events: Sequence[Event], overall: pl.DataFrame, about_time: bool) -> list[str]:
    """The events that occur, or else the first. Of two that are each other's complement, the success speaks."""
    seen = overall.filter(pl.col("events_a") + pl.col("events_b") > 0)
    told = [event for event in events if event.name in seen["event"]] or [events[0]]
    exhaustive = seen.height == 2 and all(seen[f"events_{arm}"].sum() == seen[f"n_{arm}"][0] for arm in "ab")
    if exhaustive and not about_time and ERRORED not in told and told[0].harm == -told[1].harm:
        told = [min(told, key=lambda event: event.harm)]
    return [event.name for event in told]


def by_interest(analysis: Analysis) -> list[int]:
    """Those worth telling: the ones that got worse, then the others that count, each by overall p."""
    signs = analysis.levels.all_signs
    worse = (signs * harms(analysis) > 0).any(axis=1)
    order = np.lexsort((analysis.levels.overall.test.p[:, 0], ~signs.any(axis=1), ~worse))
    told = worth_telling(analysis.events, analysis.overall, not analysis.outcomes.tests_the_change)
    return [event for event in order.tolist() if analysis.events[event].name in told]
