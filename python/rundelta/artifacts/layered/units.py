"""What the permutation test exchanges: the two sides of a pair, or a condition's episodes."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from rundelta.measures.rate import McNemar, Rate
from rundelta.stats.permutation import Null
from rundelta.stats.permutation.labels import ArmLabels
from rundelta.stats.permutation.pairs import Kinds, PairSwaps
from rundelta.store.engine import literal
from rundelta.summaries.counts import Bools, Floats, Ints
from rundelta.summaries.pairs import Masks, Pairs
from rundelta.summaries.times import both_runs, other_outcomes


class Units(NamedTuple):
    scheme: str
    null: Null
    informative: Bools  # per condition: an exchange would change some outcome, compared or not
    discordant: Ints | None = None  # pairs with two different outcomes, where that is known

    @property
    def delta(self) -> Floats:
        return self.null.observed / self.null.scale


def units_of(method: Rate) -> Units:
    if not isinstance(method, McNemar):
        labels = ArmLabels(*method.shares)
        without_events = labels.pooled.sum(axis=0) == 0
        several = _among_others("summaries/other_outcomes", method, without_events) > 0
        return Units("arm_label", labels, labels.moves | several)
    pairs = method.pairs
    kinds = _kinds(pairs.masks) if pairs.masks else _kinds_by_event(pairs)
    joint = pairs.masks is not None or len(pairs.n10) == 1
    swaps = PairSwaps(kinds, pairs.n01 - pairs.n10, pairs.n, joint=joint)
    in_no_event = pairs.n - pairs.events_a.sum(axis=0)
    discordant = swaps.bits + _among_others("summaries/other_pairs", method, in_no_event > 0)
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


def _among_others(query: str, method: Rate, unsure: Bools) -> Ints:
    """Counts do not tell apart the outcomes besides the events. This query counts their differences."""
    differences = np.zeros(len(unsure), np.int64)
    if unsure.any() and len(other_outcomes(method.study)) > 1:
        hashes = method.counts.conditions["config_hash"].filter(unsure)
        events = ", ".join(
            literal(label) for event in method.events for label in event.labels or [event.name]
        )
        condition, found = both_runs(query, method.study, hashes, events=events)
        differences[np.flatnonzero(unsure)[condition.to_numpy()]] = found.to_numpy()
    return differences
