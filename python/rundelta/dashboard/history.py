"""The history page. Each run is compared with its baseline once, and its rows are kept."""

from collections import defaultdict
from functools import partial
from typing import Any

import polars as pl

from rundelta.batch.history import COLUMNS, history, turned
from rundelta.dashboard.runs import address
from rundelta.dashboard.site import Site
from rundelta.report.charts import history_chart
from rundelta.report.pages.templating import render
from rundelta.store.catalog import Catalog
from rundelta.store.run import Run

MOST_SERIES, MOST_RUNS = 4, 60
_KEPT = {name: kind for name, kind in COLUMNS.items() if name not in ("created_at", "problem")}
Rows = list[dict[str, Any]]


def history_page(site: Site, catalog: Catalog, stamps: dict[str, Any]) -> None:
    """Complete runs with the same axes form a series, and the oldest is its baseline."""
    by_axes = defaultdict(list)
    for run in catalog.runs:
        if run.manifest.status == "complete":
            by_axes[tuple(sorted(run.manifest.axis_types))].append(run)
    every = [(axes, runs) for axes, runs in by_axes.items() if len(runs) > 1]
    every.sort(key=lambda series: series[1][-1].manifest.created_at, reverse=True)
    found = [
        {"axes": axes, "baseline": runs[0].name, "runs": len(runs), "rows": _rows(site, runs, stamps)}
        for axes, runs in every[:MOST_SERIES]
    ]
    site.page("history.html", [found, len(every)], partial(_render, found, len(every)))


def _rows(site: Site, runs: list[Run], stamps: dict[str, Any]) -> Rows:
    # One run more than is shown, to tell whether the first of those turned.
    baseline, later = runs[0], runs[1:][-MOST_RUNS - 1 :]
    places = {
        run.id: (f"history {run.id}", [baseline.id, stamps[baseline.id], stamps[run.id]]) for run in later
    }
    kept: dict[str, Rows | None] = {key: site.known(*place) for key, place in places.items()}
    if None in kept.values():
        # A new run can reveal an event that made earlier ones impossible to compare.
        due = [key for key, rows in kept.items() if not rows or any(row["rate"] is None for row in rows)]
        frame = history(baseline.root, baseline.id, due).select(*_KEPT)
        for key in due:
            kept[key] = site.keep(
                *places[key], frame.filter(pl.col("run_id").is_in([baseline.id, key])).to_dicts()
            )
    rows = {(row["run_id"], row["event"]): row for rows in kept.values() for row in rows or ()}
    return sorted(rows.values(), key=lambda row: row["run_id"] != baseline.id)


def _render(found: list[dict[str, Any]], total: int) -> str:
    series = []
    for one in found:
        frame = pl.DataFrame(one["rows"], _KEPT).with_columns(turned=turned())
        if one["runs"] > MOST_RUNS + 1:
            frame = frame.filter(pl.col("run_id") != frame["run_id"].unique(maintain_order=True)[1])
        if frame["rate"].count():
            turns = frame.filter("turned").reverse().to_dicts()
            series.append(one | {"chart": history_chart(frame), "turns": turns})
    return render("history.html", home="", series=series, total=total, most_runs=MOST_RUNS, address=address)
