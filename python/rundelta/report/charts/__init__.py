"""A result as SVG charts, each with the table that it was drawn from."""

from rundelta.report.charts.choosing import chart, charts_of
from rundelta.report.charts.history import history_chart
from rundelta.report.charts.model import Chart

__all__ = ["Chart", "chart", "charts_of", "history_chart"]
