"""A result as it shows itself in a notebook."""

from rundelta.comparison.result import Result
from rundelta.render.digest import header, more, sections
from rundelta.render.pages.comparison import split_details
from rundelta.render.pages.templating import render


def notebook_html(result: Result) -> str:
    """What the terminal shows, as a fragment without scripts whose styles reach nothing around it."""
    found = {"sections": sections(result), "header": header(result), "more": more}
    return render("notebook.html", result=result, details=split_details(result), **found)
