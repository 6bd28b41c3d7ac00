"""A sweep's design: its conditions, the episodes still to run, and what it will be able to see."""

import csv
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import count, islice, product
from math import gcd, isnan, prod
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.base.canonical import canonical_json, digest
from rundelta.base.errors import InputError, first_line, listing
from rundelta.base.secrets import scrubbed, without_secrets
from rundelta.base.text import counted
from rundelta.readers.files.records import plain
from rundelta.recording.declarations import positive
from rundelta.store.manifest import AxisType
from rundelta.store.schema import condition_label, config_hash, config_json

Grid = Mapping[str, Any] | Iterable[Mapping[str, Any]] | pl.DataFrame | pl.LazyFrame | str | os.PathLike[str]
Task = tuple[int, dict[str, Any], int]  # position in the plan, condition, seed

MOST_CONDITIONS, MOST_EPISODES = 1_000_000, 1_000_000_000

_Q, _POWER, _LEVELS = 0.05, 0.8, 3


def seed_for(salt: str, condition_hash: str, replicate: int) -> int:
    """The format's derived seed: equal in two runs that share a salt."""
    return int.from_bytes(sha256(f"{salt}:{condition_hash}:{replicate}".encode()).digest()[:4])


class Shard(NamedTuple):
    number: int  # from 1
    total: int

    @classmethod
    def of(cls, given: Any) -> Self:
        """From "2/8" or (2, 8)."""
        with suppress(TypeError, ValueError):
            parts = map(int, given.split("/")) if isinstance(given, str) else given
            number, total = (positive("shard", part) for part in parts)
            if number <= total:
                return cls(number, total)
        raise InputError(f"the shard is {given!r:.80}: give one such as 2/8, from 1/8 to 8/8")


class Condition(NamedTuple):
    hash: str
    config: str

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """By the format's rule, which the seeds derive from; but secrets and integers past 2^53 are text."""
        simple = without_secrets({axis: plain(value) for axis, value in values.items()})
        huge = {
            axis: str(value) for axis, value in simple.items() if type(value) is int and abs(value) > 2**53
        }
        try:
            config = config_json(simple | huge)
        except InputError as error:  # it quotes the objects that it refuses
            raise InputError(scrubbed(str(error))) from None
        return cls(config_hash(config), config)


