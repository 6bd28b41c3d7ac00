"""Which columns describe the cases, so that they can be axes.

An experimenter fixes such a column before a run, so every run has each of its values equally often, within
whatever else was fixed. What an episode brings about (a score, a failure mode, a time) does not come out so.
Only counters do, such as the number of a trial: those are told by their names and their shape.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rundelta.base.array_types import Ints
from rundelta.base.arrays import coded
from rundelta.base.column_names import words
from rundelta.stats.arrays.distinct import distinct
from rundelta.store.engine import cursor, literal, query
from rundelta.store.run import Source
from rundelta.summaries.regrouping import column_type, count_values, with_columns

_CASES = (
    "task|case|test|testcase|instance|question|problem|prompt|scenario|scene|item|example|doc|document|query|"
    "game|env|environment|puzzle|challenge|q"
)
_IDS = "id|uid|uuid|name|key|slug|idx|index|no|num|number"
_CASE = re.compile(rf"(({_CASES}) ?)+({_IDS})?")
_ID = re.compile(r"(.+ )?(id|uid|uuid|name|key|slug)|sample")
# Counters, and what an episode produced. As the last word of a name, these are never axes.
_NEVER = re.compile(
    r"(.+ )?(trial|replicate|replication|rep|repeat|repetition|attempt|try|retry|epoch|run|episode|ep|rollout|"
    r"iter|iteration|round|order|rank|position|pos|row|line|seq|sequence|batch|shard|worker|job|request|"
    r"response|output|completion|generation|prediction|pred|transcript|trace|traceback|log|outcome|result|"
    rf"verdict|status|score|reward|grade|reason|timestamp)( ({_IDS}))?|unnamed.*|index|idx|i|j|source file|.*seed.*"
)
# These may be set by the experimenter, as `tool_fail_rate` is. It takes a full grid to show that.
_SUSPECT = re.compile(
    r".*\b(err|error|exception|fail|pass|succe|correct|resolve|solved|valid|score|reward|return|result|answer|"
    r"finish|done|stop|exit|end\b|time|latency|duration|elapsed|wall|cost|token|step|turn|call|retrie|collision|"
    r"loss|acc\b|accuracy|ok\b|is\b|s\b|ms\b|sec|usd).*"
)
_SAMPLE = 32  # values of each run, of which some would be in all if most values were
_FEW = 12  # values that may be another name for the outcome
_MANY = 8  # values that chance does not balance
_MISSING = 0.05  # the share of rows that a run may lack


def names_cases(name: str) -> bool:
    return bool(_CASE.fullmatch(words(name)))


def names_things(name: str) -> bool:
    """Whether a column is called like one of cases or of ids."""
    return names_cases(name) or bool(_ID.fullmatch(words(name)))


def may_be_set(name: str) -> bool:
    """Whether a column is called like nothing that an episode produces, counts or is known by."""
    return not (_NEVER.fullmatch(words(name)) or _SUSPECT.fullmatch(words(name)) or names_things(name))


@dataclass(frozen=True)
class _Cells:
    """A partition of the rows of all the runs."""

    codes: Ints
    run: Ints
    weight: Ints
    runs: int
    parents: Ints  # each cell's number in the partition that this one splits

    def __len__(self) -> int:
        return len(self.parents)

    def split(self, other: "Ints | _Cells") -> "_Cells":
        codes = other.codes if isinstance(other, _Cells) else other
        (parents, _), cells = distinct(self.codes, codes)
        return _Cells(cells, self.run, self.weight, self.runs, parents)

    @property
    def is_scattered(self) -> bool:
        """Whether there are so many cells that the runs can share few."""
        return len(self) >= max(2 * np.bincount(self.run).max(), 3)

    @cached_property
    def sizes(self) -> Ints:
        """Episodes, by cell and run."""
        sums = np.bincount(self.codes * self.runs + self.run, self.weight, len(self) * self.runs)
        return sums.astype(np.int64).reshape(-1, self.runs)

    @cached_property
    def shared(self) -> NDArray[np.bool_]:
        return self.sizes.min(axis=1) > 0

    @cached_property
    def filled(self) -> int:
        return int(np.count_nonzero(self.sizes))

    @cached_property
    def largest(self) -> Ints:
        return self.sizes.max(axis=0)

    @property
    def coverage(self) -> float:
        """The share of a run that lies in shared cells, for the run with the most."""
        return float((self.sizes[self.shared].sum(axis=0) / self.sizes.sum(axis=0)).max())

    def is_grid(self, coarser: "_Cells") -> NDArray[np.bool_]:
        """By run, whether the coarser cells are all split, into cells that mostly have one full size."""
        full = (self.sizes == self.largest).sum(axis=0)
        return (self.largest < coarser.largest) & (full >= np.maximum((self.sizes > 0).sum(axis=0) / 2, 2))

    def is_balanced(self, coarser: "_Cells") -> bool:
        """Whether every run splits each coarser cell in the same proportions."""
        own, whole = self.sizes.astype(np.float64), coarser.sizes[self.parents]
        return bool((own * whole[:, :1] == own[:, :1] * whole)[coarser.shared[self.parents]].all())

    def lacking(self, coarser: "_Cells") -> float | None:
        """The share of rows that some run lacks, or None if rows have also moved between cells."""
        most = np.bincount(self.parents, self.sizes.max(axis=1), len(coarser))[coarser.shared]
        whole = coarser.sizes[coarser.shared]
        return 1 - whole.min(axis=1).sum() / most.sum() if (most == whole.max(axis=1)).all() else None


@dataclass(frozen=True)
class _Column:
    name: str
    cells: _Cells
    is_text: bool
    is_count: bool  # its values are whole numbers without a gap

    @property
    def names_cases(self) -> bool:
        return names_cases(self.name)

    @property
    def names_things(self) -> bool:
        return names_things(self.name)


def case_columns(
    sources: Sequence[Source], names: Sequence[str], key: str | None
) -> tuple[list[str], str | None]:
    """Those of `names` that describe the cases, coarsest first; and without any, one that shows other cases.

    `key` pairs the episodes, if anything does.
    """
    names = [name for name in names if not _NEVER.fullmatch(words(name))]
    names = [name for name in names if all(column_type(source, name) != "JSON" for source in sources)]
    names = _without_strangers(sources, names) if names else []
    if not names or (read := _read(sources, [*names, *([key] if key else [])])) is None:
        return [], None
    whole, outcomes, columns = read
    keys = columns.pop().cells if key else whole
    if key and (keys.is_scattered or keys.coverage < 0.5):
        keys = whole
    unshared = _unshared(columns)
    columns = [column for column in columns if _may_describe(column, outcomes)]
    if any(column.names_cases and column.cells.coverage == 1 for column in columns):
        # Beside a column of cases, a plain `id` that counts the rows is the number of a trial.
        columns = [one for one in columns if one.names_cases or not (one.is_count and one.names_things)]

    def order(column: _Column) -> tuple[object, ...]:
        """The surest first, as a later column must agree with the earlier ones."""
        may_count = column.is_count and not column.names_things
        is_sure = len(column.cells) >= _MANY and column.cells.is_balanced(whole)
        shared = int(column.cells.shared.sum())
        return (
            may_count,
            not is_sure,
            not column.names_cases,
            shared if may_count else -shared,
            len(column.name),
            column.name,
        )

    chosen, conditions, pairs = [], whole, keys
    for column in sorted(columns, key=order):
        finer = conditions.split(column.cells)
        finer_pairs = finer if keys is whole else pairs.split(column.cells)
        if finer_pairs.is_scattered or (
            keys is not whole and _belongs_to_key(column, keys, key, finer, pairs)
        ):
            continue
        if _can_be_set(column, conditions, finer) and _agrees(column, conditions, finer, pairs, finer_pairs):
            chosen.append(column)
            conditions, pairs = finer, finer_pairs
    chosen.sort(key=lambda column: (len(column.cells), column.name))
    return [column.name for column in chosen], None if chosen else unshared


def _unshared(columns: Sequence[_Column]) -> str | None:
    """A plain id may be drawn afresh for each run, so it speaks only beside a category that differs too."""
    apart = [one for one in columns if one.cells.filled > one.cells.runs and not one.cells.shared.any()]
    has_category = any(one.is_text and one.cells.filled < one.cells.sizes.sum() / 4 for one in apart)
    return next((one.name for one in apart if one.names_cases or (one.names_things and has_category)), None)


def _may_describe(column: _Column, outcomes: _Cells) -> bool:
    cells = column.cells
    if len(cells) < 2 or cells.is_scattered or not cells.shared.any():
        return False
    if column.names_cases:
        return True
    mostly_distinct = cells.filled > cells.sizes.sum() / 2
    if mostly_distinct and not (column.is_text or column.names_things):
        return False  # a measurement, which repeats exactly wherever nothing changed
    gives_outcome = len(outcomes) > 1 and len(cells.split(outcomes)) == len(cells)
    return not gives_outcome or cells.largest.max() == 1 or (column.names_things and len(cells) > _FEW)


def _belongs_to_key(column: _Column, keys: _Cells, key: str | None, finer: _Cells, pairs: _Cells) -> bool:
    """Whether a column only says again which pair an episode is in, as a start pose does of a seed."""
    if column.names_cases and "seed" in words(key or ""):
        return False
    if pairs.largest.max() == 1 and finer.filled > finer.sizes.sum() / 2:
        return True
    follows = len(keys.split(column.cells)) == len(keys)
    return follows and (len(column.cells) > len(keys) / 2 or (not column.is_text and keys.largest.max() > 1))


def _can_be_set(column: _Column, conditions: _Cells, finer: _Cells) -> bool:
    """Whether a column has the shape of something that an experimenter sets."""
    suspect = not column.names_things and bool(_SUSPECT.fullmatch(words(column.name)))
    if finer.filled == conditions.filled:  # it can only group the cases
        return (
            (column.is_text or column.names_things)
            and not suspect
            and len(column.cells) <= len(conditions) / 2
        )
    if column.names_things or (column.is_text and not suspect):
        return True
    if finer.largest.max() == 1 and (column.is_count or suspect):
        return False
    grid = finer.is_grid(conditions)
    return bool(grid.all() if suspect else grid.any() or finer.sizes[finer.sizes > 0].min() >= 3)


def _agrees(column: _Column, conditions: _Cells, finer: _Cells, pairs: _Cells, finer_pairs: _Cells) -> bool:
    """Whether the runs differ in a column only by cases that were added or left out, never by changed values."""
    if finer_pairs.is_balanced(pairs):
        return True
    grid, lacking = finer.is_grid(conditions), finer_pairs.lacking(pairs)
    if lacking is not None and (lacking <= _MISSING or grid[finer.sizes.sum(axis=0).argmax()]):
        return True
    if finer_pairs.filled == pairs.filled:  # it tells no episodes apart, so some episode has changed in it
        return False
    if column.names_cases:
        return bool(finer.shared.any())
    is_design = column.names_things or (grid.all() and finer.largest.min() > 1)
    return bool(is_design) and finer.coverage >= conditions.coverage / 2


def _without_strangers(sources: Sequence[Source], names: list[str]) -> list[str]:
    """Spare the reading of columns with many values and hardly any in common, such as times and transcripts."""
    samples = {name: list[set[int]]() for name in names if not names_things(name)}
    for source in sources:
        if not (asked := list(samples)):
            return names
        sketches = ", ".join(query("design/sketch", value=value) for value in _values(sources, asked))
        with cursor() as connection:
            found = connection.sql(
                f"SELECT {sketches} FROM {with_columns(source, connection, asked)}"
            ).fetchall()
        samples = {
            name: [*samples[name], set(sample)]
            for name, sample in zip(asked, found[0], strict=True)
            if len(sample or ()) >= _SAMPLE
        }
    strangers = {
        name for name, own in samples.items() if len(set.intersection(*own)) < min(map(len, own)) / 5
    }
    return [name for name in names if name not in strangers]


def _values(sources: Sequence[Source], names: list[str]) -> list[str]:
    types = ({column_type(source, name) for source in sources} for name in names)
    return [_comparable(f"kept_{place}", kinds) for place, kinds in enumerate(types)]


def _read(sources: Sequence[Source], names: list[str]) -> tuple[_Cells, _Cells, list[_Column]] | None:
    """All the rows as one cell, split by outcome, and split by each column. None if a run is empty."""
    types = [{column_type(source, name) for source in sources} for name in names]
    values = [f"{value} AS value_{place}" for place, value in enumerate(_values(sources, names))]
    frames = [count_values(source, ["hash(outcome) AS ending", *values], names) for source in sources]
    if not all(map(len, frames)):
        return None
    rows = pl.concat(frames)
    run = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    whole = _Cells(np.zeros_like(run), run, rows["episodes"].to_numpy(), len(frames), np.zeros(1, np.int64))

    def split(values: pl.Series, codes: NDArray[np.int32]) -> _Cells:
        return replace(whole, codes=codes.astype(np.int64), parents=np.zeros(len(values), np.int64))

    columns = []
    for place, (name, kinds) in enumerate(zip(names, types, strict=True)):
        found, codes = coded(rows[f"value_{place}"])
        numbers = found.drop_nulls().to_numpy()
        is_count = kinds <= {"BIGINT", "DOUBLE"} and len(numbers) > 0 and _has_no_gap(numbers)
        columns.append(_Column(name, split(found, codes), "VARCHAR" in kinds, is_count))
    return whole, split(*coded(rows["ending"])), columns


def _has_no_gap(numbers: NDArray[np.float64]) -> bool:
    return bool(np.isfinite(numbers).all() and (numbers % 1 == 0).all() and np.ptp(numbers) < len(numbers))


def _comparable(value: str, kinds: set[str]) -> str:
    """SQL for a number that is the same for the same value, whatever type each run gave the column."""
    if kinds == {"BIGINT"}:
        return value
    if kinds <= {"BIGINT", "DOUBLE"}:  # at 32 bits, floats that differ only by rounding are equal
        number = f"{value}::DOUBLE"
        return f"CASE WHEN {number} = round({number}) THEN {number} ELSE round({number}, 12)::FLOAT END + 0"
    text = f"{value}::VARCHAR"
    is_list = " OR ".join(
        f"starts_with({text}, {literal(start)})" for start in ("[]", '["', "['")
    )  # tags overlap
    short = f"lower(trim({text}))"
    return f"CASE WHEN {is_list} THEN NULL WHEN strlen({text}) > 64 THEN hash({text}) ELSE hash({short}) END"
