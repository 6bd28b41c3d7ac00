"""Entries as MLflow runs. The client is used directly: the fluent API would add the user, script and commit."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import orjson
import polars as pl

from rundelta.base.errors import RundeltaError, first_line
from rundelta.base.text import counted
from rundelta.trackers.entries import Entry, as_text
from rundelta.trackers.tracker import Held, TrackerError, keyed_metrics, library, on_disk, safe_key, safe_keys

_LONGEST_NAME, _LONGEST_VALUE = 250, 6000
_STATE, _TABLE_ONLY = "rundelta.exported", "rundelta.table_only"
_TABLE = "tables/conditions.json"


class MLflow:
    def __init__(
        self, *, uri: str | None = None, experiment: str = "rundelta", condition_metrics: bool = False
    ) -> None:
        self.condition_metrics = condition_metrics
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        self.mlflow = library("mlflow")
        with _refusals():
            self.client = self.mlflow.MlflowClient(uri)
            known = self.client.get_experiment_by_name(experiment)
            if known and known.lifecycle_stage != "active":
                raise TrackerError(f"the experiment {experiment!r} was deleted: restore it, or name another")
            self.experiment = known.experiment_id if known else self.client.create_experiment(experiment)
            self.runs = {_identity(run.data.tags): _Seen(run) for run in self._earlier()}

    def _earlier(self) -> Iterator[Any]:
        # A few at a time, since each run comes with all its metrics.
        token, ours = None, "tags.`poisson.kind` != ''"
        while True:
            page = self.client.search_runs([self.experiment], ours, max_results=20, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def held(self, kind: str, id: str) -> Held | None:
        if not (seen := self.runs.get((kind, id))):
            return None
        return Held(seen.held.run, None) if self.condition_metrics and seen.table_only else seen.held

    def send(self, entry: Entry, state: str, notes: list[str]) -> str:
        entities = self.mlflow.entities
        keys = safe_keys("param", entry.params, notes)
        params = {keys[key]: _cut(key, as_text(value), notes) for key, value in entry.params.items()}
        tags = {f"poisson.{key}": _cut(key, as_text(value), notes) for key, value in entry.facts.items()}
        tags["mlflow.runName"] = _cut("the name", entry.name, notes, _LONGEST_NAME)
        tags["poisson.kind"] = entry.kind
        # MLflow shows a metric's last step, so a run that has grown must give a later one.
        step = entry.facts.get("episodes", 0)
        values = [(key, value, step) for key, value in keyed_metrics(entry, notes).items()]
        if (table := entry.table) is not None:
            values += _per_condition(table, notes) if self.condition_metrics else ()
            tags[_TABLE_ONLY] = as_text(not self.condition_metrics)
            # What `log_table` writes. That call needs pandas, and doubles the rows when it is repeated.
            tags["mlflow.loggedArtifacts"] = as_text([{"path": _TABLE, "type": "table"}])
            split = orjson.dumps({"columns": table.columns, "data": table.rows()})
            entry = replace(entry, files=entry.files | {_TABLE: split})
        # A fixed time makes a metric that is sent twice the same metric.
        metrics = [entities.Metric(key, value, int(entry.created_at * 1000), at) for key, value, at in values]
        with _refusals(), on_disk(entry) as folder:
            run = self._run_for(entry, params, tags)
            self.client.log_batch(  # the client cuts this into batches of the size that the server takes
                run,
                metrics,
                [entities.Param(*param) for param in params.items()],
                [entities.RunTag(*tag) for tag in tags.items()],
                synchronous=True,
            )
            self.client.log_artifacts(run, str(folder))
            self.client.set_terminated(run)
            self.client.set_tag(run, "rundelta.notes", "; ".join(notes)[:_LONGEST_VALUE], synchronous=True)
            self.client.set_tag(run, _STATE, state, synchronous=True)
        return run

    def _run_for(self, entry: Entry, params: dict[str, str], tags: dict[str, str]) -> str:
        if seen := self.runs.get((entry.kind, entry.id)):
            if seen.params.items() <= params.items():
                return seen.held.run
            self.client.delete_run(seen.held.run)  # it gained conditions, and a param can never change
        return self.client.create_run(self.experiment, int(entry.created_at * 1000), tags).info.run_id


class _Seen:
    def __init__(self, run: Any) -> None:
        self.held, self.params = Held(run.info.run_id, run.data.tags.get(_STATE)), run.data.params
        self.table_only = run.data.tags.get(_TABLE_ONLY) == "true"


def _identity(tags: dict[str, str]) -> tuple[str, str | None]:
    kind = tags["poisson.kind"]
    return kind, tags.get("poisson.run_id" if kind == "run" else "poisson.artifact_id")


def _cut(name: str, text: str, notes: list[str], longest: int = _LONGEST_VALUE) -> str:
    if len(text) <= longest:
        return text
    notes.append(f"{name} is cut to {longest:,} characters, and is whole in the files")
    return text[: longest - 1] + "…"


def _per_condition(table: pl.DataFrame, notes: list[str]) -> Iterator[tuple[str, float, int]]:
    """The format's key has no place for the arm, so the after run's value is the key's second step."""
    rows = table.select("event", "condition_hash", "metric", "arm", "value").drop_nulls("value")
    for event, condition, metric, arm, value in rows.iter_rows():
        yield f"{safe_key(event)}/{condition}/{metric}", value, int(arm == "b")
    if nulls := table.height - rows.height:
        notes.append(f"no metric for {counted(nulls, 'null')}: conditions.parquet says why each is null")


@contextmanager
def _refusals() -> Generator[None]:
    try:
        yield
    except RundeltaError:
        raise
    except Exception as error:  # each of MLflow's stores lets its own library's errors through
        raise TrackerError(
            f"MLflow refused ({first_line(error)}): put that right and export again"
        ) from error
