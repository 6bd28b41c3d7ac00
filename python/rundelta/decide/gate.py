"""The gate: passed, failed, or inconclusive with its causes."""

from functools import cached_property

import numpy as np

from rundelta.base.array_types import Bools, Floats
from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings
from rundelta.decide.cells import Cells
from rundelta.decide.levels import Levels, Pooled
from rundelta.decide.rule import Rule
from rundelta.decide.verdict import overall_bounds, worst_bounds
from rundelta.summaries.counts import Counts

PASSED, FAILED, INCONCLUSIVE = "passed", "failed", "inconclusive"
EXIT_CODES = {PASSED: 0, FAILED: 4, INCONCLUSIVE: 5}


class Gate:
    """The gate's own tests on one reading of the counts. `grid` also has the conditions not compared."""

    def __init__(self, levels: Levels, grid: Counts, rule: Rule, settings: Settings) -> None:
        self.levels, self.grid, self.rule, self.margins = levels, grid, rule, rule.margins
        _refuse_without_success(levels)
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

    def _beyond_tolerance(self, signs: Floats, tests: Pooled | Cells) -> Bools:
        """The failing signs, less those whose interval does not lie wholly past a tolerance."""
        failing = self.failing(signs)
        if not (failing & self.rule.tolerates).any():
            return failing
        (lo, hi), tolerance = tests.interval, self.rule.tolerance(tests.values[0])
        return failing & (~self.rule.tolerates | np.where(signs > 0, lo > tolerance, -hi > tolerance))

    @cached_property
    def against(self) -> dict[str, Bools]:
        """Per level, the tests that fail the check."""
        levels, signs = self.levels, self.levels.signs
        in_slices = self.failing(signs["slices"])
        chosen = np.asarray(in_slices.any(axis=0))
        slices = Pooled(levels.cells, levels.slices.groups.chosen(chosen))
        in_slices[:, chosen] = self._beyond_tolerance(signs["slices"][:, chosen], slices)
        return {
            "overall": self._beyond_tolerance(signs["overall"], levels.overall),
            "slices": in_slices,
            "conditions": self._beyond_tolerance(signs["conditions"], levels.cells),
        }

    @cached_property
    def failed(self) -> bool:
        return any(failing.any() for failing in self.against.values())

    @cached_property
    def suspects(self) -> Bools:
        """The cells flagged in a failing direction."""
        return self._beyond_tolerance(self.levels.flags, self.levels.cells)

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
        tested[tested] = self.levels.cells.stacked(lambda measure, _: [measure.sizes[0] > 0], [False])[0].all(
            axis=0
        )
        return (self.grid.a.n > 0) & ~tested

    @cached_property
    def worst_loss(self) -> Floats:
        """The same as `loss`, had the lacking conditions gone as badly as they can."""
        return self._reach(*worst_bounds(self.levels))

    def loss_if_cut(self, episodes: int) -> Floats:
        """The same as `loss`, had this many more of the after run's episodes ended in each event."""
        lo, hi = overall_bounds(self.levels)
        are_outcomes = np.array([bool(event.labels) for event in self.levels.cells.events])
        return self._reach(lo, hi + are_outcomes * episodes / self.grid.b.n.sum())


def _refuse_without_success(levels: Levels) -> None:
    """From 0% to 0% nothing was lost, but most likely nothing was read right."""
    cells = levels.cells
    for measure, rows in zip(cells.measures, cells.rows, strict=True):
        good = np.array([event.kind == "success" and event.unit != "number" for event in measure.events])
        seen = np.nansum(cells.values[0][rows] + cells.values[1][rows], axis=1) > 0
        has_credit = any(event.name == "credit" and event.labels for event in cells.events)
        if good.any() and not seen[good].any() and not has_credit:
            name = measure.events[good.argmax()].title
            raise InputError(
                f"no episode of either run is a success ({name}), so the check could not fail: "
                "check --success, --outcome and any pass mark, and that the files hold the successes too"
            )
