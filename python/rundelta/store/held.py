"""Runs of many small parts, read once into memory. Polars opens a file in half of DuckDB's time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl
from duckdb import DuckDBPyConnection

from rundelta.store.engine import register
from rundelta.store.kept import POLARS
from rundelta.store.run import Run, fetch
from rundelta.store.schema import EPISODES

# A larger part costs little to open beside reading it, and DuckDB counts it faster from the file.
MOST_PART_BYTES, MOST_RUN_BYTES = 32 * 2**10, 64 * 2**20
MOST_EPISODES = 2_000_000  # of about 100 bytes in memory, however well their parts compress

_COMPARED = ("config_hash", "config", "seed", "replicate_index", "outcome", "t", "horizon", "case_id")


@dataclass(frozen=True)
class HeldRun(Run):
    """A stored run with only the columns that a comparison reads."""

    episodes: pl.DataFrame = field(compare=False, repr=False)

    def relation(self, connection: DuckDBPyConnection, kept: Sequence[str] = ()) -> str:
        return super().relation(connection, kept) if kept else register(connection, self.episodes)


def held(run: Run) -> Run:
    """The same run, from memory where that is faster."""
    # Whatever Polars cannot read is left to DuckDB, which casts what it can and names a damaged part.
    with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        size = sum(part.st_size for part in run.part_stats)
        if not run.is_merged and 0 < size <= min(MOST_PART_BYTES * len(run.parts), MOST_RUN_BYTES):
            run.require_whole()
            fetch([run])
            episodes = _scan(run).head(MOST_EPISODES + 1).collect().rechunk()
            if episodes.height <= MOST_EPISODES:
                return HeldRun(run.root, run.id, run.name, run.manifest, episodes, first_parts=len(run.parts))
    return run


def _scan(run: Run) -> pl.LazyFrame:
    added = {one.column: POLARS[one.type] for one in (run.manifest.own.kept or {}).values() if one.column}
    scan = pl.scan_parquet(
        run.parts,
        schema={**pl.Schema(EPISODES), **added},
        missing_columns="insert",
        extra_columns="raise",  # `Outcome` is `outcome` to DuckDB, and here would leave that column null
        glob=False,
        hive_partitioning=False,
    )
    return scan.select(_COMPARED)
