"""What stands in the way of an answer, each cause with its way out."""

import numpy as np

from rundelta.base.numbers import joined, points, rounded_up, setting_points
from rundelta.base.text import counted
from rundelta.decide.analysis import Analysis
from rundelta.decide.doubts import Cause, Doubt
from rundelta.decide.gate import Gate
from rundelta.decide.verdict import growth_to_settle, overall_bounds, supported_margin
from rundelta.store.schema import axis_label, condition_label
from rundelta.summaries.counts import Bools

ONE_HORIZON = "give both runs one horizon, or compare at an earlier one with --horizon"
BY_SHARE = "see how often, not how soon, with --method fisher_bh"
MOST_GROWTH = 10_000
LEAST_EPISODES = 8  # under this the normal approximation promises what no exact test can give


def doubt_text(analysis: Analysis, doubt: Doubt) -> str:
    gate, about = analysis.gate, doubt.about
    assert gate is not None, "only a check has doubts"
    match doubt.cause:
        case Cause.PARTIAL:
            return f"the run {analysis.names[about]} is partial: let it finish, or resume it"
        case Cause.LOST_PARTS:
            return f"the run {analysis.names[about]} has lost parts: restore those that rundelta verify names"
        case Cause.ERRORS:
            cause = f"the check fails if errors count as failures ({errored(analysis)})"
            return f"{cause}: fix the errors, and rerun those episodes"
        case Cause.UNTESTED_CHANGE:
            return f"the incidence of {analysis.events[about].name} moved the wrong way: {BY_SHARE}"
        case Cause.PAST_MARGIN:
            return _past_margin(analysis, gate, about)
        case Cause.LACKING:
            lacking = counted(int(gate.lacking.sum()), "condition")
            lacks = "lacks" if analysis.grid.lacking[gate.lacking].all() else "has no episodes to pair in"
            hidden = f"a {loss_word(analysis)} of {points(gate.worst_loss[about])} points"
            return f"{analysis.names[1]} {lacks} {lacking}, which could hide {hidden}: run what is missing"
        case Cause.HORIZON:
            cut = counted(analysis.study.cut.b, "episode")
            return f"{cut} of {analysis.names[1]} ran past the other run's horizon: {ONE_HORIZON}"
        case Cause.FLAGS:
            word = "changed" if analysis.settings.fail_on == "any" else str(analysis.settings.fail_on)
            cause = look(analysis, np.asarray(gate.suspects.any(axis=0)), word)
            return f"{cause}, though not beyond doubt: rerun what is flagged, with more episodes"


def errored(analysis: Analysis) -> str:
    a, b = analysis.study.counts.a, analysis.study.counts.b
    before, after = (f"{arm.errored.sum():,} of {arm.rows.sum():,}" for arm in (a, b))
    return f"{before} episodes errored before, and {after} after"


def _past_margin(analysis: Analysis, gate: Gate, event: int) -> str:
    lo, hi = overall_bounds(analysis.levels)
    supported = min(rounded_up(supported_margin((hi[event] - lo[event]) / 2)), 0.99)
    cause = (
        f"a {loss_word(analysis)} of {points(gate.loss[event])} points in {analysis.events[event].name} "
        f"is not ruled out, and the margin is {setting_points(gate.margins[event])}"
    )
    design = f"this design supports --margin {supported:g}"
    if supported < gate.loss[event]:
        design = f"it may be real, as an unchanged system would stay within {setting_points(supported)}"
    return f"{cause}: run {more_episodes(analysis)}; {design}"


def more_episodes(analysis: Analysis) -> str:
    counts, gate = analysis.counts, analysis.gate
    growth = growth_to_settle(analysis.levels, analysis.settings, gate.loss_seen if gate else None)
    if growth > MOST_GROWTH:
        return "far more episodes"
    before, after = float(counts.a.n.mean()), float(counts.b.n.mean())
    alike = 2 * before * after / (before + after)  # equal arms of this size tell as much
    needed = max(rounded_up(alike * growth), round(min(before, after)) + 1, LEAST_EPISODES / len(counts.a.n))
    now = (
        f"{after:,.0f}"
        if max(before, after) < 1.2 * min(before, after)
        else f"{before:,.0f} and {after:,.0f}"
    )
    each = " a condition" if len(counts.a.n) > 1 else ""
    return f"about {np.ceil(needed):,.0f} episodes{each} in each run (now {now})"


def loss_word(analysis: Analysis) -> str:
    """What a check fails on."""
    return {"any": "change", "higher": "rise", "lower": "fall"}.get(str(analysis.settings.fail_on), "loss")


def name_conditions(analysis: Analysis, chosen: Bools) -> str:
    """One condition by its values, several by their number."""
    if chosen.sum() == 1:
        return condition_label(analysis.counts.conditions["config"][int(chosen.argmax())])
    return counted(int(chosen.sum()), "condition")


def look(analysis: Analysis, chosen: Bools, word: str) -> str:
    """`3 conditions, all carrot, look worse`"""
    if chosen.sum() == 1:
        return f"{name_conditions(analysis, chosen)} looks {word}"
    return f"{name_conditions(analysis, chosen)}{_in_common(analysis, chosen)} look {word}"


def _in_common(analysis: Analysis, chosen: Bools) -> str:
    shared = []
    for axis in analysis.levels.slicing.table["axis"].unique():
        values = analysis.compared_conditions[analysis.axes[axis]].filter(chosen)
        if values.n_unique() == 1:
            value = values[0]
            speaks = isinstance(value, str) and value[:1].isalpha() and value not in ("true", "false")
            shared.append(value if speaks else f"{axis} {axis_label(value)}")
    return f", all {joined(sorted(shared))}," if shared else ""
