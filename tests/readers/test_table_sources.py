"""Sources and cells that are easy to misread: Python's own values, errors, stray quotes, folders."""

import gzip
import io
import json
from collections import Counter, namedtuple
from dataclasses import dataclass
from datetime import date

import duckdb
import numpy as np
import polars as pl
import pytest

import rundelta as rd
from rundelta.base.errors import InputError
from rundelta.readers.tables import Columns, add, load
from tests.readers.tables import axis_values, episodes, read, write


def outcomes(source, **columns):
    return Counter(read(source, **columns)["outcome"])


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ([2**60 + 1, 2**60 + 2, 1.5], [str(2**60 + 1), str(2**60 + 2), 1.5]),
        ([1, 2**130, 2**130 + 1], [1.0, str(2**130), str(2**130 + 1)]),
        ([2, 1.5, True, None], [2.0, 1.5, True, None]),
        ([None, 1, 1.5], [None, 1.0, 1.5]),
        ([np.int64(1), np.True_, float("nan"), date(2020, 1, 2)], [1.0, True, None, "2020-01-02"]),
        ([{"a": 1}, [1, 2], "007"], ['{"a":1}', "[1,2]", "007"]),
    ],
)
def test_python_values_keep_their_own_type(given, stored):
    records = [{"x": x, "seed": seed, "outcome": "pass"} for seed, x in enumerate(given)]
    columns = {"x": given, "seed": range(len(given)), "outcome": ["pass"] * len(given)}
    for source in records, iter(records), columns:
        values = axis_values(load(source, Columns(axes="x", pair_by="seed")))
        assert list(map(repr, values)) == list(map(repr, stored))


def test_named_tuples_and_dataclasses_are_records():
    @dataclass
    class Episode:
        outcome: str

    rows = Episode("pass"), namedtuple("Row", "outcome")("fail"), {"outcome": "pass"}
    assert outcomes(rows) == {"pass": 2, "fail": 1}
    with pytest.raises(InputError, match="is a list of DataFrame: give one frame"):
        outcomes([pl.DataFrame({"outcome": ["pass"]})])


def test_an_empty_error_is_no_error(tmp_path):
    errors = [[], {}, "-", "<NA>", "N/A", "None", False, ["boom"], {"code": 500}]
    lines = "\n".join(json.dumps({"outcome": "pass", "error": error}) for error in errors)
    assert outcomes(write(tmp_path / "t.jsonl", lines), error="error") == {"pass": 7, None: 2}


@pytest.mark.parametrize("columns", [{}, {"pass_mark": 0.5}])
def test_an_errored_row_may_hold_anything_as_its_outcome(tmp_path, columns):
    path = write(tmp_path / "t.csv", 'outcome,error\n1,\n"Traceback\n  boom",yes\n')
    assert outcomes(path, error="error", **columns) == {"pass" if columns else "1": 1, None: 1}


def test_booleans_score_alike_in_every_format(tmp_path):
    expected = {"pass": 2, "fail": 1}
    assert outcomes(write(tmp_path / "t.csv", "outcome\nTrue\nfalse\n0.7\n"), pass_mark=0.5) == expected
    assert outcomes({"outcome": [True, False, 0.7]}, pass_mark=0.5) == expected
    assert outcomes({"outcome": [True, False, True]}, pass_mark=0.5) == expected


@pytest.mark.parametrize(
    ("cell", "way"),
    [([1, 0, 1], "each item a row"), ("[True, False]", "each item a row"), ({"ok": True}, "outcome.KEY")],
)
def test_several_values_are_no_label(cell, way):
    with pytest.raises(InputError, match=f"holds several values: .*{way}"):
        outcomes([{"outcome": cell}], success=1)


def test_a_label_may_have_brackets():
    assert outcomes({"outcome": ["[PASS]", "[FAIL]"]}) == {"[PASS]": 1, "[FAIL]": 1}
    assert outcomes({"outcome": ["[1]", "[0]"]}, success="[1]") == {"[1]": 1, "[0]": 1}


