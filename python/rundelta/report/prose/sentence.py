"""The sentence: the overall change, where the word comes from, and what speaks against it."""

import numpy as np
import polars as pl

from rundelta.base.array_types import Bools
from rundelta.base.text import counted
from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import NO_CHANGE, TOO_SMALL
from rundelta.decide.doubts import Cause
from rundelta.decide.verdict import hidden_loss, overall_bounds
from rundelta.measures.units import UNITS
from rundelta.report.prose.doubts import doubt_text, lacking, look, loss_word, more_episodes
from rundelta.report.prose.events import by_interest, spoken, unit_of
from rundelta.report.terminal import LONGEST_LABEL, shortened

MOST_EVENTS = 3


def sentence(analysis: Analysis) -> str:
    clauses, gate = [*_event_clauses(analysis), *_against(analysis)], analysis.gate
    if gate is None and analysis.word == TOO_SMALL and analysis.settings.scope == "all":
        clauses.append(_unsettled(analysis))
    elif gate and not gate.failed:
        clauses += [doubt_text(analysis, doubt) for doubt in analysis.doubts[:1]]
        if not analysis.doubts and np.isfinite(gate.loss).any():
            clauses.append(_largest_loss(analysis, gate.loss))
    return "; ".join(clauses)


def _unsettled(analysis: Analysis) -> str:
    (lo, hi), hidden, margins = (
        overall_bounds(analysis.levels),
        hidden_loss(analysis.levels),
        analysis.rule.margins,
    )
    if (
        could_hide := (hidden > margins) & (np.maximum(-lo, hi) < hidden)
    ).any() and analysis.grid.lacking.any():
        return lacking(analysis, analysis.grid.lacking, event := int(could_hide.argmax()), hidden[event])
    return f"{more_episodes(analysis)} would settle it"


def _largest_loss(analysis: Analysis, loss: np.ndarray) -> str:
    worst = int((loss / analysis.family.scales).argmax())
    if loss[worst] <= 0:
        return f"any overall {loss_word(analysis)} is ruled out"
    unit, event = unit_of(analysis, worst), f" in {analysis.events[worst].title}" if len(loss) > 1 else ""
    tolerance = analysis.rule.tolerance(analysis.levels.overall.values[0])[worst, 0]
    within = f", within the tolerance of {unit.setting(tolerance)}" if loss[worst] <= tolerance else ""
    size = unit.size(loss[worst]) + unit.noun
    return f"the largest overall {loss_word(analysis)} not ruled out is {size}{event}{within}"


def _event_clauses(analysis: Analysis) -> list[str]:
    order = by_interest(analysis)
    loud = int(analysis.levels.all_signs[order].any(axis=1).sum())
    told = order if len(order) <= MOST_EVENTS else order[: max(loud, 1)]
    places = [_where(analysis, event) for event in told]
    clauses = [  # a place that the event before had too goes without saying
        _overall(analysis, event)
        + place * (place not in places[:at] or ", but" in place or place.startswith(", and"))
        for at, (event, place) in enumerate(zip(told, places, strict=True))
    ]
    if rest := order[len(told) :]:
        (lo, hi), unit = overall_bounds(analysis.levels), unit_of(analysis, rest[0])
        alike = all(unit_of(analysis, event).noun for event in rest) or len(rest) == 1
        ends, said = (lo[rest].min(), hi[rest].max()), "did not clearly change"
        if alike and np.isfinite(ends).all():
            said = f"stayed within {unit.span(*ends)}{unit.noun}"
        clauses.append(f"{counted(len(rest), 'other event')} {said}")
    return clauses


