import subprocess
import sys
from datetime import UTC, date, datetime

import duckdb
import numpy as np
import polars as pl
import pytest
import trade_study
from polars.testing import assert_frame_equal

from rundelta import bundles
from tests.bundles.tables import OBSERVABLES, contents, refused, table

MOMENTS = [datetime(2026, 3, 1, 12, 30, 0, 123456, UTC), None, datetime(1969, 7, 20, tzinfo=UTC)]
NUMBERS = {
    "share": pl.Series([0.1, None, float("nan")]),
    "narrow": pl.Series([0.1, None, float("-inf")], dtype=pl.Float32),
    "count": pl.Series([1, None, 2**32 - 1], dtype=pl.UInt32),
    "^n.*$": pl.Series([1, None, -3], dtype=pl.Int8),
    "flag": pl.Series([True, None, False]),
    "nothing": pl.Series([None] * 3),
    "unset": pl.Series([None] * 3, dtype=pl.Int64),
}
OTHERS = {
    "text": pl.Series(['é"\n\0😀', None, ""]),
    "^odd.*$": pl.Series(["007", "null", "1.0"]),
    "*": pl.Series([date(2026, 1, 2), None, date(1, 1, 1)]),
    "": pl.Series([1, 2, 3]),
    "rate": pl.Series([1.0, 1e-300, 0.1 + 0.2]),
    "rate32": pl.Series([0.1, None, 3e38], dtype=pl.Float32),
    "blank": pl.Series([None] * 3, dtype=pl.String),
    "seed": pl.Series([2**64 - 1, None, 0], dtype=pl.UInt64),
    "key": pl.Series([2**53 + 1, -(2**63), None]),
    "verdict": pl.Series(["worse", None, "same"], dtype=pl.Enum(["worse", "same", "better"])),
    "^kind$": pl.Series(["a", None, "b"], dtype=pl.Categorical),
    "list": pl.Series([[1.5, None], None, []]),
    "labels": pl.Series([["a"], None, []], dtype=pl.List(pl.Enum(["a"]))),
    "struct": pl.Series([{"a": 1, "b": ["x"]}, None, {"a": None, "b": None}]),
    "utc": pl.Series(MOMENTS),
    "zoned": pl.Series(MOMENTS).dt.convert_time_zone("Asia/Kolkata").dt.cast_time_unit("ns"),
    "naive": pl.Series(MOMENTS).dt.replace_time_zone(None).dt.cast_time_unit("ms"),
}


@pytest.mark.parametrize("rows", [3, 1, 0])
@pytest.mark.parametrize("scores", [list(NUMBERS), []])
@pytest.mark.parametrize("config", [list(filter(None, OTHERS)), []])
def test_a_frame_comes_back_equal(tmp_path, rows, scores, config):
    frame = pl.DataFrame(OTHERS | NUMBERS).head(rows)
    bundles.publish_frame(frame, tmp_path, observables=dict.fromkeys(scores, "minimize"), config=config)
    assert_frame_equal(bundles.load_frame(tmp_path), frame, check_exact=True)
    assert trade_study.load_results(tmp_path).scores.shape == (rows, len(scores))


def test_every_kind_of_column_stacks_and_exports(cli):
    frame = pl.DataFrame(OTHERS | NUMBERS)
    for _ in range(2):
        bundles.publish_frame(frame, "root", observables={})
    assert bundles.load_relation("root", all_generations=True).shape == (6, frame.width + 2)
    cli("bundle", "export", "root", "t.parquet")
    assert_frame_equal(pl.read_parquet("t.parquet"), frame)
    cli("bundle", "export", "root", "t.csv")
    assert pl.read_csv("t.csv", has_header=False, infer_schema=False).shape == (4, frame.width)


