"""How the terminal, the charts and the pages spell a row and colour its word."""

from typing import Any

from rundelta.base.numbers import decimals, p_value, percent, points, signed, span

Row = dict[str, Any]

_TONES = {
    **dict.fromkeys(("worse", "failed", "damaged"), "worse"),
    **dict.fromkeys(("safer", "passed", "no significant change"), "safer"),
    **dict.fromkeys(
        ("trade", "mixed", "too small to tell", "inconclusive", "partial", "interrupted"), "doubt"
    ),
    "higher": "higher",
    "lower": "lower",
}


def tone(word: str | None) -> str:
    """The style class of a verdict or a status."""
    return _TONES.get((word or "").rstrip("?"), "plain")


def word(row: Row) -> str:
    """A question mark follows a flag that does not count."""
    return "" if row["verdict"] == "unchanged" else row["verdict"] + ("" if row["counted"] else "?")


def change(row: Row) -> str:
    """As finely as its interval, so that it never seems to lie outside it."""
    if row["delta"] is None:
        return ""
    return signed(row["delta"], 1 if row["ci_lo"] is None else decimals(row["ci_lo"], row["ci_hi"]))


def interval(row: Row) -> str:
    return "" if row["ci_lo"] is None else span(row["ci_lo"], row["ci_hi"])


def measures(row: Row, test: str = "p") -> tuple[str, str, str, str, str]:
    """Before, after, the change, its interval, and `p` or `q`."""
    chance = "" if row[test] is None else p_value(row[test])
    return percent(row["before"]), percent(row["after"]), change(row), interval(row), chance


def limit(row: Row, way: str) -> str:
    """The smallest `rise` or `fall` that would be flagged, or why there is none."""
    size = row[f"mde_{way}"]
    return (row[f"mde_{way}_note"] or "none") if size is None else points(size)


def tip(row: Row) -> str:
    moved = "no change measured" if row["delta"] is None else f"{change(row)} points"
    ends = "" if row["before"] is None else f"{percent(row['before'])} → {percent(row['after'])}, "
    return f"{row['condition'][:300]}: {ends}{moved} {word(row)}".rstrip()
