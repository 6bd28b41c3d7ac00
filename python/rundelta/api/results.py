"""The results that users hold."""

from pathlib import Path
from typing import Any

from rundelta.base.errors import InputError
from rundelta.comparison.analysis import Analysis
from rundelta.comparison.gate import FAILED, INCONCLUSIVE, PASSED
from rundelta.comparison.settings import Settings
from rundelta.comparison.study import Study


class Comparison(Analysis):
    """Did the change make things worse, where, and what could not have been seen?"""

    def __init__(self, study: Study, settings: Settings, root: Path | None = None) -> None:
        super().__init__(study, settings)
        self.root = root

    def to_json(self) -> str:
        """The whole result, as the Poisson format's comparison or check document."""
        from rundelta.comparison.document import to_json

        return to_json(self).decode()

    def to_markdown(self) -> str:
        """The result as a pull-request comment."""
        from rundelta.render.markdown import markdown

        return markdown(self)

    def __repr__(self) -> str:
        from rundelta.render.text import report

        return report(self).plain


class Check(Comparison):
    """A comparison as a gate: its `verdict` is passed, failed or inconclusive."""

    @property
    def passed(self) -> bool:
        return self.verdict == PASSED

    @property
    def exit_code(self) -> int:
        return {PASSED: 0, FAILED: 4, INCONCLUSIVE: 5}[self.verdict]

    def __bool__(self) -> bool:
        """So that `assert store.check(...)` fails when the check does not pass."""
        return self.passed


def comparison_settings(given: dict[str, Any]) -> Settings:
    if given.get("fail_on"):
        raise InputError("only a check has fail_on: call check in place of compare")
    return Settings.of(given)
