"""The values of the measured columns, in an order that no thread count or part order changes."""

from collections.abc import Generator, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.base.column_names import called, name_key
from rundelta.base.errors import InputError, listing
from rundelta.base.threads import side_by_side
from rundelta.stats.arrays.distinct import distinct
from rundelta.stats.arrays.ragged import entries
from rundelta.store.engine import cursor, query, register
from rundelta.store.kept import numbers_in_meta
from rundelta.store.run import Run, Source
from rundelta.summaries.clusters import Totals, numbered
from rundelta.summaries.counts import Arm, Counts
from rundelta.summaries.events import Event
from rundelta.summaries.pairs import Masks
from rundelta.summaries.study import Study

NUMERIC = ("BIGINT", "DOUBLE", "BOOLEAN")
LARGEST = 1e50  # the statistics take fourth powers
_BATCH = 2**16  # episodes


class Values(NamedTuple):
    """One run's values, condition after condition."""

    values: Floats
    sizes: Ints


class Slots(NamedTuple):
    """A place for each condition of the grid and key, in that order, which is the same in both runs."""

    sizes: Ints  # per condition
    key: Ints | None = None  # None where the keys count each condition's slots from 0
    cluster: Sequence[Ints] | None = None  # before and after

    def total(self, marked: Bools) -> Ints:
        """Per condition."""
        found, some = np.zeros(len(self.sizes), np.int64), self.sizes > 0
        starts = (self.sizes.cumsum() - self.sizes)[some]
        found[some] = np.add.reduceat(marked.view(np.uint8), starts, dtype=np.uint32)
        return found


class Numbers:
    """One column of both runs, from its value in each slot. `ended` counts those that should have one.

    It takes over the memory of `a` and `b`.
    """

    def __init__(self, slots: Slots, a: Floats, b: Floats, ended: tuple[Ints, Ints], paired: bool) -> None:
        self.slots, self.ended, self.paired = slots, ended, paired
        has_a, has_b = np.isfinite(a), np.isfinite(b)
        self.valued = sizes = slots.total(has_a), slots.total(has_b)  # per condition
        used = (has_a & has_b,) * 2 if paired else (has_a, has_b)
        sizes = (slots.total(used[0]),) * 2 if paired else sizes
        self.covered: Bools = (sizes[0] > 0) & (sizes[1] > 0)
        self.unused = a[:0]  # the before run's values in the conditions that are not covered
        if not self.covered.all():
            covered = np.repeat(self.covered, slots.sizes)
            self.unused, used = a[has_a & ~covered], (used[0] & covered, used[1] & covered)
        self._used = used
        blocks = (x[start : start + _BATCH] for x in (a, b) for start in range(0, len(a), _BATCH))
        yes_or_no = all(((x == 0) | (x == 1) | ~np.isfinite(x)).all() for x in blocks)
        self._ones = (a == 1, b == 1) if yes_or_no else None
        self.arms = (
            Values(_compact(a, used[0]), sizes[0][self.covered]),
            Values(_compact(b, used[1]), sizes[1][self.covered]),
        )

    @property
    def is_yes_or_no(self) -> bool:
        return self._ones is not None

    @property
    def blanks(self) -> tuple[int, int, int, int]:
        """The episodes without a finite value and all that ended, before and then after."""
        a, b, ended_a, ended_b = (int(n.sum()) for n in (*self.valued, *self.ended))
        return ended_a - a, ended_a, ended_b - b, ended_b

    @property
    def blanks_p(self) -> float:
        """The p of a rise in them: in all, or in one condition after Bonferroni's correction, whichever is less."""
        (n_a, n_b), both = self.ended, (self.ended[0] > 0) & (self.ended[1] > 0)
        each = np.array([n_a - self.valued[0], n_a, n_b - self.valued[1], n_b])[:, both]
        tables = np.column_stack([self.blanks, each])
        rose = np.flatnonzero(tables[2] * tables[1] > tables[0] * tables[3])
        return float((stats.fisher(*tables[:, rose]) * np.where(rose > 0, both.sum(), 1)).min(initial=1))

    @cached_property
    def keys(self) -> Ints:
        """Of the pairs."""
        sizes, key, _ = self.slots
        return (entries(np.zeros_like(sizes), sizes) if key is None else key)[self._used[0]]

    def counts(self, conditions: pl.DataFrame, event: Event) -> Counts:
        """For a column of 0 and 1."""
        assert self._ones is not None
        a, b = (
            Arm(ended, ended - valued, valued, self.slots.total(ones)[None])
            for ones, valued, ended in zip(self._ones, self.valued, self.ended, strict=True)
        )
        if not self.paired:
            return Counts(conditions, (event,), a, b, None)
        condition = np.repeat(np.flatnonzero(self.covered), self.arms[0].sizes)
        masks = Masks.of(len(self.covered), condition, self.keys, *(arm.values == 1 for arm in self.arms))
        return Counts(conditions, (event,), a, b, masks.pairs())

    def totals(self, a: Floats, b: Floats, covered: Bools | None = None) -> Totals | None:
        """These values in place of the arms', by cluster, with conditions numbered among the `covered`."""
        if self.slots.cluster is None:
            return None
        cluster = [side[used] for side, used in zip(self.slots.cluster, self._used, strict=True)]
        number = ((self.covered if covered is None else covered).cumsum() - 1)[self.covered]
        condition = np.concatenate([np.repeat(number, arm.sizes) for arm in self.arms])
        values = np.concatenate([a, b])[None]
        values = values - values.mean()  # so that squares keep their digits
        after = np.arange(len(condition)) >= len(a)
        return Totals(np.concatenate(cluster), after, condition, np.ones(len(after)), values, values**2)


