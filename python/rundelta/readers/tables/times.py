"""When a table's episodes ended, and how long they were allowed."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rundelta.base.array_types import Bools, Ints
from rundelta.readers.cells import Batch


@dataclass
class Times:
    """The format gives every outcome a time and a horizon, so the longest time stands in where needed."""

    column: str | None
    horizon: float | str | None
    longest: float = 0.0
    untimed: int = 0
    least_stand_in: float = math.inf

    def read(self, batch: Batch, ended: Bools, weight: Ints | None = None) -> pl.DataFrame | None:
        """`t`, `horizon` and `untimed` for each row, if the table has times."""
        name = self.column
        if name is None:
            return None
        t = np.where(ended, batch.numbers(name), np.nan)
        batch.forbid((t < 0) | np.isinf(t), name, "which is no time: give a finite number from 0 up")
        self.longest = float(np.fmax.reduce(t, initial=self.longest))
        horizon = np.where(ended, self._horizons(batch, ended), np.nan)
        batch.forbid(t > horizon, name, "which is past the horizon: raise --horizon, or leave it out")
        untimed = ended & np.isnan(t)
        self.untimed += int((untimed if weight is None else weight[untimed]).sum())
        if self.horizon is None and untimed.any():
            self.least_stand_in = min(self.least_stand_in, self.longest)
        columns = {"t": np.where(untimed, horizon, t), "horizon": horizon, "untimed": untimed}
        return pl.DataFrame(columns, nan_to_null=True)

    def _horizons(self, batch: Batch, ended: Bools) -> NDArray[np.float64] | float:
        if not isinstance(self.horizon, str):
            return float(self.horizon or self.longest or 1)
        horizon = batch.numbers(self.horizon)
        usable = np.isfinite(horizon) & (horizon > 0)
        batch.forbid(ended & ~usable, self.horizon, "which is no horizon: give a number above 0")
        return horizon

    @property
    def misread(self) -> bool:
        """Whether a missing time was filled in before the longest was known."""
        return self.least_stand_in < self.longest
