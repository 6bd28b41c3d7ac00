"""Batches of rows as the episodes of one run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow as pa
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from rundelta.base.array_types import Bools, Ints
from rundelta.base.column_names import REPEATED_KEY, listed, salt
from rundelta.base.errors import InputError
from rundelta.base.text import counted
from rundelta.readers import pairing
from rundelta.readers.cells import Batch, Coded, arrow_dictionary, blank, padded, text
from rundelta.readers.columns import Columns
from rundelta.readers.conditions import Conditions
from rundelta.readers.files.input import Input
from rundelta.readers.files.table import BATCH_ROWS
from rundelta.readers.labels import Labels
from rundelta.readers.tables.outcomes import DONE, PASS, Outcomes
from rundelta.readers.tables.times import Times
from rundelta.store.engine import connect, query, refusals
from rundelta.store.manifest import Manifest
from rundelta.store.schema import condition_label

MOST_COUNT = 100_000_000  # episodes in one row of counts


@dataclass
class Vocabulary:
    """What runs must spell alike to be compared, and what a first reading found out too late."""

    labels: Labels = field(default_factory=Labels)
    ids: dict[str, set[str]] = field(default_factory=dict)  # by axis
    longest: dict[tuple[int, str], float] = field(default_factory=dict)  # by input and run

    def take_in(self, other: Self) -> None:
        """Where the two spell a label differently, the other's spelling wins."""
        self.labels.spellings |= other.labels.spellings
        self.longest |= other.longest
        for axis, ids in other.ids.items():
            self.ids.setdefault(axis, set()).update(ids)


@dataclass(frozen=True)
class Episodes:
    """A batch of episodes. Conditions and outcomes are numbers, which the run's builder can spell."""

    batch: Batch
    condition: Ints
    outcome: NDArray[np.int16]  # -1 for an errored episode
    replicate_index: Ints
    times: pl.DataFrame | None  # t, horizon and untimed
    hashed_keys: bool
    weight: Ints | None = None  # how many episodes each row stands for, where that is not one

    def outcomes(self, labels: list[str]) -> pa.Array:
        numbers = pl.Series(self.outcome)
        return arrow_dictionary(pl.select(pl.when(numbers >= 0).then(numbers)).to_series(), labels)

    def case_ids(self) -> pa.Array | None:
        return text(self.batch["case_id"]).to_arrow() if "case_id" in self.batch.frame else None