def _compact(values: Floats, kept: Bools) -> Floats:
    """`values[kept]`, in place."""
    size = 0
    for start in range(0, len(values), _BATCH):
        block = values[start : start + _BATCH][kept[start : start + _BATCH]]
        values[size : size + len(block)] = block
        size += len(block)
    return values[:size]


def numbers_of(study: Study, columns: Sequence[str], paired: bool) -> dict[str, Numbers]:
    for name in columns:
        if name_key(name) in (name_key(used) for used in (*study.axis_types, study.pair_by) if used):
            raise InputError(
                f"{name!r} says which episodes belong together, so it cannot change: measure another column"
            )
    if not study.counts.comparable.any():
        raise InputError(
            f"no condition has an episode without an error in both runs, so {listing(columns)} cannot be "
            "compared: fix the errors, and rerun those episodes"
        )
    slots, a, b = _in_a_grid(study, columns) or _by_sorting(study, columns)
    found, ended = {}, (study.counts.a.n, study.counts.b.n)
    for name, before, after in zip(columns, a, b, strict=True):
        found[name] = numbers = Numbers(slots, before, after, ended, paired)
        if not numbers.covered.any():
            raise InputError(
                f"no condition has a value of {name!r} in both runs: fill it in, or leave out the measure"
            )
        if 0 < (size := max(max(x.max(), -x.min()) for x, _ in numbers.arms)) < 1 / LARGEST or size > LARGEST:
            raise InputError(
                f"{name!r} has values of the size {size:.3g}, too extreme to compute with: "
                "measure their logarithm, or leave blank any that stand for no value"
            )
    return found


LaidOut = tuple[Slots, list[Floats], list[Floats]]  # before and after, each column with NaN in empty slots


def _in_a_grid(study: Study, columns: Sequence[str]) -> LaidOut | None:
    """Where keys count the episodes, as they mostly do, each value goes straight to its slot."""
    rows = np.maximum(study.counts.a.rows, study.counts.b.rows)
    width = int(rows.max()) + 1
    if study.cluster or len(rows) * width > 3 * rows.sum():
        return None

    def laid_out(run: Source) -> list[Floats] | None:
        found = [np.full(len(rows) * width, np.nan) for _ in columns]
        with closing(read_batches(study, run, columns)) as batches:
            for batch in batches:
                condition, key, *values = (column.to_numpy() for column in batch)
                if key.min() < 0 or key.max() >= width:
                    return None
                slot = condition * width + key
                for whole, part in zip(found, values, strict=True):
                    whole[slot] = part
        return found

    a, b = side_by_side(*(partial(laid_out, run) for run in study.runs))
    return None if a is None or b is None else (Slots(np.full(len(rows), width)), a, b)


