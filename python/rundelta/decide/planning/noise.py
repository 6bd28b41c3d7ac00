"""How noisy an event is, and what follows for the power of its test. There is a class for rates and one for numbers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, inf, log2, sqrt

import numpy as np
from scipy.special import bdtr, betaincinv

from rundelta import stats
from rundelta.decide.verdict import supported_margin
from rundelta.stats import means
from rundelta.stats.discrete import Family
from rundelta.stats.limits.grid import STEPS
from rundelta.stats.stratified import stratified_half_width

_MOST_FISHER = 2000  # beyond it, matching at random loses next to nothing and is far quicker to sum
_MOST_DISCRETE = 200  # episodes a condition, beyond which a test is charged as if it were continuous
TYPICAL = 512  # conditions that stand for a grid of any size


@dataclass(frozen=True, kw_only=True)
class Noise(ABC):
    """Sizes are `replicates` in each of so many `conditions`, on each side."""

    event: str | None = None
    unit: str = "rate"
    design_effect: float = 1.0
    run_sd: float = 0.0  # between runs of one system, beyond what their episodes explain

    @property
    @abstractmethod
    def before(self) -> float: ...

    @property
    @abstractmethod
    def variance(self) -> float:
        """Of the difference between an episode and its counterpart, with nothing changed."""

    @abstractmethod
    def room(self, sign: int) -> float: ...

    @abstractmethod
    def changes(self) -> Sequence[float]:
        """The sizes of change that an answer may name, rising."""

    @abstractmethod
    def power(self, change: float, replicates: int, conditions: int, paired: bool, alpha: float) -> float:
        """The chance that p is under `alpha` after this signed change."""

    @abstractmethod
    def margin(self, replicates: int, conditions: int, paired: bool) -> float:
        """The margin that a check of an unchanged system clears 19 times in 20."""

    def nulls(self, replicates: int, paired: bool) -> Family:
        """The null distributions to expect of `TYPICAL` conditions' tests."""
        return Family.continuous(TYPICAL)


@dataclass(frozen=True, kw_only=True)
class RateNoise(Noise):
    """A change turns every episode that has room to move with the same chance."""

    rate: float
    title: str | None = None  # of the event, for people
    discordance: float  # the chance that a rerun with nothing changed disagrees about an episode
    between: float = 0.0  # the share of an episode's variance that its condition explains

    @property
    def before(self) -> float:
        return self.rate

    @property
    def variance(self) -> float:
        return self.discordance * self.design_effect

    def room(self, sign: int) -> float:
        return self.rate if sign < 0 else 1 - self.rate

    def changes(self) -> Sequence[float]:
        return (np.arange(1, floor(max(self.rate, 1 - self.rate) * STEPS + 1e-6) + 1) / STEPS).tolist()

    def power(self, change: float, replicates: int, conditions: int, paired: bool, alpha: float) -> float:
        room, size = self.room(-1 if change < 0 else 1), abs(change)
        left = max(room - size, 0)
        if conditions == 1 and not paired and replicates <= _MOST_FISHER and self.design_effect == 1:
            return float(stats.fisher_power(room, left, replicates, replicates, alpha))
        # Unpaired episodes, matched at random in their condition, make a test just short of the real one.
        against = min(self.discordance / 2 * left / room, max(1 - size, 0) / 2)
        pairs = floor(replicates * conditions / self.design_effect)
        return float(stats.mcnemar_power(min(against + size, 1 - against), against, pairs, alpha))

    def margin(self, replicates: int, conditions: int, paired: bool) -> float:
        if paired:
            pairs = replicates * conditions / self.design_effect
            reach = float(stats.tango(pairs * self.discordance / 2, pairs * self.discordance / 2, pairs)[1])
        else:
            reach = stratified_half_width(
                self.rate, self.discordance, replicates, conditions, self.design_effect
            )
        return min(supported_margin(reach), 1)

    def nulls(self, replicates: int, paired: bool) -> Family:
        """From evenly spaced quantiles of the tables' margins, with the conditions' rates beta-distributed."""
        if replicates > _MOST_DISCRETE:
            return super().nulls(replicates, paired)
        evenly, rates = np.arange(0.5, TYPICAL) / TYPICAL, np.array([self.rate])
        if 0 < self.between < 1 and 0 < self.rate < 1:
            size = 1 / self.between - 1
            rates = betaincinv(self.rate * size, (1 - self.rate) * size, evenly[4::8])
        trials = replicates if paired else 2 * replicates
        if paired:
            unpaired = 2 * rates * (1 - rates)
            rates = np.minimum(unpaired * self.discordance / (unpaired.mean() or 1), 1)
        totals = bdtr(np.arange(trials + 1)[:, None], trials, rates).mean(axis=1).searchsorted(evenly)
        if paired:
            return Family.mcnemar(totals)
        return Family.fisher(totals // 2, replicates, totals - totals // 2, replicates)


@dataclass(frozen=True, kw_only=True)
class NumberNoise(Noise):
    """A change shifts every episode by the same amount."""

    unit: str = "number"
    value: float
    sd: float  # of the difference between an episode and its counterpart
    freedom: float  # of that estimate
    skew: float = 0.0
    tail: float | None = None  # for a quantile, the share of the values on its nearer side

    @property
    def before(self) -> float:
        return self.value

    @property
    def variance(self) -> float:
        return self.sd**2 * self.design_effect

    def room(self, sign: int) -> float:
        return inf

    def changes(self) -> Sequence[float]:
        return [float(f"{size:.3g}") for size in self.sd * np.logspace(-6, 3, 1801)]

    def power(self, change: float, replicates: int, conditions: int, paired: bool, alpha: float) -> float:
        episodes = replicates * conditions
        # A quantile's test sees only the episodes in the tail, and a few of those will be the before run's.
        if self.tail and episodes * self.tail < log2(2 / alpha):
            return 0.0
        return float(self._plan(episodes, paired).power(change, alpha))

    def margin(self, replicates: int, conditions: int, paired: bool) -> float:
        return float(self._plan(replicates * conditions, paired).margin(0.95, 0.95))

    def _plan(self, episodes: int, paired: bool) -> means.Plan:
        spread = means.Spread(sqrt(self.variance / (1 if paired else 2)), self.skew, self.freedom)
        return means.Plan(spread, episodes, None if paired else episodes)
