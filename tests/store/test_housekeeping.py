"""Renaming, tagging, removing, pruning, merging and compacting."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import rundelta as rd
from rundelta.store import compacting
from rundelta.store.catalog import Catalog
from rundelta.store.locks import undisturbed
from tests.stores import episodes, snapshot, write_run


def rows(failures, seeds=range(12)):
    return [{"seed": n, "outcome": "fail" if n < failures else "pass", "cost": n / 2} for n in seeds]


def record(store, name, given, **options):
    """With a part for each episode."""
    with store.record(name, pair_by="seed", success="pass", **options) as recorder:
        for row in given:
            recorder.add(row)
            recorder.flush()
    return recorder.run


def everything(store, name):
    return store.episodes(name).drop("run_id", "run_name").sort("config", "replicate_index").collect()


@pytest.fixture
def store(tmp_path):
    store = rd.Store(tmp_path / "rundelta-runs")
    record(store, "a", rows(1))
    record(store, "b", rows(9))
    return store


def test_rename(store, cli):
    saved = store.compare("a", "b").save()
    cli("runs", "rename", "a", "base")
    assert store.runs()["name"].to_list() == ["base", "b"]
    assert store.compare("base", "b").save().id == saved.id and store.verify(recompute=True).is_empty()
    for name in "b", "latest", " ":
        with pytest.raises(rd.InputError, match="another name"):
            store.rename("base", name)
    with store.record("a") as live, pytest.raises(rd.StoreError, match="being written"):
        store.rename(live.run, "c")


def test_another_tools_run_keeps_the_rest_of_its_manifest(tmp_path):
    path = write_run(tmp_path, "r", episodes({}, ["ok"]), theirs=1) / "manifest.json"
    write_run(tmp_path, "s", [])
    (tmp_path / "trace-names.toml").write_text('version = 1\n[names]\nold = "r"\n"é \\"x" = "s"\n')
    before, store = json.loads(path.read_text()), rd.Store(tmp_path)
    store.rename("old", "new")
    assert store.runs()["name"].to_list() == ["new", 'é "x']
    assert json.loads(path.read_text()) == before | {"name": "new"}


def test_tags(store, cli):
    store.tag("a", "nightly", branch="main", name=7)
    cli("runs", "--store", store.root, "tag", "b", "branch=a=b", "nightly", "it's/odd=1")
    assert store.runs().select("branch", "nightly", "tag_name", "it's/odd").rows() == [
        ("main", "true", "7", None),
        ("a=b", "true", None, "1"),
    ]
    catalog = Catalog.read(store.root)
    assert [run.name for run in catalog.tagged(nightly=True)] == ["a", "b"]
    assert [run.name for run in catalog.tagged({"branch": "main"}, name=7)] == ["a"]
    cli("runs", "tag", "a", "--remove", "name")
    assert "tag_name" not in store.runs().columns and "branch=main" in cli("runs").stdout
    for bad in {"": 1}, {"x": [1]}, {"x": "\x1b"}:
        with pytest.raises(rd.InputError):
            store.tag("a", bad)


def test_remove_names_its_results_and_leaves_a_sound_store(store, cli):
    record(store, "c", rows(2))
    gone, kept = store.compare("a", "b").save().id, store.compare("b", "c").save().id
    files = snapshot(store.root)
    assert gone in cli("runs", "remove", "a", "--dry-run").stdout
    cli("runs", "remove", "a", "nobody", code=1)
    assert snapshot(store.root) == files
    said = cli("runs", "remove", "a").stdout
    assert gone in said and kept not in said
    assert store.runs()["name"].to_list() == ["b", "c"]
    assert (store.root / ".poisson/rundelta-removed/rundelta.comparison" / gone / "artifact.json").exists()
    cli("verify", "--recompute")
    cli("recompute", "--saved")


def test_prune_and_compact_with_a_result_of_a_run_that_then_grew(store, cli):
    with store.record("c", pair_by="seed", success="pass") as recorder:
        for row in rows(5):
            recorder.add(row)
            recorder.flush()
            if row["seed"] == 6:
                early, then = store.compare("a", "c").save().id, recorder.run
                assert then.count_episodes() == 7
    other, newest = store.compare("a", "c", q=0.01).save().id, store.compare("a", "c").save().id
    assert store.compact()["parts_after"].to_list() == [1, 1, 1]
    assert store.verify(recompute=True).is_empty() and then.count_episodes() == 7
    assert store.prune(any_settings=True, dry_run=True) == [early, other]
    assert early in cli("runs", "prune").stdout
    assert store.prune() == [] and store.load(newest).id == newest and store.load(other).id == other


def test_compact_changes_no_episode(store):
    theirs = write_run(store.root, "theirs", episodes({}, ["ok"] * 4), part_rows=1)
    run, before, files = Catalog.read(store.root).find("b"), everything(store, "b"), snapshot(theirs)
    fingerprint, stale = run.fingerprint, run.parts
    done = store.compact().sort("run_name").select("parts_before", "parts_after", "problem")
    assert done.rows() == [(12, 1, None), (12, 1, None), (4, 4, None)]
    assert everything(store, "b").equals(before) and snapshot(theirs) == files
    assert not any(Path(part).exists() for part in stale) and run.count_episodes() == 12
    assert run.afresh().fingerprint == fingerprint and not run.afresh().lost_parts
    assert pl.read_parquet(run.afresh().parts)["meta_cost"].to_list() == [n / 2 for n in range(12)]
    assert store.compact("b")["parts_before"].item() == 1 and store.verify().is_empty()
    Path(run.afresh().parts[0]).unlink()
    with pytest.raises(rd.StoreError, match="missing"):
        store.compare("a", "b")


def test_compact_never_gives_damage_a_checksum(store):
    part = Path(Catalog.read(store.root).find("a").parts[3])
    part.write_bytes(part.read_bytes().replace(b"pass", b"fail"))
    problem, none = store.compact()["problem"]
    assert "has changed" in problem and none is None and store.verify().height == 1


@pytest.mark.parametrize("step", ["sync_all", "amend", "exchange"])
def test_a_store_caught_at_any_step_of_compact_is_sound(store, tmp_path, monkeypatch, step):
    before, real = everything(store, "a"), getattr(compacting, step)

    def and_copy(*args, **options):
        real(*args, **options)
        if not (tmp_path / "caught").exists():
            shutil.copytree(store.root, tmp_path / "caught")

    with monkeypatch.context() as patched:
        patched.setattr(compacting, step, and_copy)
        store.compact("a")
    caught = rd.Store(tmp_path / "caught")
    assert caught.verify().is_empty() and everything(caught, "a").equals(before)
    assert caught.compact("a")["parts_after"].item() == 1 and everything(caught, "a").equals(before)
    assert not list(caught.root.glob(".poisson/rundelta-staging/.*"))


def test_compact_waits_for_readers(store, monkeypatch):
    ready, lock = threading.Event(), compacting.without_readers
    monkeypatch.setattr(compacting, "without_readers", lambda root: ready.set() or lock(root))
    with ThreadPoolExecutor(1) as pool:
        with undisturbed(store.root):
            parts, work = Catalog.read(store.root).find("a").parts, pool.submit(store.compact, "a")
            assert ready.wait(60) and pl.read_parquet(parts).height == 12 and not work.done()
        assert work.result()["parts_after"].item() == 1


def episode(task, seed):
    return {"outcome": "pass" if seed % 3 else "fail", "cost": seed % 10}


def test_merged_shards_are_the_whole_sweep(store, tmp_path, cli):
    def sweep(into, name, **options):
        grid = {"task": ["a", "b"]}
        return into.sweep(episode, grid, name=name, replicates=6, success="pass", quiet=True, **options)

    folders = [sweep(rd.Store(tmp_path / f"m{k}"), "night", shard=f"{k}/3").folder for k in (1, 2, 3)]
    assert "lacks its shards '3/3'" in cli("runs", "merge", *folders[:2], code=1).stderr
    assert "3 runs and 12 episodes" in cli("runs", "merge", *folders, "--name", "merged").stdout
    sweep(store, "whole", pair_with="merged")
    merged, whole = (everything(store, name).drop("wall_time") for name in ("merged", "whole"))
    assert (
        merged.equals(whole) and json.loads(store.compare("whole", "merged").to_json())["seed_identity_match"]
    )
    assert store.verify().is_empty()


def test_merged_shards_are_not_the_previous_run(store):
    for k in range(2):
        record(store, f"night-{k}", rows(3, range(k, 12, 2)))
    store.merge("night-*", "night")
    assert store.compare().names == ("b", "night")


def test_merge_refuses_what_is_not_one_experiment(store):
    record(store, "timed", [{"seed": 99, "outcome": "pass", "steps": 1}], time="steps")
    files = snapshot(store.root)
    for runs, cause in (["a", "b"], "replicate 0"), (["a", "timed"], "differ in"), (["a", "a"], "two runs"):
        with pytest.raises(rd.InputError, match=cause):
            store.merge(runs)
    assert snapshot(store.root) == files
