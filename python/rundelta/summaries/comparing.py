"""From the runs that a user names to a study: their design, their counts, and what else the settings ask for."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import polars as pl

from rundelta.base.column_names import SOURCE_FILE, called, listed, name_key
from rundelta.base.errors import InputError, listing
from rundelta.base.measure_names import MeasureName, parse_measures
from rundelta.base.settings import Settings, as_words
from rundelta.stats.clusters import LEAST_FREEDOM
from rundelta.store.run import Source
from rundelta.summaries.design import Design, arrange
from rundelta.summaries.early_logs import NOTE, by_ids
from rundelta.summaries.filters import Filter
from rundelta.summaries.lining_up import line_up
from rundelta.summaries.near_misses import near_misses, with_twins
from rundelta.summaries.regrouping import column_names, count_values
from rundelta.summaries.sides import RUN, GroupSummary
from rundelta.summaries.study import Study
from rundelta.summaries.summary import Summary


class Side(NamedTuple):
    """A run, or a group of them under a name of its own."""

    members: Sequence[Summary]
    name: str | None = None

    @classmethod
    def of(cls, run: Source) -> "Side":
        return cls([Summary(run)])


def study_of(before: Side, after: Side, settings: Settings, known: Collection[str] = ()) -> Study:
    """`known` labels need not occur in these runs."""
    runs = [member.run for side in (before, after) for member in side.members]
    measures, by_id = measures_of(runs, settings), by_ids(runs)
    runs = by_id or runs
    ignore = [*(measure.column for measure in measures), *settings.slice_by, SOURCE_FILE]

    def under(settings: Settings, bins: dict[str, int | None] | None) -> tuple[Design, Study]:
        chosen = {name: getattr(settings, name) for name in ("axes", "pair_by", "where", "cluster")}
        design = arrange(runs, **chosen, bins=bins, ignore=ignore)
        a, b = summaries_of(design.sources, [before, after])
        return design, line_up(a, b, settings, known)

    # Looking for sampled axes reads episodes, so it waits until the counts show the need.
    design, study = under(settings, bins := dict(settings.bins or {}))
    if settings.bins is None and _mostly_apart(study):
        design, study = under(settings, bins := None)
    unused = () if design.unshared else design.unused
    if (
        settings.axes is None
        and not any(run.manifest.axis_types for run in runs)
        and _files_are_conditions(design.sources)
    ):
        design, study = under(replace(settings, axes=[*study.axis_types, SOURCE_FILE]), bins)
        said = f"Inferred from the columns and the files' names: {' '.join(as_words({'axes': [*study.axis_types]}))}"
        design = replace(design, notes=(said, *design.notes))
    slice_by = listed(_slice_column(design.sources, name) for name in settings.slice_by)
    if finer := [name for name in slice_by if _varies_within_conditions(design.sources, name)]:
        design, study = under(replace(settings, axes=[*study.axis_types, *finer]), bins)
        design = replace(design, notes=(*design.notes, f"Made {listing(finer)} an axis too, to slice by it."))
    study, notes = _matched(study, settings, known)
    cluster, said = cluster_of(design, [before, after], settings, study.counts.paired)
    return replace(
        study,
        notes=(*design.notes, *notes, *said, *[NOTE] * bool(by_id)),
        measures=measures,
        cluster=cluster,
        one_seed=design.one_seed,
        unshared=design.unshared,
        unused=unused,
        order=design.order,
        tags={name: _tags(design.sources, name) for name in slice_by},
    )


def cluster_of(
    design: Design, sides: Sequence[Side], settings: Settings, paired: bool
) -> tuple[str | None, list[str]]:
    """Whose episodes share their luck, and a note on it. Runs too few to judge by give way to a column."""
    spare = len(design.sources) - len(sides)
    if design.cluster and (settings.cluster or spare < LEAST_FREEDOM):
        return design.cluster, [f"Episodes share their luck by {design.cluster}, and not by run."] * bool(
            spare
        )
    if spare:
        return RUN, [f"Episodes share their luck by run, and not by {design.cluster}."] * bool(design.cluster)
    if not paired and any(map(_files_repeat, design.sources)):
        return SOURCE_FILE, ["Took files that repeat the same conditions as runs of one system."]
    return None, []


def measures_of(runs: Sequence[Source], settings: Settings) -> tuple[MeasureName, ...]:
    """Those that the runs declare, and those asked for."""
    declared = [measure for run in runs for measure in run.manifest.own.measures]
    measures = parse_measures([*declared, *settings.measures])
    for measure in measures:
        refuse_filter_on(measure.column, runs[0], settings)
    return measures


def refuse_filter_on(column: str, run: Source, settings: Settings) -> None:
    for one in Filter.all_of(settings.where, partial(column_names, run), str):
        if name_key(column) in map(name_key, one.columns):
            raise InputError(
                f"{column!r} is measured, so --where would hide a change in it: filter by another column"
            )


def summaries_of(arranged: Sequence[Source], sides: Sequence[Side]) -> list[Summary]:
    """A run that was not regrouped keeps its summary."""
    given = zip((member for side in sides for member in side.members), arranged, strict=True)
    each = (old if old.run is run else Summary(run) for old, run in given)
    return [_joined(side.name, list(islice(each, len(side.members)))) for side in sides]


def _joined(name: str | None, members: Sequence[Summary]) -> Summary:
    if len(members) == 1:
        return members[0]
    return GroupSummary(name or f"{members[0].run.name} and {len(members) - 1} more", members)


def _mostly_apart(study: Study) -> bool:
    counts = study.counts
    shared = (counts.a.rows > 0) & (counts.b.rows > 0)
    return all(arm.rows[shared].sum() <= arm.rows.sum() / 2 for arm in (counts.a, counts.b))


def _matched(study: Study, settings: Settings, known: Collection[str]) -> tuple[Study, tuple[str, ...]]:
    """The same with conditions matched that differ only by rounding, and notes on any other near misses."""
    counts, (before, after) = study.counts, study.summaries
    if counts.a.rows.all() or counts.b.rows.all():
        return study, ()
    own = counts.conditions.filter(counts.b.rows > 0)
    twins, notes = near_misses(counts.conditions.filter(counts.a.rows > 0), own)
    if twins.is_empty():
        return study, notes
    respelled = [Summary(with_twins(member.run, own, twins)) for member in after.members]
    return line_up(before, _joined(after.run.name, respelled), settings, known), notes


def _slice_column(runs: Sequence[Source], name: str) -> str:
    """As the runs spell it."""
    alike = called(name, column_names(runs[0]))
    name = alike[0] if len(alike) == 1 else name
    for run in runs:
        if name not in (columns := column_names(run)):
            raise InputError(
                f"{run.name!r} has no column {name!r}: give --slice-by one of {listing(columns, 20)}"
            )
    return name


def _varies_within_conditions(runs: Sequence[Source], name: str) -> bool:
    return any(_values(run, name)["config_hash"].is_duplicated().any() for run in runs)


def _values(run: Source, name: str) -> pl.DataFrame:
    return count_values(run, ["config_hash", "kept_0::VARCHAR AS value"], [name]).drop("episodes")


def _tags(runs: Sequence[Source], name: str) -> pl.DataFrame:
    """Each condition's values, in any run. A list gives one for each of its items."""
    found = pl.concat(_values(run, name) for run in runs).unique().drop_nulls()
    items = {text: _items(text) for text in found["value"].unique()}
    listed = pl.col("value").replace_strict(items, return_dtype=pl.List(pl.String))
    return found.with_columns(listed).explode("value").drop_nulls().unique().sort("value", "config_hash")


def _items(text: str) -> list[str]:
    try:
        value = json.loads(text) if text.startswith("[") else None
    except ValueError:
        value = None
    if value is None:
        return [text.removesuffix(".0")]
    return [item if isinstance(item, str) else json.dumps(item) for item in value if item is not None]


def _files_repeat(run: Source) -> bool:
    """Whether its files each hold most of its conditions, as runs do and shards or partitions do not."""
    if not run.manifest.backend.startswith("import") or SOURCE_FILE not in run.kept:
        return False
    found = _values(run, SOURCE_FILE)
    files = found["value"].n_unique()
    return files > 1 and found.height > max(files / 2, 1) * found["config_hash"].n_unique()


def _files_are_conditions(runs: Sequence[Source]) -> bool:
    """Files that repeat the same cases are runs if they are numbered, and conditions if both sides name them alike."""
    if not (
        all(run.manifest.backend == "import" and SOURCE_FILE in run.kept for run in runs)
        and _files_repeat(runs[0])
    ):
        return False
    first, *others = ({*_values(run, SOURCE_FILE)["value"]} for run in runs)
    return len({re.sub(r"\d+", "", name) for name in first}) > 1 and all(first & other for other in others)
