"""What is compared, a module a kind. Each owns its tests, intervals and limits."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import polars as pl

from rundelta.base.array_types import Bools
from rundelta.base.errors import InputError
from rundelta.base.measure_names import MeasureName
from rundelta.base.settings import Settings
from rundelta.measures.measure import Measure
from rundelta.measures.rate import Fisher, McNemar, Rate
from rundelta.summaries.counts import Counts
from rundelta.summaries.events import Event
from rundelta.summaries.study import Study, require_timed

if TYPE_CHECKING:
    from rundelta.summaries.numbers import Numbers


def of_outcomes(study: Study, grid: Counts, settings: Settings) -> Rate:
    """By the method named; else log-rank for censored runs, McNemar's for runs made to pair, or Fisher's."""
    meant_to_pair = study.same_salt or grid.pairs is not None
    default = "logrank_bh" if study.censored else McNemar.method if meant_to_pair else Fisher.method
    method = settings.method or default
    if method == Fisher.method:
        return Fisher(study, grid)
    if method != McNemar.method:
        return _logrank(study, grid, settings)
    if not grid.paired:
        cause = (
            "no pair has two outcomes, or a pair differs in seed" if meant_to_pair else "they share no seeds"
        )
        way_out = "use --method fisher_bh, or pair them with --pair-by or --pair-with"
        raise InputError(f"the runs cannot be paired, as {cause}: {way_out}")
    return McNemar(study, grid)


def beside(outcomes: Rate, settings: Settings) -> Iterator[Measure]:
    """What is compared beside the single outcomes: their union, and the measured columns."""
    study = outcomes.study
    if study.union:
        union = study.union.failing_errors().of_events(slice(1)) if outcomes.grid.errors_fail else study.union
        yield of_outcomes(study, union, replace(settings, method=outcomes.method))
    if study.measures:
        yield from _of_columns(outcomes)


def _of_columns(outcomes: Rate) -> Iterator[Measure]:
    from rundelta.summaries.numbers import numbers_of

    study = outcomes.study
    columns = numbers_of(study, list(dict.fromkeys(name.column for name in study.measures)), outcomes.paired)
    for name in study.measures:
        yield of_column(study, name, columns[name.column], study.counts.conditions, outcomes.grid.comparable)


def of_column(
    study: Study, name: MeasureName, numbers: "Numbers", conditions: pl.DataFrame, compared: Bools
) -> Measure:
    """A quantile if one is named, a rate if the values are 0 and 1, or else a mean."""
    from rundelta.measures.mean import Mean
    from rundelta.measures.quantile import Quantile

    event = Event(name.event, "failure" if name.lower_is_better else "success")
    given = replace(event, unit="number"), numbers, compared, bool(study.pair_by)
    if name.percentile is not None:
        return Quantile(*given, name.percentile / 100)
    if not numbers.is_yes_or_no:
        return Mean(*given)
    grid = numbers.counts(conditions, event)
    rate = (McNemar if numbers.paired else Fisher)(study, grid)
    rate.covers, rate.blanks, rate.blanks_p = grid.comparable[compared], numbers.blanks, numbers.blanks_p
    rate.by_cluster = numbers.totals(*(arm.values for arm in numbers.arms), grid.comparable)
    return rate


def _logrank(study: Study, grid: Counts, settings: Settings) -> Rate:
    from rundelta.measures.time import LogRank

    require_timed(study.runs, "log-rank")
    if settings.errors == "fail":
        raise InputError("log-rank cannot count errors as failures, as they have no time: use --errors drop")
    return LogRank(study, grid, settings.q)
