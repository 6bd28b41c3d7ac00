"""The gate: passed, failed, or inconclusive with its causes."""

from functools import cached_property

import numpy as np

from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings
from rundelta.decide.levels import Levels
from rundelta.decide.verdict import margins, overall_bounds
from rundelta.summaries.counts import Bools, Counts, Floats

PASSED, FAILED, INCONCLUSIVE = "passed", "failed", "inconclusive"
EXIT_CODES = {PASSED: 0, FAILED: 4, INCONCLUSIVE: 5}


class Gate:
    """The gate's own tests on one reading of the counts. `grid` also has the conditions not compared."""

    def __init__(self, levels: Levels, grid: Counts, settings: Settings) -> None:
        self.levels, self.grid = levels, grid
        self.margins = margins(levels, settings)
        harm, by_harm = np.array([event.harm for event in levels.cells.events]), settings.fail_on == "worse"
        if by_harm and not harm.all():
            unknown = listing(event.name for event in levels.cells.events if not event.kind)
            raise InputError(
                f"a check must know whether more of {unknown} is good or bad: name the good outcome with "
                "--success, or the bad ones with --failure"
            )
        self.rise_fails = (settings.fail_on in ("higher", "any")) | (by_harm & (harm > 0))
        self.fall_fails = (settings.fail_on in ("lower", "any")) | (by_harm & (harm < 0))

    def failing(self, signs: Floats) -> Bools:
        return np.where(signs > 0, self.rise_fails[:, None], self.fall_fails[:, None] & (signs < 0))

    @cached_property
    def failed(self) -> bool:
        return bool(self.failing(self.levels.all_signs).any())

    @cached_property
    def suspects(self) -> Bools:
        """The cells flagged in a failing direction."""
        return self.failing(self.levels.cells.direction)

    def _reach(self, lo: Floats, hi: Floats) -> Floats:
        return np.maximum(np.where(self.rise_fails, hi, -np.inf), np.where(self.fall_fails, -lo, -np.inf))

    @cached_property
    def loss(self) -> Floats:
        """Per event, the largest overall change in a failing direction that is not ruled out."""
        return self._reach(*overall_bounds(self.levels))

    @property
    def loss_seen(self) -> Floats:
        delta = self.levels.overall.test.delta[:, 0]
        return self._reach(delta, delta)

    @cached_property
    def lacking(self) -> Bools:
        """The conditions with outcomes before that the test could not use: none after, or none that pair."""
        tested = self.grid.comparable.copy()
        tested[tested] = self.levels.cells.measures[0].sizes[0] > 0
        return (self.grid.a.n > 0) & ~tested

    @cached_property
    def worst_loss(self) -> Floats:
        """The same as `loss`, had the lacking conditions gone as badly as they can."""
        lo, hi = overall_bounds(self.levels)
        cells = self.levels.cells
        ends = (
            one.worst_case(lo[rows], hi[rows]) for one, rows in zip(cells.measures, cells.rows, strict=True)
        )
        return self._reach(*np.hstack(list(ends)))

    def loss_if_cut(self, episodes: int) -> Floats:
        """The same as `loss`, had this many more of the after run's episodes ended in each event."""
        lo, hi = overall_bounds(self.levels)
        return self._reach(lo, hi + episodes / self.grid.b.n.sum())
