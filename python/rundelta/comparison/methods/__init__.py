"""The tests that a comparison can run. Each answers for single cells and for groups of them."""

from rundelta.base.errors import InputError
from rundelta.comparison.counts import Counts
from rundelta.comparison.methods.fisher import Fisher
from rundelta.comparison.methods.mcnemar import McNemar
from rundelta.comparison.methods.method import Method
from rundelta.comparison.settings import Settings
from rundelta.comparison.study import Study, require_timed


def choose_method(study: Study, counts: Counts, settings: Settings) -> Method:
    """The method named; else log-rank for censored runs, McNemar's for runs made to pair, or Fisher's."""
    meant_to_pair = study.same_salt or counts.pairs is not None
    default = "logrank_bh" if study.censored else McNemar.name if meant_to_pair else Fisher.name
    name = settings.method or default
    if name == Fisher.name:
        return Fisher(study, counts)
    if name != McNemar.name:
        return _logrank(study, counts, settings)
    if counts.pairs is None or not counts.paired:
        cause = (
            "no pair has two outcomes, or a pair differs in seed" if meant_to_pair else "they share no seeds"
        )
        way_out = "use --method fisher_bh, or pair them with --pair-by or --pair-with"
        raise InputError(f"the runs cannot be paired, as {cause}: {way_out}")
    return McNemar(study, counts, counts.pairs)


def _logrank(study: Study, counts: Counts, settings: Settings) -> Method:
    from rundelta.comparison.methods.logrank import LogRank

    require_timed(study.runs, "log-rank")
    if settings.errors == "fail":
        raise InputError("log-rank cannot count errors as failures, as they have no time: use --errors drop")
    return LogRank(study, counts, settings.q)
