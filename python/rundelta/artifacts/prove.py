"""Results that hold only the format's own files, as Prove's do: our tables, out of their JSON.

That can take a gigabyte, and many more to parse whole. So it is only indexed, and parsed some rows at a time.
"""

import mmap
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, Generic, TypeVar

import polars as pl
from msgspec import MsgspecError, Raw, Struct, json

from rundelta.artifacts.descriptor import Outline, damaged
from rundelta.artifacts.tables import json_rows, select_list
from rundelta.base.errors import InputError
from rundelta.base.settings import DEFAULT_THRESHOLD
from rundelta.store.descriptor import require_format
from rundelta.store.engine import cursor, register
from rundelta.store.manifest import AxisType

ROWS_AT_ONCE = 5_000
Row = TypeVar("Row")


class _Schema(Struct):
    schema: Any = None


class _Condition(Struct):
    config: Raw


class _Event(Struct, Generic[Row]):
    cells: list[Row]
    kind: str | None = None


class _Result(Struct, Generic[Row]):
    verdict: str
    by_event: dict[str, _Event[Row]]
    coverage: list[Row] | None = None
    comparison_verdict: str | None = None
    threshold: float | None = None


@contextmanager
def _reading(path: Path) -> Generator[mmap.mmap]:
    try:
        with path.open("rb") as file:
            yield mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (MsgspecError, InputError, ValueError, RecursionError) as error:
        raise damaged(path, f"it does not have the shape of the format's result: {error!s:.100}") from None


def outline(path: Path, schema: str, runs: tuple[str, str]) -> Outline:
    """Prove saves neither the runs' names nor the axes' types: ids stand in, and the values tell."""
    with _reading(path) as text:
        require_format(json.decode(text, type=_Schema).schema, schema, path)
        result = json.decode(text, type=_Result[_Condition])
        rows = chain(*(event.cells for event in result.by_event.values()), result.coverage or ())
        configs = [
            json.decode(config, type=dict) for config in dict.fromkeys(bytes(row.config) for row in rows)
        ]
        return Outline.model_validate(
            {
                "names": runs,
                "events": [(name, event.kind) for name, event in result.by_event.items()],
                "axis_types": _axis_types(configs),
                "threshold": result.threshold or DEFAULT_THRESHOLD,
                "comparison_verdict": result.comparison_verdict or result.verdict,
            }
        )


def _axis_types(configs: list[dict[str, Any]]) -> dict[str, AxisType]:
    axes = dict.fromkeys(axis for config in configs for axis in config)
    numeric = {axis for axis in axes if all(type(config.get(axis)) in (int, float) for config in configs)}
    return {axis: "continuous" if axis in numeric else "categorical" for axis in axes}


def table(name: str, path: Path, axis_types: Mapping[str, AxisType], unit: str) -> pl.DataFrame:
    """One result's table, with the columns that a fresh result has."""

    def parsed(piece: dict[str, Any]) -> pl.DataFrame:
        with cursor() as connection:
            results = register(
                connection, pl.DataFrame({"filename": "", "content": json.encode(piece).decode()})
            )
            return connection.sql(
                f"SELECT {select_list(name, axis_types, unit)} FROM ({json_rows(name, results)})"
            ).pl()

    with _reading(path) as text:
        return pl.concat(map(parsed, [*_pieces(name, text)] or [{}]))


def _pieces(name: str, text: mmap.mmap) -> Iterator[dict[str, Any]]:
    """Small results that hold the table's rows between them. The format has no `overall` and no `slices`."""
    if name == "cells":
        for event, entry in json.decode(text, type=_Result[Raw]).by_event.items():
            yield from (
                {"by_event": {event: {"event": event, "cells": some}}} for some in _batches(entry.cells)
            )
    elif name == "coverage":
        yield from ({name: some} for some in _batches(json.decode(text, type=_Result[Raw]).coverage or []))


def _batches(rows: list[Raw]) -> Iterator[list[Raw]]:
    return (rows[start : start + ROWS_AT_ONCE] for start in range(0, len(rows), ROWS_AT_ONCE))
