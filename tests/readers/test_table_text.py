"""Users' text stays text: lines that look like comments, and names that look like patterns."""

import json

import polars as pl
import pytest
import xlsxwriter

import rundelta as rd
from rundelta.base.errors import InputError
from rundelta.readers.tables import Columns, load
from tests.readers.tables import episodes, read, write

ROWS = "sort,pass\nparse,fail\n"


def tasks(path, **columns):
    run = load(path, Columns(axes="task", **columns))
    found = episodes(run).select("config", "outcome").rows()
    return {(json.loads(config)["task"], outcome) for config, outcome in found}, run.notes


@pytest.mark.parametrize("comment", ["# model a, run 2", "  # a, b", "# a, b, c", "# a", "# a,", "#"])
@pytest.mark.parametrize("layout", ["{0}\n{1}{0}\n{2}", "{1}{2}{0}"])
def test_comments_are_skipped_on_request_and_counted(tmp_path, comment, layout):
    path = write(tmp_path / "a.csv", layout.format(comment, "task,outcome\n", ROWS))
    found, notes = tasks(path, comment="#")
    assert found == {("sort", "pass"), ("parse", "fail")} and "Skipped 1 comment in a.csv." in notes


@pytest.mark.parametrize("title", ["# columns: task, outcome", "Results"])
def test_rows_above_the_header_are_noted(tmp_path, title):
    run = load(write(tmp_path / "a.csv", f"{title}\ntask,outcome\n{ROWS}"), Columns(axes=[]))
    assert episodes(run)["outcome"].to_list() == ["pass", "fail"]
    assert "Took row 2 of a.csv as its header." in run.notes


def test_a_comment_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["task", "outcome"], ["// model a"], ["sort", "pass"]]):
            sheet.write_row(number, 0, row)
    assert tasks(tmp_path / "a.xlsx", comment="//")[0] == {("sort", "pass")}


@pytest.mark.parametrize("task", ["#12", "#12 fix login", "#general", "# Fix the bug"])
@pytest.mark.parametrize("outcome", ["crash", None])
def test_a_row_that_starts_with_a_hash_is_an_episode(tmp_path, task, outcome):
    found, notes = tasks(write(tmp_path / "a.csv", f"task,outcome\nsort,pass\n{task},{outcome or ''}\n"))
    assert found == {("sort", "pass"), (task, outcome)}
    assert ["row 2" in note and "--comment" in note for note in notes] == [True] * ("12" not in task)


@pytest.mark.parametrize("first", ["sort,,", "sort,NA,", "sort,2,", ",NA,"])
def test_an_errored_first_row_is_an_episode(tmp_path, first):
    path = write(tmp_path / "a.csv", f"task,s,outcome\n{first}\n2048,1,pass\nparse,2,fail\n")
    assert tasks(path)[0] == {(first.split(",")[0] or None, None), (2048, "pass"), ("parse", "fail")}


def test_a_first_row_that_may_be_units_is_asked_about(tmp_path):
    path = write(tmp_path / "a.csv", "A title\ntask,outcome\ndefault,\n0.1,pass\n0.2,fail\n")
    with pytest.raises(InputError, match=r"row 1: 'default' stands above numbers.* --header-row 2 "):
        tasks(path)
    assert tasks(path, header_row=2)[0] == {("default", None), (0.1, "pass"), (0.2, "fail")}


def test_messages_count_the_rows_that_were_passed_over(tmp_path):
    path = write(tmp_path / "a.csv", "s,outcome\n\n1,ok\n,\ns,outcome\n-2,ok\n")
    with pytest.raises(InputError, match="row 5: 's' is '-2'"):
        read(path, time="s")


def test_a_remark_beside_the_table_is_counted(tmp_path):
    found, notes = tasks(write(tmp_path / "a.csv", "task,outcome,\nsort,pass,\n,,see above\n,,\n"))
    assert found == {("sort", "pass")}
    assert notes == ["Skipped 1 row with values only in columns that have no name."]


def test_blank_rows_of_a_lone_column_are_counted(tmp_path):
    [note] = load(write(tmp_path / "a.csv", "outcome\npass\n\nfail\n"), Columns()).notes
    assert note.startswith("Skipped 1 blank row.")


TABLE = pl.DataFrame(
    {
        "axis": ["a", "b", None],
        "outcome": ["0.9", "crash", "0.1"],
        "key": ["k", "l", "m"],
        "time": [1.5, 2.0, None],
        "limit": [5, 5, 5],
        "error": [None, None, "boom"],
        "run": ["r", "r", "r"],
        "split": ["s", "s", "s"],
        "unnamed": ["1", "2", "3"],
    }
)
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "parquet": pl.DataFrame.write_parquet,
}


@pytest.mark.parametrize("kind", ["frame", "lazy", *WRITERS])
@pytest.mark.parametrize("starred", ["axis", "outcome"])
def test_a_name_is_never_a_pattern(tmp_path, kind, starred):
    name = {column: f"^{column}.*$" for column in TABLE.columns} | {starred: "*"}
    source = table = pl.DataFrame({name[column.name]: column for column in TABLE})
    if kind in WRITERS:
        WRITERS[kind](table, source := tmp_path / f"a.{kind}")
    source = table.lazy() if kind == "lazy" else source

    def options(name):
        roles = {"axes": "axis", "pair_by": "key", "horizon": "limit", "run_column": "run"}
        roles |= {role: role for role in ("outcome", "time", "error")}
        named = {role: name(column) for role, column in roles.items()}
        return named | {"choose": {name("split"): "s"}, "pass_mark": 0.5, "errored": "crash"}

    run = rd.Store(tmp_path / "store").add(source, **options(name.get))
    compared = ["seed", "outcome", "t", "horizon"]
    assert set(episodes(run)[compared].rows()) == set(read(TABLE, **options(str))[compared].rows())
    assert json.loads(pl.read_parquet(run.parts)["meta"][0])["^unnamed.*$"] == 1
    result = rd.compare(source, source, **options(name.get))
    assert set(result.cells[f"axis_{name['axis']}"].to_list()) >= {"a"}


def test_counts_may_have_an_axis_named_like_a_pattern():
    counts = {"^x.*$": ["a", "b"], "*": 1, "event": "pass", "n_a": 9, "events_a": 3, "n_b": 9, "events_b": 4}
    assert sorted(rd.compare_counts(counts).cells["axis_^x.*$"].to_list()) == ["a", "b"]
