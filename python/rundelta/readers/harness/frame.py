"""Episodes as a frame: axes, outcome, error and facts, then the metadata that could serve as axes."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from rundelta.base.secrets import is_secret
from rundelta.readers.harness.log import Episode
from rundelta.readers.harness.scores import is_number

Column = tuple[str, list[Any]]

NUMBERS = ("score", "input_tokens", "output_tokens", "total_tokens", "cost_usd", "latency_s")
"""The facts that have one name in every harness. A log that never records one has no such column."""
UNSCORED = "unscored"
OMITTED: list[Any] = []
"""Stands for a value that is no label, so that its column is dropped and the value need not be kept."""
MAX_LABEL = 100
MAX_COLUMNS = 200
_MAX_ERROR = 200
_PROSE = {
    *("answer", "completion", "context", "input", "instruction", "messages", "output", "passage"),
    *("problem", "prompt", "query", "question", "response", "solution", "target", "text", "transcript"),
}


def is_label(name: str, value: object) -> bool:
    """Whether a value describes a sample, and is not a secret or a piece of its prompt or transcript."""
    if isinstance(value, str):
        return (
            len(value) <= MAX_LABEL
            and "\n" not in value
            and name.lower() not in _PROSE
            and not is_secret(name)
        )
    return not isinstance(value, list | dict)


def to_frame(axes: Sequence[str], episodes: Sequence[Episode]) -> tuple[pl.DataFrame, list[str]]:
    """The frame, and the names of the columns that came from metadata."""
    columns: dict[str, list[Any]] = {
        axis: [episode.condition[index] for episode in episodes] for index, axis in enumerate(axes)
    }
    columns["outcome"] = [episode.outcome for episode in episodes]
    columns["error"] = [None if episode.outcome else _summary(episode.error) for episode in episodes]
    _add(columns, _facts([episode.facts for episode in episodes]), "other_")
    own = len(columns)
    _add(columns, _labels([episode.metadata for episode in episodes]), "metadata_")
    return pl.DataFrame([_series(*column) for column in columns.items()]), list(columns)[own:]


def keys_of(rows: Iterable[Iterable[str]]) -> list[str]:
    """Every key that any of the rows has, in the order met."""
    return list({name: None for row in rows for name in row})


def _add(columns: dict[str, list[Any]], more: Iterable[Column], prefix: str) -> None:
    taken = {name.lower() for name in columns}  # the store's SQL ignores the case of column names
    for name, values in more:
        while not name or name.lower() in taken:
            name = prefix + name
        taken.add(name.lower())
        columns[_text(name)] = values


def _facts(rows: list[Mapping[str, Any]]) -> Iterator[Column]:
    columns = {name: [row.get(name) for row in rows] for name in keys_of(rows)[:MAX_COLUMNS]}
    for name in columns.keys() & NUMBERS:
        columns[name] = [value if is_number(value) else None for value in columns[name]]
    if "input_tokens" in columns and "total_tokens" not in columns:
        pairs = zip(columns["input_tokens"], columns["output_tokens"], strict=True)
        columns["total_tokens"] = [None if a is None or b is None else a + b for a, b in pairs]
    for name, values in columns.items():
        if name not in NUMBERS or any(value is not None for value in values):
            yield name, values


def _labels(rows: list[Mapping[str, Any]]) -> Iterator[Column]:
    for name in keys_of(rows)[:MAX_COLUMNS]:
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
    if float in set(map(type, values)):
        values = [None if isinstance(value, float) and math.isnan(value) else value for value in values]
    types = set(map(type, values)) - {type(None)}
    if types == {str} and "".join(filter(None, values)).isascii():
        return pl.Series(name, values, pl.String)
    if types == {bool}:
        return pl.Series(name, values, pl.Boolean)
    if types and types <= {int, float} and all(abs(v) <= 2**53 for v in values if type(v) is int):
        return pl.Series(name, values, pl.Int64 if types == {int} else pl.Float64)
    return pl.Series(name, [None if value is None else _text(value) for value in values], pl.String)
