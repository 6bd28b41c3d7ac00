"""Everything that can be said of one script or notebook without running it."""

from collections.abc import Iterable
from pathlib import Path

from rundelta.evidence.documents import ExperimentPlan
from rundelta.evidence.environment import EnvironmentResult, discover_environment_specs
from rundelta.evidence.errors import EvidenceError
from rundelta.evidence.fields import Record
from rundelta.evidence.files import Root
from rundelta.evidence.inputs import InputDeclaration, InputResult, fingerprint_inputs, select_inputs
from rundelta.evidence.loaders import find_inputs
from rundelta.evidence.metrics import MetricDiscoveryResult, find_metrics
from rundelta.evidence.outputs import OutputDiscoveryResult, find_outputs
from rundelta.evidence.program import UnreadableError, discover, read_program
from rundelta.evidence.randomness import RandomnessResult, find_randomness
from rundelta.evidence.records import ExecutionIntent, SourceIdentity
from rundelta.evidence.subjects import file_subject

_ADVICE = {
    "source_invalid": "is not Python or a Python notebook that can be parsed; check its syntax",
    "discovery_limit": "is past 1 MiB of code, 100,000 syntax nodes or 128 levels; split it",
}


class Inspection(Record):
    """The results of every static producer for one source."""

    subject: SourceIdentity
    inputs: InputResult
    randomness: RandomnessResult
    metrics: MetricDiscoveryResult
    outputs: OutputDiscoveryResult
    environment: EnvironmentResult

    def plan(self) -> ExperimentPlan:
        """The Plan to run this source on these inputs."""
        return ExperimentPlan(
            subject=self.subject,
            execution=ExecutionIntent(kind="notebook" if self.subject.kind == "notebook" else "script"),
            inputs=self.inputs.artifacts,
            randomness=self.randomness.controls,
            environment=self.environment.evidence,
        )


def inspect_source(path: Root, *, root: Root = ".", inputs: Iterable[InputDeclaration] = ()) -> Inspection:
    """Run every discovery on a file, and hash its inputs and the lock files under `root`."""
    folder = Path(root).resolve()
    subject, text, *_ = file_subject(Path(path), folder)
    try:
        program = read_program(text, subject.reference)
    except UnreadableError as error:
        raise EvidenceError(error.why, f"{subject.reference} {_ADVICE[error.why]}") from None
    selected = select_inputs(discover("input", InputResult, lambda: find_inputs(program)), inputs)
    read = fingerprint_inputs(folder, selected.artifacts)
    return Inspection(
        subject=subject,
        inputs=InputResult(artifacts=read.artifacts, diagnostics=selected.diagnostics + read.diagnostics),
        randomness=discover("randomness", RandomnessResult, lambda: find_randomness(program)),
        metrics=discover("metric", MetricDiscoveryResult, lambda: find_metrics(program)),
        outputs=discover("output", OutputDiscoveryResult, lambda: find_outputs(program)),
        environment=discover_environment_specs(folder),
    )
