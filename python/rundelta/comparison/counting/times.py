"""When episodes ended, for the comparisons and charts that ask."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.base.errors import StoreError
from rundelta.comparison.counting.tally import CUT, episodes
from rundelta.comparison.counts import Floats, Ints
from rundelta.comparison.events import Event
from rundelta.comparison.study import Study
from rundelta.stats import survival
from rundelta.stats.segments import Segments
from rundelta.store.engine import cursor, literal, query


class LifeTable(NamedTuple):
    """A row per condition and time, as `stats.survival` describes."""

    condition: Ints
    t: Floats
    a: survival.Arm
    b: survival.Arm


def life_table(study: Study, hashes: pl.Series, events: Sequence[Event]) -> LifeTable:
    """For conditions that both runs have, numbered in the order of `hashes`."""
    flags = ", ".join(f"outcome = {literal(event.name)} AS is_event_{i}" for i, event in enumerate(events))
    table = both_runs("counts/life_table", study, hashes, events=flags).sort("condition", "t")
    if table["t"].has_nulls():
        raise StoreError("an episode has an outcome and no time: rundelta verify names its run")
    condition = table["condition"].to_numpy().astype(np.int64)
    rows = Segments(np.bincount(condition))

    def arm(side: str) -> survival.Arm:
        names = ["ended", "censored", *(f"event_{i}" for i in range(len(events)))]
        counts = np.array([table[f"{side}_{name}"].to_numpy() for name in names], np.int64)
        return survival.Arm(rows, counts[2:], counts[0] - counts[1:].sum(axis=0), counts[1])

    return LifeTable(condition, table["t"].to_numpy(), arm("a"), arm("b"))


def outcomes_by_condition(study: Study, hashes: pl.Series) -> pl.DataFrame:
    return both_runs("counts/outcomes_by_condition", study, hashes)


def both_runs(name: str, study: Study, hashes: pl.Series, **pieces: str) -> pl.DataFrame:
    with cursor() as connection:
        connection.register("wanted", hashes.to_frame("config_hash").with_row_index("condition"))
        for side, run in zip(("before", "after"), study.runs, strict=True):
            pieces[side] = episodes(connection, run, study.cut_at)
            pieces[f"censored_{side}"] = f"{literal(CUT)}, {literal(run.manifest.own.censored or CUT)}"
        return connection.sql(query(name, **pieces)).pl()