def test_a_folder_of_one_object_for_each_episode(tmp_path):
    for number, ok in enumerate([True, True, False]):
        write(tmp_path / f"{number}.json", json.dumps({"result": {"ok": ok}, "steps": [{"a": 1}, {"a": 2}]}))
    assert outcomes(tmp_path, outcome="result.ok") == {"true": 2, "false": 1}


@pytest.mark.parametrize("kind", ["parquet", "csv", "json"])
@pytest.mark.parametrize("by", ["x", "x, outcome", "x, seed"])
def test_partition_folders_are_columns(tmp_path, kind, by):
    rows = "VALUES ('007', 0, 'pass'), ('a/b c', 1, 'fail'), ('7', 2, 'pass'), (NULL, 3, NULL)"
    duckdb.connect().sql(
        f"COPY (FROM ({rows}) t(x, seed, outcome)) TO '{tmp_path}/t' (FORMAT {kind}, PARTITION_BY ({by}))"
    )
    run = load(tmp_path / "t", Columns(axes="x", pair_by="seed"))
    assert axis_values(run) == ["007", "a/b c", 7.0, None]
    assert episodes(run).sort("seed")["outcome"].to_list() == ["pass", "fail", "pass", None]


CSV = "task,outcome\na,pass\n,\nb,fail\n"


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("_delta_log/00000000000000000001.json", "Delta Lake format"),
        ("metadata/v1.metadata.json", "Iceberg format"),
        (".hoodie/hoodie.properties", "Hudi format"),
        ("data/a.parquet", "one table in two forms"),
        ("data/a.csv.gz", "one table in two forms"),
        ("data/a.parquet/part-0.parquet", "one table in two forms"),
        ("data/jsonl/a.jsonl", "one table in two forms"),
        ("data/b.csv.xz", "does not read"),
        ("data/b.xls", "does not read"),
    ],
)
def test_a_folder_that_would_be_miscounted_is_refused(tmp_path, other, cause):
    write(tmp_path / "data/a.csv", CSV)
    write(tmp_path / other, "{}")
    for folder in tmp_path, tmp_path / "data":
        with pytest.raises(InputError, match=cause):
            read(folder)
    assert outcomes(tmp_path / "data/a.csv") == {"pass": 1, "fail": 1}


def test_every_name_in_a_folder_is_read_or_noted(tmp_path):
    for name in "run/a.csv", "run/_old/a.csv", "run/b.txt", "run/.c.csv", "elsewhere/d.csv":
        write(tmp_path / name, CSV)
    (tmp_path / "run/linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "run/loop").symlink_to(tmp_path / "run")
    run = load(tmp_path / "run", Columns(axes="task"))
    assert len(episodes(run)) == 4
    assert run.notes[:2] == [
        "Read 2 files: 'a.csv', 'linked/d.csv'.",
        "Left out 4 other names in the folder: '_old', 'b.txt', 'loop', '.c.csv'.",
    ]


def test_rows_of_several_files_say_which_is_theirs(tmp_path):
    paths = [write(tmp_path / "run" / name, CSV) for name in ("a.csv", "night/b.csv")]
    paths += [write(tmp_path / "run/c.jsonl", '{"outcome": "pass", "source_file": "own"}\n{}')]

    def files(source, name):
        [run] = add(tmp_path / "store", source, Columns(axes=[]), name)
        return Counter(json.loads(meta).get("source_file") for meta in pl.read_parquet(run.parts)["meta"])

    assert (
        files(tmp_path / "run", "folder") == files(paths, "list") == {"a.csv": 2, "night/b.csv": 2, "own": 1}
    )
    assert files(paths[0], "one") == {None: 2}
    assert outcomes(tmp_path / "run", choose={"source_file": "a.csv"}) == {"pass": 1, "fail": 1}


FRAME = pl.DataFrame({"task": ["a", "b"], "outcome": ["pass", "fail"]})
WRITERS = {
    "csv": FRAME.write_csv,
    "gzip": lambda file: file.write(gzip.compress(FRAME.write_ndjson().encode())),
    "jsonl": FRAME.write_ndjson,
    "json": FRAME.write_json,
    "parquet": FRAME.write_parquet,
    "xlsx": FRAME.write_excel,
}


def pipe(monkeypatch, data):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))


