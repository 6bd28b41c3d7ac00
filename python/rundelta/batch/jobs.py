"""What a batch is asked to do, as a list of jobs."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from rundelta.artifacts.identity import Sides
from rundelta.artifacts.reading import Saved, artifact_folders, find_folder
from rundelta.base.errors import InputError, RundeltaError, StoreError
from rundelta.base.settings import Settings
from rundelta.batch.choosing import chosen_runs
from rundelta.store.catalog import Catalog
from rundelta.store.choosing import Reference
from rundelta.store.run import Run


class Job(NamedTuple):
    sides: Sides
    settings: Settings
    full: bool
    redoes: str | None = None  # the id of the artifact whose question it asks again
    names: Sequence[str | None] = (None, None)  # of sides that are groups

    @property
    def runs(self) -> list[Run]:
        return [*self.sides[0], *self.sides[1]]


class Unfit(NamedTuple):
    """A job that is refused before any work, with its runs as they were named."""

    before: str | None
    after: str | None
    problem: str
    redoes: str | None = None


def of_runs(
    catalog: Catalog,
    baseline: Reference | None,
    runs: Sequence[Reference] | None,
    settings: Settings,
    full: bool,
) -> list[Job | Unfit]:
    """Each run against the baseline or, without one, against the run before it."""
    chosen, damaged = chosen_runs(catalog, runs)
    base = None if baseline is None else catalog.find(baseline)
    pairs = [(base, run) for run in chosen if run.id != base.id] if base else pairwise(chosen)
    unfit = [Unfit(base.id if base else None, run, why) for run, why in damaged.items()]
    return [*(Job(([before], [after]), settings, full) for before, after in pairs), *unfit]


def of_pairs(catalog: Catalog, pairs: Iterable[Any], settings: Settings, full: bool) -> list[Job | Unfit]:
    jobs: list[Job | Unfit] = []
    for pair in pairs:
        if isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) != 2:
            raise InputError(f"each of pairs must be (before, after), not {pair!r:.80}")
        try:
            jobs.append(Job(([catalog.find(pair[0])], [catalog.find(pair[1])]), settings, full))
        except StoreError as error:
            before, after = (run.id if isinstance(run, Run) else str(run) for run in pair)
            jobs.append(Unfit(before, after, str(error)))
    return jobs


def of_artifacts(
    catalog: Catalog, named: Sequence[str] | bool, changes: Mapping[str, Any], full: bool
) -> list[Job | Unfit]:
    """The question of each saved result again, with these settings changed."""
    if isinstance(named, bool):
        folders = artifact_folders(catalog.root)
    else:
        folders = [find_folder(catalog.root, name) for name in ([named] if isinstance(named, str) else named)]
    jobs: list[Job | Unfit] = []
    for folder in folders:
        before = after = None
        try:
            saved = Saved(folder)
            before, after = saved.runs
            sides = saved.sides_in(catalog)
            settings = Settings.of(saved.asked(sides[0][0]) | {**changes})
            jobs.append(Job(sides, settings, full and not saved.tables_only, saved.id, saved.names))
        except RundeltaError as error:
            jobs.append(Unfit(before, after, str(error), folder.name))
    return jobs
