"""A numeric column as an axis of ranges that hold about as many episodes each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl

from rundelta.base.column_names import listed
from rundelta.base.errors import InputError
from rundelta.store.run import Source
from rundelta.summaries.inference import names_things
from rundelta.summaries.regrouping import Combinations

Bins = str | Sequence[str] | Mapping[str, int | None] | None

MOST_BINS = 1_000
_USUAL = 8
_SAMPLED = 20  # values of an axis, beyond which they may have been drawn at random
_EPISODES_A_CELL = 25


def bin_counts(bins: Bins) -> dict[str, int | None]:
    """Each column, and how many ranges it gets if the user said."""
    counts: dict[str, Any] = dict(bins) if isinstance(bins, Mapping) else dict.fromkeys(listed(bins))
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and 2 <= int(count) <= MOST_BINS):
            raise InputError(
                f"cannot cut {name!r} into {count!r} ranges: give a whole number from 2 to {MOST_BINS:,}"
            )
    return counts


def usual_count(episodes: int, columns: int) -> int:
    """As many ranges for each of these columns as leave their cells enough episodes to test."""
    return int(np.clip((episodes / _EPISODES_A_CELL) ** (1 / columns), 2, _USUAL))


def sampled_axes(sources: Sequence[Source]) -> list[str]:
    """The numeric axes that keep most episodes of every run out of the conditions that the others have."""
    kinds = [source.manifest.axis_types for source in sources]
    axes = [name for name in kinds[0] if all(own.get(name) == "continuous" for own in kinds)]
    if not axes or len(sources) < 2:
        return []
    tables = [Combinations.of(source, axes) for source in sources]

    def are_shared(names: list[str]) -> bool:
        # At 32 bits, since numbers that differ only by rounding are matched later.
        points = [
            pl.DataFrame(table[name].round(12).cast(pl.Float32) for name in names).hash_rows()
            for table in tables
        ]
        shared = reduce(lambda a, b: a.filter(a.is_in(b.implode())), points).implode()
        episodes = (table.table["episodes"] for table in tables)
        return any(
            n.filter(own.is_in(shared)).sum() > int(n.sum()) / 2
            for n, own in zip(episodes, points, strict=True)
        )

    def is_drawn(name: str) -> bool:
        is_id = names_things(name) and (tables[0][name] % 1 == 0).all()
        return not is_id and all(table[name].n_unique() > _SAMPLED for table in tables)

    return [] if are_shared(axes) else list(filter(is_drawn, axes))


@dataclass(frozen=True)
class Ranges:
    """A range holds its lower edge, and not its upper one."""

    edges: list[float]

    @classmethod
    def cut(cls, values: pl.Series, episodes: pl.Series, count: int) -> Self:
        """At quantiles, each moved to the roundest number that changes a range by under a tenth."""
        table = pl.DataFrame({"x": values.cast(pl.Float64), "n": episodes}).filter(pl.col("x").is_finite())
        x, n = (column.to_numpy() for column in table.group_by("x").sum().sort("x"))
        if len(x) <= count:
            return cls(x[1:].tolist())
        below = n.cumsum() - n
        size, edges = n.sum() / count, set[float]()
        for target in size * np.arange(1, count):
            place = 1 + int(np.abs(below[1:] - target).argmin())
            for digits in range(1, 18):
                edge = float(f"{x[place]:.{digits}g}")
                moved = int(x.searchsorted(edge))
                if 0 < moved < len(x) and abs(below[moved] - below[place]) <= size / 20:
                    edges.add(edge)
                    break
        return cls(sorted(edges))

    @property
    def labels(self) -> list[str]:
        edges = [repr(edge + 0.0).removesuffix(".0") for edge in self.edges]
        if not edges:
            return ["any"]
        between = (f"{low} to {high}" for low, high in pairwise(edges))
        return [f"under {edges[0]}", *between, f"{edges[-1]} and up"]

    def label(self, values: pl.Series) -> pl.Series:
        x = values.cast(pl.Float64).to_numpy()
        places = pl.Series(np.searchsorted(self.edges, x, side="right")).set(pl.Series(np.isnan(x)), None)
        return pl.Series(self.labels).gather(places)
