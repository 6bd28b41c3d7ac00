"""Real processes, stopped by real signals."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from rundelta.base.errors import RundeltaError, StoreError
from rundelta.recording.record import record
from rundelta.recording.sweeping.sweep import sweep
from rundelta.store.evidence import read_attempts
from tests.recording import agents
from tests.recording.support import details, episodes, results, stored, story
from tests.waiting import PATIENCE, wait_until

PROJECT = Path(__file__).parents[2]


@contextmanager
def sweeping(root, *arguments):
    command = [sys.executable, "-m", "rundelta", "sweep", *arguments, "--store", root, "--name", "x"]
    with subprocess.Popen(
        command, cwd=PROJECT, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def stalling(root, jobs):
    values = ",".join(map(str, range(400)))
    settings = "--set", "at=300", "--set", f"folder={root}", "--replicates", "1", "--jobs", str(jobs)
    return sweeping(root, "tests.recording.agents:stalls", "--axis", f"n={values}", *settings)


def on_disk(root):
    """The `n` of every stored episode."""
    return set(episodes(stored(root, "x"))["config"].str.extract(r"(\d+)").cast(int))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return state[:1] not in ("", "Z")


@pytest.mark.parametrize(("jobs", "stop"), [(2, signal.SIGKILL), (1, signal.SIGINT), (2, signal.SIGTERM)])
def test_work_before_a_stalled_episode_is_kept_and_nothing_is_left_running(tmp_path, jobs, stop):
    with stalling(tmp_path, jobs) as process:
        wait_until((tmp_path / "pids").exists)
        wait_until(lambda: on_disk(tmp_path) >= set(range(300)))
        with pytest.raises(StoreError, match="is being written"):
            sweep(tmp_path, agents.stalls, resume="x")
        os.killpg(process.pid, stop)
        said = process.communicate(timeout=PATIENCE)[1]
    wait_until(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))
    if stop == signal.SIGINT:
        assert process.returncode == 130 and "resume 'x'" in said and "Traceback" not in said
        assert story(stored(tmp_path, "x"))[-1] == "interrupted"
    (tmp_path / "go").touch()
    run = sweep(tmp_path, agents.stalls, resume="x")
    assert on_disk(tmp_path) == set(range(400)) and episodes(run)["outcome"].to_list() == ["pass"] * 400
    assert story(run) == ["planned", "started", "interrupted", "resumed", "finished"]
    assert (read_attempts(run.folder)[0].run is None) == (stop == signal.SIGKILL)


def test_a_kill_in_full_flow_leaves_no_duplicate_and_no_gap(tmp_path):
    design = "--axis", "task=a,b", "--replicates", "1500", "--salt", "s"
    never_ends = "--set", "at=3000", "--set", f"folder={tmp_path}"
    with sweeping(tmp_path, "tests.recording.agents:brisk", *design, *never_ends):
        wait_until(lambda: any(tmp_path.glob("*/episodes/part-*")))
    folder = stored(tmp_path, "x").folder
    with (folder / "events.jsonl").open("a") as log:  # as if it had died in the middle of both writes
        log.write('{"schema": "poisson.run-ev')
    (torn := folder / "episodes/.part-00009.parquet.0.tmp").write_text("PAR1")
    (tmp_path / "go").touch()
    run = sweep(tmp_path, agents.brisk, resume="x")
    assert results(run) == results(
        sweep(tmp_path, agents.coin, {"task": ["a", "b"]}, replicates=1500, salt="s")
    )
    assert 0 < details(run, "resumed")[0]["already_stored"] < 3000
    assert story(run) == ["planned", "started", "interrupted", "resumed", "finished"]
    assert not torn.exists()


TERMINATED = """
import os, signal, sys, time
from rundelta.recording.record import record

with record(sys.argv[1], "a") as recorder:
    for _ in range(1000):
        recorder.add(outcome="pass")
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(60)
"""


def test_sigterm_keeps_every_episode_and_still_ends_the_process(tmp_path):
    ran = subprocess.run([sys.executable, "-c", TERMINATED, tmp_path], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (-signal.SIGTERM, "")
    run = stored(tmp_path, "a")
    assert (len(episodes(run)), run.manifest.status, story(run)[-1]) == (1000, "partial", "interrupted")


def test_a_programs_own_signal_handler_is_left_alone(tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN), signal.getsignal(signal.SIGTERM)
    with record(tmp_path):
        during = signal.getsignal(signal.SIGHUP)
    signal.signal(signal.SIGHUP, before[0])
    assert (during, signal.getsignal(signal.SIGTERM)) == (signal.SIG_IGN, before[1])


def test_a_closed_output_stops_the_sweep_and_blames_no_episode(tmp_path, monkeypatch):
    reader, writer = os.pipe()

    def chatty(n):
        if n == 2:
            raise BrokenPipeError("to a tool of its own")
        if n == 5 and sys.stdout is pipe:
            os.close(reader)
        if sys.stdout is pipe:
            os.write(writer, b".")
        return "pass"

    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        with pytest.raises(RundeltaError, match="pipe that was closed: resume 'x'"):
            sweep(tmp_path, chatty, {"n": range(100)}, replicates=1, name="x")
    assert (on_disk(tmp_path), stored(tmp_path, "x").manifest.status) == (set(range(5)), "partial")
    assert episodes(sweep(tmp_path, chatty, resume="x"))["outcome"].count() == 99


FORKING = """
import os, sys
from rundelta.recording.record import record

with record(sys.argv[1], "a"):
    if not os.fork():
        print("forked", flush=True)
        os.read(0, 1)
    os._exit(0)
"""


def test_a_forked_child_does_not_keep_the_run_locked(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", FORKING, tmp_path], **pipes) as parent:
        assert (parent.stdout.readline(), parent.wait()) == (b"forked\n", 0)
        with record(tmp_path, resume="a") as recorder:  # the child lives until its stdin is closed
            recorder.add(outcome="pass")
    assert recorder.run.manifest.status == "complete"


def test_a_script_without_a_main_guard_is_told_so_and_writes_no_run(tmp_path):
    script = "from rundelta.recording.sweeping.sweep import sweep\ndef f(): return 1\nsweep('store', f, {}, jobs=2)\n"
    (tmp_path / "script.py").write_text(script)
    ran = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert '__name__ == "__main__"' in ran.stderr.splitlines()[-1]
    assert not (tmp_path / "store").exists()
