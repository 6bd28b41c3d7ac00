import copy
import hashlib
import json
import pickle
from datetime import UTC, datetime, timedelta, timezone

import jsonschema
import numpy as np
import pytest

from rundelta import RundeltaError
from rundelta import evidence as ev
from tests.evidence.examples import SUBJECT, A, B, named, nested, plan, read, run

STATIC, RUNTIME = ev.EvidenceOrigin.STATIC, ev.EvidenceOrigin.RUNTIME


def test_canonical_bytes_and_digest():
    document = read(
        plan(parameters=[named("é", {"b": 1e-5, "a": [1, 1.0]}, "static"), named("Z", "\n", "static")])
    )
    expected = (
        '{"environment":null,"execution":{"controls":[],"kind":"script","policy_digest":null},"inputs":[],'
        '"parameters":[{"name":"Z","origin":"static","value":"\\n"},'
        '{"name":"é","origin":"static","value":{"a":[1,1.0],"b":1e-05}}],"randomness":[],'
        '"schema_version":"apizr.experiment-plan/v1","subject":{"capability_id":null,'
        f'"digest":"{A}","executable_digest":null,"kind":"python","module":null,"reference":"train.py"}}}}\n'
    ).encode()
    assert ev.plan_bytes(document) == expected
    assert ev.plan_digest(document) == hashlib.sha256(expected).hexdigest()


@pytest.mark.parametrize(
    ("fits", "past", "code"),
    [
        (2**63 - 1, 2**63, "integer_range"),
        (-(2**63), -(2**63) - 1, "integer_range"),
        (1e308, float("inf"), "non_finite"),
        (nested(16), nested(17), "complexity"),
        (nested(16, []), nested(17, []), "complexity"),
        ([0] * 1024, [0] * 1025, "complexity"),
        ([[0] * 818] * 5, [[0] * 818] * 5 + [0], "complexity"),
        ("x" * 8192, "x" * 8193, "text"),
        ({"k" * 256: 0}, {"k" * 257: 0}, "text"),
        ("\U0001f600", "\ud800", "text"),
        (["x" * 8189] * 7 + ["x" * 8188], ["x" * 8189] * 8, "size"),
        (["\0" * 5460] * 2, ["\0" * 5461] * 2, "size"),
        (1.5, np.float64(1.5), "type"),
        ({"1": 0}, {1: 0}, "type"),
        ((1,), {1}, "type"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_stop_exactly_at_each_limit(fits, past, code):
    assert json.dumps(ev.Parameter(name="a", value=fits, origin=STATIC).value) == json.dumps(fits)
    with pytest.raises(ValueError, match=f"experiment_value_{code}"):
        ev.Parameter(name="a", value=past, origin=STATIC)


def test_a_cyclic_value_is_refused():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(ev.EvidenceError, match="metric_capture_invalid at value: a value has at most 16"):
        ev.capture_metric("a", cycle)


def test_records_are_deeply_frozen_copies_that_still_travel():
    given = {"layers": [1, {"a": 2}]}
    metric = ev.capture_metric("m", given)
    given["layers"].append(3)
    assert metric.value == {"layers": (1, {"a": 2})}
    with pytest.raises(TypeError):
        metric.value["layers"][1]["a"] = 0
    with pytest.raises(TypeError):
        metric.value.update(a=1)
    with pytest.raises(ValueError, match="frozen"):
        metric.name = "other"
    assert {metric, pickle.loads(pickle.dumps(metric)), copy.deepcopy(metric)} == {metric}


def test_python_construction_is_strict():
    with pytest.raises(ValueError, match="EvidenceOrigin"):
        ev.Parameter(name="a", value=1, origin="static")
    with pytest.raises(ValueError, match="tuple"):
        ev.ExecutionIntent(kind="k", controls=[])


def test_unchecked_copies_are_validated_before_they_are_written():
    good = read(run(metrics=[named("a", 1), named("b", 2)]))
    bad_metric = good.metrics[0].model_copy(update={"value": float("nan")})
    for update in [{"metrics": (bad_metric,)}, {"status": "done"}, {"notes": 1}]:
        with pytest.raises(ev.EvidenceError):
            ev.run_bytes(good.model_copy(update=update))
    with pytest.raises(ev.EvidenceError, match="missing at subject"):
        ev.plan_bytes(ev.ExperimentPlan.model_construct())
    assert ev.run_bytes(good.model_copy(update={"metrics": good.metrics[::-1]})) == ev.run_bytes(good)


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda names: plan(inputs=[{"name": n, "origin": "static"} for n in names]), 256),
        (lambda names: plan(parameters=[named(n, 1, "static") for n in names]), 256),
        (
            lambda names: plan(execution={"kind": "k", "controls": [named(n, 1, "declared") for n in names]}),
            128,
        ),
        (lambda names: run(randomness=[named(n, 1, provider="p") for n in names]), 128),
        (lambda names: run(metrics=[named(n, 1) for n in names]), 256),
        (lambda names: run(outputs=[{"name": n, "digest": A, "origin": "runtime"} for n in names]), 256),
        (
            lambda names: run(status="failed", diagnostics=[{"code": n, "origin": "runtime"} for n in names]),
            32,
        ),
        (lambda names: run(environment={"artifacts": [{"name": n, "origin": "unknown"} for n in names]}), 64),
        (
            lambda names: run(
                environment={"packages": [{"name": n, "version": "1", "origin": "runtime"} for n in names]}
            ),
            4096,
        ),
    ],
)
def test_collections_are_sorted_unique_and_bounded(make, most):
    names = [f"n{number}" for number in range(most)]
    assert read(make(names)) == read(make(names[::-1]))
    with pytest.raises(ev.EvidenceError, match="too_long"):
        read(make([*names, "more"]))
    with pytest.raises(ev.EvidenceError, match="experiment_duplicate_identity"):
        read(make(["a", "b", "a"]))


