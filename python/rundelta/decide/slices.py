"""The ways to slice a grid: by a value or a tag, by a range of an ordered axis, and by two axes at once."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, product
from math import isqrt
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.base.array_types import Floats, Ints
from rundelta.stats.groups import Groups
from rundelta.store.engine import plain_identifier
from rundelta.summaries.inference import names_things

SCHEMA = {"axis": pl.String, "value": pl.String, "conditions": pl.Int64}
NAMES = {"label": pl.String, "filter": pl.String}  # for people, and as `where` takes it
MOST_CUTS, MOST_BAND_CUTS = 24, 9  # of one ordered axis: for ranges with one end, and with two
MOST_WORK, MOST_WAYS = 250_000, 200  # conditions in all the ranges and pairs together, and ways to make those
PLAIN_SHARE = 0.6  # of the level's error rate, for single values and tags


class Way(NamedTuple):
    """One way to choose conditions. Its `names` have a row per group, and are made only for those shown."""

    axis: str
    groups: Groups
    names: pl.LazyFrame  # value, label, filter


class Slices:
    """Each way gets an equal part of the error rate, so that an axis of many values does not drown one of few."""

    def __init__(
        self, plain: Sequence[Way], compound: Sequence[Way], left_out: Sequence[str], conditions: int
    ) -> None:
        self.left_out, self._ways = left_out, [*plain, *compound]
        every = Groups.joined([way.groups for way in self._ways])
        way = np.repeat(np.arange(len(self._ways)), [way.groups.size for way in self._ways])
        first = _first_alike(every, conditions)
        is_plain, is_first = way < len(plain), first == np.arange(every.size)
        kept = (every.sizes > 1) & (every.sizes < conditions) & (is_plain | is_first)
        self._rows, self.groups, self.is_plain = np.flatnonzero(kept), every.chosen(kept), is_plain[kept]
        self.same_as: Ints = (kept.cumsum() - 1)[
            first[kept]
        ]  # a set is tested once, however many names it has
        self.weights = _weights(way[kept], self.is_plain, is_first[kept])

    def table(self, chosen: np.ndarray) -> pl.DataFrame:
        """A row for each of these slices, by their places or a mask."""
        names = (way.names.with_columns(axis=pl.lit(way.axis)) for way in self._ways)
        every = pl.concat([pl.LazyFrame(schema={"value": pl.String, **NAMES, "axis": pl.String}), *names])
        table = every.collect(engine="in-memory")[self._rows[chosen]]
        return table.with_columns(conditions=pl.Series(self.groups.sizes[chosen], dtype=pl.Int64))[
            [*SCHEMA, *NAMES]
        ]


def slices_of(
    conditions: pl.DataFrame,
    axes: Mapping[str, str],
    order: Mapping[str, Sequence[str]],
    tags: Mapping[str, pl.DataFrame],
) -> Slices:
    """`axes` gives each axis's column, `order` the values of binned ones, and `tags` further values by condition."""
    size = conditions.height
    columns = {axis: conditions[name] for axis, name in axes.items() if axis not in tags}
    by_value = {axis: _by_value(axis, column, order.get(axis)) for axis, column in columns.items()}
    plain = [way for way, _ in by_value.values() if 1 < way.groups.size < size]
    plain += [_by_tag(name, found, conditions["config_hash"]) for name, found in tags.items()]
    ranges, bands, cuts, left_out = [], [], min(MOST_CUTS, MOST_WORK // size), []
    for axis, (way, values) in by_value.items():
        if values.count() > 2 and (axis in order or (values.dtype.is_float() and not names_things(axis))):
            ends = [
                span for at in _cuts(values, cuts) for span in ((values.null_count(), at), (at, len(values)))
            ]
            # A boundary that moved shows as a band, with no change on either side.
            inner = list(combinations(_cuts(values, min(MOST_BAND_CUTS, isqrt(MOST_WORK // size))), 2))
            ranges += [_by_range(way, values, ends, axis in order)] if ends else []
            bands += [_by_range(way, values, inner, axis in order)] if inner and cuts == MOST_CUTS else []
            if cuts < min(values.count() - 1, MOST_CUTS):
                left_out.append(f"{'some ' * bool(cuts)}ranges of {axis}")
    compound = [*ranges, *bands]
    work = sum(len(way.groups.member) for way in compound)
    for one, other in _pairs(plain, ranges):
        more = int(
            np.bincount(one.groups.member, minlength=size) @ np.bincount(other.groups.member, minlength=size)
        )
        if work + more > MOST_WORK or len(compound) >= MOST_WAYS:
            left_out.append(f"{one.axis} with {other.axis}")
        else:
            compound, work = [*compound, _crossed(one, other, size)], work + more
    return Slices(plain, compound, list(dict.fromkeys(left_out)), size)


def _pairs(plain: Sequence[Way], ranges: Sequence[Way]) -> Iterator[tuple[Way, Way]]:
    """The cheapest kinds first, and among those the coarsest."""
    plain = sorted(plain, key=lambda way: way.groups.size)
    for one, other in (*combinations(plain, 2), *product(plain, ranges), *combinations(ranges, 2)):
        if one.axis != other.axis:
            yield one, other


def _by_value(axis: str, column: pl.Series, order: Sequence[str] | None) -> tuple[Way, pl.Series]:
    values = column.unique().sort()
    if order is not None:
        values = values.gather(values.replace_strict(order, range(len(order)), default=None).arg_sort())
    numbered = values.to_frame("value").with_row_index("group")
    joined = column.to_frame("value").join(numbered, "value", nulls_equal=True, maintain_order="left")
    groups = Groups(np.arange(len(column)), joined["group"].to_numpy().astype(np.int64), len(values))
    text, name = _as_text(values), pl.lit(plain_identifier(axis))
    names = (
        values.to_frame("value")
        .lazy()
        .select(
            value=text,
            label=pl.lit(f"{axis} is ") + text.fill_null("null"),
            filter=(name + " = " + _literal(values)).fill_null(name + " IS NULL"),
        )
    )
    return Way(axis, groups, names), values


def _by_tag(name: str, found: pl.DataFrame, hashes: pl.Series) -> Way:
    found = found.join(hashes.to_frame().with_row_index("member"), "config_hash", maintain_order="left")
    values = found["value"].unique(maintain_order=True)
    groups = Groups(
        *(column.to_numpy().astype(np.int64) for column in (found["member"], found["value"].rle_id())),
        len(values),
    )
    column, value = plain_identifier(name), _literal(values)
    test = pl.lit(f"has({column}, ") + value + pl.lit(")")
    names = (
        values.to_frame().lazy().select("value", label=pl.lit(f"{name} has ") + pl.col("value"), filter=test)
    )
    return Way(name, groups, names)


def _by_range(way: Way, values: pl.Series, spans: Iterable[tuple[int, int]], binned: bool) -> Way:
    """Each span is a start and a stop among the values, which are in order after any null."""
    first, column, code = values.null_count(), plain_identifier(way.axis), way.groups.group
    texts, literals = values.to_frame("value").select(_as_text(values), quoted=_literal(values)).get_columns()
    parts, rows = [], []
    for start, stop in spans:
        member = np.flatnonzero((code >= start) & (code < stop))
        parts.append(Groups(member, np.zeros(len(member), np.int64), 1))
        low, high = texts[start].split(" to ")[0], texts[stop - 1].split(" to ")[-1]  # a bin is "0.2 to 0.4"
        if start == first:
            value, test = f"up to {high}", f"<= {literals[stop - 1]}"
        elif stop == len(values):
            value, test = f"from {low}", f">= {literals[start]}"
        else:
            value, test = f"{low} to {high}", f"BETWEEN {literals[start]} AND {literals[stop - 1]}"
        test = f"IN ({', '.join(literals[start:stop])})" if binned else test
        rows.append((value, f"{way.axis} is {value}", f"{column} {test}"))
    return Way(way.axis, Groups.joined(parts), pl.LazyFrame(rows, ["value", *NAMES], orient="row"))


def _cuts(values: pl.Series, most: int) -> list[int]:
    """Places between the values, evenly spread."""
    first, last = values.null_count(), len(values)
    places = np.linspace(first, last, most + 2)[1:-1].round().clip(first + 1, last - 1)
    return np.unique(places).astype(np.int64).tolist()


def _crossed(one: Way, other: Way, conditions: int) -> Way:
    in_order = np.argsort(other.groups.member, kind="stable")
    rows, left = one.groups.rows(sizes := np.bincount(other.groups.member, minlength=conditions))
    member = np.repeat(one.groups.member, sizes[one.groups.member])
    found, group = np.unique(
        left * other.groups.size + other.groups.group[in_order][rows], return_inverse=True
    )
    a, b = (
        way.names.select(pl.all().fill_null("null").gather(pl.Series(places)).name.suffix(suffix))
        for way, places, suffix in (
            (one, found // other.groups.size, "_a"),
            (other, found % other.groups.size, "_b"),
        )
    )
    links = {"value": " & ", "label": " and ", "filter": " AND "}
    names = pl.concat([a, b], how="horizontal").select(
        (pl.col(f"{name}_a") + link + pl.col(f"{name}_b")).alias(name) for name, link in links.items()
    )
    return Way(f"{one.axis} & {other.axis}", Groups(member, group, len(found)), names)


def _first_alike(groups: Groups, conditions: int) -> Ints:
    """Per group, the first that has the same conditions, going by two sums of random marks."""
    marks = groups.total(np.random.default_rng(0).integers(2**30, size=(2, conditions)))
    _, first, place = np.unique(marks[0] + 1j * marks[1], return_index=True, return_inverse=True)
    return first[place]


def _weights(way: Ints, is_plain: np.ndarray, tested: np.ndarray) -> Floats:
    weights = tested / np.maximum(np.bincount(way, tested)[way], 1)
    for kind, share in (is_plain, PLAIN_SHARE), (~is_plain, 1 - PLAIN_SHARE):
        weights[kind] *= share / max(weights[kind].sum(), 1)
    return weights / (weights.sum() or 1)


def _as_text(values: pl.Series) -> pl.Expr:
    return (
        pl.col("value")
        if values.dtype == pl.String
        else pl.col("value").cast(pl.String).str.strip_suffix(".0")
    )


def _literal(values: pl.Series) -> pl.Expr:
    text = _as_text(values)
    return "'" + text.str.replace_all("'", "''", literal=True) + "'" if values.dtype == pl.String else text
