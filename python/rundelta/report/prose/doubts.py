"""What stands in the way of an answer, each cause with its way out."""

import shlex

import numpy as np

from rundelta.base.array_types import Bools
from rundelta.base.column_names import SOURCE_FILE, name_key
from rundelta.base.numbers import joined, rounded_up
from rundelta.base.settings import as_words
from rundelta.base.text import counted
from rundelta.decide import caveats
from rundelta.decide.analysis import Analysis
from rundelta.decide.doubts import Cause, Doubt
from rundelta.decide.gate import FAILED, Gate
from rundelta.decide.verdict import growth_to_settle, overall_bounds, supported_margin
from rundelta.report.prose.commands import quoted
from rundelta.report.prose.events import unit_of
from rundelta.store.engine import literal, plain_identifier
from rundelta.store.schema import axis_label, condition_label
from rundelta.summaries.sides import RUN

ONE_HORIZON = "give both runs one horizon, or compare at an earlier one with --horizon"
BY_SHARE = "see how often, not how soon, with --method fisher_bh"
MOST_GROWTH = 10_000
LEAST_EPISODES = 8  # under this the normal approximation promises what no exact test can give


def doubt_text(analysis: Analysis, doubt: Doubt) -> str:
    study, gate, about, after = analysis.study, analysis.gate, doubt.about, analysis.names[1]
    match doubt.cause:
        case Cause.STRANGERS:
            cause = f"the runs share no value of {study.unshared}, so they may be of different suites"
            return (
                f"{cause}: compare runs of one suite, or add --pooled if they are samples of the same cases"
            )
        case Cause.MISSING_TRIALS:
            cause = (
                f"{after} lacks {counted(caveats.missing_trials(study), 'trial')} of the cases that it has"
            )
            return f"{cause}, which could hide a loss: give every trial a row, blank if it errored"
        case Cause.REPLACED:
            gone, new = int((study.counts.b.rows == 0).sum()), caveats.failing_newcomers(study)
            cause = f"{after} lacks {counted(gone, 'condition')}, and has {new:,} new without a success"
            return f"{cause}: see if they failed to load, or leave the new ones out with --where"
        case Cause.UNDECLARED:
            told = [f"{name} {a:,} → {b:,}" for name, a, b, *_ in caveats.undeclared_moves(study)[:3]]
            return (
                f"outcomes that you did not name moved ({', '.join(told)}): name the good ones with --success"
            )
    assert gate is not None, "only a check has the other doubts"
    match doubt.cause:
        case Cause.MIX:
            axes = [axis for axis in study.axis_types if axis not in study.order]
            finer = {"axes": axes or None, "bins": doubt.what} if about else {"axes": [*axes, doubt.what]}
            used, unused = (shlex.join(as_words(options)) for options in (finer, {"axes": axes}))
            cause = (
                f"the runs have different mixes of {doubt.what}, and like for like the check does not pass"
            )
            return f"{cause}: if it is set before each episode, add {used}; if it is a result, add {unused}"
        case Cause.ALL_PASS:
            column = doubt.what.rpartition(":")[0]
            judged = shlex.join(as_words({"measures": doubt.what, "tolerate": {column: "SIZE"}}))
            cause = f"all or nearly all values of {column} pass the mark, yet they clearly got worse"
            if len({name_key(run.manifest.own.outcome or "") for run in study.runs}) > 1:
                judged += ", once each run has its own rows and that name for its scores"
            return f"{cause}: give a mark among them, or say what loss you accept with {judged}"
        case Cause.CATEGORY:
            more = f" (and {about - 1:,} more like it)" * (about > 1)
            cause = f"{after} has no outcome to compare for any case where {doubt.what}{more}"
            name, _, tag = doubt.what.partition(" has ")
            # A list of tags equals no tag, so the filter that comes to mind would leave nothing out.
            where = f" {quoted(f'not has({plain_identifier(name)}, {literal(tag)})')}" * (name in study.tags)
            return f"{cause}: run those cases, or leave them out with --where{where}"
        case Cause.RELAPSE:
            cause = f"{after} has a {loss_word(analysis)} in {analysis.events[about].title} {doubt.what}"
            earlier = f"which passes for noise as one or more {cluster_noun(analysis)} before it had one too"
            which = " (rundelta history shows them)" * (study.cluster == RUN)
            return f"{cause}, {earlier}: leave those out of the before side{which}"
        case Cause.PARTIAL:
            return f"the run {analysis.names[about]} is partial: let it finish, or resume it"
        case Cause.LOST_PARTS:
            return f"the run {analysis.names[about]} has lost parts: restore those that rundelta verify names"
        case Cause.ERRORS:
            fails = analysis.other_errors and analysis.other_errors.verdict == FAILED
            cause = f"the check {'fails' if fails else 'cannot pass'} if errors count as failures ({errored(analysis)})"
            return f"{cause}: fix the errors, and rerun those episodes"
        case Cause.UNTESTED_CHANGE:
            return f"the incidence of {analysis.events[about].title} moved the wrong way: {BY_SHARE}"
        case Cause.PAST_MARGIN:
            return _past_margin(analysis, gate, about)
        case Cause.LACKING:
            return f"{lacking(analysis, gate.lacking, about, gate.worst_loss[about])}: run what is missing"
        case Cause.BLANKS:
            return f"{blanks(analysis, about)}: find out why, and rerun those episodes"
        case Cause.RUNS_DISAGREE:
            cause = f"the {cluster_noun(analysis)} of one side clearly disagree about {analysis.events[about].title}"
            return f"{cause}, and are too few to say by how much: compare at least six in all"
        case Cause.HORIZON:
            cut = counted(analysis.study.cut.b, "episode")
            return f"{cut} of {analysis.names[1]} ran past the other run's horizon: {ONE_HORIZON}"
        case Cause.UNSPENT:
            return f"nothing counts so far: {_budget_left(analysis)}"
        case Cause.FLAGS:
            word = "changed" if analysis.settings.fail_on == "any" else str(analysis.settings.fail_on)
            cause = look(analysis, np.asarray(gate.suspects.any(axis=0)), word)
            return f"{cause}, though not beyond doubt: rerun what is flagged, with more episodes"


