"""When and how episodes ended, for the comparisons and charts that ask."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.base.array_types import Floats, Ints
from rundelta.base.arrays import labelled
from rundelta.base.errors import StoreError
from rundelta.stats import survival
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.segments import Segments
from rundelta.store.engine import cursor, literal, query
from rundelta.summaries.counts import Counts
from rundelta.summaries.events import Event
from rundelta.summaries.study import Study
from rundelta.summaries.summary import CUT, ends_in, episodes, weight_of


class LifeTable(NamedTuple):
    """A row per condition and time, as `stats.survival` describes."""

    condition: Ints
    t: Floats
    a: survival.Arm
    b: survival.Arm


def life_table(study: Study, hashes: pl.Series, events: Sequence[Event]) -> LifeTable:
    """For conditions that both runs have, numbered in the order of `hashes`."""
    endings = " ".join(f"WHEN {ends_in(event.labels)} THEN {i}" for i, event in enumerate(events, 2))
    table = both_runs("summaries/life_table", study, hashes, events=endings)
    if table["t"].has_nulls():
        raise StoreError("an episode has an outcome and no time: rundelta verify names its run")
    times = table["t"].unique().sort()
    (condition, time), row = distinct(
        table["condition"].to_numpy(), times.search_sorted(table["t"]).to_numpy()
    )
    ended = np.zeros((2, 2 + len(events), len(condition)), np.int64)
    ended[table["arm"].to_numpy(), table["ending"].to_numpy(), row] = table["episodes"].to_numpy()
    rows = Segments(np.bincount(condition))
    a, b = (survival.Arm(rows, arm[2:], other=arm[1], censored=arm[0]) for arm in ended)
    return LifeTable(condition, times.to_numpy()[time], a, b)


def other_outcomes(study: Study) -> set[str]:
    """The outcomes besides the events, with `CUT` for the censored. Most runs have one, and counts imply it."""
    if study.choice.non_event and not (study.censored or study.truncated):
        return {study.choice.non_event}
    found = {CUT} if study.truncated else set()
    for summary in study.summaries:
        found |= {CUT if label == summary.run.manifest.own.censored else label for label in summary.outcomes}
    return found - {label for event in study.choice.events for label in event.labels}


def outcomes_by_condition(study: Study, counts: Counts) -> pl.DataFrame:
    """How often each run ended in each outcome, censoring apart: `condition`, `outcome`, `ended_a`, `ended_b`."""
    if len(others := other_outcomes(study)) > 1 or any(len(event.labels) > 1 for event in counts.events):
        return both_runs("summaries/outcomes_by_condition", study, counts.conditions["config_hash"])
    labels, size = [*(event.name for event in counts.events), *others - {CUT}], counts.conditions.height
    a, b = (np.vstack([arm.events, arm.n - arm.events.sum(0)])[: len(labels)] for arm in (counts.a, counts.b))
    outcome, condition = np.indices((len(labels), size), np.uint32).reshape(2, -1)
    return pl.DataFrame(
        {
            "condition": condition,
            "outcome": labelled(labels, outcome),
            "ended_a": a.ravel(),
            "ended_b": b.ravel(),
        }
    )


def both_runs(name: str, study: Study, hashes: pl.Series, **pieces: str) -> pl.DataFrame:
    with cursor() as connection:
        connection.register("wanted", hashes.to_frame("config_hash").with_row_index("condition"))
        for side, run in zip(("before", "after"), (one.source for one in study.summaries), strict=True):
            pieces[side] = episodes(connection, run, study.cut_at)
            pieces[f"weight_{side}"] = weight_of(run)
            pieces[f"censored_{side}"] = f"{literal(CUT)}, {literal(run.manifest.own.censored or CUT)}"
        return connection.sql(query(name, **pieces)).pl()
