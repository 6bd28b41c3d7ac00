"""The columns of a saved result's tables, and SQL that gives them whichever tool or version saved it."""

import glob
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import polars as pl

from rundelta.decide.frames import CELL_COLUMNS, COVERAGE_COLUMNS, RESERVED, VALUE_COLUMNS
from rundelta.store.axes import axis_columns, column_names
from rundelta.store.engine import identifier, literal, query
from rundelta.store.manifest import AxisType

_SQL_TYPES = {
    pl.String: "VARCHAR",
    pl.Boolean: "BOOLEAN",
    pl.Int64: "BIGINT",
    pl.Float64: "DOUBLE",
    pl.List(pl.String): "VARCHAR[]",
}
_TYPES = {
    **dict.fromkeys(("event", "config_hash", "axis", "value", "label", "filter", "cause"), "VARCHAR"),
    **dict.fromkeys(("conditions", "rows_a", "rows_b", "no_outcome_a", "no_outcome_b"), "BIGINT"),
    "comparable": "BOOLEAN",
    **{name: _SQL_TYPES[kind] for name, kind in (CELL_COLUMNS | VALUE_COLUMNS).items()},
}  # any other is a DOUBLE
_POOLED = (
    *("verdict", "counted", "delta", "ci_lo", "ci_hi", "p"),
    *("rate_a", "rate_b", "events_a", "n_a", "events_b", "n_b"),
    *("value_unit", "value_a", "value_b", "relative", "relative_lo", "relative_hi"),
)

# Each table's columns but the axes, which follow `config_hash`.
COLUMNS = {
    "cells": ("event", "config_hash", *[*CELL_COLUMNS][:-1], *VALUE_COLUMNS, "config"),
    "overall": ("event", *_POOLED, "sample_p", "sample_lo", "sample_hi", "run_sd"),
    "slices": ("event", "axis", "value", "conditions", *_POOLED, "label", "filter"),
    "coverage": ("config_hash", *COVERAGE_COLUMNS, "config"),
}
# What Prove's results and those of version 0.1 lack, besides `value_unit`. They are all of rates.
_DERIVED = {
    "value_a": "rate_a",
    "value_b": "rate_b",
    "relative": "delta / nullif(rate_a, 0)",
    "label": "axis || ' is ' || coalesce(value, 'null')",
    "filter": "NULL::VARCHAR",
    **dict.fromkeys(("relative_lo", "relative_hi", "run_sd"), "NULL::DOUBLE"),
}


def select_list(name: str, axis_types: Mapping[str, AxisType], implied_unit: str | None = None) -> str:
    """A table's columns. With `implied_unit`, from rows that have rates and no values."""
    axes = axis_columns(axis_types, column_names(axis_types, RESERVED))
    derived = _DERIVED | {"value_unit": literal(implied_unit)} if implied_unit else {}
    return "".join(
        f"{derived.get(column, identifier(column))} AS {identifier(column)}, {axes * (column == 'config_hash')}"
        for column in COLUMNS[name]
    ).rstrip(", ")


def json_rows(name: str, results: str) -> str:
    """SQL for a table of the JSON results in a relation of `filename` and `content`, with their `artifact_id`."""
    types = {column: _TYPES.get(column, "DOUBLE") for column in COLUMNS[name]}
    if name != "cells":
        return query(
            "views/saved/json_rows", key=name, shape=literal(json.dumps({name: [types]})), results=results
        )
    share = _struct(dict.fromkeys(("value", "lo", "hi"), "DOUBLE"))
    cell = {
        key: kind for key, kind in types.items() if not key.endswith(("_a_lo", "_a_hi", "_b_lo", "_b_hi"))
    }
    event = {"event": cell.pop("event"), "cells": _struct(cell | {"share_a": share, "share_b": share}) + "[]"}
    shape = {"by_event": f"MAP(VARCHAR, {_struct(event)})"}
    return query("views/saved/json_cells", shape=literal(json.dumps(shape)), results=results)


def _struct(types: Mapping[str, str]) -> str:
    return f"STRUCT({', '.join(f'{name} {kind}' for name, kind in types.items())})"


def file_list(files: Iterable[Path]) -> str:
    """A SQL list of exactly these files. DuckDB refuses an empty list, and finds no file in an empty name."""
    return "[" + (", ".join(literal(glob.escape(str(file))) for file in files) or "''") + "]"
