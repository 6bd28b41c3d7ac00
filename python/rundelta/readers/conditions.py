"""The conditions of one run, numbered as its rows are read."""

import numpy as np
import polars as pl

from rundelta.base.array_types import Ints
from rundelta.base.axis_values import Axis, config_texts
from rundelta.readers.cells import Coded
from rundelta.stats.arrays.distinct import distinct
from rundelta.store.hashes import hashed_conditions
from rundelta.store.manifest import AxisType


class Conditions:
    """The conditions of one run, numbered as they are met."""

    def __init__(self, axes: list[str], ids: dict[str, set[str]]) -> None:
        self.axes = {name: Axis(ids.setdefault(name, set())) for name in sorted(axes)}
        self.table = pl.DataFrame(schema={"config_hash": pl.String, "config": pl.String})
        self._values: dict[str, dict[str, int]] = {name: {} for name in self.axes}  # numbered, by their JSON
        self._known = np.zeros((len(self.axes), 0), np.int64)  # each condition's value on each axis

    def __len__(self) -> int:
        return self.table.height

    def number(self, frame: pl.DataFrame, *, whole: bool = False) -> Ints:
        """The number of each row's condition. A `whole` frame is the run's only one."""
        if not self.axes:
            if not len(self):
                self._add(pl.Series(["{}"]))
            return np.zeros(len(frame), np.int64)
        coded = [Coded.of(frame[name]) for name in self.axes]
        places, inverse = distinct(*(column.codes for column in coded))
        met = [
            self._number_values(name, column.values, whole)[place]
            for name, column, place in zip(self.axes, coded, places, strict=True)
        ]
        return self._number_points(np.array(met))[inverse]

    def _number_values(self, name: str, values: list[str | None], whole: bool) -> Ints:
        axis, numbers = self.axes[name], self._values[name]
        spelled = axis.spell_whole(values) if whole else axis.spell(values)
        return np.array([numbers.setdefault(value, len(numbers)) for value in spelled], np.int64)

    def _number_points(self, met: Ints) -> Ints:
        """Conditions that were met before keep their numbers, and only the others are spelled."""
        known = len(self)
        points, place = distinct(*np.hstack([self._known, met]))
        numbers = np.full(len(points[0]), -1)
        numbers[place[:known]] = np.arange(known)
        if len(new := np.flatnonzero(numbers < 0)):
            numbers[new] = known + np.arange(len(new))
            added = np.array(points)[:, new]
            self._known = np.hstack([self._known, added])
            self._add(self._configs(added))
        return numbers[place[known:]]

    def _configs(self, points: Ints) -> pl.Series:
        axes = zip(self._values.items(), points, strict=True)
        return config_texts(
            {name: pl.Series(list(values), dtype=pl.String).gather(point) for (name, values), point in axes}
        )

    def _add(self, configs: pl.Series) -> None:
        self.table = pl.concat([self.table, hashed_conditions(configs)], rechunk=True)

    def find_ids(self) -> None:
        for axis in self.axes.values():
            axis.find_ids()

    @property
    def misread(self) -> bool:
        """Whether a value was taken for a number before it turned out to be an id."""
        return any(axis.misread for axis in self.axes.values())

    @property
    def axis_types(self) -> dict[str, AxisType]:
        return {name: axis.kind for name, axis in self.axes.items()}
