"""The one pass over the inputs that both loading and importing make."""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
import polars as pl

from rundelta.base.column_names import listed, name_key
from rundelta.base.errors import InputError, listing
from rundelta.base.secrets import is_secret, withheld
from rundelta.base.threads import side_by_side
from rundelta.readers.cells import Batch, Coded
from rundelta.readers.files.input import Input
from rundelta.readers.labels import require_one_meaning, tidy
from rundelta.readers.tables.episodes import Episodes, RunBuilder, Vocabulary

MOST_RUNS = 1_000
MOST_SECRETS = 64  # a column with more values is data, such as a `token` of text, and no setting


class Sink(Protocol):
    """Where one run's episodes go."""

    run: RunBuilder

    def take(self, episodes: Episodes) -> None: ...


S = TypeVar("S", bound=Sink)


def read_runs(
    inputs: list[Input], vocabulary: Vocabulary, sink: Callable[[RunBuilder], S], *, everything: bool
) -> list[S]:
    """The runs of one source, each in a sink of its own.

    `1.10` is a number until `1.1` shows it to be an id. That is rare enough to start over for.
    """
    inputs = [_with_any_outcomes(source) for source in inputs]
    while True:
        sinks = _read_source(inputs, vocabulary, sink, everything)
        if not any(own.run.misread for own in sinks):
            return sinks


def read_two(
    sources: list[list[Input]], sink: Callable[[RunBuilder], S], *, at_once: bool, everything: bool
) -> tuple[list[S], list[S]]:
    """The runs of two sources, spelled alike. Neither reading sees the other, so their order cannot matter."""
    agreed = Vocabulary()
    while True:
        vocabularies = deepcopy(agreed), deepcopy(agreed)
        first, second = (
            partial(read_runs, inputs, vocabulary, sink, everything=everything)
            for inputs, vocabulary in zip(sources, vocabularies, strict=True)
        )
        before, after = side_by_side(first, second) if at_once else (first(), second())
        for vocabulary in reversed(vocabularies):
            agreed.take_in(vocabulary)
        for vocabulary in vocabularies:
            vocabulary.take_in(agreed)
        if not any(own.run.misread for own in before + after):
            return before, after


def _with_any_outcomes(source: Input) -> Input:
    """Measures need no outcomes, but a table that has some is judged on both."""
    if replace(source.columns, errored=()).needs_outcome:
        return source
    found = any(name_key(name) == "outcome" for table in source.tables for name in table.names)
    if source.columns.errored and not found:
        raise InputError(
            f"--errored names outcomes, and {source.origin} has only measures: name the column that holds "
            f"{listing(listed(source.columns.errored))} with --outcome, or a column of errors with --error, "
            "or leave the measures of those episodes blank"
        )
    return replace(source, columns=replace(source.columns, outcome="outcome")) if found else source


def _read_source(
    inputs: list[Input], vocabulary: Vocabulary, sink: Callable[[RunBuilder], S], everything: bool
) -> list[S]:
    picks, met, sinks = [str(name) for name in listed(inputs[0].columns.pick)], {}, []
    for source in inputs:
        require_one_meaning(source.columns)
        own: dict[str, S] = {}
        for batch in map(_without_secrets, source.batches(everything=everything)):
            for name, part in _by_run(batch, source, met):
                if name in picks or not picks:
                    own[name] = own.get(name) or sink(RunBuilder(name, source, vocabulary))
                    for episodes in own[name].run.episodes(part):
                        own[name].take(episodes)
        sinks += [one for one in own.values() if one.run.outcomes.counts or one.run.outcomes.errors]
    _require_picked(inputs[0], picks, list(met))
    if not sinks:
        chosen = "".join(f" where {key} is {value!r}" for key, value in inputs[0].columns.choose.items())
        raise InputError(f"{inputs[0].origin} has no episodes{chosen}: give a table with a row for each")
    for one in sinks:
        one.run.settle()
    return sinks


def _without_secrets(batch: Batch) -> Batch:
    columns = (column for column in batch.frame if column.dtype == pl.String and is_secret(column.name))
    masked = [
        column.replace({text: withheld(text) for text in column.drop_nulls().unique() if text})
        for column in columns
        if column.n_unique() <= MOST_SECRETS
    ]
    return replace(batch, frame=batch.frame.with_columns(masked)) if masked else batch


def _require_picked(source: Input, picks: list[str], met: list[str]) -> None:
    way = f"--pick one of {listing(met)}" if len(met) > 1 else "name the column of runs with --run-column"
    for name in picks:
        if name not in met:
            raise InputError(f"{source.origin} has no run {name!r}: {way}")


def _chosen(batch: Batch, choose: Mapping[str, Any]) -> Batch:
    for name, value in choose.items():
        coded = Coded.of(batch[name])
        batch = batch.keep(coded.where({own for own in coded.values if own and tidy(own) == tidy(value)}))
    return batch


def _by_run(batch: Batch, source: Input, met: dict[str, None]) -> Iterator[tuple[str, Batch]]:
    """The chosen rows of each run. Its name is added to those `met`."""
    batch, column = _chosen(batch, source.columns.choose), source.columns.run_column
    if not len(batch):
        return
    if column is None:
        met[name := source.name or ""] = None
        yield name, batch
        return
    coded = Coded.of(batch[column])
    batch.forbid(coded.where({None}), column, "so the row is in no run: fill it in")
    names = dict.fromkeys(filter(None, coded.values))
    met |= names
    if len(met) > MOST_RUNS:
        raise InputError(f"{source.origin} would make over {MOST_RUNS:,} runs: check --run-column")
    places = {name: place for place, name in enumerate(names)}
    run = np.array([places.get(value, len(names)) for value in coded.values], np.int16)[coded.codes]
    for name, rows in zip(
        names, np.split(run.argsort(kind="stable"), np.bincount(run).cumsum()), strict=False
    ):
        yield name, batch.take(rows)
