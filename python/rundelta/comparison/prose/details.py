"""The labelled lines under the verdict: how sure it is, what to do, and what could not be seen."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from rundelta.base.text import counted
from rundelta.comparison import caveats
from rundelta.comparison.cells import NO_CHANGE, TOO_SMALL
from rundelta.comparison.prose.doubts import errored
from rundelta.comparison.prose.numbers import joined, p_value, points, setting_points, signed, span
from rundelta.comparison.prose.sentence import by_interest, more_episodes
from rundelta.comparison.verdict import overall_bounds
from rundelta.store.schema import condition_label

if TYPE_CHECKING:
    from rundelta.comparison.analysis import Analysis

# The lines that belong with the verdict; the others can wait until after the tables.
FIRST = ("how sure", "next", "also", "errors", "peeking")
MOST_LEADS = 2


def details(analysis: Analysis) -> list[tuple[str, str]]:
    lines = [
        ("how sure", _how_sure(analysis)),
        ("next", _next(analysis)),
        *(("also", f"{doubt.cause}: {doubt.way_out}") for doubt in analysis.doubts[1:]),
        ("errors", _other_word(analysis)),
        ("peeking", _peeking(analysis)),
        ("not seen", _not_seen(analysis)),
        ("leads", _leads(analysis)),
        ("left out", _left_out(analysis)),
        ("trades", trade_line(analysis)),
        ("compared", _compared(analysis)),
    ]
    return [(label, text) for label, text in lines if text]


def _how_sure(analysis: Analysis) -> str:
    event, levels = by_interest(analysis)[0], analysis.levels
    if levels.words:
        tests = {
            "overall": levels.overall.test.p,
            "slices": levels.slices.test.p,
            "conditions": analysis.family.p,
        }
        p = min(tests[level][counts].min(initial=1) for level, counts in levels.counted.items())
        text = f"chance alone gives a verdict at most {analysis.settings.q * 100:g}% of the time (clearest p {p_value(p)})"
    else:
        lo, hi = overall_bounds(levels)
        text = f"nothing stands out from chance, but an overall change of up to {points(max(-lo.min(), hi.max()))} points could hide"
    row = analysis.overall.row(event, named=True)
    if row["counted"] and row["sample_p"] is not None and row["sample_lo"] < 0 < row["sample_hi"]:
        text += (
            f"; on other conditions like these it may not hold ({span(row['sample_lo'], row['sample_hi'])})"
        )
    return text


def _next(analysis: Analysis) -> str:
    if analysis.doubts:
        return analysis.doubts[0].way_out
    if not all(event.kind for event in analysis.events) and analysis.gate is None:
        return (
            "name the good outcome with --success, or the bad ones with --failure, to learn if this is worse"
        )
    harm = np.array([[event.harm] for event in analysis.events])
    gate, signs = analysis.gate, analysis.levels.signs
    bad = {level: gate.failing(sign) if gate else sign * harm > 0 for level, sign in signs.items()}
    if bad["conditions"].any() and analysis.family.p.shape[1] > 1:
        worst = np.argmax(np.abs(analysis.family.delta) * bad["conditions"])
        return f"read the episodes of {_label(analysis, worst)} first: it lost the most"
    if bad["slices"].any():
        return "read the episodes of the slices that got worse: no single condition is to blame"
    if bad["overall"].any() or bad["conditions"].any():
        return "look for a cause that all episodes share"
    if gate is None and (suspects := int((analysis.family.direction * harm > 0).any(axis=0).sum())):
        return f"rerun the {counted(suspects, 'condition')} flagged worse, with more episodes"
    if gate is None and analysis.word == TOO_SMALL:
        settled = analysis.settings.scope == "all"
        return (
            f"run {more_episodes(analysis)}" if settled else "run more episodes; rundelta plan says how many"
        )
    if gate is None and analysis.word == NO_CHANGE:
        return "go ahead if a change of that size is acceptable; rundelta plan says what a smaller one takes"
    return "go ahead: nothing that these runs can show stands against the change"


def _label(analysis: Analysis, cell: np.intp) -> str:
    conditions = analysis.counts.conditions
    return condition_label(conditions["config"][int(cell) % conditions.height])


def _other_word(analysis: Analysis) -> str | None:
    other = analysis.other_errors
    if other is None or other.word == analysis.word:
        return None
    return f"with --errors {other.settings.errors} the change reads '{other.word}': {errored(analysis)}"


def _peeking(analysis: Analysis) -> str | None:
    runs = [
        f"{run['run_name']} is {run['reason']}".replace("is resumed", "was resumed")
        for run in caveats.peeking(analysis.study)
    ]
    return (
        f"{joined(runs)}: stopping when the answer looks right makes false alarms likelier" if runs else None
    )


def _not_seen(analysis: Analysis) -> str:
    cells, total = analysis.family, analysis.family.p.shape[1]
    unflaggable = (~cells.flaggable).any(axis=0)
    blind = int((~cells.can_tell & ~cells.flagged).any(axis=0)[~unflaggable].sum())
    threshold = setting_points(analysis.threshold)

    def some(count: int) -> str:
        return (
            f"{count:,} of {total:,} conditions"
            if count < total
            else f"all {total:,} conditions"
            if total > 1
            else "the condition"
        )

    parts = []
    if count := int(unflaggable.sum()):
        parts.append(
            f"{some(count)} {'has' if count == 1 else 'have'} too few episodes to be flagged alone, whatever happens"
        )
    if blind:
        needed = np.fmax(cells.verdict_limits.rise, cells.verdict_limits.fall)[~cells.can_tell]
        typical = (
            f" (it takes about {np.ceil(np.median(needed) * 100):.0f})" if np.isfinite(needed).all() else ""
        )
        parts.append(f"{some(blind)} could miss a change of {threshold}{typical}")
    if not parts and cells.can_tell.any():
        parts.append(
            f"a change of under {points(np.nanmax(cells.told))} points in one condition could be missed"
        )
    return "; ".join(parts)


def _leads(analysis: Analysis) -> str | None:
    """The largest moves that neither count nor are flagged."""
    cells = analysis.family
    if cells.p.shape[1] == 1:
        return None
    harm = np.array([[event.harm] for event in analysis.events])
    size = (np.where(harm, cells.delta * harm, np.abs(cells.delta)) * ~cells.flagged).ravel()
    large = np.flatnonzero(
        (size > 0) & ((size >= analysis.threshold) | (cells.p.ravel() < analysis.settings.q))
    )
    leads = []
    for cell in large[np.lexsort((cells.p.flat[large], -size[large]))][:MOST_LEADS]:
        event = f"{analysis.events[cell // cells.p.shape[1]].name} " if len(analysis.events) > 1 else ""
        leads.append(f"{_label(analysis, cell)} ({event}{signed(cells.delta.flat[cell])})")
    return f"could be chance, worth a rerun: {', '.join(leads)}" if leads else None


def _left_out(analysis: Analysis) -> str:
    grid, counts, parts = analysis.grid, analysis.counts, []
    for name, arm, other in zip(analysis.names, (grid.a, grid.b), (grid.b, grid.a), strict=True):
        if only := int(((arm.n > 0) & (other.n == 0)).sum()):
            parts.append(f"{counted(only, 'condition')} with outcomes only in {name}")
    if neither := int(((grid.a.n == 0) & (grid.b.n == 0)).sum()):
        parts.append(f"{counted(neither, 'condition')} with no outcome at all")
    if analysis.settings.errors == "drop" and (before := grid.a.errored.sum()) + (
        after := grid.b.errored.sum()
    ):
        parts.append(f"errored episodes, {before:,} before and {after:,} after")
    if unmatched := int(
        (counts.a.n + counts.b.n - analysis.method.shares.n_a - analysis.method.shares.n_b).sum()
    ):
        parts.append(f"{counted(unmatched, 'episode')} without a partner")
    return "; ".join(parts)


def trade_line(analysis: Analysis) -> str | None:
    trades = caveats.trades(analysis.family)
    if trades.is_empty():
        return None
    first = trades.row(0, named=True)
    example = f"{joined(first['safer_events'])} for {joined(first['worse_events'])} in {condition_label(first['config'])}"
    return f"{counted(trades.height, 'condition')} traded one event for another, as with {example}"


def _compared(analysis: Analysis) -> str:
    study, shares = analysis.study, analysis.method.shares
    paired = analysis.method.mde_test == "mcnemar"
    episodes = (
        counted(int(shares.n_a.sum()), "pair")
        if paired
        else f"{shares.n_a.sum():,} and {shares.n_b.sum():,} episodes"
    )
    parts = [
        " → ".join(analysis.names),
        counted(analysis.family.p.shape[1], "condition"),
        episodes,
        analysis.method.title,
    ]
    if study.truncated:
        parts.append(f"{counted(study.truncated, 'episode')} cut at the horizon")
    return " · ".join(parts)
