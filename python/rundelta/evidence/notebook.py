"""The code cells of a Jupyter notebook (nbformat 4), parsed as IPython would run them."""

import ast
import re

import orjson

MAX_NOTEBOOK_BYTES = 256 * 2**20  # outputs make up nearly all of a notebook; its code has a lower cap

_CELL_MAGIC = re.compile(r"\s*%%(\w+)")
_PYTHON_BODIES = {"time", "timeit", "capture", "prun"}
_TIMED = re.compile(r"^([ \t]*)%time (?=[ \t]*[^\W\d])", re.MULTILINE)
_ESCAPE = r"(?:%{1,2}[A-Za-z]|!(?!=)|(?:pip|conda) install )(?:.*\\\n)*.*"
_ASSIGNED = re.compile(rf"^([\w \t.,]+=[ \t]*){_ESCAPE}", re.MULTILINE)
_STATEMENT = re.compile(rf"^([ \t]*)(?:{_ESCAPE}|\?.*|[\w.*]+\?{{1,2}}[ \t]*$)", re.MULTILINE)


def is_notebook(source: str | bytes, reference: str) -> bool:
    """A notebook's name may also come with code that was already taken out of it."""
    return reference.endswith(".ipynb") and source[:1024].lstrip()[:1] in ("{", b"{")


def code_cells(notebook: str | bytes) -> dict[int, str]:
    """The text of each code cell by its place among all cells, from 1. Raises ValueError for other JSON."""
    try:
        document = orjson.loads(notebook)
        language = document.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        if not language.lower().startswith("python"):
            raise ValueError("not a Python notebook")
        cells = enumerate(document["cells"], 1)
        return {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError("not a notebook") from error


def parse_cell(text: str) -> ast.Module:
    """Parse a cell with its magics and shell escapes blanked out, keeping every line and column."""
    magic = _CELL_MAGIC.match(text)
    if magic and magic[1] not in _PYTHON_BODIES:
        return ast.parse("")
    try:
        return ast.parse(text)
    except SyntaxError:
        text = _TIMED.sub(r"\1pass; ", text)  # as wide as the magic that it replaces
        return ast.parse(_STATEMENT.sub(_blank, _ASSIGNED.sub(_blank, text)))


def _blank(magic: re.Match[str]) -> str:
    return magic[1] + "None" + "\n" * magic[0].count("\n")
