"""DuckDB connections, the queries in sql/, and safe ways to put values into them."""

import os
import re
import secrets
import tempfile
import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection

from rundelta.base.errors import InputError, RundeltaError, StoreError, hides_interrupt
from rundelta.base.forks import require_threads

_SQL = Path(__file__).parents[1] / "sql"


def connect() -> DuckDBPyConnection:
    """A database of its own, which never fetches an extension or spills into the working folder."""
    require_threads()
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": f"{tempfile.gettempdir()}/rundelta-{secrets.token_hex(8)}",
        }
    )
    # In Jupyter without ipywidgets, DuckDB shows no bar and refuses to have the setting changed.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    return connection


_opening = threading.Lock()


@cache
def _database_of(process: int) -> DuckDBPyConnection:
    return connect()


def shared_database() -> DuckDBPyConnection:
    """Opening it costs as much as a small comparison, and leaves Python free for another thread."""
    require_threads()  # before a lock that a lost thread may hold
    with _opening:
        return _database_of(os.getpid())


@contextmanager
def cursor() -> Generator[DuckDBPyConnection]:
    """A private cursor for our own queries."""
    with shared_database().cursor() as own, refusals():
        yield own


def register(connection: DuckDBPyConnection, frame: pl.DataFrame | pa.Table) -> str:
    """A name for the frame on this connection."""
    # As a table, its text is not copied, and DuckDB knows its size when it picks the sides of a join.
    # `pa.table` would import pandas.
    table = frame if isinstance(frame, pa.Table) else pa.RecordBatchReader.from_stream(frame).read_all()
    connection.register(name := f"frame_{secrets.token_hex(6)}", table)
    return name


@contextmanager
def refusals() -> Generator[None]:
    """Turn DuckDB's complaints about a query or a file into ours."""
    try:
        yield
    except duckdb.InterruptException:
        raise KeyboardInterrupt from None
    except Exception as error:
        if hides_interrupt(error):
            raise KeyboardInterrupt from None
        if isinstance(error, duckdb.Error):
            raise _refusal(str(error)) from error
        raise


def _refusal(message: str) -> RundeltaError:
    cause = " ".join(message.split("\n\nLINE ")[0].split()).removeprefix("Invalid Input Error: ")
    if re.search(r"part-\d+\.parquet", cause):
        return StoreError(f"a run is damaged: {cause}. Restore that file, or leave its run out")
    return InputError(cause)


@cache
def _text(name: str) -> str:
    return (_SQL / f"{name}.sql").read_text(encoding="utf-8")


def query(name: str, /, **pieces: object) -> str:
    """The text of sql/<name>.sql, with each `{{piece}}` filled in by SQL that is already quoted."""
    return re.sub(r"\{\{(\w+)\}\}", lambda found: str(pieces[found[1]]), _text(name))


def literal(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def plain_identifier(name: str) -> str:
    """For SQL that people read: quoted only where it must be."""
    return name if re.fullmatch(r"[a-z_][a-z0-9_]*", name) and name not in _keywords() else identifier(name)


@cache
def _keywords() -> set[str]:
    with cursor() as connection:
        found = connection.sql(
            "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
        )
        return {word for (word,) in found.fetchall()}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
