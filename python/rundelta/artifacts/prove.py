"""Results that hold only the format's own files, as Prove's do: our tables, out of their JSON."""

import glob
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from rundelta.artifacts.descriptor import Outline, damaged
from rundelta.base.errors import InputError
from rundelta.comparison.frames import CELL_COLUMNS, COVERAGE_COLUMNS
from rundelta.comparison.settings import DEFAULT_THRESHOLD
from rundelta.store.axes import axis_columns
from rundelta.store.engine import cursor, literal, query
from rundelta.store.manifest import AxisType


def outline(path: Path, document: dict[str, Any], runs: tuple[str, str]) -> Outline:
    """Prove saves neither the runs' names nor the axes' types: ids stand in, and the values tell."""
    try:
        events = document["by_event"]
        configs = [cell["config"] for event in events.values() for cell in event["cells"]]
        configs += [row["config"] for row in document.get("coverage") or ()]
        return Outline(
            names=runs,
            events=[(name, event.get("kind")) for name, event in events.items()],
            axis_types=_axis_types(configs),
            threshold=document.get("threshold") or DEFAULT_THRESHOLD,
            comparison_verdict=document.get("comparison_verdict") or document["verdict"],
        )
    except (KeyError, TypeError, AttributeError, ValidationError):
        raise damaged(path, "it does not have the shape of the format's result") from None


def _axis_types(configs: list[dict[str, Any]]) -> dict[str, AxisType]:
    axes = dict.fromkeys(axis for config in configs for axis in config)
    numeric = {axis for axis in axes if all(type(config.get(axis)) in (int, float) for config in configs)}
    return {axis: "continuous" if axis in numeric else "categorical" for axis in axes}


def paths(files: Iterable[Path]) -> str:
    """A SQL list of exactly these files."""
    return "[" + ", ".join(literal(glob.escape(str(file))) for file in files) + "]"


def table(name: str, path: Path, types: Mapping[str, AxisType], axes: Mapping[str, str]) -> pl.DataFrame:
    """`cells`, `overall`, `slices` or `coverage`, with the columns that a fresh result has."""
    columns = {
        "cells": f"event, config_hash, {axis_columns(types, axes)} {', '.join(CELL_COLUMNS)}",
        "coverage": f"config_hash, {axis_columns(types, axes)} {', '.join(COVERAGE_COLUMNS)}, config",
    }.get(name, "* EXCLUDE (artifact_id)")
    rows = query(f"views/saved/json_{name}", results=paths([path]))
    try:
        with cursor() as connection:
            return connection.sql(f"SELECT {columns} FROM ({rows})").pl()
    except InputError as error:
        raise damaged(path, error) from None
