import functools
import hashlib
import json
import linecache
import os
import runpy
import subprocess
import sys
from http import HTTPStatus
from pathlib import Path
from threading import Lock

import numpy as np
import pytest

from rundelta import evidence as ev
from tests.evidence.examples import A, B, named, plan, read, run

SCRIPT = """import random
import numpy as np
def trial(seed, key=None):
    random.seed(3)
    return np.load("weights.npy")
"""


@pytest.fixture
def trial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("agent.py").write_text(SCRIPT)
    Path("weights.npy").write_text("1")
    Path("uv.lock").write_text("lock")
    return runpy.run_path(str(tmp_path / "agent.py"), run_name="agent")["trial"]


def documents(capture):
    finished = capture.finish()
    ev.validate_run_binding(finished, capture.plan)
    return [capture.plan, finished]


def having(status, before, after, **options):
    return [(one.kind, one.name) for one in ev.list_changes(before, after, **options) if one.status == status]


def test_a_function_gives_a_plan_and_a_bound_run(trial, tmp_path):
    capture = ev.Capture.of_function(trial, kind="sweep", parameters={"mu": [1, 2]}, seeds={"salt": 7})
    subject = capture.plan.subject
    assert (subject.reference, subject.capability_id) == ("agent.py", "python:agent:trial")
    assert subject.digest == hashlib.sha256(SCRIPT.encode()).hexdigest()
    finished = capture.finish("cancelled", metrics={"episodes": 3}, diagnostics=["execution_cancelled"])
    ev.validate_run_binding(finished, capture.plan)
    facts = {(fact.kind, fact.name): fact.value for fact in ev.list_facts(finished)}
    assert facts["input", "weights.npy"] == hashlib.sha256(b"1").hexdigest()
    assert (facts["parameter", "mu"], facts["metric", "episodes"]) == ("[1,2]", "3")
    assert (facts["package", "numpy"], facts["status", "status"]) == (np.__version__, "cancelled")
    assert [seed.value for seed in capture.plan.randomness] == [3, 7]
    assert [seed.value for seed in finished.randomness] == [7]
    assert str(tmp_path).encode() not in ev.plan_bytes(capture.plan) + ev.run_bytes(finished)


def test_settings_that_cannot_be_kept_safely_are_withheld(trial, tmp_path):
    kept = {
        "array": np.arange(2),
        "enum": HTTPStatus.OK,
        "path": Path("a/b"),
        "range": range(2),
        "url": "/v1/x",
    }
    dropped = {"nan": float("nan"), "object": object(), "abs": tmp_path, "huge": range(10**12)}
    dropped["type"] = np.float32
    function = functools.partial(functools.cache(trial), 1, key="secret")
    parameters = ev.Capture.of_function(
        function, parameters=kept | dropped | {"live": Lock()}
    ).plan.parameters
    assert [one.value for one in parameters if one.name in kept] == [
        (0, 1),
        200,
        "a/b",
        (0, 1),
        "/v1/x",
    ]
    assert {one.name for one in parameters if "withheld" in str(one.value)} == {*dropped, "key", "argument 1"}
    assert [one.name for one in parameters if one.origin == "unknown"] == ["live"]
    with pytest.raises(ev.EvidenceError, match="experiment_text_control_character"):
        ev.Capture.of_function(trial, parameters={"a\n": 1})


def test_an_input_that_changes_during_the_work_is_unknown(trial):
    capture = ev.Capture.of_function(trial)
    Path("weights.npy").write_text("22")
    side = documents(capture)
    assert side[1].observed_inputs[0].digest is None
    assert ("input", "weights.npy") in having("unknown", side, side)


def test_code_in_a_notebook_cell_or_with_no_source(monkeypatch):
    cell, namespace = "def f(): pass\n", {"np": np, "__name__": "__main__"}
    monkeypatch.setitem(linecache.cache, "/gone/123.py", (len(cell), None, [cell], "/gone/123.py"))
    exec(compile(cell, "/gone/123.py", "exec"), namespace)
    intended, finished = documents(ev.Capture.of_function(namespace["f"]))
    assert (intended.subject.reference, intended.subject.kind) == ("<cell>", "notebook")
    assert intended.subject.digest == hashlib.sha256(cell.encode()).hexdigest()
    assert "numpy" in [package.name for package in finished.environment.packages]
    for function in (len, eval("lambda: 0")):
        side = documents(ev.Capture.of_function(function))
        assert ("source", "digest") in having("unknown", side, side)


