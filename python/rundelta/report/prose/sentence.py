"""The sentence: the overall change, where the word comes from, and what speaks against it."""

from typing import Any

import numpy as np
import polars as pl

from rundelta.base.numbers import decimals, points, signed, span
from rundelta.base.text import counted
from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import TOO_SMALL
from rundelta.decide.doubts import Cause
from rundelta.decide.verdict import overall_bounds
from rundelta.report.prose.doubts import doubt_text, look, loss_word, more_episodes, name_conditions
from rundelta.report.prose.events import by_interest
from rundelta.store.schema import axis_label
from rundelta.summaries.counts import Bools

MOST_EVENTS = 3
STANDS_OUT = 1.5  # a slice's change over the total's


def sentence(analysis: Analysis) -> str:
    clauses = [*_event_clauses(analysis), *_against(analysis)]
    gate = analysis.gate
    if gate is None and analysis.word == TOO_SMALL and analysis.settings.scope == "all":
        clauses.append(f"{more_episodes(analysis)} would settle it")
    elif gate and not gate.failed:
        clauses += [doubt_text(analysis, doubt) for doubt in analysis.doubts[:1]]
        if not analysis.doubts and np.isfinite(gate.loss).any():
            clauses.append(largest_loss(analysis, gate.loss))
    return "; ".join(clauses)


def largest_loss(analysis: Analysis, loss: np.ndarray) -> str:
    worst = int(loss.argmax())
    if loss[worst] <= 0:
        return f"any overall {loss_word(analysis)} is ruled out"
    event = f" in {analysis.events[worst].name}" if len(loss) > 1 else ""
    return f"the largest overall {loss_word(analysis)} not ruled out is {points(loss[worst])} points{event}"


def _event_clauses(analysis: Analysis) -> list[str]:
    order = by_interest(analysis)
    loud = int(np.hstack(list(analysis.levels.counted.values()))[order].any(axis=1).sum())
    told = order if len(order) <= MOST_EVENTS else order[: max(loud, 1)]
    clauses = [_overall(analysis, event) + _where(analysis, event) for event in told]
    if rest := order[len(told) :]:
        lo, hi = overall_bounds(analysis.levels)
        clauses.append(
            f"{counted(len(rest), 'other event')} stayed within {span(lo[rest].min(), hi[rest].max())} points"
        )
    return clauses


def _overall(analysis: Analysis, event: int) -> str:
    name, test = analysis.events[event].name, analysis.levels.overall.test
    delta, (lo, hi) = test.delta[event, 0], (bound[event] for bound in overall_bounds(analysis.levels))
    if lo > 0 or hi < 0:
        size, near, far = (points(change, decimals(lo, hi)) for change in (delta, *sorted((lo, hi), key=abs)))
        change = f"{'rose' if delta > 0 else 'fell'} {size} points ({near} to {far})"
    else:
        change = f"moved {signed(delta)} points ({span(lo, hi)})"
    if not analysis.outcomes.tests_the_change and (sign := analysis.levels.signs["overall"][event, 0]):
        when, link = "sooner" if sign > 0 else "later", "and" if sign * delta >= 0 else "but"
        return f"{name} came {when}, {link} its incidence {change}"
    return f"{name} {change}"


def _where(analysis: Analysis, event: int) -> str:
    signs = {level: rows[event] for level, rows in analysis.levels.signs.items()}
    present = [sign for sign in (1, -1) if any((row == sign).any() for row in signs.values())]
    if analysis.family.p.shape[1] == 1:
        soon = present and not analysis.outcomes.tests_the_change
        return f", and came {'sooner' if present[0] > 0 else 'later'}" if soon else ""
    lo, hi = (bound[event] for bound in overall_bounds(analysis.levels))
    by_interval = 0 if not analysis.outcomes.tests_the_change else int(lo > 0) - int(hi < 0)
    total = int(signs["overall"][0] or by_interval)
    source = _source_of_overall(analysis, event, total) if total in present else ""
    others = sorted(
        (sign for sign in present if sign != total), key=lambda s: -s * analysis.events[event].harm
    )
    verbs = ("came sooner", "came later") if not analysis.outcomes.tests_the_change else ("rose", "fell")
    moves = [f"{verbs[sign < 0]} {_places(analysis, event, sign)}" for sign in others]
    return f"{source or ' overall'}, but {', and '.join(moves)}" if moves else source


def _source_of_overall(analysis: Analysis, event: int, sign: int) -> str:
    """A place is named only where it sets itself apart: in a large grid, an even change counts in every slice."""
    total = analysis.family.p.shape[1]
    share = pl.col("conditions") / total
    ratio = pl.col("delta") / (analysis.levels.overall.test.delta[event, 0] or np.inf)
    slices = _slices(analysis, event, sign).with_columns(most=share * ratio > 0.5 + share / 2)
    if analysis.levels.counted["overall"][event, 0] and analysis.outcomes.tests_the_change:
        slices = slices.filter(pl.col("most") | (ratio >= STANDS_OUT))
    if slices.height:
        top = slices.row(0, named=True)
        return f", {'mostly' if top['most'] else 'most clearly'} {_slice_name(top)}"
    conditions = analysis.levels.signs["conditions"][event] == sign
    if conditions.any() and not conditions.all():
        return f", most clearly in {name_conditions(analysis, conditions)}"
    return f", across {'both' if total == 2 else f'the {total:,}'} conditions"


def _slice_name(row: dict[str, Any]) -> str:
    return f"where {row['axis']} is {axis_label(row['value'])}"


def _slices(analysis: Analysis, event: int, sign: int) -> pl.DataFrame:
    which = analysis.events[event]
    return analysis.counted_slices.filter(
        pl.col("event") == which.name, pl.col("verdict") == which.word(sign)
    )


def _places(analysis: Analysis, event: int, sign: int) -> str:
    places, slices = [], _slices(analysis, event, sign)
    if slices.height:
        others = f" (and in {counted(slices.height - 1, 'more slice')})" if slices.height > 1 else ""
        places.append(_slice_name(slices.row(0, named=True)) + others)
    conditions = analysis.levels.signs["conditions"][event] == sign
    if conditions.any():
        places.append(f"in {name_conditions(analysis, conditions)}")
    return " and ".join(places)


def _against(analysis: Analysis) -> list[str]:
    """The conditions flagged in a direction in which nothing counts."""
    if analysis.doubts and analysis.doubts[0].cause is Cause.FLAGS:
        return []
    counting = analysis.levels.all_signs
    looks: dict[str, Bools] = {}
    for place in sorted(by_interest(analysis)):
        event, flags, signs = analysis.events[place], analysis.family.direction[place], counting[place]
        for sign in (1, -1):
            if sign not in signs and sign in flags:
                looks[event.word(sign)] = looks.get(event.word(sign), False) | (flags == sign)
    return [look(analysis, chosen, word) for word, chosen in looks.items() if word != analysis.word]
