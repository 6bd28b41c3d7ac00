"""Sizing an experiment before it is run."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import orjson

from rundelta.api.options import Sizes
from rundelta.api.result import Result, analysis_of
from rundelta.api.store import Store
from rundelta.api.tables import compare, split_options
from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings, checked_sizes, whole_between
from rundelta.decide.analysis import Analysis
from rundelta.decide.planning.answers import MOST_EPISODES, answer, least_change, margins, stopping
from rundelta.decide.planning.design import Design, observed, stated
from rundelta.decide.planning.power import LEAST_RUNS, Changes, Size
from rundelta.decide.rule import by_event, share_of
from rundelta.report.prose import plan as prose
from rundelta.store.catalog import Catalog
from rundelta.store.choosing import MOST_RUNS, find_side
from rundelta.store.run import Run
from rundelta.summaries.events import MOST_EVENTS, Event

SCHEMA = "rundelta.plan/1"
LEAST_Q = 1e-9  # shared between a billion tests, it still leaves a level that the kernels take


class Plan:
    """What it takes to catch a change: `overall`, and in one `condition` while the rest stay as they were."""

    def __init__(
        self,
        design: Design,
        size: Size | None,
        each_run: int,
        changes: Changes | None,
        accepted: Changes,
        power: float,
    ) -> None:
        self.design, self.target_power = design, power
        self.overall = found = answer(design, "overall", size, changes, power, each_run)
        self.condition = answer(design, "condition", size, changes, power, each_run)
        self.stopping = stopping(design, found, size is not None, accepted, power)
        self.margins, self.measures = {}, {}
        if found.replicates:
            size = Size(found.replicates, found.runs)
            self.margins = margins(design, size)
            self.measures = {
                str(noise.event): least_change(design, "overall", size, event, power)
                for event, noise in enumerate(design.overall)
                if noise.unit != "rate"
            }
        of_rates = [margin for event, margin in self.margins.items() if event not in self.measures]
        self.margin = max(of_rates, default=self.margins.get(str(found.event)))
        self.sentence = prose.sentence(design, found)
        self.details = prose.details(
            design, found, self.condition, self.measures, self.margins, self.stopping
        )

    def to_json(self) -> str:
        """The whole plan; docs/planning.md lists the keys."""
        keys = "sentence target_power overall condition measures stopping margin margins design"
        document = {"schema": SCHEMA} | {key: getattr(self, key) for key in keys.split()}
        return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()

    def __repr__(self) -> str:
        from rundelta.report.plan import plan_text

        return plan_text(self.sentence, self.details).plain

    def _repr_markdown_(self) -> str:
        from rundelta.report.plan import plan_markdown

        return plan_markdown(self.sentence, self.details)


def plan(
    before: Any = None,
    after: Any = None,
    *,
    change: Sizes = None,
    replicates: int | None = None,
    budget: int | None = None,
    runs: int | None = None,
    rate: float | None = None,
    conditions: int | None = None,
    slices: bool = False,
    paired: bool | None = None,
    discordance: float | None = None,
    q: float | None = None,
    power: float | None = None,
    store: Store | str | os.PathLike[str] | None = None,
    **options: Any,
) -> Plan:
    """The replicates that catch a `change`, or the change that `replicates` or a `budget` of episodes catch.

    With both, the plan gives the power. With neither, it is for the size of the run given. A change takes
    the forms of a margin: `0.05`, or `{"cost_usd": "10%"}`. For groups of runs, the size is `runs` a side.

    The design is either stated (`rate`, `conditions`, `slices`, and `events` as a count) or taken from data:
    one side for its values, or a `Result` or two sides as a pilot. A side is a frame, a file, a `Run`, or a
    name or group in `store`, and `options` are those of `compare`. `discordance` is the share of pairs that
    disagree when nothing has changed.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if options.get("pair_by") is False:
        if paired:
            raise InputError("--paired and --unpaired do not go together: leave one out")
        paired = False
    if discordance is not None:
        discordance = _share("discordance", discordance)
        if paired is False:
            raise InputError("a discordance is about pairs, and the plan is unpaired: leave one out")
        paired = True
    if before is None and after is None:
        given = {name: options.pop(name, None) for name in ("margin", "tolerate", "scope")}
        settings, events, own = _settings(Settings.of(given), q, power), [Event("rate", "success")], None
        design = _stated(rate, conditions, slices, bool(paired), discordance, settings.q, **options)
        design = replace(design, scope=settings.scope)
    else:
        counts_events = isinstance(options.get("events"), Integral)
        if rate is not None or conditions is not None or slices or counts_events:
            raise InputError(
                "a run gives the rate, the conditions, the slices and the number of events: leave them out"
            )
        analysis, pilot, timed = _analysis(before, after, store, options)
        settings, events = _settings(analysis.settings, q, power), analysis.events
        if paired is None:
            meant_to_pair = bool(analysis.study.pair_by) or options.get("method") == "mcnemar_bh"
            paired = analysis.outcomes.paired if pilot else meant_to_pair
        design = replace(observed(analysis, pilot, paired, discordance, settings.q), timed=timed)
        # Ragged arms round down, but a few lost episodes do not cost a whole replicate.
        own = max(int(analysis.outcomes.shares.n_a.mean() / (design.source_runs or 1) + 0.1), 1)
    changes = None if change is None else _changes(design, events, checked_sizes("change", change))
    replicates = _replicates(replicates, budget, design.conditions)
    size = _size(
        design, replicates or own, runs, is_open=bool(changes and not replicates), has_change=bool(changes)
    )
    accepted = _in_units(design, events, "margin", settings.margin or settings.tolerate)
    return Plan(design, size, replicates or own or 1, changes, accepted, settings.power)


