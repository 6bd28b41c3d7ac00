"""One event of a result, as the charts and pages read it."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from rundelta.base.canonical import digest
from rundelta.measures.units import UNITS, Unit
from rundelta.report.content import Content
from rundelta.report.picking import CELL_ENDS, POOLED_ENDS, totals
from rundelta.summaries.events import Event
from rundelta.summaries.inference import names_things

_ORDINARY = re.compile(r"\w([\w .+-]{0,78}\w)?", re.ASCII)
_EDGE = r"-?[0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?"
_RANGE = rf"^(?:under {_EDGE}|({_EDGE}) (?:to {_EDGE}|and up))$"  # as binning names them
_KEPT = (
    *("event", "config_hash", "verdict", "counted", "delta", "ci_lo", "ci_hi", "ci_level", "p", "q"),
    *("value_unit", "n_a", "n_b", "pairs", "share_a", "share_b", "flaggable", "can_tell"),
    *("events_a", "events_b", "n10", "n01", "share_a_differs", "share_b_differs"),
    *("mde_rise", "mde_fall", "mde_rise_note", "mde_fall_note", "mde_rise_verdict", "mde_fall_verdict"),
)


def axis_keys(result: Content) -> dict[str, str]:
    """`axis0`, `axis1` and so on, with the axis of each. Users' names could clash with our columns."""
    return {f"axis{place}": axis for place, axis in enumerate(sorted(result.axes))}


def as_text(key: str, schema: pl.Schema) -> pl.Expr:
    text = pl.col(key).cast(pl.String)
    return text.str.strip_suffix(".0") if schema[key].is_float() else text


def label(axes: dict[str, str], schema: pl.Schema) -> pl.Expr:
    """`condition_label`, from columns. An axis that a condition lacks is left out."""
    parts = []
    for key, axis in axes.items():
        null = pl.col("config").str.contains(f"{json.dumps(axis)}:null", literal=True)
        parts.append(pl.lit(f"{axis} ") + as_text(key, schema).fill_null(pl.when(null).then(pl.lit("null"))))
    return pl.concat_str(parts, separator=" · ", ignore_nulls=True) if parts else pl.lit("all episodes")


def labelled_cells(result: Content, keep: pl.Expr) -> pl.DataFrame:
    """The chosen cells, with their axes under `axis_keys` and a label in `condition`."""
    keys = axis_keys(result)
    axes = {key: pl.col(result.axes[axis]) for key, axis in keys.items()}
    chosen = result.cells.lazy().filter(keep).select(*_KEPT, "config", **CELL_ENDS, **axes)
    cells = chosen.collect(engine="in-memory")
    return cells.with_columns(*(_ranked(cells[key]) for key in keys), condition=label(keys, cells.schema))


def _ranked(values: pl.Series) -> pl.Series:
    """Ranges become an enum, which sorts by their lower edges. A saved result has only their names to go by."""
    if values.dtype != pl.String or not values.count() or not values.head(9).str.contains(_RANGE).all():
        return values
    ranges = values.drop_nulls().unique().sort()
    if not ranges.str.contains(_RANGE).all():
        return values
    return values.cast(pl.Enum(ranges.gather(ranges.str.extract(_RANGE).cast(pl.Float64).arg_sort())))


def binned(cells: pl.DataFrame) -> list[str]:
    """The keys of the axes of `labelled_cells` whose values are ranges."""
    return [key for key, dtype in cells.schema.items() if key.startswith("axis") and dtype == pl.Enum]


@dataclass(frozen=True)
class Subject:
    result: Content
    event: Event

    @cached_property
    def cells(self) -> pl.DataFrame:
        return labelled_cells(self.result, pl.col("event") == self.event.name)

    @cached_property
    def axes(self) -> dict[str, str]:
        return axis_keys(self.result)

    @cached_property
    def varying(self) -> dict[str, str]:
        """The axes that tell conditions apart."""
        return {key: axis for key, axis in self.axes.items() if self.cells[key].n_unique() > 1}

    @property
    def unit(self) -> Unit:
        return UNITS[self.event.unit]

    @property
    def is_number(self) -> bool:
        return self.event.unit == "number"

    @property
    def judged(self) -> bool:
        """Whether the total and the slices were tested. A lone condition is the total."""
        return self.result.scope == "all" or self.cells.height == 1

    @cached_property
    def ordered(self) -> list[str]:
        """The keys of the axes that run from low to high, in three steps or more."""
        return [
            key
            for key, axis in self.varying.items()
            if self.cells[key].drop_nulls().n_unique() > 2
            and (key in binned(self.cells) or (self.cells[key].dtype.is_numeric() and not names_things(axis)))
        ]

    @cached_property
    def finding_slices(self) -> pl.DataFrame:
        return (
            self.result.findings.filter(event=self.event.name)
            .select("label")
            .join(self.slices, "label", maintain_order="left")
        )

    @cached_property
    def finding_axes(self) -> list[list[str]]:
        """The keys of the axes that each finding is about. One that is a condition is about all."""
        keys = {axis: key for key, axis in self.axes.items()}
        found = [
            [keys[axis] for axis in named.split(" & ") if axis in keys]
            for named in self.finding_slices["axis"]
        ]
        singly = self.result.findings.filter(event=self.event.name, level="condition").height
        return found + [[*self.varying]] * bool(singly)

    @cached_property
    def naming(self) -> dict[str, str]:
        """The fewest of those that name every condition, where one is enough."""
        alone = (key for key in self.varying if self.cells[key].n_unique() == self.cells.height)
        return next(({key: self.axes[key]} for key in alone), self.varying)

    @cached_property
    def total(self) -> pl.DataFrame:
        return totals(self.result).filter(event=self.event.name)

    @cached_property
    def slices(self) -> pl.DataFrame:
        return self.result.slices.filter(event=self.event.name).with_columns(**POOLED_ENDS)

    def values(self, keys: list[str]) -> pl.Expr:
        """A short label: the values of these axes without their names."""
        texts = [as_text(key, self.cells.schema).fill_null("–") for key in keys]
        return pl.concat_str(texts, separator=" · ") if keys else pl.col("condition")

    @cached_property
    def file_name(self) -> str:
        """The event's name where every file system keeps it apart from the others, else a stand-in."""
        name = self.event.name
        twins = [event for event in self.result.events if event.name.lower() == name.lower()]
        if _ORDINARY.fullmatch(name) and len(twins) == 1:
            return name
        return f"{re.sub('[^a-z0-9]+', '_', name.lower())[:40]}~{digest(name)[:12]}"
