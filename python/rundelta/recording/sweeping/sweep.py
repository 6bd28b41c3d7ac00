"""Running a function over a grid of conditions, into a run."""

import os
import re
import select
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from time import monotonic
from typing import Any, Never, TypedDict

import polars as pl

from rundelta.base.column_names import Labels, Names
from rundelta.base.errors import InputError, RundeltaError, listing, require_known
from rundelta.base.progress import progress
from rundelta.base.secrets import secrets_in
from rundelta.base.settings import Size, Sizes
from rundelta.base.text import counted
from rundelta.evidence import Capture
from rundelta.evidence.records import MAX_RECORDS
from rundelta.evidence.subjects import bound_arguments, closure_settings, plain_defaults
from rundelta.evidence.watched import Files
from rundelta.readers.columns import options_of
from rundelta.recording.declarations import MixedOutcomesError, Spellings, positive
from rundelta.recording.episodes import EpisodeReader
from rundelta.recording.resuming import (
    caution,
    edits,
    own_notes,
    require_written_by,
    run_to_resume,
    say,
    surviving_termination,
)
from rundelta.recording.sweeping.design import Grid, Shard
from rundelta.recording.sweeping.plan import (
    Plan,
    Related,
    add_notes,
    fingerprinted_arguments,
    make_plan,
    target_id,
)
from rundelta.recording.sweeping.pool import leave_if_starting_worker, pool
from rundelta.recording.sweeping.runners import SEED, Finished, Runner, Target, run_here, run_on, takes_seed
from rundelta.recording.sweeping.settling import Settling, settling_for
from rundelta.store.appender import Segment, resuming, starting, stored_episodes
from rundelta.store.catalog import Catalog
from rundelta.store.choosing import Reference
from rundelta.store.engine import cursor, query, register
from rundelta.store.flusher import ROW
from rundelta.store.run import Run

MOST_JOBS = 1024
_BROKEN_PIPE = re.compile(r"(?i)pipe|signal 13\b|status 141\b")


class SweepOptions(TypedDict, total=False):
    """The keywords of `sweep`, for the functions that pass them on."""

    name: str | None
    replicates: int | None
    parameters: Mapping[str, Any] | None
    pair_with: Reference | None
    salt: str | None
    resume: bool | Reference
    extend: Reference | None
    retry_errors: bool
    shard: str | tuple[int, int] | None
    until_settled: bool
    margin: Size | Sizes | None
    tolerate: Size | Sizes | None
    q: float | None
    fail_on: str | None
    errors: str | None
    events: Labels
    max_rollouts: int | None
    jobs: int
    executor: Executor | None
    outcome: str | None
    measures: Names
    success: Labels
    failures: Labels
    time: str | None
    horizon: float | None
    time_unit: str | None
    censored: str | None
    inputs: Files
    quiet: bool


