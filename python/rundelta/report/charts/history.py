"""The `history` chart: each event's value from run to run."""

from math import ceil

import polars as pl

from rundelta.base.errors import InputError
from rundelta.base.numbers import MINUS
from rundelta.report.charts.canvas import WIDE, Canvas, fitted, text_width
from rundelta.report.charts.model import Chart
from rundelta.report.charts.scale import Scale, percent_tick
from rundelta.report.prose.events import spoken
from rundelta.report.words import Row, tone, unit

MOST_EVENTS, MOST_MARKS = 8, 120
_HEIGHT, _LEFT = 104, 52
_SHORT = {"no significant change": "back", "too small to tell": "unclear"}
_WORDS = {word: tone(word) for word in ("worse", "safer", "higher", "lower", "trade", "mixed")}


def history_chart(frame: pl.DataFrame) -> Chart:
    """A panel for each event of each series, with a dashed line at each turn."""
    measured = frame.filter(pl.col("value").is_not_null())
    if measured.is_empty():
        raise InputError("this history has no rate to draw: its `problem` column says why")
    several = measured["series"].n_unique() > 1
    panels = sorted(measured.partition_by("series", "event"), key=lambda panel: not panel["turned"].any())
    caption = "Each run's value with its 95% interval. Dashed lines mark the turns."
    if len(panels) > MOST_EVENTS:
        caption += f" Showing {MOST_EVENTS} of {len(panels)} events."

    def draw(canvas: Canvas) -> None:
        names = dict(frame.select("run_id", "run_name").iter_rows())
        pitch = (canvas.width - _LEFT) / len(names)
        across = {run: _LEFT + (place + 0.5) * pitch for place, run in enumerate(names)}
        marked = measured.filter(pl.col("verdict").is_in(_WORDS))
        seen = {(row["verdict"], _shape(row)) for row in marked.iter_rows(named=True)}
        entries = [(spoken(word), shape, _WORDS[word], {}) for word, shape in sorted(seen)]
        plain = [("no change shown", "dot", "unchanged", {}), ("baseline", "dot", "muted", {"hollow": True})]
        canvas.legend([*entries, *plain])
        for panel in panels[:MOST_EVENTS]:
            title = panel["title"][0] + f", series {panel['series'][0]}" * several
            _panel(canvas, title, panel.to_dicts(), across)
        _run_names(canvas, [(across[run], name) for run, name in names.items()], pitch)

    event = panels[0]["event"][0] if len(panels) == 1 else None
    title = f"{panels[0]['title'][0]}, run by run" if event else "Each event, run by run"
    return Chart(
        "history", event, "charts/history", title, caption, lambda: frame.select(pl.exclude("problem")), draw
    )


def _shape(row: Row) -> str:
    return "dot" if row["verdict"] not in _WORDS else "up" if (row["delta"] or 0) > 0 else "down"


def _panel(canvas: Canvas, title: str, rows: list[Row], across: dict[str, float]) -> None:
    canvas.text(0, canvas.y + 8, fitted(title, canvas.width), "bold")
    top = canvas.y + 40

    def at(key: str, row: Row) -> float:
        """One episode has no interval."""
        return row["value"] if row[key] is None else row[key]

    lo, hi = min(at("value_lo", row) for row in rows), max(at("value_hi", row) for row in rows)
    y = Scale(lo, hi, top + _HEIGHT, top, spacing=36)
    for tick in y.ticks:
        canvas.line(_LEFT, y(tick), canvas.width, y(tick), "faint")
        label = percent_tick(tick) if rows[0]["value_unit"] == "rate" else f"{tick:,.6g}".replace("-", MINUS)
        canvas.text(_LEFT - 8, y(tick), label, "muted small", "end")

    def through(key: str, rows: list[Row]) -> str:
        return "L".join(f"{across[row['run_id']]:.1f} {y(at(key, row)):.1f}" for row in rows)

    band = f"M{through('value_lo', rows)}L{through('value_hi', rows[::-1])}z"
    canvas.add("path", "unchanged", d=band, opacity=0.16)
    _turns(canvas, [row for row in rows if row["turned"]], across, top)
    canvas.add("path", "stroke unchanged", d=f"M{through('value', rows)}", stroke_width=1.5)
    for row in rows:
        if len(rows) <= MOST_MARKS * canvas.width / WIDE or row["turned"] or row["verdict"] == "baseline":
            tip = f"{row['run_name'][:300]}: {unit(row).value(row['value'])}, {spoken(row['verdict'])}"
            shade, first = _WORDS.get(row["verdict"], "unchanged"), row["verdict"] == "baseline"
            canvas.group(tip).mark(across[row["run_id"]], y(row["value"]), _shape(row), shade, hollow=first)
    canvas.y = top + _HEIGHT + 20


def _turns(canvas: Canvas, turns: list[Row], across: dict[str, float], top: float) -> None:
    """Names each turn as far as there is room, the newest first."""
    free = canvas.width
    for row in reversed(turns):
        x, shade = across[row["run_id"]], _WORDS.get(row["verdict"], "muted")
        canvas.line(x, top - 5, x, top + _HEIGHT, shade, stroke_dasharray="3 3")
        label = f"{fitted(row['run_name'], 130)}: {_SHORT.get(row['verdict'], spoken(row['verdict']))}"
        width = text_width(label)
        if (end := max(min(x + width / 2, canvas.width), width)) <= free:
            canvas.text(end - width / 2, top - 14, label, f"{shade} small bold", "middle")
            free = end - width


def _run_names(canvas: Canvas, names: list[tuple[float, str]], pitch: float) -> None:
    room = min(max(text_width(name) for _, name in names), 130)
    for x, name in names[:: ceil((room + 12) / pitch)]:
        label = fitted(name, max(room, pitch - 12))
        if text_width(label) / 2 <= canvas.width - x + 12:
            canvas.text(max(x, text_width(label) / 2), canvas.y, label, "muted small", "middle")
    canvas.y += 10
