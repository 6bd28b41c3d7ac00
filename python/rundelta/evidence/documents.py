"""Plans and Runs: reading them, their canonical bytes and digests, and the binding between them."""

from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, TypeAdapter, ValidationError, model_validator

from rundelta.base.canonical import canonical_json, digest
from rundelta.evidence import records
from rundelta.evidence.bounds import MAX_DOCUMENT_BYTES, admitted, within_size
from rundelta.evidence.errors import EvidenceError, first_refusal
from rundelta.evidence.fields import DECLARED, RUNTIME, STATIC, Digest, EvidenceOrigin, Record, Unique

Status = Literal["success", "failed", "cancelled"]


class ExperimentPlan(Record):
    """What is meant to run: declared, static and unknown evidence, and nothing observed."""

    schema_version: Literal["apizr.experiment-plan/v1"] = "apizr.experiment-plan/v1"
    subject: records.SourceIdentity
    execution: records.ExecutionIntent
    inputs: records.Inputs = ()
    parameters: records.Parameters = ()
    randomness: records.Randomness = ()
    environment: records.EnvironmentEvidence | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if RUNTIME in _origins(self.inputs, self.parameters + self.randomness, self.environment):
            raise EvidenceError("experiment_plan_contains_runtime_observation")
        return self


class ExperimentRun(Record):
    """What was observed while one Plan ran: runtime and unknown evidence only."""

    schema_version: Literal["apizr.experiment-run/v1"] = "apizr.experiment-run/v1"
    plan_digest: Digest
    subject: records.SourceIdentity
    status: Status
    observed_inputs: records.Inputs = ()
    effective_parameters: records.Parameters = ()
    randomness: records.Randomness = ()
    environment: records.EnvironmentEvidence | None = None
    metrics: Annotated[tuple[records.Metric, ...], Unique(records.MAX_RECORDS)] = ()
    outputs: records.Outputs = ()
    timing: records.RunTiming | None = None
    diagnostics: Annotated[tuple[records.RunDiagnostic, ...], Unique(32, ("code",))] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        origins = _origins(
            self.observed_inputs, self.effective_parameters + self.randomness, self.environment
        )
        if DECLARED in origins or STATIC in origins:
            raise EvidenceError("experiment_run_contains_unobserved_evidence")
        if self.status == "success" and self.diagnostics:
            raise EvidenceError("experiment_success_has_failure_diagnostics")
        return self


Document = ExperimentPlan | ExperimentRun
_D = TypeVar("_D", ExperimentPlan, ExperimentRun)

_origin, _content_origin = attrgetter("origin"), attrgetter("content_origin")


def _origins(
    files: tuple[records.InputArtifact, ...],
    others: Iterable[Record],
    environment: records.EnvironmentEvidence | None,
) -> set[EvidenceOrigin | None]:
    if environment:
        files += environment.artifacts
        others = (*others, *environment.packages, *environment.recorded_values().values())
    return {*map(_origin, others), *map(_origin, files), *map(_content_origin, files)}


def _read(model: type[_D], data: bytes) -> _D:
    try:
        document = model.model_validate_json(admitted(data))
    except ValidationError as error:
        raise first_refusal(error) from None
    if "schema_version" not in document.model_fields_set:
        raise EvidenceError("missing", "a stored document must name its format", ("schema_version",))
    return document


def read_plan(data: bytes) -> ExperimentPlan:
    """Validate JSON as a Plan. Nothing that it refers to is opened or run."""
    return _read(ExperimentPlan, data)


def read_run(data: bytes) -> ExperimentRun:
    """Validate JSON as a Run. Nothing that it refers to is opened or run."""
    return _read(ExperimentRun, data)


@cache
def _either() -> TypeAdapter[Document]:
    return TypeAdapter(Annotated[Document, Field(discriminator="schema_version")])


def load_document(path: str | PathLike[str]) -> Document:
    """Read a file as a Plan or a Run, whichever it says that it is."""
    with Path(path).open("rb") as file:
        data = admitted(file.read(MAX_DOCUMENT_BYTES + 1))
    try:
        return _either().validate_json(data)
    except ValidationError as error:
        refusal = first_refusal(error, skip=1)  # the first step is the union's tag
    if refusal.code.startswith("union_tag"):
        reason = "expected apizr.experiment-plan/v1 or apizr.experiment-run/v1"
        raise EvidenceError("experiment_format_unsupported", reason, ("schema_version",))
    raise refusal


def _checked(model: type[_D], document: _D) -> _D:
    """Validate again, since `model_construct` and `model_copy` do not."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        raise first_refusal(error) from None


def _spell(document: Document) -> bytes:
    return within_size((canonical_json(document.model_dump(mode="json")) + "\n").encode())


def plan_bytes(plan: ExperimentPlan) -> bytes:
    """The canonical JSON of a Plan, which is validated again first."""
    return _spell(_checked(ExperimentPlan, plan))


def run_bytes(run: ExperimentRun) -> bytes:
    """The canonical JSON of a Run, which is validated again first."""
    return _spell(_checked(ExperimentRun, run))


def document_bytes(document: Document) -> bytes:
    """The canonical JSON of a Plan or a Run."""
    return plan_bytes(document) if isinstance(document, ExperimentPlan) else run_bytes(document)


def plan_digest(plan: ExperimentPlan) -> str:
    """The SHA-256 of a Plan's canonical bytes."""
    return digest(plan_bytes(plan))


def run_digest(run: ExperimentRun) -> str:
    """The SHA-256 of a Run's canonical bytes."""
    return digest(run_bytes(run))


def validate_run_binding(run: ExperimentRun, plan: ExperimentPlan) -> None:
    """Refuse a Run that does not name exactly this Plan and its source.

    A binding shows that the two agree. It does not show who made them, or that anything ran.
    """
    run, plan = _checked(ExperimentRun, run), _checked(ExperimentPlan, plan)
    if run.plan_digest != digest(_spell(plan)):
        raise EvidenceError("experiment_plan_digest_mismatch")
    if run.subject.capability_id != plan.subject.capability_id:
        raise EvidenceError("experiment_capability_mismatch")
    if run.subject != plan.subject:
        raise EvidenceError("experiment_source_mismatch")


def json_schema(kind: Literal["plan", "run"]) -> dict[str, Any]:
    """The JSON Schema (Draft 2020-12) of a document. It covers structure, not the rules across fields."""
    return {"plan": ExperimentPlan, "run": ExperimentRun}[kind].model_json_schema()
