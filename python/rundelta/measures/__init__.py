"""What is compared, a module a kind. Each owns its tests, intervals and limits."""

from rundelta.base.errors import InputError
from rundelta.base.settings import Settings
from rundelta.measures.rate import Fisher, McNemar, Rate
from rundelta.summaries.counts import Counts
from rundelta.summaries.study import Study, require_timed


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


def _logrank(study: Study, grid: Counts, settings: Settings) -> Rate:
    from rundelta.measures.time import LogRank

    require_timed(study.runs, "log-rank")
    if settings.errors == "fail":
        raise InputError("log-rank cannot count errors as failures, as they have no time: use --errors drop")
    return LogRank(study, grid, settings.q)
