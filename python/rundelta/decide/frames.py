"""The result's tables, built from arrays."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rundelta.base.array_types import Bools, Floats
from rundelta.base.arrays import labelled, numbers
from rundelta.base.threads import shared_out
from rundelta.decide.cells import Cells
from rundelta.decide.clusters import Clusters
from rundelta.decide.findings import Finding
from rundelta.decide.levels import Levels, Pooled
from rundelta.measures.measure import Measure
from rundelta.stats.clusters import Spread
from rundelta.stats.groups import Groups
from rundelta.stats.limits.grid import last_step
from rundelta.stats.stratified import sample_test
from rundelta.store.schema import condition_label
from rundelta.summaries.counts import Counts
from rundelta.summaries.events import Event
from rundelta.summaries.filters import condition_filter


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
# What `cells` has besides the format's keys, before `config`.
VALUE_COLUMNS = {"value_unit": pl.String, **_typed(pl.Float64, "value_a value_b run_sd")}
FINDING_COLUMNS = {
    **_typed(pl.String, "event verdict level label filter config_hash"),
    "conditions": pl.Int64,
    **_typed(pl.Float64, "value_a value_b delta ci_lo ci_hi p relative"),
    "value_unit": pl.String,
}
COVERAGE_COLUMNS = ("rows_a", "rows_b", "no_outcome_a", "no_outcome_b", "comparable", "cause")
RESERVED = ("artifact_id", "event", "config_hash", *CELL_COLUMNS, *VALUE_COLUMNS, *COVERAGE_COLUMNS)

_NOTES = (None, "no matched pairs", "no room", "cannot be flagged", "none detectable")
_NO_ROOM = _NOTES.index("no room")


def _event_column(events: Sequence[Event], each: int) -> pl.Series:
    return labelled([event.name for event in events], np.repeat(np.arange(len(events)), each))


def word_column(events: Sequence[Event], signs: Floats) -> pl.Series:
    words = [event.word(sign) for event in events for sign in (-1, 0, 1)]
    return labelled(words, signs + 1 + 3 * np.arange(len(events))[:, None])


def cells_frame(
    cells: Cells,
    judge: Callable[[], tuple[Floats, Bools]],
    conditions: pl.DataFrame,
    clusters: Clusters | None,
) -> pl.DataFrame:
    """A row per event and condition. `conditions` holds `config_hash`, the axes and `config`.

    `judge` gives the flags and which cells count, while another thread finds the limits.
    """

    def judged() -> dict[str, pl.Series]:
        flags, counted = judge()
        return {
            "verdict": word_column(cells.events, flags),
            **numbers(cells.p.shape, counted=counted, run_sd=_noise(cells, clusters)),
        }

    def described() -> dict[str, pl.Series]:
        own = (
            _own_columns(one, cells.direction[rows])
            for one, rows in zip(cells.measures, cells.rows, strict=True)
        )
        return {
            "event": _event_column(cells.events, conditions.height),
            **pl.concat([conditions] * len(cells.events)).to_dict(),
            **_value_columns(cells.events, *cells.values),
            **pl.concat(own, how="diagonal").to_dict(),
        }

    parts = shared_out([judged, lambda: _limit_columns(cells), lambda: _test_columns(cells), described])
    columns = {name: column for part in parts for name, column in part.items()}
    constants = {"mde_anchor": "observed baseline", "mde_power": cells.power}
    rest = {
        name: pl.lit(constants.get(name), kind) for name, kind in CELL_COLUMNS.items() if name not in columns
    }
    return pl.DataFrame(columns).with_columns(**rest)[
        ["event", *conditions.columns[:-1], *[*CELL_COLUMNS][:-1], *VALUE_COLUMNS, "config"]
    ]


def _value_columns(events: Sequence[Event], before: Floats, after: Floats) -> dict[str, pl.Series]:
    units = labelled([event.unit for event in events], np.repeat(np.arange(len(events)), before.shape[1]))
    return {"value_unit": units, **numbers(before.shape, value_a=before, value_b=after)}


def _noise(cells: Cells, clusters: Clusters | None) -> Floats:
    """How much each cell differs between runs of one side."""
    if clusters is None:
        return np.array(np.nan)
    return cells.stacked(lambda one, _: [clusters.spread(one, cells.singly[one]).noise_floor], [np.nan])[0]


def _finite(values: Floats) -> Floats:
    return np.where(np.isinf(values), np.nan, values)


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
        **numbers(
            shape,
            delta=cells.delta,
            ci_lo=_finite(ci_lo),
            ci_hi=_finite(ci_hi),
            ci_level=1 - cells.alpha_star,
        ),
        **numbers(shape, p=cells.p, q=cells.q_bh, q_holm=cells.q_holm, holm=cells.holm),
        "direction": labelled(["lower", "unchanged", "higher"], cells.direction + 1),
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


def _pooled_columns(level: Pooled, signs: Floats) -> dict[str, pl.Series]:
    def counts(measure: Measure, groups: Groups) -> list[Floats]:
        (events_a, events_b), (n_a, n_b) = measure.pooled_events(groups), map(groups.total, measure.sizes)
        return [events_a, n_a, events_b, n_b]

    events, shape, (lo, hi), (before, after) = level.cells.events, signs.shape, level.interval, level.values
    totals = dict(
        zip(("events_a", "n_a", "events_b", "n_b"), level.stacked(counts, [np.nan, 0] * 2), strict=True)
    )
    of_rates = np.where(np.isnan(totals["events_a"]), np.nan, 1)
    relative = zip(("relative", "relative_lo", "relative_hi"), map(_finite, level.relative), strict=True)
    return {
        "verdict": word_column(events, signs),
        **numbers(
            shape,
            counted=signs != 0,
            delta=level.test.delta,
            ci_lo=_finite(lo),
            ci_hi=_finite(hi),
            p=level.test.p,
        ),
        **numbers(shape, rate_a=before * of_rates, rate_b=after * of_rates),
        **{name: column.cast(pl.Int64) for name, column in numbers(shape, **totals).items()},
        **_value_columns(events, before, after),
        **numbers(shape, **dict(relative)),
    }


def overall_frame(levels: Levels, spread: Spread | None) -> pl.DataFrame:
    """A row per event. The `sample_` columns treat the conditions as a sample of others like them."""
    cells, events = levels.cells, levels.cells.events
    (used,) = cells.stacked(lambda measure, _: [measure.sizes[0] > 0], [False])
    p, lo, hi = sample_test(cells.delta[used], used.nonzero()[0])
    ci_lo, ci_hi = (_finite(bound.ravel()) for bound in levels.overall.interval)
    return pl.DataFrame(
        {
            "event": _event_column(events, 1),
            **_pooled_columns(levels.overall, levels.signs["overall"]),
            **numbers(p.shape, sample_p=p, sample_lo=np.minimum(lo, ci_lo), sample_hi=np.maximum(hi, ci_hi)),
            **numbers(p.shape, run_sd=np.nan if spread is None else spread.noise_floor.ravel()),
        }
    )


def slices_frame(levels: Levels) -> pl.DataFrame:
    """A row per event and slice. Of the ranges and the pairs of axes, only those that count for some event."""
    shown, events = levels.slices.is_plain | levels.signs["slices"].any(axis=0), levels.cells.events
    slices, names = Pooled(levels.cells, levels.slices.groups.chosen(shown)), levels.slices.table(shown)
    names = pl.concat([names] * len(events))
    columns = _pooled_columns(slices, levels.signs["slices"][:, shown])
    return pl.DataFrame(
        {"event": _event_column(events, slices.size), **names[:, :3].to_dict(), **columns}
    ).hstack(names[:, 3:])


def findings_frame(levels: Levels, found: Sequence[Finding], conditions: pl.DataFrame) -> pl.DataFrame:
    cells, rows = levels.cells, []
    chosen = np.zeros(levels.slices.groups.size, np.bool_)
    chosen[[finding.place for finding in found if finding.level == "slices"]] = True
    slices, names = Pooled(cells, levels.slices.groups.chosen(chosen)), levels.slices.table(chosen)
    for event, sign, level, place in found:
        if level == "slices":
            place = int(chosen[:place].sum())
            tests, (delta, _, p), where = slices, slices.test, names.row(place, named=True)
        else:
            tests, delta, p, row = cells, cells.delta, cells.p, conditions.row(place, named=True)
            named = {"label": condition_label(row["config"]), "filter": condition_filter(row["config"])}
            where = named | {"config_hash": row["config_hash"], "conditions": 1}
        arrays = zip(
            ("value_a", "value_b", "ci_lo", "ci_hi", "delta", "p"),
            (*tests.values, *tests.interval, delta, p),
            strict=True,
        )
        values = {
            name: value if np.isfinite(value := float(array[event, place])) else None
            for name, array in arrays
        }
        relative = (values["delta"] or 0) / abs(values["value_a"]) if values["value_a"] else None
        which = cells.events[event]
        about = {
            "event": which.name,
            "verdict": which.word(sign),
            "level": level[:-1],
            "value_unit": which.unit,
        }
        rows.append(where | values | about | {"relative": relative})
    return pl.DataFrame(rows, FINDING_COLUMNS)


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
