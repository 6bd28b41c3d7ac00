"""An experiment before it is run: its shape, and how noisy its events are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from rundelta.base.array_types import Floats
from rundelta.base.errors import InputError
from rundelta.decide.analysis import Analysis
from rundelta.decide.planning.noise import Noise, NumberNoise, RateNoise
from rundelta.measures.mean import Mean
from rundelta.measures.measure import Measure
from rundelta.measures.number import Number
from rundelta.measures.quantile import Quantile
from rundelta.measures.rate import Rate
from rundelta.stats.groups import Groups
from rundelta.summaries.counts import Counts
from rundelta.summaries.pairs import Z_95

Noises = Iterator[tuple[Noise, Noise]]  # of each event: overall, and in its hardest condition


@dataclass(frozen=True, kw_only=True)
class Design:
    conditions: int
    events: int
    pooled_events: int  # two events that are each other's complement are one overall test
    slices: int
    largest_slice: int  # in conditions
    slice_weights: tuple[
        tuple[int, float], ...
    ]  # for each size of slice, the most that one has of the level's q
    paired: bool
    overall: tuple[Noise, ...]
    condition: tuple[Noise, ...]  # in the condition where a change is hardest to see
    q: float
    scope: str = "all"
    source: tuple[str, ...] = ()  # the names of the run or the pilot behind it
    source_sizes: tuple[int, int] | None = None  # the episodes in its smallest and its largest condition
    source_runs: int | None = None  # of its before side, where runs differ by more than their episodes' luck
    run_freedom: float | None = None  # of the estimate of that
    discordance_from: str = "rates"  # or "stated", or "pilot"
    timed: bool = False  # the comparison is by log-rank

    @property
    def pooled(self) -> bool:
        """Whether the total is a test of its own."""
        return self.scope == "all" and self.conditions > 1


def stated(
    rate: float, conditions: int, events: int, slices: bool, paired: bool, discordance: float | None, q: float
) -> Design:
    """Every condition at one rate. Slices of unknown sizes are taken to be in play as early as any can be."""
    seen = 2 * rate * (1 - rate) if discordance is None else _possible(discordance, rate)
    noise, sliced = (RateNoise(rate=rate, discordance=seen),), slices and conditions > 2
    return Design(
        conditions=conditions,
        events=events,
        pooled_events=events,
        slices=int(sliced),
        largest_slice=conditions - 1,
        slice_weights=((conditions - 1, 1.0),) * sliced,
        paired=paired,
        overall=noise,
        condition=noise,
        q=q,
        discordance_from="rates" if discordance is None else "stated",
    )


def observed(analysis: Analysis, pilot: bool, paired: bool, discordance: float | None, q: float) -> Design:
    """The grid and the values of the before run. Unless this is a `pilot`, that run is on both sides."""
    slices, n, runs = analysis.levels.slices, analysis.counts.a.n, _runs(analysis)
    noises = []
    for measure in analysis.measures:
        if isinstance(measure, Rate):
            own = _of_rates(measure, pilot, paired, discordance)
        else:
            assert isinstance(measure, Number), "every measure is of outcomes or of a column"
            own = _of_number(measure, pilot, paired)
        noises += _with_clusters(own, analysis, measure, runs) if analysis.clusters else own
    overall, condition = zip(*noises, strict=True)
    sizes, weights = slices.groups.sizes, np.zeros(len(n))
    np.maximum.at(weights, sizes, slices.weights)
    seen_paired = pilot and paired and analysis.counts.pairs is not None
    freedom = float(analysis.spread.freedom.min()) / (1 if pilot else 2) if runs and analysis.spread else None
    return Design(
        conditions=len(n),
        events=len(overall),
        pooled_events=analysis.levels.events,
        slices=slices.groups.size,
        largest_slice=int(sizes.max(initial=0)),
        slice_weights=tuple((int(size), float(weights[size])) for size in np.flatnonzero(weights)),
        paired=paired,
        overall=overall,
        condition=condition,
        q=q,
        scope=analysis.settings.scope,
        source=analysis.names if pilot else (analysis.names[0].removeprefix("before/"),),
        source_sizes=(int(n.min()), int(n.max())),
        source_runs=runs,
        run_freedom=freedom,
        discordance_from="stated" if discordance is not None else "pilot" if seen_paired else "rates",
    )


def _of_rates(measure: Rate, pilot: bool, paired: bool, discordance: float | None) -> Noises:
    counts = measure.counts
    shares = counts.a.events / counts.a.n
    rates, unpaired = shares.mean(axis=1), _unpaired_discordance(counts, pilot)
    seen, effect = unpaired, np.ones(len(rates))
    if pilot and paired and (pairs := counts.pairs):
        seen = np.maximum((pairs.n10 + pairs.n01).sum(axis=1), 1) / pairs.n.sum()
        effect = measure.design_effect(Groups.whole(len(pairs.n)))[:, 0]
    if discordance is not None:
        _possible(discordance, _nearest_half(rates[None])[0])
        seen = np.full(len(rates), discordance)
    # Pairing is taken to remove the same share of the noise in every condition.
    hardest = _nearest_half(np.column_stack([shares, rates]))
    left = np.divide(seen, unpaired, out=np.ones(len(rates)), where=unpaired > 0)
    columns = rates, seen, unpaired, effect, hardest, left * 2 * hardest * (1 - hardest)
    for event, (rate, own, apart, inflation, half, at_half) in zip(
        measure.events, np.column_stack(columns).tolist(), strict=True
    ):
        between = max(1 - apart / (2 * rate * (1 - rate)), 0) if apart and 0 < rate < 1 else 0
        overall = RateNoise(
            event=event.name,
            title=event.title,
            rate=rate,
            discordance=min(own, _most_discordance(rate)),
            design_effect=inflation,
            between=between if between > 1e-9 else 0,
        )
        yield (
            overall,
            RateNoise(event=event.name, rate=half, discordance=min(at_half, _most_discordance(half))),
        )


def _unpaired_discordance(counts: Counts, pilot: bool) -> Floats:
    """Per event, the chance that two episodes of one condition disagree: low where most always or never pass.

    A condition with one episode is judged by the pilot's other run, as a pair is, or else as if it had the
    mean rate. Episodes that all agree count as one disagreement, since that is not proof that none can.
    """
    a, b = counts.a, counts.b
    before, after = a.events / a.n, b.events / b.n
    rate = before.mean(axis=1, keepdims=True)
    most = 2 * rate * (1 - rate)
    within = 2 * before * (a.n - a.events) / np.maximum(a.n - 1, 1)
    across = before * (1 - after) + after * (1 - before) if pilot else most
    found = np.maximum(np.where(a.n > 1, within, across).mean(axis=1), 1 / a.n.sum())
    return found if pilot and (a.n == 1).all() else np.minimum(found, most[:, 0])


def _of_number(measure: Number, pilot: bool, paired: bool) -> Noises:
    """The overall interval tells the noise of any statistic, with what pairs gain and shared keys cost."""
    (n_a, n_b), name, values = measure.sizes, measure.events[0].name, measure.a.values
    if measure.paired and not paired:
        raise InputError(f"the pilot is paired, so it does not show how {name!r} varies: compare it unpaired")
    whole = Groups.whole(len(n_a))
    lo, hi = measure.pooled_interval(whole, 0.95)
    sd = (hi - lo).item() / (2 * Z_95) * sqrt((2 * n_a * n_b / (n_a + n_b)).sum())
    if not 0 < sd < np.inf:
        raise InputError(f"{len(values):,} values do not show how {name!r} varies: plan from a larger run")
    value, freedom = measure.pooled_values(whole)[0].item(), len(values) - 1.0
    overall = hardest = NumberNoise(event=name, value=value, sd=sd, freedom=freedom)
    if isinstance(measure, Quantile):
        tail = min(measure.share, 1 - measure.share)
        overall = hardest = replace(overall, tail=tail, freedom=max(2 * sqrt(freedom * tail), 2))
    elif isinstance(measure, Mean):
        if not pilot:  # a lone episode shows no noise, so it is taken to vary as the whole run does
            sd = max(sd, sqrt(2 * values.var() * (n_a == 1).mean()))
        # Heavy tails leave the spread in doubt: this is Satterthwaite's freedom for a variance.
        squares = ((x := measure.b.values - values if measure.paired else values) - x.mean()) ** 2
        freedom = min(freedom, 2 * squares.sum() ** 2 / (len(x) * squares.var() or 1e-300) or freedom)
        overall = hardest = replace(overall, sd=sd, freedom=max(freedom, 1))
        if (n_a > 1).any():
            sds, skews, freedoms = map(np.asarray, measure.design.spread())
            at, scale = int((sds * (n_a > 1)).argmax()), 1 if measure.paired else sqrt(2)
            hardest = NumberNoise(
                event=name,
                value=float(measure.values[0][0, at]),
                sd=float(sds[at] * scale),
                skew=float(skews[at]),
                freedom=float(freedoms[at]),
            )
    yield overall, hardest


def _runs(analysis: Analysis) -> int | None:
    """The before side's clusters, if like runs they each hold most of the grid."""
    if not analysis.clusters or (totals := analysis.measures[0].by_cluster) is None:
        return None
    cluster, condition = np.unique([totals.cluster[~totals.after], totals.condition[~totals.after]], axis=1)
    runs = len(np.unique(cluster))
    has_spread = analysis.spread is not None and analysis.spread.freedom.min() > 0
    return runs if has_spread and len(cluster) > runs * len(np.unique(condition)) / 2 else None


