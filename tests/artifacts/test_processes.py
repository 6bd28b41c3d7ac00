"""Real processes, forked from one that has imported the package and started no thread."""

import json
import subprocess
import sys

from rundelta.artifacts.reading import list_artifacts
from tests.waiting import PATIENCE

PRELUDE = """
import os, signal, sys
import rundelta as rd
import rundelta.artifacts.saving as saving, rundelta.store.descriptor as descriptor, rundelta.api.store, pyarrow.parquet
from rundelta.api.result import content_of

store = rd.Store(sys.argv[1])

def fork(work, *args):
    if not (child := os.fork()):
        work(*args)
        os._exit(0)
    return child

def status(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""

RACE = """
(gate, opener), (ready, arrive) = os.pipe(), os.pipe()

def register_together(root):
    # Each has found no artifact by now. One that came later would have nothing to write.
    os.write(arrive, b".")
    os.read(gate, 1)
    descriptor.register_writer(root)

def race(number):
    descriptor.TOOL, saving.register_writer = f"tool-{number}", register_together
    saving.save(content_of(store.compare()), store.root, full=False)

children = [fork(race, number) for number in range(8)]
os.close(arrive)
for _ in children:
    os.read(ready, 1)
os.write(opener, bytes(8))
print([status(child) for child in children])
"""

KILL = """
def die_at(step):
    sync, calls = os.fsync, iter(range(99))
    os.fsync = lambda file: os.kill(os.getpid(), signal.SIGKILL) if next(calls) == step else sync(file)
    saving.save(content_of(store.compare(seed=step)), store.root, full=False)

print([status(fork(die_at, step)) for step in (0, 3, 8, 10, 11)])
"""


def run(script, store):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script, store.root]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_eight_saves_at_once_give_one_artifact_and_lose_no_writer(store):
    assert run(RACE, store) == [0] * 8
    writers = json.loads((store.root / ".poisson/store.json").read_bytes())["writers"]
    assert sorted(writer["tool"] for writer in writers) == ["rundelta", *(f"tool-{n}" for n in range(8))]
    assert len(list_artifacts(store.root).saved) == 1
    assert store.verify().is_empty()
    assert not any((store.root / ".poisson/rundelta-staging").iterdir())


def test_a_killed_save_leaves_a_whole_artifact_or_none(store):
    endings = run(KILL, store)
    assert endings.count(-9) >= 4
    assert endings.count(0) < len(list_artifacts(store.root).saved) < len(endings)
    assert store.verify().is_empty()
    assert store.compare(seed=3).save().verdict == "worse"
