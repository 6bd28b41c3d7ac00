"""The format's long table, poisson.table/1."""

import json

import polars as pl
import pyarrow as pa

from rundelta.base.canonical import canonical_json
from rundelta.decide.frames import CELL_COLUMNS
from rundelta.store.engine import cursor, query, register

_NUMBERS = [name for name, kind in CELL_COLUMNS.items() if kind.is_numeric()]
_CELLS_PER_GROUP = 20_000  # of the Parquet file's rows, which are never all in memory at once


def long_table(cells: pl.DataFrame) -> pl.DataFrame:
    """As a result holds it before it is saved, without an artifact's id."""
    metrics = pl.DataFrame(_metrics(cells))
    return _keys(cells, None)[metrics["cell"]].hstack(metrics.drop("cell"))


def long_table_parquet(cells: pl.DataFrame, artifact_id: str) -> bytes:
    """Written by Arrow, which alone keeps the format's plain `string` columns and the same bytes every time."""
    import pyarrow.parquet as pq

    groups = (_row_group(some, artifact_id) for some in cells.iter_slices(_CELLS_PER_GROUP))
    first, sink = next(groups), pa.BufferOutputStream()
    options = {"compression": "zstd", "write_statistics": ["event"], "store_schema": False}
    with pq.ParquetWriter(sink, first.schema, **options) as writer:
        writer.write_table(first)
        for group in groups:
            writer.write_table(group)
    return sink.getvalue().to_pybytes()


def _row_group(cells: pl.DataFrame, artifact_id: str) -> pa.Table:
    """Keys go as dictionaries, which Parquet stores anyway, so that their text is never repeated."""
    metrics = _metrics(cells)
    cell = metrics["cell"].combine_chunks()
    keys = {key.name: key.to_arrow().dictionary_encode().take(cell) for key in _keys(cells, artifact_id)}
    return pa.table(keys | {name: metrics[name] for name in metrics.column_names[1:]})


def _keys(cells: pl.DataFrame, artifact_id: str | None) -> pl.DataFrame:
    # The table spells non-ASCII text as it is, where runs escape it.
    escaped = cells["config"].filter(cells["config"].str.contains("\\u", literal=True)).unique()
    spelled = {config: canonical_json(json.loads(config)) for config in escaped}
    return cells.select(
        artifact_id=pl.lit(artifact_id, pl.String),
        event="event",
        condition=pl.col("config").replace(spelled),
        condition_hash="config_hash",
    )


def _metrics(cells: pl.DataFrame) -> pa.Table:
    inputs = cells[[*_NUMBERS, "mde_rise_note", "mde_fall_note"]].with_row_index("cell")
    with cursor() as connection:
        return connection.sql(query("long_table", cells=register(connection, inputs))).to_arrow_table()
