"""A result as HTML: one self-contained report, or a fragment for a notebook."""

from rundelta.report.pages.comparison import report_html
from rundelta.report.pages.notebook import notebook_html

__all__ = ["notebook_html", "report_html"]
