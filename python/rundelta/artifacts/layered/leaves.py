"""The last layer: within each group that changed, which cells did."""

import polars as pl

from rundelta.artifacts.layered.grouping import Groups
from rundelta.artifacts.part import Part
from rundelta.decide.analysis import Analysis

_COUNTS = ("n_a", "n_b", "events_a", "events_b")
_CELL = (
    "config",
    "config_hash",
    "event",
    "group",
    *_COUNTS,
    "delta",
    "p",
    "q_within",
    "rejects",
    "mde",
    "mde_note",
)


def leaves(analysis: Analysis, groups: Groups, root: Part, fault_lines: Part) -> Part:
    opened = fault_lines.rejected_groups if len(groups.labels) > 1 else groups.labels
    reasons = {
        "depth": analysis.settings.depth == 2,
        "root_not_rejected": not root.rejects,
        "no_group_rejected": not opened,
    }
    reason = next((reason for reason, holds in reasons.items() if holds), None)
    families = _families(analysis, groups, [] if reason else opened)
    return Part(
        tested=reason is None,
        reason=reason,
        null="this cell did not change",
        q=analysis.settings.q,
        n_families=families.height,
        n_tests=families["n_tests"].sum(),
        n_rejected=families["n_rejected"].sum(),
        families=families,
    )


def _families(analysis: Analysis, groups: Groups, opened: list[str]) -> pl.DataFrame:
    number = pl.concat([pl.Series(groups.member)] * len(analysis.outcomes.events))
    cells = (
        analysis.formal_cells.select(
            "config", "config_hash", "event", *_COUNTS, "delta", "p", "mde", "mde_note"
        )
        .with_columns(number=number, group=pl.Series(groups.labels).gather(number))
        .filter(pl.col("group").is_in(opened))
        .sort("number", "p")
        .with_columns(q_within=_benjamini_hochberg(pl.col("p")).over("number"))
        .with_columns(rejects=pl.col("q_within") < analysis.settings.q)
        .sort("number", "config_hash", "event")
    )
    return cells.group_by(label="group", maintain_order=True).agg(
        key=pl.lit(groups.key),
        n_tests=pl.len().cast(pl.Int64),
        n_rejected=pl.sum("rejects").cast(pl.Int64),
        rejected=pl.concat_list("config_hash", "event").filter("rejects"),
        mde_median=pl.median("mde"),
        mde_max=pl.max("mde"),
        cells=pl.struct(_CELL),
    )


def _benjamini_hochberg(ascending: pl.Expr) -> pl.Expr:
    """For many families at once; `stats.benjamini_hochberg` takes one."""
    return (ascending * (pl.len() / ascending.cum_count())).cum_min(reverse=True)
