"""Sources and cells that are easy to misread: Python's own values, errors, stray quotes, folders."""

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
from tests.readers.tables import axis_values, read, write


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


def test_partition_folders_are_columns(tmp_path):
    rows = "VALUES ('007', 0, 'pass'), ('a/b c', 1, 'fail'), ('7', 2, 'pass')"
    duckdb.connect().sql(
        f"COPY (FROM ({rows}) t(x, seed, outcome)) TO '{tmp_path}/t' (FORMAT parquet, PARTITION_BY (x, outcome))"
    )
    assert axis_values(load(tmp_path / "t", Columns(axes="x", pair_by="seed"))) == ["007", "a/b c", 7.0]
    assert outcomes(tmp_path / "t") == {"pass": 2, "fail": 1}


@pytest.mark.parametrize(
    ("text", "noted"),
    [
        ('task,outcome,note\na,pass,"cut\nb,fail,x\nc,pass,"y"\nd,fail,z\n', True),
        ('task\tnote\toutcome\r\na\t"cut\tpass\r\nb\t5"\tfail\r\nc\tx\tpass\r\n', True),
        ('outcome|note|task\npass|"cut|a\nfail|5"|b\nfail|x|c\n', True),
        ('task,outcome,note\na,pass,"Well,\nyes, I pass, I think\n1,2,3"\nd,fail,z\n', False),
    ],
)
def test_rows_that_a_stray_quote_takes_in_are_noted(tmp_path, text, noted):
    notes = load(write(tmp_path / "t.csv", text), Columns()).notes
    assert ["look like rows" in note for note in notes] == [True] * noted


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
