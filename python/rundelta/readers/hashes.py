"""The format's hashes, for a whole column at a time."""

import polars as pl

from rundelta.store.engine import cursor, register


def config_hashes(configs: pl.Series) -> pl.Series:
    return _each("sha256(cell)[:16]", configs)


def key_hashes(keys: pl.Series) -> pl.Series:
    """63 bits, so that a hash is a valid `replicate_index`."""
    return _each("(md5_number_lower(cell) >> 1)::BIGINT", keys)


def _each(function: str, cells: pl.Series) -> pl.Series:
    with cursor() as connection:
        table = register(connection, cells.to_frame("cell"))
        return connection.sql(f"SELECT {function} FROM {table}").pl().to_series()
