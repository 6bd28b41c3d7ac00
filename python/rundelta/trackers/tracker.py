"""What an export asks of a tracker, and what both need to answer."""

import re
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import NamedTuple, Protocol

from rundelta.base.canonical import digest
from rundelta.base.errors import InputError, RundeltaError
from rundelta.trackers.entries import Entry

_LONGEST_KEY = 120  # leaves room for a condition and a metric within MLflow's 250


class TrackerError(RundeltaError):
    """The tracker cannot be reached, or has turned a request down."""


class Held(NamedTuple):
    """An entry's run in the tracker."""

    run: str
    state: str | None  # what was sent; None if the sending never finished


class Tracker(Protocol):
    def held(self, kind: str, id: str) -> Held | None: ...

    def send(self, entry: Entry, state: str, notes: list[str]) -> str:
        """Create or complete the entry's run, record `state` last, and return the run's id. May add notes."""
        ...


def library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f"exporting needs {name}: pip install 'rundelta[{name}]'") from None


def safe_key(text: str) -> str:
    """Users' text as one segment of a key. One that had to change ends in a digest, so no two become one."""
    safe = re.sub(r"[^A-Za-z0-9_. -]|^\.|^$", "_", text)[:_LONGEST_KEY]
    return text if safe == text else f"{safe}-{digest(text.encode(errors='surrogatepass'))[:8]}"


def safe_keys(noun: str, names: Iterable[str], notes: list[str]) -> dict[str, str]:
    """The key of each name, with a note for each that differs."""
    keys = {name: safe_key(name) for name in names}
    notes += [f"the {noun} {name!r} is keyed {key}" for name, key in keys.items() if key != name]
    return keys


def keyed_metrics(entry: Entry, notes: list[str]) -> dict[str, float]:
    keys = safe_keys("name", (segment for path in entry.metrics for segment in path), notes)
    return {"/".join(keys[segment] for segment in path): value for path, value in entry.metrics.items()}


@contextmanager
def on_disk(entry: Entry) -> Generator[Path]:
    """A folder of the entry's files."""
    with TemporaryDirectory(prefix="rundelta-") as folder:
        for path, data in entry.files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(data)
        yield Path(folder)
