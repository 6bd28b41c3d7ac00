"""What fresh and saved results both do: show themselves, and go out as a bundle."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import polars as pl

from rundelta.comparison.gate import FAILED, INCONCLUSIVE, PASSED

if TYPE_CHECKING:
    from rundelta.comparison.result import Result
    from rundelta.report.charts import Chart
    from rundelta.store.run import Run


class Shown(ABC):
    """Mixed into a class that fits `Result`."""

    @abstractmethod
    def _stored_runs(self) -> list[Run]:
        """Both runs, if a store holds them as this result read them; otherwise none."""

    @abstractmethod
    def _origin(self) -> tuple[str | None, tuple[str | None, ...]]:
        """The ids of the artifact and of the runs, where there are any."""

    @property
    def _result(self) -> Result:
        return cast("Result", self)

    @cached_property
    def changes(self) -> pl.DataFrame:
        """What else differs between the runs, by their evidence: `changed`, `unchanged` or `unknown`, a row a fact.

        A difference is not a cause.
        """
        from rundelta.api.evidence import changes

        return changes(self._stored_runs())

    def publish(self, path: str | os.PathLike[str]) -> Path:
        """Publish the cells as the new generation of the bundle at `path`, and return its folder."""
        from rundelta.artifacts.publishing import publish

        return publish(self._result, Path(path), *self._origin(), self._stored_runs())

    def chart(
        self,
        kind: str = "overall",
        event: str | None = None,
        condition: str | Mapping[str, Any] | None = None,
    ) -> Chart:
        """Draw `overall`, `heatmap`, `differences`, `limits`, or one condition's `incidence`."""
        from rundelta.report.charts import chart

        return chart(self._result, kind, event, condition)

    def to_html(self) -> str:
        """The result as one self-contained page."""
        from rundelta.report.pages import report_html

        return report_html(self._result)

    def to_markdown(self) -> str:
        """The result as a pull-request comment."""
        from rundelta.report.markdown import markdown

        return markdown(self._result)

    def _repr_html_(self) -> str:
        from rundelta.report.pages import notebook_html

        return notebook_html(self._result)

    def __repr__(self) -> str:
        from rundelta.report.text import report

        return report(self._result).plain


class Gated:
    """A result whose `verdict` is passed, failed or inconclusive."""

    @property
    def passed(self) -> bool:
        return cast("Result", self).verdict == PASSED

    @property
    def exit_code(self) -> int:
        return {PASSED: 0, FAILED: 4, INCONCLUSIVE: 5}[cast("Result", self).verdict]

    def __bool__(self) -> bool:
        """So that `assert store.check(...)` fails when the check does not pass."""
        return self.passed
