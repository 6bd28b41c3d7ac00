"""The page of one comparison or check."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from rundelta.base.text import counted
from rundelta.report.charts import Chart
from rundelta.report.charts.choosing import by_interest, event_charts, incidence_charts
from rundelta.report.charts.forest import MOST_CONDITIONS
from rundelta.report.charts.profile import profile, profile_axes
from rundelta.report.charts.subject import Subject, binned
from rundelta.report.content import Content, episodes_command
from rundelta.report.pages.conditions import LONGEST_VALUE, Table, conditions_table
from rundelta.report.pages.lines import Line, leading_lines
from rundelta.report.pages.templating import render
from rundelta.report.picking import BAD_NEWS, FLAGGED, POOLED_ENDS, bad_news_first, most_telling
from rundelta.report.words import Row, shortened_apart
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
    title: str
    flags: list[tuple[str, int]]
    charts: dict[str, Chart]
    curves: list[Chart]
    slices: Rows


def report_html(result: Content, changed: Sequence[tuple[str, str]] = ()) -> str:
    """The whole comparison as one HTML file, with the lines on what else `changed`. It needs no network."""
    return _page(result, changed, {"home": None, "saved": None, "links": (None, None)})


def comparison_page(result: Content, **place: Any) -> str:
    """`place` says where in a dashboard it stands: the way `home`, the `saved` result, `links` to its runs."""
    return _page(result, (), place)


def _page(result: Content, changed: Sequence[tuple[str, str]], place: dict[str, Any]) -> str:
    curves = [
        chart for chart in incidence_charts(result) if chart.data["before"][-1] or chart.data["after"][-1]
    ]
    subjects = by_interest(result)
    names = shortened_apart([subject.event.title for subject in subjects], LONGEST_VALUE)
    titles = {subject.event.name: name for subject, name in zip(subjects, names, strict=True)}
    panels = [
        _panel(subject, titles[subject.event.name], curves, rank < MOST_DRAWN)
        for rank, subject in enumerate(subjects)
    ]
    drawn = [key for panel in panels for chart in panel.charts.values() for key in chart.shown]
    drawn += [chart.condition for chart in curves if chart.condition]
    table, left_out = conditions_table(result, [panel.event for panel in panels], drawn), _left_out(result)
    uncompared = f"{counted(left_out.total, 'condition')} could not be compared: see “Left out”."
    return render(
        "comparison.html",
        result=result,
        details=_details(result),
        findings=_findings(result, titles),
        totals=[row for subject in subjects for row in _total(subject, titles[subject.event.name])],
        percents=any(subject.is_number for subject in subjects),
        judged=subjects[0].judged,
        changed=[Line(*line) for line in changed],
        panels=panels,
        curves=curves,
        table=table,
        held=_held(table),
        missing=f"{_held(table)} {uncompared * bool(left_out.total)}".strip(),
        left_out=left_out,
        **place,
    )


def _details(result: Content) -> tuple[list[Line], list[Line]]:
    """The cases come with the command that lists them all."""
    listing = episodes_command(result, None, flipped=True)
    first, rest = leading_lines(result)
    return [line._replace(command=listing) if line.label == "cases" else line for line in first], rest


def _findings(result: Content, titles: dict[str, str]) -> list[Row]:
    rows = result.findings.with_columns(**POOLED_ENDS, counted=True).to_dicts()
    of_outcomes = {event.name for event in result.events if event.labels}
    for row, label in zip(rows, shortened_apart([row["label"] for row in rows], 2000), strict=True):
        flipped = row["event"] in of_outcomes
        row["label"], row["about"] = (
            label,
            f"{titles[row['event']]} · {counted(row['conditions'], 'condition')}",
        )
        row["command"] = row["filter"] and episodes_command(result, row["filter"], flipped)
    return rows


def _total(subject: Subject, title: str) -> list[Row]:
    about = "the verdict is about how soon" * (subject.event.unit == "time")
    if subject.is_number:
        about = f"{'lower' if subject.event.harm > 0 else 'higher'} is better"
    otherwise = "no clear change" if subject.judged else "not tested"
    shown = {"label": title, "about": about, "otherwise": otherwise, "config_hash": None, "command": None}
    return [row | shown for row in subject.total.to_dicts()]


def _held(table: Table) -> str:
    if table.shown == table.total:
        return ""
    which = (
        f"all but {table.flagged_out:,} of the flagged"
        if table.flagged_out
        else "every flagged one, then the clearest"
    )
    return (
        f"This page holds {table.shown:,} of {table.total:,} conditions: those that it names, and {which}. "
        "The cells table has them all."
    )


def _panel(subject: Subject, title: str, curves: list[Chart], drawn: bool) -> Panel:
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
        title,
        flags.sort("verdict", descending=True).rows(),
        _charts(subject) if drawn else {},
        leading[:MOST_CURVES],
        Rows(_slices(subject) if drawn else [], slices.height),
    )


def _slices(subject: Subject) -> list[Row]:
    """The findings, then bad news first; ranges stay in their order."""
    slices = most_telling(subject.slices.with_row_index("order"), MOST_SLICES)
    slices = (
        slices.sort(BAD_NEWS, "order")
        if binned(subject.cells)
        else bad_news_first(slices, subject.event.harm)
    )
    slices = slices.sort(
        ~pl.col("label").is_in(subject.finding_slices["label"].to_list()), maintain_order=True
    )
    texts = (
        pl.Series(name, shortened_apart(slices[name].fill_null("null").to_list(), LONGEST_VALUE), pl.String)
        for name in ("axis", "value")
    )
    return slices.with_columns(texts).to_dicts()


def _charts(subject: Subject) -> dict[str, Chart]:
    """Without those that would only repeat another, or say nothing."""
    charts, cells = {chart.kind: chart for chart in event_charts(subject)}, subject.cells
    if cells.height <= MOST_CONDITIONS and len(subject.varying) <= 1:
        del charts["heatmap"]
    mute = cells.height > MOST_CONDITIONS and not cells.select((FLAGGED | pl.col("flaggable")).any()).item()
    if mute or (cells.height == 1 and subject.total.height):
        del charts["differences"]
    if cells.height > 1 and not subject.slices.height:
        charts.pop("overall", None)
    if profile_axes(subject):
        charts["profile"] = profile(subject)
    return charts


def _left_out(result: Content) -> Rows:
    rows = result.coverage.filter(~pl.col("comparable"))
    keys, configs, causes = rows.head(MOST_LEFT_OUT)["config_hash", "config", "cause"]
    labels = shortened_apart([*map(condition_label, configs)], 300)
    whys = (_CAUSES.get(cause, "not comparable").format(*result.names) for cause in causes)
    return Rows([*zip(keys, labels, whys, strict=True)], rows.height)
