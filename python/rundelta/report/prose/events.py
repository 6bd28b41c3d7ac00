"""Which events a reader is told about, in what order, and in what words."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from rundelta.decide.analysis import Analysis
from rundelta.measures.units import UNITS, Unit
from rundelta.summaries.events import ERRORED, Event


def spoken(word: str) -> str:
    """People read `better` where data has the format's word."""
    return word.replace("safer", "better")


def unit_of(analysis: Analysis, event: int) -> Unit:
    return UNITS[analysis.events[event].unit]


def harms(analysis: Analysis) -> np.ndarray:
    """A column of each event's sign for the worse."""
    return np.array([[event.harm] for event in analysis.events])


def worth_telling(events: Sequence[Event], overall: pl.DataFrame) -> list[str]:
    """The events that occur, or else the first. Of two that are each other's complement, the success speaks."""
    occurs = (pl.col("events_a") + pl.col("events_b") > 0).fill_null(True)
    told = [event for event in events if event.name in overall.filter(occurs)["event"]] or [events[0]]
    pair = [event for event in told if event.labels and event.unit == "rate"]
    if len(pair) == 2 and ERRORED not in told and pair[0].harm == -pair[1].harm:
        seen = overall.filter(pl.col("event").is_in([event.name for event in pair]))
        if all(seen[f"events_{arm}"].sum() == seen[f"n_{arm}"][0] for arm in "ab"):
            told.remove(max(reversed(pair), key=lambda event: event.harm))
    return [event.name for event in told]


def by_interest(analysis: Analysis) -> list[int]:
    """Those worth telling: the ones that got worse, then the others that count, each by overall p."""
    signs = analysis.levels.all_signs
    worse = (signs * harms(analysis) > 0).any(axis=1)
    order = np.lexsort((analysis.levels.overall.test.p[:, 0], ~signs.any(axis=1), ~worse))
    told = worth_telling(analysis.events, analysis.overall)
    return [event for event in order.tolist() if analysis.events[event].name in told]
