"""An export: what to send, and what is there already."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rundelta.artifacts.descriptor import LONG_TABLE, kind_of
from rundelta.artifacts.identity import inputs_of
from rundelta.artifacts.reading import Saved, artifact_folders, find_folder
from rundelta.base.canonical import canonical_json, digest
from rundelta.base.errors import InputError, StoreError, listing
from rundelta.base.progress import progress
from rundelta.store.catalog import Catalog
from rundelta.store.run import Run
from rundelta.trackers import entries
from rundelta.trackers.to_mlflow import MLflow
from rundelta.trackers.to_wandb import WandB
from rundelta.trackers.tracker import Tracker

MOST_ROWS = 100_000
_EDITION = 3  # of what a run sends: one that went under another is sent again
COLUMNS = dict.fromkeys(("kind", "id", "name", "status", "tracker_run", "notes", "problem"), pl.String)
_TRACKERS: dict[str, Callable[..., Tracker]] = {"mlflow": MLflow, "wandb": WandB}


class _Subject(NamedTuple):
    kind: str
    id: str
    name: str
    state: str  # changes when there is something new to send
    entry: Callable[[], entries.Entry]


def export(
    root: Path,
    tracker: str,
    *,
    runs: Sequence[str | Run] | None = None,
    artifacts: Sequence[str] | None = None,
    most_rows: int = MOST_ROWS,
    **destination: Any,
) -> pl.DataFrame:
    """Send the runs and saved results named, or all, to `mlflow` or `wandb`. Returns a row for each.

    The destination is `uri` and `experiment` for MLflow; `project`, `entity`, `offline` and `directory` for W&B.
    What was sent before is skipped. A long table of more than `most_rows` goes only as a file. With
    `condition_metrics`, MLflow also gets each of its values as a metric.
    """
    if tracker not in _TRACKERS:
        raise InputError(f"there is no tracker {tracker!r}: use {listing(_TRACKERS)}")
    known = inspect.signature(_TRACKERS[tracker]).parameters
    for option in destination.keys() - known.keys():
        raise InputError(f"{tracker} has no option {option!r}: use {listing(known)}")
    if not isinstance(most_rows, int) or most_rows < 0:
        raise InputError(f"most_rows must be a whole number from 0, not {most_rows!r}")
    subjects, rows = list(_subjects(Catalog.read(root), runs, artifacts)), []
    target = _TRACKERS[tracker](**destination)
    with progress("exporting", len(subjects)) as update:
        for subject in subjects:
            head = {"kind": subject.kind, "id": subject.id, "name": subject.name}
            rows.append(head | _send(target, subject, most_rows))
            update(len(rows))
    return pl.DataFrame(rows, COLUMNS)


def _subjects(
    catalog: Catalog, runs: Sequence[str | Run] | None, artifacts: Sequence[str] | None
) -> Iterator[_Subject]:
    everything = runs is None and artifacts is None
    chosen = catalog.runs if everything else map(catalog.find, _several(runs))
    for run in {run.id: run for run in chosen}.values():
        state = digest(canonical_json([_EDITION, run.name, inputs_of([[run]])], escape=True))[:16]
        yield _Subject("run", run.id, run.name, state, partial(entries.of_run, run))
    for run_id, why in catalog.damaged.items() if everything else ():
        yield _damaged("run", run_id, why)
    named = dict.fromkeys(find_folder(catalog.root, name) for name in _several(artifacts))
    for folder in artifact_folders(catalog.root) if everything else named:
        try:
            saved = Saved(folder)
        except StoreError as error:
            yield _damaged(kind_of(folder), folder.name, str(error))
            continue
        name = " to ".join(saved.names_in(catalog))
        yield _Subject(saved.kind, saved.id, name, saved.id, partial(entries.of_artifact, saved, name))


def _several(named: Any) -> Sequence[Any]:
    return [named] if isinstance(named, str | Run) else named or ()


def _damaged(kind: str, id: str, why: str) -> _Subject:
    def refuse() -> entries.Entry:
        raise StoreError(why)

    return _Subject(kind, id, id, "damaged", refuse)


def _send(target: Tracker, subject: _Subject, most_rows: int) -> dict[str, str | None]:
    # An entry sent without its table notes the limit, so that a higher one sends it again.
    held, in_part = target.held(subject.kind, subject.id), f"{subject.state} up to {most_rows} rows"
    if held and held.state in (subject.state, in_part):
        return {"status": "up to date", "tracker_run": held.run}
    try:
        entry, state, notes = subject.entry(), subject.state, []
    except StoreError as error:
        return {"status": "refused", "problem": str(error)}
    if entry.table is not None and entry.table.height > most_rows:
        file = LONG_TABLE if LONG_TABLE in entry.files else "cells.parquet"
        notes.append(f"the long table has {entry.table.height:,} rows, and goes only as {file}")
        entry, state = replace(entry, table=None), in_part
    run = target.send(entry, state, notes)
    return {
        "status": "updated" if held else "exported",
        "tracker_run": run,
        "notes": "; ".join(notes) or None,
    }
