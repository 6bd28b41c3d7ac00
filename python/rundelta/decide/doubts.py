"""Why a check that has not failed cannot pass."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from rundelta.base.array_types import Floats
from rundelta.decide import caveats
from rundelta.decide.gate import Gate
from rundelta.decide.levels import Levels
from rundelta.decide.looks import Looks
from rundelta.decide.verdict import loss_if_missing, untested_change
from rundelta.stats.clusters import CLEARLY, Spread
from rundelta.store.run import Run
from rundelta.summaries.study import Study


class Cause(Enum):
    PARTIAL = auto()
    LOST_PARTS = auto()
    ERRORS = auto()  # it fails if they count as failures
    BLANKS = auto()  # a measure has clearly more
    RUNS_DISAGREE = auto()  # and are too few to tell by how much
    UNTESTED_CHANGE = auto()
    PAST_MARGIN = auto()
    LACKING = auto()
    MISSING_TRIALS = auto()
    REPLACED = auto()  # conditions have gone, and new ones fail
    STRANGERS = auto()  # the runs share no case
    UNDECLARED = auto()  # outcomes of no kind moved
    MIX = auto()  # it fails along a column that is no axis, and whose mix differs
    ALL_PASS = auto()  # nearly every score passes the mark, and the scores got worse
    CATEGORY = auto()  # a whole one has gone
    RELAPSE = auto()  # a loss that some runs of the before side had too
    HORIZON = auto()
    FLAGS = auto()
    UNSPENT = auto()  # no margin can settle it before the budget's end


class Doubt(NamedTuple):
    cause: Cause
    about: int = 0  # a run or an event, by its place; the categories that have gone; 1 for a mix of ranges
    what: str = ""  # a column, a measure or a place


def gaps(study: Study, levels: Levels, margins: Floats, looks: Looks | None) -> Iterator[Doubt]:
    """The signs that the runs do not hold what the tests take them to."""
    if study.unshared:
        yield Doubt(Cause.STRANGERS)
    if not looks and (missing := caveats.missing_trials(study)):
        hidden = loss_if_missing(levels, missing / (missing + study.counts.b.rows.sum())) > margins
        if hidden.any():
            yield Doubt(Cause.MISSING_TRIALS, int(hidden.argmax()))
    if caveats.failing_newcomers(study):
        yield Doubt(Cause.REPLACED)
    if caveats.undeclared_moves(study):
        yield Doubt(Cause.UNDECLARED)


def doubts(
    study: Study, gate: Gate, stricter: Gate | None, looks: Looks | None, spread: Spread | None
) -> Iterator[Doubt]:
    """`stricter` is the gate with errors as failures, and `spread` that of the clusters, overall."""
    for side in 0, 1:
        runs = study.members(side)
        if any(run.manifest.status == "partial" for run in runs) and (
            any(run.manifest.own.shard for run in runs) or not (looks and looks.declared and looks.covered)
        ):
            yield Doubt(Cause.PARTIAL, side)
        if any(isinstance(run, Run) and run.lost_parts for run in runs):
            yield Doubt(Cause.LOST_PARTS, side)
    yield from gaps(study, gate.levels, gate.margins, looks)
    cells = gate.levels.cells
    for measure, rows in zip(cells.measures, cells.rows, strict=True):
        if measure.blanks_p < cells.q:
            yield Doubt(Cause.BLANKS, rows.start)
    if spread is not None and (disagree := spread.pooled & (spread.disagreement < CLEARLY)).any():
        yield Doubt(Cause.RUNS_DISAGREE, int(disagree.argmax()))
    if stricter and (stricter.failed or (stricter.loss_seen > stricter.margins).any()):
        yield Doubt(Cause.ERRORS)
    if (shifted := gate.failing(untested_change(gate.levels)[:, None])).any():
        yield Doubt(Cause.UNTESTED_CHANGE, int(shifted.argmax()))
    elif (gate.loss > gate.margins).any():
        yield Doubt(Cause.PAST_MARGIN, int((gate.loss > gate.margins).argmax()))
    elif (gate.worst_loss > gate.margins).any():
        yield Doubt(Cause.LACKING, int((gate.worst_loss > gate.margins).argmax()))
    elif study.cut.one_sided and (gate.loss_if_cut(study.cut.b) > gate.margins).any():
        yield Doubt(Cause.HORIZON)
    if gate.suspects.any():
        yield Doubt(Cause.FLAGS)
