"""An early stopper for Inspect: it ends a task once its check against a baseline log passes or fails."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time
from typing import TYPE_CHECKING, Any, Unpack

from pydantic_core import to_json

from rundelta.api.options import FailOn, TableOptions
from rundelta.api.result import Result
from rundelta.api.tables import check
from rundelta.base.errors import InputError
from rundelta.decide.gate import INCONCLUSIVE
from rundelta.readers.harness.inspect_ai import RULE

if TYPE_CHECKING:
    from inspect_ai.dataset import Sample
    from inspect_ai.log import EvalSpec
    from inspect_ai.log._samples import ActiveSample
    from inspect_ai.scorer import SampleScore
    from inspect_ai.util import EarlyStop

_POLL, _SCORES_DUE = 0.02, 1.0  # seconds; an errored sample's scores never come


class UntilSettled:
    """For a task's `early_stopping`. Each epoch is a round, and all the epochs are the budget.

    `baseline` is an Inspect log of the same task, or a folder that holds one. `options` are those of `check`.
    The log records the rule, so every later comparison of it is valid.
    """

    def __init__(
        self, baseline: str | os.PathLike[str], *, fail_on: FailOn = "worse", **options: Unpack[TableOptions]
    ) -> None:
        if options.get("budget") or options.get("scope") == "conditions":
            raise InputError("the task's epochs are the budget, of a whole check: leave out budget and scope")
        # Inspect runs a task from its own folder.
        self._baseline, self._options = Path(baseline).absolute(), {**options, "fail_on": fail_on}
        self._running: EvalSpec | None = None

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        if (other := self._running) and other.run_id == task.run_id and other.task_id != task.task_id:
            raise InputError("one UntilSettled serves one task and model at a time: give each its own")
        if epochs < 2:
            raise InputError("a task of one epoch cannot end early: give it more epochs, or no stopper")
        self._task, self._rule = task, {"budget": len(samples) * epochs, "rounds": epochs}
        self._check(self._baseline)  # refuses a wrong log or option before any sample is paid for
        # Unlike the stopper's summary, this outlasts a cancelled run and `inspect score`.
        task.metadata = (task.metadata or {}) | {RULE: self._rule}
        self._running, self._samples = task, {sample.id: sample for sample in samples}
        self._started: dict[tuple[Any, int], ActiveSample | None] = {}
        self._scores: dict[tuple[Any, int], dict[str, Any]] = {}
        self._waiting: list[int] = []  # the epoch of each sample that is held back
        self._looked, self._verdict = 0, INCONCLUSIVE
        return "rundelta"

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        """An epoch waits for the one before, or quick samples would have more say than slow ones."""
        from anyio import sleep
        from inspect_ai.log._samples import sample_active
        from inspect_ai.util import EarlyStop

        self._waiting.append(epoch)
        try:
            while self._waits(epoch):
                await sleep(_POLL)
                if self._waits(min(self._waiting)) and self._all_ended():
                    self._look()
        finally:
            self._waiting.remove(epoch)
        if epoch > self._looked and self._verdict != INCONCLUSIVE:
            return EarlyStop(id=id, epoch=epoch, reason=f"the check {self._verdict} at epoch {self._looked}")
        self._started[id, epoch] = sample_active()
        return None

    async def complete_sample(self, id: str | int, epoch: int, scores: dict[str, SampleScore]) -> None:
        self._scores[id, epoch] = {name: one.score for name, one in scores.items()}

    async def complete_task(self) -> dict[str, Any]:
        if self._verdict == INCONCLUSIVE:
            self._looked = self._rule["rounds"] - 1
            self._look()
        self._running = None
        return {RULE: self._rule, "verdict": self._verdict, "epochs": self._looked}

    def _waits(self, epoch: int) -> bool:
        return self._verdict == INCONCLUSIVE and self._looked < epoch - 1

    def _all_ended(self) -> bool:
        """Only running samples are waited for: one that is queued for a retry may need a waiting one's place."""
        unscored = (active for key, active in self._started.items() if active and key not in self._scores)
        return all(active.completed and time() > active.completed + _SCORES_DUE for active in unscored)

    def _look(self) -> None:
        """Check a log of the epochs so far, so that the answer is the one that the real log will get."""
        self._looked += 1
        samples = [
            self._samples[id].model_dump(include={"id", "input", "choices", "target", "metadata"})
            | {"epoch": epoch, "scores": self._scores.get((id, epoch))}
            for id, epoch in sorted(self._started | self._scores, key=lambda key: key[1])
            if epoch <= self._looked
        ]
        log = {"version": 2, "status": "success", "eval": self._task, "samples": samples}
        with TemporaryDirectory(prefix="rundelta-") as folder:
            (path := Path(folder, "running.json")).write_bytes(to_json(log, exclude_none=True, fallback=str))
            try:
                self._verdict = self._check(path).verdict
            except InputError as error:  # such as that every sample errored; no reason to lose the run
                logging.getLogger(__name__).warning("No check after epoch %d: %s", self._looked, error)

    def _check(self, log: Path) -> Result:
        options: dict[str, Any] = dict(self._options)
        options["choose"] = {"task": self._task.task, **(options.get("choose") or {})}
        return check(self._baseline, log, **options)
