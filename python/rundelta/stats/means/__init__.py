"""Changes in the mean of a number, in independent arms or in pairs: tests, intervals, limits and plans."""

from rundelta.stats.means.designs import Arms, Pairs
from rundelta.stats.means.intervals import Change
from rundelta.stats.means.limits import Plan, Spread

__all__ = ["Arms", "Change", "Pairs", "Plan", "Spread"]
