"""The ways to slice a grid."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.summaries.groups import Groups

SCHEMA = {"axis": pl.String, "value": pl.String, "conditions": pl.Int64}


class Slices(NamedTuple):
    groups: Groups
    table: pl.DataFrame  # a row per group


def slices_of(axes: Mapping[str, pl.Series]) -> Slices:
    """A slice is a value shared by more than one condition, and fewer than all."""
    groups, tables = [], []
    for axis, column in axes.items():
        values = column.unique().sort()
        if 1 < len(values) < len(column):
            numbered = values.to_frame("value").with_row_index("group")
            joined = column.to_frame("value").join(numbered, "value", nulls_equal=True, maintain_order="left")
            every = Groups(np.arange(len(column)), joined["group"].to_numpy().astype(np.int64), len(values))
            groups.append(every.chosen(shared := every.sizes > 1))
            text = _as_text(values.filter(shared))
            tables.append(pl.DataFrame({"axis": axis, "value": text, "conditions": groups[-1].sizes}, SCHEMA))
    return Slices(Groups.joined(groups), pl.concat([pl.DataFrame(schema=SCHEMA), *tables]))


def _as_text(values: pl.Series) -> pl.Series:
    return values if values.dtype == pl.String else values.cast(pl.String).str.strip_suffix(".0")