def test_times_become_utc():
    local = datetime(1, 1, 2, 5, 30, 0, 120000, timezone(timedelta(hours=5, minutes=30)))
    timing = ev.RunTiming(started_at=local, duration_seconds=2, origin=RUNTIME)
    assert timing.started_at.tzinfo is UTC
    assert '"0001-01-02T00:00:00.120000Z","ended_at":null,"duration_seconds":2.0' in timing.model_dump_json()
    with pytest.raises(ev.EvidenceError, match="experiment_timing_range"):
        read(run(timing={"origin": "runtime", "started_at": "0001-01-01T00:00:00+01:00"}))


def test_a_refusal_is_one_printable_line_with_the_field():
    with pytest.raises(RundeltaError) as refusal:
        read(run(metrics=[named("a", 1, **{"x\x1b\n" + "y" * 9999: 1})]))
    assert str(refusal.value).startswith("extra_forbidden at metrics[0].x\\x1b\\nyyy")
    assert len(str(refusal.value)) < 200
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)


def test_readers_need_the_version_and_refuse_a_bom():
    document = plan()
    with pytest.raises(ev.EvidenceError, match="json_invalid"):
        ev.read_plan(b"\xef\xbb\xbf" + json.dumps(document).encode())
    del document["schema_version"]
    with pytest.raises(ev.EvidenceError, match="missing at schema_version"):
        read(document)


def test_oversized_and_over_nested_documents_are_refused():
    text = json.dumps(run()).encode()
    assert ev.read_run(text.ljust(2**22)).status == "success"
    with pytest.raises(ev.EvidenceError, match="experiment_artifact_limit"):
        ev.read_run(text.ljust(2**22 + 1))
    with pytest.raises(ev.EvidenceError, match="experiment_value_complexity: "):
        ev.read_run(b"[" * 2**22)
    tricky = ["\\", "[" * 99, '\\"' + "{" * 99, "", '"']
    assert list(read(run(metrics=[named("a", tricky)])).metrics[0].value) == tricky
    with pytest.raises(ev.EvidenceError, match="experiment_value_complexity: "):
        read(run(metrics=[named("a", [*tricky, "]" * 99, nested(30)])]))
    metrics = tuple(ev.capture_metric(f"m{number}", ["x" * 8000] * 8) for number in range(66))
    with pytest.raises(ev.EvidenceError, match="experiment_artifact_limit"):
        ev.run_bytes(read(run()).model_copy(update={"metrics": metrics}))


@pytest.mark.parametrize(
    ("digest", "subject", "code"),
    [
        (B, {"capability_id": "x"}, "plan_digest"),
        (None, {"capability_id": "x", "module": "m"}, "capability"),
        (None, {"module": "m"}, "source"),
        (None, {"executable_digest": A}, "source"),
    ],
)
def test_binding(digest, subject, code):
    intended = read(plan())
    ev.validate_run_binding(read(run(plan_digest=ev.plan_digest(intended))), intended)
    other = read(run(plan_digest=digest or ev.plan_digest(intended), subject=SUBJECT | subject))
    with pytest.raises(ev.EvidenceError, match=f"experiment_{code}_mismatch"):
        ev.validate_run_binding(other, intended)


def test_schemas_check_structure():
    validator = jsonschema.Draft202012Validator(ev.json_schema("run"))
    validator.check_schema(validator.schema)
    assert validator.is_valid(json.loads(ev.run_bytes(read(run(metrics=[named("a", {"b": [None]})])))))
    assert not validator.is_valid(run(metrics=[named("a", {"b": ["x" * 8193]})]))
    assert not validator.is_valid(plan())
