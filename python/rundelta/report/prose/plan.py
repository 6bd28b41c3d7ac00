"""A plan in words."""

from collections.abc import Mapping

from rundelta.base.numbers import joined
from rundelta.base.text import counted
from rundelta.decide.planning.answers import MOST_EPISODES, Answer, Stopping
from rundelta.decide.planning.design import Design
from rundelta.decide.planning.noise import Noise, RateNoise
from rundelta.measures.units import UNITS

MOST_LISTED = 3
RAGGED = 1.5  # the largest condition over the smallest; less is a few lost episodes


def sentence(design: Design, overall: Answer) -> str:
    one = (
        "overall change"
        if design.pooled
        else "change in a single condition"
        if design.conditions > 1
        else "change"
    )
    if overall.change is None:
        return f"with {_size(design, overall)}, no {one} is large enough to be caught reliably"
    change = f"{'an' if design.pooled else 'a'} {one} of {_change(overall)}"
    if overall.power is None:
        return (
            f"{change} takes more than {MOST_EPISODES:,} episodes a {'side' if design.source_runs else 'run'}"
        )
    return f"with {_size(design, overall)}, {change} is caught {_often(overall.power)}"


def details(
    design: Design,
    overall: Answer,
    condition: Answer,
    measures: Mapping[str, Answer],
    margins: Mapping[str, float],
    stopping: Stopping | None,
) -> list[tuple[str, str]]:
    lines = [
        ("isolated", _one_condition(design, condition) if design.pooled else ""),
        ("measures", _measures([found for event, found in measures.items() if event != overall.event])),
        ("margin", _margins(design, overall, margins, measures) if margins else ""),
        ("stopping", _stopping(overall, stopping) if stopping else ""),
        ("rates" if overall.unit == "rate" else "values", _source(design, overall)),
        ("runs", _runs(design, overall) if design.source_runs else ""),
        ("times", "this plans for how often events come; log-rank also sees how soon" * design.timed),
        ("pairing", _pairing(design, overall)),
        ("levels", _levels(design, overall) if overall.in_play else ""),
    ]
    return [line for line in lines if line[1]]


def _size(design: Design, answer: Answer) -> str:
    each = counted(answer.replicates or 0, "episode")
    each = f"{each} a condition ({answer.episodes:,} a run)" if design.conditions > 1 else f"{each} a run"
    return f"{answer.runs:,} runs a side and {each}" if answer.runs else each


def _change(answer: Answer) -> str:
    size = UNITS[answer.unit].setting(answer.change or 0)
    if answer.unit == "rate":
        return size
    return f"{size} in {answer.event}" + (f" ({_percent(answer.relative)})" if answer.relative else "")


def _percent(share: float, fine: bool = False) -> str:
    return f"{share * 100:,.0f}%" if share >= 1 else f"{share * 100:.{4 if fine else 3}g}%"


def _often(power: float) -> str:
    shown = "over 99%" if power > 0.99 else "under 1%" if power < 0.01 else f"{power:.0%}"
    return f"{shown} of the time"


def _move(design: Design, answer: Answer) -> str:
    rates = " to ".join(
        _percent(rate or 0, (answer.change or 1) < 0.005) for rate in (answer.rate_before, answer.rate_after)
    )
    noise = _noise(design, answer)
    return f"{noise.title} from {rates}" if isinstance(noise, RateNoise) and noise.title else rates


def _noise(design: Design, answer: Answer) -> Noise:
    return next((noise for noise in design.overall if noise.event == answer.event), design.overall[0])


def _one_condition(design: Design, answer: Answer) -> str:
    if answer.change is None:
        return f"no change in a single condition is sure to be caught with {_size(design, answer)}"
    where = "a single condition" if answer.unit == "rate" else "the noisiest condition alone"
    change = f"a change of {_change(answer)} in {where}"
    if answer.power is None:
        return f"{change} is out of reach"
    move = f" ({_move(design, answer)})" if answer.unit == "rate" else ""
    return f"{change}{move} is caught {_often(answer.power)} with {_size(design, answer)}"


