"""A result as it shows itself in a notebook."""

from collections.abc import Sequence

from rundelta.report.content import Content
from rundelta.report.digest import digest
from rundelta.report.pages.templating import render
from rundelta.report.prose.details import first_and_rest


def notebook_html(result: Content, changed: Sequence[tuple[str, str]] = ()) -> str:
    """What the terminal shows, as a fragment without scripts whose styles reach nothing around it."""
    return render(
        "notebook.html",
        result=result,
        details=first_and_rest(result.details),
        shown=digest(result),
        changed=changed,
    )
