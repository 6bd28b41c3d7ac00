"""A result as SVG charts, each with the table that it was drawn from."""

from rundelta.render.charts.choosing import chart, charts_of
from rundelta.render.charts.history import history_chart
from rundelta.render.charts.model import Chart

__all__ = ["Chart", "chart", "charts_of", "history_chart"]