@dataclass(frozen=True)
class Design:
    conditions: list[Condition]
    values: list[dict[str, Any]]  # each condition as the function gets it
    counts: list[int]  # and its replicates
    duplicates: int
    shard: Shard | None

    @classmethod
    def of(cls, points: list[dict[str, Any]], counts: list[int], shard: Shard | None) -> Self:
        if sum(counts) > MOST_EPISODES:
            raise InputError(f"the sweep has over {MOST_EPISODES:,} episodes: use fewer replicates")
        distinct: dict[Condition, tuple[dict[str, Any], int]] = {}
        for point, replicates in zip(points, counts, strict=True):
            if point.keys() != points[0].keys():
                raise InputError(
                    f"a condition differs in its axes ({listing(point)}): give each {listing(points[0])}"
                )
            if distinct.setdefault(condition := Condition.of(point), (point, replicates))[1] != replicates:
                raise InputError(
                    f"{condition_label(condition.config)} has two counts of replicates: keep one"
                )
        values, counts = [point for point, _ in distinct.values()], [count for _, count in distinct.values()]
        return cls(list(distinct), values, counts, len(points) - len(distinct), shard)

    @cached_property
    def replicates(self) -> int:
        """Of the condition that has most."""
        return max(self.counts)

    @cached_property
    def is_even(self) -> bool:
        return min(self.counts) == self.replicates

    @property
    def axes(self) -> list[str]:
        return list(self.values[0])

    @property
    def axis_types(self) -> dict[str, AxisType]:
        """An axis is continuous when every condition gives it a number."""
        configs = (json.loads(condition.config) for condition in self.conditions)
        other = {axis for config in configs for axis, value in config.items() if type(value) is not float}
        return {axis: "categorical" if axis in other else "continuous" for axis in self.axes}

    @cached_property
    def total(self) -> int:
        """The episodes of the whole sweep, over all shards."""
        return sum(self.counts)

    @cached_property
    def share(self) -> int:
        """The episodes of this shard."""
        shards = self.shard.total if self.shard else 1
        return sum(
            len(range(*ends, shards)) for ends in zip(self._first_replicates, self.counts, strict=True)
        )

    @cached_property
    def _first_replicates(self) -> list[int]:
        """Each condition's first in this shard. Episodes are dealt like cards, whatever the grid's order."""
        if not self.shard:
            return [0] * len(self.conditions)
        number, shards = self.shard
        rank = {condition: rank for rank, condition in enumerate(sorted(self.conditions))}
        # A step with no factor in common takes each condition round all the shards.
        step = next(step for step in count(len(rank)) if gcd(step, shards) == 1)
        inverse = pow(step, -1, shards)
        return [(number - 1 - rank[condition]) * inverse % shards for condition in self.conditions]

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same conditions in any order."""
        pairs = zip(self.conditions, self.counts, strict=True)
        keys = sorted(one.hash if self.is_even else f"{one.hash}*{replicates} " for one, replicates in pairs)
        return f"{counted(len(self.conditions), 'condition')}, digest {digest(''.join(keys))[:16]}"

    def holds(self, stored: pl.DataFrame) -> bool:
        """Whether every stored episode has its place."""
        counts = dict(zip((condition.hash for condition in self.conditions), self.counts, strict=True))
        highest = stored.select("config_hash", pl.col("replicates").list.max()).iter_rows()
        return all(replicate < counts.get(condition, 0) for condition, replicate in highest)

    def rounds(self, salt: str, stored: pl.DataFrame) -> Iterator[list[Task]]:
        """What `stored` lacks: replicate 0 of every condition, then 1. A sweep that stops early is balanced."""
        width, hashes = len(self.conditions), [condition.hash for condition in self.conditions]
        index = pl.DataFrame({"config_hash": hashes}).with_row_index("place")
        found = stored.join(index, on="config_hash").explode("replicates")
        present = np.sort((found["replicates"] * width + found["place"]).to_numpy())
        last = int(present.max(initial=-1))
        shards, first = self.shard.total if self.shard else 1, self._first_replicates
        places, ends = list(range(width)), set(self.counts)
        for replicate in range(self.replicates):
            if replicate in ends:
                places = [place for place in places if self.counts[place] > replicate]
            start, turn, done = replicate * width, replicate % shards, ()
            if start <= last:
                done = set(present[slice(*present.searchsorted([start, start + width]))].tolist())
            yield [
                (start + place, self.values[place], seed_for(salt, hashes[place], replicate))
                for place in places
                if first[place] == turn and start + place not in done
            ]

    def limits(self, events: int, paired: bool) -> dict[str, float | None]:
        """The least change from a 50% rate, in one condition and over all, that a comparison would detect.

        The overall figure pools the conditions, so it only approximates the stratified test's limit.
        """
        width = len(self.conditions)
        sizes = np.array([min(self.counts), self.total])
        alpha = _Q / events / np.array([width, _LEVELS if width > 1 else 1])
        rise, _ = (
            stats.mcnemar_mde(sizes // 2, sizes, alpha, _POWER)
            if paired
            else stats.fisher_mde(sizes // 2, sizes, sizes, alpha, _POWER)
        )
        found = [None if isnan(limit) else round(limit, 4) for limit in rise.tolist()]
        return dict(zip(("condition", "overall"), found, strict=True))

    @property
    def size(self) -> str:
        fewest = "" if self.is_even else f"{min(self.counts):,} to "
        shape = (
            f"{counted(len(self.conditions), 'condition')} × {fewest}{counted(self.replicates, 'replicate')}"
        )
        return f"{shape} = {counted(self.total, 'episode')}."

    def describe(self, limits: Mapping[str, float | None]) -> str:
        size = self.size
        if limits["overall"] is None:
            return f"{size} That is too few for a comparison to detect a change: add replicates."
        overall = f"about {100 * limits['overall']:.2g} points overall"
        if len(self.conditions) == 1 or not self.is_even:
            reach = overall
        elif limits["condition"] is None:
            reach = f"{overall}, but none in a single condition"
        else:
            reach = f"{overall}, or {100 * limits['condition']:.2g} in a single condition"
        return f"{size} From a 50% rate, a comparison will detect a change of {reach} ({_POWER:.0%} power)."


def read_grid(grid: Any) -> tuple[list[dict[str, Any]], list[Any]]:
    """The conditions, and each one's own count of replicates or None. Only a list of conditions has those."""
    is_crossed = isinstance(grid, Mapping)
    if isinstance(grid, str | os.PathLike):
        grid = _csv_rows(Path(grid))
    elif isinstance(grid, pl.LazyFrame):
        grid = grid.collect().iter_rows(named=True)
    elif hasattr(grid, "__arrow_c_stream__"):
        grid = pl.DataFrame(grid).iter_rows(named=True)
    elif is_crossed:
        grid = _crossed(grid)
    points = list(islice(grid, MOST_CONDITIONS + 1)) if isinstance(grid, Iterable) else [grid]
    if not points or not all(isinstance(point, Mapping) for point in points):
        raise InputError(
            "the grid has no conditions: give {axis: [values]}, a list of conditions, a frame or a CSV file"
        )
    _require_few(len(points))
    points = [{axis: _unboxed(value) for axis, value in point.items()} for point in points]
    counts = [None if is_crossed else point.pop("replicates", None) for point in points]
    # A column with blanks is one of floats in pandas.
    return points, [int(one) if type(one) is float and one.is_integer() else one for one in counts]


def _csv_rows(path: Path) -> list[dict[str, Any]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            names, *rows = islice(filter(None, csv.reader(file, strict=True)), MOST_CONDITIONS + 2)
        if len(set(names)) < len(names) or any(len(row) != len(names) for row in rows):
            raise ValueError("each row needs one cell under each of its different names")
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(
            f"cannot read the grid {path} ({first_line(error)}): give a CSV file with a row for each condition"
        ) from None
    columns = [typed([cell or None for cell in column]) for column in zip(*rows, strict=True)]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def typed(texts: Sequence[str | None]) -> list[Any]:
    """As JSON if all are JSON and stay apart, unlike `1.1` and `1.10`; otherwise all as text."""
    with suppress(ValueError, RecursionError):
        values = [text and json.loads(text.lower() if text in ("True", "False") else text) for text in texts]
        if len(set(map(canonical_json, values))) == len(set(texts)):
            return values
    return list(texts)


def _unboxed(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _crossed(grid: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    lists = [
        list(islice(values, MOST_CONDITIONS + 1))
        if isinstance(values, Iterable) and not isinstance(values, str | Mapping)
        else [values]
        for values in grid.values()
    ]
    _require_few(prod(map(len, lists)))
    return (dict(zip(grid, point, strict=True)) for point in product(*lists))


def _require_few(conditions: int) -> None:
    if conditions > MOST_CONDITIONS:
        raise InputError(f"the grid has over {MOST_CONDITIONS:,} conditions: split it into several sweeps")
