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
    # DuckDB cannot give columns to patterns that match nothing.
    patterns = (
        _in_each_run(catalog, "episodes/part-*.parquet") if any(run.parts for run in catalog.runs) else []
    )
    readable = query(
        "views/episodes",
        parts=read_parts(patterns, allow_empty=True),
        axes=_axes(catalog),
        names=_names(catalog),
    )
    damaged = [
        query(
            "views/damaged_run",
            run_id=literal(key),
            problem=literal(f"{why}; or leave it out: WHERE run_id <> '{key}'"),
        )
        for key, why in catalog.damaged.items()
    ]
    return "UNION ALL BY NAME\n".join([readable, *damaged])


def outcome_counts(catalog: Catalog) -> str:
    return query("views/outcome_counts", episodes=episodes(catalog), axes=_axes(catalog))


def run_events(catalog: Catalog) -> str:
    logs = ", ".join(map(literal, _in_each_run(catalog, "events.jsonl")))
    return query("views/run_events", logs=f"[{logs}]::VARCHAR[]", names=_names(catalog))


def _in_each_run(catalog: Catalog, pattern: str) -> list[str]:
    root = glob.escape(str(catalog.root))
    return [f"{root}/{glob.escape(run.id)}/{pattern}" for run in catalog.runs]


def _names(catalog: Catalog) -> str:
    """`/id\\name` for each run. Not a map, which DuckDB would rebuild for every file that it filters."""
    return literal("".join(f"/{run.id}\\{quote(run.name, safe='')}" for run in catalog.runs))


def _axes(catalog: Catalog) -> str:
    axes = shared_axes(run.manifest.axis_types for run in catalog.runs)
    return axis_columns(axes, column_names(axes, _RESERVED))


VIEWS: dict[str, View] = {view.__name__: view for view in (runs, episodes, outcome_counts, run_events)}
