"""The values of the measured columns, in an order that no thread count or part order changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.base.column_names import name_key
from rundelta.base.errors import InputError, listing
from rundelta.base.threads import side_by_side
from rundelta.store.engine import cursor, query
from rundelta.store.run import Source
from rundelta.summaries.clusters import Totals, numbered
from rundelta.summaries.counts import Arm, Bools, Counts, Floats, Ints
from rundelta.summaries.events import Event
from rundelta.summaries.pairs import Masks
from rundelta.summaries.study import Study

NUMERIC = ("BIGINT", "DOUBLE", "BOOLEAN")


class Values(NamedTuple):
    """One run's values, condition after condition."""

    values: Floats
    sizes: Ints


@dataclass(frozen=True)
class Numbers:
    """One column of both runs, with a slot for each condition and key. A slot without a value is NaN."""

    condition: Ints  # among all the conditions of the grid, in order
    key: Ints
    a: Floats
    b: Floats
    ended: tuple[Ints, Ints]  # per condition, the episodes that should have had a value
    cluster: tuple[Ints, Ints] | None
    paired: bool

    @cached_property
    def present(self) -> tuple[Bools, Bools]:
        return np.isfinite(self.a), np.isfinite(self.b)

    @cached_property
    def covered(self) -> Bools:
        """The conditions that have values on both sides."""
        a, b = self.present
        return self._sizes(a & b) > 0 if self.paired else (self._sizes(a) > 0) & (self._sizes(b) > 0)

    @cached_property
    def used(self) -> tuple[Bools, Bools]:
        """The slots that the tests use."""
        a, b = self.present
        if self.paired:
            return (both := a & b), both
        return (a, b) if self.covered.all() else (a & (covered := self.covered[self.condition]), b & covered)

    @cached_property
    def arms(self) -> tuple[Values, Values]:
        """Over the covered conditions."""
        a, b = (
            Values(x[used], self._sizes(used)[self.covered])
            for x, used in zip((self.a, self.b), self.used, strict=True)
        )
        return a, b

    @property
    def blanks(self) -> tuple[int, int, int, int]:
        """The episodes without a finite value and all that ended, before and then after."""
        (a, b), (ended_a, ended_b) = map(np.count_nonzero, self.present), (int(n.sum()) for n in self.ended)
        return ended_a - int(a), ended_a, ended_b - int(b), ended_b

    @cached_property
    def is_yes_or_no(self) -> bool:
        return not any(
            (x[present] * (x[present] - 1)).any()
            for x, present in zip((self.a, self.b), self.present, strict=True)
        )

    def counts(self, conditions: pl.DataFrame, event: Event) -> Counts:
        """For a column of 0 and 1."""
        a, b = (
            Arm(ended, ended - self._sizes(present), self._sizes(present), self._sizes(x == 1)[None])
            for x, present, ended in zip((self.a, self.b), self.present, self.ended, strict=True)
        )
        return Counts(
            conditions, (event,), a, b, self.masks(self.a == 1, self.b == 1).pairs() if self.paired else None
        )

    def masks(self, a: Bools, b: Bools) -> Masks:
        both = self.used[0]
        return Masks.of(len(self.covered), self.condition[both], self.key[both], a[both], b[both])

    def totals(self, a: Floats, b: Floats, covered: Bools | None = None) -> Totals | None:
        """These values of the used slots, by cluster, with conditions numbered among the `covered`."""
        if self.cluster is None:
            return None
        cluster, condition = (
            np.concatenate([side[used] for side, used in zip(both, self.used, strict=True)])
            for both in (self.cluster, [self.condition] * 2)
        )
        values = np.concatenate([a, b])[None]
        values = values - values.mean()  # so that squares keep their digits
        after = np.arange(len(cluster)) >= len(a)
        return Totals(
            cluster,
            after,
            ((self.covered if covered is None else covered).cumsum() - 1)[condition],
            np.ones(len(after)),
            values,
            values**2,
        )

    def _sizes(self, slots: Bools) -> Ints:
        return np.bincount(self.condition[slots], minlength=len(self.ended[0]))


def numbers_of(study: Study, columns: Sequence[str], paired: bool) -> dict[str, Numbers]:
    """One scan of each run."""
    a, b = side_by_side(*(partial(_read, study, run, columns) for run in study.runs))
    size = study.counts.conditions.height
    condition, key, slots = _slots(
        size, *(np.concatenate([a[name], b[name]]) for name in ("condition", "key"))
    )
    places = np.split(slots, [a.height])

    def laid_out(values: np.ndarray, place: Ints, blank: float) -> np.ndarray:
        whole = np.full(len(condition), blank, values.dtype)
        whole[place] = values
        return whole

    cluster = None
    if study.cluster:
        codes = np.split(numbered(pl.concat([a["cluster"], b["cluster"]])), [a.height])
        cluster = laid_out(codes[0], places[0], 0), laid_out(codes[1], places[1], 0)
    ended = np.bincount(a["condition"], minlength=size), np.bincount(b["condition"], minlength=size)
    found = {}
    for at, name in enumerate(columns):
        before, after = (
            laid_out(side[f"kept_{at}"].to_numpy(), place, np.nan)
            for side, place in zip((a, b), places, strict=True)
        )
        found[name] = Numbers(condition, key, before, after, ended, cluster, paired)
        if not found[name].covered.any():
            raise InputError(
                f"no condition has a value of {name!r} in both runs: fill it in, or leave out the measure"
            )
    return found


def _read(study: Study, run: Source, columns: Sequence[str]) -> pl.DataFrame:
    kept = [_column(run, name) for name in columns]
    selected = [f"kept_{at}::DOUBLE AS kept_{at}" for at in range(len(kept))]
    if study.cluster:
        selected.append(f"kept_{len(kept)}::VARCHAR AS cluster")
        kept.append(study.cluster)
    with cursor() as connection:
        connection.register("wanted", study.counts.conditions[["config_hash"]].with_row_index("condition"))
        text = query(
            "summaries/numbers", columns=", ".join(selected), episodes=run.relation(connection, kept)
        )
        return connection.sql(text).pl()


def _column(run: Source, name: str) -> str:
    """The run's own spelling of a measure's column."""
    alike = [name] if name in run.kept else [own for own in run.kept if name_key(own) == name_key(name)]
    if len(alike) != 1:
        numeric = listing((own for own in run.kept if run.kept[own] in NUMERIC), 20)
        raise InputError(
            f"{run.name!r} has no column {name!r} to measure: its columns of numbers are {numeric}"
        )
    if run.kept[alike[0]] not in NUMERIC:
        raise InputError(
            f"{name!r} of {run.name!r} holds text, so it cannot be measured: name a column of numbers"
        )
    return alike[0]


def _slots(conditions: int, condition: np.ndarray, key: Ints) -> tuple[Ints, Ints, Ints]:
    """The condition and the key of each slot, in order, and each episode's slot. Small keys need no sorting."""

    def are_dense() -> bool:
        return key.min(initial=0) >= 0 and conditions * (int(key.max(initial=0)) + 1) <= 2 * len(key)

    if not are_dense():
        key = numbered(pl.Series(key))
    width = int(key.max(initial=0)) + 1
    slot = condition.astype(np.int64) * width + key
    if are_dense():
        return np.repeat(np.arange(conditions), width), np.tile(np.arange(width), conditions), slot
    taken, slot = np.unique(slot, return_inverse=True)
    return taken // width, taken % width, slot
