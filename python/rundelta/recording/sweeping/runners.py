"""Where a sweep's episodes run: here, or on any Executor. Each runner passes finished work to `keep`."""

from collections.abc import Callable, Generator, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from itertools import islice
from queue import SimpleQueue

from rundelta.base.errors import RundeltaError, first_line
from rundelta.recording.rows import Ending
from rundelta.recording.sweeping.episode import Finished, Player, Task

Keep = Callable[[list[Finished]], None]
Runner = Callable[[Iterator[Task], Keep], None]

BATCH_SECONDS, LARGEST_BATCH = 0.05, 4096
MOST_BATCHES, MOST_TASKS = 1024, 32_768  # submitted to an executor at one time


class Batches:
    """Hands out tasks: singly while episodes are slow, and in batches once they prove cheap."""

    def __init__(self, tasks: Iterator[Task]) -> None:
        self._tasks, self._returned, self._size = tasks, list[Task](), 1

    def take(self) -> list[Task]:
        """In the plan's order, so that no task waits in a batch behind a later one."""
        batch, self._returned = self._returned[: self._size], self._returned[self._size :]
        return batch or list(islice(self._tasks, self._size))

    def settle(self, batch: list[Task], played: int, seconds: float) -> None:
        """Take back what was not played, and size the next batch by how long the rest took."""
        self._returned += batch[played:]
        self._returned.sort()
        fitting = int(BATCH_SECONDS * played / max(seconds, 1e-9))
        self._size = max(1, min(fitting, 2 * self._size, LARGEST_BATCH))


def run_here(player: Player, tasks: Iterator[Task], keep: Keep) -> None:
    for task in tasks:
        keep([(task, player.play(task))])


def run_on(executor: Executor, player: Player, tasks: Iterator[Task], keep: Keep) -> None:
    """Keep the executor busy. It stays the caller's to shut down."""
    batches, running, done = Batches(tasks), dict[Future, list[Task]](), SimpleQueue[Future]()

    def submit() -> None:
        room = MOST_TASKS - sum(map(len, running.values()))
        while room > 0 and len(running) < MOST_BATCHES and (batch := batches.take()):
            room -= len(batch)
            with _blaming_the_executor():
                running[future := executor.submit(_play_batch, player, batch)] = batch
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


def _play_batch(player: Player, batch: list[Task]) -> list[Ending]:
    return list(player.play_until(batch, 2 * BATCH_SECONDS))


@contextmanager
def _blaming_the_executor() -> Generator[None]:
    # An episode's own exception is a result, so this is the executor's, and no episode is to blame.
    try:
        yield
    except Exception as error:
        raise RundeltaError(
            f"the executor failed ({type(error).__name__}: {first_line(error)}): mend that, then resume"
        ) from error
