"""Recording episodes one at a time, and sweeping a function that costs nothing."""

import tempfile
import time

from benchmarks.timing import fresh, print_table
from rundelta.recording.record import record
from rundelta.recording.sweeping.sweep import sweep

EPISODES, TARGET = 1_000_000, 100_000
TASKS = [f"task-{number}" for number in range(100)]


def plain(recorder, number):
    recorder.add(task=TASKS[number % 100], outcome="pass" if number % 3 else "fail")


def rich(recorder, number):
    outcome = "pass" if number % 3 else "fail"
    recorder.add(
        task=TASKS[number % 100], noise=number % 4 / 4, seed=number, outcome=outcome, steps=7, tokens=number
    )


WAYS = {
    "one axis": (plain, {"axes": "task"}),
    "two axes, pair key, time, meta": (rich, {"axes": ["task", "noise"], "pair_by": "seed", "time": "steps"}),
}


def recording(way):
    """CPU seconds for each fifth of the episodes, writing included."""
    (add, columns), fifths = WAYS[way], []
    with tempfile.TemporaryDirectory() as root, record(root, **columns) as recorder:
        for first in range(0, EPISODES, EPISODES // 5):
            start = time.process_time()
            for number in range(first, first + EPISODES // 5):
                add(recorder, number)
            recorder.flush()
            fifths.append(time.process_time() - start)
    return fifths


def coin(task, seed):
    return "pass" if seed % 3 else "fail"


def sweeping(episodes, jobs):
    with tempfile.TemporaryDirectory() as root:
        run = sweep(root, coin, {"task": TASKS}, replicates=episodes // len(TASKS), jobs=jobs, quiet=True)
        assert run.manifest.status == "complete"


def recording_rows():
    for way in WAYS:
        seconds, peak_mb, fifths = fresh(recording, way, repeats=1, keep=list)
        yield way, EPISODES / seconds, EPISODES / seconds / TARGET, fifths[-1] / fifths[0], peak_mb


def sweeping_rows():
    for episodes, jobs in ((EPISODES // 4, 1), (EPISODES, 1), (EPISODES // 2, 2)):
        seconds, peak_mb, _ = fresh(sweeping, episodes, jobs, repeats=1)
        yield f"{episodes:,}", jobs, seconds, episodes / seconds, peak_mb


if __name__ == "__main__":
    header = ["a million `add` calls", "episodes a second", f"× {TARGET:,} (target 1)"]
    print_table([*header, "last fifth's CPU time / first's (target 1)", "peak MB"], recording_rows())
    print_table(["sweep of", "jobs", "seconds", "episodes a second", "peak MB"], sweeping_rows())
