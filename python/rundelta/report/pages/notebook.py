"""A result as it shows itself in a notebook."""

from collections.abc import Sequence

from rundelta.report.content import Content
from rundelta.report.digest import digest
from rundelta.report.pages.lines import Line, leading_lines
from rundelta.report.pages.templating import render


def notebook_html(result: Content, changed: Sequence[tuple[str, str]] = ()) -> str:
    """What the terminal shows, as a fragment without scripts whose styles reach nothing around it."""
    return render(
        "notebook.html",
        result=result,
        details=leading_lines(result),
        shown=digest(result),
        changed=[Line(*line) for line in changed],
    )
