"""The records inside a Plan or a Run, with the rules that tie their fields together."""

from typing import Annotated, Literal, Self

from pydantic import field_validator, model_validator

from rundelta.evidence import fields
from rundelta.evidence.errors import EvidenceError
from rundelta.evidence.fields import (
    DECLARED,
    OMITTED,
    UNKNOWN,
    Digest,
    EvidenceOrigin,
    Name,
    Observed,
    Record,
    Reference,
    Size,
    Unique,
)
from rundelta.evidence.values import FiniteValue

MAX_RECORDS, MAX_CONTROLS = 256, 128


class SourceIdentity(Record):
    """The script or notebook, and optionally the one capability in it, that an experiment runs."""

    kind: Literal["python", "notebook"]
    reference: Reference
    digest: Digest
    executable_digest: Digest | None = None
    module: fields.Module | None = None
    capability_id: fields.Capability | None = None


class InputArtifact(Record):
    """A data file. `origin` says how it was chosen, and `content_origin` how its bytes are known."""

    name: Name
    reference: Reference | None = None
    digest: Digest | None = None
    size: Size | None = None
    origin: EvidenceOrigin
    content_origin: EvidenceOrigin | None = OMITTED
    format_hint: fields.FormatHint | None = OMITTED
    uri: fields.Uri | None = OMITTED

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_content = self.digest is not None or self.size is not None
        if self.uri is not None and self.reference is not None:
            raise EvidenceError("experiment_input_reference_conflict")
        if has_content and self.origin is UNKNOWN:
            raise EvidenceError("experiment_unknown_content_has_value")
        if self.content_origin is not None and has_content == (self.content_origin is UNKNOWN):
            raise EvidenceError("experiment_input_content_origin_value")
        return self


class Parameter(Record):
    """A named setting. Its origin tells a known null from an unknown value."""

    name: Name
    value: FiniteValue
    origin: EvidenceOrigin

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.origin is UNKNOWN and self.value is not None:
            raise EvidenceError("experiment_unknown_has_value")
        return self


class RandomnessControl(Parameter):
    """A seed given to a provider of randomness. It does not show that a run is deterministic."""

    provider: Name


Inputs = Annotated[tuple[InputArtifact, ...], Unique(MAX_RECORDS)]
Parameters = Annotated[tuple[Parameter, ...], Unique(MAX_RECORDS)]
Randomness = Annotated[tuple[RandomnessControl, ...], Unique(MAX_CONTROLS, ("provider", "name"))]


class EnvironmentValue(Record):
    """One fact about the interpreter or the machine."""

    value: fields.Description | None
    origin: EvidenceOrigin

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.value is None) != (self.origin is UNKNOWN):
            raise EvidenceError("experiment_environment_origin_value")
        return self


class PackageEvidence(Record):
    """A distribution, under its normalised name, and its version."""

    name: fields.PackageName
    version: Name | None
    origin: EvidenceOrigin

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.version is None) != (self.origin is UNKNOWN):
            raise EvidenceError("experiment_package_origin_version")
        return self


class EnvironmentEvidence(Record):
    """The interpreter, the machine, chosen packages and lock files. What is absent was not recorded."""

    python_implementation: EnvironmentValue | None = None
    python_version: EnvironmentValue | None = None
    platform: EnvironmentValue | None = None
    architecture: EnvironmentValue | None = OMITTED
    packages: Annotated[tuple[PackageEvidence, ...], Unique(4096)] = ()
    artifacts: Annotated[tuple[InputArtifact, ...], Unique(64)] = ()

    def recorded_values(self) -> dict[str, EnvironmentValue]:
        """The facts about the interpreter and the machine that are present, by field name."""
        return {name: value for name, value in vars(self).items() if type(value) is EnvironmentValue}


class ExecutionIntent(Record):
    """How the source is meant to be run."""

    kind: Name
    policy_digest: Digest | None = None
    controls: Annotated[tuple[Parameter, ...], Unique(MAX_CONTROLS)] = ()

    @field_validator("controls")
    @classmethod
    def _check(cls, controls: tuple[Parameter, ...]) -> tuple[Parameter, ...]:
        if any(control.origin is not DECLARED for control in controls):
            raise EvidenceError("experiment_execution_control_not_declared")
        return controls


class Metric(Record):
    """An observed result."""

    name: Name
    value: FiniteValue
    unit: fields.Unit | None = None
    origin: Observed

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.unit is not None and type(self.value) not in (int, float):
            raise EvidenceError("experiment_metric_unit_requires_numeric_scalar")
        return self


class OutputArtifact(Record):
    """The bytes of a file as they were observed, whichever statement wrote them."""

    name: Name
    reference: Reference | None = OMITTED
    digest: Digest
    size: Size | None = None
    media_type: Name | None = None
    origin: Observed


Outputs = Annotated[tuple[OutputArtifact, ...], Unique(MAX_RECORDS)]


class RunDiagnostic(Record):
    """Why a run did not succeed, as a stable code."""

    code: fields.Code
    origin: Observed


class RunTiming(Record):
    """When a run happened, in UTC. The duration may come from another clock than the two times."""

    started_at: fields.Time | None = None
    ended_at: fields.Time | None = None
    duration_seconds: fields.Seconds | None = None
    origin: Observed

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.started_at is None and self.ended_at is None and self.duration_seconds is None:
            raise EvidenceError("experiment_timing_empty")
        if self.started_at and self.ended_at and self.ended_at < self.started_at:
            raise EvidenceError("experiment_timing_reversed")
        return self
