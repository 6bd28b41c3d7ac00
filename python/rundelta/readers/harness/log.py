"""What a reader is, what it returns, and what `read_logs` makes of that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.source import Source
from rundelta.store.manifest import Stopping


@dataclass(frozen=True)
class Log:
    """One run of a harness, and the column options that suit it."""

    name: str
    harness: str
    frame: pl.DataFrame
    """A row an episode: the axes, `outcome` (null if errored), `error`, facts, then the samples' metadata."""
    axes: tuple[str, ...]
    success: str | None
    """None for a log of fractional scores, which has a `measure` and no `outcome`."""
    measure: str | None
    cluster: str | None
    notes: tuple[str, ...]
    """Lines to print: what was read, skipped or left unscored."""
    stopping: Stopping | None = None


class Episode(NamedTuple):
    condition: tuple[Any, ...]
    """A value for each of the harness's axes. The last is the case's id, as the log has it."""
    outcome: str | None
    error: str | None = None
    """Why there is no outcome."""
    facts: Mapping[str, Any] = {}
    """What the harness recorded, such as the epoch. Numbers go by the names in `frame.NUMBERS`."""
    metadata: Mapping[str, Any] = {}
    """What the task's author attached."""
    case: str | None = None
    """A name from the case's content, which replaces an id that may be only a position."""


@dataclass
class Part:
    """The episodes that one file holds of one run."""

    path: Path
    name: str
    episodes: list[Episode]
    notes: list[str] = field(default_factory=list)
    subject: Mapping[str, str] = field(default_factory=dict)
    """What was evaluated, by `choose` key. Parts that differ here are never one run."""
    _: KW_ONLY
    settings: Mapping[str, Any] = field(default_factory=dict)
    """How the subject was set up, such as its temperature. Nor are parts that differ here."""
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """How the task, which is the first axis, was set up. Parts that differ here are never one task."""
    launch: str = ""
    """Shared by the files that one call of the harness wrote."""
    attempt: tuple[str, Any] | None = None
    """An id and a rank: of the parts with one id, the highest in rank replaces those it overlaps."""
    fragment: bool = False
    """One trial's own file: it joins the rest of its launch, unless a file of the whole run repeats them."""
    owns: Sequence[Path] = ()
    """Neighbouring files and folders that belong to this log, and are no logs of their own."""
    better: str = "higher"
    """The good direction of the episodes' `score`."""
    clustered: bool = False
    """A case's episodes come from one answer, and share their luck."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many records of each kind, such as "skipped test", are no episodes."""
    stopping: Stopping | None = None
    """The rule by which it may have ended early."""
    file: str = field(default="", init=False)
    """The path within the folder that the user named."""

    def __post_init__(self) -> None:
        # These come straight from the file, and will be hashed and compared.
        names = [self.name, self.launch, *self.subject.values(), *self.settings, *self.arguments]
        ids = (value for episode in self.episodes for value in episode.condition)
        if not (all(isinstance(n, str) for n in names) and all(isinstance(i, str | int) for i in ids)):
            raise TypeError("a name or an id is neither text nor an integer")


@dataclass(frozen=True)
class Harness:
    name: str
    axes: tuple[str, ...]
    success: str
    keys: Sequence[str]
    """The `choose` keys that mean something here."""
    recognises: Callable[[Source], bool]
    read: Callable[[Source, Choices], list[Part]]
