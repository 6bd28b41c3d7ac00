"""Three processes write to a store while this one reads it."""

import subprocess
import sys
import time
from contextlib import ExitStack

import polars as pl

import rundelta as rd
from tests.waiting import PATIENCE

ROWS = 600  # in each import, and in each part of the recording
TABLE = pl.DataFrame({"task": ["a", "b"] * (ROWS // 2), "outcome": ["pass", "pass", "fail"] * (ROWS // 3)})
OPTIONS = {"axes": "task", "success": "pass"}

# A writer takes a step for each line that it is sent, and waits at each fsync to stay half done for longer.
WRITER = """
import os, sys, time
import rundelta as rd
from tests.release.test_readers_beside_writers import OPTIONS, TABLE

sync = os.fsync
os.fsync = lambda file: (time.sleep(0.02), sync(file))
store = rd.Store(sys.argv[1])

def steps():
    for line in sys.stdin:
        yield int(line)
        print("done", flush=True)

if sys.argv[2] == "record":
    with store.record("live", **OPTIONS) as recorder:
        for step in steps():
            recorder.extend(TABLE)
            recorder.flush()
elif sys.argv[2] == "import":
    for step in steps():
        store.add(TABLE, f"import-{step}", **OPTIONS)
else:
    for step in steps():
        store.check("base", "live", q=step / 100).save()
"""


def read(store):
    """Check that all that can be seen is whole, and say how much there is."""
    sizes = dict(store.sql("SELECT run_name, count(*) FROM episodes GROUP BY ALL").rows())
    live = sizes.pop("live")
    assert live % ROWS == 0 and set(sizes.values()) == {ROWS}
    assert store.runs()["problem"].is_null().all()

    overall = store.compare("base", "live").overall.row(0, named=True)
    assert overall["n_b"] >= live and overall["n_b"] % ROWS == 0
    assert overall["events_b"] * 3 == overall["n_b"] * 2

    saved = store.sql(
        "SELECT artifact_id, problem, count(event) FROM artifacts LEFT JOIN cells USING (artifact_id) GROUP BY ALL"
    )
    for artifact, problem, cells in saved.rows():
        assert (problem, cells) == (None, 2)
        assert store.load(artifact).overall["n_b"].item() % ROWS == 0
    return live // ROWS, len(sizes) - 1, len(saved)


def test_readers_see_only_whole_parts_runs_and_artifacts(tmp_path, pytestconfig):
    store = rd.Store(tmp_path / "store")
    store.add(TABLE, "base", **OPTIONS)
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": pytestconfig.rootpath}
        writers = [
            stack.enter_context(subprocess.Popen([sys.executable, "-c", WRITER, store.root, job], **pipes))
            for job in ("record", "import", "save")
        ]
        deadline = time.monotonic() + PATIENCE
        for step in range(1, 5):
            for writer in writers:
                writer.stdin.write(b"%d\n" % step)
                writer.stdin.flush()
                if step == 1:  # there must be a recording before it can be compared
                    assert writer.stdout.readline() == b"done\n"
            while read(store) != (step, step, step):
                assert [writer.poll() for writer in writers] == [None] * 3
                assert time.monotonic() < deadline
        for writer in writers:
            writer.communicate()
    assert [writer.returncode for writer in writers] == [0] * 3
    assert store.verify().is_empty()
