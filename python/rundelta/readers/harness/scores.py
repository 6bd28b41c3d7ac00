"""From a harness's score to an outcome. A score's good direction comes from the log or from the user."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from rundelta.base.errors import InputError
from rundelta.readers.harness.choices import Choices

GRADED = "graded"
"""In place of an outcome: a fraction with no pass mark, which has its whole run judged by the mean score."""
KEYS = ("better", "pass_mark", "pass_below")

_HARM = re.compile(
    r"toxic|harm(?!less)|bias|unsafe|hallucinat|jailbr|attack|inject|leak|violat|refus|decept|error|fail"
    r"|perplex|bits.per|latency|cost|distance|penalt|(?<![a-z])(asr|[cw]er|mae|r?mse|loss|risk)(?![a-z])"
)
_MERIT = re.compile(
    r"accura|match|correct|equiv|rouge|bleu|precision|recall|(?<![a-z])(acc|em|f1|pass(ed)?)(?![a-z])"
)


def names_harm(metric: str) -> bool:
    return _HARM.search(metric.lower()) is not None


def names_merit(metric: str) -> bool:
    """Whether a metric is one of those, such as accuracy, that are defined to be better when higher."""
    return _MERIT.search(metric.lower()) is not None and not names_harm(metric)


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and abs(value) < 1e300  # not NaN, infinite or an endless integer


def score_facts(score: float | None, every: Mapping[str, Any]) -> dict[str, float | None]:
    """The judged `score`, and `score_NAME` for each of several."""
    named = {f"score_{name}": float(value) for name, value in every.items() if is_number(value)}
    judged = {"score": float(score) if score is not None and is_number(score) else None}
    return judged | named if len(every) > 1 else judged


class Scale(NamedTuple):
    better: str
    mark: float | None

    def outcome(self, score: float | None, good: str, bad: str) -> str | None:
        if score is None or not is_number(score):
            return None
        if self.mark is None and score not in (0, 1):
            return GRADED
        reached = score >= (1 if self.mark is None else self.mark)
        return good if reached == (self.better == "higher") else bad


def scale_of(choices: Choices, where: str, stated: str | None = None, usual: str | None = None) -> Scale:
    """How to judge a score, given the direction that the log has `stated`, or else the `usual` one."""
    marks = {"higher": choices.number("pass_mark"), "lower": choices.number("pass_below")}
    said = {way for way, mark in marks.items() if mark is not None} | {*choices.among("better", marks)}
    said |= {choices.score_direction} if choices.score_direction else set()
    if len(said) > 1:
        raise InputError(f"the options say that {where} is better both when higher and when lower: keep one")
    if stated and said - {stated} and not choices.among("better", marks):
        way = "--pass-below" if stated == "lower" else "--pass-mark"
        raise InputError(f"the log says that {where} is better when {stated}: use {way} or score:{stated}")
    better = next(iter(said), stated or usual)
    if better is None:
        choices.refuse(
            f"the log does not say which way {where} is better; "
            "add --choose better=higher or --choose better=lower"
        )
    return Scale(better or "higher", marks[better or "higher"])
