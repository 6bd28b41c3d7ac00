import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import polars as pl
import pytest

import rundelta as rd
from rundelta.batch import work
from rundelta.store.manifest import amend
from tests.batch.stores import add_stranger, artifact_folders, contents, episodes, folder_of, store_of

QUICK = {"tables_only": True, "workers": 1}


@pytest.fixture
def store(tmp_path):
    return store_of(tmp_path / "runs", [4, 5, 30])


def pairs_of(jobs):
    return jobs["before_name", "after_name"].rows()


def test_saves_what_single_comparisons_would(store, tmp_path):
    alone = rd.Store(shutil.copytree(store.root, tmp_path / "alone"))
    jobs = store.recompute("v0", workers=1, q=0.01)
    saved = [alone.compare("v0", run, q=0.01).save() for run in ("v1", "v2")]
    assert jobs["artifact_id", "verdict", "sentence"].rows() == [(s.id, s.verdict, s.sentence) for s in saved]
    assert jobs["status"].to_list() == ["computed"] * 2
    assert contents(store) == contents(alone)
    assert any(path.endswith(".svg") for path in contents(store))


def test_ways_to_choose_jobs(store):
    assert pairs_of(store.recompute("v1", **QUICK)) == [("v1", "v0"), ("v1", "v2")]
    assert pairs_of(store.recompute(consecutive=True, **QUICK)) == [("v0", "v1"), ("v1", "v2")]
    assert pairs_of(store.recompute(consecutive=True, runs=["latest", "v0"], **QUICK)) == [("v0", "v2")]
    assert pairs_of(store.recompute(pairs=[("#2", "#1")], **QUICK)) == [("v1", "v0")]
    assert store.recompute(pairs=[]).schema == store.recompute("v1", **QUICK).schema
    assert not any(path.endswith(".svg") for path in contents(store))


def test_does_only_what_is_new(store):
    first = store.recompute("v0", **QUICK)
    assert store.recompute("v0", **QUICK).equals(first.with_columns(status=pl.lit("up to date")))

    store.add(episodes(9), "v3", axes=["task", "load"], failures=["crash"])
    shutil.rmtree(store.load(first["artifact_id"][0]).folder)
    assert store.recompute("v0", **QUICK)["status"].to_list() == ["computed", "up to date", "computed"]
    assert store.recompute("v0", runs=["v2"], q=0.01, **QUICK)["status"].to_list() == ["computed"]


def test_a_run_that_has_grown_is_compared_again(store):
    amend(folder_of(store, "v1"), inventory=False)
    first = store.recompute("v0", **QUICK)
    parts = folder_of(store, "v1") / "episodes"
    later = pl.read_parquet(parts / "part-00000.parquet").with_columns(pl.col("replicate_index") + 40)
    later.write_parquet(parts / "part-00001.parquet")
    again = store.recompute("v0", **QUICK)
    assert again["status"].to_list() == ["computed", "up to date"]
    assert again["artifact_id"][0] != first["artifact_id"][0]
    assert store.load(again["artifact_id"][0]).overall["n_b"].item() == 320


@pytest.mark.parametrize("columns", [{}, {"pair_by": "trial"}], ids=["unpaired", "paired"])
def test_workers_that_share_runs_give_single_comparisons_cells(tmp_path, columns):
    store, names = store_of(tmp_path / "runs", [4, 5, 30], **columns), ["v0", "v1", "v2"]
    with ThreadPoolExecutor(3) as threads:
        jobs = store.recompute(pairs=permutations(names, 2), tables_only=True, executor=threads)
    for before, after, artifact in jobs["before_id", "after_id", "artifact_id"].rows():
        assert store.load(artifact).cells.equals(store.compare(before, after).cells)
    assert not list((store.root / ".poisson/rundelta-staging").iterdir())


def test_a_shared_baseline_gives_inferred_events_and_a_cut(tmp_path):
    store = rd.Store(tmp_path / "runs")
    for number in range(4):
        store.add(episodes(5 + number), f"v{number}", axes=["task", "load"], time="trial")
    jobs = store.recompute("v0", horizon=20, **QUICK)
    for after, artifact in jobs["after_id", "artifact_id"].rows():
        assert store.load(artifact).cells.equals(store.compare("v0", after, horizon=20).cells)


def test_a_question_asked_twice_is_answered_once(store):
    jobs = store.recompute(pairs=[("v0", "v1"), ("#1", "#2")], **QUICK)
    assert jobs.row(0) == jobs.row(1)
    assert len(artifact_folders(store)) == 1


def test_carries_on_past_refusals(store):
    add_stranger(store)
    store.add(episodes(9), "last", axes=["task", "load"], failures=["crash"])
    (folder_of(store, "v1") / "manifest.json").write_text("{")
    jobs = store.recompute("v0", **QUICK)
    assert jobs["status"].to_list() == ["computed", "refused", "computed", "refused"]
    assert "no condition in common" in jobs["problem"][1]
    assert "manifest.json is damaged" in jobs["problem"][3]
    named = store.recompute(pairs=[("v0", "v9"), ("v0", "v2")], **QUICK)
    assert named["after_name", "status"].rows() == [("v9", "refused"), ("v2", "up to date")]


