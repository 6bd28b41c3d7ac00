"""Files that earlier releases wrote, with tests/released/write.py, still open and give the same answers."""

import json
import shutil
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import rundelta as rd

RELEASES = sorted((Path(__file__).parents[1] / "released").glob("[0-9]*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "copy")


def saved(store, kind):
    return store.load(store.sql("FROM artifacts").filter(kind=kind, tables_only=False)["artifact_id"].item())


def test_this_release_has_its_files():
    assert rd.__version__.rpartition(".")[0] in [folder.name for folder in RELEASES]


def test_the_runs_are_whole(folder):
    store = rd.Store(folder / "store")
    assert store.verify(recompute=True).rows() == []
    assert store.runs()["status"].to_list() == ["complete"] * 4
    counts = store.sql("SELECT run_name, count(*), count(error) FROM episodes GROUP BY ALL ORDER BY ALL")
    assert counts.rows() == [
        ("imported", 60, 0),
        ("recorded", 61, 1),
        ("swept", 60, 0),
        ("swept-again", 60, 0),
    ]
    changed = store.compare("swept", "swept-again").changes.filter(kind="parameter", status="changed")
    assert changed.select("name", "before", "after").rows() == [("skill", "0.9", "0.3")]


@pytest.mark.parametrize(("kind", "verdict"), [("comparison", "worse"), ("check", "failed")])
def test_saved_results_open_and_follow_from_their_runs(folder, kind, verdict):
    store = rd.Store(folder / "store")
    old = saved(store, kind)
    new = (store.check if kind == "check" else store.compare)(*old.runs)
    assert old.verdict == new.verdict == json.loads(old.to_json())["verdict"] == verdict
    assert old.sentence in old.to_markdown() and "<svg" in old.to_html() and "refund" in repr(old)
    numbers = ["event", "n_a", "events_a", "n_b", "events_b", "delta", "ci_lo", "ci_hi", "p", "verdict"]
    assert_frame_equal(old.cells[numbers], new.cells[numbers])
    assert_frame_equal(old.overall[numbers], new.overall[numbers])
    newly_saved = new.save().id
    for name in "cells", "overall", "slices":
        frame, view = getattr(old, name), store.sql(f"FROM {name}")
        assert frame.schema == getattr(new, name).schema
        assert frame["value_b"].equals(getattr(new, name)["value_b"])
        assert_frame_equal(view.filter(artifact_id=old.id)[frame.columns], frame)
        assert view.filter(artifact_id=newly_saved).height == frame.height
    assert "task refund" in old.findings["label"]
    assert old.episodes().equals(new.episodes())


@pytest.mark.parametrize("folder", RELEASES[1:], ids=lambda folder: folder.name, indirect=True)
def test_measures_summaries_and_inventories_from_their_first_release(folder):
    store = rd.Store(folder / "store")
    tokens = saved(store, "comparison").overall.filter(event="tokens")
    assert tokens.select("value_a", "value_b", "verdict").row(0) == (114.5, 144.5, "worse")
    tables = store.load(store.sql("SELECT artifact_id FROM artifacts WHERE tables_only").item())
    assert tables.overall.filter(event="tokens:p90")["delta"].item() == pytest.approx(-30)
    assert json.loads(tables.to_json())["verdict"] == tables.verdict == "safer"
    with_summaries = store.compare("swept", "swept-again").cells
    shutil.rmtree(store.root / ".poisson/rundelta-summaries")
    assert_frame_equal(store.compare("swept", "swept-again").cells, with_summaries)
    (store.root / tables.runs[0] / "episodes/part-00000.parquet").unlink()
    with pytest.raises(rd.StoreError, match="missing"):
        store.compare(*tables.runs)


def test_the_evidence_keeps_its_bytes_and_its_binding(folder):
    paths = [folder / "evidence/plan.json", folder / "evidence/run.json"]
    plan, run = documents = [rd.evidence.load_document(path) for path in paths]
    rd.evidence.validate_run_binding(run, plan)
    assert [rd.evidence.document_bytes(each) for each in documents] == [path.read_bytes() for path in paths]
    assert [(metric.name, metric.value) for metric in run.metrics] == [("score", 0.85)]


def test_the_bundle_holds_the_saved_comparison(folder):
    bundle = rd.bundles.load_result_bundle(folder / "bundle")
    assert bundle.provenance["caller"]["artifact_id"] == saved(rd.Store(folder / "store"), "comparison").id
    rows = (
        bundle.to_frame().sort("task").select("task", "pass.events_a", "pass.events_b", "pass.delta").rows()
    )
    assert rows == [("refund", 27, 9, pytest.approx(-0.6)), ("search", 25, 25, 0)]
