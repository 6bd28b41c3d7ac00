"""A result as it shows itself in a notebook."""

from rundelta.comparison.prose.details import first_and_rest
from rundelta.comparison.result import Result
from rundelta.report.digest import digest
from rundelta.report.pages.templating import render


def notebook_html(result: Result) -> str:
    """What the terminal shows, as a fragment without scripts whose styles reach nothing around it."""
    return render(
        "notebook.html", result=result, details=first_and_rest(result.details), shown=digest(result)
    )
