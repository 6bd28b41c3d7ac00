"""The format's long table, poisson.table/1."""

import polars as pl
import pyarrow as pa

from rundelta.artifacts.tables import COLUMNS
from rundelta.store.engine import cursor, query, register


def long_table(cells: pl.DataFrame, artifact_id: str | None = None) -> pl.DataFrame:
    return pl.DataFrame(_rows(cells, artifact_id))


def long_table_parquet(cells: pl.DataFrame, artifact_id: str) -> bytes:
    """Written by Arrow, which alone keeps the format's plain `string` columns and the same bytes every time."""
    import pyarrow.parquet as pq

    rows, sink = _rows(cells, artifact_id).combine_chunks(), pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", write_statistics=["event"], store_schema=False)
    return sink.getvalue().to_pybytes()


def _rows(cells: pl.DataFrame, artifact_id: str | None) -> pa.Table:
    keyed = cells.select(*COLUMNS["cells"], artifact_id=pl.lit(artifact_id, pl.String))
    with cursor() as connection:
        return connection.sql(query("long_table", cells=register(connection, keyed))).to_arrow_table()
