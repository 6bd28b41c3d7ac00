"""The format's hashes, for a whole column at a time."""

import polars as pl

from rundelta.store.engine import cursor, register


def hashed_conditions(configs: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"config_hash": _each("sha256(cell)[:16]", configs), "config": configs})


def key_hashes(keys: pl.Series) -> pl.Series:
    """63 bits, so that a hash is a valid `replicate_index`."""
    return _each("(md5_number_lower(cell) >> 1)::BIGINT", keys)


def _each(function: str, cells: pl.Series) -> pl.Series:
    with cursor() as connection:
        table = register(connection, cells.to_frame("cell"))
        return connection.sql(f"SELECT {function} FROM {table}").pl().to_series()
