"""Harness logs as inputs, which are read as tables are."""

from dataclasses import replace
from pathlib import Path

from rundelta.base.column_names import listed
from rundelta.base.errors import InputError
from rundelta.base.measure_names import parse_measures
from rundelta.readers.columns import Columns
from rundelta.readers.files import open_frame
from rundelta.readers.files.input import Input
from rundelta.readers.harness import Log, read_logs
from rundelta.readers.labels import label_key


def log_inputs(paths: list[Path], columns: Columns, size: int) -> list[Input]:
    """One input for each run in the logs, read `size` rows at a time: none if the paths hold no log."""
    marks = {"pass_mark": columns.pass_mark, "pass_below": columns.pass_below}
    given = {key: mark for key, mark in marks.items() if mark is not None and columns.outcome is None}
    ways = (
        "lower" if m.lower_is_better else "higher"
        for m in parse_measures(columns.measures)
        if m.column == "score"
    )
    logs = read_logs(paths, choices := {**columns.choose, **given}, next(ways, None))
    scores = "score:higher" if "pass_mark" in choices else "score:lower" if "pass_below" in choices else None
    return [replace(_from_log(log, columns, size), paths=paths, scores=scores) for log in logs or []]


def _from_log(log: Log, given: Columns, size: int) -> Input:
    """A log is a table that brings its own defaults."""
    origin = f"the {log.harness} log {log.name!r}"
    axes = log.axes if given.axes is None else given.axes
    # Its cases are its conditions. A `seed` among its columns only numbers their trials, and pairs nothing.
    pair_by, cluster = given.pair_by or False, given.cluster or log.cluster
    columns = replace(given, axes=axes, pair_by=pair_by, cluster=cluster, choose={})
    if given.outcome is None and log.success:
        taken = {label_key(label) for label in [*listed(given.failures), *listed(given.errored)]}
        success = given.success or ([] if label_key(log.success) in taken else [log.success])
        columns = replace(columns, success=success, pass_mark=None, pass_below=None)
    elif given.outcome is None:
        columns = replace(columns, measures=[*listed(log.measure), *listed(given.measures)], error="error")
        if columns.needs_outcome:
            raise InputError(
                f"{origin} has scores and no outcomes: say what passes with --pass-mark or --pass-below"
            )
    tables = [open_frame(log.frame, origin, size)]
    return Input(log.name, tables, columns, log.harness, list(log.notes), stopping=log.stopping)
