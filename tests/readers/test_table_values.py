"""What cells mean: axis values, labels, keys, times and counts."""

import hashlib
import json
import re
from datetime import date, datetime

import duckdb
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rundelta.base.errors import InputError
from rundelta.readers.tables import Columns, load, load_pair
from rundelta.store.schema import config_hash, config_json
from tests.readers.tables import axis_values, episodes, numbered, read, write

BY_X = Columns(axes="x", pair_by="seed")


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (["5", "5.0", " 5 ", "5e0", "５"], [5.0] * 5),
        (["007", "7", "0"], ["007", 7.0, 0.0]),
        (["1.1", "1.10"], [1.1, "1.10"]),
        (["3.9", "3.10", "3.11"], [3.9, "3.10", 3.11]),
        (["0.10", "0.25", "1.50"], [0.1, 0.25, 1.5]),
        (["12e3", "ab12"], ["12e3", "ab12"]),
        (["1e-05", "0.00001", "1.0E-05"], [1e-05] * 3),
        (["1.000000000000000056e-01", "0.10000000000000000001"], [0.1, "0.10000000000000000001"]),
        ([2**53, 2**53 + 1], [2.0**53, str(2**53 + 1)]),
        (["TRUE", "false", "", "NA", "NaN"], [True, False, None, "NA", None]),
        ([-0.0, float("nan"), float("inf")], [0.0, None, "inf"]),
        ([date(2026, 1, 2)], ["2026-01-02"]),
        ([datetime(2026, 1, 2), datetime(2026, 1, 2, 3)], ["2026-01-02", "2026-01-02 03:00:00"]),
        ([[1, 2], None], ["[1,2]", None]),
        (['a"b\\', "'; --", "😀"], ['a"b\\', "'; --", "😀"]),
    ],
)
def test_axis_values(typed, stored):
    assert json.dumps(axis_values(load(numbered(typed), BY_X))) == json.dumps(stored)


def test_an_id_in_one_run_is_an_id_in_the_other():
    before, after = load_pair(numbered(["1.10"]), numbered(["1.1", "1.10"]), BY_X)
    assert (axis_values(before), axis_values(after)) == (["1.10"], [1.1, "1.10"])


@settings(max_examples=25)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_numbers_are_spelled_and_hashed_as_the_format_says(values):
    expected = [config_json({"x": value + 0.0}) for value in values]
    for typed in (values, [repr(value) for value in values]):
        found = episodes(load(numbered(typed), BY_X)).sort("seed")
        assert found["config"].to_list() == expected
        assert found["config_hash"].to_list() == [config_hash(config) for config in expected]


def test_a_published_hash():
    frame = pl.DataFrame({"tool_fail_rate": ["0.30"], "task_id": ["checkout"], "outcome": ["ok"]})
    assert read(frame, axes=["tool_fail_rate", "task_id"])["config_hash"][0] == "1ad7c42d72bbb09d"


def test_axis_types_and_notes():
    frame = pl.DataFrame({"a": [1, 2], "b": ["Up", "up"], "c": [1, None], "outcome": "ok"})
    run = load(frame, Columns(axes=["a", "b", "c"]))
    assert run.manifest.axis_types == {"a": "continuous", "b": "categorical", "c": "categorical"}
    assert "only their case differs" in run.notes[0] and "no 'c'" in run.notes[1]


def outcomes(values, **columns):
    frame = pl.DataFrame({"outcome": values, "other": 1})
    return read(frame, **columns).sort("replicate_index")["outcome"].to_list()


def test_one_label_has_one_spelling():
    typed = ["Pass", "pass ", "PASS", "ｐａｓｓ", "pass.", "\x1b[32mpass\x1b[0m", "Pass", "fail"]
    assert outcomes(typed) == ["Pass"] * 7 + ["fail"]
    assert outcomes(typed, success="pass") == ["pass"] * 7 + ["fail"]


@pytest.mark.parametrize("success", [True, 1, "TRUE", "1.0"])
@pytest.mark.parametrize(
    ("typed", "label"),
    [([True, False], "true"), (["TRUE", "False"], "true"), ([1, 0], "1"), ([1.0, 0.0], "1")],
)
def test_binary_outcomes(typed, label, success):
    run = load({"outcome": typed}, Columns(success=success))
    assert run.manifest.declared.successes == [label] == episodes(run)["outcome"].to_list()[:1]


@pytest.mark.parametrize(
    ("before", "after"), [(["Pass", "Fail"], ["pass ", "FAIL"]), ([True, False], [1, 0])]
)
def test_two_runs_spell_labels_alike(before, after):
    a, b = load_pair({"outcome": before}, {"outcome": after}, Columns())
    assert episodes(a).equals(episodes(b))


