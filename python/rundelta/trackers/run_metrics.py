"""A run's own numbers, under keys that are the same from night to night."""

from itertools import starmap

from rundelta.base.measure_names import MeasureName, parse_measures
from rundelta.store.engine import cursor, query
from rundelta.store.manifest import Declared
from rundelta.store.run import Run

Metrics = dict[tuple[str, ...], float]  # by the segments of the key


def run_metrics(run: Run) -> Metrics:
    """Errored episodes count only in their own rate, as in a comparison."""
    measures = parse_measures(run.manifest.own.measures)
    with cursor() as connection:
        episodes = run.relation(connection, [measure.column for measure in measures])
        counts = dict(connection.sql(f"SELECT outcome, count(*) FROM {episodes} GROUP BY 1").fetchall())
        statistics = ", ".join(starmap(_statistic, enumerate(measures)))
        text = query("trackers/measures", statistics=statistics, episodes=episodes)
        values = connection.sql(text).fetchall()[0] if measures else ()
    keys = [(measure.statistic[1:] or "mean", measure.column) for measure in measures]
    return _rates(run, counts) | {
        key: value for key, value in zip(keys, values, strict=True) if value is not None
    }


def _statistic(place: int, measure: MeasureName) -> str:
    share = measure.percentile and measure.percentile / 100
    return f"quantile_cont(kept_{place}, {share}::DOUBLE)" if share else f"favg(kept_{place})"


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
