"""Harness logs as inputs, which are read as tables are."""

from dataclasses import replace
from pathlib import Path

from rundelta.readers.columns import Columns, listed
from rundelta.readers.files import open_frame
from rundelta.readers.files.input import Input
from rundelta.readers.harness import Log, read_logs
from rundelta.readers.labels import label_key


def log_inputs(paths: list[Path], columns: Columns, size: int) -> list[Input]:
    """One input for each run in the logs, read `size` rows at a time: none if the paths hold no log."""
    choices = dict(columns.choose)
    if columns.pass_mark is not None and columns.outcome is None:
        choices["pass_mark"] = columns.pass_mark
    logs = read_logs(paths, {key: str(value) for key, value in choices.items()})
    return [replace(_from_log(log, columns, size), paths=paths) for log in logs or []]


def _from_log(log: Log, given: Columns, size: int) -> Input:
    """A log is a table that brings its own defaults."""
    columns = replace(given, axes=given.axes or log.axes, choose={})
    if given.outcome is None:
        taken = {
            label_key(label)
            for kind in (given.success, given.failures, given.errored)
            for label in listed(kind)
        }
        success, failures = (
            [label for label in listed(kind) if label_key(label) not in taken]
            for kind in (log.success, log.failures)
        )
        columns = replace(
            columns, success=given.success or success, failures=given.failures or failures, pass_mark=None
        )
    table = open_frame(log.frame, f"the {log.harness} log {log.name!r}", size)
    return Input(log.name, [table], columns, log.harness, list(log.notes))
