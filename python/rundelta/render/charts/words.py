"""How charts and pages spell a row's numbers and colour its words."""

from typing import Any

from rundelta.comparison.prose.numbers import points, signed
from rundelta.render.digest import word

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


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def limit(row: dict[str, Any], way: str) -> str:
    """The smallest `rise` or `fall` that would be flagged, or why there is none."""
    size = row[f"mde_{way}"]
    return (row[f"mde_{way}_note"] or "none") if size is None else points(size)


def tip(row: dict[str, Any]) -> str:
    change = "no change measured" if row["delta"] is None else f"{signed(row['delta'])} points"
    ends = "" if row["before"] is None else f"{percent(row['before'])} → {percent(row['after'])}, "
    return f"{row['condition'][:300]}: {ends}{change} {word(row)}".rstrip()
