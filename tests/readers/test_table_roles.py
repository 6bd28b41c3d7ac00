"""Measures, pass marks, rates and the columns that a table keeps."""

import json

import polars as pl
import pytest
from xlsxwriter import Workbook

import rundelta as rd
from rundelta.base.errors import InputError
from rundelta.readers.tables import Columns, Loaded, add, load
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


def test_a_table_in_memory_types_its_columns_as_an_import_does(tmp_path):
    table = pl.DataFrame(
        {"outcome": "pass", "a": ["1", "NA"], "b": ["inf", "2"], "c": ["True", "False"], "d": None}
    )
    [stored] = add(tmp_path, table, Columns())
    assert dict(load(table, Columns()).kept) == stored.kept
    assert stored.kept == {"a": "BIGINT", "b": "DOUBLE", "c": "BOOLEAN", "d": "DOUBLE"}


@pytest.mark.parametrize(
    ("cells", "option"),
    [([90, 33], "pass_percent"), ([0.9, 0.333], "pass_rate"), (["90%", "33.3%"], "pass_rate")],
)
def test_a_rate_beside_a_count(cells, option):
    table = pl.DataFrame({"task": ["a", "b"], "n": [50, 3], "rate": cells})
    run = load(table, Columns(axes="task", count="n", **{option: "rate"}))
    assert rows(run, "outcome, weight") == [("pass", 45), ("fail", 5), ("pass", 1), ("fail", 2)]


@pytest.mark.parametrize(
    ("rate", "message"), [(90, "--pass-percent"), (0.5, "no whole number"), (None, "no share")]
)
def test_a_rate_that_fits_no_count_is_refused(rate, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        load(pl.DataFrame({"n": [3], "rate": [rate]}), Columns(count="n", pass_rate="rate"))


def test_counts_are_not_expanded():
    table = pl.DataFrame({"outcome": ["pass", "fail", "fail", None], "n": [10**8, 10**8, 0, 7]})
    run = load(table, Columns(count="n"))
    assert run.weighted
    assert rows(run, "outcome, weight") == [("pass", 10**8), ("fail", 10**8), (None, 7)]


@pytest.mark.parametrize(
    ("scores", "mark"), [([0.1, 0.1], "0.5"), ([0.2, 0.26, 0.39], "0.3"), ([120.5, 480.0, 9000], "500")]
)
def test_advice_on_scores_offers_both_directions(scores, mark):
    with pytest.raises(
        InputError, match=f"--pass-mark {mark} if higher .* --pass-below {mark} if lower .* --measure s:"
    ):
        load(pl.DataFrame({"s": scores}), Columns(outcome="s"))


@pytest.mark.parametrize("mark", [{"pass_mark": 4}, {"pass_below": 0.1}])
def test_a_mark_that_nothing_passes_is_refused(mark):
    with pytest.raises(InputError, match=r"no score in .* scores run from 0\.1 to 0\.9"):
        rd.check({"outcome": [0.9, 0.8]}, {"outcome": [0.1, 0.2]}, **mark)


def test_a_mark_that_everything_passes_is_told():
    assert (
        "Every score passes"
        in rd.compare({"outcome": [5, 4]}, {"outcome": [2, 1]}, pass_mark=0.5).to_markdown()
    )


@pytest.fixture
def both(tmp_path):
    """One file that holds both sides, in which 24 of 60 cases broke."""
    wide = pl.DataFrame(
        {"id": [f"q{n}" for n in range(60)], "old": [1] * 54 + [0] * 6, "new": [1] * 30 + [0] * 30}
    )
    wide.write_csv(tmp_path / "wide.csv")
    wide.write_csv(tmp_path / "copy.csv")
    wide.unpivot(index="id", variable_name="model", value_name="outcome").write_csv(tmp_path / "long.csv")


@pytest.mark.parametrize(
    "typed",
    [
        "wide.csv --outcome old --outcome new",
        "wide.csv ./wide.csv --outcome old --outcome new",
        "long.csv --choose model=old --choose model=new",
        "long.csv --run-column model --pick old --pick new",
    ],
)
def test_one_file_holds_both_sides(cli, both, typed):
    cli("import", "wide.csv", "--outcome", "old", "--success", "1")  # a stored `latest` is no second side
    output = cli("check", *typed.split(), "--success", "1", "--pair-by", "id", code=4).output
    assert "old → new" in output
    assert "p 1e-7" in output


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("diff wide.csv copy.csv --outcome old --outcome new", "--measure new:higher"),
        ("diff long.csv wide.csv --choose model=old --choose model=new", "there are two files"),
        ("diff wide.csv --outcome old", "give both the before and the after"),
        ("diff wide.csv --outcome old --outcome new --outcome id", "is given 3 times"),
        ("import wide.csv --outcome old --outcome new", "for one run: give one value"),
        ("import long.csv --choose model=old --choose model=new", "for one run: give one value"),
        ("diff long.csv long.csv --pooled --axis id", "do not go together"),
    ],
)
def test_a_second_value_is_never_dropped(cli, both, typed, message):
    assert message in cli(*typed.split(), "--success", "1", code=2 if "--pooled" in typed else 1).output


@pytest.mark.parametrize("typed", ["wide.csv wide.csv --outcome old", "wide.csv --outcome old --outcome OLD"])
def test_the_same_thing_twice_is_told(cli, both, typed):
    assert "Both sides are the same run" in cli("diff", *typed.split(), "--success", "1").output


def test_each_side_may_have_its_own_encoding(cli, tmp_path):
    for name, encoding in ("a.csv", "utf-8"), ("b.csv", "cp1252"):
        (tmp_path / name).write_bytes("task,outcome\ncafé,pass\ncafé,fail\n".encode(encoding))
    typed = "diff a.csv b.csv --axis task --success pass --encoding utf-8 --encoding cp1252 --json"
    assert "Ã" not in json.dumps(json.loads(cli(*typed.split()).stdout), ensure_ascii=False)


def test_two_sheets_are_the_two_sides(tmp_path):
    with Workbook(tmp_path / "both.xlsx") as workbook:
        for sheet, passes in ("old", 9), ("new", 2):
            pl.DataFrame({"outcome": ["pass"] * passes + ["fail"] * (10 - passes)}).write_excel(
                workbook, sheet
            )
    result = rd.compare(tmp_path / "both.xlsx", sheet=["old", "new"], success="pass")
    assert result.overall["delta"].to_list() == pytest.approx([-0.7])
