"""Each run's cumulative incidence over time."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from rundelta.stats.survival import incidence_curves
from rundelta.summaries.counts import Counts
from rundelta.summaries.study import Study
from rundelta.summaries.times import life_table

SCHEMA = {
    "event": pl.String,
    "config_hash": pl.String,
    "t": pl.Float64,
    "before": pl.Float64,
    "after": pl.Float64,
}


def curves(study: Study, counts: Counts, config_hashes: Iterable[str]) -> pl.DataFrame:
    """Rows at 0, at each time of the event and at the horizon. Errored episodes have no time, and no part."""
    wanted = counts.conditions["config_hash"].is_in(list(config_hashes)).to_numpy() & counts.comparable
    if not study.has_times or not wanted.any():
        return pl.DataFrame(schema=SCHEMA)
    counts = counts.only(wanted)
    hashes = counts.conditions["config_hash"]
    table = life_table(study, hashes, counts.events)
    last = np.cumsum(table.a.conditions.sizes) - 1
    horizon = study.horizons_of(counts)
    end = np.where(np.isfinite(horizon), horizon, table.t[last])
    before, after = incidence_curves(table.a), incidence_curves(table.b)
    frames = []
    for index, event in enumerate(counts.events):
        steps = np.flatnonzero(table.a.events[index] + table.b.events[index])
        parts = [
            (hashes, 0.0, 0.0, 0.0),
            (
                hashes.gather(table.condition[steps]),
                table.t[steps],
                before[index, steps],
                after[index, steps],
            ),
            (hashes, end, before[index, last], after[index, last]),
        ]
        rows = pl.concat(
            pl.DataFrame(dict(zip(SCHEMA, (event.name, *part), strict=True)), SCHEMA) for part in parts
        )
        frames.append(rows.unique(["config_hash", "t"], keep="last").sort("config_hash", "t"))
    return pl.concat(frames)