def test_carries_on_past_a_fault_and_retries_it(store, monkeypatch):
    def count(sides, *rest, real=work.compare):
        if sides[1][0].name == "v1":
            raise MemoryError("out of memory")
        return real(sides, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(work, "compare", count)
        jobs = store.recompute("v0", **QUICK)
    assert jobs["status"].to_list() == ["failed", "computed"]
    assert "MemoryError: out of memory" in jobs["problem"][0]
    assert store.recompute("v0", **QUICK)["status"].to_list() == ["computed", "up to date"]


def test_an_artifact_that_lost_a_table_is_not_up_to_date(store):
    saved = store.load(store.recompute("v0", **QUICK)["artifact_id"][0])
    (saved.folder / "cells.parquet").unlink()
    assert store.recompute("v0", **QUICK)["status"].to_list() == ["refused", "up to date"]


def test_redoes_saved_results_with_their_other_settings(store):
    comparison, check = store.compare("v0", "v1", power=0.9).save(), store.check("v0", "v2").save()
    jobs = store.recompute(artifacts=True, q=0.01, **QUICK)
    redone = {old: store.load(new) for old, new in jobs["redoes", "artifact_id"].rows()}
    assert redone[comparison.id].cells.equals(store.compare("v0", "v1", power=0.9, q=0.01).cells)
    assert (redone[check.id].kind, redone[check.id].verdict) == ("check", "failed")
    assert store.recompute(artifacts=True, q=0.01, **QUICK)["status"].to_list() == ["up to date"] * 4
    assert store.recompute(artifacts=[check.id[:8]])["artifact_id"].to_list() == [check.id]
    assert len(artifact_folders(store)) == 4


def test_redoes_a_result_that_holds_only_the_formats_keys(store):
    saved = store.compare("v0", "v2", power=0.9, method="fisher_bh").save()
    descriptor = json.loads((saved.folder / "artifact.json").read_text())
    del descriptor["rundelta"]
    (saved.folder / "artifact.json").write_text(json.dumps(descriptor))
    redone = store.load(store.recompute(artifacts=saved.id, q=0.01, **QUICK)["artifact_id"].item())
    assert redone.cells.equals(store.compare("v0", "v2", power=0.9, q=0.01).cells)


def test_a_saved_result_without_its_run_is_refused(store):
    old = store.recompute("v0", **QUICK)["artifact_id"]
    shutil.rmtree(folder_of(store, "v1"))
    jobs = store.recompute(artifacts=True, q=0.01, workers=1)
    assert dict(jobs["redoes", "status"].rows()) == {old[0]: "refused", old[1]: "computed"}


def test_publishes_a_row_per_job(store, tmp_path):
    add_stranger(store)
    for _ in range(2):
        store.recompute("v0", publish=tmp_path / "table", events=["crash"], **QUICK)
    assert len(rd.bundles.list_generations(tmp_path / "table")) == 2
    table = rd.bundles.load_frame(tmp_path / "table")
    assert table["after_name"].to_list() == ["v1", "v2", "stranger"]
    assert table["crash.delta"].to_list() == pytest.approx([1 / 40, 26 / 40, None])
    (observable,) = rd.bundles.load_result_bundle(tmp_path / "table").observables
    assert (observable.name, observable.direction.value) == ("crash.delta", "minimize")
    with pytest.raises(rd.InputError, match=r"nothing was published.*no run 'v9'"):
        store.recompute(pairs=[("v0", "v9")], publish=tmp_path / "none")


def test_an_event_without_a_kind_is_scored_by_the_size_of_its_change(tmp_path):
    store_of(tmp_path / "runs", [12, 2], failures=[]).recompute("v0", publish=tmp_path / "table", **QUICK)
    table = rd.bundles.load_frame(tmp_path / "table")
    assert table["crash.delta", "crash.abs_delta"].row(0) == pytest.approx((-0.25, 0.25))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "exactly one of"),
        ({"baseline": "v0", "consecutive": True}, "exactly one of"),
        ({"pairs": [("v0", "v1")], "runs": ["v0"]}, "leave out runs"),
        ({"pairs": ["v0", "v1"]}, r"must be \(before, after\)"),
        ({"baseline": "v9"}, "no run 'v9'"),
        ({"baseline": "v0", "workers": 0}, "whole number"),
        ({"baseline": "v0", "workers": 2, "executor": object()}, "at most one of"),
        ({"baseline": "v0", "executor": object()}, "get_executor"),
        ({"baseline": "v0", "qq": 0.1}, "no option 'qq'"),
    ],
)
def test_refuses_before_any_work(store, options, cause):
    with pytest.raises(rd.RundeltaError, match=cause):
        store.recompute(**options)
    assert not artifact_folders(store)


def test_command(store, cli):
    common = "recompute", "--store", store.root, "--tables-only", "--workers", 1
    result = cli(*common, "--baseline", "v0")
    assert result.stdout.splitlines()[2].split()[:4] == ["v0", "v2", "computed", "worse"]
    assert result.stderr == "2 jobs: 2 computed\n"
    result = cli(*common, "--pair", "v0", "v9", "--pair", "v0", "v1", "--json", code=1)
    assert [job["status"] for job in json.loads(result.stdout)] == ["refused", "up to date"]
    assert result.stderr.startswith("rundelta: v0 to v9: no run 'v9'")
    assert cli(*common, "--saved", "--q", 0.01).stderr == "2 jobs: 2 computed\n"
    assert cli(*common, "--consecutive", "--run", "v0").stderr == "0 jobs: nothing to compare\n"
    cli(*common, code=2)
