"""Stopping a run and going on with it: which run is meant, and whether it is still the same experiment."""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rundelta.base.errors import InputError
from rundelta.base.text import printable
from rundelta.evidence import Capture, list_changes
from rundelta.evidence.settings import safe
from rundelta.readers.tables.importing import stored_runs
from rundelta.store.appender import Segment
from rundelta.store.catalog import Catalog, require_free
from rundelta.store.choosing import Reference
from rundelta.store.evidence import read_attempts
from rundelta.store.run import Run


def own_notes(run: Run | None) -> dict[str, Any]:
    """What `record` or `sweep` added to `environment.rundelta`."""
    return run.manifest.own.model_dump(exclude_unset=True) if run else {}


def run_to_resume(
    root: Path, resume: bool | Reference, name: str | None, by: str, fits: Callable[[Run], bool]
) -> Run | None:
    """The run that `resume` means, or None to start one.

    `by` is the writer, "record" or "sweep". Without a name, the newest partial run that `fits` is meant.
    """
    if isinstance(resume, bool | None):
        run = _namesake(root, name, fits, bool(resume))
    else:
        run = Catalog.read(root).find(resume)
    require_written_by(run, by)
    if run and name not in (None, run.name, run.manifest.name):
        raise InputError(f"run {run.name!r} keeps its name on a resume: leave out the name {name!r}")
    return run


def require_written_by(run: Run | None, by: str) -> None:
    if run and run.manifest.own.written_by != by:
        raise InputError(
            f"run {run.name!r} was not made by rundelta's {by}, which cannot add to it: start a new run"
        )


def _namesake(root: Path, name: str | None, fits: Callable[[Run], bool], resume: bool) -> Run | None:
    runs = stored_runs(root)
    if name is None:
        unfinished = [run for run in runs if resume and run.manifest.status == "partial" and fits(run)]
        return unfinished[-1] if unfinished else None
    for run in reversed(runs):
        if name in (run.name, run.manifest.name):
            if not resume:
                raise InputError(f"{root} already has a run {name!r}: give another name, or resume it")
            return run
    require_free([name], runs, root)
    return None


def require_same(run: Run, before: Mapping[str, Any], now: Mapping[str, Any], kind: str = "") -> None:
    """Refuse to put two experiments into one run. `kind` is what the keys are, such as "parameter"."""
    for key in {**now, **before}:
        old, new = (
            json.dumps(safe(key, side[key]), sort_keys=True, ensure_ascii=False) if key in side else "unset"
            for side in (before, now)
        )
        if old != new:
            what = f"{kind} {key!r}" if kind else key
            hidden = all(side.startswith('"(withheld ') for side in (old, new))
            change = f"another value of {what}" if hidden else f"{what} {old:.80}, not {new:.80}"
            raise InputError(f"run {run.name!r} began with {change}: go on as it began, or start a new run")


def edits(run: Run, capture: Capture) -> Iterator[str]:
    """An edit may be a comment or a new experiment. Only the user can tell, so it is told and not refused."""
    for attempt in read_attempts(run.folder)[-1:]:
        for change in list_changes(attempt.plan, capture.plan, kinds=("source", "input", "parameter")):
            name = capture.plan.subject.reference if change[:2] == ("source", "digest") else change.name or ""
            is_code = change.name == "digest" or name.startswith(("module ", "closure "))
            if change.status == "changed" and (is_code or change.kind == "input"):
                yield f"{name} has changed: this run will mix episodes from two versions of it."


def caution(segment: Segment, sentences: list[str]) -> list[str]:
    """Log those that the store has not, and give all that the user should hear."""
    added = [sentence for sentence in sentences if sentence not in segment.cautions]
    for sentence in added:
        segment.note(sentence)
    return [*added, *segment.cautions]


def say(sentence: str) -> None:
    with suppress(BrokenPipeError):  # no message is worth stopping for
        print(printable(sentence), file=sys.stderr, flush=True)


@contextmanager
def surviving_termination() -> Generator[None]:
    """Take SIGTERM and SIGHUP like Ctrl-C, so that what has finished is stored, and then die of them.

    A program that handles or ignores one itself is left to do so.
    """
    received, process = list[int](), os.getpid()

    def interrupt(number: int, _: object) -> None:
        if os.getpid() != process:  # a forked child, which has nothing to store
            _die_of(number)
        received.append(number)
        raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    taken = [
        one for one in (signal.SIGTERM, signal.SIGHUP) if is_main and signal.getsignal(one) is signal.SIG_DFL
    ]
    for number in taken:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        if received:
            _die_of(received[0])
        for number in taken:
            if signal.getsignal(number) is interrupt:
                signal.signal(number, signal.SIG_DFL)


def _die_of(number: int) -> None:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process is immune
