"""Where jobs run. A new worker imports this module first, so it imports no engine."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection

from rundelta.base.errors import InputError, first_line

CONNECT_SECONDS = 10
_THREAD_LIMITS = ("POLARS_MAX_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def local_processes(workers: int, threads: int) -> Generator[Executor]:
    """loky's processes do not run the caller's script again. Its own executor would queue more past Ctrl-C."""
    from loky.backend import get_context

    lifeline, held = multiprocessing.Pipe(duplex=False)
    with lifeline, held:
        pool = ProcessPoolExecutor(workers, get_context("loky"), _set_up, (threads, lifeline))
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def _set_up(threads: int, lifeline: Connection) -> None:
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(threads)))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C lets the jobs in hand finish
    threading.Thread(target=_leave_with_parent, args=(lifeline,), daemon=True).start()


def _leave_with_parent(lifeline: Connection) -> None:
    lifeline.poll(None)  # nothing is ever sent, so this returns when the parent's end closes
    os._exit(1)


@contextmanager
def dask_cluster(scheduler: str) -> Generator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: pip install 'rundelta[dask]'") from None
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {scheduler} ({first_line(error)}): start one, or correct the address"
        ) from None
    with client:
        yield client.get_executor(pure=False)
