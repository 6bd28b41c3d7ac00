"""Runs of many small parts, read once into memory. Polars opens a file in half of DuckDB's time."""

from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl
from duckdb import DuckDBPyConnection

from rundelta.store.engine import register
from rundelta.store.run import Run

# A larger part costs little to open beside reading it, and DuckDB counts it faster from the file.
MOST_PART_BYTES, MOST_RUN_BYTES = 32 * 2**10, 64 * 2**20

_COMPARED = pl.Schema(
    dict.fromkeys(("config_hash", "config", "outcome", "case_id"), pl.String)
    | dict.fromkeys(("seed", "replicate_index"), pl.Int64)
    | dict.fromkeys(("t", "horizon"), pl.Float64)
)


@dataclass(frozen=True)
class HeldRun(Run):
    """A stored run with only the columns that a comparison reads."""

    episodes: pl.DataFrame = field(compare=False, repr=False)

    def relation(self, connection: DuckDBPyConnection) -> str:
        return register(connection, self.episodes)


def held(run: Run) -> Run:
    """The same run, from memory where that is faster."""
    # Whatever Polars cannot read is left to DuckDB, which casts what it can and names a damaged part.
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        size = sum(part.st_size for part in run.part_stats)
        if 0 < size <= min(MOST_PART_BYTES * len(run.parts), MOST_RUN_BYTES):
            episodes = _read(run.parts)
            return HeldRun(run.root, run.id, run.name, run.manifest, episodes, first_parts=len(run.parts))
    return run


def _read(parts: list[str]) -> pl.DataFrame:
    scan = pl.scan_parquet(
        parts,
        schema=_COMPARED,
        missing_columns="insert",
        extra_columns="ignore",
        glob=False,
        hive_partitioning=False,
    )
    return scan.collect().rechunk()
