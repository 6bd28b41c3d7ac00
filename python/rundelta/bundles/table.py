"""The tables that go into a bundle and come out of one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rundelta.bundles.replicates import aggregate
from rundelta.bundles.rules import LAYOUT_KEY, Observable, Rows

if TYPE_CHECKING:
    import polars as pl


class ResultsTable(Rows):
    """A row per trial: what was set, what was scored, and what else was noted. Checked when saved."""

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
        return aggregate(self, proportion_observables, confidence, proportion_method)

    def to_frame(self) -> "pl.DataFrame":
        """Config keys, scores, annotations and metadata keys as the columns of a Polars frame."""
        from rundelta.bundles.columns import table_frame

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
        from rundelta.bundles.columns import restore_layout

        return restore_layout(self.results.to_frame(), self.provenance.get("caller", {}).get(LAYOUT_KEY))
