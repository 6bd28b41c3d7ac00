"""Conditions that only one run has, and that look meant to match one of the other's."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rundelta.base.text import counted
from rundelta.store.run import Source
from rundelta.store.schema import axis_label
from rundelta.summaries.regrouping import Combinations, Regrouped

Conditions = dict[str, dict[str, Any]]  # each one's values, by its hash
_TWINS = {"old_hash": pl.String, "config_hash": pl.String, "config": pl.String}


class NearMisses(NamedTuple):
    twins: pl.DataFrame  # `old_hash` of the after run is the before run's `config_hash` and `config`
    notes: tuple[str, ...]


def near_misses(before: pl.DataFrame, after: pl.DataFrame) -> NearMisses:
    """From each run's `config_hash` and `config`, a row per condition."""
    alone = [
        one.join(other, "config_hash", "anti").sort("config")
        for one, other in ((before, after), (after, before))
    ]
    if not all(map(len, alone)):
        return NearMisses(pl.DataFrame(schema=_TWINS), ())
    texts = dict(alone[0].select("config_hash", "config").rows())
    a, b = (
        {own: json.loads(text) for own, text in one.select("config_hash", "config").rows()} for one in alone
    )
    axes = sorted({axis for side in (a, b) for values in side.values() for axis in values})
    rounded = {axis: _rounding(axis, a, b) for axis in axes}
    twins = _take(
        a, b, lambda values: repr([(axis, rounded[axis](value)) for axis, value in sorted(values.items())])
    )
    notes = (
        [f"Matched {counted(len(twins), 'condition')} whose numbers differ only by rounding."]
        if twins
        else []
    )
    table = pl.DataFrame([(new, old, texts[old]) for (old, _), (new, _) in twins], _TWINS, orient="row")

    if found := _take(
        a, b, lambda values: "".join(json.dumps(values, ensure_ascii=False).casefold().split())
    ):
        notes.append(_sentence(found, "case or spacing", "Spell them alike"))
    for axis in axes if len(axes) > 1 else []:
        # Among conditions that share all the other values, a match would be a guess.
        others = [_without(values, axis) for values in map(json.loads, before["config"])]
        if len(set(others)) == len(others) and (
            found := _take(a, b, lambda values, axis=axis: _without(values, axis))
        ):
            notes.append(_sentence(found, axis, f"Leave {axis} out of the axes, or spell it alike,"))
    return NearMisses(table, tuple(notes))


def with_twins(after: Source, conditions: pl.DataFrame, twins: pl.DataFrame) -> Source:
    """The after run, with its `conditions` that have a twin spelled as the before run spells them."""
    same = conditions.select("config_hash", "config", old_hash="config_hash").join(twins, "old_hash", "anti")
    groups = Combinations([], list(after.manifest.axis_types), pl.concat([twins, same.select(*_TWINS)]))
    return Regrouped.of(after, {}, {}, groups=groups)


Match = tuple[tuple[str, dict[str, Any]], tuple[str, dict[str, Any]]]


def _take(a: Conditions, b: Conditions, key: Callable[[dict[str, Any]], Hashable]) -> list[Match]:
    """Remove and give the conditions that one of each side, and no other, has a key in common."""
    found = defaultdict[Hashable, tuple[list[str], list[str]]](lambda: ([], []))
    for place, side in enumerate((a, b)):
        for own, values in side.items():
            found[key(values)][place].append(own)
    pairs = [(one[0], other[0]) for one, other in found.values() if len(one) == len(other) == 1]
    return [((one, a.pop(one)), (other, b.pop(other))) for one, other in pairs]


def _rounding(axis: str, *sides: Conditions) -> Callable[[Any], Any]:
    """What gives an axis's values, with numbers that differ only by rounding made equal."""
    x = np.unique([v for side in sides for one in side.values() if type(v := one.get(axis)) in (int, float)])
    if len(x) < 2:
        return lambda value: value
    low, high, size = x[:-1], x[1:], np.maximum(np.abs(x[:-1]), np.abs(x[1:]))
    with np.errstate(over="ignore"):
        is_32_bit = (low.astype(np.float32) == high.astype(np.float32)) & (
            (low == low.astype(np.float32)) | (high == high.astype(np.float32))
        )
    # Sums of steps are off in their last digits, and miss zero by a sliver. Whole numbers are exact.
    near = (high - low <= 1e-12 * size) | (is_32_bit & (size < 1e6)) | ((low * high == 0) & (size < 1e-14))
    near &= (low % 1 != 0) | (high % 1 != 0)
    first = dict(
        zip(
            x.tolist(), x[np.maximum.accumulate(np.arange(len(x)) * np.r_[True, ~near])].tolist(), strict=True
        )
    )
    return lambda value: first[value] if type(value) in (int, float) else value


def _without(values: dict[str, Any], axis: str) -> str:
    return json.dumps({name: value for name, value in values.items() if name != axis}, sort_keys=True)


def _sentence(found: list[Match], difference: str, way: str) -> str:
    (_, a), (_, b) = found[0]
    axis = next(axis for axis in a | b if a.get(axis) != b.get(axis))
    verb = "differs" if len(found) == 1 else "differ"
    return (
        f"{counted(len(found), 'condition')} of each run {verb} only in {difference}, "
        f"as {axis_label(a.get(axis))!r} and {axis_label(b.get(axis))!r} do. {way} to compare them."
    )
