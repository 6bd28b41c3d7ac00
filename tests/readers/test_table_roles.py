"""Measures, pass marks, rates and the columns that a table keeps."""

import polars as pl
import pytest

from rundelta.base.errors import InputError
from rundelta.readers.tables import Columns, Loaded, load
from rundelta.store.engine import cursor


def rows(run: Loaded, columns: str, kept: tuple[str, ...] = ()) -> list[tuple]:
    with cursor() as connection:
        return connection.sql(f"SELECT {columns} FROM {run.relation(connection, kept)}").fetchall()


@pytest.mark.parametrize("axes", [None, ["task"]])
def test_other_columns_are_kept_with_their_types(tmp_path, axes):
    path = tmp_path / "run.csv"
    path.write_text("task,outcome,n,x,ok,id\na,pass,1,0.5,true,007\nb,fail,,1.25,false,8\n")
    run = load(path, Columns(axes=axes))
    kept = {"n": "BIGINT", "x": "DOUBLE", "ok": "BOOLEAN", "id": "VARCHAR"}
    assert dict(run.kept) == (kept if axes else {"task": "VARCHAR"} | kept)
    assert rows(run, "kept_0, kept_1, kept_2, kept_3, kept_4", (*kept, "absent")) == [
        (1, 0.5, True, "007", None),
        (None, 1.25, False, "8", None),
    ]


def test_lists_are_kept_as_json():
    run = load(pl.DataFrame({"outcome": ["pass"], "tags": [["a", "b"]]}), Columns())
    assert run.kept["tags"] == "JSON"
    assert rows(run, "kept_0", ("tags",)) == [('["a","b"]',)]


def test_a_column_read_late_is_refused_if_the_file_has_changed(tmp_path):
    path = tmp_path / "run.csv"
    path.write_text("task,outcome,x\na,pass,1\nb,fail,2\n")
    run = load(path, Columns(axes="task"))
    path.write_text("task,outcome,x\nb,fail,2\na,pass,1\n")
    with pytest.raises(InputError, match="has changed since it was read"):
        run.kept["x"]


def test_measures_need_no_outcome():
    table = pl.DataFrame({"cost": ["1.5", "", "timeout"], "why": [None, None, "timeout"], "n": 1})
    run = load(table, Columns(measures="cost:LOWER", error="why"))
    assert (run.manifest.own.has_outcomes, run.manifest.own.measures) == (False, ["cost:lower"])
    assert rows(run, "outcome, kept_0", ("cost",)) == [("done", 1.5), ("done", None), (None, None)]


def test_measures_do_not_hide_the_outcomes_that_a_table_has():
    run = load(pl.DataFrame({"cost": [1, 2], "Outcome": ["pass", "fail"]}), Columns(measures="cost:lower"))
    assert run.manifest.own.has_outcomes
    assert rows(run, "outcome") == [("pass",), ("fail",)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measures": "note:lower"}, "row 2: 'note' is '1,5', which is not a plain number"),
        ({"measures": "price:lower"}, "has no column 'price'"),
        ({"measures": "cost:lower", "success": "pass"}, "has no column 'outcome'"),
        ({"measures": "cost:lower", "cluster": "lot"}, "row 1: 'lot' is blank"),
        ({"outcome": "cost", "pass_mark": 1, "pass_below": 2}, "do not go together"),
    ],
)
def test_bad_roles_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        load(pl.DataFrame({"cost": [1, 2], "note": ["1", "1,5"], "lot": [None, 1]}), Columns(**options))


def test_scores_pass_below_a_mark_and_not_at_it():
    run = load(pl.DataFrame({"outcome": [0.4, 0.5, 0.6, None], "n": 1}), Columns(pass_below=0.5))
    assert rows(run, "outcome") == [("pass",), ("fail",), ("fail",), (None,)]
    assert run.manifest.declared.successes == ["pass"]
