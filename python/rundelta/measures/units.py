"""How each kind of measure is spelled for a reader."""

from math import floor, isfinite, log10

from rundelta.base.numbers import MINUS, decimals, percent, points, setting_points, signed, span


class Unit:
    """Of rates, which change by percentage points. `lo` and `hi` say how fine the digits must be."""

    noun = " points"
    verbs = "rose", "fell"  # of what the tests are about
    heading = ""  # over the column of words

    def value(self, value: float | None) -> str:
        return percent(value)

    def size(self, change: float, lo: float | None = None, hi: float | None = None) -> str:
        return points(change, 1 if lo is None or hi is None else decimals(lo, hi))

    def signed(self, change: float, lo: float | None = None, hi: float | None = None) -> str:
        return signed(change, 1 if lo is None or hi is None else decimals(lo, hi))

    def span(self, lo: float, hi: float) -> str:
        return span(lo, hi)

    def setting(self, size: float) -> str:
        """A margin, tolerance or threshold."""
        return setting_points(size)

    def told(self, name: str, change: str, tested: float, delta: float) -> str:
        """A clause from the `change` in words, and the sign of an overall test that counts."""
        return f"{name} {change}"


class Time(Unit):
    """The numbers are the incidence, and the tests are of how soon an event comes."""

    verbs = "came sooner", "came later"
    heading = "how soon"

    def told(self, name: str, change: str, tested: float, delta: float) -> str:
        if not tested:
            return f"{name} {change}"
        return f"{name} {self.verbs[int(tested < 0)]}, {'and' if tested * delta >= 0 else 'but'} its incidence {change}"


class Number(Unit):
    """In the column's own unit, which only the user knows."""

    noun = ""

    def value(self, value: float | None) -> str:
        return "–" if value is None else MINUS * bool(value < 0) + _digits(value, 4)

    def size(self, change: float, lo: float | None = None, hi: float | None = None) -> str:
        width = 0 if lo is None or hi is None else hi - lo
        fine = change and 0 < width < abs(change) / 10 and isfinite(change)
        return _digits(change, min(2 + floor(log10(abs(change) / width)), 8) if fine else 3)

    def signed(self, change: float, lo: float | None = None, hi: float | None = None) -> str:
        return _sign(change) + self.size(change, lo, hi)

    def span(self, lo: float, hi: float) -> str:
        return f"{self.signed(lo, lo, hi)} to {self.signed(hi, lo, hi)}"

    def setting(self, size: float) -> str:
        return _digits(size, 3)

    def told(self, name: str, change: str, tested: float, delta: float) -> str:
        """A quantile can stay on a tied value while the episodes around it move."""
        if not tested or tested * delta > 0:
            return f"{name} {change}"
        return f"{name} {change}, but {'more' if tested > 0 else 'fewer'} episodes have high values"


class Share(Unit):
    """A change as a percentage of the value before."""

    noun = ""

    def size(self, change: float, lo: float | None = None, hi: float | None = None) -> str:
        coarse = abs(change) >= 0.095 and (lo is None or hi is None or hi - lo >= 0.03)
        return (f"{abs(change) * 100:,.0f}" if coarse else super().size(change, lo, hi)) + "%"

    def signed(self, change: float, lo: float | None = None, hi: float | None = None) -> str:
        return _sign(change) + self.size(change, lo, hi)

    def span(self, lo: float, hi: float) -> str:
        return f"{self.signed(lo, lo, hi)} to {self.signed(hi, lo, hi)}"


def _sign(change: float) -> str:
    return "+" if change > 0 else MINUS if change < 0 else ""


def _digits(number: float, significant: int) -> str:
    size = abs(number)
    if not isfinite(size):
        return "∞"
    if not 1e-5 <= size < 1e15:
        return f"{size:.{significant}g}"
    return f"{size:,.{max(significant - 1 - floor(log10(size)), 0)}f}"


UNITS = {"rate": Unit(), "time": Time(), "number": Number(), "share": Share()}
