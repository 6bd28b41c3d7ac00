"""The results that users hold."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rundelta.api.shown import Gated, Shown
from rundelta.base.errors import InputError
from rundelta.comparison.analysis import Analysis
from rundelta.comparison.settings import Settings
from rundelta.comparison.study import Study
from rundelta.store.run import Run

if TYPE_CHECKING:
    from rundelta.api.saved import SavedResult


class Comparison(Shown, Analysis):
    """Did the change make things worse, where, and what could not have been seen?"""

    def __init__(self, study: Study, settings: Settings, root: Path | None = None) -> None:
        super().__init__(study, settings)
        self.root = root

    def to_json(self) -> str:
        """The whole result, as the Poisson format's comparison or check document."""
        from rundelta.comparison.document import to_json

        return to_json(self).decode()

    def save(self) -> SavedResult:
        """Save the result in its store, unless it is there already, and return it as saved."""
        from rundelta.api.saved import open_saved
        from rundelta.artifacts.saving import save, stored_runs
        from rundelta.dashboard import refresh

        root = self.root or stored_runs(self)[0].root
        saved = save(self, root)
        refresh(root)
        return open_saved(saved.folder)

    def _stored_runs(self) -> list[Run]:
        return [run for run in self.study.runs if isinstance(run, Run)]

    def _origin(self) -> tuple[str | None, tuple[str | None, ...]]:
        from rundelta.artifacts.identity import identify

        if not (runs := self._stored_runs()):
            return None, (None, None)
        return identify(self, runs, full=True)["id"], tuple(run.id for run in runs)


class Check(Gated, Comparison):
    """A comparison as a gate: its `verdict` is passed, failed or inconclusive."""


def comparison_settings(given: dict[str, Any]) -> Settings:
    if given.get("fail_on"):
        raise InputError("only a check has fail_on: call check in place of compare")
    return Settings.of(given)
