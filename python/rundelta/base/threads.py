"""Threads for work that spends its time inside DuckDB, Polars or NumPy."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import polars as pl

from rundelta.base.forks import require_threads

A = TypeVar("A")
B = TypeVar("B")


def side_by_side(first: Callable[[], A], second: Callable[[], B]) -> tuple[A, B]:
    """If both fail, the first one's error is raised. A process that is limited to one thread gets no second."""
    require_threads()
    if pl.thread_pool_size() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()


def shared_out(tasks: Sequence[Callable[[], A]]) -> list[A]:
    """Two threads each take the next task, so the longest should come first."""
    waiting = iter(list(enumerate(tasks)))

    def work() -> dict[int, A]:
        return {place: task() for place, task in waiting}

    mine, theirs = side_by_side(work, work)
    return [(mine | theirs)[place] for place in range(len(tasks))]


def interruptible(work: Callable[[], A], stop: Callable[[], object]) -> A:
    """Compiled code can be deaf to Ctrl-C, so it gets a thread, and this one listens and calls `stop`."""
    pool = ThreadPoolExecutor(1)
    running = pool.submit(work)
    pool.shutdown(wait=False)
    try:
        while not running.done():
            wait([running], 0.05)  # Polars has the system resume an endless wait after a signal
    except BaseException:
        for _ in range(20):  # a stop is lost between two statements, and late inside a kernel
            if not running.done():
                stop()
                wait([running], 0.05)
        raise
    return running.result()
