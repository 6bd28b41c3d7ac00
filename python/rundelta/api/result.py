"""The result that users hold, fresh or saved."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from rundelta.base.errors import InputError
from rundelta.base.forks import NeedsThreads
from rundelta.decide.flips import episodes, flips
from rundelta.decide.gate import EXIT_CODES, PASSED
from rundelta.report.content import Fresh
from rundelta.store import buckets

if TYPE_CHECKING:
    from rundelta.api.reruns import Settled
    from rundelta.artifacts.descriptor import Descriptor
    from rundelta.artifacts.fragility import Fragility
    from rundelta.artifacts.layered import LayeredReport
    from rundelta.artifacts.reading import Saved
    from rundelta.report.charts import Chart
    from rundelta.summaries.filters import Where


class Result(NeedsThreads):
    """Did the change make things worse, where, and what could not have been seen?

    Each part is computed, or read from its artifact, when it is first asked for.
    """

    def __init__(self, content: Fresh | Saved) -> None:
        self._content = content

    @property
    def kind(self) -> str:
        """`comparison` or `check`."""
        return self._content.kind

    @property
    def names(self) -> tuple[str, str]:
        """What the two sides are called."""
        return self._content.names

    @property
    def verdict(self) -> str:
        """The answer in a word."""
        return self._content.verdict

    @property
    def sentence(self) -> str:
        """The answer in a sentence: the overall change, and where the word comes from."""
        return self._content.sentence

    @property
    def details(self) -> list[tuple[str, str]]:
        """The labelled lines that stand under the verdict."""
        return self._content.details

    @property
    def comparison_verdict(self) -> str:
        """The word from the conditions alone, as the Poisson format defines it."""
        return self._content.comparison_verdict

    @property
    def passed(self) -> bool:
        return self.exit_code == EXIT_CODES[PASSED]

    @property
    def exit_code(self) -> int:
        """A check's: 0 if it passed, 4 if it failed, 5 if it is inconclusive."""
        if self.kind != "check":
            raise InputError("a comparison neither passes nor fails: call check in place of compare")
        return EXIT_CODES[self.verdict]

    def __bool__(self) -> bool:
        """So that `assert rd.check(...)` is a test, and `assert rd.compare(...)` cannot pass for one."""
        return self.passed

    @property
    def overall(self) -> pl.DataFrame:
        """A row per event, over the whole grid."""
        return self._content.overall

    @property
    def slices(self) -> pl.DataFrame:
        """A row per event and slice."""
        return self._content.slices

    @property
    def cells(self) -> pl.DataFrame:
        """A row per event and condition."""
        return self._content.cells

    @property
    def findings(self) -> pl.DataFrame:
        """The few slices and conditions that account for the change, bad news first."""
        return self._content.findings

    @cached_property
    def flips(self) -> pl.DataFrame:
        """A row per case that broke or was fixed, with both episodes' columns."""
        return flips(self._with_runs())

    def episodes(self, where: Where = None) -> pl.DataFrame:
        """Both runs' episodes side by side: all, or those of which either passes this filter."""
        return episodes(self._with_runs(), where)

    def reruns(self, budget: int) -> pl.DataFrame:
        """The conditions worth `budget` more episodes of each system, with `replicates`: a grid for `sweep`."""
        from rundelta.decide.reruns import reruns

        return reruns(self._with_runs(), budget)

    def settle(self, reruns: Result) -> Settled:
        """This check's verdict once its leads are confirmed or cleared by a comparison of their reruns."""
        from rundelta.api.reruns import Settled
        from rundelta.decide.reruns import Settling

        return Settled(Settling(self._with_runs(), reruns._with_runs()))

    def _with_runs(self) -> Fresh:
        return self._content if isinstance(self._content, Fresh) else self._content.fresh

    @property
    def coverage(self) -> pl.DataFrame:
        """A row per condition of either run, and whether it could be compared."""
        return self._content.coverage

    @cached_property
    def conditions(self) -> pl.DataFrame:
        """The long table: a row per event, condition, arm and metric."""
        from rundelta.artifacts.long_table import long_table

        return long_table(self.cells) if isinstance(self._content, Fresh) else self._content.conditions

    def incidence(self, config_hashes: Iterable[str]) -> pl.DataFrame:
        """Both runs' cumulative incidence over time in these conditions; empty for runs without times."""
        return self._content.incidence(config_hashes)

    @property
    def fragility(self) -> Fragility:
        """The fewest stored outcomes found that would change `comparison_verdict`, and which they are."""
        from rundelta.artifacts.fragility import fragility

        return fragility(self._with_runs())

    @property
    def tree(self) -> LayeredReport:
        """The layered report: did anything change, in which groups, and in which of their conditions."""
        from rundelta.artifacts.layered import layered_report

        return layered_report(self._with_runs())

    @cached_property
    def changes(self) -> pl.DataFrame:
        """What else differs between the runs, by their evidence. A difference is not a cause."""
        from rundelta.api.evidence import changes

        return changes(self._content.stored_runs)

    def chart(
        self,
        kind: str = "overall",
        event: str | None = None,
        condition: str | Mapping[str, Any] | None = None,
    ) -> Chart:
        """Draw `overall`, `heatmap`, `differences`, `limits`, `profile`, or one condition's `incidence`."""
        from rundelta.report.charts import chart

        return chart(self._content, kind, event, condition)

    def to_html(self) -> str:
        """The result as one self-contained page."""
        from rundelta.api.evidence import what_else_changed
        from rundelta.report.pages import report_html

        return report_html(self._content, what_else_changed(self._content.stored_runs))

    def to_markdown(self) -> str:
        """The result as a pull-request comment."""
        from rundelta.report.markdown import markdown

        return markdown(self._content)

    def to_json(self) -> str:
        """The whole result, as the Poisson format's comparison or check document."""
        from rundelta.artifacts.document import to_json

        content = self._content
        return (to_json(content) if isinstance(content, Fresh) else content.to_json()).decode()

    @cached_property
    def document(self) -> dict[str, Any]:
        """`to_json`, parsed."""
        import orjson

        return orjson.loads(self.to_json()) if isinstance(self._content, Fresh) else self._content.document

    def save(self) -> Result:
        """Save the result in its runs' store, unless it is there already, and return it as saved."""
        from rundelta.artifacts.saving import save, stored_runs
        from rundelta.dashboard import refresh

        if not isinstance(self._content, Fresh):
            return self
        root = stored_runs(self._content)[0].root
        saved = save(self._content, root)
        refresh(root, asked=saved.id)
        return Result(saved)

    def publish(self, path: str | os.PathLike[str]) -> Path:
        """Publish the cells as the new generation of the bundle at `path`, and return its folder."""
        from rundelta.artifacts.publishing import publish

        return publish(self._content, Path(path), self.id)

    @property
    def runs(self) -> tuple[str | None, ...]:
        """Each side's run id, or a group's ids with commas between. Files and frames have none."""
        from rundelta.artifacts.identity import sides_of

        if not isinstance(content := self._content, Fresh):
            return content.runs
        if not content.stored_runs:
            return None, None
        return tuple(",".join(run.id for run in side) for side in sides_of(content))

    @property
    def id(self) -> str | None:
        """Of the artifact that holds it, or that `save` would make. A result of files has none."""
        from rundelta.artifacts.identity import identify

        if not isinstance(content := self._content, Fresh):
            return content.id
        return identify(content)["id"] if content.stored_runs else None

    @property
    def folder(self) -> Path:
        buckets.fetch(folder := self._saved("folder").folder)
        return folder

    @property
    def descriptor(self) -> Descriptor:
        return self._saved("descriptor").descriptor

    @property
    def tables_only(self) -> bool:
        return not isinstance(self._content, Fresh) and self._content.tables_only

    def _saved(self, part: str) -> Saved:
        if isinstance(self._content, Fresh):
            raise InputError(f"only a saved result has a {part}: use the one that save() returns")
        return self._content

    def _repr_html_(self) -> str:
        from rundelta.api.evidence import what_else_changed
        from rundelta.report.pages import notebook_html

        return notebook_html(self._content, what_else_changed(self._content.stored_runs))

    def __str__(self) -> str:
        from rundelta.report.text import report

        return report(self._content).plain

    def __repr__(self) -> str:
        """A check's is its first line, as pytest shows only so much of a failed `assert`."""
        return str(self).partition("\n")[0] if self.kind == "check" else str(self)


def content_of(result: Result) -> Fresh | Saved:
    """For the command line and the planner, which go beyond the documented parts."""
    return result._content


def analysis_of(result: Result) -> Fresh:
    return result._with_runs()
