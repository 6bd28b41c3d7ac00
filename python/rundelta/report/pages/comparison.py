"""The page of one comparison or check."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from rundelta.report.charts import Chart
from rundelta.report.charts.choosing import by_interest, event_charts, incidence_charts
from rundelta.report.charts.forest import MOST_CONDITIONS
from rundelta.report.charts.subject import Subject
from rundelta.report.content import Content
from rundelta.report.pages.conditions import conditions_table
from rundelta.report.pages.templating import render
from rundelta.report.picking import FLAGGED, bad_news_first, most_telling
from rundelta.report.prose.details import first_and_rest
from rundelta.store.schema import condition_label
from rundelta.summaries.events import Event

MOST_DRAWN, MOST_SLICES, MOST_LEFT_OUT, MOST_CURVES = 8, 400, 200, 2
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
    curves: list[Chart]
    slices: Rows


def report_html(result: Content, changed: Sequence[tuple[str, str]] = ()) -> str:
    """The whole comparison as one HTML file, with the lines on what else `changed`. It needs no network."""
    return comparison_page(result, changed, home=None, saved=None, links=(None, None))


def comparison_page(result: Content, changed: Sequence[tuple[str, str]] = (), **place: Any) -> str:
    """`place` says where in a dashboard it stands: the way `home`, the `saved` result, `links` to its runs."""
    curves = [
        chart for chart in incidence_charts(result) if chart.data["before"][-1] or chart.data["after"][-1]
    ]
    panels = [_panel(subject, curves, rank < MOST_DRAWN) for rank, subject in enumerate(by_interest(result))]
    drawn = [key for panel in panels for chart in panel.charts.values() for key in chart.shown]
    drawn += [chart.condition for chart in curves if chart.condition]
    return render(
        "comparison.html",
        result=result,
        details=first_and_rest(result.details),
        changed=changed,
        panels=panels,
        curves=curves,
        table=conditions_table(result, [panel.event for panel in panels], drawn),
        left_out=_left_out(result),
        **place,
    )


def _panel(subject: Subject, curves: list[Chart], drawn: bool) -> Panel:
    result, event, slices = subject.result, subject.event, subject.slices
    flags = (
        result.cells.select("event", "verdict").filter(FLAGGED, event=event.name)["verdict"].value_counts()
    )
    # Under log-rank the verdict is about these curves. Otherwise they wait in the view of their condition.
    leading = (
        [chart for chart in curves if chart.event == event.name] if drawn and event.unit == "time" else []
    )
    return Panel(
        event,
        next(iter(subject.total.to_dicts()), None),
        flags.sort("verdict", descending=True).rows(),
        _charts(subject) if drawn else {},
        leading[:MOST_CURVES],
        Rows(bad_news_first(most_telling(slices, MOST_SLICES * drawn), event.harm).to_dicts(), slices.height),
    )


def _charts(subject: Subject) -> dict[str, Chart]:
    """Without those that would only repeat another, or say nothing."""
    charts, cells = {chart.kind: chart for chart in event_charts(subject)}, subject.cells
    if cells.height <= MOST_CONDITIONS and len(subject.varying) <= 1:
        del charts["heatmap"]
    mute = cells.height > MOST_CONDITIONS and not cells.select((FLAGGED | pl.col("flaggable")).any()).item()
    if mute or (cells.height == 1 and "overall" in charts):
        del charts["differences"]
    return charts


def _left_out(result: Content) -> Rows:
    rows = result.coverage.filter(~pl.col("comparable")).select("config", "cause")
    shown = [
        (condition_label(config), _CAUSES.get(cause, "not comparable").format(*result.names))
        for config, cause in rows.head(MOST_LEFT_OUT).iter_rows()
    ]
    return Rows(shown, rows.height)
