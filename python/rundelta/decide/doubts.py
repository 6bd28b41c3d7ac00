"""Why a check that has not failed cannot pass."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from rundelta.decide.gate import Gate
from rundelta.decide.verdict import untested_change
from rundelta.store.run import Run
from rundelta.summaries.study import Study


class Cause(Enum):
    PARTIAL = auto()
    LOST_PARTS = auto()
    ERRORS = auto()  # it fails if they count as failures
    UNTESTED_CHANGE = auto()
    PAST_MARGIN = auto()
    LACKING = auto()
    HORIZON = auto()
    FLAGS = auto()


class Doubt(NamedTuple):
    cause: Cause
    about: int = 0  # a run or an event, by its place


def doubts(study: Study, gate: Gate, stricter: Gate | None) -> Iterator[Doubt]:
    """`stricter` is the gate with errors as failures."""
    for side, run in enumerate(study.runs):
        if run.manifest.status == "partial":
            yield Doubt(Cause.PARTIAL, side)
        if isinstance(run, Run) and run.lost_parts:
            yield Doubt(Cause.LOST_PARTS, side)
    if stricter and stricter.failed:
        yield Doubt(Cause.ERRORS)
    if (shifted := gate.failing(untested_change(gate.levels)[:, None])).any():
        yield Doubt(Cause.UNTESTED_CHANGE, int(shifted.argmax()))
    elif (gate.loss > gate.margins).any():
        yield Doubt(Cause.PAST_MARGIN, int((gate.loss - gate.margins).argmax()))
    elif (gate.worst_loss > gate.margins).any():
        yield Doubt(Cause.LACKING, int(gate.worst_loss.argmax()))
    elif study.cut.one_sided and (gate.loss_if_cut(study.cut.b) > gate.margins).any():
        yield Doubt(Cause.HORIZON)
    if gate.suspects.any():
        yield Doubt(Cause.FLAGS)
