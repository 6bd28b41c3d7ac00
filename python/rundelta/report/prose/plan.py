"""A plan in words."""

from rundelta.base.numbers import joined, setting_points
from rundelta.base.text import counted
from rundelta.decide.planning.answers import MOST_EPISODES, Answer
from rundelta.decide.planning.design import Design

MOST_LISTED = 3
RAGGED = 1.5  # the largest condition over the smallest; less is a few lost episodes


def sentence(design: Design, overall: Answer) -> str:
    where = "overall change" if design.conditions > 1 else "change"
    if overall.change is None:
        return f"with {_size(design, overall)}, no {where} is large enough to be caught reliably"
    change = f"{'an' if design.conditions > 1 else 'a'} {where} of {setting_points(overall.change)}"
    if overall.power is None:
        return f"{change} takes more than {MOST_EPISODES:,} episodes a run"
    return f"with {_size(design, overall)}, {change} is caught {_often(overall.power)}"


def details(
    design: Design, overall: Answer, condition: Answer, margins: dict[str, float]
) -> list[tuple[str, str]]:
    lines = [
        ("isolated", _one_condition(design, condition) if design.conditions > 1 else ""),
        ("margin", _margins(design, overall, margins) if margins else ""),
        ("rates", _rates(design, overall)),
        ("pairing", _pairing(design, overall)),
        ("levels", _levels(design, overall) if overall.in_play else ""),
    ]
    return [line for line in lines if line[1]]


def _size(design: Design, answer: Answer) -> str:
    each = counted(answer.replicates or 0, "episode")
    return f"{each} a condition ({answer.episodes:,} a run)" if design.conditions > 1 else f"{each} a run"


def _percent(share: float, fine: bool = False) -> str:
    return f"{share * 100:.{4 if fine else 3}g}%"


def _often(power: float) -> str:
    shown = "over 99%" if power > 0.99 else "under 1%" if power < 0.01 else f"{power:.0%}"
    return f"{shown} of the time"


def _move(answer: Answer) -> str:
    rates = " to ".join(
        _percent(rate or 0, (answer.change or 1) < 0.005) for rate in (answer.rate_before, answer.rate_after)
    )
    return f"{answer.event} from {rates}" if answer.event else rates


def _one_condition(design: Design, answer: Answer) -> str:
    if answer.change is None:
        return f"no change in a single condition is sure to be caught with {_size(design, answer)}"
    change = f"a change of {setting_points(answer.change)} in a single condition"
    if answer.power is None:
        return f"{change} is out of reach"
    return f"{change} ({_move(answer)}) is caught {_often(answer.power)} with {_size(design, answer)}"


def _margins(design: Design, overall: Answer, margins: dict[str, float]) -> str:
    size = counted(overall.replicates or 0, "episode") + (" a condition" if design.conditions > 1 else "")
    widest = max(margins.values())
    if widest >= 1:
        return f"no margin can be ruled out with {size}: run more before gating on it"
    each = joined([f"{event} {margin:g}" for event, margin in margins.items()])
    own = f" ({each})" if len(set(margins.values())) > 1 and len(margins) <= MOST_LISTED else ""
    return (
        f"a check of {size} supports --margin {widest:g}{own}: an unchanged system clears it 19 times in 20"
    )


def _rates(design: Design, overall: Answer) -> str:
    grid = counted(design.conditions, "condition")
    least, most = design.source_sizes or (1, 1)
    if most >= RAGGED * least:
        grid += f" given equal weight (it has {least:,} to {most:,} episodes in each)"
    source = f"those of {design.source[0]}, over {grid}" if design.source else f"as stated, in {grid}"
    return source + (f"; the hardest change to see is {_move(overall)}" if overall.power is not None else "")


def _pairing(design: Design, overall: Answer) -> str:
    if not design.paired:
        return "none: each run draws its own episodes"
    if design.discordance_from == "rates":
        return "no gain is assumed: give two runs as a pilot, or --discordance"
    noise = next((noise for noise in design.overall if noise.event == overall.event), design.overall[0])
    basis = f"as in {' against '.join(design.source)}" if design.discordance_from == "pilot" else "as stated"
    text = f"{_percent(noise.discordance)} of pairs disagree, {basis}"
    if noise.design_effect >= 1.005:
        text += f"; keys shared between conditions cost {noise.design_effect:.3g} times the episodes"
    return text


def _levels(design: Design, overall: Answer) -> str:
    several = len(overall.in_play) > 1
    use = f"is shared by {joined(overall.in_play)}" if several else f"goes to the {overall.in_play[0]} level"
    events = f", over {design.events} events" if design.events > 1 else ""
    hint = (
        "" if design.source or design.slices or design.conditions < 3 else "; with several axes, add --slices"
    )
    return f"q = {design.q:g} {use}{events}{hint}"
