"""A batch as one bundle: a row per job, with each event's overall change in columns of its own."""

import json
from pathlib import Path
from typing import Any

import polars as pl

from rundelta.artifacts.reading import Saved, artifact_folders
from rundelta.base.errors import InputError
from rundelta.base.settings import Settings
from rundelta.bundles import publish_frame

_RUNS = ["before_id", "before_name", "after_id", "after_name"]
_NOTED = (
    "verdict",
    "ci_lo",
    "ci_hi",
    "p",
    "n_a",
    "events_a",
    "n_b",
    "events_b",
    "value_a",
    "value_b",
    "relative",
)


def publish_jobs(root: Path, jobs: pl.DataFrame, path: Path, settings: Settings) -> Path:
    """Add a generation to the bundle root at `path`. A job without a result keeps its row, with null scores."""
    folders = {folder.name: folder for folder in artifact_folders(root)}
    results = {name: Saved(folders[name]) for name in jobs["artifact_id"].drop_nulls()}
    if not results:
        cause = next(iter(jobs["problem"]), "there is nothing to compare")
        raise InputError(f"nothing was published in {path}, as no job has a result: {cause}")
    directions = _directions(list(results.values()))
    measures = pl.DataFrame(
        [{"artifact_id": name} | _measures(saved, directions) for name, saved in results.items()],
        infer_schema_length=None,
    )
    # A problem can name a path of this machine, and a status would differ between a first run and a rerun.
    frame = jobs.drop("problem", "status").join(measures, "artifact_id", "left", maintain_order="left")
    asked = json.loads(json.dumps(settings.asked()))  # a bundle takes lists, and no tuples
    provenance = {"settings": asked, "jobs_without_result": jobs["problem"].count()}
    return publish_frame(frame, path, observables=directions, config=_RUNS, provenance=provenance)


def _directions(results: list[Saved]) -> dict[str, str]:
    """A score needs a direction. An event without one kind throughout is scored by the size of its change."""
    kinds: dict[str, str | None] = {}
    for name, kind in ((event.name, event.kind) for saved in results for event in saved.events):
        kinds[name] = kind if kinds.get(name, kind) == kind else None
    return {
        f"{name}.{'delta' if kind else 'abs_delta'}": "maximize" if kind == "success" else "minimize"
        for name, kind in kinds.items()
    }


def _measures(saved: Saved, directions: dict[str, str]) -> dict[str, Any]:
    measures = {}
    for row in saved.overall.iter_rows(named=True):
        measures |= {f"{row['event']}.{column}": row[column] for column in ("delta", *_NOTED)}
        if (size := f"{row['event']}.abs_delta") in directions:
            measures[size] = row["delta"] and abs(row["delta"])
    return measures
