"""Each run's value with its interval, best first, beside the ranks that it could have."""

import polars as pl

from rundelta.decide.ranks import Ranks
from rundelta.report.charts.canvas import Canvas, fitted, text_width
from rundelta.report.charts.model import Chart
from rundelta.report.charts.scale import Scale, number_tick, percent_tick
from rundelta.report.ranks import interval, rank_range, value
from rundelta.report.words import Row
from rundelta.summaries.events import Event

MOST_RUNS = 40


def ranking(ranks: Ranks, event: Event) -> Chart:
    table = ranks.table.filter(pl.col("event") == event.name)
    table = table.sort("value", descending=event.harm < 0, maintain_order=True)
    caption = (
        f"{'Lower' if event.harm > 0 else 'Higher'} is better. Lines are 95% intervals. Ranks come from testing "
        "every pair on the same cases, which can tell runs apart even where their lines overlap."
    )
    caption += f" Showing the first {MOST_RUNS} of {table.height:,} runs." * (table.height > MOST_RUNS)

    def draw(canvas: Canvas) -> None:
        _draw(canvas, event, table.head(MOST_RUNS).to_dicts())

    data = table.select("run", "value", "ci_lo", "ci_hi", "rank_lo", "rank_hi")
    return Chart("ranks", event.name, "charts/ranks", f"Ranks by {event.title}", caption, lambda: data, draw)


def _draw(canvas: Canvas, event: Event, rows: list[Row]) -> None:
    width, narrow = canvas.width, canvas.narrow
    could_win = {True: ("could be the best", "accent"), False: ("beaten by another", "unchanged")}
    shown = dict.fromkeys(could_win[row["rank_lo"] == 1] for row in rows)
    canvas.legend([(label, "dot", tone, {}) for label, tone in shown])
    ranks_width = max(text_width(rank_range(row)) for row in rows) + 24
    notes = ranks_width + max(text_width(value(row)) for row in rows) + 10
    labels = min(max(text_width(row["run"]) for row in rows) + 14, width * 0.36)
    reach = [row[key] for row in rows for key in ("value", "ci_lo", "ci_hi") if row[key] is not None]
    left, right = (20, 20) if narrow else (labels + 24, notes + 24)
    x, behind = Scale(min(reach), max(reach), left, width - right), canvas.layer()
    canvas.text(width, canvas.y, "rank", "muted small", "end")
    top = canvas.y = canvas.y + 12
    height = 42 if narrow else 24
    for row in rows:
        tone, line, y = could_win[row["rank_lo"] == 1][1], canvas.y + 12, canvas.y + height - 12
        group = canvas.group(f"{row['run'][:300]}: {value(row)} ({interval(row)}), rank {rank_range(row)}")
        group.box(0, canvas.y, width, height, "row muted", rx=4, fill_opacity=0)
        group.text(0, line, fitted(row["run"], width - notes if narrow else labels))
        lo = x.start if row["ci_lo"] is None else x(row["ci_lo"])
        hi = x.end if row["ci_hi"] is None else x(row["ci_hi"])
        endless = {"stroke_dasharray": "3 3"} if None in (row["ci_lo"], row["ci_hi"]) else {}
        group.line(lo, y, hi, y, tone, stroke_width=2, **endless)
        group.mark(x(row["value"]), y, "dot", tone)
        group.text(width - ranks_width, line, value(row), "", "end")
        group.text(width, line, rank_range(row), "accent bold" if tone == "accent" else "muted", "end")
        canvas.y += height
    for tick in x.ticks:
        behind.line(x(tick), top, x(tick), canvas.y + 4, "faint", opacity=0.5 if narrow else 1)
        label = percent_tick(tick) if event.unit == "rate" else number_tick(tick)
        canvas.text(x(tick), canvas.y + 16, label, "muted small", "middle")
    canvas.text((x.start + x.end) / 2, canvas.y + 34, fitted(event.title, 300), "muted small", "middle")
    canvas.y += 44
