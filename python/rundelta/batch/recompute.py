"""Many comparisons, saved as artifacts. The store is the only state, so a batch resumes by being run again."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import AbstractContextManager, closing, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from rundelta.artifacts.saving import Request
from rundelta.base.errors import InputError, StoreError, first_line, hides_interrupt
from rundelta.base.progress import progress
from rundelta.base.settings import Settings
from rundelta.batch import executors, jobs
from rundelta.batch.jobs import Job, Unfit
from rundelta.batch.work import FAILED, REFUSED, UP_TO_DATE, Ending, work
from rundelta.store.catalog import Catalog
from rundelta.store.choosing import Reference
from rundelta.store.descriptor import register_writer

COLUMNS = dict.fromkeys(
    ("before_id", "before_name", "after_id", "after_name", *Ending._fields, "redoes"), pl.String
)
_Place = tuple[AbstractContextManager[Executor | None], int | None]  # and the threads that each job may use


def recompute(
    root: Path,
    baseline: Reference | None = None,
    *,
    consecutive: bool = False,
    pairs: Iterable[Sequence[Reference]] | None = None,
    artifacts: Sequence[str] | bool = False,
    runs: Sequence[Reference] | None = None,
    tables_only: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    publish: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> pl.DataFrame:
    """Compare and save, skipping what is up to date. Returns a row per job: see docs/batch.md.

    The jobs are each run against `baseline`, `consecutive` runs, these `pairs`, or saved `artifacts` (ids, or True
    for all) under new settings. They run on local processes, on `executor` or on a Dask `scheduler`. A job that
    cannot be done does not stop the rest: its `status` is refused or failed, and `problem` says why.
    """
    _refuse_unclear(baseline, consecutive, pairs, artifacts, runs)
    _refuse_unclear_place(workers, executor, scheduler)
    checked, catalog, full = Settings.of(settings), Catalog.read(root), not tables_only
    if pairs is not None:
        planned = jobs.of_pairs(catalog, pairs, checked, full)
    elif artifacts is not False:
        changes = {name: value for name, value in settings.items() if value is not None}
        planned = jobs.of_artifacts(catalog, artifacts, changes, full)
    else:
        planned = jobs.of_runs(catalog, baseline, runs, checked, full)

    endings = _settle(root, planned, partial(_place, workers, executor, scheduler))
    frame = pl.DataFrame(map(partial(_row, catalog.names), planned, endings), COLUMNS, orient="row")
    if publish is not None:
        from rundelta.batch.publishing import publish_jobs

        publish_jobs(root, frame, Path(publish), checked)
    return frame


def _refuse_unclear(baseline: Any, consecutive: bool, pairs: Any, artifacts: Any, runs: Any) -> None:
    ways = [baseline is not None, consecutive, pairs is not None, artifacts is not False]
    if sum(map(bool, ways)) != 1:
        raise InputError("say what to compare with exactly one of baseline, consecutive, pairs and artifacts")
    if runs is not None and not any(ways[:2]):
        raise InputError("pairs and artifacts name their own runs: leave out runs")


def _refuse_unclear_place(workers: Any, executor: Any, scheduler: Any) -> None:
    if sum(way is not None for way in (workers, executor, scheduler)) > 1:
        raise InputError("say where to run with at most one of workers, executor and scheduler")
    if workers is not None and not (isinstance(workers, int) and workers > 0):
        raise InputError(f"workers must be a whole number from 1, not {workers!r}")
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            "executor must be a concurrent.futures.Executor: for Dask, pass client.get_executor()"
        )


def _place(workers: int | None, executor: Executor | None, scheduler: str | None, size: int) -> _Place:
    if scheduler is not None:
        return executors.dask_cluster(scheduler), 1
    workers = min(workers or executors.cores(), size)
    if executor is not None or workers == 1:
        return nullcontext(executor), None
    threads = max(executors.cores() // workers, 1)
    return executors.local_processes(workers, threads), threads


def _settle(root: Path, planned: list[Job | Unfit], place: Callable[[int], _Place]) -> list[Ending]:
    """How each job ended. Jobs that ask the same question are done once."""
    due: dict[str, Job] = {}

    def look_up(job: Job | Unfit) -> Ending | str:
        """The job's ending if it needs no work, else its key in `due`."""
        if isinstance(job, Unfit):
            return Ending(REFUSED, problem=job.problem)
        try:
            request = Request(root, job.sides, job.settings, full=job.full)
            if saved := request.answer():
                return Ending.of(UP_TO_DATE, saved)
        except (StoreError, OSError) as error:
            return Ending(REFUSED, problem=str(error))
        due[request.id] = job
        return request.id

    looked_up = list(map(look_up, planned))
    done = _run(root, due, *place(len(due))) if due else {}
    return [done[key] if isinstance(key, str) else key for key in looked_up]


def _run(
    root: Path, due: Mapping[str, Job], place: AbstractContextManager[Executor | None], threads: int | None
) -> dict[str, Ending]:
    uses, done, problems = Counter(run.id for job in due.values() for run in job.runs), {}, 0
    register_writer(root)
    with place as executor, progress("comparing", len(due)) as update:

        def task(job: Job) -> Callable[[], Ending]:
            shared = frozenset(run.id for run in job.runs if uses[run.id] > 1)
            return partial(work, job, shared, threads)

        with closing(_as_they_end(executor, {key: task(job) for key, job in due.items()})) as ended:
            for key, result in ended:
                done[key] = _ending(result)
                problems += done[key].problem is not None
                update(len(done), f"{problems:,} not done" if problems else "")
    return done


def _as_they_end(
    executor: Executor | None, tasks: Mapping[str, Callable[[], Ending]]
) -> Generator[tuple[str, Callable[[], Ending]]]:
    if executor is None:
        yield from tasks.items()
        return
    futures = {}
    try:
        futures.update((_submit(executor, task), key) for key, task in tasks.items())
        for future in as_completed(futures):
            yield futures[future], future.result
    finally:
        for future in futures:
            future.cancel()


def _submit(executor: Executor, task: Callable[[], Ending]) -> Future[Ending]:
    """An executor that has already broken fails the job, as it would a moment later."""
    try:
        return executor.submit(task)
    except Exception as error:
        failed = Future[Ending]()
        failed.set_exception(error)
        return failed


def _ending(result: Callable[[], Ending]) -> Ending:
    try:
        return result()
    except Exception as error:  # a lost worker, or a fault that only this job meets
        if hides_interrupt(error):
            raise KeyboardInterrupt from None
        cause = f"{type(error).__name__}: {first_line(error)}"
        return Ending(FAILED, problem=f"the job stopped ({cause}): run the batch again to retry it")


def _row(names: Mapping[str, str | None], job: Job | Unfit, ending: Ending) -> tuple[str | None, ...]:
    if isinstance(job, Job):
        before, after = (",".join(run.id for run in side) for side in job.sides)
        names = dict(zip((before, after), job.names, strict=True)) | {run.id: run.name for run in job.runs}
    else:
        before, after = job.before, job.after
    return before, names.get(before or "", before), after, names.get(after or "", after), *ending, job.redoes
