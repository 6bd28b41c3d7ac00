"""Losses that a check's own reading of the runs would hide."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np
import polars as pl

from rundelta.base.errors import InputError
from rundelta.base.settings import Settings
from rundelta.decide.clusters import Clusters
from rundelta.decide.doubts import Cause, Doubt
from rundelta.decide.gate import Gate
from rundelta.decide.levels import Pooled
from rundelta.measures.rate import Rate
from rundelta.stats.groups import Groups
from rundelta.store.manifest import Manifest
from rundelta.store.schema import axis_label, condition_label
from rundelta.summaries.comparing import Side, study_of
from rundelta.summaries.counts import Counts
from rundelta.summaries.marks import with_scores
from rundelta.summaries.study import Study
from rundelta.summaries.summary import Summary
from rundelta.summaries.unused import shifted_columns

SCORES_TOLERANCE = "5%"  # whoever sets a mark accepts some drift on its good side
_MOST_CATEGORIES = 30  # values of the finest axis, beyond which they are single cases
_NO_ACCIDENT = 7  # episodes that chance would hardly draw all in one run of two


def other_readings(
    study: Study, settings: Settings, shows_loss: Callable[[Study, Settings], bool]
) -> Iterator[Doubt]:
    """The check fares worse with a column that it left unused: one whose mix changed, or scores that all pass."""

    def fails(read: Callable[[], Study], settings: Settings) -> bool:
        try:
            return shows_loss(read(), settings)
        except InputError:  # the runs cannot be read in that way
            return False

    for name, binned in shifted_columns(study.runs, study.unused):
        bins = {**(settings.bins or {}), name: None} if binned else settings.bins
        finer = replace(settings, axes=[*study.axis_types, name], bins=bins)
        sides = (Side([*map(Summary, study.members(side))], study.names[side]) for side in (0, 1))
        if fails(partial(study_of, *sides, finer, study.labels), finer):
            yield Doubt(Cause.MIX, int(binned), name)
    if scored := with_scores(study):
        scores, tolerate = scored.measures[-1], dict(settings.tolerate or {})
        if not isinstance(tolerate.get("*"), str):  # a percentage is for everything
            tolerate[scores.event] = SCORES_TOLERANCE
        if fails(lambda: scored, replace(settings, tolerate=tolerate, fail_on="worse")):
            yield Doubt(Cause.ALL_PASS, what=str(scores))


def lost_categories(
    study: Study, outcomes: Rate, conditions: pl.DataFrame, axes: Mapping[str, str]
) -> Iterator[Doubt]:
    """The values of an axis or a tag that the before run has, and of which nothing could be compared."""
    n, compared = outcomes.grid.a.n, outcomes.tested
    if study.runs and _lists_its_cases(study.runs[1].manifest):
        n = n * (outcomes.grid.b.rows > 0)
    if not n[~compared].any():
        return
    before = pl.DataFrame({"n": n, "compared": compared}).hstack(conditions[["config_hash"]])
    tables = {axis: before.with_columns(value=conditions[name]) for axis, name in axes.items()}
    tables |= {name: before.join(tags, "config_hash") for name, tags in study.tags.items()}
    values = {
        name: table.filter(pl.col("n") > 0).group_by("value").agg(pl.sum("n"), pl.any("compared"))
        for name, table in tables.items()
    }
    finest = max((len(values[axis]) for axis in axes), default=inf)
    for name, found in values.items():
        if name in study.tags or len(found) <= max(_MOST_CATEGORIES, finest / 2):
            lost = found.filter(~pl.col("compared"), pl.col("n") >= _NO_ACCIDENT)
            if len(lost):
                first = axis_label(lost.sort(-pl.col("n"), "value")["value"][0])
                yield Doubt(
                    Cause.CATEGORY, len(lost), f"{name} {'has' if name in study.tags else 'is'} {first}"
                )


def _lists_its_cases(run: Manifest) -> bool:
    """A test suite or a sweep's grid loses cases because someone took them out, or renamed them."""
    return run.backend == "import:JUnit" or run.own.written_by == "sweep"


def relapses(gate: Gate, clusters: Clusters, counts: Counts) -> Iterator[Doubt]:
    """The clearest loss of a lone after run that would count, or be flagged, but for earlier runs that had it too."""
    levels, cells, slices = gate.levels, gate.levels.cells, gate.levels.slices
    conditions = cells.p.shape[1]
    groups = Groups.joined([Groups.whole(conditions), slices.groups, Groups.each(conditions)])
    bars = np.append(
        levels.share / levels.events * np.append(1, slices.weights), [cells.q / cells.size] * conditions
    )
    every = Pooled(cells, groups)
    for sign, fails in (1, gate.rise_fails), (-1, gate.fall_fails):
        if not fails.any():
            continue
        p, loss = every.stacked(partial(clusters.relapse, sign=sign), [1.0, 0.0])
        clear = (p < bars) & fails[:, None]
        if (clear & gate.rule.tolerates).any():
            clear &= ~gate.rule.tolerates | (loss > gate.rule.tolerance(every.values[0]))
        if clear.any():
            rank = np.where(clear, p * groups.sizes, inf)  # of equally clear places, the smallest
            event, group = map(int, np.unravel_index(rank.argmin(), p.shape))
            if (place := group - 1 - slices.groups.size) >= 0:
                where = f"in {condition_label(counts.conditions['config'][place])}"
            else:
                where = f"where {slices.table(np.array([group - 1]))['label'][0]}" if group else "overall"
            yield Doubt(Cause.RELAPSE, event, where if conditions > 1 else "overall")
