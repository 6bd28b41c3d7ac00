"""Comparing frames, files and counts, without a store."""

import glob
import os
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, Unpack

import polars as pl

from rundelta.api.options import FailOn, SettingOptions, TableOptions
from rundelta.api.result import Result
from rundelta.base.column_names import SOURCE_FILE
from rundelta.base.errors import InputError, require_known
from rundelta.base.forks import require_threads
from rundelta.base.settings import Settings
from rundelta.base.threads import side_by_side
from rundelta.report.content import Fresh
from rundelta.store.engine import shared_database
from rundelta.store.run import Source
from rundelta.summaries.comparing import Side, study_of
from rundelta.summaries.study import Study
from rundelta.summaries.table import count_columns, count_table


def compare(before: Any, after: Any = None, **options: Unpack[TableOptions]) -> Result:
    """Compare two frames, table files or harness logs, or the two sides that one of them holds.

    `options` say what the columns mean (`axes`, `outcome`, `success`, `failures`, `pair_by`, `time`, ...)
    and how to compare (`events`, `method`, `q`, `margin`, `errors`, ...).
    """
    columns, given = split_options(options)
    settings = Settings.of_comparison(given)
    return Result(Fresh(_study(before, after, columns, settings), settings))


def check(
    before: Any, after: Any = None, *, fail_on: FailOn = "worse", **options: Unpack[TableOptions]
) -> Result:
    """Like `compare`, as a gate that fails on a change that is `worse`, `higher`, `lower` or `any`."""
    columns, given = split_options(options)
    settings = Settings.of(given | {"fail_on": fail_on or "worse"})
    return Result(Fresh(_study(before, after, columns, settings), settings))


def compare_counts(counts: Any, **options: Unpack[SettingOptions]) -> Result:
    """Compare from a frame of counts, a row per condition and event.

    Its columns are `event`, `n_a`, `events_a`, `n_b` and `events_b`, with `pairs`, `n10` and `n01` for
    paired runs. Every other column is an axis, unless `axes` names them.
    """
    from rundelta.readers.tables.counts import with_conditions

    require_threads()
    checked = Settings.of_comparison(options)
    for name in checked.asked().keys() & {"measures", "pair_by", "cluster", "where", "bins", "slice_by"}:
        raise InputError(
            f"{name} is about episodes, and counts have none: leave it out, or compare the episodes"
        )
    table, axis_types = with_conditions(
        counts, checked.axes, lambda columns: ["event", *count_columns(columns)]
    )
    return Result(Fresh(count_table(table, axis_types, checked), checked))


def split_options(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The options about columns, and those about the comparison. A horizon is a column only when it is text."""
    from rundelta.readers.columns import Columns

    names = {field.name for field in fields(Columns)}
    require_known(options, sorted(names.union(field.name for field in fields(Settings))))
    if not isinstance(options.get("horizon"), str):
        names.remove("horizon")
    columns = {name: value for name, value in options.items() if name in names}
    return columns, {name: value for name, value in options.items() if name not in names}


def _study(before: Any, after: Any, columns: dict[str, Any], settings: Settings) -> Study:
    def read() -> tuple[Source, Source, tuple[str, ...]]:
        from rundelta.readers.tables import load_sides, pair_notes

        names_more = bool(settings.bins or settings.where or settings.slice_by)
        a, b = load_sides(one_source(before), one_source(after), columns, everything=names_more)
        return a, b, pair_notes(a, b)

    (a, b, notes), _ = side_by_side(read, shared_database)
    study = study_of(Side.of(a), Side.of(b), settings)
    return replace(study, notes=(*notes, *study.notes))


def one_source(side: Any) -> Any:
    """A pattern stands for its files, and a list of frames for files that each hold one."""
    if isinstance(side, str) and glob.has_magic(side) and not os.path.lexists(side):
        return sorted(glob.glob(side)) or side  # noqa: PTH207 (the pattern may be absolute)
    if (
        isinstance(side, list | tuple)
        and side
        and all(isinstance(one, pl.LazyFrame) or hasattr(one, "columns") for one in side)
    ):
        frames = (
            (one.collect() if isinstance(one, pl.LazyFrame) else pl.DataFrame(one)).with_columns(
                pl.lit(str(at)).alias(SOURCE_FILE)
            )
            for at, one in enumerate(side)
        )
        return pl.concat(frames, how="diagonal_relaxed")
    return side
