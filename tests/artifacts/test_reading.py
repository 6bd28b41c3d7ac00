import shutil

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rundelta as rd
from rundelta.api.result import content_of
from rundelta.artifacts import prove
from rundelta.artifacts.reading import list_artifacts
from rundelta.artifacts.views import DamagedArtifactWarning
from tests.artifacts.stores import as_proves, edit_json, episodes, reseal, snapshot
from tests.stores import episodes as rows_of
from tests.stores import write_run

VIEWS = ("artifacts", "conditions", "cells", "overall", "slices")


def remove_runs(store, saved):
    for run in saved.runs:
        shutil.rmtree(store.root / run)


def test_a_saved_result_is_the_fresh_one_without_its_runs(store, saved):
    fresh = store.compare()
    hashes = fresh.cells["config_hash"].to_list()[:2]
    curves, charts = fresh.incidence(hashes), [fresh.chart(kind).svg for kind in ("overall", "incidence")]
    text = fresh.to_json()
    remove_runs(store, saved)
    for name in "verdict", "comparison_verdict", "sentence", "names", "events", "axes", "threshold":
        assert getattr(content_of(saved), name) == getattr(content_of(fresh), name)
    for name in "cells", "overall", "slices", "coverage":
        assert_frame_equal(getattr(saved, name), getattr(fresh, name), check_exact=True)
    assert saved.conditions.drop("artifact_id").equals(fresh.conditions.drop("artifact_id"))
    assert_frame_equal(saved.incidence(hashes), curves, check_row_order=False)
    assert [saved.chart(kind).svg for kind in ("overall", "incidence")] == charts
    assert saved.to_json() == text
    assert all("worse" in shown.lower() for shown in (repr(saved), saved.to_html(), saved._repr_html_()))
    assert "document" not in vars(saved)


def test_proves_result_reads_the_same(store, monkeypatch):
    monkeypatch.setattr(prove, "ROWS_AT_ONCE", 4)
    fresh = store.compare(scope="conditions")
    saved = store.load(as_proves(store).name)
    remove_runs(store, saved)
    assert (saved.verdict, content_of(saved).events, saved.names) == (
        fresh.verdict,
        content_of(fresh).events,
        saved.runs,
    )
    assert dict(saved.cells.schema) == dict(fresh.cells.schema)
    for name in "cells", "coverage":
        found, due = (getattr(one, name).drop("config", "can_tell", strict=False) for one in (saved, fresh))
        assert_frame_equal(found, due, check_exact=True, check_column_order=False)
    assert saved.overall.equals(fresh.overall.clear()) and saved.slices.schema == fresh.slices.schema
    assert all(saved.chart(kind).svg for kind in ("heatmap", "differences", "limits", "incidence"))
    assert all("worse" in shown.lower() for shown in (repr(saved), saved.to_html(), saved.to_markdown()))


def test_proves_events_keep_their_names_and_order(tmp_path):
    store, labels = rd.Store(tmp_path), ["a.b", "*", "A.b", "^a$", "config"]
    for run_id in "r1", "r2":
        write_run(tmp_path, run_id, rows_of({"task": "a"}, [*labels, "ok"]))
    due = store.compare("r1", "r2", events=labels)
    saved = store.load(as_proves(store, before="r1", after="r2", events=labels).name)
    assert content_of(saved).events == content_of(due).events
    assert saved.cells["event"].to_list() == labels


def test_finding_by_the_start_of_an_id(store, saved):
    assert store.load(saved.id[:4]).id == saved.id
    for reference in "", "zz", "../check":
        with pytest.raises(rd.StoreError, match=saved.id):
            store.load(reference)
    saved.folder.with_name(saved.id[:8] + "0" * 8).mkdir()
    with pytest.raises(rd.InputError, match="several"):
        store.load(saved.id[:4])


def test_the_views_hold_the_frames(store, saved):
    files = snapshot(store.root)
    for name in VIEWS[2:]:
        found = store.sql(f"from {name} where artifact_id = '{saved.id}'").drop("artifact_id")
        assert_frame_equal(found.drop("value_number", strict=False), getattr(saved, name), check_exact=True)
    assert store.sql("from conditions").equals(saved.conditions)
    row = store.sql("select verdict, before_name, after_name, settings ->> 'q', folder from artifacts").row(0)
    assert row == ("worse", "before", "after", "0.05", f".poisson/artifacts/comparison/{saved.id}")
    assert snapshot(store.root) == files


