"""Saving a result, once, whole or not at all."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rundelta.artifacts.descriptor import FORMAT, LONG_TABLE, NAME, Descriptor, RunState, folder_of
from rundelta.artifacts.identity import as_asked, identify, request_id
from rundelta.artifacts.reading import TABLES, Saved, is_artifact
from rundelta.base.canonical import digest
from rundelta.base.durable import staged_folder, write_file
from rundelta.base.errors import InputError, StoreError
from rundelta.base.version import TOOL, __version__
from rundelta.comparison import document
from rundelta.comparison.analysis import Analysis
from rundelta.comparison.long_table import long_table_parquet
from rundelta.comparison.prose.full import full_details
from rundelta.comparison.settings import Settings
from rundelta.store.descriptor import SHARED, register_writer, staging_folder, timestamp
from rundelta.store.run import Run

_MEDIA_TYPES = {
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
    "svg": "image/svg+xml",
}
_Content = tuple[str, bytes, dict[str, str]]  # a path, its bytes, and what the descriptor says of it


class NotSavedError(StoreError, OSError):
    """The store cannot be written to. The message is the format's note."""


def save(analysis: Analysis, root: Path, *, full: bool = True) -> Saved:
    """Save a result of stored runs, unless it is saved already.

    Without `full` it has no charts, layered report or fragility, and another id.
    """
    runs = stored_runs(analysis)
    if saved := find_saved(runs, analysis.settings, root, full=full):
        return saved
    keys = identify(analysis, runs, full=full)
    folder = folder_of(root, keys["kind"]) / keys["id"]
    try:
        if not folder.exists():
            _write_artifact(analysis, root, folder, keys, full)
    except OSError as error:
        raise NotSavedError(f"the {keys['kind']} was not saved: {error.strerror or error}") from error
    saved = Saved(folder).require_files()
    with suppress(OSError):  # the shortcut only saves time
        write_file(_shortcut(runs, analysis.settings, root, full), saved.id)
    return saved


def find_saved(runs: Sequence[Run], settings: Settings, root: Path, *, full: bool = True) -> Saved | None:
    """The artifact that these settings gave for these runs as they now are, found without opening a part."""
    try:
        name = _shortcut(runs, settings, root, full).read_text(encoding="ascii")
    except (OSError, ValueError):
        return None
    folder = folder_of(root, "check" if settings.fail_on else "comparison") / name
    return Saved(folder).require_files() if is_artifact(folder.parent, name) else None


def stored_runs(analysis: Analysis) -> list[Run]:
    runs = [run for run in analysis.study.runs if isinstance(run, Run)]
    if len(runs) != 2:
        raise InputError(
            "only a result of stored runs can be saved: add both with rundelta import or Store.add, and compare those"
        )
    return runs


def _shortcut(runs: Sequence[Run], settings: Settings, root: Path, full: bool) -> Path:
    """Holds the id that a request led to, which takes a scan of the episodes to work out."""
    return root / SHARED / "rundelta-requests" / request_id(runs, settings, full=full)


def _write_artifact(analysis: Analysis, root: Path, folder: Path, keys: dict[str, Any], full: bool) -> None:
    register_writer(root)
    try:
        with staged_folder(folder, staging=staging_folder(root)) as stage:
            files = [_write(stage, *content) for content in _contents(analysis, folder.name, full)]
            (stage / NAME).write_bytes(_describe(analysis, keys | {"files": files}, full).to_json())
    except FileExistsError:
        if not folder.exists():  # otherwise another process has just saved the same result
            raise


def _contents(analysis: Analysis, name: str, full: bool) -> Iterator[_Content]:
    kind = document.kind_of(analysis)
    result = document.to_json(analysis, full=full)
    yield f"{kind}.json", result, {"role": "result", "schema": document.SCHEMAS[kind]}
    yield LONG_TABLE, long_table_parquet(analysis.cells, name), {"role": "table", "schema": "poisson.table/1"}
    for table in TABLES:
        getattr(analysis, table).write_parquet(buffer := io.BytesIO())
        yield f"{table}.parquet", buffer.getvalue(), {"role": "table", "schema": f"{TOOL}.{table}/1"}
    if full and kind == "comparison":
        yield from _charts(analysis)


def _charts(analysis: Analysis) -> Iterator[_Content]:
    from rundelta.render.charts import charts_of
    from rundelta.render.charts.model import SCHEMA

    for chart in charts_of(analysis):
        yield f"{chart.path}.svg", chart.svg.encode(), {"role": "chart", "data": f"{chart.path}.json"}
        yield f"{chart.path}.json", chart.to_json().encode(), {"role": "table", "schema": SCHEMA}


def _write(stage: Path, path: str, data: bytes, keys: dict[str, str]) -> dict[str, str]:
    (stage / path).parent.mkdir(parents=True, exist_ok=True)
    (stage / path).write_bytes(data)
    return {"path": path, "media_type": _MEDIA_TYPES[path.rpartition(".")[2]], "sha256": digest(data), **keys}


def _describe(analysis: Analysis, keys: dict[str, Any], full: bool) -> Descriptor:
    runs, detail = stored_runs(analysis), full_details(analysis) if full else analysis.details
    summary = {"verdict": analysis.verdict, "sentence": analysis.sentence, "detail": detail}
    outline = {
        "names": analysis.names,
        "read": [_state(run) for run in runs],
        "events": analysis.events,
        "axis_types": analysis.study.axis_types,
        "threshold": analysis.threshold,
        "comparison_verdict": analysis.comparison_verdict,
        "asked": as_asked(analysis.settings),
    }
    writer = {"format": FORMAT, "tool": TOOL, "tool_version": __version__, "created_at": timestamp()}
    return Descriptor.model_validate(writer | keys | {"summary": summary, "rundelta": outline})


def _state(run: Run) -> RunState:
    manifest = run.manifest
    return RunState(status=manifest.status, parts=len(run.parts), resumes=len(manifest.environment.resumes))
