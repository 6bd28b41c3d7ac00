"""The few slices and conditions that account for a change."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rundelta.decide.cautions import normal_score
from rundelta.decide.levels import Levels
from rundelta.stats.groups import Groups

MOST_FINDINGS = 5  # of one event in one direction
_MOVED, _STILL_MOVED = 2.0, 3.0  # normal scores: of the other conditions, and of what is left of a slice


class Finding(NamedTuple):
    event: int
    sign: int
    level: str  # slices or conditions
    place: int


@np.errstate(divide="ignore", invalid="ignore")
def findings(levels: Levels) -> list[Finding]:
    """Bad news first. Of two events that are each other's complement, the success speaks."""
    cells, found = levels.cells, []
    harm = np.array([event.harm for event in cells.events])
    for event, first in enumerate(cells.same_test_as):
        twins = np.flatnonzero(cells.same_test_as == first)
        if cells.p.shape[1] > 1 and event == twins[harm[twins].argmin()]:
            found += [*_of(levels, event, 1), *_of(levels, event, -1)]
    return sorted(found, key=lambda finding: finding.sign * harm[finding.event] <= 0)


def _of(levels: Levels, event: int, sign: int) -> Iterator[Finding]:
    """Take the set that best parts what moved from what did not, set it aside, and look again."""
    slices = levels.signs["slices"][event] == sign
    slices &= levels.slices.weights > 0
    conditions = np.flatnonzero(levels.signs["conditions"][event] == sign)
    singly = Groups(conditions, np.arange(len(conditions)), len(conditions))
    groups = Groups.joined([singly, levels.slices.groups.chosen(slices)])
    places = [*(("conditions", at) for at in conditions), *(("slices", at) for at in np.flatnonzero(slices))]
    terms = np.array([term[event] for term in levels.cells.scores]) * [[sign], [1], [1]]
    whole_weight, stands_out = (
        groups.total(terms[1]),
        -normal_score(0.05 / max(levels.slices.groups.size + len(conditions), 2)),
    )
    for taken in range(MOST_FINDINGS if groups.size else 0):
        total, weight, variance = inside = groups.total(terms)
        rest, rest_weight, rest_variance = np.maximum(terms.sum(axis=1, keepdims=True) - inside, 0)
        rest_mean = np.where(rest_weight > 1e-9, rest / rest_weight, 0)
        apart = (total / weight - rest_mean) / np.sqrt(variance / weight**2 + rest_variance / rest_weight**2)
        alone = rest <= _MOVED * np.sqrt(rest_variance)
        # The verdict rests on these sets where the total does not count, and then one must be named.
        needed = not taken and levels.signs["overall"][event, 0] != sign
        moved = (weight == whole_weight) | (total > _STILL_MOVED * np.sqrt(variance))
        fits = (
            (total > 0)
            & moved
            & (needed | (apart > np.where(alone, _MOVED, stands_out)) | (rest_weight <= 1e-9))
        )
        if not fits.any():
            return
        best = int(np.where(fits, total**2 / weight + rest * rest_mean, -np.inf).argmax())
        yield Finding(event, sign, places[best][0], int(places[best][1]))
        terms[:, groups.member[groups.group == best]] = 0
