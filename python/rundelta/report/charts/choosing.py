"""Finding the chart that is asked for, and those that a save holds."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from rundelta.base.errors import InputError, listing
from rundelta.report.charts.forest import differences, overall
from rundelta.report.charts.heatmap import heatmap
from rundelta.report.charts.incidence import incidence
from rundelta.report.charts.limits import limits
from rundelta.report.charts.model import Chart
from rundelta.report.charts.profile import profile
from rundelta.report.charts.subject import Subject
from rundelta.report.content import Content
from rundelta.report.picking import most_telling
from rundelta.store.schema import axis_label, condition_label

MOST_CURVES = 200
_OVER_CONDITIONS = {"overall": overall, "heatmap": heatmap, "differences": differences, "limits": limits}
KINDS = (*_OVER_CONDITIONS, "profile", "incidence")


def chart(
    result: Content,
    kind: str = "overall",
    event: str | None = None,
    condition: str | Mapping[str, Any] | None = None,
) -> Chart:
    """One chart of a result.

    Args:
        kind: `overall`, `heatmap`, `differences`, `limits`, `profile` or `incidence`.
        event: By default the one that got worse, or changed, most clearly.
        condition: For `incidence`: a condition's hash, or axis values that pick out one condition.
            By default the one that changed most clearly.
    """
    if kind not in KINDS:
        raise InputError(f"there is no chart {kind!r}: choose from {listing(KINDS)}")
    subjects = {subject.event.name: subject for subject in by_interest(result)}
    if event is not None and event not in subjects:
        raise InputError(f"{event!r} was not compared: choose from {listing(subjects)}")
    subject = next(iter(subjects.values())) if event is None else subjects[event]
    if kind != "incidence":
        if condition is not None:
            raise InputError(f"a {kind} chart is of every condition: only 'incidence' takes one")
        return _OVER_CONDITIONS.get(kind, profile)(subject)
    for found in _curves(result, _chosen(subject, condition)):
        return found
    raise InputError(
        "there are no times to draw for this condition: compare runs that have them (import with --time); "
        "a saved result has only the curves that it saved"
    )


def charts_of(result: Content) -> Iterator[Chart]:
    """What a save holds: each event's charts, then the incidence of at most 200 cells, flagged first."""
    for event in result.events:
        yield from event_charts(Subject(result, event))
    yield from incidence_charts(result)


def event_charts(subject: Subject) -> Iterator[Chart]:
    for kind, build in _OVER_CONDITIONS.items():
        if kind != "overall" or not subject.result.overall.is_empty():
            yield build(subject)


def incidence_charts(result: Content) -> Iterator[Chart]:
    columns = ("event", "config_hash", "config", "verdict", "counted", "p", "delta")
    return _curves(result, most_telling(result.cells.select(columns), MOST_CURVES))


def by_interest(result: Content) -> list[Subject]:
    """The events: those that got worse first, then by the clearest evidence of a change."""
    worse = (pl.col("verdict") == "worse") & pl.col("counted")
    levels = result.overall, result.findings.with_columns(counted=True), result.cells
    tests = pl.concat(frame.select("event", "p", worse=worse) for frame in levels)
    # Complements tie but for rounding, and then the success speaks.
    found = tests.group_by("event").agg(
        ~pl.col("worse").any(), pl.col("p").min().fill_null(1).round_sig_figs(6)
    )
    rank = {event: order for event, *order in found.iter_rows()}
    events = sorted(result.events, key=lambda event: (rank[event.name], event.harm))
    return [Subject(result, event) for event in events]


def _chosen(subject: Subject, condition: str | Mapping[str, Any] | None) -> pl.DataFrame:
    cells, keys = subject.cells, {axis: key for key, axis in subject.axes.items()}
    if condition is None:
        return most_telling(cells, 1)
    if not isinstance(condition, Mapping):
        cells = cells.filter(config_hash=str(condition))
    elif unknown := [axis for axis in condition if axis not in keys]:
        raise InputError(f"there is no axis {listing(unknown)}: the axes are {listing(keys)}")
    else:
        for axis, value in condition.items():
            cells = cells.filter(_holds(cells[keys[axis]], value))
    if cells.height != 1:
        raise InputError(
            f"{cells.height:,} conditions match {condition!r}: give the config_hash or axis values of one, "
            f"such as {subject.cells['condition'][0]!r}"
        )
    return cells


def _holds(values: pl.Series, wanted: Any) -> pl.Series:
    if wanted is None:
        return values.is_null()
    text = pl.Series([axis_label(wanted.item() if hasattr(wanted, "item") else wanted)])
    return values == text.cast(values.dtype, strict=False)


def _curves(result: Content, cells: pl.DataFrame) -> Iterator[Chart]:
    found = result.incidence(cells["config_hash"].unique(maintain_order=True).to_list())
    curves = found.partition_by("event", "config_hash", as_dict=True, include_key=False)
    subjects = {event.name: Subject(result, event) for event in result.events}
    for event, key, config in cells.select("event", "config_hash", "config").iter_rows():
        if (event, key) in curves:
            yield incidence(subjects[event], key, condition_label(config), curves[event, key])
