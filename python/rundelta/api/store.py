"""A folder of runs, or a bucket of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl
from duckdb import DuckDBPyConnection

from rundelta.api import queries
from rundelta.api.options import ColumnOptions, FailOn, SettingOptions
from rundelta.api.rank import Ranking, RankOptions, rank_stored
from rundelta.api.result import Result
from rundelta.base.errors import InputError, StoreError
from rundelta.base.forks import NeedsThreads
from rundelta.base.settings import Settings
from rundelta.base.threads import side_by_side
from rundelta.base.urls import with_urls
from rundelta.report.content import Fresh
from rundelta.store import buckets, housekeeping
from rundelta.store.catalog import Catalog, locate
from rundelta.store.choosing import Reference, Runs, find_sides, members_note
from rundelta.store.engine import shared_database
from rundelta.store.lazy import scan_episodes
from rundelta.store.locks import undisturbed
from rundelta.store.run import Run, fetch
from rundelta.summaries.comparing import Side, study_of
from rundelta.summaries.storing import summarise
from rundelta.summaries.summary import Summary

if TYPE_CHECKING:
    from rundelta.recording.record import Recorder, RecordOptions
    from rundelta.recording.sweeping.design import Grid
    from rundelta.recording.sweeping.sweep import SweepOptions


class Store(NeedsThreads):
    """Runs in the Poisson artifact format. Every call sees the folder as it is then; reading changes nothing.

    A run is named by its id, its name, `latest`, `previous` or `#1` (the oldest). Without a path, the store is
    `$RUNDELTA_STORE`, `$POISSON_PROVE_STORE`, `./prove-runs` if that exists, or `./rundelta-runs`.
    A path such as `s3://bucket/runs` is a store in a bucket: see docs/buckets.md.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.root = locate(path).absolute()

    def __repr__(self) -> str:
        return f"Store({with_urls(str(self.root))!r})"

    def __reduce__(self) -> tuple[type[Store], tuple[str]]:
        return Store, (with_urls(str(self.root)),)

    def runs(self) -> pl.DataFrame:
        """A row per run, oldest first."""
        return self.sql("FROM runs")

    def episodes(self, run: Reference | None = None) -> pl.LazyFrame:
        """The episodes of one run, or of all, with the axes as typed columns."""
        catalog = Catalog.read(self.root)
        return scan_episodes(
            catalog if run is None else replace(catalog, runs=[catalog.find(run)], damaged={})
        )

    def sql(self, query: str, /, **frames: Any) -> pl.DataFrame:
        """Run a query over the store's views. Each keyword names a frame that the query can use too."""
        with undisturbed(self.root):
            return queries.run(self.root, self.compare, query, frames)

    def connect(self) -> DuckDBPyConnection:
        """A DuckDB connection that holds the views, over the runs that exist now, and the functions."""
        return queries.connect(self.root, self.compare)

    def views_script(self) -> str:
        """SQL that gives plain DuckDB the views."""
        if buckets.is_mirrored(self.root):
            raise InputError(f"plain DuckDB needs local files: copy {self.root} to a folder, and name that")
        return queries.views_script(Catalog.read(self.root))

    def add(
        self,
        source: Any,
        name: str | None = None,
        *,
        threshold: float | None = None,
        **columns: Unpack[ColumnOptions],
    ) -> Run:
        """Store a frame, a table file or a harness log as a run. Of several runs in it, the last is returned."""
        from rundelta.readers.tables import Columns, add

        with self._writing():
            return add(self.root, source, Columns(**dict[str, Any](columns)), name, threshold=threshold)[-1]

    @contextmanager
    def record(self, name: str | None = None, **options: Unpack[RecordOptions]) -> Generator[Recorder]:
        """Write a run while it happens: see docs/recording.md."""
        from rundelta.recording.record import record

        with self._writing():
            with record(self.root, name, **dict[str, Any](options)) as recorder:
                yield recorder
            summarise(recorder.run)

    def sweep(
        self, function: Callable[..., Any], grid: Grid | None = None, **options: Unpack[SweepOptions]
    ) -> Run:
        """Run a function over a grid of conditions, and record it: see docs/recording.md."""
        from rundelta.recording.sweeping.sweep import sweep

        with self._writing():
            summarise(run := sweep(self.root, function, grid, **dict[str, Any](options)))
            return run

    def compare(
        self, before: Runs = "previous", after: Runs = "latest", **settings: Unpack[SettingOptions]
    ) -> Result:
        """Compare two runs, or groups of runs. docs/python.md lists the settings."""
        checked = Settings.of_comparison(settings)
        return self._result(before, after, checked)

    def check(
        self,
        before: Runs = "previous",
        after: Runs = "latest",
        *,
        fail_on: FailOn = "worse",
        **settings: Unpack[SettingOptions],
    ) -> Result:
        """Like `compare`, as a gate that fails on a change that is `worse`, `higher`, `lower` or `any`."""
        checked = Settings.of({**settings} | {"fail_on": fail_on or "worse"})
        return self._result(before, after, checked)

    def rank(
        self, runs: Runs | Sequence[Runs] | Mapping[str, Runs] | None = None, **settings: Unpack[RankOptions]
    ) -> Ranking:
        """Rank these runs or groups of runs, or else all that are complete: see docs/ranking.md."""
        return rank_stored(self.root, runs, settings)

    def recompute(self, *args: Any, **options: Any) -> pl.DataFrame:
        """Compare many runs and save the results, giving a row per job: see docs/batch.md."""
        from rundelta.batch.recompute import recompute

        with self._writing(), undisturbed(self.root):
            return recompute(self.root, *args, **options)

    def history(self, baseline: Reference | None = None, **options: Any) -> pl.DataFrame:
        """Each rate and measure across runs, and the runs at which it turned: see docs/history.md."""
        from rundelta.batch.history import history

        with undisturbed(self.root):
            return history(self.root, baseline, **options)

    def export(self, tracker: str, *args: Any, **options: Any) -> Any:
        """Send runs and saved results to MLflow or W&B: see docs/trackers.md."""
        from rundelta.trackers import export

        with undisturbed(self.root):
            return export(self.root, tracker, *args, **options)

    def load(self, artifact: str) -> Result:
        """A saved comparison or check, by its id or the start of it. Its runs need not be there."""
        from rundelta.artifacts.reading import Saved, find_folder

        return Result(Saved(find_folder(self.root, str(artifact))))

    def verify(self, *, recompute: bool = False) -> pl.DataFrame:
        """A row per problem with the store; with `recompute`, saved numbers must also follow from the records."""
        from rundelta.artifacts.verify import verify

        problems = verify(self.root, recompute=recompute)
        return problems.with_columns(pl.Series("problem", map(with_urls, problems["problem"]), pl.String))

    def rename(self, run: Reference, name: str) -> Run:
        """Give a run another name. Its id stays, and so do its saved results."""
        with self._writing(), buckets.naming(self.root, [str(name)]):
            return housekeeping.rename(self.root, run, name)

    def tag(self, run: Reference, /, *labels: str | Mapping[str, object], **tags: object) -> Run:
        """Set tags, which are columns of `runs`. A lone label has the value `true`; None removes a tag."""
        for label in labels:
            tags |= label if isinstance(label, Mapping) else {label: True}
        with self._writing():
            return housekeeping.tag(self.root, run, tags)

    def remove(self, *runs: Reference, dry_run: bool = False) -> housekeeping.Removed:
        """Delete runs, and set aside the saved results that read them. Returns the `runs` and those `results`."""
        with self._writing():
            return housekeeping.remove(self.root, runs, dry_run=dry_run)

    def prune(self, *, any_settings: bool = False, dry_run: bool = False) -> list[str]:
        """Delete saved results that have a newer one for the same runs and settings, and return their ids."""
        with self._writing():
            return housekeeping.prune(self.root, any_settings=any_settings, dry_run=dry_run)

    def merge(self, shards: Iterable[Reference | os.PathLike[str]] | str, name: str | None = None) -> Run:
        """Put a sweep's shards together as a new run. Each is a run, a pattern of names, or a run's folder."""
        from rundelta.store.merging import merge

        named = [shards] if isinstance(shards, str | Run | os.PathLike) else shards
        with self._writing():
            summarise(run := merge(self.root, named, name))
            return run

    def compact(self, *runs: Reference) -> pl.DataFrame:
        """Make these runs, or all, quicker to read. Returns a row per run, with its `problem` if it has one."""
        from rundelta.store.compacting import compact

        with self._writing():
            return compact(self.root, runs, then=[lambda run: Summary(run).store()])

    @contextmanager
    def _writing(self) -> Generator[None]:
        """Keep a dashboard up to date, also after work that was cut short."""
        from rundelta.dashboard import refresh

        try:
            yield
        finally:
            refresh(self.root)

    def _result(self, before: Runs, after: Runs, settings: Settings) -> Result:
        with undisturbed(self.root):
            catalog = Catalog.read(self.root)
            first, second = find_sides(catalog, before, after)
            if settings.fail_on and isinstance(after, str) and (skipped := catalog.passed_over(after)):
                raise StoreError(f"{skipped}: finish it, or name the two runs to check")
            fetch([*first, *second], episodes=False)
            sides = _side(first, before), _side(second, after)
            study, _ = side_by_side(lambda: study_of(*sides, settings), shared_database)
            notes = members_note(study.names[0], first) + members_note(study.names[1], second)
            return Result(Fresh(replace(study, notes=(*notes, *study.notes)), settings))


def _side(runs: list[Run], named: Runs) -> Side:
    return Side([Summary(run) for run in runs], named if isinstance(named, str) else None)
