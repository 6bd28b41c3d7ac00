"""The processes behind `jobs`.

Tasks go out in batches, but each result comes back the moment it exists. So finished work never waits behind
a slow episode, and when a worker dies the episode that killed it is known. A standard pool, and loky's,
can do neither. pebble's does both with a round trip for each task, at some 5,000 a second.
"""

import fcntl
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing.connection import Connection, wait

import orjson

from rundelta.base.errors import InputError, first_line
from rundelta.base.streams import outlast_readers
from rundelta.recording.sweeping.design import Task
from rundelta.recording.sweeping.runners import BATCH_SECONDS, Batches, Finished, Keep, Runner, Target

_NAME = "rundelta-sweep-worker"
_WAY_OUT = "define it at the top of a module, or pass a ThreadPoolExecutor as `executor`"


def leave_if_starting_worker() -> None:
    """A new worker imports the main script. If that has no `__main__` guard, it must not write runs again."""
    if multiprocessing.current_process().name == _NAME and not multiprocessing.parent_process():
        sys.exit(1)


class _Worker:
    """The parent's end of one worker. Its results are JSON lines, and `null` ends a batch."""

    def __init__(self, target: bytes) -> None:
        context = multiprocessing.get_context("spawn")
        their_tasks, self.tasks = context.Pipe(duplex=False)
        self.results, their_results = context.Pipe(duplex=False)
        self.process = context.Process(target=_serve, args=(their_tasks, their_results, target), name=_NAME)
        with their_tasks, their_results:
            self.process.start()
        self.batch: list[Task] = []
        self.ran, self.seconds, self.unread = 0, 0.0, b""

    def await_ready(self) -> None:
        try:
            problem = self.results.recv()
        except EOFError:
            raise InputError(
                'a worker stopped as it started: put the script\'s work under `if __name__ == "__main__":`'
            ) from None
        if problem:
            raise InputError(f"a worker cannot load the function ({problem}): {_WAY_OUT}")

    def give(self, batch: list[Task]) -> None:
        self.batch, self.ran, self.seconds = batch, 0, 0.0
        with suppress(ConnectionError):  # a death shows when its results are read
            self.tasks.send(batch)

    def read(self) -> tuple[list[Finished], bool]:
        """The results that have arrived, and whether the batch is over. Raises EOFError after a death."""
        if not (data := os.read(self.results.fileno(), 1 << 16)):
            raise EOFError
        lines, _, self.unread = (self.unread + data).rpartition(b"\n")
        endings = orjson.loads(b"[%b]" % lines.replace(b"\n", b","))
        if over := endings[-1:] == [None]:
            endings.pop()
        first, self.ran = self.ran, self.ran + len(endings)
        self.seconds += sum(ending[-1] for ending in endings)
        return list(zip(self.batch[first : self.ran], endings, strict=True)), over

    def stop(self, patience: float = 0) -> int | None:
        """End the worker and whatever it started; return its exit code."""
        self.tasks.close()
        self.process.join(patience)
        if group := self.process.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        self.results.close()
        return self.process.exitcode


@contextmanager
def pool(target: Target, jobs: int) -> Generator[Runner]:
    """Start workers, and yield a runner once all have loaded the function."""
    try:
        pickled = pickle.dumps(target)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"the function cannot be sent to a worker ({first_line(error)}): {_WAY_OUT}"
        ) from None
    workers: list[_Worker] = []
    try:
        workers.extend(_Worker(pickled) for _ in range(jobs))
        for worker in workers:
            worker.await_ready()
        yield partial(_run, workers, target, pickled)
    finally:
        for worker in workers:
            worker.tasks.close()  # all idle workers start to leave at once
        for worker in workers:
            worker.stop(0 if worker.batch else 2)


def _run(workers: list[_Worker], target: Target, pickled: bytes, tasks: Iterator[Task], keep: Keep) -> None:
    batches = Batches(tasks)
    while True:
        for worker in workers:
            if not worker.batch and (batch := batches.take()):
                worker.give(batch)
        if not (busy := {worker.results.fileno(): worker for worker in workers if worker.batch}):
            return
        ready = wait(list(busy), timeout=1)
        for descriptor, worker in busy.items():
            # A child that the function forked can hold the pipe open after the worker's death.
            alive = descriptor in ready or worker.process.is_alive() or worker.results.poll()
            if not alive or (descriptor in ready and not _collect(worker, batches, keep)):
                _record_crash(worker, target, batches, keep)
                workers[workers.index(worker)] = successor = _Worker(pickled)
                successor.await_ready()
        if all(len(worker.batch) > 64 for worker in workers):
            time.sleep(0.001)  # let cheap results gather, or each one would wake this process


def _collect(worker: _Worker, batches: Batches, keep: Keep) -> bool:
    try:
        finished, over = worker.read()
    except EOFError:
        return False
    keep(finished)
    if over:
        batches.settle(worker.batch, worker.ran, worker.seconds)
        worker.batch = []
    return True


def _record_crash(worker: _Worker, target: Target, batches: Batches, keep: Keep) -> None:
    code = worker.stop(1) or 0
    cause = f"was ended by signal {-code}" if code < 0 else f"exited with code {code}"
    fatal = worker.batch[worker.ran : worker.ran + 1]
    keep([(task, target.reader.errored(f"infra: the worker process {cause}")) for task in fatal])
    batches.settle(worker.batch, worker.ran + 1, worker.seconds)


def _serve(tasks: Connection, replies: Connection, pickled: bytes) -> None:
    _die_with_parent()
    outlast_readers()
    try:
        target: Target = pickle.loads(pickled)
    except Exception as error:
        return replies.send(first_line(error))
    replies.send(None)
    with suppress(EOFError, ConnectionError), open(replies.fileno(), "wb", closefd=False) as results:
        while True:
            for ending in target.run_until(tasks.recv(), 2 * BATCH_SECONDS):
                results.write(orjson.dumps(ending, option=orjson.OPT_APPEND_NEWLINE))
                results.flush()
            results.write(b"null\n")
            results.flush()


def _die_with_parent() -> None:
    """Lead a process group, which Ctrl-C misses and which is killed whole when the parent goes."""
    os.setsid()
    if not (parent := multiprocessing.parent_process()):
        return
    if sys.platform == "linux":  # the kernel does it, even while compiled code holds the interpreter
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)

    def watch() -> None:
        parent.join()
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