def _settings(defaults: Settings, q: float | None, power: float | None) -> Settings:
    given = Settings.of(
        {"q": defaults.q if q is None else q, "power": defaults.power if power is None else power}
    )
    if given.q < LEAST_Q:
        raise InputError(f"a plan needs a q of at least {LEAST_Q:g}, not {given.q:g}")
    return replace(defaults, q=given.q, power=given.power)


def _share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}: 58% is 0.58")
    return float(value)


def _in_units(design: Design, events: Sequence[Event], option: str, sizes: Any) -> Changes:
    return [
        share_of(size) * abs(noise.before) if isinstance(size, str) else size
        for noise, size in zip(design.overall, by_event(events, option, sizes), strict=True)
    ]


def _changes(design: Design, events: Sequence[Event], sizes: Any) -> Changes:
    if not any(changes := _in_units(design, events, "change", sizes)):
        raise InputError("a percentage of 0 is no change: give --change a size, such as 0.05")
    return changes


def _replicates(replicates: int | None, budget: int | None, conditions: int) -> int | None:
    if replicates is not None and budget is not None:
        raise InputError("--replicates and --budget both set the size: leave one out")
    if replicates is not None:
        return whole_between(1, MOST_EPISODES // conditions)("replicates", replicates)
    if budget is None:
        return None
    episodes = whole_between(conditions, MOST_EPISODES)("a budget that covers every condition", budget)
    return episodes // conditions


def _size(
    design: Design, replicates: int | None, runs: int | None, *, is_open: bool, has_change: bool
) -> Size | None:
    """None where it is to be solved for."""
    if runs is not None and not design.source_runs:
        raise InputError("--runs needs to know how runs differ: give a group of runs, or name --cluster")
    if is_open if not design.source_runs else has_change and runs is None:
        return None
    if not replicates:
        raise InputError("there is nothing to plan for: give --change, or --replicates or --budget")
    if not design.source_runs:
        return Size(replicates)
    most = max(min(MOST_RUNS, MOST_EPISODES // (replicates * design.conditions)), LEAST_RUNS)
    if runs is None:
        return Size(replicates, min(max(design.source_runs, LEAST_RUNS), most))
    return Size(replicates, whole_between(LEAST_RUNS, most)("runs", runs))


def _stated(
    rate: float | None,
    conditions: int | None,
    slices: bool,
    paired: bool,
    discordance: float | None,
    q: float,
    events: Any = 1,
    **unknown: Any,
) -> Design:
    if refused := [name for name, value in unknown.items() if (name, value) != ("pair_by", False)]:
        raise InputError(
            f"a plan without a run does not take {listing(refused)}: give a run, or leave that out"
        )
    if isinstance(events, str | list | tuple):
        raise InputError("without a run, events have no names: give a run, or their number with --events")
    if rate is None:
        raise InputError("a plan needs a base rate: give --rate, or a run to take the rates from")
    conditions = whole_between(1, MOST_EPISODES // 100)("conditions", 1 if conditions is None else conditions)
    events = whole_between(1, MOST_EVENTS)("events", events)
    return stated(_share("rate", rate), conditions, events, slices, paired, discordance, q)


def _analysis(before: Any, after: Any, store: Any, options: dict[str, Any]) -> tuple[Analysis, bool, bool]:
    """The data as a comparison, whether that is of two sides, and whether they are compared by their times."""
    if isinstance(before, Result):
        if after is not None or options:
            raise InputError("a comparison is a whole pilot: give its runs and their options to compare")
        return (analysis := analysis_of(before)), True, not analysis.outcomes.tests_the_change
    if before is None:
        raise InputError("a pilot needs a before run too: give one run, or both")
    first = before[0] if isinstance(before, list | tuple) and before else before
    runs = None
    if store is not None or isinstance(first, Run):
        runs = store if isinstance(store, Store) else Store(first.root if store is None else store)
    compared: Any = runs.compare if runs else compare
    if after is not None or (not runs and _holds_both_sides(options)):
        return _analysis(compared(before, after, **options), None, None, {})
    # One side is set against itself. Its episodes all agree with themselves, so they must not pair.
    side = find_side(Catalog.read(runs.root), before) if runs else before
    alone = analysis_of(compared(side, side, **options | {"method": "fisher_bh"}))
    study = replace(alone.study, counts=replace(alone.study.counts, pairs=None))
    method = Settings.of({"method": options.get("method")}).method
    return Analysis(study, alone.settings), False, method == "logrank_bh" or (study.censored and not method)


def _holds_both_sides(options: dict[str, Any]) -> bool:
    from rundelta.readers.columns import names_two_sides

    return names_two_sides(split_options(options)[0])
