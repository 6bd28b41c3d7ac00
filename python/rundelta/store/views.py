"""A store's records as DuckDB views."""

import glob
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import orjson

from rundelta.store.axes import axis_columns, column_names, shared_axes
from rundelta.store.catalog import Catalog
from rundelta.store.engine import literal, query, read_parts
from rundelta.store.run import Run
from rundelta.store.schema import EPISODES

View = Callable[[Catalog], str]
_RUNS_A_SCAN = 500  # each file's run is looked up among those of its scan, one after another
_RESERVED = ("run_name", "episodes", "_part", *EPISODES.names)


def runs(catalog: Catalog) -> str:
    damaged = [
        {"run_id": key, "name": key, "status": "damaged", "problem": why}
        for key, why in catalog.damaged.items()
    ]
    return query("views/runs", runs=literal(orjson.dumps([*map(_describe, catalog.runs), *damaged]).decode()))


def _describe(run: Run) -> dict[str, Any]:
    manifest, declared = run.manifest, run.manifest.declared
    return {
        "run_id": run.id,
        "name": run.name,
        "status": manifest.status,
        "created_at": manifest.created_at,
        "target_id": manifest.target_id,
        "backend": manifest.backend,
        "t_unit": manifest.t_unit,
        "run_salt": manifest.run_salt,
        "axes": list(manifest.axis_types),
        "successes": declared.successes if declared else [],
        "failures": declared.failures if declared else [],
    }


def episodes(catalog: Catalog) -> str:
    runs, axes = catalog.runs, _axes(catalog)
    readable = [_scan(runs[at : at + _RUNS_A_SCAN], axes) for at in range(0, len(runs) or 1, _RUNS_A_SCAN)]
    damaged = [
        query(
            "views/damaged_run",
            run_id=literal(key),
            problem=literal(f"{why}; or leave it out: WHERE run_id <> {literal(key)}"),
        )
        for key, why in catalog.damaged.items()
    ]
    return "UNION ALL BY NAME\n".join([*readable, *damaged])


def _scan(runs: list[Run], axes: str) -> str:
    # DuckDB cannot give columns to patterns that match nothing.
    patterns = _in_each(runs, "episodes/part-*.parquet") if any(run.parts for run in runs) else []
    parts, run_name = read_parts(patterns, allow_empty=True), _name_of("parse_path(_part)[-3]", runs)
    return query("views/episodes", parts=parts, axes=axes, run_name=run_name)


def outcome_counts(catalog: Catalog) -> str:
    return query("views/outcome_counts", episodes=episodes(catalog), axes=_axes(catalog))


def run_events(catalog: Catalog) -> str:
    logs = ", ".join(map(literal, _in_each(catalog.runs, "events.jsonl")))
    run_name = _name_of("parse_path(filename)[-2]", catalog.runs)
    return query("views/run_events", logs=f"[{logs}]::VARCHAR[]", run_name=run_name)


def _in_each(runs: list[Run], pattern: str) -> list[str]:
    return [glob.escape(f"{run.root}/{run.id}/") + pattern for run in runs]


def _name_of(run_id: str, runs: list[Run]) -> str:
    """SQL that looks a name up in one text of `/id\\name` for each run.

    DuckDB plans a filter on it anew for every file, which takes far longer with a map or the macro split_part.
    """
    names = literal("".join(f"/{run.id}\\{quote(run.name, safe='')}" for run in runs))
    return f"url_decode(string_split(string_split({names}, '/' || {run_id} || '\\')[2], '/')[1])"


def _axes(catalog: Catalog) -> str:
    axes = shared_axes(run.manifest.axis_types for run in catalog.runs)
    return axis_columns(axes, column_names(axes, _RESERVED))


VIEWS: dict[str, View] = {view.__name__: view for view in (runs, episodes, outcome_counts, run_events)}