def test_the_caller_is_the_subject(tmp_path):
    subject = ev.Capture.of_caller(root=tmp_path).plan.subject
    assert subject.reference == "test_capture.py"
    assert subject.digest == hashlib.sha256(Path(__file__).read_bytes()).hexdigest()


def test_imported_files_are_known_and_nothing_else_is(tmp_path):
    (tmp_path / "a.csv").write_text("a")
    (tmp_path / "b.csv").write_text("b")
    (tmp_path / "latest.csv").symlink_to("b.csv")
    before, after = (
        documents(ev.Capture.of_files({"table": tmp_path / name})) for name in ("a.csv", "latest.csv")
    )
    assert after[1].observed_inputs[0].digest == hashlib.sha256(b"b").hexdigest()
    assert having("changed", before, after) == [("input", "table")]
    assert having("unknown", before, after) == [("source", "digest"), ("parameter", None), ("package", None)]


def test_more_files_than_a_plan_holds(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    inputs = ev.Capture.of_files([tmp_path / "pipe"] * 300).plan.inputs
    assert (len(inputs), inputs[0].name, inputs[1].name, inputs[1].digest) == (
        256,
        "<45 more files>",
        "pipe",
        None,
    )


def test_changes_between_two_captures(trial):
    before = documents(ev.Capture.of_function(trial, parameters={"mu": 1, "same": None, "old": 1}))
    Path("agent.py").write_text(SCRIPT.replace("seed(3)", "seed(4)"))
    after = documents(ev.Capture.of_function(trial, parameters={"mu": 1.0, "same": None}))
    assert having("changed", before, after) == [
        ("source", "digest"),
        ("parameter", "mu"),
        ("seed", "python.random:seed"),
    ]
    assert having("unknown", before, after) == [("parameter", "old")]
    assert {("parameter", "same"), ("lock", "uv.lock"), ("package", "numpy")} < set(
        having("unchanged", before, after)
    )


def test_a_resumed_side_keeps_every_value_and_a_run_overrides_its_plan():
    intended = read(plan(parameters=[named("mu", 0, "declared")]))
    runs = [
        read(run(plan_digest=ev.plan_digest(intended), effective_parameters=[named("mu", mu)]))
        for mu in (1, 2)
    ]
    (change,) = ev.list_changes([intended, *runs], runs[0], kinds=["parameter"])
    assert change == ("parameter", "mu", "changed", "1 | 2", "1")
    assert ev.list_changes([], intended, kinds=["parameter"]) == [("parameter", "mu", "unknown", None, "0")]


def test_what_one_execution_of_a_side_did_not_record_is_unknown(trial):
    killed, resumed = ev.Capture.of_function(trial, kind="first"), documents(ev.Capture.of_function(trial))
    assert ("package", "numpy") in having("unknown", [killed.plan, *resumed], resumed)
    assert ("source", "digest") in having("unchanged", [killed.plan, *resumed], resumed)


def test_a_metrics_unit_is_part_of_its_value():
    before, after = (read(run(metrics=[named("t", 5, unit=unit)])) for unit in ("s", "ms"))
    assert [str(one) for one in ev.list_changes(before, after, kinds=["metric"])] == ["metric t: 5 s -> 5 ms"]


def test_a_change_is_one_printable_line():
    assert str(ev.Change("input", "a\x9b", "changed", A, B)) == "input a\\x9b: aaaaaaaaaaaa -> bbbbbbbbbbbb"
    assert str(ev.Change("input", "a", "unknown", None, None)) == "input a: unknown"
    shared = json.dumps(list(range(30)))[:-1]
    before, after = str(ev.Change("parameter", "a", "changed", shared + "]", shared + ",7]")).split(" -> ")
    assert (before[-3:], after[-5:]) == ("29]", "29,7]")


def test_evidence_loads_no_engine():
    code = "import sys, rundelta.evidence; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {"numpy", "polars", "duckdb", "pyarrow", "rundelta.store"}.isdisjoint(loaded)
