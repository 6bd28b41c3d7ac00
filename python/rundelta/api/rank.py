"""Ranking any number of runs, files or frames."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import polars as pl

from rundelta.api.options import ColumnOptions, Design
from rundelta.api.tables import one_source, split_options
from rundelta.base.column_names import Labels, Names
from rundelta.base.errors import InputError, listing, require_known
from rundelta.base.forks import NeedsThreads, require_threads
from rundelta.base.settings import Settings
from rundelta.base.text import first_few
from rundelta.store.catalog import Catalog
from rundelta.store.choosing import Runs, find_side, members_note
from rundelta.store.locks import undisturbed
from rundelta.store.run import Run
from rundelta.summaries.comparing import Side
from rundelta.summaries.summary import Summary

if TYPE_CHECKING:
    from rundelta.decide.ranks import Ranks
    from rundelta.readers.tables import Loaded
    from rundelta.report.charts import Chart


class RankOptions(Design, total=False):
    """How to rank."""

    events: Labels
    where: str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]] | None
    bins: Names | Mapping[str, int | None]
    q: float | None
    errors: Literal["drop", "fail"] | None


class TableRankOptions(ColumnOptions, RankOptions, total=False):
    """How to read tables, and how to rank them."""


class Ranking(NeedsThreads):
    """Which run is best, and how far the data can tell."""

    def __init__(self, sides: Sequence[Side], settings: Settings, notes: Sequence[str] = ()) -> None:
        from rundelta.decide.ranks import Ranks
        from rundelta.summaries.entrants import entrants_of

        self._ranks = Ranks(entrants_of(sides, settings, notes), settings.q)

    @property
    def table(self) -> pl.DataFrame:
        """A row per event and run: its value and interval, and the best and worst rank that it could have."""
        return self._ranks.table

    @property
    def pairs(self) -> pl.DataFrame:
        """A row per event and pair of runs."""
        return self._ranks.pairs

    @property
    def left_out(self) -> pl.DataFrame:
        """A row per condition that some run is `lacking`."""
        from rundelta.report.ranks import left_out

        return left_out(self._ranks)

    @property
    def sentence(self) -> str:
        """The answer in a sentence."""
        from rundelta.report.ranks import sentence

        return sentence(self._ranks)

    def chart(self, event: str | None = None) -> Chart:
        """Of the first event, unless another is named."""
        from rundelta.report.charts.ranks import ranking

        for one in self._ranks.events:
            if event in (None, one.name, one.title):
                return ranking(self._ranks, one)
        raise InputError(
            f"{event!r} was not ranked: name one of {listing(self.table['event'].unique(maintain_order=True))}"
        )

    def to_markdown(self, *, pairs: bool = False) -> str:
        from rundelta.report.ranks import markdown

        return markdown(self._ranks, pairs=pairs)

    def to_json(self) -> str:
        import orjson

        from rundelta.report.ranks import document

        return orjson.dumps(
            document(self._ranks), option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        ).decode()

    def to_html(self) -> str:
        """One self-contained page."""
        from rundelta.report.pages.ranks import ranking_html

        return ranking_html(self._ranks)

    def __repr__(self) -> str:
        from rundelta.report.ranks import text

        return text(self._ranks).plain


def ranks_of(ranking: Ranking) -> Ranks:
    """For the command line, which goes beyond the documented parts."""
    return ranking._ranks


def rank(sources: Any, **options: Unpack[TableRankOptions]) -> Ranking:
    """Rank frames, table files or harness logs: a dict of them by name, a list, or one that holds several runs.

    A list, a pattern or a folder in place of one of them is a group of runs of one system. A lone pattern or folder
    stands for what it holds.
    """
    from rundelta.readers.columns import Columns
    from rundelta.readers.tables import load_many

    require_threads()
    require_known(options, TableRankOptions.__annotations__)
    columns, given = split_options(options)
    if not isinstance(sources, Mapping | list | tuple):
        sources = one_source(sources)  # a lone pattern stands for the files to rank
    named = _named(sources if isinstance(sources, Mapping | list | tuple) else [sources])
    settings, found = Settings.of(given), load_many([one_source(one) for _, one in named], Columns(**columns))
    runs = _loaded_names(named, found)
    if len(runs) == 1 and len(entries := _entries(sources)) > 1:
        return rank(entries, **options)
    return Ranking([Side([Summary(run)]) for run in runs], settings, _notes(runs))


def rank_stored(
    root: Path, runs: Runs | Sequence[Runs] | Mapping[str, Runs] | None, options: Mapping[str, Any]
) -> Ranking:
    """A lone pattern, tag or `last:7` stands for the runs to rank, and none for all that are complete."""
    require_known(options, RankOptions.__annotations__)
    settings = Settings.of(options)
    with undisturbed(root):
        catalog = Catalog.read(root)
        if runs is None or isinstance(runs, str | Run):
            runs = find_side(catalog, "*" if runs is None else runs) if catalog.runs else []
        sides, notes = [], []
        for name, side in _named(runs):
            members = find_side(catalog, side)
            name = name or (side if isinstance(side, str) and len(members) > 1 else None)
            name = name or members[0].name + f" and {len(members) - 1} more" * (len(members) > 1)
            sides.append(Side([Summary(run) for run in members], name))
            notes += members_note(name, members)
        uses = Counter(run.name for side in sides for run in (member.run for member in side.members))
        if twice := [name for name, count in uses.items() if count > 1]:
            raise InputError(f"{listing(twice)} would be ranked twice: name each run once")
        return Ranking(sides, settings, notes)


def _named(given: Mapping[Any, Any] | Iterable[Any]) -> list[tuple[str | None, Any]]:
    named: list[tuple[str | None, Any]] = (
        [(str(name), one) for name, one in given.items()]
        if isinstance(given, Mapping)
        else [(None, one) for one in given]
    )
    if not named:
        raise InputError("there are no runs to rank: name two or more")
    return named


def _entries(source: Any) -> list[Path]:
    """The files and folders with tables that lie directly in a folder."""
    from rundelta.readers.files.folders import table_files

    if not (isinstance(source, str | os.PathLike) and (folder := Path(source).expanduser()).is_dir()):
        return []
    return sorted({folder / table.relative_to(folder).parts[0] for table in table_files(folder)[0]})


def _loaded_names(named: Sequence[tuple[str | None, Any]], found: Sequence[Sequence[Loaded]]) -> list[Loaded]:
    """Each run under the name given, or else its own. Where that repeats, its folder tells it apart."""
    uses, runs = Counter(run.name for own in found for run in own), []
    for at, ((name, source), own) in enumerate(zip(named, found, strict=True)):
        path = Path(source).absolute() if isinstance(source, str | os.PathLike) else None
        for run in own:
            if name:
                called = name if len(own) == 1 else f"{name}/{run.name}"
            elif path and len(own) == 1 and isinstance(one_source(source), list):
                called = path.parent.name if path.name.startswith("*") and uses[run.name] > 1 else path.name
            elif path and uses[run.name] > 1:
                is_own_name = path.name.partition(".")[0] == run.name.partition(".")[0]
                called = f"{path.parent.name if is_own_name else path.stem}/{run.name}"
            else:
                called = run.name or f"table {at + 1}"
            runs.append(replace(run, name=called))
    return runs


def _notes(runs: Sequence[Loaded]) -> list[str]:
    """Each note once, with its runs' names unless it holds for all."""
    having: dict[str, list[str]] = {}
    for run in runs:
        for note in dict.fromkeys(run.notes):
            having.setdefault(note, []).append(run.name)
    return [
        note if len(names) == len(runs) else f"{first_few(names, 3)}: {note}"
        for note, names in having.items()
    ]
