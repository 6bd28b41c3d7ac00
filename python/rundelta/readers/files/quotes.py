"""A stray quote in a CSV file takes in the rows up to the next one, and what is left is still valid CSV."""

import numpy as np
import polars as pl
import pyarrow as pa

_MOST_LABELS = 20
_MOST_COLUMNS = 100  # the pattern of a wider row is slow to compile


def swallowed_rows(table: pa.Table, delimiter: str, outcome: int) -> str | None:
    """The first cell of several lines, one of which has a row's shape and one of the table's outcomes."""
    tall = [place for place, column in enumerate(table.columns) if any(map(_has_newline, column.chunks))]
    if not tall or table.num_columns > _MOST_COLUMNS:
        return None
    labels = pl.Series(table.column(outcome)).unique(maintain_order=True).head(_MOST_LABELS)
    label = "|".join(pl.escape_regex(label) for label in labels if 0 < len(label) < 100)
    cell, gap = f"[^{delimiter}\\n]*", f"[{delimiter}]"

    def line(first: int, last: int) -> str:
        return f"(?:{cell}{gap}){{{outcome - first}}}(?:{label})(?:{gap}{cell}){{{last - outcome}}}"

    end = table.num_columns - 1
    for place in tall if label else []:
        shapes = [rf"\n{line(0, end)}\r?(?:\n|$)"]
        shapes += [rf"^{line(place, end)}\r?\n"] if place < outcome else []
        shapes += [rf"\n{line(0, place)}$"] if place > outcome else []
        cells = pl.Series(table.column(place))
        for found in cells.filter(cells.str.contains("|".join(shapes))).head(1):
            return found
    return None


def _has_newline(cells: pa.StringArray) -> bool:
    """Looks at all the cells' bytes at once, which costs next to nothing."""
    return bool((np.frombuffer(cells.buffers()[2] or b"", np.uint8) == ord("\n")).any())