def sweep(
    root: str | os.PathLike[str],
    function: Callable[..., Any],
    grid: Grid | None = None,
    *,
    name: str | None = None,
    replicates: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    pair_with: Reference | None = None,
    salt: str | None = None,
    resume: bool | Reference = False,
    extend: Reference | None = None,
    retry_errors: bool = False,
    shard: str | tuple[int, int] | None = None,
    until_settled: bool = False,
    margin: Size | Sizes | None = None,
    tolerate: Size | Sizes | None = None,
    q: float | None = None,
    fail_on: str | None = None,
    errors: str | None = None,
    events: Labels = None,
    max_rollouts: int | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    outcome: str | None = None,
    measures: Names = None,
    success: Labels = None,
    failures: Labels = None,
    time: str | None = None,
    horizon: float | None = None,
    time_unit: str | None = None,
    censored: str | None = None,
    inputs: Files = (),
    quiet: bool = False,
    **unknown: Never,
) -> Run:
    """Run `function` for every condition and replicate, and return the run.

    Ctrl-C keeps what has finished and raises KeyboardInterrupt. `outcome`, `measures`, `success`,
    `failures`, `time`, `horizon`, `time_unit`, `censored` and `inputs` are as for `record`.

    Args:
        root: The store's folder.
        function: Runs one episode. It gets the condition's axes and `parameters` as keywords, and `seed` if
            it takes one. It returns an outcome or a mapping with one. An exception is an errored episode.
        grid: Values by axis, to be crossed; or the conditions themselves, as mappings, a frame or a CSV
            file, in which `replicates` is a condition's own count.
        name: What to call the run.
        replicates: Episodes for each condition; 20 by default.
        parameters: Keywords that are the same in every call. They are stored, but for secrets.
        pair_with: An earlier sweep whose seeds to use. Its settings and parameters are the defaults.
        salt: What the seeds derive from; random by default. Sweeps with one salt pair.
        resume: A run to go on with; or True, for the run called `name` if there is one.
        extend: A sweep whose episodes and settings the new run starts from, to add replicates or conditions.
        retry_errors: With `extend`, run the errored episodes again.
        shard: Run only one share of the episodes, such as "2/8". It stays partial until it is merged.
        until_settled: Check against `pair_with` after every round, and end once that passes or fails.
            `margin`, `tolerate`, `q`, `fail_on`, `errors` and `events` are that check's.
        max_rollouts: Stop after this many episodes, leaving the run to be resumed.
        jobs: How many processes to use.
        executor: Run the episodes on this instead.
        quiet: Print nothing, and show no progress bar.
    """
    leave_if_starting_worker()
    require_known(unknown, options_of(sweep))
    root, tell = Path(root).absolute(), _silent if quiet else say
    most = None if max_rollouts is None else positive("max_rollouts", max_rollouts)
    part = None if shard is None else Shard.of(shard)
    related = _related(root, function, name, part, resume, extend, pair_with, retry_errors)
    columns = {"outcome": outcome, "measures": measures, "success": success, "failures": failures}
    columns |= {"time": time, "horizon": horizon, "time_unit": time_unit, "censored": censored}
    plan = make_plan(
        root,
        function,
        related,
        columns,
        grid=grid,
        replicates=replicates,
        parameters=parameters,
        name=name,
        salt=salt,
        shard=part,
        retry_errors=bool(retry_errors),
    )
    target = _target(function, plan)
    check = {"margin": margin, "tolerate": tolerate, "q": q, "fail_on": fail_on, "errors": errors}
    settling = settling_for(plan, related, check | {"events": events}, asked=until_settled, jobs=jobs)
    if (run := related.resumed) and run.manifest.status == "complete":
        tell(f"Run {run.name!r} is already complete.")
        return run
    if run and plan.design.shard and run.count_episodes() == plan.design.share:
        tell(f"Run {run.name!r} already has its whole shard.")
        return run
    with surviving_termination(), _runner(target, jobs, executor) as runner:
        seeds = {"run_salt": plan.manifest.run_salt} if target.takes_seed else None
        capture = Capture.of_function(
            function, kind="sweep", parameters=_parameters(function, plan), seeds=seeds, inputs=inputs
        )
        cautions = list(edits(related.continued, capture)) if related.continued else []
        with _writing(root, plan, capture, related.resumed) as segment:
            for sentence in [] if related.resumed else plan.sentences:
                segment.note(sentence)
            for sentence in (*plan.sentences, *caution(segment, cautions)):
                tell(sentence)
            try:
                _run_rounds(segment, plan, target, runner, settling, most, quiet)
            except KeyboardInterrupt:
                tell(f"Stopped. What finished is kept: resume {segment.run.name!r} to go on.")
                raise
            finally:
                _note_arguments_left(segment, plan, function)
    run = Catalog.read(root).find(segment.run)
    for sentence in _summary(run, segment, plan):
        tell(sentence)
    return run


