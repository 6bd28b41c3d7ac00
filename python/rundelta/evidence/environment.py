"""The interpreter, chosen packages and lock files. Nothing is imported, and no variable is read."""

import platform
import re
import sys
from collections.abc import Iterable
from importlib import metadata
from itertools import islice
from typing import Annotated, Any

from pydantic import Field

from rundelta.base.version import TOOL, __version__
from rundelta.evidence.errors import EvidenceError, refused_as
from rundelta.evidence.fields import (
    RUNTIME,
    STATIC,
    UNKNOWN,
    Description,
    EvidenceOrigin,
    Name,
    PackageName,
    Record,
    Reference,
    accepts,
)
from rundelta.evidence.files import FingerprintPolicy, Root, list_folder
from rundelta.evidence.inputs import read_content
from rundelta.evidence.program import Diagnostic, Diagnostics
from rundelta.evidence.records import EnvironmentEvidence, EnvironmentValue, InputArtifact, PackageEvidence
from rundelta.evidence.selections import byte_limit

MAX_DISTRIBUTIONS, MAX_LOCK_FILES, MAX_ENTRIES, MAX_LOCK_BYTES = 64, 32, 4096, 16 * 2**20

_INVALID = "environment_selection_invalid"
_LOCK_FILE = re.compile(r"(uv|poetry)\.lock|requirements.*\.(txt|lock)|(environment|conda)\.ya?ml", re.DOTALL)


class EnvironmentDiagnostic(Diagnostic):
    """Why a value, package or lock file is not known."""

    name: Name | None = None


class EnvironmentResult(Record):
    """An environment, and what could not be established about it."""

    evidence: EnvironmentEvidence
    diagnostics: Diagnostics[EnvironmentDiagnostic] = ()


class _Selection(Record):
    distributions: Annotated[tuple[PackageName, ...], Field(max_length=MAX_DISTRIBUTIONS)]


def discover_environment_specs(root: Root, *, policy: FingerprintPolicy | None = None) -> EnvironmentResult:
    """Hash the lock and requirements files directly in `root`, as static evidence for a Plan."""
    doubts: list[EnvironmentDiagnostic] = []
    artifacts = _lock_files(root, _most_bytes(policy), STATIC, doubts)
    return EnvironmentResult(evidence=EnvironmentEvidence(artifacts=artifacts), diagnostics=tuple(doubts))


def capture_runtime_environment(
    *, distributions: Iterable[str] = (), root: Root | None = None, policy: FingerprintPolicy | None = None
) -> EnvironmentResult:
    """Observe Python, the platform, rundelta, `distributions` and `root`'s lock files, for a Run."""
    names, most_bytes = _selected(distributions), _most_bytes(policy)
    doubts: list[EnvironmentDiagnostic] = []
    observed = {
        "python_implementation": sys.implementation.name,
        "python_version": platform.python_version(),
        "platform": sys.platform,
        "architecture": platform.machine(),
    }
    values: dict[str, Any] = {name: _value(name, value, doubts) for name, value in observed.items()}
    evidence = EnvironmentEvidence(
        **values,
        packages=tuple(_package(name, doubts) for name in names | {TOOL}),
        artifacts=() if root is None else _lock_files(root, most_bytes, RUNTIME, doubts),
    )
    return EnvironmentResult(evidence=evidence, diagnostics=tuple(doubts))


def _most_bytes(policy: FingerprintPolicy | None) -> int:
    return MAX_LOCK_BYTES if policy is None else byte_limit(policy, _INVALID)


def _selected(distributions: Iterable[str]) -> set[str]:
    if isinstance(distributions, str):
        raise EvidenceError(_INVALID, "give a list of distribution names, not one string")
    with refused_as(_INVALID):
        names = _Selection(distributions=tuple(islice(distributions, MAX_DISTRIBUTIONS + 1))).distributions
    if len(set(names)) < len(names):
        raise EvidenceError(_INVALID, "name each distribution once")
    return set(names)


def _value(name: str, value: str, doubts: list[EnvironmentDiagnostic]) -> EnvironmentValue:
    if accepts(Description, value):
        return EnvironmentValue(value=value, origin=RUNTIME)
    doubts.append(EnvironmentDiagnostic(code="environment_value_unavailable", name=name))
    return EnvironmentValue(value=None, origin=UNKNOWN)


def _package(name: str, doubts: list[EnvironmentDiagnostic]) -> PackageEvidence:
    try:
        version = __version__ if name == TOOL else metadata.metadata(name).json.get("version")
        return PackageEvidence.model_validate({"name": name, "version": version, "origin": RUNTIME})
    except metadata.PackageNotFoundError:
        code = "environment_package_missing"
    except (OSError, ValueError):
        code = "environment_package_unreadable"
    doubts.append(EnvironmentDiagnostic(code=code, name=name))
    return PackageEvidence(name=name, version=None, origin=UNKNOWN)


def _lock_files(
    root: Root, most_bytes: int, origin: EvidenceOrigin, doubts: list[EnvironmentDiagnostic]
) -> tuple[InputArtifact, ...]:
    names = _lock_names(root)
    if isinstance(names, str):
        doubts.append(EnvironmentDiagnostic(code=names))
        return ()
    unread = [
        InputArtifact(name=name, reference=name, origin=origin, content_origin=UNKNOWN) for name in names
    ]
    read = [read_content(root, artifact, most_bytes, origin) for artifact in unread]
    doubts += [EnvironmentDiagnostic(code=code, name=artifact.name) for artifact, code in read if code]
    return tuple(artifact for artifact, _ in read)


def _lock_names(root: Root) -> list[str] | str:
    """The names of all lock files, or the code for why they cannot all be given."""
    try:
        entries = list_folder(root, MAX_ENTRIES + 1)
    except OSError:
        return "environment_specs_unreadable"
    names = [name for name in entries if _LOCK_FILE.fullmatch(name)]
    if len(entries) > MAX_ENTRIES or len(names) > MAX_LOCK_FILES:
        return "environment_specs_limit"
    if not all(accepts(Name, name) and accepts(Reference, name) for name in names):
        return "environment_spec_reference_invalid"
    return names
