"""Small ways to make tables and to look at the runs that they become."""

import json

import polars as pl

from rundelta.readers.tables import Columns, load
from rundelta.store.engine import cursor


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def episodes(source):
    """What a comparison reads of a loaded or a stored run."""
    with cursor() as connection:
        columns = "config_hash, config, seed, replicate_index, outcome, t, horizon, case_id"
        columns += ", weight" * getattr(source, "weighted", False)
        return connection.sql(f"SELECT {columns} FROM {source.relation(connection)} ORDER BY ALL").pl()


def read(source, **columns):
    return episodes(load(source, Columns(**columns)))


def axis_values(source, axis="x"):
    """The values of one axis, in the order that `seed` gives."""
    return [json.loads(config)[axis] for config in episodes(source).sort("seed")["config"]]


def numbered(values):
    return pl.DataFrame({"x": values, "seed": range(len(values)), "outcome": "pass"})
