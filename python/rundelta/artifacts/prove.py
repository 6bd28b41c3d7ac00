"""Results that hold only the format's own files, as Prove's do: our tables, out of their JSON."""

import glob
import json
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import polars as pl
from duckdb import DuckDBPyConnection

from rundelta.artifacts.descriptor import Outline, damaged
from rundelta.base.errors import InputError
from rundelta.base.settings import DEFAULT_THRESHOLD
from rundelta.decide.frames import CELL_COLUMNS, COVERAGE_COLUMNS, RESERVED
from rundelta.measures.rate import Shares
from rundelta.store.axes import axis_columns, column_names
from rundelta.store.descriptor import require_format
from rundelta.store.engine import cursor, identifier, literal, query
from rundelta.store.manifest import AxisType

_SQL_TYPES = {
    pl.String: "VARCHAR",
    pl.Boolean: "BOOLEAN",
    pl.Int64: "BIGINT",
    pl.Float64: "DOUBLE",
    pl.List(pl.String): "VARCHAR[]",
}
_SHARE_BOUNDS = ("_a_lo", "_a_hi", "_b_lo", "_b_hi")
_CELL = {name: _SQL_TYPES[kind] for name, kind in CELL_COLUMNS.items()}
_POOLED = {
    name: _CELL[name]
    for names in (("verdict", "counted", "delta", "ci_lo", "ci_hi", "p", "rate_a", "rate_b"), Shares._fields)
    for name in names
}
_COVERAGE = dict.fromkeys(COVERAGE_COLUMNS, "BIGINT") | {"comparable": "BOOLEAN", "cause": "VARCHAR"}

# Each table's columns but the axes, which follow `config_hash`.
COLUMNS = {
    "cells": {"event": "VARCHAR", "config_hash": "VARCHAR", **_CELL},
    "overall": {
        "event": "VARCHAR",
        **_POOLED,
        "sample_p": "DOUBLE",
        "sample_lo": "DOUBLE",
        "sample_hi": "DOUBLE",
    },
    "slices": {"event": "VARCHAR", "axis": "VARCHAR", "value": "VARCHAR", "conditions": "BIGINT", **_POOLED},
    "coverage": {"config_hash": "VARCHAR", **_COVERAGE, "config": "VARCHAR"},
}


def outline(path: Path, schema: str, runs: tuple[str, str]) -> Outline:
    """Prove saves neither the runs' names nor the axes' types: ids stand in, and the values tell."""
    with _reading(path) as connection:
        (result,) = connection.sql(query("views/saved/json_outline", files=file_list([path]))).fetchall()
    found, verdict, threshold, events, configs, covered = result
    require_format(found, schema, path)
    try:
        return Outline(
            names=runs,
            events=events,
            axis_types=_axis_types(list(map(orjson.loads, dict.fromkeys(chain(*configs, covered))))),
            threshold=threshold or DEFAULT_THRESHOLD,
            comparison_verdict=verdict,
        )
    except (TypeError, AttributeError, ValueError):
        raise damaged(path, "it does not have the shape of the format's result") from None


def _axis_types(configs: list[dict[str, Any]]) -> dict[str, AxisType]:
    axes = dict.fromkeys(axis for config in configs for axis in config)
    numeric = {axis for axis in axes if all(type(config.get(axis)) in (int, float) for config in configs)}
    return {axis: "continuous" if axis in numeric else "categorical" for axis in axes}


def table(name: str, path: Path, axis_types: Mapping[str, AxisType]) -> pl.DataFrame:
    """One result's table, with the columns that a fresh result has."""
    with _reading(path) as connection:
        return connection.sql(f"SELECT {select_list(name, axis_types)} FROM ({rows(name, [path])})").pl()


@contextmanager
def _reading(path: Path) -> Generator[DuckDBPyConnection]:
    try:
        with cursor() as connection:
            yield connection
    except InputError as error:
        raise damaged(path, error) from None


def select_list(name: str, axis_types: Mapping[str, AxisType]) -> str:
    axes = axis_columns(axis_types, column_names(axis_types, RESERVED))
    return "".join(
        f"{identifier(column)}, {axes if column == 'config_hash' else ''}" for column in COLUMNS[name]
    ).rstrip(", ")


def rows(name: str, results: Sequence[Path]) -> str:
    """SQL for a table of these JSON results: `artifact_id` and the table's `COLUMNS`, in any order."""
    files = file_list(results) if results else "''"  # DuckDB refuses an empty list
    if name != "cells":
        shape = {name: [COLUMNS[name]]}
        return query("views/saved/json_rows", key=name, shape=literal(json.dumps(shape)), files=files)
    share = _struct(dict.fromkeys(("value", "lo", "hi"), "DOUBLE"))
    cell = {key: kind for key, kind in COLUMNS[name].items() if not key.endswith(_SHARE_BOUNDS)}
    event = {"event": cell.pop("event"), "cells": _struct(cell | {"share_a": share, "share_b": share}) + "[]"}
    shape = {"by_event": f"MAP(VARCHAR, {_struct(event)})"}
    return query("views/saved/json_cells", shape=literal(json.dumps(shape)), files=files)


def _struct(types: Mapping[str, str]) -> str:
    return f"STRUCT({', '.join(f'{name} {kind}' for name, kind in types.items())})"


def file_list(files: Iterable[Path]) -> str:
    """A SQL list of exactly these files."""
    return "[" + ", ".join(literal(glob.escape(str(file))) for file in files) + "]"
