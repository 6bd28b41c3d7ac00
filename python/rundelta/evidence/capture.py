"""A truthful Plan before some work, and the Run bound to it afterwards."""

import sys
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, Self, TypeVar

from rundelta.base.version import TOOL
from rundelta.evidence import subjects
from rundelta.evidence.documents import ExperimentPlan, ExperimentRun, Status, plan_digest
from rundelta.evidence.environment import (
    MAX_DISTRIBUTIONS,
    capture_runtime_environment,
    discover_environment_specs,
)
from rundelta.evidence.errors import refused_as
from rundelta.evidence.fields import DECLARED, RUNTIME, UNKNOWN, PackageName, accepts, normal_package
from rundelta.evidence.files import Root
from rundelta.evidence.loaders import find_inputs
from rundelta.evidence.metrics import capture_metric
from rundelta.evidence.modules import COMMIT, MODULES, digests, git_commit, own_modules
from rundelta.evidence.program import UnreadableError, read_program
from rundelta.evidence.randomness import find_randomness
from rundelta.evidence.records import (
    EnvironmentEvidence,
    ExecutionIntent,
    Inputs,
    Parameter,
    Randomness,
    RandomnessControl,
    RunDiagnostic,
    RunTiming,
)
from rundelta.evidence.settings import fingerprint, stated
from rundelta.evidence.watched import Files, watch_discovered, watch_named

Settings = Mapping[str, Any] | None
_P = TypeVar("_P", bound=Parameter)

_providers = cache(metadata.packages_distributions)


class Capture:
    """Evidence for one piece of work: `plan` exists at once, and `finish` gives the Run.

    Start one with `of_function`, `of_caller` or `of_files`. They share these arguments:

    Args:
        kind: How the work is executed, such as "sweep".
        parameters: Settings that the work is given. A secret, an absolute path and whatever JSON cannot
            hold are withheld: the evidence shows only whether they changed.
        seeds: Seeds that are handed to the work.
        inputs: Files to fingerprint, by name or as a list, besides those that the source names.
        root: The project folder, for relative references and lock files.
    """

    def __init__(
        self,
        subject: subjects.Subject,
        *,
        kind: str,
        parameters: Settings = None,
        seeds: Settings = None,
        inputs: Files = (),
        root: Root = ".",
        runs_here: bool = True,
    ) -> None:
        self._root, self._runs_here = Path(root).resolve(), runs_here
        found_inputs, found_seeds, imported = _read(subject)
        modules, used = own_modules(subject.path) if runs_here else ({}, set())
        commit = runs_here and git_commit(subject.path.parent if subject.path else self._root)
        code = ({MODULES: digests(modules)} if runs_here else {}) | ({COMMIT: commit} if commit else {})
        self._distributions = _distributions(imported | subject.imported | used)
        with refused_as():
            named = watch_named(inputs, self._root)
            self._files = [*named, *watch_discovered(found_inputs, named, self._root)]
            controls = tuple(
                Parameter(name=name, value=value, origin=DECLARED) for name, value in code.items()
            )
            self.plan = ExperimentPlan(
                subject=subject.identity,
                execution=ExecutionIntent(kind=kind, controls=controls),
                inputs=tuple(file.planned for file in self._files),
                parameters=_declared(Parameter, parameters or {}),
                randomness=(*found_seeds, *_declared(RandomnessControl, seeds or {}, provider=TOOL)),
                environment=discover_environment_specs(self._root).evidence if runs_here else None,
            )
        self._plan_digest = plan_digest(self.plan)
        self._started_at, self._clock = datetime.now(UTC), time.monotonic()

    @classmethod
    def of_function(
        cls,
        function: Callable[..., Any],
        *,
        kind: str = "function",
        parameters: Settings = None,
        seeds: Settings = None,
        inputs: Files = (),
        root: Root = ".",
    ) -> Self:
        """For calls to a function. What a `functools.partial` holds may be secret, so it is withheld."""
        given = dict(parameters or {})
        carried = subjects.closure_settings(function) | subjects.bound_arguments(function)
        settings = {name: fingerprint(value) for name, value in carried.items() if name not in given} | given
        subject = subjects.function_subject(function, Path(root).resolve())
        return cls(subject, kind=kind, parameters=settings, seeds=seeds, inputs=inputs, root=root)

    @classmethod
    def of_caller(
        cls,
        *,
        kind: str = "script",
        parameters: Settings = None,
        seeds: Settings = None,
        inputs: Files = (),
        root: Root = ".",
    ) -> Self:
        """For work that the calling script or notebook cell does itself."""
        subject = subjects.caller_subject(Path(root).resolve())
        return cls(subject, kind=kind, parameters=parameters, seeds=seeds, inputs=inputs, root=root)

    @classmethod
    def of_files(cls, inputs: Files, *, parameters: Settings = None, root: Root = ".") -> Self:
        """For results made elsewhere: the files are known, but not the code or environment behind them."""
        unknown = subjects.UNKNOWN_SUBJECT
        return cls(unknown, kind="import", parameters=parameters, inputs=inputs, root=root, runs_here=False)

    def finish(
        self, status: Status = "success", *, metrics: Settings = None, diagnostics: Iterable[str] = ()
    ) -> ExperimentRun:
        """Observe the end of the work. An input that changed since the Plan has unknown content."""
        duration, ended_at = time.monotonic() - self._clock, datetime.now(UTC)
        with refused_as():
            return ExperimentRun(
                plan_digest=self._plan_digest,
                subject=self.plan.subject,
                status=status,
                observed_inputs=tuple(file.observed() for file in self._files),
                effective_parameters=_observed(self.plan.parameters),
                # A seed in the source may never have been reached, so it stays in the Plan alone.
                randomness=_observed(seed for seed in self.plan.randomness if seed.provider == TOOL),
                environment=self._environment() if self._runs_here else None,
                metrics=tuple(capture_metric(name, value) for name, value in (metrics or {}).items()),
                timing=RunTiming(
                    started_at=self._started_at,
                    ended_at=ended_at if ended_at >= self._started_at else None,  # the clock was set back
                    duration_seconds=duration,
                    origin=RUNTIME,
                ),
                diagnostics=tuple(RunDiagnostic(code=code, origin=RUNTIME) for code in set(diagnostics)),
            )

    def _environment(self) -> EnvironmentEvidence:
        return capture_runtime_environment(distributions=self._distributions, root=self._root).evidence


def _read(subject: subjects.Subject) -> tuple[Inputs, Randomness, set[str]]:
    """The inputs, seeds and imports in the source; none if it cannot be read."""
    if subject.text:  # parsing swaps the process's warning filters, and an import captures on a thread
        with suppress(UnreadableError):
            program = read_program(subject.text, subject.identity.reference)
            return find_inputs(program).artifacts, find_randomness(program).controls, program.imported
    return (), (), set()


def _distributions(imported: set[str]) -> list[str]:
    modules = imported - sys.stdlib_module_names - {TOOL}
    names = {name for module in modules for name in _providers().get(module, ())}
    return sorted({normal_package(name) for name in names if accepts(PackageName, name)})[:MAX_DISTRIBUTIONS]


def _declared(record: type[_P], settings: Mapping[str, Any], **shared: Any) -> tuple[_P, ...]:
    return tuple(
        record(name=name, **stated(name, value, DECLARED), **shared) for name, value in settings.items()
    )


def _observed(settings: Iterable[_P]) -> tuple[_P, ...]:
    return tuple(
        one if one.origin is UNKNOWN else one.model_copy(update={"origin": RUNTIME}) for one in settings
    )
