"""A store in a bucket, against a real S3 server. A `machine` shares nothing with the last but the bucket."""

import pickle
import secrets
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rundelta as rd
from benchmarks import workloads
from rundelta.store.buckets import client, leases, mirror, publishing
from tests import buckets
from tests.stores import episodes, failing, write_run

pytestmark = [
    pytest.mark.skipif(not buckets.MINIO, reason=buckets.NO_MINIO),
    pytest.mark.xdist_group("buckets"),
]
S3Store = pytest.importorskip("obstore.store", reason="needs rundelta[buckets]").S3Store

COLUMNS = {"axes": ["task"], "pair_by": "seed", "outcome": "outcome", "success": "ok"}


def table(rate, size=200):
    rows = np.arange(size)
    outcomes = np.where(np.random.default_rng(0).random(size) < rate, "fail", "ok")
    return pl.DataFrame({"task": [f"t{row % 2}" for row in rows], "seed": rows // 2, "outcome": outcomes})


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return tmp_path_factory.mktemp("s3")


@pytest.fixture(scope="module")
def served(disk):
    with buckets.server(disk) as port, buckets.Proxy(port) as proxy:
        yield proxy


@pytest.fixture(autouse=True)
def proxy(served, monkeypatch):
    for name, value in buckets.settings(served.port).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setitem(client.RETRIES, "backoff", {"init_backoff": timedelta(milliseconds=1), "base": 1.1})
    monkeypatch.setitem(client.RETRIES, "max_retries", 2)
    served.reset()
    return served


@pytest.fixture
def short_leases(monkeypatch):
    monkeypatch.setattr(leases, "SECONDS", 0.4)


@pytest.fixture
def url():
    return f"s3://{buckets.BUCKET}/{secrets.token_hex(4)}/our runs"


@pytest.fixture
def raw(url, proxy):
    """The store's objects, without the product."""
    return S3Store(buckets.BUCKET, prefix=url.split("/", 3)[3])


@pytest.fixture
def machine(url):
    def new():
        for key in list(mirror._mirrors):  # those in use stay known, by another name
            mirror._mirrors[secrets.token_hex(4), False] = mirror._mirrors.pop(key)
        return rd.Store(url)

    yield new
    mirror._mirrors.clear()


@pytest.fixture
def two(machine):
    store = machine()
    return [store.add(table(rate), name, **COLUMNS) for name, rate in {"before": 0.1, "after": 0.5}.items()]


def keys(raw):
    return [found["path"] for found in raw.list().collect()]


def upload(raw, folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    client.each(lambda path: raw.put(str(path.relative_to(folder)), path.read_bytes()), files, 8)


def download(raw, folder):
    for key in keys(raw):
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(raw.get(key).bytes())
    return folder


def dying_at(fatal):
    """From that request on, nothing of the writer's reaches the server, as after a kill."""
    dead = threading.Event()

    def meddle(method, path, forward):
        if fatal(method, path):
            dead.set()
        return 403 if dead.is_set() else forward()

    return meddle


def test_what_one_machine_writes_another_reads_as_a_folder_would(machine, two, raw, tmp_path):
    saved = machine().compare().save()
    local = rd.Store(download(raw, tmp_path))
    assert local.verify(recompute=True).is_empty() and local.load(saved.id).verdict == saved.verdict
    assert machine().compare().cells.equals(local.compare().cells)
    assert machine().load(saved.id).cells.equals(saved.cells)
    assert (machine().load(saved.id).folder / "cells.parquet").read_bytes().startswith(b"PAR1")
    assert machine().compare().save().id == saved.id
    asked = "FROM compare('before', 'after')"
    assert machine().sql(asked).equals(local.sql(asked))
    assert machine().history("before").equals(local.history("before"))
    assert machine().episodes("after").collect().equals(local.episodes("after").collect())
    assert machine().verify(recompute=True).is_empty()
    for view in "runs", "outcome_counts", "evidence", "artifacts", "cells":
        query = f"FROM {view} ORDER BY ALL"
        assert machine().sql(query).equals(local.sql(query)) and len(local.sql(query))
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not [text for text in (buckets.KEY, buckets.SECRET, "rundelta-mirror") if text.encode() in stored]


def test_the_command_line(cli, url, raw, machine):
    for name, rate in {"a.csv": 0.1, "b/part.csv": 0.5}.items():
        raw.put(f".inputs/{name}", table(rate).write_csv().encode())
    a, b, columns = f"{url}/.inputs/a.csv", f"{url}/.inputs/b/", ["--axis", "task", "--success", "ok"]
    assert f"Imported a into {url} as" in cli("import", a, b, *columns, "--store", url).stdout
    machine()
    assert " 200 " in cli("runs", "--store", url).stdout
    assert "rundelta-mirror" not in cli("diff", "--save", "--store", url).output
    assert "FAIL" in cli("check", "a", "b", "--store", url, code=4).output.upper()
    cli("check", a, b, *columns, code=4)
    raw.put(".inputs/a.csv", table(0.5).write_csv().encode())
    assert rd.compare(a, b, **COLUMNS).overall["delta"].to_list() == [0]
    assert f"there is no file {a}x:" in cli("diff", f"{a}x", b, code=1).stderr
    for refused in ["ui"], ["sql", "--print-views"], ["report", "-o", f"{url}/report.html"]:
        assert len(cli(*refused, "--store", url, code=1).stderr.splitlines()) == 1
    assert not list(Path().iterdir())


def test_every_call_sees_the_bucket_as_it_is_then(machine, two, proxy):
    reader = machine()
    assert reader.compare().names == ("before", "after")
    saved = reader.compare().save()
    other = machine()
    other.add(table(0.9), "newest", **COLUMNS)
    other.rename("before", "baseline")
    other.tag("baseline", branch="main")
    assert reader.compare("tag:branch=main", "latest").overall["value_b"][0] < 0.2
    assert other.remove("after").results == [saved.id]
    assert reader.runs()["name"].to_list() == ["baseline", "newest"]
    assert reader.sql("FROM artifacts").is_empty() and reader.verify().is_empty()
    proxy.meddle = lambda *_: 503
    with pytest.raises(rd.RundeltaError, match="out of service"):
        reader.check()


def test_pruned_results_go_and_can_be_saved_again(machine, two, raw):
    store = machine()
    old, new = store.compare().save(), store.compare(q=0.1).save()
    assert machine().prune(any_settings=True) == [old.id]
    assert not [key for key in keys(raw) if old.id in key]
    store.compare().save()
    assert {*machine().sql("FROM artifacts")["artifact_id"]} == {old.id, new.id}


@pytest.mark.parametrize(
    ("lost", "said"), [("episodes/part-00000.parquet", "is missing"), ("manifest.json", "no manifest.json")]
)
def test_a_gate_refuses_a_run_that_has_lost_an_object(machine, two, raw, url, lost, said):
    store = machine()
    store.add(table(0.9), "newest", **COLUMNS)
    raw.delete(f"{store.runs()['run_id'][-1]}/{lost}")
    for reader in store, machine():
        with pytest.raises(rd.StoreError, match=f"{url}/.*{said}"):
            reader.check()
    [(run_id, problem)] = machine().verify().select("id", "problem").rows()
    assert url in problem
    machine().remove(run_id)
    assert machine().check().names == ("before", "after") and not [key for key in keys(raw) if run_id in key]


def test_a_failed_download_is_an_error_and_no_smaller_answer(machine, two, proxy):
    machine().compare().save()
    proxy.meddle = lambda method, path, forward: 500 if path.endswith(".parquet") else forward()
    for query in "FROM episodes", "FROM cells":
        with pytest.raises(rd.RundeltaError, match="out of service"):
            machine().sql(query)


def test_eight_writers_lose_nothing_and_share_no_name(machine):
    def write(store, number):
        store.add(table(0.1 * number), f"run-{number}", **COLUMNS)
        try:
            return store.add(table(0.5), "wanted by all", **COLUMNS).id
        except rd.InputError as error:
            assert "already has a run" in str(error)

    stores = [machine() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert len([*filter(None, pool.map(write, stores, range(8)))]) == 1
        results = [store.check("run-1", "run-7") for store in stores[:4]]
        assert len(set(pool.map(lambda result: result.save().id, results))) == 1
    assert machine().sql("SELECT count(*), count(DISTINCT run_name) FROM episodes").row(0) == (1800, 9)
    assert machine().verify().is_empty()


def test_a_killed_import_shows_nothing_and_can_be_repeated(
    machine, two, proxy, raw, monkeypatch, short_leases
):
    proxy.meddle = dying_at(lambda method, path: method == "PUT" and path.endswith("manifest.json"))
    with pytest.raises(rd.RundeltaError):
        machine().add(table(0.9), "third", **COLUMNS)
    proxy.reset()
    assert machine().compare().names == ("before", "after") and machine().verify().is_empty()
    machine().add(table(0.9), "third", **COLUMNS)
    for age, parts in (3600, 4), (-1, 3):
        monkeypatch.setattr(publishing, "_WEEK", age)
        assert machine().compact()["run_name"].to_list() == ["before", "after", "third"]
        assert sum("/episodes/" in key for key in keys(raw)) == parts


def test_a_killed_save_shows_nothing_and_can_be_repeated(machine, two, proxy, short_leases):
    proxy.meddle = dying_at(lambda method, path: method == "PUT" and path.endswith("artifact.json"))
    with pytest.raises(rd.StoreError, match="not saved"):
        machine().compare().save()
    proxy.reset()
    assert machine().sql("FROM artifacts").is_empty()
    machine().rename("after", "renamed")  # the same id, with other bytes
    saved = machine().compare().save()
    assert machine().load(saved.id).names == ("before", "renamed") and machine().verify().is_empty()


def test_a_killed_removal_leaves_no_half_run(machine, two, proxy):
    proxy.reset()
    proxy.meddle = dying_at(lambda *_: any(method in ("POST", "DELETE") for method, *_ in proxy.answered))
    with pytest.raises(rd.RundeltaError):
        machine().remove("after")
    proxy.reset()
    assert machine().runs()["name"].to_list() == ["before"] and machine().verify().is_empty()


def test_a_recording_is_seen_live_and_resumed_elsewhere_after_a_kill(machine, proxy, monkeypatch):
    monkeypatch.setattr(leases, "SECONDS", 2.0)  # so that it is renewed often
    with pytest.raises(rd.RundeltaError), machine().record("live", **COLUMNS) as recorder:
        recorder.extend(table(0.1)[:120])
        recorder.flush()
        assert machine().sql("SELECT count(*) FROM episodes").item() == 120
        with pytest.raises(rd.StoreError, match="is being written"), monkeypatch.context() as patient:
            patient.setattr(leases, "SECONDS", 20.0)
            machine().tag("live", "mine")
        proxy.meddle = lambda *_: 403
        recorder.extend(table(0.1)[120:150])
    proxy.reset()
    monkeypatch.setattr(leases, "SECONDS", 0.4)
    assert machine().runs()["status"].to_list() == ["partial"]
    with machine().record("live", resume=True, **COLUMNS) as recorder:
        recorder.extend(row for row in table(0.1).to_dicts() if not recorder.count(row))
    assert (
        machine()
        .sql("SELECT count(*) FROM episodes JOIN runs USING (run_id) WHERE status = 'complete'")
        .item()
        == 200
    )
    assert machine().sql("FROM run_events")["kind"][-1] == "finished" and machine().verify().is_empty()


def test_a_writer_that_was_taken_over_adds_nothing(machine, monkeypatch, short_leases):
    monkeypatch.setattr(leases.Lease, "_keep", lambda self: None)  # as in a process that is paused
    with pytest.raises(rd.RundeltaError, match="another writer"), machine().record("r", **COLUMNS) as paused:
        with machine().record("r", resume=True, **COLUMNS) as recorder:
            recorder.extend(table(0.1))
        paused.extend(table(0.9))
    assert machine().episodes().collect()["outcome"].equals(table(0.1)["outcome"])
    assert machine().verify().is_empty()


def test_shards_from_two_machines_merge_on_a_third(machine):
    options = {"replicates": 5, "salt": "s", "quiet": True}
    for k in 1, 2:
        machine().sweep(
            lambda task: task == "a", {"task": ["a", "b"]}, name=f"n-{k}", shard=f"{k}/2", **options
        )
    machine().merge("n-*", "whole")
    assert machine().episodes("whole").collect().height == 10 and machine().verify().is_empty()


def test_errors_and_lost_replies_are_retried(machine, proxy):
    tried = set()

    def meddle(method, path, forward):
        if (method, path) in tried:
            return forward()
        tried.add((method, path))
        if path.endswith("parts.json"):
            return 409 if method == "PUT" else 503
        forward()
        return 500

    proxy.meddle = meddle
    machine().add(table(0.1), "only", **COLUMNS)
    assert machine().episodes().collect().height == 200 and machine().verify().is_empty()


def test_every_page_of_a_list_is_read(machine, url, raw, disk, tmp_path):
    write_run(tmp_path, "run", episodes({"task": "a"}, failing(1, 4)), part_rows=1)
    upload(raw, tmp_path)
    raw.put("a.txt", b"x")
    first = disk / "data" / url.removeprefix("s3://") / "a.txt"
    for number in range(1000):  # on the server's disk, which is far quicker than a request each
        shutil.copytree(first, first.with_name(f"a-{number}.txt"))
    assert machine().episodes().collect().height == 4
    assert len(client.Bucket(url).below("")) == 1006


@pytest.mark.parametrize(
    ("setting", "store", "said"),
    [
        ({}, "s3://no-such-bucket/x", "there is no bucket s3://no-such-bucket: "),
        ({}, "s3://team/empty", "no store at s3://team/empty: "),
        ({"AWS_SECRET_ACCESS_KEY": "dummy-wrong"}, "s3://team/x", "refused the request (403 SignatureDoes"),
        ({"AWS_ALLOW_HTTP": "false"}, "s3://team/x", "AWS_ALLOW_HTTP=true"),
        (buckets.settings(buckets.closed_port()), "s3://team/x", "no usable answer from s3://team: "),
        ({"AWS_ENDPOINT_URL": "127.0.0.1"}, "s3://team/x", "AWS_ENDPOINT_URL is not an address"),
        ({"AWS_SESSION_TOKEN": "dummy\n"}, "s3://team/x", "AWS_SESSION_TOKEN has a space"),
        ({}, "s3://dummy-id:dummy-secret@team/x", "cannot use that URL"),
        ({}, "s3://team/x?signature=dummy", "cannot use that URL"),
    ],
)
def test_each_failure_is_one_line_without_credentials(cli, monkeypatch, setting, store, said):
    for name, value in setting.items():
        monkeypatch.setenv(name, value)
    [line] = cli("check", "--store", store, code=1).output.splitlines()
    assert said in line and "dummy" not in line


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    assert "pip install 'rundelta[buckets]'" in cli("runs", "--store", "s3://never-used/x", code=1).stderr


def test_the_empty_objects_that_stand_for_folders_are_passed_over():
    names = [
        "r.1",
        "r.1/episodes",
        "r.1/evidence",
        "r.1/a.b",
        "r.1/a.b/c.txt",
        "r.1/episodes/part-00000.parquet",
    ]
    found = client._files([client.Entry(name, 0, "", 0) for name in names], "r.1")
    assert [entry.key for entry in found] == names[-2:]


def test_comparing_summarised_runs_reads_a_tenth_of_their_bytes(machine, raw, proxy, tmp_path):
    workloads.write(tmp_path, workloads.WORKLOADS["medium"]._replace(part_rows=50_000))
    size = sum(path.stat().st_size for path in tmp_path.rglob("*.parquet"))
    upload(raw, tmp_path)
    machine().compact()
    proxy.reset()
    cells = machine().compare().cells
    assert sum(sent for *_, sent in proxy.answered) < size / 10
    assert cells.equals(rd.Store(tmp_path).compare().cells)


def test_dask_workers_need_only_the_bucket(machine, two):
    distributed = pytest.importorskip("distributed")
    store = machine()
    assert b"rundelta-mirror" not in pickle.dumps([store, *two])
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with distributed.LocalCluster(**options, memory_limit=0) as cluster:
        [job] = store.recompute(baseline="before", scheduler=cluster.scheduler_address).to_dicts()
    assert job["status"] == "computed", job["problem"]
    assert machine().load(job["artifact_id"]).cells.equals(store.compare().cells)
    assert machine().recompute(baseline="before")["status"].to_list() == ["up to date"]
