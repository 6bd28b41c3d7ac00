"""What a comparison could not have seen."""

import numpy as np

from rundelta.base.text import counted
from rundelta.decide.analysis import Analysis
from rundelta.decide.flips import Cases
from rundelta.report.prose.doubts import blanks
from rundelta.report.prose.events import by_interest, harms, unit_of
from rundelta.store.schema import condition_label

MOST_LEADS, MOST_MEASURES, MOST_NAMED = 2, 2, 3


def label(analysis: Analysis, cell: np.intp) -> str:
    """The condition of a cell, given by its flat position."""
    conditions = analysis.counts.conditions
    return condition_label(conditions["config"][int(cell) % conditions.height])


def blind_spots(analysis: Analysis) -> str:
    """The rates together, then each measure that has a unit of its own."""
    rates = [event for event in range(len(analysis.events)) if unit_of(analysis, event).noun]
    numbers = [[event] for event in range(len(analysis.events)) if event not in rates][:MOST_MEASURES]
    return "; ".join(
        part for rows in filter(None, [rates, *numbers]) for part in _blind_spots(analysis, rows)
    )


def _blind_spots(analysis: Analysis, rows: list[int]) -> list[str]:
    cells, parts, unit = analysis.family, [], unit_of(analysis, rows[0])
    of = "" if unit.noun else f" in {analysis.events[rows[0]].title}"
    unflaggable = np.any(~cells.flaggable[rows], axis=0)
    blind = ~cells.can_tell[rows] & ~cells.flagged[rows] & ~unflaggable
    if unflaggable.any() and rows[0] == 0 and not (unflaggable.size > 1 and analysis.derived(Cases.of)):
        verb = "has" if unflaggable.sum() == 1 else "have"
        parts.append(f"{_how_many(unflaggable)} {verb} too few episodes to be flagged alone")
    if blind.any():
        needed = np.median(np.fmax(cells.verdict_limits.rise, cells.verdict_limits.fall)[rows][blind])
        about = f"{np.ceil(needed * 100):.0f}" if unit.noun else unit.size(needed)
        typical = f" (it takes about {about} to show)" if np.isfinite(needed) else ""
        threshold = unit.setting(analysis.threshold * cells.scales[rows[0]])
        parts.append(f"{_how_many(np.any(blind, axis=0))} could miss a change of {threshold}{of}{typical}")
    if not parts and cells.can_tell[rows].any() and not unflaggable.any():
        where = " in a single condition" if unflaggable.size > 1 else ""
        size = unit.size(np.nanmax(cells.telling_limit[rows]))
        parts.append(f"a change of under {size}{unit.noun}{of}{where} could be missed")
    return parts


def _how_many(chosen: np.ndarray | np.bool_) -> str:
    if not chosen.all():
        return f"{chosen.sum():,} of {chosen.size:,} conditions"
    return {1: "the condition", 2: "both conditions"}.get(chosen.size, f"all {chosen.size:,} conditions")


def leads(analysis: Analysis) -> str | None:
    """The largest moves that are not flagged: for the worse, where that is known."""
    cells, conditions = analysis.family, analysis.family.p.shape[1]
    harm, told = harms(analysis), by_interest(analysis)
    size = np.zeros(cells.p.shape)
    change = np.nan_to_num(cells.delta / cells.scales[:, None])
    size[told] = (np.where(harm, change * harm, np.abs(change)) * (analysis.levels.flags == 0))[told]
    notable = (size >= analysis.threshold) | (cells.p < analysis.settings.q)
    large = np.flatnonzero((size > 0) & notable & (cells.p_min < 0.5))  # one trial a side points nowhere
    found: dict[str, str] = {}
    for cell in large[np.lexsort((cells.p.flat[large], -size.flat[large]))][: MOST_LEADS * len(told)]:
        event = f"{analysis.events[cell // conditions].title} " if len(told) > 1 else ""
        move = unit_of(analysis, int(cell) // conditions).signed(cells.delta.flat[cell])
        found.setdefault(label(analysis, cell), event + move)
    named = [f"{where} ({move})" for where, move in found.items()][:MOST_LEADS]
    return f"could be chance, worth a rerun: {', '.join(named)}" if named and conditions > 1 else None


def left_out(analysis: Analysis) -> str:
    a, b, counts, shares = analysis.grid.a, analysis.grid.b, analysis.counts, analysis.outcomes.shares
    conditions = [
        (analysis.grid.lacking, f"with outcomes only in {analysis.names[0]}"),
        ((a.n == 0) & (b.n > 0), f"with outcomes only in {analysis.names[1]}"),
        ((a.n == 0) & (b.n == 0), "with no outcome at all"),
    ]
    parts = [
        f"{counted(int(which.sum()), 'condition')} {why} ({_some(analysis, which)})"
        for which, why in conditions
        if which.any()
    ]
    common = analysis.study.choice.non_event
    if common is not None and (len(analysis.events) > 1 or not analysis.outcomes.tests_the_change):
        parts.append(f"the most frequent outcome, {common}, which --event would bring in")
    parts += [f"parts that {run.name} has lost" for run in analysis.stored_runs if run.lost_parts]
    if analysis.settings.errors == "drop" and (a.errored.any() or b.errored.any()):
        parts.append(f"errored episodes, {a.errored.sum():,} before and {b.errored.sum():,} after")
    if unmatched := (counts.a.n + counts.b.n - shares.n_a - shares.n_b).sum():
        parts.append(f"{counted(int(unmatched), 'episode')} without a partner")
    cells = analysis.family
    parts += [
        blanks(analysis, rows.start)
        for measure, rows in zip(cells.measures, cells.rows, strict=True)
        if measure.blanks and any(measure.blanks[::2])
    ]
    if untested := analysis.levels.slices.left_out:
        more = f" and {len(untested) - MOST_NAMED:,} more" if len(untested) > MOST_NAMED else ""
        parts.append(f"slices by {', '.join(untested[:MOST_NAMED])}{more}, as the grid is too large")
    return "; ".join(parts)


def _some(analysis: Analysis, which: np.ndarray) -> str:
    configs = analysis.grid.conditions["config"].filter(which)
    return ", ".join(
        [*map(condition_label, configs.bottom_k(MOST_NAMED).sort()), *["…"] * (len(configs) > MOST_NAMED)]
    )
