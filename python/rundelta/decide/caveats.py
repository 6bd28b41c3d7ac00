"""Reasons to read a comparison with care."""

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.decide.cells import Cells
from rundelta.summaries.counts import Counts
from rundelta.summaries.study import Study
from rundelta.summaries.summary import event_columns


def peeking(study: Study) -> list[dict[str, str]]:
    """The runs whose size may depend on a look at their results, which breaks the tests' error rates."""
    found = []
    for run in study.runs:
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
