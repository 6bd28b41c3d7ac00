"""A frame of counts, with its axes turned into conditions."""

from collections.abc import Callable
from typing import Any

import polars as pl

from rundelta.base.column_names import Names, listed
from rundelta.base.errors import InputError, listing
from rundelta.readers.cells import text
from rundelta.readers.conditions import Conditions
from rundelta.readers.files import open_frame, reading
from rundelta.store.manifest import AxisType


def with_conditions(
    source: Any, axes: Names, wanted: Callable[[list[str]], list[str]]
) -> tuple[pl.DataFrame, dict[str, AxisType]]:
    """`config_hash`, `config` and the wanted columns. By default every other column is an axis."""
    with reading("the counts"):
        table = open_frame(source, "the counts", 2**30)
        kept = wanted(table.names)
        batches = list(table.read(list(range(len(table.names)))))
    if not sum(map(len, batches)):
        raise InputError("the counts have no rows: give one for each condition and event")
    frame = pl.concat(batches)
    frame.columns = table.names
    names = [name for name in table.names if name not in kept] if axes is None else listed(axes)
    if unknown := [name for name in names if name not in table.names]:
        raise InputError(
            f"the counts have no column {listing(unknown)}: use one of {listing(table.names, 20)}"
        )

    conditions = Conditions(names, {})
    numbers = conditions.number(frame, whole=True)
    counts = frame[kept].with_columns(event=text(frame["event"]))
    return conditions.table[numbers].hstack(counts), conditions.axis_types