class RunBuilder:
    """Turns batches into episodes, and remembers what the manifest must say of them."""

    def __init__(self, name: str, source: Input, vocabulary: Vocabulary) -> None:
        self.name, self.source, self.vocabulary = name, source, vocabulary
        self.expands_counts = self.checks_keys = True  # its sink may say otherwise
        self.has_outcomes = source.columns.needs_outcome
        self.columns = source.columns if self.has_outcomes else replace(source.columns, outcome="outcome")
        self.conditions = Conditions(listed(self.columns.axes), vocabulary.ids)
        self.padded: dict[str, set[str]] = {}  # of the kept columns, which may yet become axes
        self.replicates = pairing.Replicates()
        self.outcomes = Outcomes(self.columns, vocabulary.labels)
        longest = vocabulary.longest.get((id(source), name), 0.0)
        self.times = Times(self.columns.time, self.columns.horizon, longest)

    def episodes(self, batch: Batch) -> Iterator[Episodes]:
        if not (self.columns.error or self.outcomes.inferred or self.source.harness):
            self.outcomes.find_errors(batch, take=not self.has_outcomes)
        if not self.has_outcomes:
            batch = batch.with_column("outcome", pl.repeat(DONE, len(batch), eager=True))
        if name := self.columns.cluster:
            batch.forbid(blank(batch[name]), name, "so the episode is in no cluster: fill it in")
        for name in filter(self.columns.keeps, batch.frame.columns):
            if found := padded(batch[name]):
                self.padded.setdefault(name, set()).update(found)
        condition = self.conditions.number(batch.frame)
        for rows, own, outcomes, weight in self._by_outcome(batch, condition):
            outcome = self.outcomes.number(outcomes, weight)
            index, hashed = self._index(rows, own)
            times = self.times.read(rows, outcome >= 0, weight)
            for name in self.columns.measured:
                rows = _with_numbers(rows, name, outcome < 0)
            yield Episodes(rows, own, outcome, index, times, hashed, weight)

    def _by_outcome(self, batch: Batch, condition: Ints) -> Iterator[tuple[Batch, Ints, Coded, Ints | None]]:
        """Rows that have one outcome each, with their conditions, outcomes and weights."""
        columns = self.columns
        if columns.count is None:
            yield batch, condition, self.outcomes.read(batch), None
            return
        count = _whole_numbers(batch, columns.count)
        passed = _passed(batch, columns, count) if columns.passes else count
        weight = np.column_stack([passed, count - passed]).ravel()  # a row's passes, then its failures
        if not len(filled := np.flatnonzero(weight)):
            return
        for places, weights in _expanded(weight) if self.expands_counts else [(filled, weight[filled])]:
            row, failed = places // 2, places % 2 == 1
            rows = batch.take(row)
            outcomes = self.outcomes.verdicts(rows, failed) if columns.passes else self.outcomes.read(rows)
            yield rows, condition[row], outcomes, weights

    def _index(self, batch: Batch, condition: Ints) -> tuple[Ints, bool]:
        name = self.columns.key
        if name is None:
            return self.replicates.count(condition, len(self.conditions)), False
        keys, hashed = pairing.pair_keys(batch, name)
        if not self.checks_keys:
            return keys, hashed
        if (place := pairing.first_repeat(condition, keys)) is not None:
            self.conditions.find_ids()
            if not self.conditions.misread:
                where = condition_label(self.conditions.table["config"][int(condition[place])])
                batch.refuse(place, name, f"for the second time in {where}: {REPEATED_KEY}")
        self.replicates.note(condition, len(self.conditions), keys)
        return keys, hashed

    def require_unique_keys(self, episodes: Callable[[DuckDBPyConnection], str]) -> None:
        """Search the whole run, given as SQL, if its batches may have had a key in common."""
        if not self.replicates.may_repeat:
            return
        with connect() as connection, refusals():
            connection.execute("SET memory_limit = '400MB'")
            repeats = connection.sql(query("readers/repeated_key", episodes=episodes(connection))).fetchall()
        for config_hash, key in repeats:
            where = condition_label(self.conditions.table.filter(config_hash=config_hash)["config"][0])
            raise InputError(
                f"{self.source.origin} has the {self.columns.pair_by!r} key {key} twice in {where}: {REPEATED_KEY}"
            )

    def settle(self) -> None:
        """Share what only the whole run shows."""
        self.conditions.find_ids()
        self.vocabulary.longest[id(self.source), self.name] = self.times.longest

    @property
    def misread(self) -> bool:
        """Whether early rows were read in a way that later ones, of any run, overturned."""
        return self.conditions.misread or self.outcomes.misread or self.times.misread

    def manifest(self, threshold: float | None = None) -> Manifest:
        columns, spell = self.columns, self.vocabulary.labels.spell
        successes, failures = (
            sorted(set(map(spell, listed(x)))) for x in (columns.success, columns.failures)
        )
        if (columns.passes or columns.mark is not None) and not (successes or failures):
            successes = [spell(PASS)]
        own: dict[str, Any] = {
            "has_times": columns.time is not None,
            "has_horizon": columns.horizon is not None,
            "has_outcomes": self.has_outcomes,
            "outcome": columns.outcome_column if self.has_outcomes else None,
            "measures": listed(columns.measures),
            "pair_by": columns.key,
            "pooled": columns.axes == (),
            "unpaired": columns.pair_by is False,
            "cluster": columns.cluster,
            "censored": None if columns.censored is None else spell(columns.censored),
            "untimed": self.times.untimed,
            "labels": sorted(self.outcomes.counts),
            "ids": {
                name: sorted(ids)
                for name, axis in self.conditions.axes.items()
                if (ids := axis.ids & axis.spelled.keys())
            },
            "spellings": {
                name: odd for name, axis in self.conditions.axes.items() if (odd := axis.possible_ids)
            }
            | {name: sorted(found) for name, found in self.padded.items()},
        }
        if columns.mark is not None:
            own["scores"] = f"{columns.outcome_column}:{'higher' if columns.pass_below is None else 'lower'}"
        elif self.source.scores:
            own["scores"] = self.source.scores
        if self.source.stopping:
            own["stopping"] = self.source.stopping
        return Manifest.new(
            name=self.name or None,
            target_id=self.source.harness or "table",
            t_unit=columns.time_unit or columns.time or "episode",
            axis_types=self.conditions.axis_types,
            backend=f"import:{self.source.harness}" if self.source.harness else "import",
            status="complete",
            declared={"successes": successes, "failures": failures} if successes or failures else None,
            environment={"rundelta": own, "max_mde_accepted": threshold},
            **({"run_salt": salt(columns.key)} if columns.key else {}),
        )

    @property
    def notes(self) -> list[str]:
        """What a user should know of how the table was read."""
        notes = self.outcomes.notes
        for label in map(self.vocabulary.labels.spell, listed(self.columns.success)):
            if label not in self.outcomes.counts and not self.source.harness:
                notes.append(f"No episode has the outcome {label!r}.")
        for name, axis in self.conditions.axes.items():
            notes += axis.notes(name)
        if untimed := self.times.untimed:
            notes.append(f"Counted {counted(untimed, 'episode')} with an outcome and no time at the horizon.")
        return [
            *self.source.notes,
            *(note for table in self.source.tables for note in table.notes.values()),
            *notes,
        ]


