import errno
import hashlib
import json
import os
import platform
import shutil
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rundelta as rd
from rundelta import dashboard
from rundelta.api.result import content_of
from rundelta.artifacts.identity import artifact_id, identify
from rundelta.artifacts.reading import list_artifacts
from rundelta.artifacts.saving import Request, save
from rundelta.base.settings import Settings
from rundelta.store.catalog import Catalog
from rundelta.store.manifest import amend
from tests import stores as plain
from tests.artifacts.stores import edit_json, episodes, make_store, snapshot


def id_of(result, full=True):
    return identify(content_of(result), full=full)["id"]


def test_the_published_id():
    inputs = {"runs": ["20261108T161350Z-e76a", "20261108T161353Z-1c7a"]}
    events = [{"name": name, "kind": "failure"} for name in ("timeout", "violated")]
    settings = {"method": "mcnemar_bh", "method_chosen": "default", "events": events, "q": 0.05, "power": 0.8}
    settings |= {
        "horizon": 20.0,
        "by": None,
        "depth": 3,
        "permutations": 4000,
        "seed": 0,
        "max_group_mde": 0.2,
    }
    assert artifact_id("comparison", "poisson-prove", "0.2.2", inputs, settings) == "9235266ae4f7bb87"


def test_the_descriptor_lists_every_file_as_the_format_asks(saved):
    descriptor = json.loads((saved.folder / "artifact.json").read_bytes())
    files = {file.pop("path"): file for file in descriptor["files"]}
    on_disk = {str(path.relative_to(saved.folder)) for path in saved.folder.rglob("*") if path.is_file()}
    assert next(iter(descriptor.items())) == ("format", "poisson.artifact/1")
    assert list(files)[:2] == ["comparison.json", "conditions.parquet"]
    assert {*files, "artifact.json"} == on_disk
    for path, file in files.items():
        assert file.pop("sha256") == hashlib.sha256((saved.folder / path).read_bytes()).hexdigest()
    chart = "charts/heatmap-crash"
    assert files[f"{chart}.svg"] == {"role": "chart", "media_type": "image/svg+xml", "data": f"{chart}.json"}
    assert files[f"{chart}.json"] == {
        "role": "table",
        "media_type": "application/json",
        "schema": "poisson-prove.chart/1",
    }
    assert sum(path.endswith("/incidence-crash.svg") for path in files) == 6


def test_the_long_table(saved):
    table = pq.ParquetFile(saved.folder / "conditions.parquet").read()
    names = "artifact_id event condition condition_hash arm metric value note level".split()  # noqa: SIM905
    assert table.schema == pa.schema(
        (n, pa.float64() if n in ("value", "level") else pa.string()) for n in names
    )
    cells = {cell["config_hash"]: cell for cell in saved.cells.to_dicts()}
    assert table.num_rows == 24 * len(cells)
    for row in table.to_pylist():
        stem, _, bound = row["metric"].partition("_")
        column = row["metric"] if row["arm"] == "both" else "_".join(filter(None, [stem, row["arm"], bound]))
        assert row["value"] == cells[row["condition_hash"]][column]
        assert (row["note"] is None) == (row["value"] is not None)
        assert row["artifact_id"] == saved.id
    assert '{"load":1.0,"task":"Zürich"}' in table["condition"].to_pylist()


def test_saving_again_computes_and_writes_nothing(store, saved):
    files, result = snapshot(store.root), store.compare()
    assert result.save().id == saved.id
    assert "family" not in vars(content_of(result))
    changed = {path.name for path, found in snapshot(store.root).items() if files.get(path) != found}
    assert changed == {"rundelta-latest"}  # which result was asked for last


def test_a_save_refreshes_a_dashboard_and_starts_none(store, saved):
    store.check().save()
    assert not (store.root / ".poisson/ui").exists()
    pages = dashboard.build(store.root).parent
    assert (pages / f"comparisons/{store.compare(q=0.1).save().id}.html").is_file()


def test_two_ways_to_ask_give_one_artifact(store, saved):
    again = store.compare("before", "after", method="mcnemar_bh", events=["crash"], margin={"crash": 0.1})
    assert again.save().id == saved.id
    assert len(list_artifacts(store.root).saved) == 1


