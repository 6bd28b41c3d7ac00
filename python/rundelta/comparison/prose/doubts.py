"""Why a check that has not failed cannot pass, each cause with its way out."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rundelta.base.text import counted
from rundelta.comparison.prose.numbers import points, rounded_up, setting_points
from rundelta.comparison.prose.sentence import look, more_episodes
from rundelta.comparison.verdict import overall_bounds, supported_margin

if TYPE_CHECKING:
    from rundelta.comparison.analysis import Analysis
    from rundelta.comparison.gate import Gate


class Doubt(NamedTuple):
    cause: str
    way_out: str
    about_flags: bool = False


def doubts(analysis: Analysis, gate: Gate) -> list[Doubt]:
    if gate.failed:
        return []
    found = [
        Doubt(f"the run {run.name} is partial", "let it finish, or resume it")
        for run in analysis.study.runs
        if run.manifest.status == "partial"
    ]
    stricter = analysis.other_errors if analysis.settings.errors == "drop" else None
    if stricter and stricter.gate and stricter.gate.failed:
        cause = f"the check fails if errors count as failures ({errored(analysis)})"
        found.append(Doubt(cause, "fix the errors, and rerun those episodes"))
    if (gate.loss > gate.margins).any():
        found.append(_past_margin(analysis, gate))
    elif (gate.worst_loss > gate.margins).any():
        lacking = counted(int(analysis.grid.lacking.sum()), "condition")
        hidden = points(gate.worst_loss.max())
        cause = f"{analysis.names[1]} lacks {lacking}, which could hide a loss of {hidden} points"
        found.append(Doubt(cause, "run what is missing"))
    if gate.suspects.any():
        word = "changed" if analysis.settings.fail_on == "any" else str(analysis.settings.fail_on)
        cause = look(analysis, np.asarray(gate.suspects.any(axis=0)), word) + ", though not beyond doubt"
        found.append(Doubt(cause, "rerun what is flagged, with more episodes", about_flags=True))
    return found


def errored(analysis: Analysis) -> str:
    a, b = analysis.study.counts.a, analysis.study.counts.b
    before, after = (f"{arm.errored.sum():,} of {arm.rows.sum():,}" for arm in (a, b))
    return f"{before} episodes errored before, and {after} after"


def _past_margin(analysis: Analysis, gate: Gate) -> Doubt:
    event = int((gate.loss - gate.margins).argmax())
    lo, hi = overall_bounds(analysis.levels)
    supported = min(rounded_up(supported_margin((hi[event] - lo[event]) / 2)), 1)
    cause = (
        f"a loss of {points(gate.loss[event])} points in {analysis.events[event].name} is not ruled out, "
        f"and the margin is {setting_points(gate.margins[event])}"
    )
    return Doubt(cause, f"run {more_episodes(analysis)}; this design supports --margin {supported:g}")
