"""What the tests of independent arms share: the size of a change, and its interval."""

from functools import cached_property

import numpy as np

from rundelta import stats
from rundelta.comparison.counts import Floats, Ints
from rundelta.comparison.methods.method import Interval, Method, stacked
from rundelta.stats import stratified


class Independent(Method):
    ci_method = "miettinen-nurminen"
    ci_basis = "score_rd"

    def interval(self, level: float) -> Interval:
        return stats.miettinen_nurminen(*self.effective, level)

    def pooled_delta(self, group: Ints) -> Floats:
        return stratified.mantel_haenszel(*self.strata(group)).reshape(len(self.counts.events), -1)

    def pooled_interval(self, group: Ints) -> Interval:
        events, (lo, hi) = len(self.counts.events), stratified.stratified_interval(*self.strata(group))
        return lo.reshape(events, -1), hi.reshape(events, -1)

    def strata(self, group: Ints) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Ints]:
        """Every cell's table and group, laid flat."""
        events_a, n_a, events_b, n_b = self._tables
        return events_a, n_a, events_b, n_b, stacked(group, len(self.counts.events))

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        return [column.ravel() for column in np.broadcast_arrays(*self.effective)]
