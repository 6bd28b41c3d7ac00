"""Numbers as a reader wants them."""

from collections.abc import Sequence
from math import ceil, floor, log10

MINUS = "−"


def decimals(lo: float, hi: float) -> int:
    """How many it takes, in points, to tell an interval's ends apart."""
    return min(max(-floor(log10((hi - lo) * 100 or 1)), 1), 4)


def points(change: float, places: int = 1) -> str:
    """The size of a change of rate, in percentage points. A small one is never rounded to nothing."""
    size = abs(change) * 100
    return f"{size:.{max(places, -floor(log10(size))) if 5e-5 < size < 0.095 else places}f}"


def signed(change: float, places: int = 1) -> str:
    size = points(change, places)
    return size if float(size) == 0 else f"{'+' if change > 0 else MINUS}{size}"


def span(lo: float, hi: float) -> str:
    return f"{signed(lo, decimals(lo, hi))} to {signed(hi, decimals(lo, hi))}"


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def setting_points(change: float) -> str:
    """A margin or threshold: `10 points`, `1 point`."""
    return f"{change * 100:.4g} point{'s' if abs(change - 0.01) > 1e-12 else ''}"


def p_value(p: float) -> str:
    if p < 1e-300:
        return "<1e-300"
    return f"{p:.2g}" if p >= 1e-3 else f"{p:.0e}".replace("e-0", "e-")


def rounded_up(value: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (floor(log10(value)) - 1)
    return float(f"{ceil(value / unit - 1e-9) * unit:.2g}")


def joined(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