def test_every_setting_that_changes_the_result_changes_the_id(store):
    others = {
        "events": ["pass"],
        "success": ["pass"],
        "method": "fisher_bh",
        "q": 0.1,
        "power": 0.9,
        "horizon": 5,
    }
    others |= {
        "threshold": 0.3,
        "scope": "conditions",
        "margin": 0.2,
        "errors": "fail",
        "by": "task",
        "depth": 2,
    }
    others |= {"permutations": 99, "seed": 1, "max_group_mde": 0.3, "failures": ["pass"]}
    others |= {"measures": "cost:lower", "axes": "task", "pair_by": False, "cluster": "trial", "budget": 900}
    others |= {"where": "load > 2", "bins": {"load": 2}, "slice_by": "load", "tolerate": 0.1}
    assert {*others, "fail_on"} == set(Settings.__dataclass_fields__)
    results = [store.compare(**{name: value}) for name, value in others.items()]
    results += [store.compare(), store.compare("after", "before"), store.check(), store.check(fail_on="any")]
    ids = [*map(id_of, results), id_of(store.compare(), full=False)]
    assert len(set(ids)) == len(ids)


def test_the_id_ignores_paths_times_and_part_order(store, tmp_path):
    folder = Catalog.read(store.root).find("before").folder / "episodes"
    amend(folder.parent, inventory=False)
    table = pq.ParquetFile(folder / "part-00000.parquet").read()
    pq.write_table(table[:50], folder / "part-00000.parquet")
    pq.write_table(table[50:], folder / "part-00001.parquet")
    first = store.compare().save()
    copy = rd.Store(
        shutil.copytree(
            store.root, tmp_path / "copy", copy_function=shutil.copy, ignore=lambda *_: [".poisson"]
        )
    )
    moved = copy.root / folder.relative_to(store.root)
    for old, new in (0, 2), (1, 0), (2, 1):
        (moved / f"part-0000{old}.parquet").rename(moved / f"part-0000{new}.parquet")
    second = copy.compare().save()
    assert (second.id, second.descriptor.files) == (first.id, first.descriptor.files)


def test_a_change_of_status_gives_a_new_artifact(store, saved):
    edit_json(store.root / saved.runs[1] / "manifest.json", lambda keys: keys.update(status="partial"))
    assert store.compare("before", "after").save().id != saved.id


def test_the_digest_is_of_the_parts_that_were_counted(store, saved):
    result = store.compare()
    folder = store.root / saved.runs[0] / "episodes"
    shutil.copy(folder / "part-00000.parquet", folder / "part-00001.parquet")
    assert id_of(result) == saved.id


