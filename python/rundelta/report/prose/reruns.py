"""What reruns settled, in words."""

import polars as pl

from rundelta.base.numbers import p_value
from rundelta.base.text import counted
from rundelta.decide.gate import FAILED
from rundelta.decide.reruns import CLEARED, CONFIRMED, OPEN, Settling
from rundelta.measures.units import UNITS
from rundelta.report.prose.doubts import doubt_text
from rundelta.store.schema import condition_label

MOST_NAMED = 5


def sentence(settling: Settling) -> str:
    first, leads = settling.first, settling.leads
    confirmed, cleared, left = (leads.filter(status=status).height for status in (CONFIRMED, CLEARED, OPEN))
    text = f"of {counted(leads.height, 'lead')}, the reruns confirm {confirmed or 'none'} and clear {cleared or 'none'}"
    text += f", which leaves {left} open" * bool(left)
    if first.verdict == FAILED:
        return f"{text}; the first runs fail by themselves"
    if settling.verdict == FAILED:
        return text if confirmed else f"{text}; taken together they did get worse"
    if settling.doubts:
        return f"{text}; {doubt_text(*settling.doubts[0])}"
    if flagged := leads.filter("flagged", status=OPEN).height:
        return f"{text}; {counted(flagged, 'flagged lead')} must be cleared to pass: rerun with more episodes"
    if settling.again.gate and settling.again.gate.suspects.any():
        return f"{text}; the reruns flag a condition, though not beyond doubt: rerun with more episodes"
    return f"{text}; nothing that was flagged stands against the change"


def details(settling: Settling) -> list[tuple[str, str]]:
    leads, q = settling.leads, settling.first.settings.q
    units = {event.name: UNITS[event.unit] for event in settling.first.events}

    def told(lead: dict) -> str:
        unit, name = units[lead["event"]], condition_label(lead["config"])
        if lead["delta"] is None:
            return f"{name} (not rerun)"
        return f"{name} ({lead['event']} {unit.signed(lead['delta'])}{unit.noun}, p {p_value(lead['p'])})"

    def named(some: pl.DataFrame) -> str:
        more = [f"and {some.height - MOST_NAMED:,} more"] * (some.height > MOST_NAMED)
        return ", ".join([*map(told, some.head(MOST_NAMED).iter_rows(named=True)), *more])

    sure = (
        f"a lead that did not change is confirmed at most {q * 100:g}% of the time, however many were rerun; "
        "one is cleared when the reruns rule out half of the loss first seen, or the threshold if that is more"
    )
    lines = [(status, named(leads.filter(status=status))) for status in (CONFIRMED, OPEN, CLEARED)]
    compared = f"{' → '.join(settling.first.names)}, rerun as {' → '.join(settling.again.names)}"
    return [line for line in (*lines, ("how sure", sure), ("compared", compared)) if line[1]]