@pytest.mark.parametrize("kind", WRITERS)
def test_standard_input(tmp_path, monkeypatch, kind):
    WRITERS[kind](file := io.BytesIO())
    pipe(monkeypatch, file.getvalue())
    [run] = add(tmp_path / "store", "-", Columns(axes="task"))
    assert (run.name, run.outcomes, run.conditions) == ("stdin", {"pass": 1, "fail": 1}, 2)
    cells = rd.compare(FRAME.with_columns(outcome=pl.lit("pass")), "-", axes="task", success="pass").cells
    assert cells.filter(event="pass").sort("task")["delta"].to_list() == [0, -1]


@pytest.mark.parametrize(("data", "cause"), [(b"", " is empty"), (b"a,outcome\n1\n", ", row 1")])
def test_refusals_name_standard_input(monkeypatch, data, cause):
    pipe(monkeypatch, data)
    with pytest.raises(InputError, match=f"^standard input{cause}"):
        read("-")


@pytest.mark.parametrize(
    "text",
    [
        'task,outcome,note\na,pass,"cut\nb,fail,x\n\nc,pass,"y"\nd,fail,z\n',
        'task\tnote\toutcome\r\na\t"cut\tpass\r\nb\t5"\tfail\r\nc\tx\tpass\r\n',
        'outcome|note|task\npass|"cut|a\nfail|5"|b\nfail|x|c\n',
        'task,outcome,note\na,pass,"cut\nb,fail,x\nc,fail,y\nd,crash,5"\n',
    ],
)
def test_rows_that_a_stray_quote_takes_in_are_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"row 1: the quote before 'cut.* takes in other rows"):
        read(write(tmp_path / "t.csv", text))


@pytest.mark.parametrize(
    "cell", ["Well,\nyes, I pass, I think\n1,2,3", "Dear Ann,\nhello", "task,ok\na,pass"]
)
def test_a_cell_of_several_lines_is_one_cell(tmp_path, cell):
    path = write(tmp_path / "t.csv", f'task,outcome\n"{cell}",pass\nd,fail\n')
    assert outcomes(path) == {"pass": 1, "fail": 1}


def test_files_of_one_name_are_called_after_their_folders(tmp_path):
    paths = [write(tmp_path / side / "results.csv", "m,outcome\na,pass\n") for side in ("old", "new")]
    runs = add(tmp_path / "store", paths, Columns(), apart=True)
    assert [run.name for run in runs] == ["old/results", "new/results"]
    with pytest.raises(InputError, match="2 runs would be called 'a'"):
        add(tmp_path / "store", paths, Columns(run_column="m"), apart=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axis": "task"}, "no option 'axis': use 'axes'$"),
        ({"zzz": 1}, "no option 'zzz': use 'axes', 'outcome', .*'encoding'$"),
        ({"choose": "m=a"}, "give a dict"),
        ({"name": 3}, "3 cannot name a run"),
        ({"threshold": "high"}, "the threshold is 'high'"),
    ],
)
def test_a_mistaken_keyword_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        rd.Store(tmp_path / "store").add({"outcome": ["pass"]}, **options)
    assert not (tmp_path / "store").exists()


def test_counts_tell_ids_from_numbers():
    counts = {"v": ["1.10", "1.1", "2"], "event": "pass", "n_a": 9, "events_a": 3, "n_b": 9, "events_b": 4}
    assert rd.compare_counts(counts).cells["config_hash"].n_unique() == 3
