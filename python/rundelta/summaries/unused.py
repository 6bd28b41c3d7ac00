"""The columns that an inferred design leaves unused, and what their names and shapes say that they are."""

import re
import shlex
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl
from scipy.special import chdtrc

from rundelta.base.column_names import words
from rundelta.base.errors import InputError, listing
from rundelta.base.threads import side_by_side
from rundelta.stats.clusters import CLEARLY
from rundelta.store.run import Source
from rundelta.summaries.inference import may_be_set, names_things
from rundelta.summaries.regrouping import column_type, count_values

_PART = re.compile(r"(turn|judge|rater|grader|annotator|criterion)( (id|idx|index|name|model|no|number))?")
_RUN = re.compile(r"(train(ing)? )?run( (id|idx|index|name|no|number))?")
_COUNT = re.compile(r"((n|num|number of) )?(count|episodes|trials|rollouts|samples)|n|freq|frequency")
_MOST_NAMED = 4
_BLANK = ["", "-", "0", "0.0", "false", "n/a", "no", "none", "null", "ok"]
_RANGES = 8  # in which numbers are counted, if they have more values than twice that


def _named(pattern: re.Pattern[str], columns: Sequence[str]) -> list[str]:
    return [name for name in columns if pattern.fullmatch(words(name))]


def shared_luck(run: Source, columns: Sequence[str], axes: Sequence[str]) -> str | None:
    """A column of whole runs; or of cases that come in parts, as a conversation's turns or an answer's judges."""
    for name in _named(_RUN, columns):
        found = count_values(run, ["config_hash", "kept_0 AS value"], [name])
        if found["value"].n_unique() > 1 and (found["episodes"] > 1).sum() > found.height / 2:
            return name
    parts = _named(_PART, columns)
    cases = [name for name in axes if names_things(name) and name not in parts]
    for name in parts if cases else ():  # with one value a case, `judge` is a score
        found = count_values(run, ["kept_0 AS case_name", "kept_1 AS part"], [cases[-1], name])
        if found["case_name"].is_duplicated().any():
            return cases[-1]
    return None


def refuse_counts(run: Source, columns: Sequence[str]) -> None:
    """What GROUP BY gives has a row for each outcome of a condition, and would read as 50% whatever happened."""
    for name in _named(_COUNT, columns):
        found = count_values(run, ["config_hash", "outcome"], [])
        is_grouped = found["episodes"].max() == 1 and found["config_hash"].is_duplicated().any()
        if is_grouped and column_type(run, name) == "BIGINT":
            raise InputError(
                f"{run.name!r} has one row for each outcome of a condition, and a column {name!r}: if that counts "
                f"episodes, read the file with --count {shlex.quote(name)}; if not, name the axes with --axis"
            )


def unused_notes(run: Source, columns: Sequence[str]) -> list[str]:
    """What was drawn at random for each episode cannot be told from what the episode brought about."""
    ways = {"VARCHAR": "--axis", "DOUBLE": "--bin"}
    found = [name for name in columns if may_be_set(name) and column_type(run, name) in ways][:_MOST_NAMED]
    sizes = {name: count_values(run, ["kept_0 AS value"], [name])["episodes"] for name in found}
    found = [
        name
        for name, size in sizes.items()
        if len(size) > 1 and (column_type(run, name) == "DOUBLE" or len(size) < size.sum() / 10)
    ]
    options = " ".join(f"{ways[column_type(run, name)]} {shlex.quote(name)}" for name in found)
    return [
        f"Did not use {listing(found)}. To look along what was set before each episode: {options}"
    ] * bool(found)


def _counted(run: Source, names: Sequence[str], alike: Sequence[Source]) -> pl.DataFrame:
    """Its `episodes` by `outcome`, `value_0` and so on, in one scan. A column is text if it is in any run `alike`."""
    are_numbers = (all(column_type(one, name) in ("BIGINT", "DOUBLE") for one in alike) for name in names)
    values = (
        f"kept_{at}::DOUBLE AS value_{at}" if is_number else f"left(kept_{at}::VARCHAR, 64) AS value_{at}"
        for at, is_number in enumerate(are_numbers)
    )
    return count_values(run, ["outcome", *values], names)


def shifted_columns(runs: Sequence[Source], columns: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Those that may have been drawn for each episode and whose mix clearly differs, and whether they need ranges."""
    names = [name for name in filter(may_be_set, columns) if column_type(runs[0], name) != "JSON"]
    if not names:
        return
    a, b = side_by_side(*(partial(_counted, run, names, runs) for run in runs))
    both = pl.concat([a.with_columns(after=False), b.with_columns(after=True)], how="vertical_relaxed")
    for at, name in enumerate(names):
        table = both.select("outcome", "episodes", "after", value=f"value_{at}")
        column, mix = table["value"], table
        distinct = int(table.select(pl.approx_n_unique("value")).item())
        if binned := column.dtype.is_float() and distinct > 2 * _RANGES:
            edges = column.quantile([part / _RANGES for part in range(1, _RANGES)])
            mix = table.with_columns(value=pl.Series(edges).search_sorted(column))
        elif 10 * distinct > table["episodes"].sum():
            continue
        if _mix_p(mix) < CLEARLY and not _follows_outcome(table):
            yield name, binned


def _mix_p(table: pl.DataFrame) -> float:
    """Pearson's test. It is 1 if the runs share no value, as with a column of versions."""
    sums = table.group_by("value").agg(pl.sum("episodes"), after=(pl.col("episodes") * pl.col("after")).sum())
    seen = sums.select(pl.col("episodes") - pl.col("after"), "after").to_numpy().astype(np.float64)
    if len(seen) < 2 or not seen.all(axis=1).any():
        return 1
    due = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
    return float(chdtrc(len(seen) - 1, ((seen - due) ** 2 / due).sum()))


def _follows_outcome(table: pl.DataFrame) -> bool:
    """Whether it holds verdicts, or is blank for all episodes of a common outcome, as a cause of failure is."""
    text = pl.col("value").cast(pl.String).fill_null("").str.to_lowercase()
    if table.select(text.is_in(["", "pass", "passed", "fail", "failed"]).all()).item():
        return True
    endings = (
        table.drop_nulls("outcome").group_by("outcome").agg(pl.sum("episodes"), text.is_in(_BLANK).all())
    )
    return bool(endings.filter("value")["episodes"].sum() > endings["episodes"].sum() / 10)
