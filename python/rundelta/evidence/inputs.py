"""Input files: declaring them, choosing among those discovered, and fingerprinting them."""

from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any, Self

from pydantic import model_validator

from rundelta.evidence.errors import EvidenceError, refused_as
from rundelta.evidence.fields import (
    DECLARED,
    STATIC,
    UNKNOWN,
    EvidenceOrigin,
    FormatHint,
    Name,
    Record,
    Reference,
    Uri,
)
from rundelta.evidence.files import Fingerprint, FingerprintError, FingerprintPolicy, Root, fingerprint
from rundelta.evidence.program import Diagnostics, SourceDiagnostic
from rundelta.evidence.records import InputArtifact, Inputs
from rundelta.evidence.selections import byte_limit, checked_batch, split_declaration

_INVALID = "explicit_input_invalid"
_HINTS: dict[str, FormatHint] = {
    ".csv": "csv",
    ".parquet": "parquet",
    ".npy": "numpy",
    ".npz": "numpy",
    ".joblib": "joblib",
}


class InputDeclaration(Record):
    """An input that the user names: a file in the project, or a remote address."""

    name: Name
    reference: Reference | None = None
    uri: Uri | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.reference is None) == (self.uri is None):
            raise EvidenceError(_INVALID, "give either a reference or a uri")
        return self


class InputDiagnostic(SourceDiagnostic):
    """Why an input, or its content, is not known."""

    loader: str | None = None
    name: Name | None = None


class InputResult(Record):
    """Inputs, and what could not be established about them."""

    artifacts: Inputs = ()
    diagnostics: Diagnostics[InputDiagnostic] = ()


def location_field(target: str) -> dict[str, Any]:
    return {"uri" if "://" in target else "reference": target}


def format_hint(location: str) -> FormatHint | None:
    return _HINTS.get(PurePosixPath(location).suffix)


def _location(selection: InputDeclaration | InputArtifact) -> str:
    return selection.reference or selection.uri or ""


def with_content(artifact: InputArtifact, found: Fingerprint, origin: EvidenceOrigin) -> InputArtifact:
    return artifact.model_copy(update={"digest": found.digest, "size": found.size, "content_origin": origin})


def without_content(artifact: InputArtifact) -> InputArtifact:
    return artifact.model_copy(update={"digest": None, "size": None, "content_origin": UNKNOWN})


def _selected(selection: InputDeclaration | InputArtifact) -> InputArtifact:
    if isinstance(selection, InputDeclaration):
        hint = format_hint(_location(selection))
        return InputArtifact(**vars(selection), origin=DECLARED, content_origin=UNKNOWN, format_hint=hint)
    if selection.origin not in (DECLARED, STATIC):
        raise EvidenceError(_INVALID, "an artifact to fingerprint must have a declared or static origin")
    return without_content(selection)


def parse_input_declaration(value: object) -> InputDeclaration:
    """Read `name=data/train.csv` or `name=s3://bucket/train.csv`."""
    name, target = split_declaration(value, _INVALID)
    with refused_as(_INVALID):
        return InputDeclaration(name=name, **location_field(target))


def select_inputs(discovery: InputResult, declarations: Iterable[InputDeclaration] = ()) -> InputResult:
    """Add declarations to what was discovered; one replaces a discovered input at the same location."""
    declared = checked_batch(declarations, (InputDeclaration,), _INVALID)
    taken = set(map(_location, declared))
    with refused_as(_INVALID):
        discovery = InputResult.model_validate(discovery)
        kept = [artifact for artifact in discovery.artifacts if _location(artifact) not in taken]
        return InputResult(artifacts=(*kept, *map(_selected, declared)), diagnostics=discovery.diagnostics)


def read_content(
    root: Root, artifact: InputArtifact, most_bytes: int, origin: EvidenceOrigin
) -> tuple[InputArtifact, str | None]:
    """The artifact with its digest and size; or as it was, with the code for why not."""
    if artifact.reference is None:
        return artifact, "remote_content_unverified" if artifact.uri else "unsupported_input_reference"
    try:
        found = fingerprint(root, artifact.reference, most_bytes)
    except FingerprintError as error:
        return artifact, f"input_{error.why}"
    return with_content(artifact, found, origin), None


def fingerprint_inputs(
    root: Root,
    selections: Iterable[InputDeclaration | InputArtifact],
    *,
    policy: FingerprintPolicy | None = None,
) -> InputResult:
    """Hash files under `root` for a Plan. One that cannot be read stays, with unknown content."""
    most_bytes = byte_limit(policy, _INVALID)
    selected = [
        _selected(one) for one in checked_batch(selections, (InputDeclaration, InputArtifact), _INVALID)
    ]
    read = [read_content(root, artifact, most_bytes, STATIC) for artifact in selected]
    return InputResult(
        artifacts=tuple(artifact for artifact, _ in read),
        diagnostics=tuple(InputDiagnostic(code=code, name=artifact.name) for artifact, code in read if code),
    )


def fingerprint_input(
    root: Root, selection: InputDeclaration | InputArtifact, *, policy: FingerprintPolicy | None = None
) -> InputResult:
    """`fingerprint_inputs` for one file."""
    return fingerprint_inputs(root, (selection,), policy=policy)