def test_the_views_have_their_columns_before_any_save(store):
    empty = {name: store.sql(f"from {name}") for name in VIEWS}
    store.check().save()
    for name, frame in empty.items():
        assert frame.is_empty()
        assert frame.schema == store.sql(f"from {name}").drop("task", "load", strict=False).schema


def test_plain_duckdb_reads_ours_and_proves_with_any_axes(store, cli):
    proves = as_proves(store).name
    for broken in 0, 9:
        odd = episodes(broken).rename({"task": "verdict"}).with_columns(load=pl.lit("low"), filename=1)
        store.add(odd, axes=["verdict", "load", "filename"], success="pass")
    ours = store.compare().save().id
    (store.root / ".poisson/artifacts/forecast/0123456789abcdef").mkdir(parents=True)
    (store.root / f".poisson/artifacts/comparison/.{ours}.x1").mkdir()
    with duckdb.connect() as plain:
        plain.execute(cli("sql", "--store", store.root, "--print-views").stdout)
        counts = [plain.sql(f"select count(*) from {name}").fetchall()[0][0] for name in VIEWS]
        assert counts == [2, 9 * 24, 9, 1, 0]
        worse = plain.sql(
            "select artifact_id, task, load from cells where counted and event = 'crash' order by all"
        )
        assert worse.fetchall() == [(proves, "a", "1"), (proves, "a", "2.5")]
        named = plain.sql("select distinct artifact_id, load, filename from cells where axis_verdict = 'a'")
        assert named.fetchall() == [(ours, "low", 1.0)]


DAMAGE = {
    "torn": (lambda path: path.write_text('{"format": "poisson.artifact/1", '), "damaged"),
    "lost": (lambda path: path.unlink(), "No such file"),
    "nested": (lambda path: path.write_text("[" * 5000 + "]" * 5000), "damaged"),
    "newer": (lambda path: edit_json(path, lambda k: k.update(format="poisson.artifact/2")), "upgrade"),
    "renamed": (lambda path: edit_json(path, lambda k: k.update(id="0" * 16)), "not its own folder"),
    "escaping": (lambda path: edit_json(path, lambda k: k["files"][0].update(path="../x")), "inside"),
    "absolute": (lambda path: edit_json(path, lambda k: k["files"][0].update(data="/x")), "inside"),
}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_descriptor_is_named_and_stops_no_other(store, saved, how):
    damage, cause = DAMAGE[how]
    other = store.check().save()
    damage(saved.folder / "artifact.json")
    found = list_artifacts(store.root)
    assert [one.id for one in found.saved] == [other.id] and cause in found.damaged[saved.folder]
    assert store.sql("select artifact_id from artifacts where verdict = 'damaged'").item() == saved.id
    with pytest.warns(DamagedArtifactWarning, match=saved.id):
        assert store.sql("select distinct artifact_id from overall").item() == other.id
    with pytest.raises(rd.StoreError, match=cause):
        store.load(saved.id)


def test_a_damaged_table_is_never_shown(store, saved):
    (saved.folder / "cells.parquet").write_bytes(b"PAR1")
    with pytest.raises(rd.StoreError, match="digest"):
        saved.cells  # noqa: B018
    with pytest.warns(DamagedArtifactWarning, match="cells.parquet"):
        assert store.sql("from cells").is_empty()
        assert "-- the view cells leaves out" in store.views_script()
    assert store.sql("from overall").height == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"schema": "poisson-prove.comparison/2"}, "upgrade"),
        ({"by_event": 3}, "shape"),
        ({"by_event": {"crash": {"kind": "odd", "cells": []}}}, "shape"),
        ({"by_event": {"crash": {}}}, "shape"),
        ({"coverage": [{}]}, "shape"),
        ({"coverage": [{"config": 3}]}, "shape"),
    ],
)
def test_a_result_of_another_shape_is_refused(store, change, cause):
    folder = as_proves(store)
    edit_json(folder / "comparison.json", lambda document: document.update(change))
    reseal(folder)
    with pytest.raises(rd.StoreError, match=cause):
        store.load(folder.name).cells  # noqa: B018
    with pytest.warns(DamagedArtifactWarning, match=cause):
        assert store.sql("from cells").is_empty()
