"""The labelled lines under the verdict: how sure it is, what to do, and what was compared."""

import numpy as np

from rundelta.base.numbers import joined, p_value, points, span
from rundelta.base.text import counted
from rundelta.decide import caveats
from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import NO_CHANGE, TOO_SMALL
from rundelta.decide.verdict import overall_bounds, untested_change
from rundelta.report.prose import unseen
from rundelta.report.prose.doubts import BY_SHARE, ONE_HORIZON, doubt_text, errored, loss_word
from rundelta.report.prose.events import by_interest, harms
from rundelta.store.schema import condition_label

# The lines that belong with the verdict; the others can wait until after the tables.
_FIRST = ("how sure", "next", "also", "errors", "horizon", "peeking")
Lines = list[tuple[str, str]]


def first_and_rest(lines: Lines) -> tuple[Lines, Lines]:
    return [line for line in lines if line[0] in _FIRST], [line for line in lines if line[0] not in _FIRST]


def details(analysis: Analysis) -> Lines:
    lines = [
        ("how sure", _how_sure(analysis)),
        ("next", _next(analysis)),
        *(("also", doubt_text(analysis, doubt)) for doubt in analysis.doubts[1:]),
        ("errors", _other_word(analysis)),
        ("horizon", _one_sided_cut(analysis)),
        ("peeking", _peeking(analysis)),
        ("not seen", unseen.blind_spots(analysis)),
        ("leads", unseen.leads(analysis)),
        ("left out", unseen.left_out(analysis)),
        ("trades", trade_line(analysis)),
        *(("read", note) for note in analysis.study.notes),
        ("compared", _compared(analysis)),
    ]
    return [(label, text) for label, text in lines if text]


def _how_sure(analysis: Analysis) -> str:
    levels = analysis.levels
    if not levels.words:
        return _how_unsure(analysis)
    event = by_interest(analysis)[0]  # the one that the sentence begins with
    tests = [
        ("overall", levels.overall.test, " overall"),
        ("slices", levels.slices.test, " in a slice"),
        ("conditions", analysis.family, " in a condition" if analysis.family.p.shape[1] > 1 else ""),
    ]
    counting = ((test.p[event][levels.counted[level][event]], where) for level, test, where in tests)
    p = next(p_value(found.min()) + where for found, where in counting if found.size)
    text = f"unlikely to be chance (p {p}; false alarms are held to {analysis.settings.q * 100:g}%)"
    row = analysis.overall.row(event, named=True)
    if row["counted"] and row["sample_p"] is not None and row["sample_lo"] < 0 < row["sample_hi"]:
        text += f", but on other conditions it may not hold ({span(row['sample_lo'], row['sample_hi'])})"
    return text


def _how_unsure(analysis: Analysis) -> str:
    """An interval that leaves out zero reads as a finding, so the line says why it is none."""
    levels, (lo, hi) = analysis.levels, overall_bounds(analysis.levels)
    largest = f"an overall change of up to {points(max(-lo.min(), hi.max()))} points is not ruled out"
    if analysis.settings.scope == "conditions":
        return f"no single condition clearly changed; {largest}"
    if "overall" in levels.in_play and ((lo > 0) | (hi < 0)).any() and analysis.outcomes.tests_the_change:
        needed = levels.share / len(np.unique(levels.overall.same_test_as))
        bar = f"it takes {p_value(needed)} to hold false alarms to {analysis.settings.q * 100:g}% in all"
        return f"could still be chance (p {p_value(levels.overall.test.p.min())} overall; {bar})"
    return f"nothing clearly changed; {largest}"


def _next(analysis: Analysis) -> str | None:
    """None where the sentence has just said it: the way out of a doubt, or the episodes that would settle it."""
    if step := _investigate(analysis) or (None if analysis.gate else _complete(analysis)):
        return step
    if analysis.doubts or (analysis.word == TOO_SMALL and not analysis.gate):
        return "run more episodes: rundelta plan says how many" if analysis.settings.scope != "all" else None
    return _proceed(analysis)


