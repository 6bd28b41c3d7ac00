"""Why a check that has not failed cannot pass, each cause with its way out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rundelta.base.text import counted
from rundelta.comparison.prose.numbers import points, rounded_up, setting_points
from rundelta.comparison.prose.sentence import look, loss_word, more_episodes
from rundelta.comparison.verdict import overall_bounds, rarer_or_commoner, supported_margin
from rundelta.store.run import Run

if TYPE_CHECKING:
    from rundelta.comparison.analysis import Analysis
    from rundelta.comparison.gate import Gate

ONE_HORIZON = "give both runs one horizon, or compare at an earlier one with --horizon"
BY_SHARE = "see how often, not how soon, with --method fisher_bh"


class Doubt(NamedTuple):
    cause: str
    way_out: str
    about_flags: bool = False


def doubts(analysis: Analysis, gate: Gate) -> list[Doubt]:
    if gate.failed:
        return []
    return [*_about_runs(analysis), *_about_total(analysis, gate), *_about_flags(analysis, gate)]


def errored(analysis: Analysis) -> str:
    a, b = analysis.study.counts.a, analysis.study.counts.b
    before, after = (f"{arm.errored.sum():,} of {arm.rows.sum():,}" for arm in (a, b))
    return f"{before} episodes errored before, and {after} after"


def _about_runs(analysis: Analysis) -> Iterator[Doubt]:
    for run in analysis.study.runs:
        if run.manifest.status == "partial":
            yield Doubt(f"the run {run.name} is partial", "let it finish, or resume it")
        if isinstance(run, Run) and run.lost_parts:
            yield Doubt(f"the run {run.name} has lost parts", "restore those that rundelta verify names")
    stricter = analysis.other_errors if analysis.settings.errors == "drop" else None
    if stricter and stricter.gate and stricter.gate.failed:
        cause = f"the check fails if errors count as failures ({errored(analysis)})"
        yield Doubt(cause, "fix the errors, and rerun those episodes")


def _about_total(analysis: Analysis, gate: Gate) -> Iterator[Doubt]:
    cut, shifted = analysis.study.cut, gate.failing(rarer_or_commoner(analysis.levels)[:, None])
    if shifted.any():
        yield Doubt(
            f"the incidence of {analysis.events[shifted.argmax()].name} moved the wrong way", BY_SHARE
        )
    elif (gate.loss > gate.margins).any():
        yield _past_margin(analysis, gate)
    elif (gate.worst_loss > gate.margins).any():
        lacking = counted(int(gate.lacking.sum()), "condition")
        lacks = "lacks" if analysis.grid.lacking[gate.lacking].all() else "has no episodes to pair in"
        hidden = f"a {loss_word(analysis)} of {points(gate.worst_loss.max())} points"
        yield Doubt(
            f"{analysis.names[1]} {lacks} {lacking}, which could hide {hidden}", "run what is missing"
        )
    elif cut.one_sided and (gate.loss_if_cut(cut.b) > gate.margins).any():
        cause = f"{counted(cut.b, 'episode')} of {analysis.names[1]} ran past the other run's horizon"
        yield Doubt(cause, ONE_HORIZON)


def _about_flags(analysis: Analysis, gate: Gate) -> Iterator[Doubt]:
    if gate.suspects.any():
        word = "changed" if analysis.settings.fail_on == "any" else str(analysis.settings.fail_on)
        cause = look(analysis, np.asarray(gate.suspects.any(axis=0)), word) + ", though not beyond doubt"
        yield Doubt(cause, "rerun what is flagged, with more episodes", about_flags=True)


def _past_margin(analysis: Analysis, gate: Gate) -> Doubt:
    event = int((gate.loss - gate.margins).argmax())
    lo, hi = overall_bounds(analysis.levels)
    supported = min(rounded_up(supported_margin((hi[event] - lo[event]) / 2)), 0.99)
    cause = (
        f"a {loss_word(analysis)} of {points(gate.loss[event])} points in {analysis.events[event].name} "
        f"is not ruled out, and the margin is {setting_points(gate.margins[event])}"
    )
    design = f"this design supports --margin {supported:g}"
    if supported < gate.loss[event]:
        design = f"it may be real, as an unchanged system would stay within {setting_points(supported)}"
    return Doubt(cause, f"run {more_episodes(analysis)}; {design}")
