"""Importing a large table, against a plain DuckDB copy of the same file to Parquet."""

import tempfile
from pathlib import Path

import duckdb

from benchmarks.timing import fresh, print_table
from rundelta.readers.tables import Columns, add

ROWS = 10_000_000
COLUMNS = Columns(axes=["task", "level"], pair_by="seed", success="pass")
# 1,000 conditions, each run on every seed, and a column that is kept in meta.
TABLE = """
    SELECT 'task-' || i % 250 AS task, (i // 250 % 4) / 4 AS level, i // 1000 AS seed,
           ['pass', 'pass', 'fail', 'timeout'][(hash(i) % 4)::INT + 1] AS outcome,
           (hash(i, 1) % 5000)::INT AS tokens
    FROM range({rows}) AS rows(i)
"""


def write(query, path):
    duckdb.execute(f"SET enable_progress_bar = false; COPY ({query}) TO '{path}'")


def copy(path):
    with tempfile.TemporaryDirectory() as folder:
        write(f"FROM '{path}'", f"{folder}/copy.parquet")


def store(path):
    with tempfile.TemporaryDirectory() as folder:
        return add(Path(folder), path, COLUMNS)[0].episodes


def measure(folder, suffix):
    results = {}
    for rows in (ROWS // 2, ROWS):
        path = folder / f"{rows}.{suffix}"
        write(TABLE.format(rows=rows), path)
        results[rows] = fresh(store, path, repeats=1, keep=int)
        assert results[rows].value == rows
    half, ours, floor = results[ROWS // 2], results[ROWS], fresh(copy, path, repeats=1)
    return (
        suffix,
        floor.seconds,
        ours.seconds,
        ours.seconds / floor.seconds,
        "3",
        half.peak_mb,
        ours.peak_mb,
    )


if __name__ == "__main__":
    header = ["10M rows", "DuckDB copy, s", "import, s", "ratio", "at most", "MB at 5M rows", "MB at 10M"]
    with tempfile.TemporaryDirectory() as folder:
        print_table(header, (measure(Path(folder), suffix) for suffix in ("csv", "parquet", "jsonl")))
