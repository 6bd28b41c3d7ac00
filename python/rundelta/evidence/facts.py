"""A document as flat rows, for tables, queries and comparison."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from rundelta.base.canonical import canonical_json
from rundelta.evidence.documents import Document, ExperimentPlan, ExperimentRun
from rundelta.evidence.fields import DECLARED, RUNTIME, STATIC, UNKNOWN
from rundelta.evidence.modules import COMMIT, MODULES
from rundelta.evidence.records import (
    EnvironmentEvidence,
    InputArtifact,
    Metric,
    Parameter,
    RandomnessControl,
    SourceIdentity,
)
from rundelta.evidence.settings import safe
from rundelta.evidence.subjects import UNKNOWN_SOURCE

CONDITIONS = ("source", "input", "parameter", "seed", "package", "environment", "lock", "execution")
RESULTS = ("status", "metric", "output", "diagnostic")


class Fact(NamedTuple):
    """One thing that a document records.

    `value` is None if unknown; a digest for a file; canonical JSON for a parameter, seed, control or
    metric; and plain text otherwise. `note` is a file's location or a metric's unit.
    """

    kind: str
    name: str
    value: str | None
    origin: str
    note: str | None = None


def list_facts(document: Document) -> list[Fact]:
    """What a Plan or a Run records, one row a fact."""
    facts = [*_source(document.subject)]
    if isinstance(document, ExperimentPlan):
        facts += [*_files("input", document.inputs), *_values("parameter", document.parameters)]
    else:
        facts += [
            *_files("input", document.observed_inputs),
            *_values("parameter", document.effective_parameters),
        ]
    facts += _values("seed", document.randomness)
    if document.environment:
        facts += _environment(document.environment)
    facts += _execution(document) if isinstance(document, ExperimentPlan) else _results(document)
    return [fact._replace(origin=str(fact.origin)) for fact in facts]


def _present(kind: str, fields: dict[str, Any], origin: str) -> Iterator[Fact]:
    return (Fact(kind, name, str(value), origin) for name, value in fields.items() if value is not None)


def _source(subject: SourceIdentity) -> Iterable[Fact]:
    if subject == UNKNOWN_SOURCE:
        return [Fact("source", "digest", None, UNKNOWN)]
    return _present("source", subject.model_dump(exclude={"kind"}), STATIC)


def _files(kind: str, files: Iterable[InputArtifact]) -> Iterator[Fact]:
    for file in files:
        origin = (file.content_origin or file.origin) if file.digest else UNKNOWN
        yield Fact(kind, file.name, file.digest, origin, file.reference or file.uri)


def _values(kind: str, records: Iterable[Parameter | Metric], prefix: str = "") -> Iterator[Fact]:
    for record in records:
        provider = f"{record.provider}:" if isinstance(record, RandomnessControl) else ""
        # Another tool, or an earlier release, may have stored a secret.
        shown = record.value if kind == "metric" else safe(record.name, record.value)
        value = None if record.origin is UNKNOWN else canonical_json(shown)
        unit = record.unit if isinstance(record, Metric) else None
        yield Fact(kind, prefix + provider + record.name, value, record.origin, unit)


def _environment(environment: EnvironmentEvidence) -> Iterator[Fact]:
    for package in environment.packages:
        yield Fact("package", package.name, package.version, package.origin)
    for name, recorded in environment.recorded_values().items():
        yield Fact("environment", name, recorded.value, recorded.origin)
    yield from _files("lock", environment.artifacts)


def _execution(plan: ExperimentPlan) -> Iterator[Fact]:
    yield from _present("execution", plan.execution.model_dump(exclude={"controls"}), DECLARED)
    for control in plan.execution.controls:
        if control.name == COMMIT:
            yield Fact("source", COMMIT, str(control.value), STATIC)
        elif control.name == MODULES and isinstance(control.value, dict):
            yield from _present(
                "source", {f"module {name}": one for name, one in control.value.items()}, STATIC
            )
        else:
            yield from _values("execution", [control], "control:")


def _results(run: ExperimentRun) -> Iterator[Fact]:
    yield Fact("status", "status", run.status, RUNTIME)
    yield from _values("metric", run.metrics)
    yield from (Fact("output", file.name, file.digest, RUNTIME, file.reference) for file in run.outputs)
    yield from (Fact("diagnostic", one.code, one.code, RUNTIME) for one in run.diagnostics)
    if run.timing:
        yield from _present("timing", run.timing.model_dump(mode="json", exclude={"origin"}), RUNTIME)
