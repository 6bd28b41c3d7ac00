"""A store's records as DuckDB views."""

import glob
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

import orjson

from rundelta.base.errors import RundeltaError
from rundelta.store.axes import column_names
from rundelta.store.catalog import Catalog
from rundelta.store.engine import identifier, literal, query
from rundelta.store.kept import find_kept, json_pointer
from rundelta.store.manifest import Kept
from rundelta.store.parts import read_parts
from rundelta.store.run import Run, fetch
from rundelta.store.user_columns import RUN_ID, UserColumns

View = Callable[[Catalog], str]
_RUNS_A_SCAN = 500  # each file's run is looked up among those of its scan, one after another
_RUN_COLUMNS = (
    *("run_id", "name", "status", "created_at", "target_id", "backend", "t_unit", "run_salt"),
    *("axes", "successes", "failures", "problem"),
)


def runs(catalog: Catalog) -> str:
    damaged = [
        {"run_id": key, "name": key, "status": "damaged", "problem": why}
        for key, why in catalog.unreadable.items()
    ]
    keys = sorted({key for run in catalog.runs for key in run.manifest.own.tags})
    names = column_names(keys, _RUN_COLUMNS, "tag_")
    tags = "".join(f", tags ->> {json_pointer(key)} AS {identifier(names[key])}" for key in keys)
    described = orjson.dumps([*map(_describe, catalog.runs), *damaged]).decode()
    return query("views/runs", runs=literal(described), tags=tags)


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
        "tags": manifest.own.tags,
    }


def episodes(catalog: Catalog, *, kept: bool = True) -> str:
    """Without `kept` it has no kept columns, which for some runs only a pass over their `meta` can name."""
    fetch(catalog.runs)
    whole = [run for run in catalog.runs if not run.faults]
    scans = [whole[at : at + _RUNS_A_SCAN] for at in range(0, len(whole) or 1, _RUNS_A_SCAN)]
    found = {run_id: columns for runs in scans for run_id, columns in _kept(runs).items()} if kept else {}
    columns = UserColumns(catalog.runs, found)
    readable = [_scan(runs, columns) for runs in scans]
    problems = {key: (key, why) for key, why in catalog.damaged.items()}
    problems |= {run.id: (run.name, run.faults[0]) for run in catalog.runs if run.faults}
    damaged = [
        query(
            "views/damaged_run",
            run_id=literal(key),
            run_name=literal(name),
            problem=literal(f"{why}; or leave it out: WHERE run_id <> {literal(key)}"),
        )
        for key, (name, why) in problems.items()
    ]
    return "UNION ALL BY NAME\n".join([*readable, *damaged])


def _kept(runs: list[Run]) -> dict[str, dict[str, Kept]]:
    """By run id. Those that do not state theirs are read together; a damaged one fails in the query itself."""
    found = {run.id: stated for run in runs if (stated := run.manifest.own.kept) is not None}
    silent = [run for run in runs if run.id not in found and run.parts]
    try:
        return found | (find_kept(_parts(silent)) if silent else {})
    except RundeltaError:
        half = len(silent) // 2
        return found | (_kept(silent[:half]) | _kept(silent[half:]) if half else {})


def _parts(runs: list[Run], added: Mapping[str, str] | None = None) -> str:
    # DuckDB refuses a pattern that matches nothing.
    return read_parts(_in_each([run for run in runs if run.parts], "episodes/part-*.parquet"), added)


def _scan(runs: list[Run], columns: UserColumns) -> str:
    kept, added = columns.kept(runs)
    return query(
        "views/episodes",
        parts=_parts(runs, added),
        run_name=_name_of(RUN_ID, runs),
        axes=columns.axes,
        stored=columns.stored(runs),
        kept=kept,
    )


def outcome_counts(catalog: Catalog) -> str:
    axes = UserColumns(catalog.runs, {}).axes
    return query("views/outcome_counts", episodes=episodes(catalog, kept=False), axes=axes)


def run_events(catalog: Catalog) -> str:
    fetch(catalog.runs, episodes=False)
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


VIEWS: dict[str, View] = {view.__name__: view for view in (runs, episodes, outcome_counts, run_events)}
