"""Episodes as a frame: axes, outcome and error, then the metadata that could serve as axes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from rundelta.readers.harness.log import Episode

UNSCORED = "unscored"
OMITTED: list[Any] = []
"""Stands for a value that is no label, so that its column is dropped and the value need not be kept."""
MAX_LABEL = 100
MAX_METADATA_COLUMNS = 200
_MAX_ERROR = 200
_PROSE = {
    *("answer", "completion", "context", "input", "instruction", "messages", "output", "passage"),
    *("problem", "prompt", "query", "question", "response", "solution", "target", "text", "transcript"),
}


def is_label(name: str, value: object) -> bool:
    """Whether a value describes a sample, and is not a piece of its prompt or transcript."""
    if isinstance(value, str):
        return len(value) <= MAX_LABEL and "\n" not in value and name.lower() not in _PROSE
    return not isinstance(value, list | dict)


def to_frame(axes: Sequence[str], episodes: Sequence[Episode]) -> tuple[pl.DataFrame, list[str]]:
    """The frame, and the names of the columns that came from metadata."""
    columns: dict[str, list[Any]] = {
        axis: [episode.condition[index] for episode in episodes] for index, axis in enumerate(axes)
    }
    columns["outcome"] = [episode.outcome for episode in episodes]
    columns["error"] = [None if episode.outcome else _summary(episode.error) for episode in episodes]
    for name in keys_of([episode.facts for episode in episodes]):
        columns[name] = [episode.facts.get(name) for episode in episodes]
    own = len(columns)
    taken = {name.lower() for name in columns}
    for name, values in _labels([episode.metadata for episode in episodes]):
        # The store's SQL ignores the case of column names.
        while not name or name.lower() in taken:
            name = f"metadata_{name}"
        taken.add(name.lower())
        columns[_text(name)] = values
    return pl.DataFrame([_series(*column) for column in columns.items()]), list(columns)[own:]


def keys_of(rows: Iterable[Iterable[str]]) -> list[str]:
    """Every key that any of the rows has, in the order met."""
    return list({name: None for row in rows for name in row})


def _labels(rows: list[Mapping[str, Any]]) -> Iterator[tuple[str, list[Any]]]:
    for name in keys_of(rows)[:MAX_METADATA_COLUMNS]:
        values = [row.get(name) for row in rows]
        if all(is_label(name, value) for value in values) and any(value is not None for value in values):
            yield name, values


def _summary(error: object) -> str:
    return str(error or "").strip().partition("\n")[0][:_MAX_ERROR] or UNSCORED


def _text(value: object) -> str:
    spelled = str(value).lower() if isinstance(value, bool) else str(value)
    return spelled.encode(errors="backslashreplace").decode()


def _series(name: str, values: list[Any]) -> pl.Series:
    """A typed column where every value fits one type exactly; otherwise text, which merges nothing."""
    values = [None if isinstance(value, float) and math.isnan(value) else value for value in values]
    types = {type(value) for value in values} - {type(None)}
    if types == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if types and types <= {int, float} and all(abs(v) <= 2**53 for v in values if type(v) is int):
        return pl.Series(name, values, pl.Int64 if types == {int} else pl.Float64)
    return pl.Series(name, [None if value is None else _text(value) for value in values], pl.String)
