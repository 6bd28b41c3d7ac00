"""Experiment evidence: what was planned, what was observed, and what differs between two experiments.

Documents follow `apizr.experiment-plan/v1` and `apizr.experiment-run/v1`. No store is needed.
"""

from rundelta.evidence.capture import Capture
from rundelta.evidence.changes import Change, list_changes
from rundelta.evidence.documents import (
    ExperimentPlan,
    ExperimentRun,
    document_bytes,
    json_schema,
    load_document,
    plan_bytes,
    plan_digest,
    read_plan,
    read_run,
    run_bytes,
    run_digest,
    validate_run_binding,
)
from rundelta.evidence.environment import (
    EnvironmentDiagnostic,
    EnvironmentResult,
    capture_runtime_environment,
    discover_environment_specs,
)
from rundelta.evidence.errors import EvidenceError
from rundelta.evidence.facts import Fact, list_facts
from rundelta.evidence.fields import EvidenceOrigin
from rundelta.evidence.files import FingerprintPolicy
from rundelta.evidence.inputs import (
    InputDeclaration,
    InputDiagnostic,
    InputResult,
    fingerprint_input,
    fingerprint_inputs,
    parse_input_declaration,
    select_inputs,
)
from rundelta.evidence.inspection import Inspection, inspect_source
from rundelta.evidence.loaders import discover_inputs
from rundelta.evidence.metrics import (
    MetricDiagnostic,
    MetricDiscoveryResult,
    MetricSignal,
    capture_metric,
    discover_metrics,
)
from rundelta.evidence.outputs import (
    OutputCaptureResult,
    OutputDeclaration,
    OutputDiagnostic,
    OutputDiscoveryResult,
    OutputSignal,
    discover_outputs,
    fingerprint_output,
    fingerprint_outputs,
    parse_output_declaration,
)
from rundelta.evidence.randomness import RandomnessDiagnostic, RandomnessResult, discover_randomness
from rundelta.evidence.records import (
    EnvironmentEvidence,
    EnvironmentValue,
    ExecutionIntent,
    InputArtifact,
    Metric,
    OutputArtifact,
    PackageEvidence,
    Parameter,
    RandomnessControl,
    RunDiagnostic,
    RunTiming,
    SourceIdentity,
)

__all__ = [
    "Capture",
    "Change",
    "EnvironmentDiagnostic",
    "EnvironmentEvidence",
    "EnvironmentResult",
    "EnvironmentValue",
    "EvidenceError",
    "EvidenceOrigin",
    "ExecutionIntent",
    "ExperimentPlan",
    "ExperimentRun",
    "Fact",
    "FingerprintPolicy",
    "InputArtifact",
    "InputDeclaration",
    "InputDiagnostic",
    "InputResult",
    "Inspection",
    "Metric",
    "MetricDiagnostic",
    "MetricDiscoveryResult",
    "MetricSignal",
    "OutputArtifact",
    "OutputCaptureResult",
    "OutputDeclaration",
    "OutputDiagnostic",
    "OutputDiscoveryResult",
    "OutputSignal",
    "PackageEvidence",
    "Parameter",
    "RandomnessControl",
    "RandomnessDiagnostic",
    "RandomnessResult",
    "RunDiagnostic",
    "RunTiming",
    "SourceIdentity",
    "capture_metric",
    "capture_runtime_environment",
    "discover_environment_specs",
    "discover_inputs",
    "discover_metrics",
    "discover_outputs",
    "discover_randomness",
    "document_bytes",
    "fingerprint_input",
    "fingerprint_inputs",
    "fingerprint_output",
    "fingerprint_outputs",
    "inspect_source",
    "json_schema",
    "list_changes",
    "list_facts",
    "load_document",
    "parse_input_declaration",
    "parse_output_declaration",
    "plan_bytes",
    "plan_digest",
    "read_plan",
    "read_run",
    "run_bytes",
    "run_digest",
    "select_inputs",
    "validate_run_binding",
]
