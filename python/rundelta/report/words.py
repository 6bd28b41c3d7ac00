"""How the terminal, the charts and the pages spell a row and colour its word."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import inf
from os.path import commonprefix
from typing import Any

from rundelta.base.numbers import p_value
from rundelta.base.text import printable
from rundelta.measures.units import UNITS, Unit
from rundelta.report.prose.events import spoken

Row = dict[str, Any]

_TONES = {
    **dict.fromkeys(("worse", "failed", "damaged"), "worse"),
    **dict.fromkeys(("safer", "better", "passed", "no significant change"), "safer"),
    **dict.fromkeys(
        ("trade", "mixed", "too small to tell", "inconclusive", "partial", "interrupted"), "doubt"
    ),
    "higher": "higher",
    "lower": "lower",
}


def tone(word: str | None) -> str:
    """The style class of a verdict or a status."""
    return _TONES.get((word or "").rstrip("?"), "plain")


def unit(row: Row) -> Unit:
    return UNITS[row.get("value_unit", "rate")]


def word(row: Row) -> str:
    """A question mark follows a flag that does not count."""
    return "" if row["verdict"] == "unchanged" else spoken(row["verdict"]) + ("" if row["counted"] else "?")


def change(row: Row) -> str:
    """As finely as its interval, so that it never seems to lie outside it."""
    if row["delta"] is None:
        return ""
    return unit(row).signed(row["delta"], row["ci_lo"], row["ci_hi"])


def interval(row: Row) -> str:
    lo, hi = row["ci_lo"], row["ci_hi"]
    return (
        ""
        if lo is None and hi is None
        else unit(row).span(-inf if lo is None else lo, inf if hi is None else hi)
    )


def relative(row: Row) -> str:
    share = row.get("relative")
    if share is None and row["delta"] is not None and row["before"]:
        share = row["delta"] / abs(row["before"])
    return "" if share is None else UNITS["share"].signed(share)


def relative_interval(row: Row) -> str:
    lo, hi = row.get("relative_lo"), row.get("relative_hi")
    return "" if lo is None or hi is None else UNITS["share"].span(lo, hi)


def measures(row: Row, test: str = "p") -> tuple[str, str, str, str, str]:
    """Before, after, the change, its interval, and `p` or `q`."""
    chance = "" if row[test] is None else p_value(row[test])
    return unit(row).value(row["before"]), unit(row).value(row["after"]), change(row), interval(row), chance


def limit(row: Row, way: str) -> str:
    """The smallest `rise` or `fall` that would be flagged, or why there is none."""
    size = row[f"mde_{way}"]
    return (row[f"mde_{way}_note"] or "none") if size is None else unit(row).size(size)


def tip(row: Row) -> str:
    moved = "no change measured" if row["delta"] is None else change(row) + unit(row).noun
    ends = (
        ""
        if row["before"] is None
        else f"{unit(row).value(row['before'])} → {unit(row).value(row['after'])}, "
    )
    return f"{row['condition'][:300]}: {ends}{moved} {word(row)}".rstrip()


def shared_start(texts: Sequence[str]) -> int:
    """How many characters they all begin with."""
    return len(commonprefix(texts))  # noqa: RUF071 (these are not paths)


def kept_apart(
    texts: Sequence[str], cut: Callable[[str], str], contexts: Sequence[int] = (6, 0)
) -> list[str]:
    """Each text as `cut` shortens it, but those that it would make alike lose what they share instead.

    They keep as many characters of `contexts` around their difference as fit. The last resort is a number.
    """
    alike = defaultdict[str, list[str]](list)
    for text in dict.fromkeys(texts):
        alike[cut(text)].append(text)
    found = {text: short for short, group in alike.items() for text in group}
    for group in (group for group in alike.values() if len(group) > 1 and contexts):
        start = shared_start(group)
        end = shared_start([text[start:][::-1] for text in group])
        start, end = (max(shared - contexts[0], 0) for shared in (start, end))
        cores = ["…" * bool(start) + text[start : len(text) - end] + "…" * bool(end) for text in group]
        found |= zip(group, kept_apart(cores, cut, contexts[1:]), strict=True)
    times = Counter(found.values())
    numbered = {
        text: f"{short[:-3]} #{place}"
        for place, (text, short) in enumerate(found.items(), 1)
        if times[short] > 1
    }
    return [numbered.get(text, found[text]) for text in texts]


def shortened_apart(texts: Sequence[str], most: int) -> list[str]:
    """To about `most` characters, and printable."""
    half = most // 2
    return kept_apart(
        texts, lambda text: printable(text if len(text) <= most else f"{text[:half]}…{text[-half:]}")
    )
