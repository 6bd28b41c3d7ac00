"""Whole comparisons as SQL table functions, which run the same code as Python.

DuckDB has no table functions in Python, but it works out a file's name before it asks for the file's columns. So
each is a macro that reads a Parquet file, which a scalar function writes.
"""

import glob
import json
import shutil
import tempfile
import weakref
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from duckdb import DuckDBPyConnection

from rundelta.api.options import SettingOptions
from rundelta.api.result import Result
from rundelta.artifacts.identity import LAYERED
from rundelta.artifacts.views import SLICE_NUMBER
from rundelta.base.errors import RundeltaError
from rundelta.store.engine import identifier, literal, query

Compare = Callable[..., Result]

TABLES = {
    "compare": "cells",
    **{f"compare_{table}": table for table in ("overall", "slices", "findings", "coverage")},
    "flips": "flips",
}
_SETTINGS = [name for name in SettingOptions.__annotations__ if name not in LAYERED]


def register(connection: DuckDBPyConnection, compare: Compare) -> None:
    folder = Path(tempfile.mkdtemp(prefix="rundelta-"))

    @cache
    def result(question: str) -> Result:
        settings: dict[str, Any] = json.loads(question)
        return compare(settings.pop("before"), settings.pop("after"), **settings)

    @cache
    def answer(table: str, question: str) -> str:
        """A path, or `!` and the reason why there is none."""
        try:
            frame = getattr(result(question), table)
        except RundeltaError as error:
            return f"!{error}"
        frame.write_parquet(path := folder / f"{table}-{answer.cache_info().misses}.parquet")
        return glob.escape(str(path))

    def call(table: str, question: str) -> str:
        return answer(table, question)

    weakref.finalize(call, shutil.rmtree, folder, ignore_errors=True)
    connection.create_function("_comparison", call)
    names = [identifier(name) for name in _SETTINGS]
    arguments = {
        "settings": ", ".join(f"{name} := NULL" for name in names),
        "passed": ", ".join(f"{name} := {name}" for name in names),
    }
    for name, table in TABLES.items():
        more = f", {SLICE_NUMBER}" if table == "slices" else ""
        connection.execute(query("compare", name=name, table=literal(table), more=more, **arguments))
