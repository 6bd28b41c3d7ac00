"""The values that go into a bundle and come out of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import polars as pl

LAYOUT_KEY = "rundelta_columns"  # where the caller's provenance notes a frame's column order and types


class Direction(Enum):
    """Which way a score gets better."""

    MINIMIZE = "minimize"
    MAXIMIZE = "maximize"


@dataclass(frozen=True)
class Observable:
    """A score column, with its direction and a finite weight of zero or more."""

    name: str
    direction: Direction
    weight: float = 1.0


@dataclass
class ResultsTable:
    """A row per trial: what was set, what was scored, and what else was noted. Checked when saved."""

    configs: list[dict[str, Any]]
    scores: np.ndarray
    observable_names: list[str]
    annotations: np.ndarray | None = None
    annotation_names: list[str] = field(default_factory=list)
    metadata: list[dict[str, Any]] = field(default_factory=list)

    def aggregate_replicates(
        self,
        *,
        proportion_observables: Sequence[str] | None = None,
        confidence: float = 0.95,
        proportion_method: Literal["wilson", "clopper-pearson"] = "wilson",
    ) -> "ResultsTable":
        """A row of mean scores for each `design_point` of the metadata, in ascending order.

        Config and annotations are those of the point's first row. The new metadata holds `design_point`,
        `n_reps` and `score_std` (population deviations), and `proportion_intervals` for the 0/1 columns
        named in `proportion_observables`.
        """
        from rundelta.bundles.replicates import aggregate

        return aggregate(self, proportion_observables, confidence, proportion_method)

    def to_frame(self) -> "pl.DataFrame":
        """Config keys, scores, annotations and metadata keys as the columns of a Polars frame."""
        from rundelta.bundles.from_table import table_frame

        return table_frame(self)


class ResultsBundle(NamedTuple):
    """A loaded table with its meaning. Version 0 is a legacy export: no observables, no provenance."""

    results: ResultsTable
    observables: tuple[Observable, ...]
    provenance: dict[str, Any]
    schema_version: int
    generation: str | None = None

    def to_frame(self) -> "pl.DataFrame":
        """The table as a Polars frame; one that was saved from a frame gets its order and types back."""
        from rundelta.bundles.layout import restore_layout

        return restore_layout(self.results.to_frame(), self.provenance.get("caller", {}))
