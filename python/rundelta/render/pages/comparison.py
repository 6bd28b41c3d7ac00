"""The page of one comparison or check."""

from typing import Any, NamedTuple

import polars as pl

from rundelta.comparison.events import Event
from rundelta.comparison.prose.details import FIRST
from rundelta.comparison.result import Result
from rundelta.render.charts import Chart
from rundelta.render.charts.choosing import by_interest, event_charts, incidence_charts
from rundelta.render.charts.forest import MOST_CONDITIONS
from rundelta.render.charts.subject import FLAGGED, Subject, bad_news_first, most_telling
from rundelta.render.pages.conditions import conditions_table
from rundelta.render.pages.templating import render
from rundelta.store.schema import condition_label

MOST_DRAWN, MOST_SLICES, MOST_LEFT_OUT = 8, 400, 200
_CAUSES = {
    "only_a": "only in {0}",
    "only_b": "only in {1}",
    "no_outcome_a": "no outcome in {0}",
    "no_outcome_b": "no outcome in {1}",
    "no_outcome_both": "no outcome in either run",
}


class Rows(NamedTuple):
    shown: list[Any]
    total: int


class Panel(NamedTuple):
    """What the page says of one event."""

    event: Event
    overall: dict[str, Any] | None
    flags: list[tuple[str, int]]
    charts: dict[str, Chart]
    slices: Rows


def report_html(result: Result) -> str:
    """The whole comparison as one HTML file, which needs no other file and no network."""
    return comparison_page(result, home=None, saved=None, links=(None, None))


def comparison_page(result: Result, **place: Any) -> str:
    """`place` says where in a dashboard it stands: the way `home`, the `saved` result, `links` to its runs."""
    panels = [_panel(subject, rank < MOST_DRAWN) for rank, subject in enumerate(by_interest(result))]
    curves = [
        chart for chart in incidence_charts(result) if chart.data["before"][-1] or chart.data["after"][-1]
    ]
    drawn = [key for panel in panels for chart in panel.charts.values() for key in chart.shown]
    drawn += [chart.condition for chart in curves if chart.condition]
    return render(
        "comparison.html",
        result=result,
        details=split_details(result),
        panels=panels,
        curves=curves,
        table=conditions_table(result, [panel.event for panel in panels], drawn),
        left_out=_left_out(result),
        **place,
    )


def split_details(result: Result) -> dict[str, list[tuple[str, str]]]:
    return {
        "first": [line for line in result.details if line[0] in FIRST],
        "rest": [line for line in result.details if line[0] not in FIRST],
    }


def _panel(subject: Subject, drawn: bool) -> Panel:
    result, name = subject.result, subject.event.name
    overall, slices = subject.pooled(result.overall), subject.pooled(result.slices)
    flags = result.cells.select("event", "verdict").filter(FLAGGED, event=name)["verdict"].value_counts()
    charts = {chart.kind: chart for chart in event_charts(subject)} if drawn else {}
    if (
        charts
        and subject.cells.height > MOST_CONDITIONS
        and not (flags.height or subject.cells["flaggable"].any())
    ):
        del charts["differences"]  # an arbitrary few of many intervals that all say nothing
    return Panel(
        subject.event,
        next(iter(overall.to_dicts()), None),
        flags.sort("verdict", descending=True).rows(),
        charts,
        Rows(bad_news_first(most_telling(slices, MOST_SLICES * drawn)).to_dicts(), slices.height),
    )


def _left_out(result: Result) -> Rows:
    rows = result.coverage.filter(~pl.col("comparable")).select("config", "cause")
    shown = [
        (condition_label(config), _CAUSES.get(cause, "not comparable").format(*result.names))
        for config, cause in rows.head(MOST_LEFT_OUT).iter_rows()
    ]
    return Rows(shown, rows.height)
