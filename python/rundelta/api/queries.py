"""SQL over a store."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import duckdb
import polars as pl
from duckdb import DuckDBPyConnection

from rundelta.base.errors import InputError, first_line
from rundelta.base.threads import interruptible, side_by_side
from rundelta.store import engine, functions, views
from rundelta.store.catalog import Catalog


def _loaded_on_use(module: str, name: str) -> views.View:
    return lambda catalog: import_module(module).VIEWS[name](catalog)


_ELSEWHERE = {
    "evidence": "rundelta.api.evidence",
    **dict.fromkeys(
        ("artifacts", "conditions", "cells", "overall", "slices", "coverage"), "rundelta.artifacts.views"
    ),
}
VIEWS = views.VIEWS | {name: _loaded_on_use(module, name) for name, module in _ELSEWHERE.items()}


def views_script(catalog: Catalog, names: Iterable[str] = VIEWS) -> str:
    return "".join(
        f"CREATE OR REPLACE VIEW {name} AS\n{VIEWS[name](catalog).rstrip()};\n\n" for name in names
    )


_COMPARISON = re.compile(r"\b(compare(_\w+)?|flips)\b", re.IGNORECASE)


def connect(root: Path, compare: Callable[..., Any], query: str | None = None) -> DuckDBPyConnection:
    """A connection with every view and function, or only those that `query` mentions."""
    words = {*VIEWS, *functions.NAMES} if query is None else set(re.findall(r"\w+", query.lower()))
    if words & {"show", "information_schema", "duckdb_views", "duckdb_columns", "duckdb_functions"}:
        return connect(root, compare)
    catalog, connection = side_by_side(lambda: Catalog.read(root), engine.connect)
    with engine.refusals():
        connection.execute(views_script(catalog, [name for name in VIEWS if name in words]))
    if not words.isdisjoint(functions.NAMES):
        functions.register(connection)
    if query is None or _COMPARISON.search(query):
        from rundelta.api.comparisons_in_sql import register

        register(connection, compare)
    return connection


def run(root: Path, compare: Callable[..., Any], query: str, frames: Mapping[str, Any]) -> pl.DataFrame:
    connection = connect(root, compare, query)

    def stop() -> None:
        with suppress(duckdb.ConnectionException):  # the query has just ended
            connection.interrupt()

    return interruptible(lambda: _answer(connection, query, frames), stop)


def _answer(connection: DuckDBPyConnection, query: str, frames: Mapping[str, Any]) -> pl.DataFrame:
    with connection, engine.refusals():
        for name, frame in frames.items():
            connection.register(name, frame)
        try:
            relation = connection.sql(query)
        except duckdb.CatalogException as error:
            if "Table with name" not in str(error):
                raise
            raise InputError(f"{first_line(error)} The views are {', '.join(VIEWS)}") from None
        return pl.DataFrame() if relation is None else _plain_integers(_portable(relation).pl())


def _portable(relation: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """Types that Polars, JSON or CSV lack become text."""
    alien = [re.search(r"\b(INTERVAL|UNION|BLOB|BIT|BIGNUM|VARIANT)\b", str(kind)) for kind in relation.types]
    if not any(alien):
        return relation
    columns = enumerate(zip(relation.columns, alien, strict=True), 1)
    return relation.project(
        ", ".join(
            f"#{at}{'::VARCHAR' if cast else ''} AS {engine.identifier(name)}" for at, (name, cast) in columns
        )
    )


def _plain_integers(frame: pl.DataFrame) -> pl.DataFrame:
    """DuckDB's sums arrive as decimals; whole ones that fit become integers again."""
    whole = (column for column in frame if isinstance(column.dtype, pl.Decimal) and not column.dtype.scale)
    casts = ((column, column.cast(pl.Int64, strict=False)) for column in whole)
    return frame.with_columns(cast for column, cast in casts if cast.null_count() == column.null_count())
