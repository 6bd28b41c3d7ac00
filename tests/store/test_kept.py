"""A user's other columns come back typed, with the values that were given."""

import math

import pytest

from rundelta.store.catalog import Catalog
from rundelta.store.engine import cursor
from rundelta.store.held import held
from tests.stores import episodes, write_run

METAS = [
    '{"a/b":1,"cost":1,"id":18446744073709551615,"mixed":1.5,"none":null,"ok":true,"tags":["x"]}',
    '{"a/b":-2,"cost":NaN,"id":1,"mixed":"high","ok":false,"tags":null}',
    '{"cost":-Infinity}',
    "{}",
]


def values(run, *names):
    with cursor() as connection:
        columns = ", ".join(f"kept_{place}" for place in range(len(names)))
        found = f"SELECT {columns} FROM {run.relation(connection, names)} ORDER BY replicate_index"
        return dict(zip(names, map(list, zip(*connection.sql(found).fetchall(), strict=True)), strict=True))


def with_metas(root, name, metas):
    rows = episodes({"task": "a"}, ["ok"] * len(metas))
    write_run(root, name, [row | {"meta": meta} for row, meta in zip(rows, metas, strict=True)], part_rows=1)
    return Catalog.read(root).find(name)


@pytest.mark.parametrize("hold", [held, lambda run: run])
def test_another_tools_run_has_its_meta_as_typed_columns(tmp_path, hold):
    run = hold(with_metas(tmp_path, "theirs", METAS))
    assert run.kept == {
        "wall_time": "DOUBLE", "a/b": "BIGINT", "cost": "DOUBLE", "id": "VARCHAR", "mixed": "VARCHAR",
        "none": "DOUBLE", "ok": "BOOLEAN", "tags": "JSON",
    }  # fmt: skip
    assert values(run, *run.kept, "absent") == {
        "wall_time": [0.1] * 4,
        "a/b": [1, -2, None, None],
        "cost": pytest.approx([1, math.nan, -math.inf, None], nan_ok=True),
        "id": ["18446744073709551615", "1", None, None],
        "mixed": ["1.5", "high", None, None],
        "none": [None] * 4,
        "ok": [True, False, None, None],
        "tags": ['["x"]', None, None, None],
        "absent": [None] * 4,
    }