def _related(
    root: Path,
    function: Callable[..., Any],
    name: str | None,
    shard: Shard | None,
    resume: bool | Reference,
    extend: Reference | None,
    pair_with: Reference | None,
    retry_errors: bool,
) -> Related:
    extended, paired = (None if run is None else Catalog.read(root).find(run) for run in (extend, pair_with))
    require_written_by(extended, "sweep")

    def fits(run: Run) -> bool:
        notes = own_notes(run)
        same_start = (
            notes.get("extends") == extended.id if extended else notes.get("shard") == (shard and [*shard])
        )
        return run.manifest.target_id == target_id(function) and same_start

    resumed = run_to_resume(root, resume, name, "sweep", fits)
    notes = own_notes(resumed)
    if resumed and extended and notes.get("extends") != extended.id:
        raise InputError(
            f"run {resumed.name!r} does not extend {extended.name!r}: give the new run another name"
        )
    if retry_errors and not (notes.get("retry_errors") if resumed else extended):
        raise InputError(
            "stored episodes never change, so a retry is a new run: name the old one with --extend"
        )
    return Related(resumed, extended, paired)


def _target(function: Callable[..., Any], plan: Plan) -> Target:
    seeded = takes_seed(function, plan.design.axes, plan.parameters)
    secrets = set(secrets_in([plan.parameters, bound_arguments(function), plan.design.values]))
    return Target(function, plan.parameters, seeded, EpisodeReader(plan.declarations.columns, secrets))


def _parameters(function: Callable[..., Any], plan: Plan) -> dict[str, Any]:
    """For the evidence: what the sweep was given, and as many of the defaults left standing as it holds."""
    given = {"sweep.replicates": plan.design.replicates, "sweep.grid": plan.design.fingerprint}
    given = {**given, **plan.arguments, **plan.parameters}
    passed = {*given, *plan.design.axes, SEED}
    standing = [item for item in plain_defaults(function).items() if item[0] not in passed]
    room = MAX_RECORDS - len(given) - len(closure_settings(function))
    return dict(standing[: max(room, 0)]) | given


def _note_arguments_left(segment: Segment, plan: Plan, function: Callable[..., Any]) -> None:
    """An object that its own episodes changed, as by counting them, can go on from there."""
    if (left := fingerprinted_arguments(function)) != plan.arguments:
        add_notes(segment.run.manifest, arguments_left={name: one.text for name, one in left.items()})


def _summary(run: Run, segment: Segment, plan: Plan) -> Iterator[str]:
    if run.manifest.status == "complete" and segment.done < plan.design.total:
        yield f"Run {run.name!r} is settled, with {segment.done:,} of its {plan.design.total:,} episodes."
    elif run.manifest.status == "complete":
        yield f"Run {run.name!r} is complete, with {counted(segment.done, 'episode')}."
    elif (shard := plan.design.shard) and segment.done == plan.design.share:
        yield f"Run {run.name!r} has all of shard {shard.number}/{shard.total}: merge the shards for a complete run."
    else:
        yield f"Run {run.name!r} has {segment.done:,} of {plan.design.share:,} episodes: resume it to go on."
    successes = run.manifest.declared.successes if run.manifest.declared else []
    if successes and (seen := run.manifest.own.labels) and set(successes).isdisjoint(seen):
        yield f"No episode has the outcome {listing(successes)}, only {listing(seen)}."
    if segment.errored:
        with cursor() as connection:
            [(cause,)] = connection.sql(
                query("recording/commonest_error", episodes=run.relation(connection))
            ).fetchall()
        yield f"{counted(segment.errored, 'episode')} errored, most often with {cause:.200}"


def _silent(sentence: str) -> None:
    pass


def _runner(target: Target, jobs: int, executor: Executor | None) -> AbstractContextManager[Runner]:
    if positive("jobs", jobs) > MOST_JOBS:
        raise InputError(f"jobs cannot be over {MOST_JOBS:,}: pass an executor to run wider")
    if executor is None:
        return pool(target, jobs) if jobs > 1 else nullcontext(partial(run_here, target))
    if not hasattr(executor, "submit"):
        raise InputError(f"{executor!r:.80} is not an executor: pass one, or a number of jobs")
    if jobs > 1:
        raise InputError("jobs and executor both say where to run: give one of them")
    return nullcontext(partial(run_on, executor, target))


