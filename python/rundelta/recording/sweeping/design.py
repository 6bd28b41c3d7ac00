"""A sweep's design: its conditions, the episodes still to run, and what it will be able to see."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from itertools import islice, product
from math import isnan, prod
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.base.canonical import digest
from rundelta.base.errors import InputError, listing
from rundelta.base.text import counted
from rundelta.readers.files.records import plain
from rundelta.recording.sweeping.episode import Task
from rundelta.store.manifest import AxisType
from rundelta.store.schema import config_hash, config_json

Grid = Mapping[str, Any] | Iterable[Mapping[str, Any]] | pl.DataFrame

MOST_CONDITIONS, MOST_EPISODES = 1_000_000, 1_000_000_000

_Q, _POWER, _LEVELS = 0.05, 0.8, 3
_BLOCK = 65_536


def positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} cannot be {value!r}: give a whole number from 1 up")
    return int(value)


def seed_for(salt: str, condition_hash: str, replicate: int) -> int:
    """The format's derived seed: equal in two runs that share a salt."""
    return int.from_bytes(sha256(f"{salt}:{condition_hash}:{replicate}".encode()).digest()[:4])


class Condition(NamedTuple):
    hash: str
    config: str

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """By the format's rule, which the seeds derive from; but an integer past 2^53 is text."""
        simple = {axis: plain(value) for axis, value in values.items()}
        huge = {
            axis: str(value) for axis, value in simple.items() if type(value) is int and abs(value) > 2**53
        }
        config = config_json(simple | huge)
        return cls(config_hash(config), config)


@dataclass(frozen=True)
class Design:
    conditions: list[Condition]
    values: list[dict[str, Any]]  # each condition as the function gets it
    duplicates: int
    replicates: int

    @classmethod
    def of(cls, grid: Grid, replicates: int) -> Self:
        points, replicates, distinct = _points(grid), positive("replicates", replicates), {}
        if len(points) * replicates > MOST_EPISODES:
            raise InputError(f"the sweep has over {MOST_EPISODES:,} episodes: use fewer replicates")
        for point in points:
            if point.keys() != points[0].keys():
                raise InputError(
                    f"the condition {point!r} differs in its axes: give each {listing(points[0])}"
                )
            distinct.setdefault(Condition.of(point), point)
        return cls(list(distinct), list(distinct.values()), len(points) - len(distinct), replicates)

    @property
    def axes(self) -> list[str]:
        return list(self.values[0])

    @property
    def axis_types(self) -> dict[str, AxisType]:
        """An axis is continuous when every condition gives it a number."""
        configs = (json.loads(condition.config) for condition in self.conditions)
        other = {axis for config in configs for axis, value in config.items() if type(value) is not float}
        return {axis: "categorical" if axis in other else "continuous" for axis in self.axes}

    @property
    def total(self) -> int:
        return len(self.conditions) * self.replicates

    @property
    def fingerprint(self) -> str:
        """The same for the same conditions in any order."""
        hashes = "".join(sorted(condition.hash for condition in self.conditions))
        return f"{counted(len(self.conditions), 'condition')}, digest {digest(hashes)[:16]}"

    def tasks(self, salt: str, stored: pl.DataFrame) -> Iterator[Task]:
        """What `stored` lacks, a replicate at a time, so that a sweep stopped early is still balanced."""
        width, hashes = len(self.conditions), [condition.hash for condition in self.conditions]
        places = pl.DataFrame({"config_hash": hashes}).with_row_index("place")
        found = stored.join(places, on="config_hash").explode("replicates")
        present = np.zeros(self.total, bool)  # pages that are never written take no memory
        present[(found["replicates"] * width + found["place"]).to_numpy()] = True
        for start in range(0, self.total, _BLOCK):
            for position in (np.flatnonzero(~present[start : start + _BLOCK]) + start).tolist():
                replicate, place = divmod(position, width)
                yield position, self.values[place], seed_for(salt, hashes[place], replicate)

    def limits(self, events: int, paired: bool) -> dict[str, float | None]:
        """The least change from a 50% rate, in one condition and over all, that a comparison would detect.

        The overall figure pools the conditions, so it only approximates the stratified test's limit.
        """
        width = len(self.conditions)
        sizes = np.array([self.replicates, self.total])
        alpha = _Q / events / np.array([width, _LEVELS if width > 1 else 1])
        rise, _ = (
            stats.mcnemar_mde(sizes // 2, sizes, alpha, _POWER)
            if paired
            else stats.fisher_mde(sizes // 2, sizes, sizes, alpha, _POWER)
        )
        found = [None if isnan(limit) else round(limit, 4) for limit in rise.tolist()]
        return dict(zip(("condition", "overall"), found, strict=True))

    def describe(self, limits: Mapping[str, float | None]) -> str:
        shape = f"{counted(len(self.conditions), 'condition')} × {counted(self.replicates, 'replicate')}"
        size = f"{shape} = {counted(self.total, 'episode')}."
        if limits["overall"] is None:
            return f"{size} That is too few for a comparison to detect a change: add replicates."
        overall = f"about {100 * limits['overall']:.2g} points overall"
        if len(self.conditions) == 1:
            reach = overall
        elif limits["condition"] is None:
            reach = f"{overall}, but none in a single condition"
        else:
            reach = f"{overall}, or {100 * limits['condition']:.2g} in a single condition"
        return f"{size} From a 50% rate, a comparison will detect a change of {reach} ({_POWER:.0%} power)."


def _points(grid: Any) -> list[dict[str, Any]]:
    if hasattr(grid, "__arrow_c_stream__"):
        grid = pl.DataFrame(grid).iter_rows(named=True)
    elif isinstance(grid, Mapping):
        grid = _crossed(grid)
    points = list(islice(grid, MOST_CONDITIONS + 1)) if isinstance(grid, Iterable) else [grid]
    if not points or not all(isinstance(point, Mapping) for point in points):
        raise InputError(
            "the grid has no conditions: give {axis: [values]}, a list of conditions, or a frame"
        )
    _require_few(len(points))
    return [{axis: _unboxed(value) for axis, value in point.items()} for point in points]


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
