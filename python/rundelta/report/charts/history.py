"""The `history` chart: each event's rate from run to run."""

from math import ceil
from typing import Any

import polars as pl

from rundelta.base.errors import InputError
from rundelta.base.numbers import percent
from rundelta.report.charts.canvas import Canvas, fitted, text_width
from rundelta.report.charts.model import Chart
from rundelta.report.charts.scale import Scale, percent_tick
from rundelta.report.words import tone

MOST_EVENTS, MOST_MARKS = 8, 120
_HEIGHT, _LEFT = 104, 44
_SHORT = {"no significant change": "back", "too small to tell": "unclear"}
_WORDS = {word: tone(word) for word in ("worse", "safer", "higher", "lower", "trade", "mixed")}


def history_chart(frame: pl.DataFrame) -> Chart:
    """A panel per event of a history, with a dashed line at each run where the verdict turned."""
    measured = frame.filter(pl.col("rate").is_not_null())
    if measured.is_empty():
        raise InputError("this history has no rate to draw: its `problem` column says why")
    turns = measured.group_by("event", maintain_order=True).agg(pl.col("turned").any())
    events = turns.sort("turned", descending=True, maintain_order=True)["event"].to_list()
    caption = "Each run's rate with its 95% interval. Dashed lines mark where the verdict against the baseline turned."
    if len(events) > MOST_EVENTS:
        caption += f" Showing {MOST_EVENTS} of {len(events)} events."

    def draw(canvas: Canvas) -> None:
        names = dict(frame.select("run_id", "run_name").iter_rows())
        pitch = (canvas.width - _LEFT) / len(names)
        across = {run: _LEFT + (place + 0.5) * pitch for place, run in enumerate(names)}
        seen = {
            (row["verdict"], _shape(row))
            for row in measured.iter_rows(named=True)
            if row["verdict"] in _WORDS
        }
        entries = [(word, shape, _WORDS[word], {}) for word, shape in sorted(seen)]
        plain = [("no change shown", "dot", "unchanged", {}), ("baseline", "dot", "muted", {"hollow": True})]
        canvas.legend([*entries, *plain])
        for event in events[:MOST_EVENTS]:
            _panel(canvas, event, measured.filter(event=event).to_dicts(), across)
        _run_names(canvas, [(across[run], name) for run, name in names.items()], pitch)

    event = events[0] if len(events) == 1 else None
    title = f"{event}, run by run" if event else "Each event, run by run"
    return Chart(
        "history", event, "charts/history", title, caption, lambda: frame.select(pl.exclude("problem")), draw
    )


def _shape(row: dict[str, Any]) -> str:
    return "dot" if row["verdict"] not in _WORDS else "up" if row["delta"] > 0 else "down"


def _panel(canvas: Canvas, event: str, rows: list[dict[str, Any]], across: dict[str, float]) -> None:
    canvas.text(0, canvas.y + 8, fitted(event, canvas.width), "bold")
    top = canvas.y + 40
    lo, hi = min(row["rate_lo"] for row in rows), max(row["rate_hi"] for row in rows)
    y = Scale(lo, hi, top + _HEIGHT, top, spacing=36)
    for tick in y.ticks:
        canvas.line(_LEFT, y(tick), canvas.width, y(tick), "faint")
        canvas.text(_LEFT - 8, y(tick), percent_tick(tick), "muted small", "end")

    def through(key: str, rows: list[dict[str, Any]]) -> str:
        return "L".join(f"{across[row['run_id']]:.1f} {y(row[key]):.1f}" for row in rows)

    canvas.add(
        "path", "unchanged", d=f"M{through('rate_lo', rows)}L{through('rate_hi', rows[::-1])}z", opacity=0.16
    )
    _turns(canvas, [row for row in rows if row["turned"]], across, top)
    canvas.add("path", "stroke unchanged", d=f"M{through('rate', rows)}", stroke_width=1.5)
    for row in rows:
        if len(rows) <= MOST_MARKS or row["turned"] or row["verdict"] == "baseline":
            group = canvas.group(f"{row['run_name'][:300]}: {percent(row['rate'])}, {row['verdict']}")
            shade, first = _WORDS.get(row["verdict"], "unchanged"), row["verdict"] == "baseline"
            group.mark(across[row["run_id"]], y(row["rate"]), _shape(row), shade, hollow=first)
    canvas.y = top + _HEIGHT + 20


def _turns(canvas: Canvas, turns: list[dict[str, Any]], across: dict[str, float], top: float) -> None:
    """Names each turn, as far as there is room."""
    free = 0.0
    for row in turns:
        x, shade = across[row["run_id"]], _WORDS.get(row["verdict"], "muted")
        canvas.line(x, top - 5, x, top + _HEIGHT, shade, stroke_dasharray="3 3")
        label = f"{fitted(row['run_name'], 130)}: {_SHORT.get(row['verdict'], row['verdict'])}"
        width = text_width(label)
        if (start := min(max(x - width / 2, 0), canvas.width - width)) >= free:
            canvas.text(start + width / 2, top - 14, label, f"{shade} small bold", "middle")
            free = start + width


def _run_names(canvas: Canvas, names: list[tuple[float, str]], pitch: float) -> None:
    room = min(max(text_width(name) for _, name in names), 130)
    for x, name in names[:: ceil((room + 12) / pitch)]:
        label = fitted(name, max(room, pitch - 12))
        if text_width(label) / 2 <= canvas.width - x + 12:
            canvas.text(max(x, text_width(label) / 2), canvas.y, label, "muted small", "middle")
    canvas.y += 10
