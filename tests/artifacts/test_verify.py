import json
import shutil

import polars as pl
import pytest

import rundelta as rd
from rundelta.api.result import content_of
from rundelta.store.events import append_event
from tests.artifacts.stores import as_proves, edit_json, reseal, snapshot

FIRST = pl.int_range(pl.len()) == 0


def problem(store, **options):
    """The one problem that a store has."""
    found = store.verify(**options)
    assert found.height == 1, found.rows()
    return found["check"][0], found["problem"][0]


def edit_table(path, **columns):
    changed = {name: pl.when(FIRST).then(pl.lit(value)).otherwise(name) for name, value in columns.items()}
    pl.read_parquet(path.read_bytes()).with_columns(**changed).write_parquet(path)


@pytest.fixture
def run(store):
    """Without an inventory, as other tools write them, so that only the format's rules can show a fault."""
    folder = store.root / store.runs()["run_id"][0]
    edit_json(folder / "manifest.json", lambda keys: keys["environment"]["rundelta"].pop("inventory"))
    return folder


def test_a_result_of_sampled_axes_is_recomputed_as_its_writer_read_them(tmp_path, monkeypatch):
    store = rd.Store(tmp_path)
    for name, shift in ("a", 0.25), ("b", 0.5):
        x = [*(n + shift for n in range(100)), *[-1.0] * 20]
        store.add({"x": x, "outcome": [True, False] * 60}, name, axes="x", success=True)
    saved = content_of(store.compare(bins={}).save())
    monkeypatch.setattr("rundelta.artifacts.verify.__version__", "9.9.0")
    monkeypatch.setattr(type(saved), "asked", lambda *_: {})
    assert store.verify(recompute=True).is_empty()


@pytest.mark.parametrize(
    "options",
    [
        {"success": ["ok", "fine"]},
        {"failures": ["slow", "wrong"]},
        {"success": "ok", "measures": "cost:lower:p90"},
        {"success": "ok", "axes": "x"},
    ],
)
def test_another_versions_unions_measures_and_ranges_follow_from_their_runs(tmp_path, monkeypatch, options):
    store = rd.Store(tmp_path)
    for name, shift in ("a", 0.25), ("b", 0.5):
        numbers = [n + shift for n in range(120)]
        run = {"x": numbers, "cost": numbers, "outcome": ["ok", "fine", "slow", "wrong"] * 30}
        store.add(run, name, **options)
    store.check().save()
    monkeypatch.setattr("rundelta.artifacts.verify.__version__", "9.9.0")
    assert store.verify(recompute=True).rows() == []


def test_a_sound_store_passes_and_is_left_alone(store, cli):
    as_proves(store)
    store.compare(horizon=5, method="logrank_bh").save()
    store.check(errors="fail", margin={"crash": 0.2}).save()
    (store.root / "trace-names.toml").write_text(f'[names]\nrenamed = "{store.runs()["run_id"][0]}"')
    files = snapshot(store.root)
    said = cli("verify", "--store", store.root, "--recompute").stdout
    assert said == "no problems in 2 runs and 3 saved results\n"
    assert snapshot(store.root) == files


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"config_hash": "0" * 16}, "not the digest"),
        ({"run_id": "other"}, "another run"),
        ({"seed": None}, "missing or null"),
        ({"error": "boom"}, "exactly one"),
        ({"outcome": None, "error": "boom"}, "comes with t"),
        ({"outcome": ""}, "empty"),
        ({"t": 1e9}, "t is not between"),
        ({"t": float("nan")}, "t is not between"),
        ({"t": None}, "t is not between"),
        ({"confidence": 2.0}, "confidence"),
        ({"replicate_index": -1}, "negative"),
        ({"replicate_index": 17}, "stored twice"),
    ],
)
def test_broken_episodes(store, run, columns, cause):
    edit_table(run / "episodes/part-00000.parquet", **columns)
    check, text = problem(store)
    assert check == "parts" and cause in text


def test_broken_and_missing_parts(store, run, cli):
    part = run / "episodes/part-00000.parquet"
    later = part.rename(part.with_name("part-00001.parquet"))
    assert "part-00000.parquet is missing" in problem(store)[1]
    part.write_bytes(later.read_bytes()[:-20])
    assert "part-00000.parquet cannot be read" in problem(store)[1]
    result = cli("verify", "--store", store.root, "--json", code=1)
    assert json.loads(result.stdout)[0]["id"] == run.name and "1 problem" in result.stderr


def test_the_log_is_checked_and_tells_of_lost_parts(store, run):
    (run / "events.jsonl").unlink(missing_ok=True)
    append_event(run, "finished", status="complete", kept=181)
    found = dict(store.verify().select("check", "problem").rows())
    assert "cannot come first" in found["events"] and "holds 180 episodes and logged 181" in found["parts"]


def test_manifests(store, run):
    path = run / "manifest.json"
    edit_json(path, lambda keys: keys["declared"].update(successes=["crash"]))
    assert "both a failure and a success" in problem(store)[1]
    edit_json(path, lambda keys: keys.pop("declared"))
    moved = run.rename(run.with_name("moved")) / "manifest.json"
    assert "names the run" in problem(store)[1]
    moved.write_text("{")
    assert "damaged" in problem(store)[1]
    moved.unlink()
    assert "no manifest.json" in problem(store)[1]


def test_the_store_itself(store, tmp_path):
    (store.root / ".poisson/store.json").write_text("{")
    assert problem(store)[0] == "descriptor"
    with pytest.raises(rd.StoreError, match="no store"):
        rd.Store(tmp_path / "none").verify()


ALTERED = {
    "id": lambda folder: edit_json(folder / "artifact.json", lambda keys: keys["settings"].update(q=0.5)),
    "descriptor": lambda folder: edit_json(
        folder / "artifact.json", lambda k: k["summary"].update(verdict="safer")
    ),
    "descriptor torn": lambda folder: (folder / "artifact.json").write_text(""),
    "files changed": lambda folder: (folder / "charts/heatmap-crash.svg").write_text("<svg/>"),
    "files lost": lambda folder: (folder / "conditions.parquet").unlink(),
    "files added": lambda folder: (folder / "charts/notes.txt").write_text(""),
}


@pytest.mark.parametrize("how", ALTERED)
def test_altered_artifacts(store, saved, how):
    ALTERED[how](saved.folder)
    assert problem(store, recompute=True)[0] == how.split()[0]


def flatter(document):
    document["by_event"]["crash"]["cells"][2]["p"] = 0.4321


@pytest.mark.parametrize(
    "file", ["comparison.json", "cells.parquet", "conditions.parquet", "overall.parquet"]
)
def test_only_recomputing_finds_numbers_altered_with_their_digest(store, saved, file):
    if file.endswith(".json"):
        edit_json(saved.folder / file, flatter)
    else:
        edit_table(saved.folder / file, **{"value" if file.startswith("conditions") else "p": 0.4321})
    reseal(saved.folder)
    assert store.verify().is_empty()
    check, text = problem(store, recompute=True)
    assert check == "recompute" and file in text and "0.4321" in text


def test_recomputing_proves_numbers(store):
    folder = as_proves(store)
    edit_json(folder / "comparison.json", flatter)
    reseal(folder)
    assert "by_event.crash.cells[2].p is 0.4321" in problem(store, recompute=True)[1]


def test_recomputing_finds_altered_and_lost_records(store, saved, run):
    edit_table(run / "episodes/part-00000.parquet", outcome="pass")
    assert "does not follow" in problem(store, recompute=True)[1]
    shutil.rmtree(run)
    assert store.verify().is_empty()
    assert "without its run" in problem(store, recompute=True)[1]
