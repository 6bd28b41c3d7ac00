"""The layers in order: the root test, the groups, their cells, and what the whole guarantees."""

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.artifacts.layered.grouping import Groups, choose_groups
from rundelta.artifacts.layered.leaves import leaves
from rundelta.artifacts.layered.units import Units, units_of
from rundelta.artifacts.part import Part
from rundelta.base.arrays import numbers
from rundelta.base.canonical import canonical_json, digest
from rundelta.base.threads import side_by_side
from rundelta.decide.analysis import Analysis
from rundelta.stats.permutation import Tested, permutation_test
from rundelta.summaries.counts import Floats, Ints

DELTA_STAR = 1.44  # Yekutieli (2008)


class LayeredReport(Part):
    """`root`, `grouping`, `fault_lines`, `leaves`, `bound` and `agreement`, as in the JSON's `tree`."""


def layered_report(analysis: Analysis) -> LayeredReport:
    return analysis.derived(_layers)


def _layers(analysis: Analysis) -> LayeredReport:
    settings = analysis.settings
    (groups, grouping), units = side_by_side(
        lambda: choose_groups(analysis), lambda: units_of(analysis.outcomes)
    )
    whole, each = permutation_test(units.null, groups.member, settings.permutations, settings.seed)
    root = _root(analysis, units, whole)
    fault_lines = _fault_lines(analysis, units, groups, each, root)
    return LayeredReport(
        root=root,
        grouping=grouping,
        fault_lines=fault_lines,
        leaves=leaves(analysis, groups, root, fault_lines),
        bound=_bound(settings.depth, settings.q, len(groups.labels)),
        agreement=_agreement(analysis),
    )


def _statistics(units: Units, member: Ints) -> dict[str, Floats]:
    """Per event and group."""
    sums = np.array([[np.bincount(member, row) for row in units.delta**power] for power in (1, 2)])
    mean, mean_square = sums / np.bincount(member)
    return {"location": mean, "dispersion": np.sqrt(mean_square)}


def _root(analysis: Analysis, units: Units, tested: Tested) -> Part:
    settings, names = analysis.settings, [event.name for event in analysis.outcomes.events]
    size, informative, p = len(units.informative), int(units.informative.sum()), float(tested.p)
    per_event = _statistics(units, np.zeros(size, np.int64))
    per_event |= {"p_location": tested.p_location, "p_dispersion": tested.p_dispersion}
    outcome, sign = ("rejected", "<") if p < settings.q else ("not rejected", ">=")
    return Part(
        events=names,
        method=analysis.outcomes.method,
        scheme=units.scheme,
        combination="min-p" if units.null.joint else "bonferroni",
        q=settings.q,
        n_cells=size,
        n_informative_cells=informative,
        n_uninformative_cells=size - informative,
        n_discordant=None if units.discordant is None else int(units.discordant.sum()),
        n_permutations=settings.permutations,
        p_floor=1 / (settings.permutations + 1),
        seed=settings.seed,
        units=_unit_rows(analysis, units),
        **{key: dict(zip(names, values.ravel().tolist(), strict=True)) for key, values in per_event.items()},
        p_omnibus=p,
        rejects=p < settings.q,
        headline=f'"no cell changed" is {outcome} (p = {p:g} {sign} q {settings.q:g}) '
        f"over {size} cells x {len(names)} event{'s' if len(names) > 1 else ''}",
    )


def _unit_rows(analysis: Analysis, units: Units) -> pl.DataFrame:
    (events_a, n_a, events_b, n_b), delta = analysis.outcomes.shares, units.delta
    counts = numbers(delta.shape, n_a=n_a, n_b=n_b, events_a=events_a, events_b=events_b, delta=delta)
    return analysis.formal_cells.select("config", "config_hash", "event", **counts)


def _fault_lines(analysis: Analysis, units: Units, groups: Groups, tested: Tested, root: Part) -> Part:
    q, size = analysis.settings.q, len(groups.labels)
    reason = "root_not_rejected" if not root.rejects else "one_group" if size == 1 else None
    if reason:
        tested = Tested(*(np.full_like(column, np.nan) for column in tested))
    rows = _group_rows(analysis, units, groups, tested).with_columns(rejects=pl.col("q_group") < q)
    rejected = rows.filter("rejects")["label"].to_list()
    return Part(
        tested=reason is None,
        reason=reason,
        null="no cell in the group changed",
        q=q,
        n_groups=size,
        n_degenerate_groups=rows["degenerate"].sum(),
        n_rejected_groups=len(rejected),
        rejected_groups=rejected,
        mde_basis="unconditional",
        groups=rows,
    )


def _group_rows(analysis: Analysis, units: Units, groups: Groups, tested: Tested) -> pl.DataFrame:
    def by_event(table: Floats) -> pl.Series:
        columns = {event.name: row for event, row in zip(analysis.outcomes.events, table, strict=True)}
        return pl.DataFrame(columns, nan_to_null=True).to_struct()

    shares, sizes, informative = analysis.outcomes.shares, groups.total(None), groups.total(units.informative)
    per_event = _statistics(units, groups.member)
    per_event |= {"p_location": tested.p_location.T, "p_dispersion": tested.p_dispersion.T}
    columns = {
        "label": groups.labels,
        "key": groups.key,
        "cells": groups.listed(analysis.counts.conditions["config_hash"]),
        "n_cells": sizes,
        "n_informative_cells": informative,
        "n_uninformative_cells": sizes - informative,
        "n_discordant": None if units.discordant is None else groups.total(units.discordant),
        "n_a": groups.total(shares.n_a),
        "n_b": groups.total(shares.n_b),
        "mde": groups.mde,
        "degenerate": informative == 0,
        **{key: by_event(table) for key, table in per_event.items()},
        **numbers(sizes.shape, p_group=tested.p, q_group=stats.benjamini_hochberg(tested.p)),
    }
    return pl.DataFrame(columns, schema_overrides={"n_discordant": pl.Int64})


def _bound(configured: int, q: float, groups: int) -> Part:
    depth = configured - (groups == 1)
    return Part(
        depth_configured=configured,
        depth=depth,
        q=q,
        delta_star=DELTA_STAR,
        bound=2 * depth * q * DELTA_STAR,
        discoveries="outer_nodes",
    )


def _agreement(analysis: Analysis) -> str:
    """The digest of every cell's counts, as canonical JSON that is built from columns."""
    spelled = {event.name: canonical_json(event.name, escape=True) for event in analysis.outcomes.events}
    columns = ("config_hash", "n_a", "n_b", "events_a", "events_b")
    row = pl.format('[{},"{}",{},{},{},{}]', pl.col("event").replace_strict(spelled), *columns)
    cells = analysis.formal_cells.select("event", *columns).sort("event", maintain_order=True)
    return digest(f'["poisson-prove.agreement/1",[{cells.select(row.str.join(",")).item()}]]')
