"""A run's events.jsonl: appending to it, reading it, and checking its grammar."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from rundelta.base.durable import sync
from rundelta.store.descriptor import require_format

NAME = "events.jsonl"
SCHEMA = "poisson.run-event/1"
ENDINGS = ("finished", "interrupted")

_DETAILS = {
    "planned": ("run_id", "rollouts", "backend", "cost"),
    "started": ("run_id",),
    "resumed": ("run_id", "already_stored", "rollouts"),
    "progress": ("done", "kept", "errored", "total"),
    "note": ("sentence",),
    "finished": ("status", "kept"),
    "interrupted": ("status", "kept"),
}
_WORKING = ("started", "resumed", "progress", "note")
# Other writers resume a killed run without first ending the segment that died.
_MAY_FOLLOW = dict.fromkeys(_DETAILS, _WORKING) | {
    "planned": (None,),
    "started": ("planned",),
    "resumed": (None, *_WORKING, *ENDINGS),  # a run older than the log has no earlier line
}


class Event(NamedTuple):
    line: int
    at: str
    kind: str
    detail: dict[str, Any]


def append_event(run_folder: Path, kind: str, **detail: Any) -> None:
    """Add one line, and return when it is on the disk."""
    event = {"schema": SCHEMA, "at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}", "kind": kind}
    _append(run_folder / NAME, json.dumps(event | {"detail": detail}) + "\n")


def end_torn_line(run_folder: Path) -> None:
    """End a line that a crash cut short, so that it cannot swallow the next one."""
    with suppress(FileNotFoundError), (run_folder / NAME).open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
        if file.read() not in (b"", b"\n"):
            _append(run_folder / NAME, "\n")


def _append(path: Path, text: str) -> None:
    with path.open("ab") as file:
        file.write(text.encode())
    sync(path)


def read_events(run_folder: Path) -> Iterator[Event]:
    """Every whole line that is an event. As the format asks, torn and unparsable lines are passed over."""
    path = run_folder / NAME
    with suppress(FileNotFoundError), path.open("rb") as file:
        for number, line in enumerate(file, 1):
            match _parsed(line):
                case {"schema": str(schema), "at": str(at), "kind": str(kind), "detail": dict(detail)}:
                    require_format(schema, SCHEMA, path)
                    yield Event(number, at, kind, detail)


def _parsed(line: bytes) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(line) if line.endswith(b"\n") else None
    return None


def last_kind(events: Iterable[Event]) -> str | None:
    """The kind of the last event that the grammar knows."""
    kinds = [event.kind for event in events if event.kind in _DETAILS]
    return kinds[-1] if kinds else None


def grammar_faults(events: Iterable[Event]) -> Iterator[str]:
    """Where a log leaves the format's grammar. It may stop early, as a live or killed run's does."""
    previous = None
    for line, _, kind, detail in events:
        if kind not in _DETAILS:  # another tool's kind, or a later version's
            continue
        if previous not in _MAY_FOLLOW[kind]:
            yield f"line {line}: {kind} cannot " + (f"follow {previous}" if previous else "come first")
        if missing := [key for key in _DETAILS[kind] if key not in detail]:
            yield f"line {line}: {kind} lacks {', '.join(missing)}"
        elif kind == "progress" and not _adds_up(*(detail[key] for key in _DETAILS[kind])):
            yield f"line {line}: progress breaks the rule kept + errored == done <= total"
        previous = kind


def _adds_up(*counts: Any) -> bool:
    done, kept, errored, total = counts
    return all(type(count) is int and count >= 0 for count in counts) and kept + errored == done <= total
