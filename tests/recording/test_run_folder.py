import json

import pytest

from rundelta.base.errors import StoreError
from rundelta.recording.sweeping.sweep import sweep
from rundelta.store.events import Event, append_event, grammar_faults, read_events
from rundelta.store.evidence import read_attempts
from tests.recording import agents

DETAIL = dict.fromkeys(("run_id", "rollouts", "backend", "cost", "already_stored", "sentence", "status"), "")
DETAIL |= {"done": 3, "kept": 2, "errored": 1, "total": 3}


def faults(kinds, **changes):
    return list(
        grammar_faults(Event(n, "", kind, DETAIL | changes) for n, kind in enumerate(kinds.split(), 1))
    )


@pytest.mark.parametrize(
    "kinds",
    [
        "",
        "planned started progress note other.thing finished",
        "planned started interrupted resumed progress finished",
        "planned started progress resumed",
        "resumed finished",
    ],
)
def test_logs_in_the_grammar(kinds):
    assert faults(kinds) == []


def test_logs_outside_the_grammar():
    assert faults("started") == ["line 1: started cannot come first"]
    assert faults("planned progress") == ["line 2: progress cannot follow planned"]
    assert faults("planned started finished note") == ["line 4: note cannot follow finished"]
    for change in ({"kept": 3}, {"total": 2}, {"done": "3"}):
        assert "kept + errored" in faults("planned started progress", **change)[0]
    assert list(grammar_faults([Event(1, "", "resumed", {"run_id": "a", "rollouts": 1})])) == [
        "line 1: resumed lacks already_stored"
    ]


def test_only_whole_events_are_read(tmp_path):
    assert list(read_events(tmp_path)) == []
    append_event(tmp_path, "note", sentence="a\nb")
    line = (log := tmp_path / "events.jsonl").read_bytes()
    assert list(json.loads(line)) == ["schema", "at", "kind", "detail"]
    log.write_bytes(b"\n[1]\n\xff\n" + line + line.rstrip())
    assert [(event.line, event.detail) for event in read_events(tmp_path)] == [(4, {"sentence": "a\nb"})]
    log.write_bytes(line.replace(b"event/1", b"event/2"))
    with pytest.raises(StoreError, match="upgrade"):
        list(read_events(tmp_path))


@pytest.mark.parametrize("writers", [5, None, ["rundelta"]])
def test_a_damaged_list_of_writers_is_named(tmp_path, writers):
    (tmp_path / ".poisson").mkdir()
    (tmp_path / ".poisson/store.json").write_text(
        json.dumps({"format": "poisson.store/1", "writers": writers})
    )
    with pytest.raises(StoreError, match=r"store\.json is damaged"):
        sweep(tmp_path, agents.coin, {"task": "a"})


def test_damaged_evidence_is_named(tmp_path):
    assert read_attempts(tmp_path) == []
    folder = sweep(tmp_path, agents.coin, {"task": "a"}).folder
    plan = folder / "evidence/plan-0001.json"
    plan.write_bytes(plan.read_bytes().replace(b'"kind":"sweep"', b'"kind":"other"'))
    with pytest.raises(StoreError, match=r"run-0001\.json is damaged .*plan_digest_mismatch"):
        read_attempts(folder)
    plan.unlink()
    with pytest.raises(StoreError, match=r"plan-0001\.json cannot be read"):
        read_attempts(folder)
