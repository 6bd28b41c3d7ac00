"""A run's own numbers, under keys that are the same from night to night."""

from rundelta.base.measure_names import parse_measures
from rundelta.store.engine import cursor, query
from rundelta.store.manifest import Declared
from rundelta.store.run import Run

Metrics = dict[tuple[str, ...], float]  # by the segments of the key


def run_metrics(run: Run) -> Metrics:
    """Errored episodes count only in their own rate, as in a comparison."""
    columns = list(dict.fromkeys(measure.column for measure in parse_measures(run.manifest.own.measures)))
    with cursor() as connection:
        episodes = run.relation(connection, columns)
        counts = dict(connection.sql(f"SELECT outcome, count(*) FROM {episodes} GROUP BY 1").fetchall())
        means = connection.sql(query("trackers/means", episodes=episodes)).fetchall()[0] if columns else ()
    named = zip(columns, means, strict=True)
    return _rates(run, counts) | {("mean", column): mean for column, mean in named if mean is not None}


def _rates(run: Run, counts: dict[str | None, int]) -> Metrics:
    errored, judged = counts.get(None, 0), {label: n for label, n in counts.items() if label is not None}
    total, declared = sum(judged.values()), run.manifest.declared or Declared()
    rates: Metrics = {("rate", "errored"): errored / (errored + total)} if counts else {}
    if total and run.manifest.own.has_outcomes:
        for kind, labels in ("success", declared.successes), ("failure", declared.failures):
            if labels:
                rates["rate", kind] = sum(judged.get(label, 0) for label in set(labels)) / total
        for label in sorted({*judged, *declared.outcomes, *declared.successes, *declared.failures}):
            rates["outcome", label] = judged.get(label, 0) / total
    return rates