def test_columns_go_where_other_readers_expect_them(tmp_path):
    frame = pl.LazyFrame(
        {"task": ["a"], "error": [None], "coverage": [1], "n": [5], "ok": [True], "rep": [0]}
    )
    bundles.save_frame(
        frame, tmp_path / "b", observables=OBSERVABLES, config=["task"], provenance={"run": "x"}
    )
    bundle = trade_study.load_result_bundle(tmp_path / "b")
    assert (bundle.results.configs, bundle.results.metadata) == ([{"task": "a"}], [{"ok": True, "rep": 0}])
    np.testing.assert_array_equal(bundle.results.scores, [[np.nan, 1]])
    assert (bundle.results.annotation_names, bundle.results.annotations.tolist()) == (["n"], [[5]])
    assert (bundle.observables[1].weight, bundle.provenance["caller"]["run"]) == (2, "x")


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ([1], {"observables": {"y": "minimize"}}, "no column 'y'"),
        ([1], {"observables": {"x": "down"}}, "'minimize' or 'maximize'"),
        ([1], {"observables": ["x"]}, "must map columns"),
        ([1], {"observables": {"x": "minimize"}, "config": ["x"]}, "repeats 'x'"),
        (["1"], {"observables": {"x": "minimize"}}, "Float64 cannot"),
        ([2**53 + 1], {"observables": {"x": "minimize"}}, "Float64 cannot"),
        ([float("inf")], {"config": ["x"]}, "NaN or infinity"),
        ([[{"a": float("nan")}]], {}, "NaN or infinity"),
        ([b"bytes"], {}, "cast it"),
        ([[date(2026, 1, 1)]], {}, "cast it"),
    ],
)
def test_what_would_not_come_back_is_refused(tmp_path, column, options, message):
    with refused(message):
        bundles.publish_frame(pl.DataFrame({"x": column}), tmp_path / "b", **{"observables": {}} | options)
    assert not contents(tmp_path)


def test_a_table_loses_no_value_to_a_clash_of_names_or_types():
    configs = [
        {"error": "x", "size": 1, "mixed": 1, "big": 2**70, "deep": {"k": [1]}, "\ud800": "\ud800"},
        {"size": 2.5, "mixed": "1", "rep": True},
    ]
    frame = table(configs=configs, scores=np.array([[1, 2], [3, 4]], ">f2")).to_frame()
    assert frame.to_dict(as_series=False) == {
        "config_error": ["x", None],
        "size": [1.0, 2.5],
        "mixed": ["1", '"1"'],
        "big": [str(2**70), None],
        "deep": ['{"k":[1]}', None],
        "\\ud800": ['"\\ud800"', None],
        "rep": [None, True],
        "error": [1, 3],
        "coverage": [2, 4],
        "cost": [1, 2],
        "metadata_rep": [0, 1],
    }


def test_an_outdated_layout_never_changes_a_value(tmp_path):
    frame = pl.DataFrame({"design_point": [0, 0], "hit": [True, False], "n": [1, 2]})
    bundles.publish_frame(frame, tmp_path, observables={"hit": "maximize", "n": "minimize"})
    old = bundles.load_result_bundle(tmp_path)
    summary = old.results.aggregate_replicates()
    bundles.publish_result_bundle(
        summary, tmp_path, observables=old.observables, provenance=old.provenance["caller"]
    )
    assert bundles.load_frame(tmp_path).select("hit", "n", "n_reps").rows() == [(0.5, 1.5, 2)]


@pytest.mark.parametrize(
    "note", [1, "x", [], {"Enum": 1}, {"List": "x"}, {"Datetime": [1, 2]}, "Date", "Null"]
)
def test_a_layout_that_makes_no_sense_is_passed_over(tmp_path, note):
    provenance = {"rundelta_columns": dict.fromkeys(table().to_frame().columns, note)}
    bundles.publish_result_bundle(table(), tmp_path, observables=OBSERVABLES, provenance=provenance)
    assert_frame_equal(bundles.load_frame(tmp_path), table().to_frame())


def test_generations_stack_in_order_as_a_relation(tmp_path):
    first = pl.DataFrame({"task": pl.Series(["a"], dtype=pl.Enum(["a"])), "x": [1], "generation": [9]})
    second = pl.DataFrame({"task": pl.Series(["b"], dtype=pl.Enum(["b"])), "x": [0.5], "none": [None]})
    ids = [
        bundles.publish_frame(each, tmp_path, observables={"x": "minimize"}).name for each in (first, second)
    ]
    history = bundles.load_relation(tmp_path, all_generations=True)
    assert history.columns == ["generation", "generation_number", "task", "x", "table_generation", "none"]
    assert history.fetchall() == [(ids[0], 1, "a", 1, 9, None), (ids[1], 2, "b", 0.5, None, None)]
    assert history.sum("x").fetchall() == [(1.5,)]
    with duckdb.connect() as connection:
        bundles.load_relation(tmp_path, connection=connection).create_view("latest")
        assert connection.sql("select task, x from latest").fetchall() == [("b", 0.5)]


def test_generations_that_cannot_stack_are_refused(tmp_path):
    for column in ([{"a": 1}], [[True]]):
        bundles.publish_frame(pl.DataFrame({"x": column}), tmp_path, observables={})
    with refused("differ in a column's type"):
        bundles.load_frame(tmp_path, all_generations=True)


def test_importing_loads_no_engine():
    code = "import sys, rundelta.bundles; print({'polars', 'duckdb', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
