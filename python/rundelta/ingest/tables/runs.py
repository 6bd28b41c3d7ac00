"""The one pass over the inputs that both loading and importing make."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

from rundelta.base.errors import InputError, listing
from rundelta.ingest.columns import listed
from rundelta.ingest.labels import require_one_meaning
from rundelta.ingest.tables import rows
from rundelta.ingest.tables.episodes import Episodes, RunBuilder, Vocabulary
from rundelta.ingest.tables.inputs import Input

MOST_RUNS = 1_000


class Sink(Protocol):
    """Where one run's episodes go."""

    run: RunBuilder

    def take(self, episodes: Episodes) -> None: ...


S = TypeVar("S", bound=Sink)


def read_runs(
    sources: Sequence[list[Input]],
    vocabulary: Vocabulary,
    sink: Callable[[RunBuilder], S],
    *,
    everything: bool,
) -> list[list[S]]:
    """The runs of each source, every one in a sink of its own."""
    while True:
        found = [_read_source(inputs, vocabulary, sink, everything) for inputs in sources]
        runs = [own.run for sinks in found for own in sinks]
        for run in runs:
            run.settle()
        # `1.10` is a number until `1.1` shows it to be an id. That is rare enough to start over for.
        if not any(run.misread for run in runs):
            return found


def _read_source(
    inputs: list[Input], vocabulary: Vocabulary, sink: Callable[[RunBuilder], S], everything: bool
) -> list[S]:
    picks, met, sinks = [str(name) for name in listed(inputs[0].columns.pick)], {}, []
    for source in inputs:
        require_one_meaning(source.columns)
        own: dict[str, S] = {}
        for batch in source.batches(everything=everything):
            kept, run_column = rows.chosen(batch, source.columns), source.columns.run_column
            in_batch = kept.frame[run_column].n_unique() if run_column else 1
            for value, part in rows.by_run(kept, run_column):
                met[name := value or source.name or ""] = None
                if max(len(met), in_batch) > MOST_RUNS:
                    raise InputError(
                        f"{source.origin} would make over {MOST_RUNS:,} runs: check --run-column"
                    )
                if name in picks or not picks:
                    own[name] = own.get(name) or sink(RunBuilder(name, source, vocabulary))
                    for episodes in own[name].run.episodes(part):
                        own[name].take(episodes)
        sinks += [one for one in own.values() if one.run.outcomes.counts or one.run.outcomes.errors]
    for name in picks:
        if name not in met:
            way = (
                f"--pick one of {listing(met)}"
                if len(met) > 1
                else "name the column of runs with --run-column"
            )
            raise InputError(f"{inputs[0].origin} has no run {name!r}: {way}")
    if not sinks:
        chosen = "".join(f" where {key} is {value!r}" for key, value in inputs[0].columns.choose.items())
        raise InputError(f"{inputs[0].origin} has no episodes{chosen}: give a table with a row for each")
    return sinks
