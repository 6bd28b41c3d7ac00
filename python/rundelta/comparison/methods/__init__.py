"""The tests that a comparison can run. Each answers for single cells and for groups of them."""

from rundelta.base.errors import InputError
from rundelta.comparison.counts import Counts
from rundelta.comparison.methods.fisher import Fisher
from rundelta.comparison.methods.mcnemar import McNemar
from rundelta.comparison.methods.method import Method
from rundelta.comparison.settings import Settings
from rundelta.comparison.study import Study


def choose_method(study: Study, counts: Counts, settings: Settings) -> Method:
    """The method named, else the paired test for runs made to pair, else Fisher's."""
    meant_to_pair = study.same_salt or counts.pairs is not None
    name = settings.method or (McNemar.name if meant_to_pair else Fisher.name)
    if name == Fisher.name:
        return Fisher(counts)
    if counts.pairs is None:
        cause = (
            "their matching episodes have no outcome or differ in seed"
            if meant_to_pair
            else "they share no seeds"
        )
        raise InputError(
            f"the runs cannot be paired, as {cause}: use --method fisher_bh, or pair them with --pair-by or --pair-with"
        )
    return McNemar(counts, counts.pairs, clustered=study.pair_by is not None)
