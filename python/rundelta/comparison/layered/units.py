"""What the permutation test exchanges: the two sides of a pair, or a condition's episodes."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from rundelta.comparison.counting.times import both_runs
from rundelta.comparison.counts import Bools, Floats, Ints
from rundelta.comparison.methods.mcnemar import McNemar
from rundelta.comparison.methods.method import Method
from rundelta.comparison.pairing import Masks, Pairs
from rundelta.stats.permutation import Null
from rundelta.stats.permutation.labels import ArmLabels
from rundelta.stats.permutation.pairs import Kinds, PairSwaps
from rundelta.store.engine import literal


class Units(NamedTuple):
    scheme: str
    null: Null
    informative: Bools  # per condition: an exchange would change some outcome, compared or not
    discordant: Ints | None = None  # pairs with two different outcomes, where that is known

    @property
    def delta(self) -> Floats:
        return self.null.observed / self.null.scale


def units_of(method: Method) -> Units:
    mixed = _mixed_conditions(method)
    if not isinstance(method, McNemar):
        labels = ArmLabels(*method.shares)
        return Units("arm_label", labels, labels.moves | mixed)
    pairs = method.pairs
    kinds = _kinds(pairs.masks) if pairs.masks else _kinds_by_event(pairs)
    joint = pairs.masks is not None or len(pairs.n10) == 1
    swaps = PairSwaps(kinds, pairs.n01 - pairs.n10, pairs.n, joint=joint)
    discordant = swaps.bits + _other_pairs(method, mixed)
    return Units("pair_swap", swaps, discordant > 0, discordant if joint else None)


def _kinds(masks: Masks) -> Kinds:
    a, b = ([*side.events, ~np.bitwise_or.reduce(side.events)] for side in (masks.a, masks.b))
    outcomes = combinations(range(len(a)), 2)
    return _listed([_kind(i, j, masks.count(a[i] & b[j] | a[j] & b[i])) for i, j in outcomes])


def _kinds_by_event(pairs: Pairs) -> Kinds:
    """Counts do not say which event a pair traded for which, so each event gets coins of its own."""
    return _listed([_kind(i, len(pairs.n10), row) for i, row in enumerate(pairs.n10 + pairs.n01)])


def _kind(first: int, second: int, pairs: Ints) -> Ints:
    present = np.flatnonzero(pairs)
    return np.array(np.broadcast_arrays(present, first, second, pairs[present]))


def _listed(kinds: list[Ints]) -> Kinds:
    table = np.hstack(kinds)
    return Kinds(*table[:, np.argsort(table[0], kind="stable")])


def _mixed_conditions(method: Method) -> Bools:
    """Those with several outcomes besides the events, which the counts do not tell apart."""
    hashes = method.counts.conditions["config_hash"]
    mixed = np.zeros(len(hashes), np.bool_)
    if method.study.runs:
        found = both_runs("counts/other_outcomes", method.study, hashes, events=_labels(method))
        mixed[found["condition"].to_numpy()] = True
    return mixed


def _other_pairs(method: Method, mixed: Bools) -> Ints:
    pairs = np.zeros(len(mixed), np.int64)
    if mixed.any():
        hashes = method.counts.conditions["config_hash"].filter(mixed)
        found = both_runs("counts/other_pairs", method.study, hashes, events=_labels(method))
        pairs[np.flatnonzero(mixed)[found["condition"].to_numpy()]] = found["pairs"].to_numpy()
    return pairs


def _labels(method: Method) -> str:
    return ", ".join(literal(event.name) for event in method.counts.events)