def test_a_success_label_must_occur_in_one_of_the_runs():
    failed, mixed = {"outcome": ["fail", "crash"]}, {"outcome": ["pass", "fail"]}
    assert load_pair(failed, mixed, Columns(success="pass"))[0].manifest.declared.successes == ["pass"]
    assert load({"outcome": ["fail"]}, Columns(success="pass")).notes == [
        "No episode has the outcome 'pass'."
    ]
    assert load_pair({"outcome": [0]}, {"outcome": [0]}, Columns(success=True))
    with pytest.raises(InputError, match="is 'pas': give --success one of 'crash', 'fail', 'pass'"):
        load_pair(failed, mixed, Columns(success="pas"))


def test_errored_episodes():
    assert outcomes(["ok", "", None, "NaN", "#N/A", "none"]) == ["ok", None, None, None, None, "none"]
    assert outcomes(["ok", "N/A"], failures="n/a") == ["ok", "n/a"]
    assert outcomes(["ok", "Crash"], errored="crash") == ["ok", None]
    frame = {"outcome": ["ok"] * 4, "why": [None, "", "false", "boom"]}
    assert read(frame, error="why")["outcome"].to_list() == ["ok", "ok", "ok", None]


def test_only_a_wholly_empty_row_is_no_episode():
    frame = pl.DataFrame({"outcome": ["ok", None, None], "unused": [1, 2, None]})
    assert read(frame)["outcome"].to_list() == ["ok", None]


def test_scores():
    assert outcomes([0.5, 0.49, None, 1.0], pass_mark=0.5) == ["pass", "fail", None, "pass"]
    assert outcomes(["0.7", "crash"], pass_mark=0.7, errored="crash") == ["pass", None]
    assert outcomes(pl.Series([0.7], dtype=pl.Float32), pass_mark=0.7) == ["pass"]
    assert load({"outcome": [0.1]}, Columns(pass_mark=0)).manifest.declared.successes == ["pass"]


def test_pair_keys():
    def hashed(key):
        return int.from_bytes(hashlib.md5(key.encode()).digest()[8:], "little") >> 1

    keys = {"7": 7, "8.0": 8, " 9": 9, str(2**63 - 1): 2**63 - 1}
    keys |= {key: hashed(key) for key in ("007", "-1", "+7", "1.10", "1.1", "a", str(2**63))}
    assert set(read({"k": list(keys), "outcome": ["ok"] * len(keys)}, pair_by="k")["seed"]) == set(
        keys.values()
    )
    for key, stored in keys.items():
        assert read({"k": [key], "outcome": ["ok"]}, pair_by="k")["replicate_index"][0] == stored


def test_only_pairing_gives_equal_salts():
    for pair_by, equal in [("seed", True), (None, False)]:
        a, b = load_pair(numbered([1]), numbered([1]), Columns(pair_by=pair_by))
        assert (a.manifest.run_salt == b.manifest.run_salt) == equal


@pytest.mark.parametrize("conditions", [3, 70_000])
def test_replicates_count_from_zero_in_each_condition(conditions):
    found = read(numbered(list(range(conditions)) * 2), axes="x")
    assert found["replicate_index"].to_list() == [0, 1] * conditions


def test_times():
    frame = {"outcome": ["died", "Alive", "died", None], "days": [3, 9, None, 50], "limit": [5, 9, 7, None]}
    for horizon, expected in [(None, [9, 9, 9]), (10, [10, 10, 10]), ("limit", [5, 9, 7])]:
        run = load(frame, Columns(time="days", censored="alive", horizon=horizon))
        assert episodes(run)["horizon"].to_list() == [*expected, None]
        assert episodes(run)["t"].to_list() == [3, 9, expected[2], None]
        own = run.manifest.own
        assert (own.has_times, own.has_horizon, own.censored, own.untimed) == (
            True,
            bool(horizon),
            "alive",
            1,
        )
    assert not load(frame, Columns()).manifest.own.has_times


def test_counts():
    frame = {"x": ["a", "b", "a", "c"], "n": [3, 2, 1, 0], "k": [2, 0, 1, 0], "outcome": ["p", "q", "q", "r"]}
    a, b = '{"x":"a"}', '{"x":"b"}'

    def totals(**columns):
        found = (
            read(frame, axes="x", count="n", **columns).group_by("config", "outcome").agg(pl.sum("weight"))
        )
        return {(config, outcome): n for config, outcome, n in found.rows()}

    assert totals(passed="k") == {(a, "pass"): 3, (a, "fail"): 1, (b, "fail"): 2}
    assert totals() == {(a, "p"): 3, (a, "q"): 1, (b, "q"): 2}


def test_picking_runs_and_rows():
    frame = {"model": ["old", "new", "new"], "split": [1, 1, 2], "outcome": ["a", "b", "c"]}
    a, b = load_pair(frame, frame, Columns(run_column="model", pick=["new", "old"], choose={"split": "1"}))
    assert [(run.name, *episodes(run)["outcome"]) for run in (a, b)] == [("new", "b"), ("old", "a")]


