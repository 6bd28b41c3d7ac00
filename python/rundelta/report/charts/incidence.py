"""The `incidence` chart: how soon an event came in each run of one condition."""

import re

import numpy as np
import polars as pl

from rundelta.base.canonical import digest
from rundelta.report.charts.canvas import Canvas
from rundelta.report.charts.model import Chart
from rundelta.report.charts.rows import run_marks
from rundelta.report.charts.scale import Scale, percent_tick
from rundelta.report.charts.subject import Subject

_HEIGHT = 190


def incidence(subject: Subject, condition: str, label: str, curves: pl.DataFrame) -> Chart:
    """`curves` has the columns `t`, `before` and `after`, in order of time."""
    name = subject.event.name
    # A store can hold anything as a hash.
    folder = condition if re.fullmatch("[0-9a-f]{16}", condition) else digest(condition)
    return Chart(
        "incidence",
        name,
        f"charts/{folder}/incidence-{subject.file_name}",
        f"How soon {subject.event.title} came: {label}",
        f"The share of episodes that had ended in {subject.event.title} by each time, allowing for those cut short.",
        lambda: curves,
        lambda canvas: _draw(canvas, subject.result.names, curves),
        condition,
    )


def _draw(canvas: Canvas, names: tuple[str, str], curves: pl.DataFrame) -> None:
    t, before, after = (np.nan_to_num(curves[name].to_numpy()) for name in ("t", "before", "after"))
    canvas.legend(run_marks(names))
    bottom = canvas.y + _HEIGHT
    x = Scale(0, t[-1], 44, canvas.width - 20, spacing=90)
    y = Scale(0, max(before[-1], after[-1]), bottom, canvas.y + 6, spacing=50)
    for tick in y.ticks:
        canvas.line(x.start, y(tick), x.end, y(tick), "faint" if tick else "unchanged")
        canvas.text(x.start - 8, y(tick), percent_tick(tick), "muted small", "end")
    for tick in x.ticks:
        canvas.text(x(tick), bottom + 14, f"{tick:,.6g}", "muted small", "middle")
    canvas.add("path", "stroke accent", d=_steps(x, y, t, after), stroke_width=2.5)
    canvas.add("path", "stroke muted", d=_steps(x, y, t, before), stroke_width=1.5, stroke_dasharray="5 3")
    canvas.text((x.start + x.end) / 2, bottom + 32, "time into the episode", "muted small", "middle")
    canvas.y = bottom + 42


def _steps(x: Scale, y: Scale, t: np.ndarray, shares: np.ndarray) -> str:
    """Only steps of a whole pixel are drawn, so a curve stays small however many episodes it has."""
    across, up = (np.rint(s.start + (v - s.lo) * s.slope).astype(int) for s, v in ((x, t), (y, shares)))
    moved = np.diff(up, prepend=round(y.start)) != 0
    steps = "".join(map("H{}V{}".format, across[moved].tolist(), up[moved].tolist()))
    return f"M{x.start:g} {y.start:g}{steps}H{across[-1]}"