def test_a_batch_finds_its_artifact_without_opening_a_part(store):
    settings = Settings.of({"q": 0.1})

    def found(full):
        return Request(
            store.root, [[run] for run in Catalog.read(store.root).runs], settings, full=full
        ).answer()

    assert found(False) is None
    tables = save(content_of(store.compare(q=0.1)), store.root, full=False)
    assert tables.tables_only and not (tables.folder / "charts").exists()
    for part in store.root.glob("*/episodes/*"):
        stat = part.stat()
        part.write_bytes(bytes(stat.st_size))
        os.utime(part, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert (found(False).id, found(True)) == (tables.id, None)
    shutil.rmtree(tables.folder)
    assert found(False) is None


def test_a_lost_table_is_refused_and_a_removed_artifact_is_saved_again(store, saved):
    (saved.folder / "cells.parquet").unlink()
    with pytest.raises(rd.StoreError, match="remove its folder"):
        store.compare().save()
    shutil.rmtree(saved.folder)
    assert store.compare().save().cells.height == 6


def test_files_and_counts_cannot_be_saved(cli):
    with pytest.raises(rd.InputError, match=r"Store\.add"):
        rd.compare(episodes(), episodes(9), axes=["task"], success="pass").save()
    episodes().write_csv("a.csv")
    refusal = cli("diff", "a.csv", "a.csv", "--axis", "task", "--success", "pass", "--save", code=1)
    assert refusal.stdout == "" and "rundelta import" in refusal.stderr
    assert os.listdir() == ["a.csv"]  # noqa: PTH208


def test_the_commands_say_what_they_saved(cli, store):
    shown = cli("diff", "--store", store.root, "--save").stdout
    document = json.loads(cli("diff", "--store", store.root, "--save", "--json").stdout)
    assert shown.endswith(f"saved comparison {Path(document['saved']).name[:12]}\n")
    assert (store.root / document["saved"] / "comparison.json").is_file() and list(document)[-1] == "next"
    gate = cli("check", "--store", store.root, "--save", "--markdown", code=4)
    assert "saved check" in gate.stderr and "saved check" not in gate.stdout
    (folder,) = store.root.glob(".poisson/artifacts/check/*")
    assert not store.load(folder.name) and store.load(folder.name).exit_code == 4
    assert json.loads((folder / "check.json").read_bytes())["passed"] is False


@pytest.mark.parametrize(("code", "step"), [(errno.EROFS, "mkdir"), (errno.ENOSPC, "write_bytes")])
def test_a_store_that_cannot_be_written_gets_a_note(cli, store, monkeypatch, code, step):
    def refuse(path, *args, **options):
        raise OSError(code, os.strerror(code), str(path))

    files = snapshot(store.root)
    monkeypatch.setattr(Path, step, refuse)
    result = cli("diff", "--store", store.root, "--save", "--json")
    assert result.stderr == f"note: the comparison was not saved: {os.strerror(code)}\n"
    assert json.loads(result.stdout)["saved"] is None
    assert "the check was not saved" in cli("check", "--store", store.root, "--save", code=4).stderr
    with pytest.raises(rd.StoreError, match="not saved"):
        store.compare().save()
    assert snapshot(store.root) == files


def test_nothing_private_is_saved(tmp_path):
    store = make_store(tmp_path / "PLANTED-folder")
    for run in Catalog.read(store.root).runs:
        amend(run.folder, inventory=False, kept=None)
        marks = {"platform": "PLANTED", "import_path": "/PLANTED/agent.py", "python": "PLANTED"}
        edit_json(run.folder / "manifest.json", lambda keys, marks=marks: keys["environment"].update(marks))
        errored = pl.col("replicate_index") > (28 if run.name == "before" else 15)
        private = dict.fromkeys(("meta", "backend_meta", "trace", "trace_obs"), pl.lit('{"PLANTED":1}'))
        pl.read_parquet(run.parts[0]).with_columns(
            pl.when(~errored).then(pl.col("outcome", "t", "horizon")),
            error=pl.when(errored).then(pl.lit("PLANTED traceback")),
            **private,
        ).write_parquet(run.parts[0])
    result = store.compare()
    assert result.save().document["errors_differ"]
    store.check(errors="fail").save()
    texts = [result.to_html(), result._repr_html_(), result.to_markdown()]
    for path in snapshot(store.root / ".poisson"):
        texts.append(pl.read_parquet(path).write_json() if path.suffix == ".parquet" else path.read_text())
    for marker in "PLANTED", str(tmp_path), platform.platform():
        assert not any(marker in text for text in texts)


@pytest.mark.parametrize("name", ["../../<script>'", "é" * 300])
def test_any_event_name_stays_inside_the_artifact(tmp_path, name):
    store = make_store(tmp_path / "store", failure=name, tasks=(name,))
    saved = store.compare().save()
    assert [path.name for path in saved.folder.parent.iterdir()] == [saved.id]
    assert store.sql("select distinct event, task from cells").rows() == [(name, name)]
    assert store.verify(recompute=True).is_empty()


def test_a_part_edited_in_place_never_gets_the_stale_result(tmp_path):
    rows = plain.episodes({}, ["fail", "okay", "okay"])
    plain.write_run(tmp_path, "a", rows)
    folder = plain.write_run(tmp_path, "b", rows)
    size, store = (folder / "episodes" / "part-00000.parquet").stat().st_size, rd.Store(tmp_path)
    first = store.compare("a", "b").save()
    assert plain.write_part(folder, plain.episodes({}, ["okay", "fail", "fail"])).stat().st_size == size
    assert [saved.cells["events_b"].item() for saved in (first, store.compare("a", "b").save())] == [1, 2]


def test_a_write_clears_what_a_killed_writer_left_long_ago(store):
    old, recent = (store.root / ".poisson" / "rundelta-staging" / f".{name}.tmp" for name in "ab")
    for stage in (old, recent):
        stage.mkdir(parents=True)
    os.utime(old, (0, 0))
    store.compare().save()
    assert (old.exists(), recent.exists()) == (False, True)
