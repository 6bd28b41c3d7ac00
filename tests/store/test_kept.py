"""A user's other columns come back typed, with the values that were given."""

import math

import polars as pl
import pytest

import rundelta as rd
from rundelta.readers.tables import importing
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


def imported(store, name, text, **options):
    (path := store.root.parent / f"{name}.csv").write_text(text)
    return store.add(path, **{"axes": []} | options)


@pytest.fixture
def store(tmp_path):
    return rd.Store(tmp_path / "store")


def same(*expected):
    return pytest.approx(list(expected), nan_ok=True)


def test_an_import_gives_back_its_values_from_columns_and_from_meta(store):
    text = "outcome,a,Cost,cost,flag,n,zip\nok,x,inf,0.5,True,1,007\nok,y,nan,NA,FALSE,NA,8\nok,z,-inf,1.5,,3,9\n"
    run = imported(store, "r", text)
    assert run.kept == {
        "Cost": "DOUBLE", "a": "VARCHAR", "cost": "DOUBLE", "flag": "BOOLEAN", "n": "BIGINT", "zip": "VARCHAR",
    }  # fmt: skip
    given = {
        "Cost": same(math.inf, math.nan, -math.inf),
        "a": ["x", "y", "z"],
        "cost": [0.5, None, 1.5],
        "flag": [True, False, None],
        "n": [1, None, 3],
        "zip": ["007", "8", "9"],
    }
    assert values(run, *given) == given == values(held(run), *given)
    stored = pl.read_parquet(run.parts)
    assert stored["meta"][0] == '{"Cost":Infinity,"a":"x","cost":0.5,"flag":true,"n":1,"zip":"007"}'
    assert stored["meta_cost"].to_list() == given["cost"]
    earlier = with_metas(store.root, "earlier", stored["meta"].to_list())
    assert values(earlier, *given) == given
    for name in "r", "earlier":
        found = store.episodes(name).select("Cost", "kept_cost", "flag").collect()
        assert list(found.to_dict(as_series=False).values()) == [given["Cost"], given["cost"], given["flag"]]


def test_a_column_has_one_type_whatever_the_batches(store, monkeypatch):
    monkeypatch.setattr(importing, "BATCH_ROWS", 1)
    cells = {"late": ["1.50", "2", "high"], "wide": ["1", "NA", "2.5"], "rare": [None, "NA", "7"]}
    run = store.add(pl.DataFrame({"outcome": "ok", **cells}), axes=[])
    assert len({tuple(pl.read_parquet_schema(part).items()) for part in run.parts}) == 1 < len(run.parts)
    assert run.kept == {"late": "VARCHAR", "rare": "BIGINT", "wide": "DOUBLE"}
    assert values(run, *cells) == {"late": cells["late"], "wide": [1, None, 2.5], "rare": [None, None, 7]}


def test_a_tables_own_seed_and_times_read_back(store):
    text = "outcome,seed,t,wall_time,steps\nok,42,0.25,7.5,3\nok,17,9.0,,4\n"
    imported(store, "untimed", text, pair_by=False)
    imported(store, "timed", text, pair_by=False, time="steps")
    found = "SELECT seed, t, wall_time, kept_t FROM episodes WHERE run_name = '{}' ORDER BY replicate_index"
    assert store.sql(found.format("untimed")).rows() == [(42, 0.25, 7.5, 0.25), (17, 9, None, 9)]
    assert store.sql(found.format("timed")).rows() == [(42, 3, 7.5, 0.25), (17, 4, None, 9)]


def test_a_recorded_run_states_its_columns(store):
    with store.record("r") as recorder:
        recorder.add(outcome="ok", cost=1, tags=["a"])
        recorder.flush()
        recorder.add(outcome="ok", cost=2.5)
    assert {name: one.type for name, one in recorder.run.manifest.own.kept.items()} == {
        "cost": "DOUBLE",
        "tags": "JSON",
    }
    assert store.sql("SELECT avg(cost), max(tags ->> 0) FROM episodes").row(0) == (1.75, "a")


def test_text_in_one_run_leaves_the_others_numeric(store):
    imported(store, "a", "outcome,friction,cost\nok,0.3,1\nok,10,2\n", axes="friction")
    imported(store, "b", "outcome,friction,cost\nok,default,free\n", axes="friction")
    assert store.sql("SELECT max(friction), avg(cost) FROM episodes WHERE friction > 0.2").row(0) == (10, 1.5)
    assert store.sql("SELECT count(*) FROM outcome_counts WHERE friction < 2").item() == 1
    odd = store.sql("SELECT friction, friction_text, cost, cost_text FROM episodes WHERE run_name = 'b'")
    assert odd.rows() == [(None, "default", None, "free")]
    assert store.episodes("b").select("friction", "cost").collect().rows() == [("default", "free")]


def test_no_writer_takes_a_nul_in_an_axis_name(store):
    with pytest.raises(rd.InputError, match="NUL"):
        store.add(pl.DataFrame({"a\0b": [1], "outcome": "ok"}), axes="a\0b")
    with pytest.raises(rd.InputError, match="NUL"), store.record(axes="a\0b"):
        pass
    with pytest.raises(rd.InputError, match="NUL"):
        store.sweep(lambda **_: "ok", {"a\0b": [1]}, quiet=True)
    assert not store.root.exists()
