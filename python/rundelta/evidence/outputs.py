"""Output files: declaring them, finding the calls that would write them, and fingerprinting them."""

import ast
from collections.abc import Iterable

from rundelta.evidence.errors import refused_as
from rundelta.evidence.fields import MAX_NAME, RUNTIME, Name, Record, Reference, accepts
from rundelta.evidence.files import FingerprintError, FingerprintPolicy, Root, fingerprint
from rundelta.evidence.program import (
    Diagnostics,
    Program,
    Signal,
    SourceDiagnostic,
    check_count,
    discover,
    read_program,
    string_literal,
)
from rundelta.evidence.records import OutputArtifact, Outputs
from rundelta.evidence.selections import byte_limit, checked_batch, split_declaration

_DUMP_PARAMETERS = ("value", "filename", "compress", "protocol")


class OutputDeclaration(Record):
    """A file that a run is meant to leave."""

    name: Name
    reference: Reference
    media_type: Name | None = None


class OutputSignal(Signal):
    """A call that would write a file. It has no digest."""

    declaration: OutputDeclaration


class OutputDiagnostic(SourceDiagnostic):
    """Why an output is not known."""

    name: Name | None = None


class OutputDiscoveryResult(Record):
    """Writing calls in source order, and those whose file is not known."""

    signals: tuple[OutputSignal, ...] = ()
    diagnostics: Diagnostics[OutputDiagnostic] = ()
    relevant_distributions: tuple[str, ...] = ()


class OutputCaptureResult(Record):
    """The files that were read, and a diagnostic for each of the others."""

    artifacts: Outputs = ()
    diagnostics: Diagnostics[OutputDiagnostic] = ()


def parse_output_declaration(value: object) -> OutputDeclaration:
    """Read `name=out/model.joblib`."""
    name, reference = split_declaration(value, "explicit_output_invalid")
    with refused_as("explicit_output_invalid"):
        return OutputDeclaration(name=name, reference=reference)


def discover_outputs(source: str | bytes, *, source_reference: str) -> OutputDiscoveryResult:
    """Find the files that a script or notebook gives to `joblib.dump`, without running it."""
    return discover(
        "output", OutputDiscoveryResult, lambda: find_outputs(read_program(source, source_reference))
    )


def find_outputs(program: Program) -> OutputDiscoveryResult:
    calls = [call for call in program.calls if call.name == "joblib.dump"]
    signals, diagnostics = [], []
    for call in calls:
        found = _dumped(call.node)
        if isinstance(found, str):
            diagnostics.append(OutputDiagnostic(code=found, **program.place(call)))
        else:
            signals.append(OutputSignal(declaration=found, callable_name=call.name, **program.place(call)))
    check_count(signals)
    return OutputDiscoveryResult(
        signals=tuple(signals),
        diagnostics=tuple(diagnostics),
        relevant_distributions=("joblib",) if calls else (),
    )


def _dumped(call: ast.Call) -> OutputDeclaration | str:
    """The file that the call names, or the code for why it is not known."""
    given = dict(zip(_DUMP_PARAMETERS, call.args, strict=False)) | {
        one.arg: one.value for one in call.keywords
    }
    if (
        len(given) < len(call.args) + len(call.keywords)
        or not {"value", "filename"} <= given.keys() <= set(_DUMP_PARAMETERS)
        or any(isinstance(argument, ast.Starred) for argument in call.args)
    ):
        return "unsupported_output_arguments"
    target = string_literal(given["filename"])
    if target is None:
        return "dynamic_output_reference"
    if not accepts(Reference, target):
        return "nonportable_output_reference"
    if len(target) > MAX_NAME:
        return "output_name_required"
    return OutputDeclaration(name=target, reference=target)


def fingerprint_outputs(
    root: Root, selections: Iterable[OutputDeclaration], *, policy: FingerprintPolicy | None = None
) -> OutputCaptureResult:
    """Hash files under `root` for a Run. One that cannot be read gives a diagnostic and no artifact."""
    most_bytes = byte_limit(policy, "output_selection_invalid")
    artifacts, diagnostics = [], []
    for output in checked_batch(selections, (OutputDeclaration,), "output_selection_invalid"):
        try:
            found = fingerprint(root, output.reference, most_bytes)
        except FingerprintError as error:
            diagnostics.append(OutputDiagnostic(code=f"output_{error.why}", name=output.name))
        else:
            artifacts.append(
                OutputArtifact(**vars(output), digest=found.digest, size=found.size, origin=RUNTIME)
            )
    return OutputCaptureResult(artifacts=tuple(artifacts), diagnostics=tuple(diagnostics))


def fingerprint_output(
    root: Root, selection: OutputDeclaration, *, policy: FingerprintPolicy | None = None
) -> OutputCaptureResult:
    """`fingerprint_outputs` for one file."""
    return fingerprint_outputs(root, (selection,), policy=policy)
