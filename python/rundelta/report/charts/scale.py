"""From values to pixels, with round ticks."""

from math import ceil, floor, log10

from rundelta.base.numbers import MINUS


class Scale:
    """Covers `lo` to `hi`, widened to whole steps of 1, 2 or 5 times a power of ten."""

    def __init__(self, lo: float, hi: float, start: float, end: float, spacing: float = 70) -> None:
        hi = hi if hi - lo > 1e-12 else lo + 0.01
        rough = (hi - lo) / max(abs(end - start) / spacing, 2)
        unit = 10.0 ** floor(log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.8)
        first, last = floor(lo / step + 1e-9), ceil(hi / step - 1e-9)
        self.ticks = [place * step for place in range(first, last + 1)]
        self.start, self.end = start, end
        self.lo, self.slope = first * step, (end - start) / ((last - first) * step)

    def __call__(self, value: float) -> float:
        return self.start + (value - self.lo) * self.slope


def change_tick(change: float) -> str:
    return f"{change * 100:+.6g}".replace("-", MINUS) if change else "0"


def number_tick(value: float) -> str:
    return f"{value + 0.0:,.7g}".replace("-", MINUS)


def percent_tick(share: float) -> str:
    return f"{share * 100:.6g}%"
