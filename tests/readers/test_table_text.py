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


@pytest.mark.parametrize(
    "comment",
    [
        "# model a, run 2",
        "#model a, run 2",
        "#TODO, later",
        "  # a, b",
        "# a, b, c",
        "# a",
        "# a,",
        "#---",
        "#",
    ],
)
@pytest.mark.parametrize("layout", ["{0}\n{1}{2}", "{1}{0}\n{2}", "{1}{2}{0}\n{0}"])
def test_a_comment_is_passed_over_wherever_it_is(tmp_path, comment, layout):
    path = write(tmp_path / "a.csv", layout.format(comment, "task,outcome\n", ROWS))
    assert tasks(path) == ({("sort", "pass"), ("parse", "fail")}, [])


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("# columns: task, outcome\ntask,outcome\n" + ROWS, {}),
        ("outcome\npass\n# a remark\nfail\n", {}),
        ("outcome,task\npass,a\n# model a, run 2\nfail,b\n", {}),
        ("task,outcome\na,0.9\n# model a, run 2\nb,0.1\n", {"pass_mark": 0.5}),
    ],
)
def test_a_comment_is_neither_the_header_nor_an_outcome(tmp_path, text, columns):
    assert read(write(tmp_path / "a.csv", text), **columns)["outcome"].to_list() == ["pass", "fail"]


def test_a_comment_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["task", "outcome"], ["# model a"], ["sort", "pass"]]):
            sheet.write_row(number, 0, row)
    assert tasks(tmp_path / "a.xlsx") == ({("sort", "pass")}, [])


@pytest.mark.parametrize("task", ["#12", "#12 fix login", "#general", "#ff0000"])
@pytest.mark.parametrize("outcome", ["crash", None])
def test_an_id_may_start_with_a_hash(tmp_path, task, outcome):
    path = write(tmp_path / "a.csv", f"task,outcome\nsort,pass\n{task},{outcome or ''}\n")
    assert tasks(path) == ({("sort", "pass"), (task, outcome)}, [])


@pytest.mark.parametrize("columns", [{}, {"success": "pass"}])
def test_every_task_may_be_markdown(tmp_path, columns):
    path = write(tmp_path / "a.csv", "task,outcome\n# Sort,pass\n# Parse,fail\n# Add,\n")
    assert tasks(path, **columns) == ({("# Sort", "pass"), ("# Parse", "fail"), ("# Add", None)}, [])


def test_a_row_that_may_be_commented_out_is_noted(tmp_path):
    found, [note] = tasks(write(tmp_path / "a.csv", f"task,outcome\n{ROWS}# add,pass\n"))
    assert ("# add", "pass") in found and "'# add' as episodes" in note


@pytest.mark.parametrize("text", [f"task,outcome\n{ROWS}# a,run 2\n", f"task, outcome\n{ROWS}# a, run 2\n"])
def test_a_row_that_may_be_either_is_refused(tmp_path, text):
    path = write(tmp_path / "a.csv", text)
    with pytest.raises(InputError, match=r"row 3: '# a' may start a comment .* name 'run 2' with"):
        tasks(path)
    assert ("# a", "run 2") in tasks(path, failures="run 2")[0]


def test_an_errored_first_row_is_not_taken_for_units(tmp_path):
    path = write(tmp_path / "a.csv", "task,outcome\nsort,\n2048,pass\nparse,fail\n")
    assert tasks(path)[0] == {("sort", None), (2048, "pass"), ("parse", "fail")}


def test_messages_count_the_rows_that_were_passed_over(tmp_path):
    path = write(tmp_path / "a.csv", "s,outcome\nsec,\n1,ok\n,\ns,outcome\n-2,ok\n")
    with pytest.raises(InputError, match="row 5: 's' is '-2'"):
        read(path, time="s")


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
