"""The result's tables, built from arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rundelta import stats
from rundelta.base.threads import side_by_side
from rundelta.comparison.cells import Cells
from rundelta.comparison.columns import labelled, numbers
from rundelta.comparison.counts import Bools, Counts, Floats
from rundelta.comparison.events import Event
from rundelta.comparison.levels import Levels, Pooled
from rundelta.comparison.methods.method import stacked
from rundelta.stats.limits.grid import last_step
from rundelta.stats.stratified import sample_test


def _typed(dtype: Any, names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), dtype)


# The columns of `cells` after `event`, `config_hash` and the axes.
CELL_COLUMNS = {
    **_typed(pl.String, "verdict"),
    **_typed(pl.Boolean, "counted"),
    **_typed(pl.Int64, "n_a n_b events_a events_b"),
    **_typed(pl.Float64, "rate_a rate_b delta ci_lo ci_hi p q q_holm"),
    **_typed(pl.Boolean, "holm"),
    **_typed(pl.String, "direction direction_note"),
    **_typed(pl.Float64, "share_a share_a_lo share_a_hi share_b share_b_lo share_b_hi"),
    **_typed(pl.Boolean, "share_a_differs share_b_differs"),
    **_typed(pl.Int64, "pairs n01 n10"),
    **_typed(pl.Float64, "stat ci_level"),
    **_typed(pl.String, "stat_note ci_method"),
    **_typed(pl.Float64, "mde mde_rise mde_fall mde_rise_verdict mde_fall_verdict"),
    **_typed(pl.String, "mde_note mde_rise_note mde_fall_note mde_test mde_basis mde_anchor mde_moves_with"),
    **_typed(pl.Float64, "mde_level mde_power mde_hr p_min"),
    **_typed(pl.Int64, "mde_family"),
    **_typed(pl.Boolean, "flaggable can_tell"),
    **_typed(pl.List(pl.String), "competing_shift"),
    **_typed(pl.String, "config"),
}
COVERAGE_COLUMNS = ("rows_a", "rows_b", "no_outcome_a", "no_outcome_b", "comparable", "cause")
RESERVED = ("artifact_id", "event", "config_hash", *CELL_COLUMNS, *COVERAGE_COLUMNS)

_NOTES = (None, "no matched pairs", "no room", "cannot be flagged", "none detectable")
_NO_ROOM = _NOTES.index("no room")


def _event_column(events: Sequence[Event], each: int) -> pl.Series:
    return labelled([event.name for event in events], np.repeat(np.arange(len(events)), each))


def _word_column(events: Sequence[Event], signs: Floats) -> pl.Series:
    words = [event.word(sign) for event in events for sign in (-1, 0, 1)]
    return labelled(words, signs + 1 + 3 * np.arange(len(events))[:, None])


def cells_frame(levels: Levels, conditions: pl.DataFrame) -> pl.DataFrame:
    """A row per event and condition. `conditions` holds `config_hash`, the axes and `config`."""
    cells, method, events = levels.cells, levels.cells.method, levels.cells.counts.events
    constants = {
        "ci_level": 1 - cells.alpha_star,
        "ci_method": method.ci_method,
        "mde_test": method.mde_test,
        "mde_basis": "test",
        "mde_anchor": "observed baseline",
        "mde_power": cells.power,
        "mde_family": cells.size,
    }

    def found() -> dict[str, pl.Series]:
        return {
            "event": _event_column(events, conditions.height),
            **pl.concat([conditions] * len(events)).to_dict(),
            **numbers(cells.p.shape, counted=levels.counted["conditions"]),
            **_test_columns(cells),
            **_share_columns(cells),
            **method.own_columns(cells.direction),
        }

    columns, limits = side_by_side(found, lambda: _limit_columns(cells))
    columns |= limits
    rest = {
        name: pl.lit(constants.get(name), kind) for name, kind in CELL_COLUMNS.items() if name not in columns
    }
    return pl.DataFrame(columns).with_columns(**rest)[["event", *conditions.columns[:-1], *CELL_COLUMNS]]


def _test_columns(cells: Cells) -> dict[str, pl.Series]:
    a, b, stat = cells.counts.a, cells.counts.b, cells.method.statistic()
    (rate_a, rate_b), (ci_lo, ci_hi), shape = cells.method.rates, cells.interval, cells.p.shape
    return {
        **numbers(
            shape, n_a=a.n, n_b=b.n, events_a=a.events, events_b=b.events, rate_a=rate_a, rate_b=rate_b
        ),
        **numbers(
            shape, delta=cells.delta, ci_lo=ci_lo, ci_hi=ci_hi, stat=np.where(np.isinf(stat), np.nan, stat)
        ),
        **numbers(shape, p=cells.p, q=cells.q, q_holm=cells.q_holm, holm=cells.holm),
        "stat_note": labelled([None, "the odds ratio is infinite"], np.isinf(stat)),
        "direction": labelled(["lower", "unchanged", "higher"], cells.direction + 1),
        "verdict": _word_column(cells.counts.events, cells.direction),
    }


def _share_columns(cells: Cells) -> dict[str, pl.Series]:
    shares, arrays = cells.method.shares, {}
    for name, events, n in ("share_a", *shares[:2]), ("share_b", *shares[2:]):
        absent = np.where(n > 0, 0, np.nan)
        lo, hi = stats.wilson(events, n)
        arrays |= {name: events / (n + absent), f"{name}_lo": lo + absent, f"{name}_hi": hi + absent}
    for name, arm, rate in zip("ab", (cells.counts.a, cells.counts.b), cells.method.rates, strict=True):
        arrays[f"share_{name}_differs"] = np.abs(rate - arm.events / arm.n) > 1e-12
    return numbers(cells.p.shape, **arrays)


def _limit_columns(cells: Cells) -> dict[str, pl.Series]:
    limits, strict = cells.limits, cells.verdict_limits
    rise_note, fall_note = (
        _notes(cells, limits.rise, limits.rise_room),
        _notes(cells, limits.fall, limits.fall_room),
    )
    # A direction without room is set aside; the other one's limit, or its note, then stands for both.
    rise_matters = (rise_note != 0) & (rise_note != _NO_ROOM)
    note = np.where(rise_matters, rise_note, np.where(fall_note != _NO_ROOM, fall_note, rise_note))
    mde = np.where(note == 0, np.fmax(limits.rise, limits.fall), np.nan)
    shape = cells.p.shape
    return {
        **numbers(shape, mde=mde, mde_rise=limits.rise, mde_fall=limits.fall, mde_level=cells.mde_level),
        **numbers(
            shape, mde_rise_verdict=strict.rise, mde_fall_verdict=strict.fall, mde_hr=limits.rise_ratio
        ),
        **numbers(shape, p_min=cells.p_min, flaggable=cells.flaggable, can_tell=cells.can_tell),
        "mde_note": labelled(_NOTES, note),
        "mde_rise_note": labelled(_NOTES, rise_note),
        "mde_fall_note": labelled(_NOTES, fall_note),
        "mde_moves_with": labelled(
            [None, *(event.name for event in cells.counts.events)], cells.moves_with + 1
        ),
    }


def _notes(cells: Cells, limit: Floats, room: Floats) -> NDArray[np.uint8]:
    causes = [~np.isnan(limit), cells.method.shares.n_a == 0, last_step(room) < 1, ~cells.flaggable]
    return np.select(causes, np.arange(4, dtype=np.uint8), np.uint8(4))


def _pooled_columns(
    level: Pooled, signs: Floats, counted: Bools, *, interval: bool = True
) -> dict[str, pl.Series]:
    bounds = dict(zip(("ci_lo", "ci_hi"), level.interval, strict=True)) if interval else {}
    tests = numbers(signs.shape, counted=counted, delta=level.test.delta, **bounds, p=level.test.p)
    totals = numbers(signs.shape, rate_a=level.rates[0], rate_b=level.rates[1], **level.totals._asdict())
    return {"verdict": _word_column(level.method.counts.events, signs), **tests, **totals}


def overall_frame(levels: Levels) -> pl.DataFrame:
    """A row per event. The `sample_` columns treat the conditions as a sample of others like them."""
    cells, events = levels.cells, levels.cells.counts.events
    differences = cells.delta[:, cells.method.shares.n_a > 0]
    p, lo, hi = sample_test(
        differences.ravel(), stacked(np.zeros(differences.shape[1], np.int64), len(events))
    )
    ci_lo, ci_hi = (bound.ravel() for bound in levels.overall.interval)
    return pl.DataFrame(
        {
            "event": _event_column(events, 1),
            **_pooled_columns(levels.overall, levels.signs["overall"], levels.counted["overall"]),
            **numbers(p.shape, sample_p=p, sample_lo=np.minimum(lo, ci_lo), sample_hi=np.maximum(hi, ci_hi)),
        }
    )


def slices_frame(levels: Levels, *, interval: bool = True) -> pl.DataFrame:
    """A row per event, axis and value. Intervals cost the most, so a caller may go without."""
    slices, events = levels.slices, levels.cells.counts.events
    schema = {"axis": pl.String, "value": pl.String, "conditions": pl.Int64}
    parts = [
        pl.DataFrame({"axis": part.axis, "value": _as_text(part.values), "conditions": part.sizes}, schema)
        for part in slices.parts
    ]
    return pl.DataFrame(
        {
            "event": _event_column(events, slices.size),
            **pl.concat([pl.DataFrame(schema=schema), *parts * len(events)]).to_dict(),
            **_pooled_columns(slices, levels.signs["slices"], levels.counted["slices"], interval=interval),
        }
    )


def _as_text(values: pl.Series) -> pl.Series:
    return values if values.dtype == pl.String else values.cast(pl.String).str.strip_suffix(".0")


def coverage_frame(counts: Counts, conditions: pl.DataFrame) -> pl.DataFrame:
    """A row per condition of either run, with the reason when it cannot be compared."""
    a, b = counts.a, counts.b
    causes = {
        None: counts.comparable,
        "only_b": a.rows == 0,
        "only_a": b.rows == 0,
        "no_outcome_both": (a.n == 0) & (b.n == 0),
        "no_outcome_a": a.n == 0,
        "no_outcome_b": b.n == 0,
    }
    cause = labelled(list(causes), np.argmax(list(causes.values()), axis=0))
    columns = (a.rows, b.rows, a.errored, b.errored, counts.comparable, cause)
    added = conditions.hstack([pl.Series(*named) for named in zip(COVERAGE_COLUMNS, columns, strict=True)])
    return added[[*conditions.columns[:-1], *COVERAGE_COLUMNS, "config"]]
