"""What is sent, whichever the tracker. Everything here is chosen by name, so nothing private goes by default."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from rundelta.artifacts.descriptor import NAME, read_bytes
from rundelta.artifacts.reading import Saved
from rundelta.base.canonical import canonical_json
from rundelta.base.secrets import without_secrets
from rundelta.base.version import TOOL
from rundelta.decide.gate import PASSED
from rundelta.store import events
from rundelta.store.engine import cursor
from rundelta.store.run import Run
from rundelta.trackers.run_metrics import Metrics, run_metrics

# The environment describes a machine, and a sweep's target_id is an import path.
_SETTINGS = {"run_salt", "t_unit", "axis_types", "backend", "retain_traces_for", "schema_version"}
_DECLARED = ("outcomes", "successes", "failures", "steps", "gates")
# Notes and errors quote whatever the run's own code said.
_EVENT_DETAILS = {
    *("run_id", "rollouts", "backend", "cost", "already_stored"),
    *("done", "kept", "errored", "total", "status"),
}
_OVERALL = ("value_a", "value_b", "delta", "relative", "ci_lo", "ci_hi", "p")


@dataclass(frozen=True)
class Entry:
    """One run in the tracker."""

    kind: str  # run, comparison or check
    id: str
    name: str
    created_at: float  # seconds since 1970
    params: dict[str, Any]  # the question
    facts: dict[str, Any]  # the answer, or the state: tags in MLflow, the summary in W&B
    files: dict[str, bytes]
    metrics: Metrics
    table: pl.DataFrame | None = None  # the long table


def of_run(run: Run) -> Entry:
    manifest, conditions = run.manifest, _conditions(run)
    declared = {name: getattr(manifest.declared, name) for name in _DECLARED} if manifest.declared else {}
    parameters = without_secrets(manifest.own.model_dump(mode="json").get("parameters") or {})
    params = {
        **manifest.model_dump(mode="json", include=_SETTINGS),
        **{name: labels for name, labels in declared.items() if labels},
        "threshold": manifest.environment.max_mde_accepted,
        "pair_by": manifest.own.pair_by,
        "censored": manifest.own.censored,
        "measures": manifest.own.measures or None,
        "conditions": len(conditions),
        **{f"axis.{axis}": _distinct(conditions, axis) for axis in manifest.axis_types},
    }
    params = {name: value for name, value in sorted(params.items()) if value is not None}
    params |= {f"parameter.{name}": value for name, value in parameters.items()}
    facts = {
        "tool": "poisson-prove" if manifest.producer is None else manifest.producer.get("tool", TOOL),
        "run_id": run.id,
        "status": manifest.status,
        "episodes": run.count_episodes(),
    }
    whole = {"name": run.name, **facts, "settings": params, "conditions": conditions}
    files = {"run.json": json.dumps(whole, indent=2).encode()}
    if log := "".join(_public_events(run)):
        files[events.NAME] = log.encode()
    return Entry(
        "run", run.id, run.name, manifest.created_at.timestamp(), params, facts, files, run_metrics(run)
    )


def _conditions(run: Run) -> list[dict[str, Any]]:
    with cursor() as connection:
        text = f"SELECT DISTINCT config FROM {run.relation(connection)} WHERE config IS NOT NULL ORDER BY 1"
        return [without_secrets(json.loads(config)) for (config,) in connection.sql(text).fetchall()]


def _distinct(conditions: list[dict[str, Any]], axis: str) -> list[Any]:
    return list({repr(condition.get(axis)): condition.get(axis) for condition in conditions}.values())


def _public_events(run: Run) -> Iterator[str]:
    for _, at, kind, detail in events.read_events(run.folder):
        own = "." in kind  # another tool's kind, whose keys could mean anything
        public = {key: value if key in _EVENT_DETAILS else "withheld" for key, value in detail.items()}
        line = {"schema": events.SCHEMA, "at": at, "kind": kind, "detail": {} if own else public}
        yield json.dumps(line) + "\n"


def of_artifact(saved: Saved, name: str) -> Entry:
    """An artifact holds nothing private, and goes whole. Each file is checked against its digest."""
    descriptor, (before, after) = saved.descriptor, saved.runs
    params = {"before_run_id": before, "after_run_id": after, **descriptor.settings}
    facts = {
        "tool": descriptor.tool,
        "artifact_id": saved.id,
        "verdict": saved.verdict,
        "sentence": saved.sentence,
    }
    if saved.kind == "check":
        facts |= {"passed": saved.verdict == PASSED, "fail_on": descriptor.settings.get("fail_on")}
    files = {file.path: saved.read(file.path) for file in descriptor.files}
    overall: Metrics = {
        (row["event"], "overall", metric): row[metric]
        for row in saved.overall.iter_rows(named=True)
        for metric in _OVERALL
        if row[metric] is not None
    }
    return Entry(
        saved.kind,
        saved.id,
        name,
        descriptor.created_at.timestamp(),
        {name: value for name, value in params.items() if value is not None},
        facts,
        files | {NAME: read_bytes(saved.folder / NAME)},
        overall,
        saved.conditions,
    )


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else canonical_json(value)
