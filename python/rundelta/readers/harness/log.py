"""What a reader is, what it returns, and what `read_logs` makes of that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.source import Source


@dataclass(frozen=True)
class Log:
    """One run of a harness, and the column options that suit it."""

    name: str
    harness: str
    frame: pl.DataFrame
    """A row an episode: the axes, `outcome` (null if errored), `error`, then the samples' metadata."""
    axes: tuple[str, ...]
    success: str
    failures: tuple[str, ...]
    """Every kind that the harness can give, whether or not it occurs in this run."""
    notes: tuple[str, ...]
    """Lines to print: what was read, skipped or left unscored."""


class Episode(NamedTuple):
    condition: tuple[Any, ...]
    """A value for each of the harness's axes."""
    outcome: str | None
    error: str | None = None
    """Why there is no outcome."""
    facts: Mapping[str, Any] = {}
    """What the harness recorded, such as the epoch."""
    metadata: Mapping[str, Any] = {}
    """What the task's author attached."""


@dataclass
class Part:
    """The episodes that one file holds of one run."""

    path: Path
    name: str
    episodes: list[Episode]
    notes: list[str] = field(default_factory=list)
    subject: Mapping[str, str] = field(default_factory=dict)
    """What was evaluated, by `choose` key. Parts that differ here are never one run by default."""
    launch: str = ""
    """Shared by the files that one call of the harness wrote."""
    attempt: tuple[str, Any] | None = None
    """An id and a rank: of the parts with one id, the highest in rank replaces those it overlaps."""
    fragment: bool = False
    """One trial's own file: it joins the rest of its launch, unless a file of the whole run repeats them."""

    def __post_init__(self) -> None:
        # These come straight from the file, and will be hashed and compared.
        names = [self.name, self.launch, *self.subject.values()]
        ids = (value for episode in self.episodes for value in episode.condition)
        if not (all(isinstance(n, str) for n in names) and all(isinstance(i, str | int) for i in ids)):
            raise TypeError("a name or an id is neither text nor an integer")


@dataclass(frozen=True)
class Harness:
    name: str
    axes: tuple[str, ...]
    success: str
    failures: tuple[str, ...]
    keys: Sequence[str]
    """The `choose` keys that mean something here."""
    recognises: Callable[[Source], bool]
    read: Callable[[Source, Choices], list[Part]]
