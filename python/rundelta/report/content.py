"""What everything that shows, saves or exports a result reads, whether that is fresh or saved."""

from collections.abc import Iterable
from functools import cached_property
from typing import Protocol

import polars as pl

from rundelta.decide.analysis import Analysis
from rundelta.report.prose.commands import Commands
from rundelta.report.prose.details import details
from rundelta.report.prose.sentence import sentence
from rundelta.summaries.events import Event
from rundelta.summaries.summary import is_weighted


class Content(Protocol):
    @property
    def verdict(self) -> str: ...
    @property
    def sentence(self) -> str: ...
    @property
    def details(self) -> list[tuple[str, str]]: ...
    @property
    def names(self) -> tuple[str, str]: ...
    @property
    def events(self) -> tuple[Event, ...]: ...
    @property
    def axes(self) -> dict[str, str]:
        """Each axis, and its column in `cells`."""
        ...

    @property
    def threshold(self) -> float: ...
    @property
    def scope(self) -> str: ...
    @property
    def commands(self) -> Commands: ...
    @property
    def cells(self) -> pl.DataFrame: ...
    @property
    def overall(self) -> pl.DataFrame: ...
    @property
    def slices(self) -> pl.DataFrame: ...
    @property
    def findings(self) -> pl.DataFrame: ...
    @property
    def coverage(self) -> pl.DataFrame: ...
    def incidence(self, config_hashes: Iterable[str]) -> pl.DataFrame: ...


class Fresh(Analysis):
    """An analysis, and what it says in words."""

    commands = Commands()

    @property
    def scope(self) -> str:
        return self.settings.scope

    @cached_property
    def sentence(self) -> str:
        return sentence(self)

    @cached_property
    def details(self) -> list[tuple[str, str]]:
        return details(self, self.commands)

    @property
    def saved_details(self) -> list[tuple[str, str]]:
        """The same, whoever asked and wherever the store is."""
        return details(self, Commands.in_store(self))


def episodes_command(result: Content, where: str | None, flipped: bool = False) -> str | None:
    """What lists these episodes, or only the `flipped` ones where there are cases. A table of counts has none."""
    if isinstance(result, Fresh) and (not result.study.runs or any(map(is_weighted, result.study.runs))):
        return None
    return result.commands.episodes(
        where, flipped=flipped and any(line[0] == "cases" for line in result.details)
    )
