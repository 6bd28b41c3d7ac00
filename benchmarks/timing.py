"""How every benchmark measures and reports."""

import multiprocessing
import re
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple


class Measured(NamedTuple):
    seconds: float
    peak_mb: float
    value: Any


def best_of(function, repeats=5):
    """The least time of several calls in this process."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def _peak_mb():
    # On Linux ru_maxrss starts from the parent's peak; VmHWM does not.
    status = Path("/proc/self/status")
    if status.exists():
        return int(re.search(r"VmHWM:\s+(\d+)", status.read_text())[1]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def _measure(function, args, keep):
    start = time.perf_counter()
    value = function(*args)
    return Measured(time.perf_counter() - start, _peak_mb(), keep(value) if keep else None)


def fresh(function, *args, repeats=3, keep=None):
    """The fastest of several calls, each in a new process, timed after its module's imports.

    `keep` turns the function's result into what is sent back, off the clock.
    """
    results = []
    for _ in range(repeats):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results.append(pool.submit(_measure, function, args, keep).result())
    return min(results, key=lambda result: result.seconds)


def print_table(header, rows):
    """Print Markdown, a row at a time as each is measured."""
    print("| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        cells = (f"{cell:,.0f}" if isinstance(cell, float) and cell >= 100 else cell for cell in row)
        print(
            "| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |",
            flush=True,
        )
    print()
