"""Which rows of a result are shown when not all fit, and in what order."""

import polars as pl

from rundelta.report.content import Content

WORDS = ("worse", "higher", "lower", "safer")
FLAGGED = pl.col("verdict") != "unchanged"
BAD_NEWS = pl.col("verdict").replace_strict(WORDS, range(len(WORDS)), default=len(WORDS))

# What a change lies between. In a cell: the shares, or the incidence where censoring sets the two apart.
POOLED_ENDS = {"before": "value_a", "after": "value_b"}
CELL_ENDS = {
    end: pl.when(~pl.col(f"share_{arm}_differs")).then(f"share_{arm}").otherwise(f"value_{arm}")
    for end, arm in (("before", "a"), ("after", "b"))
}


def totals(result: Content) -> pl.DataFrame:
    """A row per event. A lone condition is the whole grid, and its test is then the one that speaks."""
    overall = result.overall.with_columns(**POOLED_ENDS)
    lone = result.cells.height == overall.height
    return overall.with_columns(result.cells["verdict", "counted", "p"]) if lone else overall


def in_turns(*sorts: str) -> pl.Expr:
    """Each row's place, from 1, when the sorts of row take turns, so that many of one do not hide another."""
    return pl.int_range(pl.len()).over(*sorts).rank("ordinal")


def most_telling(frame: pl.DataFrame, most: int, *apart: str) -> pl.DataFrame:
    """What counts, then what is flagged, then the clearest of the rest, in turns by verdict and by `apart`."""
    ranked = frame.select("counted", "p", "verdict", *apart, size=pl.col("delta").abs()).with_row_index("row")
    ranked = ranked.sort(
        "counted", "p", "size", "row", descending=[True, False, True, False], nulls_last=True
    )
    return frame[ranked.sort(~FLAGGED, in_turns("verdict", *apart))["row"].head(most)]


def bad_news_first(frame: pl.DataFrame, harm: int) -> pl.DataFrame:
    """One event's rows. Where the evidence ties, as with one trial a condition, losses come before gains."""
    delta = pl.col("delta")
    return frame.sort(BAD_NEWS, "p", -delta.abs(), -harm * delta, nulls_last=True, maintain_order=True)