def _by_sorting(study: Study, columns: Sequence[str]) -> LaidOut:
    def whole(run: Source) -> pl.DataFrame:
        return pl.concat(read_batches(study, run, columns))

    a, b = side_by_side(*(partial(whole, run) for run in study.runs))
    both = pl.concat([a, b])
    (condition, key), slot = distinct(both["condition"].to_numpy(), numbered(both["key"]))

    def laid_out(values: np.ndarray, blank: float) -> np.ndarray:
        sides = np.full((2, len(key)), blank, values.dtype)
        sides[0, slot[: a.height]], sides[1, slot[a.height :]] = np.split(values, [a.height])
        return sides

    cluster = list(laid_out(numbered(both["cluster"]), 0)) if study.cluster else None
    found = [laid_out(both[f"kept_{at}"].to_numpy(), np.nan) for at in range(len(columns))]
    slots = Slots(np.bincount(condition, minlength=study.counts.conditions.height), key, cluster)
    return slots, [sides[0] for sides in found], [sides[1] for sides in found]


def read_batches(study: Study, run: Source, columns: Sequence[str]) -> Generator[pl.DataFrame]:
    """`condition`, `key`, `kept_0` and so on, and any `cluster`, of the episodes that did not error."""
    kept, found = _spelled(run, columns)
    both = "{1}::DOUBLE AS number_{0}, if(number_{0} IS NULL, trim({2}::VARCHAR), NULL) AS text_{0}"
    numbers = ", ".join(both.format(at, *one) for at, one in enumerate(found))
    spelled = [at for at, (_, text) in enumerate(found) if text != "NULL"]
    selected = [
        query("summaries/as_number", at=at) if at in spelled else f"number_{at} AS kept_{at}"
        for at in range(len(columns))
    ]
    if study.cluster:
        selected.append(f"kept_{len(kept)}::VARCHAR AS cluster")
        kept.append(study.cluster)
    texts, strays = {f"stray_{at}": at for at in spelled}, []
    with cursor() as connection:
        text = query(
            "summaries/numbers",
            columns=", ".join(selected),
            numbers=numbers,
            episodes=run.relation(connection, kept),
            conditions=register(connection, study.counts.conditions[["config_hash"]].with_row_index()),
        )
        for batch in map(pl.DataFrame, connection.sql(text).to_arrow_reader(_BATCH)):
            strays += [(at, stray) for name, at in texts.items() if (stray := batch[name].min())]
            yield batch.drop(texts)
    if strays:
        at, stray = min(strays)
        raise InputError(
            f"{columns[at]!r} of {run.name!r} holds text such as {stray!r:.40}, so it cannot be measured: "
            "name a column of numbers"
        )


def _spelled(run: Source, columns: Sequence[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """The kept columns to read, and SQL for each measure's plain numbers and for the text of its other values."""
    stated = run.manifest.own.kept or {}
    if isinstance(run, Run) and not any(stated[name].column for name in columns if name in stated):
        with cursor() as connection:
            if found := numbers_in_meta(run.relation(connection), columns):
                return [], found
    kept = [measured_column(run, name) for name in columns]
    return kept, [
        (f"kept_{at}", "NULL") if run.kept[name] in NUMERIC else ("NULL", f"kept_{at}")
        for at, name in enumerate(kept)
    ]


def measured_column(run: Source, name: str) -> str:
    """The run's own spelling of a measure's column."""
    alike = called(name, run.kept)
    if len(alike) != 1:
        numeric = listing((own for own in run.kept if run.kept[own] in NUMERIC), 20)
        way_out = f"its columns of numbers are {numeric}" if numeric else "it kept no column of numbers"
        raise InputError(f"{run.name!r} has no column {name!r} to measure: {way_out}")
    return alike[0]