def lacking(analysis: Analysis, conditions: Bools, event: int, loss: float) -> str:
    unit, lacks = (
        unit_of(analysis, event),
        "has no episodes to pair in" if analysis.outcomes.paired else "has no values in",
    )
    hidden = (
        f"a {loss_word(analysis)} of {unit.size(loss)}{unit.noun or ' in ' + analysis.events[event].title}"
    )
    lacks = "lacks" if analysis.grid.lacking[conditions].all() else lacks
    return f"{analysis.names[1]} {lacks} {counted(int(conditions.sum()), 'condition')}, which could hide {hidden}"


def blanks(analysis: Analysis, event: int) -> str:
    cells = analysis.family
    found = next(
        one.blanks for one, rows in zip(cells.measures, cells.rows, strict=True) if rows.start == event
    )
    return "{} has no value in {:,} of {:,} episodes before, and {:,} of {:,} after".format(
        cells.events[event].title, *found or ()
    )


def cluster_noun(analysis: Analysis) -> str:
    return {RUN: "runs", SOURCE_FILE: "files"}.get(
        str(analysis.study.cluster), f"values of {analysis.study.cluster}"
    )


def errored(analysis: Analysis) -> str:
    a, b = analysis.study.counts.a, analysis.study.counts.b
    before, after = (f"{arm.errored.sum():,} of {arm.rows.sum():,}" for arm in (a, b))
    return f"{before} episodes errored before, and {after} after"


def _budget_left(analysis: Analysis) -> str | None:
    if not ((looks := analysis.looks) and looks.budget):
        return None
    if (seen := looks.seen[looks.side]) < looks.budget:
        return f"go on, as {seen:,} of the budget's {looks.budget:,} episodes have been run"
    return f"the budget of {looks.budget:,} episodes is spent, so start again with a larger one"


def _past_margin(analysis: Analysis, gate: Gate, event: int) -> str:
    unit, title, loss = unit_of(analysis, event), analysis.events[event].title, gate.loss[event]
    margin = f"the margin is {unit.setting(gate.margins[event])}"
    if not np.isfinite(loss):
        return (
            f"there are too few episodes to bound a {loss_word(analysis)} in {title}, and {margin}: run more"
        )
    cause = (
        f"a {loss_word(analysis)} of {unit.size(loss)}{unit.noun} in {title} is not ruled out, and {margin}"
    )
    if left := _budget_left(analysis):
        return f"{cause}: {left}"
    lo, hi = (bound[event] for bound in overall_bounds(analysis.levels))
    reach = max(hi - lo, 1e-12) / 2 if np.isfinite(hi - lo) else loss
    supported = min(rounded_up(supported_margin(reach)), 0.99 if unit.noun else np.inf)
    design = (
        f"this design supports --margin {'' if unit.noun else analysis.events[event].name + '='}{supported:g}"
    )
    if _is_noisy(analysis) and analysis.study.cluster == RUN:  # a margin that wide would pass a broken system
        design = "those of one side differ widely, so leave out any that were broken"
    elif supported < loss:
        design = f"it may be real, as an unchanged system would stay within {unit.setting(supported)}"
    return f"{cause}: run {more_episodes(analysis)}; {design}"


def _is_noisy(analysis: Analysis) -> bool:
    """Whether most of the doubt comes from how runs or clusters differ."""
    return bool(analysis.spread and (~analysis.spread.pooled & (analysis.spread.inflation > 2)).any())


def more_episodes(analysis: Analysis) -> str:
    counts, gate = analysis.counts, analysis.gate
    growth = growth_to_settle(analysis.levels, analysis.rule.margins, gate.loss_seen if gate else None)
    if _is_noisy(analysis):
        return f"more {cluster_noun(analysis)}, not more episodes,"[: -1 if gate else None]
    if not growth <= MOST_GROWTH:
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
    for axis, name in analysis.axes.items():
        values = (column := analysis.compared_conditions[name]).filter(chosen)
        if values.n_unique() == 1 < column.n_unique():
            value = values[0]
            speaks = isinstance(value, str) and value[:1].isalpha() and value not in ("true", "false")
            shared.append(value if speaks else f"{axis} {axis_label(value)}")
    return f", all {joined(sorted(shared))}," if shared else ""