def _measures(answers: list[Answer]) -> str:
    each = [_change(found) if found.change else f"no change in {found.event}" for found in answers]
    return f"that size catches {joined(each)}" if each else ""


def _margins(
    design: Design, overall: Answer, margins: Mapping[str, float], measures: Mapping[str, Answer]
) -> str:
    size = counted(overall.replicates or 0, "episode") + (" a condition" if design.conditions > 1 else "")
    size = f"{overall.runs:,} such runs a side" if overall.runs else size
    options = [f"--margin {event}={margin:g}" for event, margin in margins.items() if event in measures]
    if rates := {event: margin for event, margin in margins.items() if event not in measures}:
        if (widest := max(rates.values())) >= 1:
            return f"no margin can be ruled out with {size}: run more before gating on it"
        each = joined([f"{event} {margin:g}" for event, margin in rates.items()])
        own = f" ({each})" if len(set(rates.values())) > 1 and len(rates) <= MOST_LISTED else ""
        options.insert(0, f"--margin {widest:g}{own}")
    return f"a check of {size} supports {' '.join(options)}: an unchanged system clears it 19 times in 20"


def _stopping(overall: Answer, stopping: Stopping) -> str:
    margin = ("" if overall.unit == "rate" else f"{overall.event}=") + f"{stopping.margin:.3g}"
    return (
        f"checked after every round with --budget {stopping.budget} --margin {margin}, that loss is caught "
        f"{_often(stopping.power)}; expect {stopping.changed:,} episodes a run then, and "
        f"{stopping.unchanged:,} if nothing changed"
    )


def _source(design: Design, overall: Answer) -> str:
    grid = counted(design.conditions, "condition")
    least, most = design.source_sizes or (1, 1)
    if most >= RAGGED * least:
        grid += f" given equal weight (it has {least:,} to {most:,} episodes in each)"
    source = f"those of {design.source[0]}, over {grid}" if design.source else f"as stated, in {grid}"
    return source + (
        f"; the hardest change to see is {_move(design, overall)}" if overall.rate_before is not None else ""
    )


def _runs(design: Design, overall: Answer) -> str:
    noise = _noise(design, overall)
    unit, basis = UNITS[noise.unit], f"going by {counted(design.source_runs or 0, 'run')} before"
    if not noise.run_sd:
        return f"runs of one system differ by no more than their episodes explain, {basis}"
    size = f"{unit.size(noise.run_sd)}{unit.noun} in {noise.event}"
    return f"runs of one system differ by {size} beyond their episodes' luck, {basis}; only more runs lessen that"


def _pairing(design: Design, overall: Answer) -> str:
    if not design.paired:
        return "none: each run draws its own episodes"
    if design.discordance_from == "rates":
        return "no gain is assumed: give two runs as a pilot, or --discordance"
    basis = f"as in {' against '.join(design.source)}" if design.discordance_from == "pilot" else "as stated"
    if not isinstance(noise := _noise(design, overall), RateNoise):
        return f"pairs differ by about {UNITS[noise.unit].size(noise.variance**0.5)} in {noise.event}"
    text = f"{_percent(noise.discordance)} of pairs disagree, {basis}"
    if noise.design_effect >= 1.005:
        text += f"; keys shared between conditions cost {noise.design_effect:.3g} times the episodes"
    return text


def _levels(design: Design, overall: Answer) -> str:
    several = len(overall.in_play) > 1
    use = f"is shared by {joined(overall.in_play)}" if several else f"goes to the {overall.in_play[0]} level"
    events = f", over {design.events} events" if design.events > 1 else ""
    may_slice = design.pooled and design.conditions > 2 and not (design.source or design.slices)
    return f"q = {design.q:g} {use}{events}{'; with several axes, add --slices' * may_slice}"
