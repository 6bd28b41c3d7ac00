"""Reasons to read a comparison with care."""

from typing import Any

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.decide.cells import Cells
from rundelta.summaries.counts import Counts
from rundelta.summaries.keys import is_seed
from rundelta.summaries.moments import column_moments
from rundelta.summaries.study import Study
from rundelta.summaries.summary import event_columns

_CLEARLY, _FAR = 0.01, 4.0  # a p, and a normal score


def peeking(study: Study) -> list[dict[str, str]]:
    """The runs whose size may depend on a look at their results, as the format's `peeking` lists them."""
    found = []
    for run in *study.members(0), *study.members(1):
        looked = any(resume.get("after_comparison") for resume in run.manifest.environment.resumes)
        if looked or run.manifest.status == "partial":
            reason = "resumed after a comparison" if looked else "partial"
            found.append({"run_id": run.manifest.run_id, "run_name": run.name, "reason": reason})
    return found


def missing_trials(study: Study) -> int:
    """The episodes that the after run seems to have lost, as when a failed trial writes no row.

    The before run gives most conditions one number of trials, and the after run gives some fewer than others.
    A run that is evenly smaller was meant to be, and a sweep knows its own size.
    """
    a, b = study.counts.a.rows, study.counts.b.rows
    a, b = a[both := (a > 0) & (b > 0)], b[both]
    if not study.runs or np.median(a) < a.max() or any(run.manifest.own.budget for run in study.members(1)):
        return 0
    keys_are_cases = len(a) == 1 and study.pair_by and not is_seed(study.pair_by)
    return int(((a if keys_are_cases else np.minimum(a, b.max())) - b).clip(0).sum())


def failing_newcomers(study: Study) -> int:
    """New conditions without a success, where others have gone: a test module that fails to load looks so."""
    counts = study.counts
    good = [event.kind == "success" for event in counts.events]
    if not counts.a.events[good][:, counts.b.rows == 0].any():
        return 0
    return int(((counts.a.rows == 0) & ~counts.b.events[good].any(axis=0)).sum())


def undeclared_moves(study: Study) -> list[tuple[Any, ...]]:
    """Where only failures are declared, every other outcome passes for good. These clearly moved among those."""
    events = study.choice.events
    if not study.runs or not study.choice.inferred or any(event.kind != "failure" for event in events):
        return []
    listed = [
        label for run in study.runs if run.manifest.declared for label in run.manifest.declared.outcomes
    ]
    return other_endings(study).filter("moved", ~pl.col("outcome").is_in(listed)).rows()


def errors_differ(counts: Counts, q: float) -> pl.DataFrame:
    """The conditions where one run errored more often, by Fisher's test without adjustment."""
    a, b = counts.a, counts.b
    p = stats.fisher(a.errored, a.rows, b.errored, b.rows)
    columns = {"errored_a": a.errored, "rows_a": a.rows, "errored_b": b.errored, "rows_b": b.rows, "p": p}
    return counts.conditions.hstack(pl.DataFrame(columns)).filter(p < q)


def trades(cells: Cells, conditions: pl.DataFrame) -> pl.DataFrame:
    """The conditions where one event is flagged for the better and another for the worse."""
    events = cells.events
    harm = cells.direction * np.array([[event.harm or 1] for event in events])
    both = (harm > 0).any(axis=0) & (harm < 0).any(axis=0)
    signs = pl.DataFrame(harm[:, both].T, event_columns(events), orient="row")

    def named(sign: int) -> pl.Expr:
        return pl.concat_list(
            pl.when(pl.nth(i) == sign).then(pl.lit(e.name)) for i, e in enumerate(events)
        ).list.drop_nulls()

    return conditions.filter(both).hstack(signs.select(safer_events=named(-1), worse_events=named(1)))


def other_endings(study: Study) -> pl.DataFrame:
    """The outcomes that are not judged alone: `outcome`, `ended_a`, `ended_b`, and whether it is `new` or `moved`.

    One has moved if its share of these clearly differs, so a plain change in success moves none.
    """
    judged = {label for event in study.choice.events for label in event.labels} | {study.choice.non_event}
    judged |= {run.manifest.own.censored for run in study.runs}
    a, b = (summary.outcomes for summary in study.summaries)
    labels = sorted({*a, *b} - judged, key=lambda label: (-a[label] - b[label], label))
    ended_a, ended_b = (np.array([side[label] for label in labels], np.int64) for side in (a, b))
    moved = stats.holm(stats.fisher(ended_a, ended_a.sum(), ended_b, ended_b.sum())) < _CLEARLY
    columns = {"outcome": labels, "ended_a": ended_a, "ended_b": ended_b, "new": ended_a == 0, "moved": moved}
    return pl.DataFrame(columns, schema_overrides={"outcome": pl.String})


def unjudged(study: Study) -> pl.DataFrame:
    """The columns that were not named and clearly moved, by Welch's test: `column`, `before`, `after`."""
    found = column_moments(study)
    error = (pl.col("variance_a") / pl.col("n_a") + pl.col("variance_b") / pl.col("n_b")).sqrt()
    change, enough = (pl.col("mean_b") - pl.col("mean_a")).abs(), pl.min_horizontal("n_a", "n_b") >= 10
    moved = found.filter(enough, change > _FAR * error, change > 0.05 * pl.col("mean_a").abs())
    return moved.sort(-change / pl.col("mean_a").abs(), "column").select(
        "column", before="mean_a", after="mean_b"
    )
