"""What a comparison could not have seen."""

import numpy as np

from rundelta.base.numbers import points, setting_points, signed
from rundelta.base.text import counted
from rundelta.decide.analysis import Analysis
from rundelta.report.prose.events import by_interest, harms
from rundelta.store.run import Run
from rundelta.store.schema import condition_label

MOST_LEADS = 2


def label(analysis: Analysis, cell: np.intp) -> str:
    """The condition of a cell, given by its flat position."""
    conditions = analysis.counts.conditions
    return condition_label(conditions["config"][int(cell) % conditions.height])


def blind_spots(analysis: Analysis) -> str:
    cells, parts = analysis.family, []
    unflaggable = np.any(~cells.flaggable, axis=0)
    blind = ~cells.can_tell & ~cells.flagged & ~unflaggable
    if unflaggable.any():
        verb = "has" if unflaggable.sum() == 1 else "have"
        parts.append(f"{_how_many(unflaggable)} {verb} too few episodes to be flagged alone")
    if blind.any():
        needed = np.median(np.fmax(cells.verdict_limits.rise, cells.verdict_limits.fall)[blind])
        typical = f" (it takes about {np.ceil(needed * 100):.0f} to show)" if np.isfinite(needed) else ""
        threshold = setting_points(analysis.threshold)
        parts.append(f"{_how_many(np.any(blind, axis=0))} could miss a change of {threshold}{typical}")
    if not parts and cells.can_tell.any():
        where = " in a single condition" if unflaggable.size > 1 else ""
        parts.append(
            f"a change of under {points(np.nanmax(cells.telling_limit))} points{where} could be missed"
        )
    return "; ".join(parts)


def _how_many(chosen: np.ndarray | np.bool_) -> str:
    if not chosen.all():
        return f"{chosen.sum():,} of {chosen.size:,} conditions"
    return {1: "the condition", 2: "both conditions"}.get(chosen.size, f"all {chosen.size:,} conditions")


def leads(analysis: Analysis) -> str | None:
    """The largest moves that are not flagged: for the worse, where that is known."""
    cells, conditions = analysis.family, analysis.family.p.shape[1]
    harm, told = harms(analysis), by_interest(analysis)
    size = np.zeros(cells.p.shape)
    size[told] = (np.where(harm, cells.delta * harm, np.abs(cells.delta)) * ~cells.flagged)[told]
    notable = (size >= analysis.threshold) | (cells.p < analysis.settings.q)
    large = np.flatnonzero((size > 0) & notable & (cells.p_min < 0.5))  # one trial a side points nowhere
    found: dict[str, str] = {}
    for cell in large[np.lexsort((cells.p.flat[large], -size.flat[large]))][: MOST_LEADS * len(told)]:
        event = f"{analysis.events[cell // conditions].name} " if len(told) > 1 else ""
        found.setdefault(label(analysis, cell), event + signed(cells.delta.flat[cell]))
    named = [f"{where} ({move})" for where, move in found.items()][:MOST_LEADS]
    return f"could be chance, worth a rerun: {', '.join(named)}" if named and conditions > 1 else None


def left_out(analysis: Analysis) -> str:
    a, b, counts, shares = analysis.grid.a, analysis.grid.b, analysis.counts, analysis.outcomes.shares
    conditions = [
        (analysis.grid.lacking, f"with outcomes only in {analysis.names[0]}"),
        ((a.n == 0) & (b.n > 0), f"with outcomes only in {analysis.names[1]}"),
        ((a.n == 0) & (b.n == 0), "with no outcome at all"),
    ]
    parts = [f"{counted(int(which.sum()), 'condition')} {why}" for which, why in conditions if which.any()]
    common = analysis.study.choice.non_event
    if common is not None and (len(analysis.events) > 1 or not analysis.outcomes.tests_the_change):
        parts.append(f"the most frequent outcome, {common}, which --event would bring in")
    parts += [
        f"parts that {run.name} has lost"
        for run in analysis.study.runs
        if isinstance(run, Run) and run.lost_parts
    ]
    if analysis.settings.errors == "drop" and (a.errored.any() or b.errored.any()):
        parts.append(f"errored episodes, {a.errored.sum():,} before and {b.errored.sum():,} after")
    if unmatched := (counts.a.n + counts.b.n - shares.n_a - shares.n_b).sum():
        parts.append(f"{counted(int(unmatched), 'episode')} without a partner")
    return "; ".join(parts)
