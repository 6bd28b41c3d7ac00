"""An entry of `by_event`: its tallies, and its cells."""

from typing import Any

import numpy as np
import polars as pl

from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import Cells
from rundelta.decide.frames import CELL_COLUMNS
from rundelta.measures.rate import Rate
from rundelta.summaries.events import Event


def event_entry(analysis: Analysis, index: int) -> dict[str, Any]:
    cells, event = analysis.formal, analysis.outcomes.events[index]
    conditions = cells.p.shape[1]
    frame = analysis.formal_cells.slice(index * conditions, conditions)
    unchanged = frame.select("config_hash", "mde").filter(~cells.flagged[index])
    widest = unchanged["mde"].max()
    return {
        "event": event.name,
        "kind": event.kind,
        **_directions("n_", event, cells.direction[index]),
        "n_unchanged": unchanged.height,
        **_directions("n_holm_", event, (cells.sign * cells.holm)[index]),
        "max_mde": frame["mde"].max(),
        "max_mde_unchanged": widest,
        "max_mde_unchanged_cell": None if widest is None else unchanged.filter(mde=widest)["config_hash"][0],
        "cause_specific": not analysis.outcomes.tests_the_change,
        **_unflaggable(cells, analysis.outcomes, index),
        "cells": _nested(frame),
    }


def _directions(prefix: str, event: Event, signs: np.ndarray) -> dict[str, Any]:
    tallies = {
        "higher": signs > 0,
        "lower": signs < 0,
        "worse": signs * event.harm > 0,
        "safer": signs * event.harm < 0,
    }
    return {
        prefix + word: found.sum() if event.kind or word in ("higher", "lower") else None
        for word, found in tallies.items()
    }


def _unflaggable(cells: Cells, method: Rate, index: int) -> dict[str, Any]:
    count, together, replicates = int((~cells.flaggable[index]).sum()), None, None
    if count:
        floors, level = np.sort(cells.p_min[index]), cells.q / cells.size
        enough = np.flatnonzero(floors < cells.q * np.arange(1, len(floors) + 1) / cells.size)
        together = enough[0] + 1 if len(enough) else None
        sizes = np.arange(1, 1100)  # past which every method's least p is below any level
        replicates = sizes[np.argmax(method.least_p(sizes, sizes) < level)]
    return {"n_unflaggable": count, "together_needed": together, "replicates_for_lone_flag": replicates}


def _nested(cells: pl.DataFrame) -> pl.DataFrame:
    """The format keeps each share with its interval, as an object."""

    def share(name: str) -> pl.Expr:
        lo, hi = f"{name}_lo", f"{name}_hi"
        return pl.struct(value=name, lo=lo, hi=hi, level=pl.lit(0.95), method=pl.lit("wilson")).alias(name)

    flat = [
        name for name in CELL_COLUMNS if not name.startswith("share_") or not name.endswith(("_lo", "_hi"))
    ]
    return cells.select(
        "config_hash", *(share(name) if name in ("share_a", "share_b") else name for name in flat)
    )
