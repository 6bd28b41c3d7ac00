"""The history page, and a page for the comparison behind each turn."""

from functools import partial
from typing import Any

import polars as pl

from rundelta.base.errors import RundeltaError
from rundelta.base.settings import Settings
from rundelta.batch.history import History, Read
from rundelta.batch.series import REFUSED, Series, Turn
from rundelta.dashboard.runs import address
from rundelta.dashboard.site import Site, stamp_of
from rundelta.decide.turns import MOST_POOLED
from rundelta.report.charts import history_chart
from rundelta.report.content import Fresh
from rundelta.report.pages.comparison import comparison_page
from rundelta.report.pages.templating import render
from rundelta.report.words import unit
from rundelta.store.catalog import Catalog
from rundelta.store.run import Run

MOST_DRAWN, MOST_LINKED = 12, 30  # series with a chart, and turns with a page: the newest of each


def history_pages(site: Site, catalog: Catalog, stamps: dict[str, Any], read: Read) -> None:
    """Of the complete runs, so that one that is being written does not have it all done again."""
    complete = [run for run in catalog.runs if run.manifest.status == "complete"]
    partial_runs = [
        (run.name, address(run.id), "is partial") for run in catalog.runs if run.manifest.status != "complete"
    ]
    source = [[run.id, stamps[run.id]] for run in complete]
    found = site.known("history", source)
    if found is None or not all(map(site.has, found["pages"])):
        history = History(catalog, None, complete, Settings(), read) if complete else None
        found = site.keep("history", source, _content(site, history, stamps))
    context = found | {"left_out": [*partial_runs, *found["left_out"]], "damaged": len(catalog.unreadable)}
    site.page("history.html", context, partial(render, "history.html", home="", **context))


def _content(site: Site, history: History | None, stamps: dict[str, Any]) -> dict[str, Any]:
    if history is None:
        return {"series": [], "left_out": [], "pages": []}
    turns = [(series, turn) for series in history.series for turn in series.turns]
    turns.sort(key=lambda found: found[1].after[0].manifest.created_at, reverse=True)
    links = {
        (turn.after[0].id, turn.event): _turn_page(site, series, turn, stamps)
        for series, turn in turns[:MOST_LINKED]
    }
    commands = {(turn.after[0].id, turn.event): history.command(turn) for _, turn in turns}
    compared = history.frame.filter(pl.col("problem").is_null() | pl.col("turned"))
    frames, shown = compared.partition_by("series", as_dict=True), []
    newest = sorted(
        enumerate(history.series, 1), key=lambda one: one[1].runs[-1].manifest.created_at, reverse=True
    )
    left_out = [
        (name, address(run), "could not be compared" if verdict == REFUSED else "is part of a later run")
        for run, name, verdict in history.frame.join(compared, "run_id", "anti")[
            "run_id", "run_name", "verdict"
        ]
        .unique(maintain_order=True)
        .rows()
    ]
    for number, series in newest:
        if len(series.runs) == 1 or (number,) not in frames:
            left_out += [
                (run.name, address(run.id), "is the only run with its conditions") for run in series.runs
            ]
            continue
        frame = frames[number,]
        rows = [
            row
            | {"value": unit(row).value(row["value"])}
            | {"link": links.get(key := (row["run_id"], row["event"])), "command": commands[key]}
            for row in frame.filter("turned").drop("created_at").reverse().to_dicts()
        ]
        chart = history_chart(frame) if len(shown) < MOST_DRAWN and frame["value"].count() else None
        shown.append(
            {
                "runs": frame["run_id"].n_unique(),
                "first": series.runs[0].name,
                "last": series.runs[-1].name,
                "axes": list(series.settings.axes or ()),
                "is_pooled": len(series.runs) <= MOST_POOLED,
                "figure": chart and render("figure.html", chart=chart),
                "turns": rows,
            }
        )
    return {"series": shown, "left_out": left_out, "pages": sorted(set(filter(None, links.values())))}


def _turn_page(site: Site, series: Series, turn: Turn, stamps: dict[str, Any]) -> str | None:
    """Events that turned between the same runs share it."""
    sides: list[list[Run]] = [turn.before, turn.after]
    page = f"turns/{stamp_of([[run.id for run in side] for side in sides])}.html"
    links = [address(side[0].id) if len(side) == 1 else None for side in sides]

    def make() -> str:
        return comparison_page(
            Fresh(series.study(turn), series.settings), home="../", saved=None, links=links
        )

    try:
        site.page(page, [[stamps[run.id] for side in sides for run in side], repr(series.settings)], make)
    except RundeltaError:  # its command, which is shown instead, says why
        return None
    return page