def _expanded(weight: Ints) -> Iterator[tuple[Ints, None]]:
    """Each place as many times as its weight, a batch at a time."""
    ends = weight.cumsum()
    for start in range(0, ends[-1], BATCH_ROWS):
        yield ends.searchsorted(np.arange(start, min(start + BATCH_ROWS, ends[-1])), side="right"), None


def _with_numbers(batch: Batch, name: str, errored: Bools) -> Batch:
    """A measure's column as numbers. An errored episode may have anything there."""
    if batch[name].dtype.is_numeric() or batch[name].dtype == pl.Boolean:
        return batch
    return batch.with_column(name, pl.Series(batch.without(name, errored).numbers(name), nan_to_null=True))


def _passed(batch: Batch, columns: Columns, count: Ints) -> Ints:
    """How many of each row's episodes passed."""
    name = columns.outcome_column
    if columns.passed:
        passed = _whole_numbers(batch, name)
        batch.forbid(passed > count, name, f"which is more than {columns.count!r}: correct it")
        return passed
    cells = text(batch[name])
    in_percent = cells.str.ends_with("%").fill_null(False).to_numpy() | bool(columns.pass_percent)
    share = batch.with_column(name, cells.str.strip_suffix("%")).numbers(name) / np.where(in_percent, 100, 1)
    share = np.where(count == 0, 0, share)
    scale = (
        "from 0 to 100"
        if columns.pass_percent
        else "from 0 to 1, or name a column of percentages with --pass-percent"
    )
    batch.forbid(~((share >= 0) & (share <= 1)), name, f"which is no share: give a number {scale}")
    passed = np.rint(share * count)
    off = np.abs(passed - share * count) > 0.00501 * count  # more than rounding to a whole percent explains
    batch.forbid(off, name, f"which no whole number out of {columns.count!r} gives: check both columns")
    return passed.astype(np.int64)


def _whole_numbers(batch: Batch, name: str) -> Ints:
    numbers = batch.numbers(name)
    whole = (numbers >= 0) & (numbers <= MOST_COUNT) & (numbers == np.floor(numbers))
    batch.forbid(~whole, name, f"which is no count: give a whole number from 0 to {MOST_COUNT:,}")
    return numbers.astype(np.int64)