def _with_clusters(noises: Noises, analysis: Analysis, measure: Measure, runs: int | None) -> Noises:
    """Runs add a noise that only more runs lessen. Other clusters are taken to grow with the episodes."""
    assert analysis.clusters is not None
    (n_a, n_b), groups = measure.sizes, analysis.family.singly[measure]
    whole, each = (analysis.clusters.spread(measure, some) for some in (Groups.whole(len(n_a)), groups))
    for event, (overall, hardest) in enumerate(noises):
        if not runs:
            effect = float(np.nan_to_num(whole.design_effect()[event, 0], nan=1, posinf=1))
            yield replace(overall, design_effect=overall.design_effect * effect), hardest
            continue
        shared, own = (sqrt(np.mean(np.nan_to_num(found.deviation[event]) ** 2)) for found in (whole, each))
        scale = 1.0
        if not measure.totals_in_units:
            variance = overall.variance / (2 * n_a * n_b / (n_a + n_b)).sum()
            scale = sqrt(variance / (whole.own_variance[event, 0] or np.inf))
        yield replace(overall, run_sd=shared * scale), replace(hardest, run_sd=max(shared, own) * scale)


def _nearest_half(rates: Floats) -> Floats:
    return rates[np.arange(len(rates)), np.abs(rates - 0.5).argmin(axis=1)]


def _most_discordance(rate: float) -> float:
    return 2 * min(rate, 1 - rate)


def _possible(discordance: float, rate: float) -> float:
    if discordance > (most := _most_discordance(rate)) + 1e-12:
        raise InputError(
            f"at a rate of {rate:.3g}, at most {most:.3g} of pairs can disagree: give a smaller discordance"
        )
    return min(discordance, most)
