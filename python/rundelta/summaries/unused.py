"""The columns that an inferred design leaves unused, and what their names and shapes say that they are."""

import re
import shlex
from collections.abc import Sequence

from rundelta.base.column_names import words
from rundelta.base.errors import InputError, listing
from rundelta.store.run import Source
from rundelta.summaries.inference import may_be_set, names_things
from rundelta.summaries.regrouping import column_type, count_values

_PART = re.compile(r"(turn|judge|rater|grader|annotator|criterion)( (id|idx|index|name|model|no|number))?")
_RUN = re.compile(r"(train(ing)? )?run( (id|idx|index|name|no|number))?")
_COUNT = re.compile(r"((n|num|number of) )?(count|episodes|trials|rollouts|samples)|n|freq|frequency")
_MOST_NAMED = 4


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
    in_parts = cases and any(count_values(run, ["kept_0 AS value"], [name]).height > 1 for name in parts)
    return cases[-1] if in_parts else None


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
