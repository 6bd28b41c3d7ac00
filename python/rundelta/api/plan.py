"""Sizing an experiment before it is run."""

import os
from dataclasses import asdict, replace
from numbers import Integral, Real
from typing import Any

import orjson

from rundelta.api.result import Result, analysis_of
from rundelta.api.store import Store
from rundelta.api.tables import compare, split_options
from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings, checked_change, whole_between
from rundelta.decide.analysis import Analysis
from rundelta.decide.planning.answers import MOST_EPISODES, answer, margins
from rundelta.decide.planning.design import Design, observed, stated
from rundelta.report.prose import plan as prose
from rundelta.store.catalog import Catalog
from rundelta.store.run import Run, Source
from rundelta.summaries.comparing import Side, study_of
from rundelta.summaries.events import MOST_EVENTS

SCHEMA = "rundelta.plan/1"
LEAST_Q = 1e-9  # shared between a billion tests, it still leaves a level that the kernels take


class Plan:
    """What it takes to catch a change: `overall`, and in one `condition` while the rest stay as they were."""

    def __init__(self, design: Design, replicates: int | None, change: float | None, power: float) -> None:
        self.design, self.target_power = design, power
        self.overall = answer(design, "overall", replicates, change, power)
        self.condition = answer(design, "condition", replicates, change, power)
        self.margins = margins(design, self.overall.replicates) if self.overall.replicates else {}
        self.margin = max(self.margins.values(), default=None)
        self.sentence = prose.sentence(design, self.overall)
        self.details = prose.details(design, self.overall, self.condition, self.margins)

    def to_json(self) -> str:
        """The whole plan; docs/planning.md lists the keys."""
        design = asdict(self.design)
        for level in "overall", "condition":
            design[level] = [noise._asdict() for noise in design[level]]
        document = {
            "schema": SCHEMA,
            "sentence": self.sentence,
            "target_power": self.target_power,
            "overall": self.overall,
            "condition": self.condition,
            "margin": self.margin,
            "margins": self.margins,
            "design": design,
        }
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
    change: float | None = None,
    replicates: int | None = None,
    budget: int | None = None,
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

    With both, the plan gives the power. With neither, it is for the size of the run given.

    The design is either stated (`rate`, `conditions`, `slices`, and `events` as a count) or taken from data:
    one run for its rates, or a `Result` or two runs as a pilot. A run is a frame, a file, a `Run`, or a
    name in `store`, and `options` are those of `compare`. `discordance` is the share of pairs that disagree
    when nothing has changed.
    """
    options = {name: value for name, value in options.items() if value is not None}
    change = None if change is None else checked_change("change", change)
    if discordance is not None:
        discordance = _share("discordance", discordance)
        if paired is False:
            raise InputError("a discordance is about pairs, and the plan is unpaired: leave one out")
        paired = True
    if before is None and after is None:
        settings = _settings(Settings(), q, power)
        design = _stated(rate, conditions, slices, bool(paired), discordance, settings.q, **options)
    else:
        counts_events = isinstance(options.get("events"), Integral)
        if rate is not None or conditions is not None or slices or counts_events:
            raise InputError(
                "a run gives the rate, the conditions, the slices and the number of events: leave them out"
            )
        analysis, pilot = _analysis(before, after, store, options)
        settings = _settings(analysis.settings, q, power)
        if paired is None:
            meant_to_pair = bool(analysis.study.pair_by) or options.get("method") == "mcnemar_bh"
            paired = analysis.outcomes.paired if pilot else meant_to_pair
        design = observed(analysis, pilot, paired, discordance, settings.q)
        if change is None and replicates is None and budget is None:
            # Ragged arms round down, but a few lost episodes do not cost a whole replicate.
            replicates = max(int(analysis.outcomes.shares.n_a.mean() + 0.1), 1)
    replicates = _replicates(replicates, budget, design.conditions)
    if not (change or replicates):
        raise InputError("there is nothing to plan for: give --change, or --replicates or --budget")
    return Plan(design, replicates, change, settings.power)


def _settings(defaults: Settings, q: float | None, power: float | None) -> Settings:
    settings = Settings.of(
        {"q": defaults.q if q is None else q, "power": defaults.power if power is None else power}
    )
    if settings.q < LEAST_Q:
        raise InputError(f"a plan needs a q of at least {LEAST_Q:g}, not {settings.q:g}")
    return settings


def _share(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}: 58% is 0.58")
    return float(value)


def _replicates(replicates: int | None, budget: int | None, conditions: int) -> int | None:
    if replicates is not None and budget is not None:
        raise InputError("--replicates and --budget both set the size: leave one out")
    if replicates is not None:
        return whole_between(1, MOST_EPISODES // conditions)("replicates", replicates)
    if budget is None:
        return None
    episodes = whole_between(conditions, MOST_EPISODES)("a budget that covers every condition", budget)
    return episodes // conditions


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
    if unknown:
        raise InputError(
            f"a plan without a run does not take {listing(unknown)}: give a run, or leave that out"
        )
    if isinstance(events, str | list | tuple):
        raise InputError("without a run, events have no names: give a run, or their number with --events")
    if rate is None:
        raise InputError("a plan needs a base rate: give --rate, or a run to take the rates from")
    conditions = whole_between(1, MOST_EPISODES // 100)("conditions", 1 if conditions is None else conditions)
    events = whole_between(1, MOST_EVENTS)("events", events)
    return stated(_share("rate", rate), conditions, events, slices, paired, discordance, q)


def _analysis(before: Any, after: Any, store: Any, options: dict[str, Any]) -> tuple[Analysis, bool]:
    """The data as a comparison, and whether that is of two runs."""
    if isinstance(before, Result):
        if after is not None or options:
            raise InputError("a comparison is a whole pilot: give its runs and their options to compare")
        analysis = analysis_of(before)
    elif before is None:
        raise InputError("a pilot needs a before run too: give one run, or both")
    elif store is not None or isinstance(before, Run):
        runs = store if isinstance(store, Store) else Store(before.root if store is None else store)
        if after is None:
            analysis = _alone(Catalog.read(runs.root).find(before), options)
        else:
            analysis = analysis_of(runs.compare(before, after, **options))
    elif after is None:
        from rundelta.readers.tables import Columns, load

        columns, settings = split_options(options)
        analysis = _alone(load(before, Columns(**columns)), settings)
    else:
        analysis = analysis_of(compare(before, after, **options))
    if not analysis.outcomes.tests_the_change:
        raise InputError("a plan is for rates, and log-rank compares times: use --method fisher_bh")
    return analysis, after is not None or isinstance(before, Result)


def _alone(run: Source, options: dict[str, Any]) -> Analysis:
    """A run set against itself, from one scan."""
    settings = Settings.of(options)
    by_time = settings.method == "logrank_bh" or (run.manifest.own.censored and not settings.method)
    study = study_of(side := Side.of(run), side, settings)
    study = replace(study, counts=replace(study.counts, pairs=None))
    return Analysis(study, replace(settings, method="logrank_bh" if by_time else "fisher_bh"))
