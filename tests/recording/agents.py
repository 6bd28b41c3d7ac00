"""Functions to sweep. Workers import this module, so it loads nothing heavy."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

from tests.waiting import PATIENCE

_calls = count(1)


def coin(task, seed):
    return "pass" if seed % 3 else "fail"


def biased(task, seed, modulus=3):
    return seed % modulus > 0


def timed(task, noise, seed):
    return {"outcome": "pass" if seed % 2 else "fail", "steps": seed % 10, "tokens": 7}


def fragile(task, seed):
    if task == "raises":
        raise ValueError("no such tool")
    if task == "exits":
        sys.exit(2)
    return {"nothing": None, "score": 0.5}.get(task, "pass")


def deadly(n):
    if n == 300:
        os.kill(os.getpid(), signal.SIGKILL)
    if n == 700:
        os._exit(7)
    return "pass"


def brisk(task, seed, at, folder):
    """Quick, but call number `at` hangs unless `folder` holds a file `go`."""
    time.sleep(2 * PATIENCE if next(_calls) == at and not Path(folder, "go").exists() else 0.0005)
    return coin(task, seed)


def stalls(n, at, folder):
    """Instant, but for episode `at`, which hangs unless `folder` holds a file `go`."""
    if n == at and not Path(folder, "go").exists():
        child = subprocess.Popen(["sleep", str(2 * PATIENCE)]) if multiprocessing.parent_process() else None
        Path(folder, "pids.tmp").write_text(f"{os.getpid()} {child.pid if child else ''}")
        Path(folder, "pids.tmp").rename(Path(folder, "pids"))
        if child:
            sum(range(10**12))  # holds the interpreter, so no thread of this worker can help
        time.sleep(2 * PATIENCE)
    return "pass"
