"""An experiment before it is run: its shape, and how noisy its events are."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rundelta.base.errors import InputError
from rundelta.decide.analysis import Analysis
from rundelta.summaries.counts import Floats
from rundelta.summaries.groups import Groups


class Noise(NamedTuple):
    """One event's rate, and the chance that a rerun with nothing changed disagrees about an episode."""

    rate: float
    discordance: float
    design_effect: float = 1.0
    event: str | None = None


@dataclass(frozen=True, kw_only=True)
class Design:
    conditions: int
    events: int
    pooled_events: int  # two events that are each other's complement are one overall test
    slices: int
    largest_slice: int  # in conditions
    paired: bool
    overall: tuple[Noise, ...]
    condition: tuple[Noise, ...]  # in the condition where a change is hardest to see
    q: float
    source: tuple[str, ...] = ()  # the names of the run or the pilot behind it
    source_sizes: tuple[int, int] | None = None  # the episodes in its smallest and its largest condition
    discordance_from: str = "rates"  # or "stated", or "pilot"


def stated(
    rate: float, conditions: int, events: int, slices: bool, paired: bool, discordance: float | None, q: float
) -> Design:
    """Every condition at one rate. Slices of unknown sizes are taken to be in play as early as any can be."""
    noise = (Noise(rate, _possible(discordance, rate) if discordance is not None else 2 * rate * (1 - rate)),)
    return Design(
        conditions=conditions,
        events=events,
        pooled_events=events,
        slices=int(slices and conditions > 2),
        largest_slice=conditions - 1,
        paired=paired,
        overall=noise,
        condition=noise,
        q=q,
        discordance_from="rates" if discordance is None else "stated",
    )


def observed(analysis: Analysis, pilot: bool, paired: bool, discordance: float | None, q: float) -> Design:
    """The grid and the rates of the before run. Unless this is a `pilot`, that run is on both sides."""
    counts, slices = analysis.counts, analysis.levels.slices.groups
    shares = counts.a.events / counts.a.n
    rates = shares.mean(axis=1)
    unpaired = _unpaired_discordance(analysis, pilot)
    seen, effect, basis = unpaired, np.ones(len(rates)), "rates"
    if pilot and paired and (pairs := counts.pairs):
        seen, basis = np.maximum((pairs.n10 + pairs.n01).sum(axis=1), 1) / pairs.n.sum(), "pilot"
        if analysis.study.pair_by and pairs.masks:
            effect = pairs.masks.design_effect(Groups.whole(len(pairs.n)))[:, 0]
    if discordance is not None:
        _possible(discordance, _nearest_half(rates[None])[0])
        seen, basis = np.full(len(rates), discordance), "stated"
    # Pairing is taken to remove the same share of the noise in every condition.
    hardest = _nearest_half(np.column_stack([shares, rates]))
    left = np.divide(seen, unpaired, out=np.ones(len(rates)), where=unpaired > 0)
    names = [event.name for event in counts.events]
    return Design(
        conditions=shares.shape[1],
        events=len(names),
        pooled_events=len(np.unique(analysis.outcomes.same_test_as)),
        slices=slices.size,
        largest_slice=int(slices.sizes.max(initial=0)),
        paired=paired,
        overall=_noises(rates, seen, effect, names),
        condition=_noises(hardest, left * 2 * hardest * (1 - hardest), np.ones(len(names)), names),
        q=q,
        source=analysis.names[: 1 + pilot],
        source_sizes=(int(counts.a.n.min()), int(counts.a.n.max())),
        discordance_from=basis,
    )


def _unpaired_discordance(analysis: Analysis, pilot: bool) -> Floats:
    """Per event, the chance that two episodes of one condition disagree: low where most always or never pass.

    A condition with one episode is judged by the pilot's other run, or else as if it had the mean rate.
    Episodes that all agree count as one disagreement, since that is not proof that none can.
    """
    a, b = analysis.counts.a, analysis.counts.b
    before, after = a.events / a.n, b.events / b.n
    rate = before.mean(axis=1, keepdims=True)
    most = 2 * rate * (1 - rate)
    within = 2 * before * (a.n - a.events) / np.maximum(a.n - 1, 1)
    across = before * (1 - after) + after * (1 - before) if pilot else most
    found = np.where(a.n > 1, within, across).mean(axis=1)
    return np.minimum(np.maximum(found, 1 / a.n.sum()), most[:, 0])


def _nearest_half(rates: Floats) -> Floats:
    return rates[np.arange(len(rates)), np.abs(rates - 0.5).argmin(axis=1)]


def _noises(rates: Floats, discordance: Floats, effect: Floats, names: list[str]) -> tuple[Noise, ...]:
    possible = np.minimum(discordance, 2 * np.minimum(rates, 1 - rates))
    return tuple(map(Noise, rates.tolist(), possible.tolist(), effect.tolist(), names))


def _possible(discordance: float, rate: float) -> float:
    most = 2 * min(rate, 1 - rate)
    if discordance > most + 1e-12:
        raise InputError(
            f"at a rate of {rate:.3g}, at most {most:.3g} of pairs can disagree: give a smaller discordance"
        )
    return min(discordance, most)
