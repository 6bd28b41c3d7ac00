"""The format's long table, poisson.table/1."""

import polars as pl
import pyarrow as pa

from rundelta.artifacts.tables import COLUMNS
from rundelta.store.engine import cursor, query, register

_KEYS = "event, condition, condition_hash"


def long_table(cells: pl.DataFrame, artifact_id: str | None = None) -> pl.DataFrame:
    """The cells' numbers stand in for the id in the query, so that each cell's keys are read once and shared."""
    numbered = cells.select(COLUMNS["cells"]).with_row_index("artifact_id")
    with cursor() as connection:
        rows = query("long_table", cells=register(connection, numbered))
        keys = connection.sql(f"SELECT {_KEYS} FROM ({rows}) WHERE arm = 'a' AND metric = 'n'").pl()
        metrics = connection.sql(f"SELECT * EXCLUDE ({_KEYS}) FROM ({rows})").pl()
    keys = keys.select(pl.lit(artifact_id, pl.String).alias("artifact_id"), pl.all())
    return keys[metrics["artifact_id"]].hstack(metrics.drop("artifact_id"))


def long_table_parquet(cells: pl.DataFrame, artifact_id: str) -> bytes:
    """Written by Arrow, which alone keeps the format's plain `string` columns and the same bytes every time."""
    import pyarrow.parquet as pq

    rows, sink = long_table(cells, artifact_id).to_arrow(), pa.BufferOutputStream()
    plain = pa.schema(
        (key.name, key.type if key.type == pa.float64() else pa.string()) for key in rows.schema
    )
    options = {"compression": "zstd", "write_statistics": ["event"], "store_schema": False}
    pq.write_table(rows.cast(plain).combine_chunks(), sink, **options)
    return sink.getvalue().to_pybytes()
