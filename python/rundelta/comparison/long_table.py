"""The format's long table, poisson.table/1."""

import json

import polars as pl

from rundelta.base.canonical import canonical_json
from rundelta.comparison.frames import CELL_COLUMNS
from rundelta.store.engine import cursor, query


def long_table_inputs(cells: pl.DataFrame, artifact_id: str | None) -> pl.DataFrame:
    """What sql/long_table.sql reads as `cells`."""
    # The table spells non-ASCII text as it is, where runs escape it.
    escaped = cells["config"].filter(cells["config"].str.contains("\\u", literal=True)).unique()
    spelled = {config: canonical_json(json.loads(config)) for config in escaped}
    return cells.select(
        "event",
        "config_hash",
        *CELL_COLUMNS,
        artifact_id=pl.lit(artifact_id, pl.String),
        condition=pl.col("config").replace(spelled),
    )


def long_table(cells: pl.DataFrame, artifact_id: str | None = None) -> pl.DataFrame:
    with cursor() as connection:
        return (
            connection.register("cells", long_table_inputs(cells, artifact_id)).sql(query("long_table")).pl()
        )


def long_table_parquet(cells: pl.DataFrame, artifact_id: str) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with cursor() as connection:
        table = (
            connection.register("cells", long_table_inputs(cells, artifact_id))
            .sql(query("long_table"))
            .to_arrow_table()
        )
    pq.write_table(table, sink := pa.BufferOutputStream(), compression="zstd", store_schema=False)
    return sink.getvalue().to_pybytes()
