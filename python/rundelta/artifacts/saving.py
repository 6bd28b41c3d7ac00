"""Saving a result, once, whole or not at all."""

import hashlib
import io
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rundelta.artifacts import document
from rundelta.artifacts.descriptor import FORMAT, LONG_TABLE, NAME, OWN, Descriptor, RunState, folder_of
from rundelta.artifacts.identity import Sides, artifact_id, identify, inputs_of, sides_of, written_parts
from rundelta.artifacts.long_table import long_table_parquet
from rundelta.artifacts.reading import TABLES, Saved, is_artifact
from rundelta.base.durable import write_file
from rundelta.base.errors import StoreError
from rundelta.base.settings import Settings
from rundelta.base.threads import side_by_side
from rundelta.base.version import TOOL, __version__
from rundelta.report.content import Fresh
from rundelta.store import buckets
from rundelta.store.descriptor import SHARED, register_writer, staging_folder, timestamp
from rundelta.store.run import Run

_MEDIA_TYPES = {
    "json": "application/json",
    "parquet": "application/vnd.apache.parquet",
    "svg": "image/svg+xml",
}
_File = dict[str, str]  # what the descriptor says of one


class NotSavedError(StoreError, OSError):
    """The store cannot be written to. The message is the format's note."""


class Request:
    """These settings, for these runs as they now are. Several requests can lead to one artifact.

    An artifact's id takes a scan of the episodes to work out, so the store keeps a note of where each request led.
    """

    def __init__(self, root: Path, sides: Sides, settings: Settings, *, full: bool) -> None:
        runs = [run for side in sides for run in side]
        for run in runs:
            run.require_whole()
        inputs = inputs_of(sides) | {"written": list(map(written_parts, runs))}
        self.id = artifact_id("request", TOOL, __version__, inputs, settings.asked() | {"full": full})
        self._note = root / SHARED / "rundelta-requests" / self.id
        self._kinds = folder_of(root, OWN + settings.kind), folder_of(root, settings.kind)

    def answer(self) -> Saved | None:
        """Found without opening a part."""
        buckets.refresh(self._note)
        try:
            name = self._note.read_text(encoding="ascii")
        except (OSError, ValueError):
            return None
        for kind in self._kinds if name.isalnum() else ():
            buckets.refresh(kind / name)
        return next(
            (Saved(kind / name).require_files() for kind in self._kinds if is_artifact(kind, name)), None
        )

    def note(self, answer: Saved) -> None:
        with suppress(OSError):  # the note only saves time
            write_file(self._note, answer.id)
            buckets.share(self._note)


def save(analysis: Fresh, root: Path, *, full: bool = True, details: bool = True) -> Saved:
    """Save a result of stored runs, unless it is saved already.

    Without `full`, or if it is large, only its tables are saved. Without `details`, such a result also leaves its
    labelled lines to be made on request, as they read episodes and take longer than all the rest.
    """
    request = Request(root, sides_of(analysis), analysis.settings, full=full)
    if saved := request.answer():
        return saved
    keys = identify(analysis, full=full)
    folder = folder_of(root, keys["kind"]) / keys["id"]
    try:
        buckets.refresh(folder)
        if not folder.exists():
            _write_artifact(analysis, root, folder, keys, details)
    except OSError as error:
        raise NotSavedError(f"the {analysis.kind} was not saved: {error.strerror or error}") from error
    request.note(saved := Saved(folder).require_files())
    return saved


def stored_runs(analysis: Fresh) -> list[Run]:
    """Refuses a result of files."""
    return [run for side in sides_of(analysis) for run in side]


def _write_artifact(analysis: Fresh, root: Path, folder: Path, keys: dict[str, Any], details: bool) -> None:
    full = not keys["settings"].get("tables_only")
    register_writer(root)
    try:
        with buckets.entering(folder, staging_folder(root)) as stage:
            files = _write_whole(analysis, stage, keys) if full else [*_write_tables(analysis, stage)]
            lines = _full_details(analysis) if full else analysis.saved_details if details else []
            (stage / NAME).write_bytes(_describe(analysis, keys | {"files": files}, lines).to_json())
    except FileExistsError:
        if not folder.exists():  # otherwise another process has just saved the same result
            raise


def _write_whole(analysis: Fresh, stage: Path, keys: dict[str, Any]) -> list[_File]:
    kind, result = (
        analysis.kind,
        document.to_json(analysis),
    )  # computes every table, so that the threads only read
    long_table, tables = side_by_side(
        lambda: long_table_parquet(analysis.cells, keys["id"]), lambda: [*_write_tables(analysis, stage)]
    )
    return [
        _write(stage, f"{kind}.json", result, role="result", schema=document.SCHEMAS[kind]),
        _write(stage, LONG_TABLE, long_table, role="table", schema="poisson.table/1"),
        *tables,
        *(() if keys["kind"] == f"{OWN}check" else _write_charts(analysis, stage)),
    ]


def _write_tables(analysis: Fresh, stage: Path) -> Iterator[_File]:
    for table in TABLES:
        getattr(analysis, table).write_parquet(buffer := io.BytesIO())
        yield _write(stage, f"{table}.parquet", buffer.getvalue(), role="table", schema=f"{TOOL}.{table}/1")


def _write_charts(analysis: Fresh, stage: Path) -> Iterator[_File]:
    from rundelta.report.charts import charts_of
    from rundelta.report.charts.model import SCHEMA

    for chart in charts_of(analysis):
        data = f"{chart.path}.json"
        yield _write(stage, f"{chart.path}.svg", chart.svg.encode(), role="chart", data=data)
        yield _write(stage, data, chart.to_json().encode(), role="table", schema=SCHEMA)


def _write(stage: Path, path: str, content: bytes, **keys: str) -> _File:
    (stage / path).parent.mkdir(parents=True, exist_ok=True)
    (stage / path).write_bytes(content)
    media_type = _MEDIA_TYPES[path.rpartition(".")[2]]
    return {"path": path, "media_type": media_type, "sha256": hashlib.sha256(content).hexdigest(), **keys}


def _full_details(analysis: Fresh) -> list[tuple[str, str]]:
    from rundelta.artifacts.full_text import further_details

    return [*analysis.saved_details, *further_details(analysis)]


def _describe(analysis: Fresh, keys: dict[str, Any], detail: list[tuple[str, str]]) -> Descriptor:
    summary = {"verdict": analysis.verdict, "sentence": analysis.sentence, "detail": detail}
    outline = {
        "names": analysis.names,
        "read": [_state(run) for run in analysis.stored_runs],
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
    return RunState(
        status=manifest.status, parts=len(written_parts(run)), resumes=len(manifest.environment.resumes)
    )
