"""The questions that a comparison asks of episodes, so that a run used again is read only once."""

from collections import Counter
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any

import polars as pl

from rundelta.base.canonical import digest
from rundelta.comparison.counting.tally import Tally, keys_of, outcomes, tally
from rundelta.store.run import Run, Source

Answer = Sequence[pl.DataFrame]
Count = Callable[[Source], Answer]


class Scans:
    """Reads the run each time. A subclass keeps answers."""

    def tally(self, run: Source, *question: Any) -> Tally:
        def count(run: Source) -> Answer:
            return [frame for frame in tally(run, *question) if frame is not None]

        return Tally(*self.answer(run, question, count))

    def keys(self, run: Source) -> pl.DataFrame:
        return self.answer(run, ["keys"], lambda run: [keys_of(run)])[0]

    def outcomes(self, runs: Sequence[Source]) -> Counter[str]:
        """How often each outcome occurs in these runs together."""
        answers = (self.answer(run, ["outcomes"], lambda run: [outcomes(run)]) for run in runs)
        return sum((Counter(dict(frame.rows())) for (frame,) in answers), Counter())

    def answer(self, run: Source, question: Sequence[object], count: Count) -> Answer:
        """`question` tells what `count` counts from anything else."""
        return count(run)


class KeptScans(Scans):
    """Keeps one run's answers in memory."""

    def __init__(self, run: Source) -> None:
        self._run, self._answers, self._in_turn = run, dict[str, Answer](), Lock()

    def answer(self, run: Source, question: Sequence[object], count: Count) -> Answer:
        if _identity(run) != _identity(self._run):
            return count(run)
        with self._in_turn:  # the run may be on both sides, which are scanned at once
            if (key := key_of(question)) not in self._answers:
                self._answers[key] = count(run)
            return self._answers[key]


def key_of(question: Sequence[object]) -> str:
    return digest(ascii([part.write_csv() if isinstance(part, pl.DataFrame) else part for part in question]))


def _identity(run: Source) -> object:
    return run.id if isinstance(run, Run) else id(run)
