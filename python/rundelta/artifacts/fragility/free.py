"""The episodes that a flip can give an event to: those that ended by the horizon, in no compared event."""

import numpy as np
import polars as pl

from rundelta.measures.rate import Rate
from rundelta.summaries.counts import Ints
from rundelta.summaries.pairs import Bits, Masks, Pairs
from rundelta.summaries.summary import CUT, Tally, tally


def free_episodes(method: Rate) -> list[Ints]:
    """Per run and condition."""
    counts = method.counts
    free = [arm.n - arm.events.sum(axis=0) for arm in (counts.a, counts.b)]
    for side, cut in enumerate(_cut(method, paired=False)):
        free[side] -= _aligned(counts.conditions.select("config_hash"), cut.conditions)
    return free


def free_in_pairs(method: Rate, pairs: Pairs) -> tuple[list[Ints], list[Ints]]:
    """Per run: the free episodes that have a partner, and per cell, those whose partner has the event."""
    if (masks := pairs.masks) is None:  # counts do not say, so take as many to be blocked as can be
        free = [np.maximum(pairs.n - events.sum(axis=0), 0) for events in (pairs.events_a, pairs.events_b)]
        return free, [np.minimum(free[0], pairs.n01), np.minimum(free[1], pairs.n10)]
    a, b = _free_bits(method, masks)
    blocked = [masks.count(a & masks.b.events), masks.count(b & masks.a.events)]
    return [masks.count(a), masks.count(b)], blocked


def _free_bits(method: Rate, masks: Masks) -> list[Bits]:
    free = [~np.bitwise_or.reduce(side.events) for side in (masks.a, masks.b)]
    for side, cut in enumerate(_cut(method, paired=True)):
        assert cut.blocks is not None
        hashes = method.counts.conditions["config_hash"].gather(masks.condition)
        free[side] &= ~_aligned(pl.DataFrame({"config_hash": hashes, "block": masks.block}), cut.blocks)
    return free


def _cut(method: Rate, *, paired: bool) -> list[Tally]:
    study = method.study
    if not study.truncated:
        return []
    return [tally(run, [CUT], paired, study.cut_at, study.keys) for run in study.runs]


def _aligned(keys: pl.DataFrame, cut: pl.DataFrame) -> np.ndarray:
    return keys.join(cut, keys.columns, "left", maintain_order="left")["event_0"].fill_null(0).to_numpy()
