"""Running a sweep's episodes: here, or on any Executor. Each runner passes finished work to `keep`."""

import inspect
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from queue import SimpleQueue
from time import perf_counter
from typing import Any

from rundelta.base.errors import InputError, RundeltaError, first_line, listing
from rundelta.recording.episodes import Ending, EpisodeReader
from rundelta.recording.sweeping.design import Task

Finished = tuple[Task, Ending]
Keep = Callable[[list[Finished]], None]
Runner = Callable[[Iterator[Task], Keep], None]

SEED = "seed"
BATCH_SECONDS, LARGEST_BATCH = 0.05, 4096
MOST_BATCHES, MOST_TASKS = 1024, 32_768  # submitted to an executor at one time


@dataclass(frozen=True)
class Target:
    """The user's function, with all that is needed to call it and to read what it returns."""

    function: Callable[..., Any]
    parameters: dict[str, Any]
    takes_seed: bool
    reader: EpisodeReader

    def run(self, task: Task) -> Ending:
        _, condition, seed = task
        start = perf_counter()
        try:
            if self.takes_seed:
                result = self.function(**condition, **self.parameters, seed=seed)
            else:
                result = self.function(**condition, **self.parameters)
        except (Exception, SystemExit) as error:
            theirs = error.__traceback__ and error.__traceback__.tb_next
            text = "".join(traceback.format_exception(type(error), error, theirs))
            return self.reader.errored(text.rstrip(), perf_counter() - start)
        wall_time = perf_counter() - start
        try:
            return self.reader.read(self.reader.as_row(result), wall_time)
        except InputError as error:
            return self.unstorable(error, wall_time)

    def unstorable(self, error: InputError, wall_time: float) -> Ending:
        return self.reader.errored(f"the function's result cannot be stored: {error}", wall_time)

    def run_until(self, tasks: list[Task], seconds: float) -> Iterator[Ending]:
        """Run at least one task, and stop early if they prove slow, so that others can share the rest."""
        deadline = perf_counter() + seconds
        for task in tasks:
            yield self.run(task)
            if perf_counter() > deadline:
                return


def takes_seed(function: Callable[..., Any], axes: list[str], parameters: Mapping[str, Any]) -> bool:
    """Whether the function wants a seed. One that could not be called is refused here."""
    if not callable(function):
        raise InputError(f"{function!r} is not a function: pass one that runs an episode")
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise InputError("the function must return its outcome: wrap it in a plain one, as with asyncio.run")
    names = [*axes, *parameters]
    if twice := [name for name in names if name == SEED or names.count(name) > 1]:
        raise InputError(f"{twice[0]!r} would be passed to the function twice: rename that axis or parameter")
    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled code may not say
        return True
    seeded = any(one.name == SEED or one.kind is one.VAR_KEYWORD for one in signature.parameters.values())
    keywords = [*names, SEED] if seeded else names
    try:
        signature.bind(**dict.fromkeys(keywords))
    except TypeError as error:
        raise InputError(
            f"the function cannot take the keywords {listing(keywords)} ({error}): match it to the grid"
        ) from None
    return seeded


class Batches:
    """Hands out tasks: singly while episodes are slow, and in batches once they prove cheap."""

    def __init__(self, tasks: Iterator[Task]) -> None:
        self._tasks, self._returned, self._size = tasks, list[Task](), 1

    def take(self) -> list[Task]:
        """In the plan's order, so that no task waits in a batch behind a later one."""
        batch, self._returned = self._returned[: self._size], self._returned[self._size :]
        return batch or list(islice(self._tasks, self._size))

    def settle(self, batch: list[Task], ran: int, seconds: float) -> None:
        """Take back what was not run, and size the next batch by how long the rest took."""
        self._returned += batch[ran:]
        self._returned.sort()
        fitting = int(BATCH_SECONDS * ran / max(seconds, 1e-9))
        self._size = max(1, min(fitting, 2 * self._size, LARGEST_BATCH))


def run_here(target: Target, tasks: Iterator[Task], keep: Keep) -> None:
    for task in tasks:
        keep([(task, target.run(task))])


def run_on(executor: Executor, target: Target, tasks: Iterator[Task], keep: Keep) -> None:
    """Keep the executor busy. It stays the caller's to shut down."""
    batches, running, done = Batches(tasks), dict[Future, list[Task]](), SimpleQueue[Future]()

    def submit() -> None:
        room = MOST_TASKS - sum(map(len, running.values()))
        while room > 0 and len(running) < MOST_BATCHES and (batch := batches.take()):
            room -= len(batch)
            with _blaming_the_executor():
                running[future := executor.submit(_run_batch, target, batch)] = batch
            future.add_done_callback(done.put)

    def collect(future: Future) -> None:
        with _blaming_the_executor():
            batch, endings = running.pop(future), future.result()
        keep(list(zip(batch, endings, strict=False)))
        batches.settle(batch, len(endings), sum(ending[-1] for ending in endings))

    try:
        submit()
        while running:
            collect(done.get())
            submit()
    except BaseException as error:
        # A broken pool is failing its futures one by one, and its thread dies on meeting a cancelled one.
        broken = isinstance(error.__cause__, BrokenExecutor)
        for future in list(running):
            if (broken or not future.cancel()) and future.done() and not future.exception():
                collect(future)
        raise


def _run_batch(target: Target, batch: list[Task]) -> list[Ending]:
    return list(target.run_until(batch, 2 * BATCH_SECONDS))


@contextmanager
def _blaming_the_executor() -> Generator[None]:
    # An episode's own exception is a result, so this is the executor's, and no episode is to blame.
    try:
        yield
    except Exception as error:
        raise RundeltaError(
            f"the executor failed ({type(error).__name__}: {first_line(error)}): mend that, then resume"
        ) from error