def _investigate(analysis: Analysis) -> str | None:
    """Where to look, when something counts against the change."""
    gate = analysis.gate
    if gate is None and not harms(analysis).all():
        return "to learn if this is worse, name the good outcome with --success, or bad ones with --failure"
    against = gate.failing if gate else lambda signs: signs * harms(analysis) > 0
    bad = {level: against(signs) for level, signs in analysis.levels.signs.items()}
    if bad["conditions"].any() and not analysis.axes:
        return "to learn where, name the columns that make the conditions with --axis"
    if bad["conditions"].any():
        worst = unseen.label(analysis, np.argmax(np.abs(analysis.family.delta) * bad["conditions"]))
        why = f", where the {loss_word(analysis)} is largest" if analysis.family.p.shape[1] > 1 else ""
        return f"read the episodes of {worst}{why}"
    if bad["slices"].any():
        return "read the episodes of the slices that moved: no single condition stands out"
    if not bad["overall"].any():
        return None
    if suspects := int(against(analysis.family.direction).any(axis=0).sum()):
        return f"read the episodes of the {counted(suspects, 'flagged condition')} first"
    return "look for a cause that the conditions share: no single one stands out"


def _complete(analysis: Analysis) -> str | None:
    """What is missing before a comparison can be relied on. A check has its doubts for this."""
    if analysis.other_errors and analysis.other_errors.word in ("worse", "trade"):
        return "find out why more episodes errored"
    if analysis.study.cut.one_sided and analysis.study.truncated:
        return ONE_HORIZON
    if (untested_change(analysis.levels)[:, None] * harms(analysis) > 0).any():
        return BY_SHARE
    if suspects := int((analysis.family.direction * harms(analysis) > 0).any(axis=0).sum()):
        return f"rerun the {counted(suspects, 'condition')} flagged worse, with more episodes"
    lacking = int(analysis.grid.lacking.sum())
    return f"run the {counted(lacking, 'condition')} that {analysis.names[1]} lacks" if lacking else None


def _proceed(analysis: Analysis) -> str:
    if analysis.settings.scope == "conditions":
        return "no single condition stands against the change; --scope all also tests the total"
    if analysis.settings.fail_on in ("higher", "lower"):
        return f"no {loss_word(analysis)} was found, which is all that this check looks for"
    if analysis.word == NO_CHANGE:
        return "go ahead if that much is acceptable; rundelta plan says what it takes to see less"
    return "go ahead: nothing that these runs can show stands against the change"


def _other_word(analysis: Analysis) -> str | None:
    other = analysis.other_errors
    if other is None or other.word == analysis.word:
        return None
    method = f" --method {other.outcomes.method}" if other.outcomes.method != analysis.outcomes.method else ""
    return (
        f"with --errors {other.settings.errors}{method} the change reads '{other.word}': {errored(analysis)}"
    )


def _one_sided_cut(analysis: Analysis) -> str | None:
    cut = analysis.study.cut
    if not (cut.one_sided and cut.total):
        return None
    return (
        f"the runs were allowed different times, so {cut.a:,} episodes before and {cut.b:,} after were cut short "
        "and match no event, whatever they ended in"
    )


def _peeking(analysis: Analysis) -> str | None:
    runs = [f"{run['run_name']} ({run['reason']})" for run in caveats.peeking(analysis.study)]
    warning = "stopping when the answer looks right makes false alarms likelier"
    return f"{joined(runs)}: {warning}" if runs else None


def trade_line(analysis: Analysis) -> str | None:
    trades = caveats.trades(analysis.formal, analysis.counts.conditions)
    if trades.is_empty():
        return None
    first = trades.row(0, named=True)
    swap = f"{joined(first['safer_events'])} for {joined(first['worse_events'])}"
    where = condition_label(first["config"])
    return f"{counted(trades.height, 'condition')} traded one event for another, as with {swap} in {where}"


def _compared(analysis: Analysis) -> str:
    method, truncated = analysis.outcomes, analysis.study.truncated
    before, after = int(method.shares.n_a.sum()), int(method.shares.n_b.sum())
    widening = method.design_effect(analysis.levels.overall.groups).max() ** 0.5
    sizes = f"{counted(before, 'episode')} a run" if before == after else f"{before:,} and {after:,} episodes"
    parts = [
        " → ".join(analysis.names),
        counted(analysis.family.p.shape[1], "condition"),
        counted(before, "pair") if method.paired else sizes,
        method.title,
        f"shared {analysis.study.pair_by} values widen the total {widening:.1f}×" if widening >= 1.1 else "",
        f"{counted(truncated, 'episode')} cut at the horizon" if truncated else "",
    ]
    return " · ".join(filter(None, parts))
