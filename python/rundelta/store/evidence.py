"""The evidence in a run's folder: a Plan for each time the run was started or resumed, and its bound Run.

<run>/evidence/plan-0001.json   written before the work
<run>/evidence/run-0001.json    written when it ends; missing while it goes on, or if it was killed
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from rundelta.base.durable import write_file
from rundelta.base.errors import StoreError
from rundelta.evidence.bounds import MAX_DOCUMENT_BYTES
from rundelta.evidence.documents import (
    ExperimentPlan,
    ExperimentRun,
    plan_bytes,
    read_plan,
    read_run,
    run_bytes,
    validate_run_binding,
)
from rundelta.evidence.errors import EvidenceError
from rundelta.store.run import EVIDENCE

_NAME = re.compile(r"(?:plan|run)-([0-9]{4}|[1-9][0-9]{4,8})\.json")
_D = TypeVar("_D")


class Attempt(NamedTuple):
    """One stretch of work on a run, numbered from 1."""

    number: int
    plan: ExperimentPlan
    run: ExperimentRun | None


def write_plan(run_folder: Path, plan: ExperimentPlan) -> int:
    """Add the Plan of a new attempt, and return the attempt's number."""
    number = max(_numbers(run_folder), default=0) + 1
    write_file(_path(run_folder, "plan", number), plan_bytes(plan))
    return number


def write_run(run_folder: Path, number: int, run: ExperimentRun) -> None:
    """Add what was observed in attempt `number`."""
    write_file(_path(run_folder, "run", number), run_bytes(run))


def read_attempts(run_folder: Path) -> list[Attempt]:
    """A run's attempts, oldest first; none if it has no evidence.

    Raises StoreError for a document that is invalid or missing, or a Run that is not bound to its Plan.
    """
    return [_attempt(run_folder, number) for number in _numbers(run_folder)]


def _path(run_folder: Path, kind: str, number: int) -> Path:
    return run_folder / EVIDENCE / f"{kind}-{number:04d}.json"


def _numbers(run_folder: Path) -> list[int]:
    names = (_NAME.fullmatch(path.name) for path in (run_folder / EVIDENCE).glob("*.json"))
    return sorted({int(name[1]) for name in names if name})


def _attempt(run_folder: Path, number: int) -> Attempt:
    plan = _read(_path(run_folder, "plan", number), read_plan)

    def read_bound(data: bytes) -> ExperimentRun:
        run = read_run(data)
        validate_run_binding(run, plan)
        return run

    path = _path(run_folder, "run", number)
    return Attempt(number, plan, _read(path, read_bound) if path.exists() else None)


def _read(path: Path, parse: Callable[[bytes], _D]) -> _D:
    try:
        with path.open("rb") as file:
            return parse(file.read(MAX_DOCUMENT_BYTES + 1))
    except OSError as error:
        raise StoreError(f"{path} cannot be read ({error.strerror}): restore it") from None
    except EvidenceError as error:
        raise StoreError(f"{path} is damaged ({error}): restore it") from None
