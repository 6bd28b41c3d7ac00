"""Which rows of a table are episodes, and of which run."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from rundelta.ingest.cells import Batch, Coded, Mask, text
from rundelta.ingest.columns import Columns, listed
from rundelta.ingest.labels import tidy


def rows_with(batch: Batch, name: str, value: Any) -> Mask:
    coded = Coded.of(batch.frame[name])
    return coded.where({own for own in coded.values if own is not None and tidy(own) == tidy(value)})


def by_run(batch: Batch, run_column: str | None) -> Iterator[tuple[str | None, Batch]]:
    if run_column is None:
        yield None, batch
        return
    coded = Coded.of(batch.frame[run_column])
    batch.forbid(coded.where({None}), run_column, "so the row is in no run: fill it in")
    for name in dict.fromkeys(coded.values):
        yield name, batch.keep(coded.where({name}))


def without_filler(batch: Batch, columns: Columns) -> Batch:
    """Leave out empty rows, and the headers that joining files end to end repeats."""
    outcome = batch.frame[columns.outcome_column]
    suspect = outcome.is_null()
    if outcome.dtype == pl.String:
        suspect |= outcome.str.strip_chars().is_in(["", outcome.name])
    elif outcome.dtype.is_float():
        suspect |= outcome.is_nan()
    if not suspect.any():
        return batch
    cells = [text(column) for column in batch.frame.filter(suspect)]
    empty = np.all([cell.is_null().to_numpy() for cell in cells], axis=0)
    named = [text(batch.frame[name].filter(suspect)).eq_missing(name).to_numpy() for name in columns.named]
    filler = np.zeros(len(batch), np.bool_)
    filler[suspect.to_numpy()] = empty | np.all(named, axis=0)
    return batch.keep(~filler)


def chosen(batch: Batch, columns: Columns) -> Batch:
    for name, value in columns.choose.items():
        batch = batch.keep(rows_with(batch, name, value)) if len(batch) else batch
    return batch


def picks(columns: Columns) -> list[str]:
    return [str(name) for name in listed(columns.pick)]
