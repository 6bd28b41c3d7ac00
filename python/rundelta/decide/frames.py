"""The result's tables, built from arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rundelta.base.arrays import labelled, numbers
from rundelta.base.threads import side_by_side
from rundelta.decide.cells import Cells
from rundelta.decide.levels import Levels, Pooled
from rundelta.measures.measure import Measure
from rundelta.stats.limits.grid import last_step
from rundelta.stats.stratified import sample_test
from rundelta.summaries.counts import Bools, Counts, Floats
from rundelta.summaries.events import Event
from rundelta.summaries.groups import Groups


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
    cells = levels.cells

    def found() -> dict[str, pl.Series]:
        own = (
            _own_columns(one, cells.direction[rows])
            for one, rows in zip(cells.measures, cells.rows, strict=True)
        )
        return {
            "event": _event_column(cells.events, conditions.height),
            **pl.concat([conditions] * len(cells.events)).to_dict(),
            **numbers(cells.p.shape, counted=levels.counted["conditions"]),
            **_test_columns(cells),
            **pl.concat(own, how="diagonal").to_dict(),
        }

    columns, limits = side_by_side(found, lambda: _limit_columns(cells))
    columns |= limits
    constants = {"mde_anchor": "observed baseline", "mde_power": cells.power}
    rest = {
        name: pl.lit(constants.get(name), kind) for name, kind in CELL_COLUMNS.items() if name not in columns
    }
    return pl.DataFrame(columns).with_columns(**rest)[["event", *conditions.columns[:-1], *CELL_COLUMNS]]


def _own_columns(measure: Measure, direction: Floats) -> pl.DataFrame:
    """The measure's rows, which are null where it covers no condition."""
    covers, given = measure.covers, measure.columns(direction[:, measure.covers])
    arrays = {name: column for name, column in given.items() if isinstance(column, np.ndarray)}
    frame = pl.DataFrame(numbers((len(direction), int(covers.sum())), **arrays)).with_columns(
        pl.lit(column).alias(name) for name, column in given.items() if name not in arrays
    )
    if covers.all():
        return frame
    covered = np.tile(covers, len(direction))
    return frame.select(pl.all().gather(pl.Series(covered.cumsum() - 1).set(pl.Series(~covered), None)))


def _test_columns(cells: Cells) -> dict[str, pl.Series]:
    (ci_lo, ci_hi), shape = cells.interval, cells.p.shape
    return {
        **numbers(shape, delta=cells.delta, ci_lo=ci_lo, ci_hi=ci_hi, ci_level=1 - cells.alpha_star),
        **numbers(shape, p=cells.p, q=cells.q_bh, q_holm=cells.q_holm, holm=cells.holm),
        "direction": labelled(["lower", "unchanged", "higher"], cells.direction + 1),
        "verdict": _word_column(cells.events, cells.direction),
    }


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
        **numbers(
            shape,
            p_min=cells.p_min,
            flaggable=cells.flaggable,
            can_tell=cells.can_tell,
            mde_family=cells.family,
        ),
        "mde_note": labelled(_NOTES, note),
        "mde_rise_note": labelled(_NOTES, rise_note),
        "mde_fall_note": labelled(_NOTES, fall_note),
        "mde_moves_with": labelled([None, *(event.name for event in cells.events)], cells.moves_with + 1),
    }


def _notes(cells: Cells, limit: Floats, room: Floats) -> NDArray[np.uint8]:
    (used,) = cells.stacked(lambda measure, _: [measure.sizes[0]], [0])
    causes = [~np.isnan(limit), used == 0, last_step(room) < 1, ~cells.flaggable]
    return np.select(causes, np.arange(4, dtype=np.uint8), np.uint8(4))


def _pooled_columns(
    level: Pooled, signs: Floats, counted: Bools, *, interval: bool = True
) -> dict[str, pl.Series]:
    bounds = dict(zip(("ci_lo", "ci_hi"), level.interval, strict=True)) if interval else {}
    tests = numbers(signs.shape, counted=counted, delta=level.test.delta, **bounds, p=level.test.p)
    rates = numbers(signs.shape, rate_a=level.values[0], rate_b=level.values[1])

    def counts(measure: Measure, groups: Groups) -> list[Floats]:
        (events_a, events_b), (n_a, n_b) = measure.pooled_events(groups), map(groups.total, measure.sizes)
        return [events_a, n_a, events_b, n_b]

    found = dict(
        zip(("events_a", "n_a", "events_b", "n_b"), level.stacked(counts, [np.nan, 0] * 2), strict=True)
    )
    totals = {name: column.cast(pl.Int64) for name, column in numbers(signs.shape, **found).items()}
    return {"verdict": _word_column(level.cells.events, signs), **tests, **rates, **totals}


def overall_frame(levels: Levels) -> pl.DataFrame:
    """A row per event. The `sample_` columns treat the conditions as a sample of others like them."""
    cells, events = levels.cells, levels.cells.events
    (used,) = cells.stacked(lambda measure, _: [measure.sizes[0] > 0], [False])
    p, lo, hi = sample_test(cells.delta[used], used.nonzero()[0])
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
    slices, events = levels.slices, levels.cells.events
    return pl.DataFrame(
        {
            "event": _event_column(events, slices.size),
            **pl.concat([levels.slicing.table] * len(events)).to_dict(),
            **_pooled_columns(slices, levels.signs["slices"], levels.counted["slices"], interval=interval),
        }
    )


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
