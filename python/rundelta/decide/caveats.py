"""Reasons to read a comparison with care."""

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.decide.cells import Cells
from rundelta.summaries.counts import Counts
from rundelta.summaries.moments import column_moments
from rundelta.summaries.study import Study
from rundelta.summaries.summary import event_columns

_CLEARLY, _FAR = 0.01, 4.0  # a p, and a normal score


def peeking(study: Study) -> list[dict[str, str]]:
    """The runs whose size may depend on a look at their results, which breaks the tests' error rates."""
    found = []
    for run in *study.members(0), *study.members(1):
        looked = any(resume.get("after_comparison") for resume in run.manifest.environment.resumes)
        if looked or run.manifest.status == "partial":
            reason = "resumed after a comparison" if looked else "partial"
            found.append({"run_id": run.manifest.run_id, "run_name": run.name, "reason": reason})
    return found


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
    """The columns of numbers that were not named and clearly moved, by Welch's test: `column`, `before`, `after`."""
    found = column_moments(study)
    error = (pl.col("variance_a") / pl.col("n_a") + pl.col("variance_b") / pl.col("n_b")).sqrt()
    change, enough = (pl.col("mean_b") - pl.col("mean_a")).abs(), pl.min_horizontal("n_a", "n_b") >= 10
    moved = found.filter(enough, change > _FAR * error, change > 0.05 * pl.col("mean_a").abs())
    return moved.sort(-change / pl.col("mean_a").abs(), "column").select(
        "column", before="mean_a", after="mean_b"
    )
