"""Real processes and a real Dask cluster, with kills. Whatever happens, the artifacts are a serial run's."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest

import rundelta as rd
from rundelta.base.settings import Settings
from rundelta.batch import executors
from rundelta.batch.jobs import Job
from rundelta.batch.work import work
from rundelta.store.catalog import Catalog
from tests.batch.processes import Gate, dask_node, python
from tests.batch.stores import artifact_folders, contents, store_of, thread_counts
from tests.waiting import PATIENCE, wait_until

JOBS = 12
ON_DASK = """
import sys, rundelta as rd, rundelta.batch.executors
root, scheduler, seconds = sys.argv[1:]
rundelta.batch.executors.CONNECT_SECONDS = float(seconds)
try:
    print(*rd.Store(root).recompute("v0", tables_only=True, scheduler=scheduler)["status"])
except rd.InputError as error:
    print(error)
"""
needs_dask = pytest.mark.skipif(not find_spec("distributed"), reason="needs Dask")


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


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path / "gate")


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
    job = Job([[run] for run in Catalog.read(store.root).runs[:2]], Settings(), False)
    with executors.local_processes(1, threads=1) as pool:
        assert pool.submit(work, job, (), 1).result().status == "computed"
        assert pool.submit(thread_counts).result() == (1, 1)


def test_resumes_after_a_kill(store, serial, gate):
    command = "recompute", "--store", store.root, "--baseline", "v0", "--tables-only", "--workers", "2"
    with python("-m", "rundelta", *command, env=gate.environment) as batch:
        wait_until(lambda: len(gate.held()) == 2 or batch.poll() is not None)
        batch.kill()
        batch.communicate(timeout=PATIENCE)  # the pipe closes only when the workers have gone too
    assert 2 <= len(artifact_folders(store)) <= 3

    assert set(store.recompute("v0", tables_only=True, workers=1)["status"]) == {"computed", "up to date"}
    assert contents(store) == contents(serial)


def test_an_executor_that_takes_no_work_fails_every_job(store):
    (executor := ThreadPoolExecutor(1)).shutdown()
    assert store.recompute("v0", tables_only=True, executor=executor)["status"].to_list() == ["failed"] * JOBS


def test_a_worker_that_cannot_see_the_store_says_so(store, tmp_path):
    job = Job([[run] for run in Catalog.read(store.root).runs[:2]], Settings(), False)
    store.root.rename(tmp_path / "elsewhere")
    assert "mount the store" in work(job, (), None).problem


@needs_dask
def test_dask_with_a_worker_killed_midway(store, serial, gate, tmp_path):
    environment = gate.environment | {
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": f"{PATIENCE // 4}s",
    }
    with (
        dask_node(environment=environment) as scheduler,
        dask_node(scheduler, environment=environment),
        dask_node(scheduler, environment=environment),
        python("-c", ON_DASK, store.root, scheduler, str(PATIENCE)) as batch,
    ):
        wait_until(lambda: gate.held() or batch.poll() is not None)
        os.kill(gate.held()[0], signal.SIGKILL)
        assert 2 <= len(artifact_folders(store)) <= 3
        gate.open()
        assert batch.communicate(timeout=PATIENCE)[0].split() == ["computed"] * JOBS
    assert contents(store) == contents(serial)


@needs_dask
def test_a_scheduler_that_does_not_answer(store):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with python("-c", ON_DASK, store.root, f"tcp://127.0.0.1:{deaf.getsockname()[1]}", "0.2") as batch:
            assert "no Dask scheduler answers" in batch.stdout.readline()
