import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rundelta as rd
from rundelta.api.queries import VIEWS

RELEASED = Path(__file__).parents[1] / "released" / "0.1" / "store"


def episodes(lost):
    rng = np.random.default_rng(lost)
    rows = [(task, load, seed) for task in ("it's", "b") for load in (2, 10, 100) for seed in range(40)]
    frame = pl.DataFrame(rows, ["task", "load", "seed"], orient="row")
    broken = (pl.col("task") == "it's") & (pl.col("seed") < lost)
    return frame.with_columns(outcome=~broken, cost=rng.lognormal(0, 0.2, len(rows)))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = rd.Store(tmp_path_factory.mktemp("runs [1]"))
    for name, lost in ("before", 1), ("after", 25):
        store.add(episodes(lost), name, success=True)
    return store


@pytest.mark.parametrize(
    ("function", "table"),
    [("compare", "cells"), ("flips", "flips")]
    + [(f"compare_{table}", table) for table in ("overall", "slices", "findings", "coverage")],
)
def test_each_function_gives_pythons_table_and_saves_nothing(store, function, table):
    due = getattr(store.compare("before", "after", q=0.01, measures="cost:lower", where="load > 2"), table)
    arguments = "'before', 'after', q := 0.01, measures := ['cost:lower'], \"where\" := 'load > 2'"
    assert store.sql(f"from {function}({arguments})").drop("value_number", strict=False).equals(due)
    assert store.sql("from artifacts").is_empty()


def test_they_work_on_a_connection_and_the_command_line_and_default_to_the_latest(store, cli):
    query = "select task, count(*) as n from compare() where counted group by all"
    assert store.connect().sql(query).fetchall() == [("it's", 3)]
    assert json.loads(cli("sql", query, "--json", "--store", store.root).stdout) == [{"task": "it's", "n": 3}]
    both = "compare_overall('after', 'before') a, compare_overall('previous', pair_by := false) b"
    assert store.sql(f"select a.verdict, b.verdict as other from {both}").rows() == [("safer", "worse")]


def test_a_refusal_is_the_one_that_python_gives(store):
    with pytest.raises(rd.RundeltaError, match=r"^no run 'nope'"):
        store.sql("from compare('nope')")
    with pytest.raises(rd.RundeltaError, match=r"^q must be a number between 0 and 1"):
        store.sql("from compare(q := 5)")


def test_saved_slices_sort_by_value_and_one_result_is_current(store, tmp_path):
    store = rd.Store(shutil.copytree(store.root, tmp_path / "copy"))
    _, newest, check = store.compare(q=0.1).save(), store.compare().save(), store.check().save()
    assert set(store.sql("from artifacts where is_current")["artifact_id"]) == {newest.id, check.id}
    for source in f"slices where artifact_id = '{newest.id}' and", "compare_slices() where":
        found = store.sql(f"from {source} axis = 'load' and value not like '% %' order by value_number")
        assert found["value"].to_list() == ["2", "10", "100"]
    assert (
        store.sql(f"from coverage where artifact_id = '{newest.id}'")
        .drop("artifact_id")
        .equals(newest.coverage)
    )


@pytest.mark.parametrize("empty", [False, True])
@pytest.mark.parametrize("version", ["1.4", "1.5"])
def test_the_printed_views_work_in_older_duckdbs(store, tmp_path, version, empty):
    if not (older := Path(sys.prefix, f"duckdb-{version}")).is_dir():
        pytest.skip(f"needs DuckDB {version}, which make test installs")
    both = rd.Store(tmp_path if empty else shutil.copytree(RELEASED, tmp_path / "store"))
    if not empty:
        for name, lost in ("before", 1), ("after", 25):
            both.add(episodes(lost), name, success=True)
        both.compare("before", "after", measures="cost:lower").save()
    program = (
        "import duckdb, json, sys; duckdb.execute(sys.stdin.read());"
        "print(json.dumps([duckdb.__version__[:3], [len(duckdb.sql(f'from {v}').fetchall()) for v in sys.argv[1:]]]))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program, *VIEWS],
        input=both.views_script(),
        env=os.environ | {"PYTHONPATH": str(older)},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout) == [version, [both.sql(f"from {view}").height for view in VIEWS]]
