"""Saving a result, once, whole or not at all."""

import hashlib
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from rundelta.artifacts import document
from rundelta.artifacts.descriptor import FORMAT, LONG_TABLE, NAME, Descriptor, RunState, folder_of
from rundelta.artifacts.details import full_details
from rundelta.artifacts.identity import identify
from rundelta.artifacts.long_table import long_table_parquet
from rundelta.artifacts.reading import TABLES, Saved
from rundelta.artifacts.requests import Request
from rundelta.base.durable import staged_folder
from rundelta.base.errors import InputError, StoreError
from rundelta.base.threads import side_by_side
from rundelta.base.version import TOOL, __version__
from rundelta.report.content import Fresh
from rundelta.store.descriptor import register_writer, staging_folder, timestamp
from rundelta.store.run import Run

_MEDIA_TYPES = {
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
    "svg": "image/svg+xml",
}
_File = dict[str, str]  # what the descriptor says of one


class NotSavedError(StoreError, OSError):
    """The store cannot be written to. The message is the format's note."""


def save(analysis: Fresh, root: Path, *, full: bool = True) -> Saved:
    """Save a result of stored runs, unless it is saved already.

    Without `full` it has no charts, layered report or fragility, and another id.
    """
    runs = stored_runs(analysis)
    request = Request(root, runs, analysis.settings, full=full)
    if saved := request.answer():
        return saved
    keys = identify(analysis, runs, full=full)
    folder = folder_of(root, keys["kind"]) / keys["id"]
    try:
        if not folder.exists():
            _write_artifact(analysis, root, folder, keys, full)
    except OSError as error:
        raise NotSavedError(f"the {keys['kind']} was not saved: {error.strerror or error}") from error
    request.note(saved := Saved(folder).require_files())
    return saved


def stored_runs(analysis: Fresh) -> list[Run]:
    if not (runs := analysis.stored_runs):
        raise InputError(
            "only a result of stored runs can be saved: add both with rundelta import or Store.add, and compare those"
        )
    return runs


def _write_artifact(analysis: Fresh, root: Path, folder: Path, keys: dict[str, Any], full: bool) -> None:
    register_writer(root)
    try:
        with staged_folder(folder, staging=staging_folder(root)) as stage:
            files = _write_files(analysis, stage, folder.name, full)
            (stage / NAME).write_bytes(_describe(analysis, keys | {"files": files}, full).to_json())
    except FileExistsError:
        if not folder.exists():  # otherwise another process has just saved the same result
            raise


def _write_files(analysis: Fresh, stage: Path, name: str, full: bool) -> list[_File]:
    kind = analysis.settings.kind
    pieces = document.json_pieces(analysis, full)  # computes every table, so that the two threads only read
    charts = _write_charts(analysis, stage) if full and kind == "comparison" else ()
    result, others = side_by_side(
        lambda: _write(stage, f"{kind}.json", pieces, role="result", schema=document.SCHEMAS[kind]),
        lambda: [*_write_tables(analysis, stage, name), *charts],
    )
    return [result, *others]


def _write_tables(analysis: Fresh, stage: Path, name: str) -> Iterator[_File]:
    long_table = long_table_parquet(analysis.cells, name)
    yield _write(stage, LONG_TABLE, [long_table], role="table", schema="poisson.table/1")
    for table in *TABLES, "findings":
        getattr(analysis, table).write_parquet(buffer := io.BytesIO())
        yield _write(stage, f"{table}.parquet", [buffer.getvalue()], role="table", schema=f"{TOOL}.{table}/1")


def _write_charts(analysis: Fresh, stage: Path) -> Iterator[_File]:
    from rundelta.report.charts import charts_of
    from rundelta.report.charts.model import SCHEMA

    for chart in charts_of(analysis):
        data = f"{chart.path}.json"
        yield _write(stage, f"{chart.path}.svg", [chart.svg.encode()], role="chart", data=data)
        yield _write(stage, data, [chart.to_json().encode()], role="table", schema=SCHEMA)


def _write(stage: Path, path: str, pieces: Iterable[bytes], **keys: str) -> _File:
    """Piece by piece, as a large grid's result takes hundreds of megabytes."""
    (stage / path).parent.mkdir(parents=True, exist_ok=True)
    sha256 = hashlib.sha256()
    with (stage / path).open("wb") as file:
        for piece in pieces:
            sha256.update(piece)
            file.write(piece)
    media_type = _MEDIA_TYPES[path.rpartition(".")[2]]
    return {"path": path, "media_type": media_type, "sha256": sha256.hexdigest(), **keys}


def _describe(analysis: Fresh, keys: dict[str, Any], full: bool) -> Descriptor:
    runs, detail = stored_runs(analysis), full_details(analysis) if full else analysis.saved_details
    summary = {"verdict": analysis.verdict, "sentence": analysis.sentence, "detail": detail}
    outline = {
        "names": analysis.names,
        "read": [_state(run) for run in runs],
        "events": [(event.name, event.kind) for event in analysis.events],
        "about": {
            event.name: {"unit": event.unit, "labels": event.labels, "column": event.column}
            for event in analysis.events
        },
        "axis_types": analysis.study.axis_types,
        "threshold": analysis.threshold,
        "comparison_verdict": analysis.comparison_verdict,
        "asked": analysis.settings.asked(),
    }
    writer = {"format": FORMAT, "tool": TOOL, "tool_version": __version__, "created_at": timestamp()}
    return Descriptor.model_validate(writer | keys | {"summary": summary, "rundelta": outline})


def _state(run: Run) -> RunState:
    manifest = run.manifest
    return RunState(status=manifest.status, parts=len(run.parts), resumes=len(manifest.environment.resumes))
