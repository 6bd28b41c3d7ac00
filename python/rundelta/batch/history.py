"""Each event's rate from run to run, and where its verdict against a baseline turned."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from rundelta import stats
from rundelta.base.errors import InputError, RundeltaError, StoreError
from rundelta.base.progress import progress
from rundelta.base.settings import Settings
from rundelta.batch.choosing import Reference, chosen_runs
from rundelta.batch.slicing import Slice
from rundelta.decide.cells import NO_CHANGE, TOO_SMALL
from rundelta.decide.verdict import decide, overall_bounds
from rundelta.report.content import Fresh
from rundelta.store.catalog import Catalog
from rundelta.store.run import Run
from rundelta.summaries.comparing import Side, study_of
from rundelta.summaries.counts import Arm
from rundelta.summaries.events import Event
from rundelta.summaries.summary import Summary

BASELINE, REFUSED, NOT_COMPARED = "baseline", "refused", "not compared"
COLUMNS = {
    "run_id": pl.String,
    "run_name": pl.String,
    "created_at": pl.Datetime("us"),
    "event": pl.String,
    **dict.fromkeys(("n", "events"), pl.Int64),
    **dict.fromkeys(("rate", "rate_lo", "rate_hi", "delta", "ci_lo", "ci_hi"), pl.Float64),
    "verdict": pl.String,
    "turned": pl.Boolean,
    "problem": pl.String,
}
_Rows = dict[str, dict[str, Any]]  # by event


def history(
    root: Path,
    baseline: Reference | None = None,
    runs: Sequence[Reference] | None = None,
    where: Mapping[str, Any] | None = None,
    **settings: Any,
) -> pl.DataFrame:
    """A row per run and event, oldest first. Nothing is written.

    The baseline is the oldest of the runs unless it is named. `where` maps axes to a value, or a list of them.
    A run that cannot be compared has the verdict `refused`, and the cause in `problem`.
    """
    checked, catalog = Settings.of(settings), Catalog.read(root)
    if checked.fail_on:
        raise InputError("a history has no gate: leave out fail_on")
    chosen, problems = chosen_runs(catalog, runs)
    if baseline is None and not chosen:
        raise StoreError(f"{root} has no run to follow: import or record one first")
    base = chosen[0] if baseline is None else catalog.find(baseline)
    ids = {base.id, *(run.id for run in chosen)}
    chosen = [run for run in catalog.runs if run.id in ids]

    found = _Against(base, Slice(where or {}, base), checked)
    problems |= found.compare_all([run for run in chosen if run is not base])
    if not found.events:  # no comparison gave the baseline's own rates
        problems |= found.compare_all([base])
    heads = [(run.id, run.name, run.manifest.created_at.replace(tzinfo=None)) for run in chosen]
    damaged = [(run, run, None) for run in problems if run not in ids]
    rows = [
        {"run_id": run, "run_name": name, "created_at": at, "event": event} | found.row(run, event, problems)
        for run, name, at in [*heads, *damaged]
        for event in found.rows[base.id] or [None]
    ]
    return pl.DataFrame(rows, COLUMNS).with_columns(turned=turned())


class _Against:
    """Comparisons with one baseline, which is counted once. Only their rows are kept."""

    def __init__(self, baseline: Run, where: Slice, settings: Settings) -> None:
        self.baseline, self.where, self.settings = baseline, where, settings
        self.rows: dict[str, _Rows] = {baseline.id: {}}
        self.events: dict[str, Event] = {}
        self._summary = Summary(baseline)

    def compare_all(self, runs: list[Run]) -> dict[str, str]:
        """Returns why each refused run was refused."""
        refused = []
        with progress("comparing", len(runs)) as update:
            for done, run in enumerate(runs, 1):
                try:
                    self._compare(run, self.settings)
                except RundeltaError as error:
                    refused.append((run, str(error)))
                update(done)
        for run, _ in refused if self.events else ():
            with suppress(RundeltaError):
                # Two runs from before an event first occurred cannot tell that it exists. The later runs can.
                named = tuple(event.spelled for event in self.events.values())
                self._compare(run, replace(self.settings, events=named))
        return {run.id: why for run, why in refused if not self.rows.get(run.id)}

    def _compare(self, run: Run, settings: Settings) -> None:
        study = study_of(Side([self._summary]), Side.of(run), settings, known=self.events)
        analysis = Fresh(self.where.of(study), settings)
        if run.id != self.baseline.id:
            columns = zip(analysis.events, _rates(analysis.grid.b), _changes(analysis), strict=False)
            self.rows[run.id] = {event.name: rate | change for event, rate, change in columns}
        for event, rate in zip(analysis.events, _rates(analysis.grid.a), strict=False):
            self.rows[self.baseline.id].setdefault(event.name, rate | {"verdict": BASELINE})
        self.events = {event.name: event for event in study.choice.events} | self.events

    def row(self, run: str, event: str | None, problems: Mapping[str, str]) -> dict[str, Any]:
        if run in problems:
            return {"verdict": REFUSED, "problem": problems[run]}
        return self.rows[run].get(event or "", {"verdict": NOT_COMPARED})


def _rates(arm: Arm) -> Iterator[dict[str, Any]]:
    n, events = int(arm.n.sum()), arm.events.sum(axis=1)
    for count, lo, hi in zip(events.tolist(), *stats.wilson(events, n), strict=True):
        yield {"n": n, "events": count, "rate": count / n, "rate_lo": lo, "rate_hi": hi}


def _changes(analysis: Fresh) -> Iterator[dict[str, Any]]:
    """The comparison's overall change, and its verdict read one event at a time."""
    levels = analysis.levels
    lo, hi = overall_bounds(levels)
    for at in range(len(analysis.events)):
        word = decide(levels, analysis.rule.margins, analysis.settings.scope, slice(at, at + 1))
        yield {"delta": levels.overall.test.delta[at, 0], "ci_lo": lo[at], "ci_hi": hi[at], "verdict": word}


def turned() -> pl.Expr:
    """Whether a change appeared, went or reversed since the last run that could be compared."""
    verdict = pl.col("verdict")
    state = verdict.replace(
        dict.fromkeys((BASELINE, TOO_SMALL), NO_CHANGE) | dict.fromkeys((REFUSED, NOT_COMPARED))
    )
    moved = state != state.forward_fill().shift().over("event")
    return moved.fill_null(False) & (verdict != BASELINE)