def _overall(analysis: Analysis, event: int) -> str:
    overall, unit = analysis.levels.overall, unit_of(analysis, event)
    delta, (lo, hi) = (
        overall.test.delta[event, 0],
        (bound[event] for bound in overall_bounds(analysis.levels)),
    )
    shares = [share[event, 0] for share in overall.relative]
    # A share says more than a number without its unit, unless it rounds to nothing.
    if not unit.noun and np.isfinite(shares).all() and np.abs(shares).max() >= 1e-4:
        unit, (delta, lo, hi) = UNITS["share"], shares
    if (lo > 0 or hi < 0) and analysis.word != NO_CHANGE:
        size, near, far = (unit.size(change, lo, hi) for change in (delta, *sorted((lo, hi), key=abs)))
        change = f"{'rose' if delta > 0 else 'fell'} {size}{unit.noun} ({near} to {far})"
    else:
        change = f"moved {unit.signed(delta)}{unit.noun} ({unit.span(lo, hi)})"
    return unit.told(analysis.events[event].title, change, analysis.levels.signs["overall"][event, 0], delta)


def _where(analysis: Analysis, event: int) -> str:
    levels, unit = analysis.levels, unit_of(analysis, event)
    present = [sign for sign in (1, -1) if sign in levels.all_signs[event]]
    by_interval = analysis.family.per_event(lambda measure, _: measure.tests_the_change)[event]
    if analysis.family.p.shape[1] == 1:
        return f", and {unit.verbs[present[0] < 0]}" if present and not by_interval else ""
    lo, hi = (bound[event] for bound in overall_bounds(levels))
    total = int(levels.signs["overall"][event, 0] or by_interval * (int(lo > 0) - int(hi < 0)))
    source = _source_of_overall(analysis, event, total) if total in present else ""
    others = sorted(
        (sign for sign in present if sign != total), key=lambda s: -s * analysis.events[event].harm
    )
    moves = [f"{unit.verbs[sign < 0]} {_places(analysis, event, sign)}" for sign in others]
    return f"{source or ' overall'}, but {', and '.join(moves)}" if moves else source


def _findings(analysis: Analysis, event: int, sign: int) -> pl.DataFrame:
    which = analysis.events[event]
    return analysis.findings.filter(event=which.name, verdict=which.word(sign))


def _source_of_overall(analysis: Analysis, event: int, sign: int) -> str:
    """A place is named only where it sets itself apart: in a large grid, an even change counts in every slice."""
    total, found = analysis.family.p.shape[1], _findings(analysis, event, sign)
    if found.is_empty():
        return f", across {'both' if total == 2 else f'the {total:,}'} conditions"
    share, whole = found["conditions"][0] / total, analysis.levels.overall.test.delta[event, 0] or np.inf
    mostly = found["level"][0] == "slice" and share * (found["delta"][0] or 0) / whole > 0.5 + share / 2
    return f", {'mostly' if mostly else 'most clearly'} {_places(analysis, event, sign)}"


def _places(analysis: Analysis, event: int, sign: int) -> str:
    """The first finding, and how many more there are."""
    found = _findings(analysis, event, sign)
    if found.is_empty():  # its complement speaks for it
        return "in some conditions"
    level, conditions = found["level"][0], int((analysis.levels.signs["conditions"][event] == sign).sum())
    more = conditions - 1 if (found["level"] == "condition").all() else found.height - 1
    noun = "more condition" if (found["level"] == "condition").all() else "more place"
    return (
        f"{'where' if level == 'slice' else 'in'} {shortened(found['label'][0], LONGEST_LABEL)}"
        + f" (and in {counted(more, noun)})" * bool(more)
    )


def _against(analysis: Analysis) -> list[str]:
    """The conditions flagged in a direction in which nothing counts."""
    if analysis.doubts and analysis.doubts[0].cause is Cause.FLAGS:
        return []
    counting = analysis.levels.all_signs
    looks: dict[str, Bools] = {}
    for place in sorted(by_interest(analysis)):
        event, flags, signs = analysis.events[place], analysis.levels.flags[place], counting[place]
        for sign in (1, -1):
            if sign not in signs and sign in flags:
                looks[event.word(sign)] = looks.get(event.word(sign), False) | (flags == sign)
    return [look(analysis, chosen, spoken(word)) for word, chosen in looks.items() if word != analysis.word]
