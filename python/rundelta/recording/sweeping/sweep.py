"""Running a function over a grid of conditions, into a run."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any

from rundelta.base.errors import InputError, listing, require_known
from rundelta.base.progress import progress
from rundelta.base.text import counted, printable
from rundelta.evidence import Capture
from rundelta.evidence.records import MAX_RECORDS
from rundelta.evidence.subjects import bound_arguments, plain_defaults
from rundelta.evidence.watched import Files
from rundelta.readers.columns import Labels, options_of
from rundelta.recording.setup import Reference, Spellings, run_to_resume
from rundelta.recording.sweeping.design import Grid, positive
from rundelta.recording.sweeping.episode import SEED, Finished, Player, takes_seed
from rundelta.recording.sweeping.plan import Plan, make_plan, swept, target_id
from rundelta.recording.sweeping.pool import leave_if_starting_worker, pool
from rundelta.recording.sweeping.runners import Runner, run_here, run_on
from rundelta.store.appender import Segment, resuming, starting
from rundelta.store.catalog import Catalog
from rundelta.store.engine import cursor, query
from rundelta.store.run import Run

MOST_JOBS = 1024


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
    max_rollouts: int | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    outcome: str | None = None,
    success: Labels = None,
    failures: Labels = None,
    time: str | None = None,
    horizon: float | None = None,
    time_unit: str | None = None,
    censored: str | None = None,
    inputs: Files = (),
    quiet: bool = False,
    **unknown: Any,
) -> Run:
    """Run `function` for every condition and replicate, and return the run.

    Ctrl-C keeps what has finished and raises KeyboardInterrupt. `outcome`, `success`, `failures`, `time`,
    `horizon`, `time_unit`, `censored` and `inputs` are as for `record`.

    Args:
        root: The store's folder.
        function: Runs one episode. It gets the condition's axes and `parameters` as keywords, and `seed` if
            it takes one. It returns an outcome or a mapping with one. An exception is an errored episode.
        grid: Values by axis, to be crossed; or the conditions themselves, as mappings or a frame.
        name: What to call the run.
        replicates: Episodes for each condition; 20 by default.
        parameters: Keywords that are the same in every call. They are stored, so never pass a secret.
        pair_with: An earlier sweep whose seeds to use. Its grid, replicates and labels are the defaults.
        salt: What the seeds derive from; random by default. Sweeps with one salt pair.
        resume: A run to go on with; or True, for the run called `name` if there is one.
        max_rollouts: Stop after this many episodes, leaving the run to be resumed.
        jobs: How many processes to use.
        executor: Run the episodes on this instead.
        quiet: Print nothing, and show no progress bar.
    """
    leave_if_starting_worker()
    require_known(unknown, options_of(sweep))
    root, say = Path(root).absolute(), _silent if quiet else _say
    most = None if max_rollouts is None else positive("max_rollouts", max_rollouts)
    earlier = run_to_resume(root, resume, name, target_id(function), "sweep")
    twin = None if pair_with is None else Catalog.read(root).find(pair_with)
    columns = {"outcome": outcome, "success": success, "failures": failures}
    columns |= {"time": time, "horizon": horizon, "time_unit": time_unit, "censored": censored}
    plan = make_plan(
        root,
        function,
        grid,
        replicates,
        parameters,
        columns,
        name=name,
        salt=salt,
        earlier=earlier,
        twin=twin,
    )
    seeded = takes_seed(function, plan.design.axes, plan.parameters)
    if earlier and earlier.manifest.status == "complete":
        say(f"Run {earlier.name!r} is already complete.")
        return earlier
    player = Player(function, plan.parameters, seeded, plan.declarations.endings())
    with _runner(player, jobs, executor) as runner:
        seeds = {"run_salt": plan.manifest.run_salt} if seeded else None
        capture = Capture.of_function(
            function, kind="sweep", parameters=_parameters(function, plan), seeds=seeds, inputs=inputs
        )
        with _writing(root, plan, capture, earlier) as segment:
            if not earlier:
                segment.note(plan.sentence)
            for sentence in (plan.sentence, *segment.cautions):
                say(sentence)
            try:
                _play(segment, plan, runner, most, quiet)
            except KeyboardInterrupt:
                say(f"Stopped. What finished is kept: resume {segment.run.name!r} to go on.")
                raise
    run = Catalog.read(root).find(segment.run)
    for sentence in _summary(run, segment):
        say(sentence)
    return run


def _parameters(function: Callable[..., Any], plan: Plan) -> dict[str, Any]:
    """For the evidence: what the sweep was given, and as many of the defaults left standing as it holds."""
    given = {"sweep.replicates": plan.design.replicates, "sweep.grid": plan.design.fingerprint}
    given |= plan.parameters
    passed = {*given, *plan.design.axes, SEED}
    standing = [item for item in plain_defaults(function).items() if item[0] not in passed]
    room = MAX_RECORDS - len(given) - len(bound_arguments(function))
    return dict(standing[: max(room, 0)]) | given


def _summary(run: Run, segment: Segment) -> Iterator[str]:
    if run.manifest.status == "complete":
        yield f"Run {run.name!r} is complete, with {counted(segment.done, 'episode')}."
    else:
        yield f"Run {run.name!r} has {segment.done:,} of {segment.total:,} episodes: resume it to go on."
    successes = run.manifest.declared.successes if run.manifest.declared else []
    if successes and (seen := run.manifest.own.labels) and set(successes).isdisjoint(seen):
        yield f"No episode has the outcome {listing(successes)}, only {listing(seen)}."
    if segment.errored:
        with cursor() as connection:
            [(cause,)] = connection.sql(
                query("recording/commonest_error", episodes=run.relation(connection))
            ).fetchall()
        yield f"{counted(segment.errored, 'episode')} errored, most often with {cause:.200}"


def _say(sentence: str) -> None:
    print(printable(sentence), file=sys.stderr, flush=True)


def _silent(sentence: str) -> None:
    pass


def _runner(player: Player, jobs: int, executor: Executor | None) -> AbstractContextManager[Runner]:
    if positive("jobs", jobs) > MOST_JOBS:
        raise InputError(f"jobs cannot be over {MOST_JOBS:,}: pass an executor to run wider")
    if executor is None:
        return pool(player, jobs) if jobs > 1 else nullcontext(partial(run_here, player))
    if not hasattr(executor, "submit"):
        raise InputError(f"{executor!r:.80} is not an executor: pass one, or a number of jobs")
    if jobs > 1:
        raise InputError("jobs and executor both say where to run: give one of them")
    return nullcontext(partial(run_on, executor, player))


def _writing(
    root: Path, plan: Plan, capture: Capture, earlier: Run | None
) -> AbstractContextManager[Segment]:
    design = plan.design
    if not earlier:
        return starting(root, plan.manifest, capture, design.total)
    replicates = {"replicates_before": swept(earlier)["replicates"], "replicates_after": design.replicates}
    return resuming(earlier, plan.manifest, capture, design.total, **replicates)


def _play(segment: Segment, plan: Plan, runner: Runner, most: int | None, quiet: bool) -> None:
    design, spellings = plan.design, Spellings(plan.declarations, segment.run, segment.amended)
    conditions, width, store = design.conditions, len(design.conditions), segment.flusher.add
    done, shown = segment.done, 0.0
    goal = min(design.total, done + (most or design.total))

    def keep(finished: list[Finished]) -> None:
        nonlocal done, shown
        cells: list[object] = []
        for (position, _, seed), ending in finished:
            replicate, place = divmod(position, width)
            cells += conditions[place]
            cells += seed, replicate, f'{{"i":{position}}}', spellings[ending[0]]
            cells += ending[1:]
        store(cells)
        done += len(finished)
        if (now := monotonic()) > shown + 0.05:
            update(done, f"{segment.errored:,} errored" if segment.errored else "")
            shown = now

    with progress(segment.run.name, goal, done=done, show=not quiet) as update:
        runner(islice(design.tasks(segment.run.manifest.run_salt, segment.stored), goal - done), keep)
