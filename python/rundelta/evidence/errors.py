"""Refusals: the format's stable codes, each with what to do about it."""

from collections.abc import Generator
from contextlib import contextmanager

from pydantic import ValidationError

from rundelta.base.errors import InputError
from rundelta.base.text import printable

REASONS = {
    "experiment_artifact_limit": "a document holds at most 4 MiB; keep large values in output files",
    "experiment_capability_mismatch": "the Run and the Plan name different capabilities",
    "experiment_duplicate_identity": "two records have the same name; rename or drop one",
    "experiment_environment_origin_value": "the value must be null exactly when the origin is unknown",
    "experiment_execution_control_not_declared": "a control must have the origin declared",
    "experiment_input_content_origin_value": "content has a digest or size exactly when its origin is known",
    "experiment_input_reference_conflict": "give a reference or a uri, not both",
    "experiment_metric_unit_requires_numeric_scalar": "only a number can have a unit",
    "experiment_module_invalid": "a module is up to 128 characters of dotted identifiers, none a keyword",
    "experiment_package_name_invalid": "use ASCII letters and digits, with any of ._- between them",
    "experiment_package_origin_version": "the version must be null exactly when the origin is unknown",
    "experiment_plan_contains_runtime_observation": "a Plan cannot hold runtime evidence; put it in the Run",
    "experiment_plan_digest_mismatch": "the Run is bound to another Plan; use the one with its plan_digest",
    "experiment_reference_not_project_relative": "use a relative path with no \\, :, leading ~, . or .. part",
    "experiment_run_contains_unobserved_evidence": "a Run holds only runtime and unknown evidence",
    "experiment_source_mismatch": "the Run and the Plan name different sources",
    "experiment_success_has_failure_diagnostics": "a successful Run cannot have diagnostics",
    "experiment_text_control_character": "remove the control characters",
    "experiment_timing_empty": "give a start, an end or a duration, or leave the timing out",
    "experiment_timing_range": "the time must fall in the years 1 to 9999 in UTC",
    "experiment_timing_reversed": "the end is before the start",
    "experiment_unknown_content_has_value": "an unknown input cannot have a digest or size",
    "experiment_unknown_has_value": "the value must be null when the origin is unknown",
    "experiment_uri_unsupported": "use https, s3 or gs with a lowercase host and no port, user or query",
    "experiment_value_complexity": "a value has at most 16 levels, 4,096 nodes and 1,024 entries a container",
    "experiment_value_integer_range": "an integer must fit in 64 signed bits",
    "experiment_value_non_finite": "NaN and infinity are not JSON; use null",
    "experiment_value_size": "a value holds at most 64 KiB; keep it in an output file",
    "experiment_value_text": "text must be UTF-8, with at most 8,192 characters in a string and 256 in a key",
    "experiment_value_type": "use plain None, bool, int, float, str, list, tuple or dict with str keys",
}

Location = tuple[str | int, ...]


class EvidenceError(InputError):
    """Evidence that the format refuses: `code` says why, and `location` is the path to the field."""

    def __init__(self, code: str, reason: str | None = None, location: Location = ()) -> None:
        self.code, self.reason, self.location = code, reason or REASONS[code], location
        super().__init__(self.code, self.reason, location)

    def __str__(self) -> str:
        path = "".join(f"[{key}]" if isinstance(key, int) else f".{key[:64]}" for key in self.location)
        field = f" at {path.removeprefix('.')}" if path else ""
        return printable(f"{self.code}{field}: {self.reason}")


def first_refusal(error: ValidationError, *, code: str | None = None, skip: int = 0) -> EvidenceError:
    """Pydantic's first complaint as one line, without the first `skip` steps of its location."""
    first = error.errors(include_url=False, include_input=False)[0]
    cause = first.get("ctx", {}).get("error")
    if not isinstance(cause, EvidenceError):
        cause = EvidenceError(first["type"], REASONS.get(first["type"], first["msg"][:200]))
    return EvidenceError(code or cause.code, cause.reason, first["loc"][skip:])


@contextmanager
def refused_as(code: str | None = None) -> Generator[None]:
    """Turn a record's validation failure into an EvidenceError, under `code` or else its own."""
    try:
        yield
    except ValidationError as error:
        raise first_refusal(error, code=code) from None
