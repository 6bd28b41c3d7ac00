"""Metrics: the calls that would compute one, and the values that the caller observed."""

from rundelta.evidence.errors import refused_as
from rundelta.evidence.fields import RUNTIME, Name, Record, Reference
from rundelta.evidence.program import (
    Diagnostic,
    Diagnostics,
    Program,
    Signal,
    check_count,
    discover,
    read_program,
)
from rundelta.evidence.records import Metric

_FUNCTIONS = "accuracy_score precision_score recall_score f1_score roc_auc_score mean_squared_error"
_METRICS = {f"sklearn.metrics.{name}": name.removesuffix("_score") for name in _FUNCTIONS.split()}


class MetricSignal(Signal):
    """A call that would compute a metric. It has no value."""

    name: Name


class MetricDiagnostic(Diagnostic):
    """Why a source could not be searched for metrics."""

    source: Reference | None = None


class MetricDiscoveryResult(Record):
    """Metric calls in source order."""

    signals: tuple[MetricSignal, ...] = ()
    diagnostics: Diagnostics[MetricDiagnostic] = ()
    relevant_distributions: tuple[str, ...] = ()


def discover_metrics(source: str | bytes, *, source_reference: str) -> MetricDiscoveryResult:
    """Find calls to scikit-learn's metrics in a script or notebook, without running it."""
    return discover(
        "metric", MetricDiscoveryResult, lambda: find_metrics(read_program(source, source_reference))
    )


def find_metrics(program: Program) -> MetricDiscoveryResult:
    signals = tuple(
        MetricSignal(name=_METRICS[call.name], callable_name=call.name, **program.place(call))
        for call in program.calls
        if call.name in _METRICS
    )
    check_count(signals)
    return MetricDiscoveryResult(signals=signals, relevant_distributions=("scikit-learn",) if signals else ())


def capture_metric(name: str, value: object, *, unit: str | None = None) -> Metric:
    """Record an observed value, which must be finite JSON of the built-in types: `float(x)` for NumPy's."""
    with refused_as("metric_capture_invalid"):
        return Metric(name=name, value=value, unit=unit, origin=RUNTIME)
