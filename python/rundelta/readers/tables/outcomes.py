"""A table's labels or scores as the outcomes of one run."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rundelta.base.array_types import Bools, Ints
from rundelta.base.column_names import listed, words
from rundelta.base.errors import InputError
from rundelta.readers.cells import MISSING, Batch, Coded, text
from rundelta.readers.columns import Columns
from rundelta.readers.labels import MOST_LABELS, Labels, declared_labels, label_key, tidy

PASS, FAIL = "pass", "fail"
DONE = "done"  # the outcome of every episode of a table that has only measures
_PLAIN_SCORES = "write scores like 0.75, and say what passes with --pass-mark or --pass-below"
_SCORE = re.compile(r"-?(\d*[.,]\d+(e-\d+)?%?|\d+(e-\d+|%))")
_NESTED = re.compile(r"""\{["'].*\}|\[(true|false|null|-?\d|["'\[{]).*\]""", re.IGNORECASE)
_ERROR_COLUMN = re.compile(r"error( (code|message|msg|type))?|exception")
_NO_ERROR = MISSING.pattern + r"|^(false|no|none|0(\.0)?|-|\[\]|\{\})$"


@dataclass
class Outcomes:
    """Numbers a run's labels as they are met, and counts them."""

    columns: Columns
    labels: Labels
    counts: Counter[str] = field(default_factory=Counter)  # in the order of their numbers
    errors: int = 0
    spelled: dict[str, str] = field(default_factory=dict)  # the label of each outcome as typed
    lowest: float = math.inf  # of its scores
    highest: float = -math.inf
    inferred: list[str] = field(default_factory=list)  # notes

    def find_errors(self, batch: Batch, take: bool) -> None:
        """A failed request still has a latency, and without outcomes only such a column says that it failed."""
        for name in batch.frame.columns:
            if (
                _ERROR_COLUMN.fullmatch(words(name))
                and self.columns.keeps(name)
                and name not in self.columns.named
            ):
                texts = error_texts(batch, name).drop_nulls()
                if len(texts) and (
                    words(name) != "error" or texts.cast(pl.Float64, strict=False).has_nulls()
                ):
                    self.columns = replace(self.columns, error=name) if take else self.columns
                    self.inferred = [
                        f"Took the rows that have {name!r} as errored, as with --error."
                        if take
                        else f"Rows that have {name!r} count by their outcome; --error takes them as errored."
                    ]
                    return

    def read(self, batch: Batch) -> Coded:
        """Each row's label as typed, or None where it has no outcome."""
        name = self.columns.outcome_column
        if self.columns.error is not None:  # such a row's outcome may be anything, even a traceback
            batch = batch.without(name, self._errored(batch))
        if self.columns.mark is not None:
            return self._read_scores(batch, self.columns.mark)
        coded = Coded.of(batch[name])
        if max(len(coded.values), len(self.counts)) > MOST_LABELS:
            raise InputError(
                f"{batch.origin} has over {MOST_LABELS:,} labels in {name!r}: "
                + (_advice(batch, name) or "name a column of labels with --outcome")
            )
        coded = replace(coded, values=[None if self._is_absent(value) else value for value in coded.values])
        for value in filter(None, coded.values):
            self._require_label(batch, coded, value)
        return coded

    def verdicts(self, batch: Batch, failed: Bools) -> Coded:
        """For rows that are known to have passed or failed, unless they errored."""
        return Coded([PASS, FAIL, None], np.where(self._errored(batch), 2, failed).astype(np.int32))

    def number(self, coded: Coded, weight: Ints | None = None) -> NDArray[np.int16]:
        """The number of each row's label, or -1 for an errored episode."""
        values, codes = coded.values, coded.codes
        typed = Counter[str]()
        for value, size in zip(
            values, np.bincount(codes, weight, len(values)).astype(np.int64).tolist(), strict=True
        ):
            if value is None:
                self.errors += size
            elif size:
                typed[value] += size
        self.labels.learn(typed, self.columns)
        spelled = {value: self.labels.spell(value) for value in typed}
        for value, label in spelled.items():
            self.counts[label] += typed[value]
        self.spelled |= spelled
        numbers = {label: number for number, label in enumerate(self.counts)}
        return np.array([numbers[spelled[v]] if v in spelled else -1 for v in values], np.int16)[codes]

    @property
    def misread(self) -> bool:
        """Whether a label was spelled before the other run's spelling was known."""
        return any(self.labels.spell(value) != label for value, label in self.spelled.items())

    @property
    def notes(self) -> list[str]:
        return self.inferred + [
            f"Read {typed!r} as {label!r}." for typed, label in self.spelled.items() if tidy(typed) != label
        ]

    def _errored(self, batch: Batch) -> Bools:
        if self.columns.error is None:
            return np.zeros(len(batch), np.bool_)
        return error_texts(batch, self.columns.error).is_not_null().to_numpy()

    def _read_scores(self, batch: Batch, mark: float) -> Coded:
        name = self.columns.outcome_column
        if self.columns.errored:
            coded = Coded.of(batch[name])
            batch = batch.without(name, coded.where(set(filter(self._is_absent, coded.values))))
        score = batch.numbers(name)
        self.lowest = float(np.fmin.reduce(score, initial=self.lowest))
        self.highest = float(np.fmax.reduce(score, initial=self.highest))
        failed = score < mark if self.columns.pass_below is None else score >= mark
        return Coded([PASS, FAIL, None], np.where(np.isnan(score), 2, failed).astype(np.int32))

    def _is_absent(self, value: str | None) -> bool:
        if value is None or (key := label_key(value)) in map(label_key, listed(self.columns.errored)):
            return True
        return bool(MISSING.match(value)) and key not in map(label_key, declared_labels(self.columns))

    def _require_label(self, batch: Batch, coded: Coded, value: str) -> None:
        name = self.columns.outcome_column
        if "\n" in value:
            batch.forbid(coded.where({value}), name, "which runs over several lines: give a one-line label")
        if _NESTED.fullmatch(value) and not any(map(_NESTED.match, map(tidy, declared_labels(self.columns)))):
            way = f"name one key, as in --outcome {name}.KEY" if value[0] == "{" else "give each item a row"
            batch.forbid(coded.where({value}), name, f"which holds several values: {way}")
        if _SCORE.fullmatch(tidy(value)) and not declared_labels(self.columns):
            batch.forbid(
                coded.where({value}), name, f"which is a score: {_advice(batch, name) or _PLAIN_SCORES}"
            )


def _advice(batch: Batch, name: str) -> str | None:
    """How to compare a column of scores, with a mark that lies among them. None if it has no numbers."""
    scores = text(batch[name]).cast(pl.Float64, strict=False).drop_nulls().to_numpy()
    if not len(scores := scores[np.isfinite(scores)]):
        return None
    low, high = scores.min(), scores.max()
    middle = (low + high) / 2 if np.median(scores) in (low, high) else np.median(scores)
    rounded = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    is_share = low >= 0 and high <= 1 and (low == high or low <= 0.5 <= high)
    mark = 0.5 if is_share else next((x for x in rounded if low < x <= high), middle)
    return (
        f"its values run from {low:g} to {high:g}, so give a mark, as in --pass-mark {mark:g} if higher is better "
        f"or --pass-below {mark:g} if lower is, or compare the numbers with --measure {name}:higher or :lower"
    )


def _scale(runs: tuple[Outcomes, ...]) -> str:
    low, high = min(run.lowest for run in runs), max(run.highest for run in runs)
    return f"scores run from {low:g} to {high:g}"


def _only_label(runs: tuple[Outcomes, ...]) -> str | None:
    """The verdict of every score of these runs, if they have scores and all get the same."""
    verdicts = {verdict for run in runs if run.columns.mark is not None for verdict in run.spelled}
    return verdicts.pop() if len(verdicts) == 1 else None


def require_passes(origin: str, *runs: Outcomes) -> None:
    """A mark that nothing reaches is on another scale, and would hide any change."""
    if _only_label(runs) == FAIL:
        columns = runs[0].columns
        rule = "reaches" if columns.pass_below is None else "is below"
        raise InputError(
            f"no score in {origin} {rule} the mark, {columns.mark:g}: {_scale(runs)}, so give a mark among "
            f"those, or compare the numbers with --measure {columns.outcome_column}:higher or :lower"
        )


def mark_notes(*runs: Outcomes) -> list[str]:
    """For a mark that tells no scores apart."""
    if (verdict := _only_label(runs)) is None:
        return []
    verb = "passes" if verdict == PASS else "fails"
    return [
        f"Every score {verb} at the mark of {runs[0].columns.mark:g}: {_scale(runs)}, "
        "and a change among them is not seen."
    ]


def error_texts(batch: Batch, name: str) -> pl.Series:
    """A column of errors, null where it says that there was none."""
    cells = text(batch[name])
    return cells.set(cells.str.contains(_NO_ERROR).fill_null(False), None)
