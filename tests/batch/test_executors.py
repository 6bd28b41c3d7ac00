"""Real processes and a real Dask cluster, with kills. Whatever happens, the artifacts are a serial run's."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import rundelta as rd
from rundelta.batch import executors
from rundelta.batch.jobs import Job
from rundelta.batch.tallies import SharedTallies, scratch_folder
from rundelta.batch.work import work
from rundelta.comparison.settings import Settings
from rundelta.store.catalog import Catalog
from tests.batch.stores import artifact_folders, contents, store_of, thread_counts, wait_until

JOBS = 12


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    store = store_of(tmp_path_factory.mktemp("serial"), range(JOBS + 1))
    store.recompute("v0", tables_only=True, workers=1)
    return store


@pytest.fixture
def store(serial, tmp_path):
    return rd.Store(
        shutil.copytree(serial.root, tmp_path / "runs", ignore=shutil.ignore_patterns(".poisson"))
    )


def test_local_processes_from_a_script_without_a_main_guard(store, serial, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, rundelta as rd\n"
        "print('started')\n"
        "print(*set(rd.Store(sys.argv[1]).recompute('v0', tables_only=True, workers=2)['status']))\n"
    )
    ran = subprocess.run([sys.executable, script, store.root], capture_output=True, text=True, check=True)
    assert (ran.stdout, ran.stderr) == ("started\ncomputed\n", "")
    assert contents(store) == contents(serial)


def test_a_worker_keeps_to_its_threads(store):
    job = Job(tuple(Catalog.read(store.root).runs[:2]), Settings(), False)
    with scratch_folder(store.root) as folder, executors.local_processes(1, threads=1) as pool:
        assert pool.submit(work, job, SharedTallies(folder, frozenset()), 1).result().status == "computed"
        assert pool.submit(thread_counts).result() == (1, 1)


def test_resumes_after_a_kill(store, serial):
    command = "recompute", "--store", store.root, "--baseline", "v0", "--tables-only", "--workers", "2"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-m", "rundelta", *command], **pipes) as batch:
        wait_until(lambda: len(artifact_folders(store)) >= 2)
        batch.kill()
        batch.communicate(timeout=60)  # the pipe closes only when the workers have gone too
    assert len(artifact_folders(store)) < JOBS
    assert list(store.root.glob(".poisson/rundelta-staging/batch-*"))

    assert set(store.recompute("v0", tables_only=True, workers=1)["status"]) == {"computed", "up to date"}
    assert contents(store) == contents(serial)
    assert not list(store.root.glob(".poisson/rundelta-staging/batch-*"))


def test_an_executor_that_takes_no_work_fails_every_job(store):
    (executor := ThreadPoolExecutor(1)).shutdown()
    assert store.recompute("v0", tables_only=True, executor=executor)["status"].to_list() == ["failed"] * JOBS


def test_a_batch_leaves_a_live_ones_counts_alone(store):
    with scratch_folder(store.root) as first, scratch_folder(store.root):
        assert first.is_dir()


def test_a_worker_that_cannot_see_the_store_says_so(store, tmp_path):
    job = Job(tuple(Catalog.read(store.root).runs[:2]), Settings(), False)
    assert "mount the store" in work(job, SharedTallies(tmp_path / "absent", frozenset()), None).problem


def test_dask_with_a_worker_killed_midway(store, serial, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",  # Dask's health routes listen there even with no dashboard
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=str(tmp_path / "dask"), **loopback
        ) as cluster,
        ThreadPoolExecutor(1) as background,
    ):
        batch = background.submit(
            store.recompute, "v0", tables_only=True, scheduler=cluster.scheduler_address
        )
        wait_until(lambda: len(artifact_folders(store)) >= 2 or batch.done())
        busiest = max(cluster.scheduler.workers.values(), key=lambda worker: len(worker.processing))
        assert busiest.processing
        os.kill(cluster.workers[busiest.name].pid, signal.SIGKILL)
        assert len(artifact_folders(store)) < JOBS
        assert batch.result(timeout=120)["status"].to_list() == ["computed"] * JOBS
    assert contents(store) == contents(serial)


def test_a_scheduler_that_does_not_answer(store, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(executors, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf, pytest.raises(rd.InputError, match="no Dask scheduler answers"):
        deaf.bind(("127.0.0.1", 0))
        store.recompute("v0", scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
