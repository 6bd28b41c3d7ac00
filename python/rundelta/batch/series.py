"""Runs of one suite in order: their values, their turns, and the comparison behind each turn."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtrit

from rundelta import stats
from rundelta.base.errors import InputError, RundeltaError, listing
from rundelta.base.measure_names import MeasureName
from rundelta.base.settings import DEFAULT_MARGIN, Settings
from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import NO_CHANGE, TOO_SMALL, one_word
from rundelta.decide.frames import RESERVED
from rundelta.decide.levels import Pooled
from rundelta.decide.slices import slices_of
from rundelta.decide.turns import Stretches, Timeline, Totals, around, with_conditions
from rundelta.stats.groups import Groups
from rundelta.store.axes import axis_columns, column_names, shared_axes
from rundelta.store.engine import cursor, register
from rundelta.store.run import Run
from rundelta.store.schema import condition_label
from rundelta.summaries.comparing import Side, study_of
from rundelta.summaries.events import ERRORED, Choice, Event, choose
from rundelta.summaries.sides import RUN
from rundelta.summaries.study import Study
from rundelta.summaries.summary import CUT, Summary

BASELINE, REFUSED, NOT_COMPARED = "baseline", "refused", "not compared"
MOST_COMPARED = 30  # runs on each side of a turn
_BEYOND_DOUBT = 1e-15  # a p that needs no second look
Columns = dict[str, Any]  # of one event, with an entry for each run


class Turn(NamedTuple):
    """The runs whose comparison shows it. The first of `after` is the one that turned."""

    event: str
    before: list[Run]
    after: list[Run]


class Series:
    """`summaries` are of the runs as they are to be read, and `table` has their profiles."""

    def __init__(
        self,
        runs: Sequence[Run],
        summaries: Sequence[Summary],
        table: pl.DataFrame,
        measures: Sequence[MeasureName],
        settings: Settings,
    ) -> None:
        self.runs, self._summaries, self._settings = runs, summaries, settings
        self.turns: list[Turn] = []
        self.problems: dict[str, str] = {}  # why a run could not be set against those before it
        self._configs = table["config"].unique().drop_nulls().cast(pl.String).sort()
        ids = pl.Series([run.id for run in runs])
        table = table.with_columns(
            at=_places(table["run"], ids), condition=_places(table["config"], self._configs)
        )
        self._ended = table.filter(pl.col("measure").is_null())
        self._numbers = table.filter(pl.col("measure").is_not_null())
        self._measures = {one.event: one for one in measures if one.event in self._numbers["measure"]}
        self._axes = shared_axes(summary.run.manifest.axis_types for summary in summaries)
        self._errored = self._grid(self._ended.filter(pl.col("outcome").is_null()), "n")
        self._n = self._grid(self._ended, "n") - self._errored * (settings.errors == "drop")
        self._outcomes = Counter(
            dict(self._ended.drop_nulls("outcome").group_by("outcome").agg(pl.sum("n")).rows())
        )
        self._outcomes.pop(CUT, None)
        self.choice = self._choose()
        self.totals = dict(self._totals())
        self._study, self._analysis = cache(self._study_of), cache(self._analysis_of)

    def _choose(self) -> Choice:
        choice = choose(self._settings, [one.run.manifest for one in self._summaries], lambda: self._outcomes)
        for label in choice.must_occur:
            if label not in self._outcomes:
                raise InputError(
                    f"no episode ended in {label!r}: the outcomes are {listing(sorted(self._outcomes))}"
                )
        return choice

    def _grid(self, rows: pl.DataFrame, value: str | pl.Expr) -> np.ndarray:
        """Sums by run and condition. A value of the whole run is in the first."""
        shape = len(self.runs), len(self._configs)
        place, values = rows.select(pl.col("at") * shape[1] + pl.col("condition").fill_null(0), value)
        return np.bincount(place, values, shape[0] * shape[1]).reshape(shape).astype(np.float64)

    def _totals(self) -> Iterator[tuple[Event, Totals]]:
        events, union = [*self.choice.events], self.choice.union
        # A union of which one part occurs would only repeat that part.
        if union and not any(self._outcomes.keys() & union.labels <= {*one.labels} for one in events):
            events.append(union)
        if not all(one.run.manifest.own.has_outcomes for one in self._summaries):
            events = []
        if self._settings.errors == "fail" and ERRORED not in events:
            events.append(ERRORED)
        for event in events:
            ended = self._grid(self._ended.filter(pl.col("outcome").is_in(event.labels)), "n")
            ended += self._errored * (event == ERRORED and self._settings.errors == "fail")
            yield event, Totals(self._n, ended, ended * (1 - ended / np.maximum(self._n, 1)), 1, 1)
        for name, measure in self._measures.items():
            rows, total = self._numbers.filter(measure=name), pl.col("value") * pl.col("n")
            is_rate, kind = rows["yes_or_no"].all(), "failure" if measure.lower_is_better else "success"
            n, totals, squares = (self._grid(rows, term) for term in ("n", total, "squares"))
            scale = 1 if is_rate else float(np.abs(totals).sum() / n.sum()) or 1
            yield (
                Event(name, kind, "rate" if is_rate else "number"),
                Totals(n, totals, squares, scale, is_rate),
            )

    @np.errstate(divide="ignore", invalid="ignore")
    def values(self, event: Event) -> Columns:
        """Each run's own, with a 95% interval."""
        totals = self.totals[event]
        n, total = totals.n.sum(axis=1), totals.total.sum(axis=1)
        value = total / n
        if event.unit == "rate":
            lo, hi = np.where(n > 0, stats.wilson(total.round(), np.maximum(n, 1)), np.nan)
            own = {"events": total.round(), "rate": value, "rate_lo": lo, "rate_hi": hi}
        elif self._is_of_whole_runs(event):
            rows = self._numbers.filter(measure=event.name)
            own, (lo, hi) = {}, (np.where(n > 0, self._grid(rows, end)[:, 0], np.nan) for end in ("lo", "hi"))
        else:
            apart = np.nansum(totals.n * (totals.total / totals.n - value[:, None]) ** 2, axis=1)
            reach = stdtrit(n - 1, 0.975) * np.sqrt((totals.squares.sum(axis=1) + apart) / (n * (n - 1)))
            own, lo, hi = {}, value - reach, value + reach
        about = {"event": event.name, "title": event.title, "value_unit": event.unit}
        return (
            own
            | about
            | {"n": n, "errored": self._errored.sum(axis=1), "value": value, "value_lo": lo, "value_hi": hi}
        )

    def _is_of_whole_runs(self, event: Event) -> bool:
        return event.name in self._measures and self._measures[event.name].percentile is not None

    def changes(self, event: Event) -> Columns:
        """Each run against those since the last turn. The events share the error rate."""
        totals, settings, size = self.totals[event], self._settings, len(self.runs)
        if not totals.n.any():
            return {"verdict": NOT_COMPARED}
        groups = (
            (Groups.whole(len(self._configs)), np.ones(1)) if self._is_of_whole_runs(event) else self._groups
        )
        timeline = Timeline(totals, *groups)
        found = timeline.turns(settings.q / self._tests, partial(self._exact_p, event))
        delta, reach = timeline.changes([*found])
        lo, hi = delta - reach, delta + reach
        verdict = np.where(np.abs(delta) + reach <= self._margin(event), NO_CHANGE, TOO_SMALL).astype(object)
        verdict[np.isnan(delta)] = BASELINE
        verdict[~totals.n.any(axis=1)] = NOT_COMPARED
        places: list[str | None] = [None] * size
        for stretches, shown in zip(around([*found], size), found.values(), strict=True):
            at, signs = (
                stretches.turn,
                [np.diff(timeline.track(group).levels([*found])[1]) for group in shown],
            )
            verdict[at] = one_word({event.word(own[[*found].index(at)]) for own in signs})
            places[at] = None if 0 in shown else self._label(shown[0])
            whole, row = self._pooled(event, _nearest(stretches), 0)
            (low, high), change = (end[row, 0] for end in whole.interval), whole.test.delta[row, 0]
            delta[at], lo[at], hi[at] = (
                change,
                np.fmin(low, change - reach[at]),
                np.fmax(high, change + reach[at]),
            )
            start, _, end = _nearest(stretches)
            self.turns.append(Turn(event.name, [*self.runs[start:at]], [*self.runs[at:end]]))
        return {
            **{"delta": delta, "ci_lo": lo, "ci_hi": hi, "verdict": verdict.tolist(), "slice": places},
            **{"turned": np.isin(np.arange(size), [*found]), "run_sd": timeline.track(0).deviation([*found])},
        }

    @cached_property
    def _tests(self) -> int:
        """Two outcomes that take all the episodes are one test."""
        ended = [totals.total for event, totals in self.totals.items() if event.labels]
        return len(self.totals) - (len(ended) == 2 and np.array_equal(ended[0] + ended[1], self._n))

    def _margin(self, event: Event) -> float:
        sizes: Mapping[str, float | str] = self._settings.margin or {}
        size, totals = sizes.get(event.name, sizes.get("*")), self.totals[event]
        if isinstance(size, str):
            return float(size[:-1]) / 100 * abs(totals.total.sum() / totals.n.sum())
        return size or DEFAULT_MARGIN * totals.scale

    @cached_property
    def _slices(self) -> tuple[Groups, np.ndarray, pl.DataFrame]:
        """Those of one value of an axis: their conditions, their weights and their names."""
        names = column_names(self._axes, RESERVED)
        with cursor() as connection:
            configs = register(connection, self._configs.to_frame())
            conditions = connection.sql(
                f"SELECT {axis_columns(self._axes, names)} config FROM {configs}"
            ).pl()
        slices = slices_of(conditions, names, {}, {})
        return (
            slices.groups.chosen(slices.is_plain),
            slices.weights[slices.is_plain],
            slices.table(slices.is_plain),
        )

    @cached_property
    def _groups(self) -> tuple[Groups, np.ndarray]:
        return with_conditions(len(self._configs), *self._slices[:2], self._settings.scope)

    def _label(self, group: int) -> str:
        labels = self._slices[2]["label"]
        return (
            labels[group - 1]
            if group <= len(labels)
            else condition_label(self._configs[group - 1 - len(labels)])
        )

    def _exact_p(self, event: Event, stretches: Stretches, group: int) -> float:
        """Groups of runs are never paired, so the two runs at the turn may say more, if they pair."""

        def p(stretches: Stretches) -> float:
            pooled, row = self._pooled(event, stretches, group)
            return float(pooled.test.p[row].min(initial=1))

        at, nearest = stretches.turn, _nearest(stretches)
        try:
            own, two = p(nearest), Stretches(at - 1, at, at + 1)
            if own > _BEYOND_DOUBT and nearest != two and self._study(two).counts.paired:
                return 2 * min(own, p(two))
            return own
        except RundeltaError as error:
            self.problems[self.runs[at].id] = str(error)
            return 1

    def _pooled(self, event: Event, stretches: Stretches, group: int) -> tuple[Pooled, int]:
        """A group of conditions as a comparison of two stretches tests it, and the event's row."""
        analysis, groups = self._analysis(stretches, self._measures.get(event.name)), self._groups[0]
        configs = analysis.counts.conditions["config"]
        chosen = configs.is_in(self._configs[groups.member[groups.group == group]].implode()) | (group == 0)
        member = np.flatnonzero(chosen)
        names = [own.name for own in analysis.events]
        if event.name in names:
            row = names.index(event.name)
        else:  # a union, of which these runs have one part
            parts = ({*own.labels} <= {*event.labels} for own in analysis.counts.events)
            row = int(np.argmax(np.fromiter(parts, int) * (1 + analysis.counts.occurring)))
        return Pooled(analysis.family, Groups(member, np.zeros_like(member), int(len(member) > 0))), row

    def _analysis_of(self, stretches: Stretches, measure: MeasureName | None) -> Analysis:
        """The runs' own spread is left to the whole history, which shows it better."""
        study = self._study(stretches)
        cluster = None if study.cluster == RUN else study.cluster
        return Analysis(
            replace(study, cluster=cluster, measures=(measure,) if measure else ()), self.settings
        )

    def _study_of(self, stretches: Stretches) -> Study:
        start, turn, end = stretches
        sides = (
            Side(self._summaries[first:last], f"{self.runs[first].name} to {self.runs[last - 1].name}")
            for first, last in ((start, turn), (turn, end))
        )
        return study_of(next(sides), next(sides), self.settings, known=self.choice.labels)

    @cached_property
    def settings(self) -> Settings:
        """For comparing any of the runs, with the events of them all."""
        settings, events = self._settings, self.choice.events
        if not all(one.run.manifest.own.has_outcomes for one in self._summaries) or settings.events:
            named = {}
        elif all(event.kind for event in events):
            kinds = {"success": "success", "failures": "failure"}
            named = {
                option: [label for event in events if event.kind == kind for label in event.labels]
                for option, kind in kinds.items()
            }
        else:
            named = {"events": [event.spelled for event in events]}
        measures = [*map(str, self._measures.values())]
        return replace(
            settings,
            **named,
            measures=measures,
            axes=[*self._axes],
            bins={},
            where=(),
            margin=None,
            tolerate=None,
        )

    def study(self, turn: Turn) -> Study:
        """As `rundelta diff` compares a turn's runs."""
        start, at = self.runs.index(turn.before[0]), self.runs.index(turn.after[0])
        return self._study(Stretches(start, at, at + len(turn.after)))


def _nearest(stretches: Stretches) -> Stretches:
    start, turn, end = stretches
    return Stretches(max(start, turn - MOST_COMPARED), turn, min(end, turn + MOST_COMPARED))


def _places(values: pl.Series, among: pl.Series) -> pl.Series:
    """Each category's place among these texts."""
    codes = among.cast(pl.Categorical).to_physical()
    return values.to_physical().replace_strict(codes, np.arange(len(among)), return_dtype=pl.Int64)
