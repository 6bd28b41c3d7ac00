"""The layers in order: the root test, the groups, their cells, and what the whole guarantees."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta import stats
from rundelta.artifacts.layered.grouping import Grouping, choose_groups
from rundelta.artifacts.part import Part, require_outcomes
from rundelta.base.array_types import Bools, Floats, Ints
from rundelta.base.arrays import numbers
from rundelta.base.canonical import canonical_json, digest
from rundelta.base.threads import side_by_side
from rundelta.decide.analysis import Analysis
from rundelta.measures.rate import McNemar, Rate
from rundelta.stats.permutation import Null, Tested, permutation_test
from rundelta.stats.permutation.labels import ArmLabels
from rundelta.stats.permutation.pairs import Kinds, PairSwaps
from rundelta.store.engine import literal
from rundelta.summaries.pairs import Masks, Pairs
from rundelta.summaries.times import both_runs, other_outcomes

DELTA_STAR = 1.44  # Yekutieli (2008)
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


class Units(NamedTuple):
    """What the permutation test exchanges: the two sides of a pair, or a condition's episodes."""

    scheme: str
    null: Null
    informative: Bools  # per condition: an exchange would change some outcome, compared or not
    discordant: Ints | None = None  # pairs with two different outcomes, where that is known

    @property
    def delta(self) -> Floats:
        return self.null.observed / self.null.scale


def units_of(method: Rate) -> Units:
    if not isinstance(method, McNemar):
        labels = ArmLabels(*method.shares)
        without_events = labels.pooled.sum(axis=0) == 0
        several = _among_others("summaries/other_outcomes", method, without_events) > 0
        return Units("arm_label", labels, labels.moves | several)
    pairs = method.pairs
    kinds = _kinds(pairs.masks) if pairs.masks else _kinds_by_event(pairs)
    joint = pairs.masks is not None or len(pairs.n10) == 1
    swaps = PairSwaps(kinds, pairs.n01 - pairs.n10, pairs.n, joint=joint)
    in_no_event = pairs.n - pairs.events_a.sum(axis=0)
    discordant = swaps.bits + _among_others("summaries/other_pairs", method, in_no_event > 0)
    return Units("pair_swap", swaps, discordant > 0, discordant if joint else None)


def _kinds(masks: Masks) -> Kinds:
    a, b = ([*side.events, ~np.bitwise_or.reduce(side.events)] for side in (masks.a, masks.b))
    outcomes = combinations(range(len(a)), 2)
    return _listed([_kind(i, j, masks.count(a[i] & b[j] | a[j] & b[i])) for i, j in outcomes])


def _kinds_by_event(pairs: Pairs) -> Kinds:
    """Counts do not say which event a pair traded for which, so each event gets coins of its own."""
    return _listed([_kind(i, len(pairs.n10), row) for i, row in enumerate(pairs.n10 + pairs.n01)])


def _kind(first: int, second: int, pairs: Ints) -> Ints:
    present = np.flatnonzero(pairs)
    return np.array(np.broadcast_arrays(present, first, second, pairs[present]))


def _listed(kinds: list[Ints]) -> Kinds:
    table = np.hstack(kinds)
    return Kinds(*table[:, np.argsort(table[0], kind="stable")])


def _among_others(query: str, method: Rate, unsure: Bools) -> Ints:
    """Counts do not tell apart the outcomes besides the events. This query counts their differences."""
    differences = np.zeros(len(unsure), np.int64)
    if unsure.any() and len(other_outcomes(method.study)) > 1:
        hashes = method.counts.conditions["config_hash"].filter(unsure)
        events = ", ".join(
            literal(label) for event in method.events for label in event.labels or [event.name]
        )
        condition, found = both_runs(query, method.study, hashes, events=events)
        differences[np.flatnonzero(unsure)[condition.to_numpy()]] = found.to_numpy()
    return differences


class LayeredReport(Part):
    """`root`, `grouping`, `fault_lines`, `leaves`, `bound` and `agreement`, as in the JSON's `tree`."""


def layered_report(analysis: Analysis) -> LayeredReport:
    require_outcomes(analysis, "the layered report")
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


def _fault_lines(analysis: Analysis, units: Units, groups: Grouping, tested: Tested, root: Part) -> Part:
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


def _group_rows(analysis: Analysis, units: Units, groups: Grouping, tested: Tested) -> pl.DataFrame:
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


def leaves(analysis: Analysis, groups: Grouping, root: Part, fault_lines: Part) -> Part:
    """Within each group that changed, which cells did."""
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


def _families(analysis: Analysis, groups: Grouping, opened: list[str]) -> pl.DataFrame:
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
