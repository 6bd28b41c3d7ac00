"""A result's cells as a bundle. A direction belongs to a column, so each event gets columns of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from rundelta.artifacts.identity import sides_of
from rundelta.artifacts.reading import Saved
from rundelta.base.errors import InputError, listing
from rundelta.bundles import publish_frame
from rundelta.evidence.documents import plan_digest, run_digest
from rundelta.report.content import Fresh
from rundelta.store.axes import column_names
from rundelta.store.evidence import read_attempts
from rundelta.store.run import Run
from rundelta.summaries.events import Event

_DIRECTIONS = {"failure": "minimize", "success": "maximize"}


def publish(result: Fresh | Saved, path: Path, artifact: str | None) -> Path:
    """Add a generation to the bundle root at `path`."""
    if unknown := [event.name for event in result.events if event.kind is None]:
        raise InputError(
            f"a bundle needs to know whether {listing(unknown)} is good or bad: compare with success= or failures="
        )
    directions = {
        f"{event.name}.{score}": _DIRECTIONS[str(event.kind)]
        for event in result.events
        for score in _scores(event)
    }
    measures = {
        f"{event.name}.{column}": cells[column]
        for event in result.events
        for cells in [result.cells.filter(event=event.name)]
        for column in (*_scores(event), *_noted(event))
    }
    conditions = result.cells.filter(event=result.events[0].name)
    axes = column_names(result.axes, ["config_hash", *measures])
    settings = {name: conditions[result.axes[axis]] for axis, name in axes.items()}
    frame = pl.DataFrame({"config_hash": conditions["config_hash"], **settings, **measures})
    evidence = {run.id: _evidence(run) for run in result.stored_runs}
    provenance = {
        "artifact_id": artifact,
        "verdict": result.verdict,
        "sentence": result.sentence,
        "runs": [
            {"run_id": run, "run_name": name, "evidence": evidence.get(run)}
            for ids, name in zip(_run_ids(result), result.names, strict=True)
            for run in ids
        ],
    }
    return publish_frame(frame, path, observables=directions, config=list(settings), provenance=provenance)


def _scores(event: Event) -> tuple[str, ...]:
    return ("value_a", "value_b", "delta") if event.unit == "number" else ("share_a", "share_b", "delta")


def _noted(event: Event) -> tuple[str, ...]:
    counts = () if event.unit == "number" else ("events_a", "events_b")
    return "verdict", "counted", "n_a", "n_b", *counts, "ci_lo", "ci_hi", "p", "q", "mde"


def _run_ids(result: Fresh | Saved) -> Sequence[Sequence[str | None]]:
    if isinstance(result, Saved):
        return result.sides
    return [[run.id for run in side] for side in sides_of(result)] if result.stored_runs else [[None], [None]]


def _evidence(run: Run) -> list[dict[str, Any]]:
    return [
        {"plan": plan_digest(attempt.plan), "run": attempt.run and run_digest(attempt.run)}
        for attempt in read_attempts(run.folder)
    ]