def test_names_tell_two_runs_apart(tmp_path):
    one, two, other = (write(tmp_path / name, "outcome\nok") for name in ("1/r.csv", "2/r.csv", "s.csv"))
    for sides, names in [
        ((one, other), ["r", "s"]),
        ((one, two), ["1/r", "2/r"]),
        ((one, one), ["before/r", "after/r"]),
        ((numbered([1]), numbered([1])), ["before", "after"]),
    ]:
        assert [run.name for run in load_pair(*sides, Columns())] == names


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"axes": "y"}, "no column 'y': use one of 'x', "),
        ({"pair_by": "x", "axes": "x"}, "row 3: 'x' is 'a', for the second time in x a"),
        ({"pair_by": "gap"}, "row 2: 'gap' is blank"),
        ({"pair_by": ["x", "n"]}, "give one name"),
        ({"outcome": "score"}, "'0.5', which is a score"),
        ({"pass_mark": 1}, "row 1: 'outcome' is 'ok', which is not a plain number"),
        ({"pass_mark": float("nan")}, "finite"),
        ({"time": "gap"}, "row 3: 'gap' is '-1', which is no time"),
        ({"time": "n", "horizon": 2}, "row 3: 'n' is '3', which is past the horizon"),
        ({"time": "n", "horizon": "gap"}, "row 2: 'gap' is blank, which is no horizon"),
        ({"time": "n", "horizon": 0}, "above 0"),
        ({"censored": "ok"}, "--censored needs --time"),
        ({"count": "score"}, "which is no count"),
        ({"count": "n", "passed": "big"}, "row 1: 'big' is '2', which is more than 'n'"),
        ({"count": "n", "pair_by": "x"}, "do not go together"),
        ({"success": "ok", "failures": "OK"}, "both --success and --failure"),
        ({"failures": "tiemout"}, "give --failure one of 'ok', 'timeout'"),
        ({"run_column": "x"}, "--pick from 'a', 'b'"),
        ({"run_column": "x", "pick": "c"}, "no run 'c': --pick one of 'a', 'b'"),
        ({"choose": {"x": "c"}}, "no episodes where x is 'c'"),
    ],
)
def test_refusals(columns, cause):
    frame = {"x": ["a", "b", "a"], "outcome": ["ok", "ok", "timeout"], "n": [1, 2, 3], "big": [2, 2, 2]}
    with pytest.raises(InputError, match=re.escape(cause)):
        read(frame | {"gap": [1, None, -1], "score": [0.5, 1.0, 1.0]}, **columns)


def test_free_text_is_not_an_outcome():
    with pytest.raises(InputError, match="over 1,000 labels"):
        outcomes([f"answer {number}" for number in range(1_001)])


def test_an_object_is_one_condition_whatever_its_key_order_and_neighbours():
    alone = [{"top_p": 1, "model": "m"}]
    among = [{"model": "m", "top_p": 1.0, "k": None}, {"model": "m", "top_p": 0.5, "k": 3}]
    for values in (alone, among):
        assert axis_values(load(numbered(values), BY_X))[0] == '{"model":"m","top_p":1}'


def test_labels_and_conditions_that_first_occur_in_a_later_file(tmp_path):
    texts = ["x,outcome\nb,\n", "x,outcome\na,ok\nb,bad\n", "x,outcome,case_id\nc,worse,7\na,bad,8\n"]
    found = read([write(tmp_path / f"{n}.csv", text) for n, text in enumerate(texts)], axes="x")
    assert {
        (json.loads(config)["x"], *rest) for _, config, _, *rest in found.drop("t", "horizon").rows()
    } == {
        ("b", 0, None, None),
        ("a", 0, "ok", None),
        ("b", 1, "bad", None),
        ("c", 0, "worse", "7"),
        ("a", 1, "bad", "8"),
    }


def test_the_before_run_decides_a_spelling_however_long_it_takes_to_read():
    a, b = load_pair({"outcome": ["Pass"] * 50_000}, {"outcome": ["pass", "fail"]}, Columns())
    assert (a.manifest.own.labels, b.manifest.own.labels) == (["Pass"], ["Pass", "fail"])
    assert b.notes == ["Read 'pass' as 'Pass'."]


def test_lazy_frames_of_one_connection():
    connection = duckdb.connect()
    lazy = [connection.sql(f"SELECT 'ok' AS outcome FROM range({n})").pl(lazy=True) for n in (9_000, 7_000)]
    assert [len(episodes(run)) for run in load_pair(*lazy, Columns())] == [9_000, 7_000]


@pytest.mark.parametrize("step", [1, 10**12])
def test_a_repeat_is_found_among_small_and_large_keys(step):
    frame = {"x": [1, 2, 1, 2], "seed": [0, 0, step, 0], "outcome": ["ok"] * 4}
    with pytest.raises(InputError, match="row 4: 'seed' is '0', for the second time in x 2"):
        load(frame, BY_X)
