"""P-values and intervals that stay valid however often one looks at a growing run.

With t the share of the information seen so far, a test's normal score z makes z·√t a Brownian motion. A rule is a
boundary for that motion, so it needs no memory of earlier looks.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtr, ndtri

from rundelta.base.array_types import Floats
from rundelta.stats.arrays.arguments import inner_share, share
from rundelta.stats.arrays.roots import find_root
from rundelta.stats.intervals import quantile

EARLY_ALARMS = 0.01  # from all the looks before the end of a run that declared no budget

# The r of the boundary a·(1 + r·t). Any steeper, an unchanged system takes longer; any flatter, a changed one does.
_SLOPE = 2.0
# A normal random walk overshoots a boundary by 0.5826 deviations of a step. Counts are not quite normal, and with
# all of that credited, a loss at the margin passed up to 2.8% of the time.
_OVERSHOOT = 0.8 * 0.5826
_MIXTURE = 8.0  # information in units of the mixture's, at which its 95% interval is tightest
_SUREST = 1 - 1e-15  # a float holds no level much nearer 1, and a look that errs so seldom costs nothing


class Look(ABC):
    """What a look makes of the p-values and intervals of a fixed size. With no information, p is 1."""

    @abstractmethod
    def p(self, p: ArrayLike) -> Floats:
        """The two-sided p whose chance of ever falling to alpha is at most alpha. It is never below `p`."""

    @abstractmethod
    def z(self, level: float) -> Floats:
        """The standard errors that intervals must reach for all of them to hold the truth at this level."""

    def level(self, level: float) -> Floats:
        """The level at which to take this look's fixed-size interval."""
        return np.minimum(1 - 2 * ndtr(-self.z(level)), _SUREST)


@dataclass(frozen=True)
class Budgeted(Look):
    """A look at a `share`, from 0 to 1, of a budget: Anderson's (1960) straight boundary.

    Where looks come only at the ends of so many equal `rounds`, the motion has overshot by the time that it is
    seen, and the boundary is lowered to match (Siegmund 1985).
    """

    share: ArrayLike
    rounds: float = np.inf

    def p(self, p: ArrayLike) -> Floats:
        p, t = share("p", p), share("share", self.share)
        intercept = (_score(p) * np.sqrt(t) + self._overshoot * (t > 0)) / (1 + _SLOPE * t)
        return np.clip(2 * _crossed(intercept, 0, 1), p, 1)

    @np.errstate(divide="ignore")
    def z(self, level: float) -> Floats:
        t = share("share", self.share)
        boundary = _intercept(1 - level) * (1 + _SLOPE * t) - self._overshoot * (t > 0)
        return np.maximum(boundary / np.sqrt(t), quantile(level))

    @property
    def _overshoot(self) -> float:
        """The limit for many rounds is a little too much for a few."""
        return _OVERSHOOT / self.rounds**0.5 * (1 - 1 / self.rounds)


@dataclass(frozen=True)
class OpenEnded(Look):
    """A look at a run that may grow for ever: Robbins's (1970) normal mixture.

    `share` is the information over that of a size chosen before the run, and may pass 1.
    """

    share: ArrayLike

    def p(self, p: ArrayLike) -> Floats:
        p, t = share("p", p), _MIXTURE * np.asarray(self.share, np.float64)
        return np.clip(np.exp((np.log1p(t) - _score(p) ** 2 * t / (1 + t)) / 2), p, 1)

    @np.errstate(divide="ignore")
    def z(self, level: float) -> Floats:
        t = _MIXTURE * np.asarray(self.share, np.float64)
        return np.sqrt((1 + 1 / t) * (np.log1p(t) - 2 * np.log1p(-inner_share("level", level))))


@dataclass(frozen=True)
class Early(Look):
    """A look before the end of a run that will be judged, once complete, as if nobody had looked.

    Judged at `q` like any others, all such looks together raise a false alarm with a chance of `EARLY_ALARMS`.
    """

    look: Look
    q: float

    def p(self, p: ArrayLike) -> Floats:
        return np.minimum(self.look.p(p) * max(self.q / EARLY_ALARMS, 1), 1)

    def z(self, level: float) -> Floats:
        return self.look.z(1 - (1 - level) / max(self.q / EARLY_ALARMS, 1))


@np.errstate(divide="ignore")
def information_share(n_a: ArrayLike, n_b: ArrayLike, planned_a: ArrayLike, planned_b: ArrayLike) -> Floats:
    """The information in two independent arms, over that of their planned sizes."""
    return (np.divide(1, planned_a) + np.divide(1, planned_b)) / (np.divide(1, n_a) + np.divide(1, n_b))


def budget_power(drift: ArrayLike, alpha: float = 0.05) -> Floats:
    """The chance that a budgeted test counts at some look, pointing the true way.

    `drift` is the true change in standard errors of the whole budget, and `alpha` is two-sided.
    """
    return _crossed(_intercept(alpha), np.abs(drift), 1)


def budget_used(drift: ArrayLike, alpha: float = 0.05) -> Floats:
    """The share of the budget to expect, stopping as soon as the test counts."""
    done = _crossed(_intercept(alpha), np.abs(drift)[..., None], np.arange(0.5, 1000) / 1000)
    return 1 - done.mean(axis=-1)


def budget_inflation(alpha: float = 0.05, power: float = 0.95) -> float:
    """The budget that has the power of a fixed design, over that design's size."""
    intercept, power = _intercept(alpha), float(inner_share("power", power, alpha / 2))
    drift = _root(lambda drift: _crossed(intercept, drift, 1) - power)
    return float(drift / (quantile(1 - alpha) + ndtri(np.float64(power)))) ** 2


def _score(p: Floats) -> Floats:
    """A p that underflowed counts as the least float, so that a tiny share still weighs against it."""
    return -ndtri(np.maximum(p / 2, 5e-324))


def _crossed(intercept: Floats | float, drift: Floats | float, t: Floats | float) -> Floats:
    """The chance that a Brownian motion with this drift has met the upper boundary by `t`."""
    gain, root = drift - _SLOPE * intercept, np.sqrt(t)
    returned = np.exp(2 * intercept * gain + log_ndtr(-(gain * t + intercept) / root))
    return ndtr((gain * t - intercept) / root) + returned


def _intercept(alpha: float) -> float:
    """Where the boundaries start that an unchanged system meets with a chance of `alpha`."""
    goal = np.log(inner_share("alpha", alpha) / 2)
    return _root(lambda intercept: goal - np.log(np.maximum(_crossed(intercept, 0, 1), 5e-324)))


def _root(rising: Callable[[Floats], Floats]) -> float:
    zero = np.zeros(1)
    return float(find_root(lambda x, _: rising(x), zero, rising(zero), zero + 100, zero + 2)[0])
