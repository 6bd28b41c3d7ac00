"""The format's long table, poisson.table/1."""

import json

import polars as pl
import pyarrow as pa

from rundelta.base.canonical import canonical_json
from rundelta.comparison.frames import CELL_COLUMNS
from rundelta.store.engine import cursor, query

_READ = [
    name for name, kind in CELL_COLUMNS.items() if kind in (pl.Int64, pl.Float64) or name.endswith("_note")
]
_CELLS_PER_GROUP = 20_000  # of the Parquet file's rows, which are never all in memory at once


def long_table(cells: pl.DataFrame, artifact_id: str | None = None) -> pl.DataFrame:
    return pl.DataFrame(_unpivoted(cells, artifact_id))


def long_table_parquet(cells: pl.DataFrame, artifact_id: str) -> bytes:
    """Written by Arrow, which alone keeps the format's plain `string` columns and the same bytes every time."""
    import pyarrow.parquet as pq

    groups = (_unpivoted(some, artifact_id) for some in cells.iter_slices(_CELLS_PER_GROUP))
    first, sink = next(groups), pa.BufferOutputStream()
    with pq.ParquetWriter(sink, first.schema, compression="zstd", write_statistics=["event"]) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)
    return sink.getvalue().to_pybytes()


def _unpivoted(cells: pl.DataFrame, artifact_id: str | None) -> pa.Table:
    # The table spells non-ASCII text as it is, where runs escape it.
    escaped = cells["config"].filter(cells["config"].str.contains("\\u", literal=True)).unique()
    spelled = {config: canonical_json(json.loads(config)) for config in escaped}
    named = {"artifact_id": pl.lit(artifact_id, pl.String), "condition": pl.col("config").replace(spelled)}
    inputs = cells.select("event", "config_hash", *_READ, **named).to_arrow()
    with cursor() as connection:
        return connection.register("cells", inputs).sql(query("long_table")).to_arrow_table()
