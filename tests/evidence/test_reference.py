"""Documents, digests, refusals and schemas that Apizr 0.4.6 produced."""

import json

import pytest

from rundelta import evidence as ev

READERS = {"plan": ev.read_plan, "run": ev.read_run}


@pytest.fixture
def folder(shared):
    return shared / "reference/evidence"


def test_bytes_digests_and_bindings(folder):
    expected = json.loads((folder / "digests.json").read_text())
    assert len(expected) > 10
    for name, entry in expected.items():
        for source in filter(None, [name, entry["loose"]]):
            document = READERS[entry["kind"]]((folder / source).read_bytes())
            assert document == ev.load_document(folder / source)
            assert ev.document_bytes(document) == (folder / name).read_bytes()
            assert getattr(ev, f"{entry['kind']}_digest")(document) == entry["sha256"]
        if entry["binds_to"]:
            ev.validate_run_binding(document, ev.load_document(folder / entry["binds_to"]))


def test_each_invalid_document_is_refused_with_its_field_and_reason(folder, tmp_path):
    cases = json.loads((folder / "invalid.json").read_text())
    assert len(cases) > 25
    for case in cases:
        with pytest.raises(ev.EvidenceError) as refusal:
            READERS[case["kind"]](case["text"].encode())
        code = (
            "experiment_module_invalid" if case["upstream_error"] == "value_error" else case["upstream_error"]
        )
        assert (refusal.value.code, list(refusal.value.location)) == (code, case["location"]), case["id"]
        (tmp_path / "case.json").write_text(case["text"])
        with pytest.raises(ev.EvidenceError) as loaded:
            ev.load_document(tmp_path / "case.json")
        assert loaded.value.location == refusal.value.location


def undescribed(schema):
    if isinstance(schema, dict):
        return {key: undescribed(value) for key, value in schema.items() if key != "description"}
    return schema


@pytest.mark.parametrize("kind", READERS)
def test_schemas_differ_only_in_their_descriptions(folder, kind):
    expected = json.loads((folder / f"schemas/apizr-experiment-{kind}-v1.schema.json").read_text())
    assert undescribed(ev.json_schema(kind)) == expected