def _writing(
    root: Path, plan: Plan, capture: Capture, earlier: Run | None
) -> AbstractContextManager[Segment]:
    design = plan.design
    if not earlier:
        return starting(root, plan.manifest, capture, design.total)
    replicates = {
        "replicates_before": earlier.manifest.sweep["replicates"],
        "replicates_after": design.replicates,
    }
    return resuming(earlier, plan.manifest, capture, design.total, **replicates)


def _take_over(segment: Segment) -> pl.DataFrame:
    """Copy what is missing of the run that this one extends, if any. Gives the episodes then stored."""
    run, notes = segment.run, own_notes(segment.run)
    if not notes.get("extends") or notes.get("taken_over"):
        return segment.stored
    source = Catalog.read(run.root).find(notes["extends"])
    with cursor() as connection:
        sql = query(
            "recording/taken_over",
            columns=", ".join(ROW),
            episodes=source.relation(connection),
            stored=register(connection, segment.stored),
            retry_errors=str(notes["retry_errors"]),
        )
        found = connection.execute(sql)
        while rows := found.fetchmany(10_000):
            segment.flusher.add([*chain.from_iterable(rows)])
    segment.flusher.flush()
    add_notes(run.manifest, taken_over=True)
    segment.amended()
    return stored_episodes(replace(run))  # a Run lists its parts only once


def _run_rounds(
    segment: Segment,
    plan: Plan,
    target: Target,
    runner: Runner,
    settling: Settling | None,
    most: int | None,
    quiet: bool,
) -> None:
    stored = _take_over(segment)
    design, spellings = plan.design, Spellings(plan.declarations, segment.run, segment.amended)
    conditions, width = design.conditions, len(design.conditions)
    done, shown = segment.done, 0.0
    goal = min(design.share, done + (most or design.total))

    def keep(finished: list[Finished]) -> None:
        nonlocal done, shown
        cells, output_closed = list[object](), False
        try:
            for (position, _, seed), ending in finished:
                if ending[4] and _BROKEN_PIPE.search(ending[4]) and _is_output_closed():
                    output_closed = True
                    continue
                try:
                    outcome = spellings[ending[0]]
                except MixedOutcomesError as error:
                    outcome, ending = None, target.unstorable(error, ending[-1])
                replicate, place = divmod(position, width)
                cells += (*conditions[place], seed, replicate, f'{{"i":{position}}}', outcome, *ending[1:])
        finally:  # what came before an interruption or a refusal has finished all the same
            segment.flusher.add(cells)
        if output_closed:
            raise RundeltaError(
                f"the function prints into a pipe that was closed: resume {segment.run.name!r} without it"
            )
        done += len(finished)
        if (now := monotonic()) > shown + 0.05:
            update(done, f"{segment.errored:,} errored" if segment.errored else "")
            shown = now

    tasks = chain.from_iterable(design.rounds(segment.run.manifest.run_salt, stored))
    with progress(segment.run.name, goal, done=done, show=not quiet) as update:
        # A runner returns when all that it was given has finished, so only a look leaves a worker idle.
        if settling:
            for stop in [stop for stop in settling.stops if done <= stop <= goal]:
                runner(islice(tasks, stop - done), keep)
                if settling.is_settled(segment):
                    segment.total = done
                    return
        runner(islice(tasks, goal - done), keep)


def _is_output_closed() -> bool:
    """Whether stdout or stderr has lost its reader, as `head` leaves. A pipe of the function's own is its error."""
    outputs = select.poll()
    for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
        with suppress(OSError, TypeError, ValueError):  # not a file
            outputs.register(stream or -1, 0)
    return any(event & (select.POLLERR | select.POLLHUP) for _, event in outputs.poll(0))
