"""The questions that a comparison asks of episodes, so that a run used again is read only once."""

from collections import Counter
from collections.abc import Callable, Sequence
from threading import Lock

import polars as pl

from rundelta.base.canonical import digest
from rundelta.comparison.counting.tally import Tally, outcomes, tally
from rundelta.store.run import Run, Source

Answer = Sequence[pl.DataFrame]
Count = Callable[[Source], Answer]


class Scans:
    """Reads the run each time. A subclass keeps answers."""

    def tally(
        self, run: Source, labels: Sequence[str], paired: bool, cut_at: pl.DataFrame | None = None
    ) -> Tally:
        def count(run: Source) -> Answer:
            return [frame for frame in tally(run, labels, paired, cut_at) if frame is not None]

        horizons = None if cut_at is None else digest(cut_at.write_csv())
        return Tally(*self.answer(run, ascii((tuple(labels), paired, horizons)), count))

    def outcomes(self, runs: Sequence[Source]) -> Counter[str]:
        """How often each outcome occurs in these runs together."""
        answers = (self.answer(run, "outcomes", lambda run: [outcomes(run)]) for run in runs)
        return sum((Counter(dict(frame.rows())) for (frame,) in answers), Counter())

    def answer(self, run: Source, question: str, count: Count) -> Answer:
        """`question` is a key for what `count` counts."""
        return count(run)


class KeptScans(Scans):
    """Keeps one run's answers in memory."""

    def __init__(self, run: Source) -> None:
        self._run, self._answers, self._in_turn = run, dict[str, Answer](), Lock()

    def answer(self, run: Source, question: str, count: Count) -> Answer:
        if _identity(run) != _identity(self._run):
            return count(run)
        with self._in_turn:  # the run may be on both sides, which are scanned at once
            if question not in self._answers:
                self._answers[question] = count(run)
            return self._answers[question]


def _identity(run: Source) -> object:
    return run.id if isinstance(run, Run) else id(run)
