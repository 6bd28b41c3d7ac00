"""A sweep that ends as soon as its check against a baseline passes or fails."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rundelta.base.errors import InputError, listing
from rundelta.base.settings import Settings
from rundelta.decide.analysis import Analysis
from rundelta.decide.gate import INCONCLUSIVE
from rundelta.decide.looks import stops
from rundelta.recording.declarations import positive
from rundelta.recording.resuming import own_notes
from rundelta.recording.sweeping.plan import Plan, Related, add_notes
from rundelta.store.appender import Segment
from rundelta.store.catalog import Catalog
from rundelta.store.manifest import Stopping
from rundelta.store.run import Run
from rundelta.summaries.comparing import Side, study_of

MOST_ROUNDS = 100  # more looks save next to nothing, and each takes a check


@dataclass(frozen=True)
class Settling:
    baseline: Side  # which keeps its counts from look to look
    settings: Settings
    stops: list[int]  # the episodes at each look

    def is_settled(self, segment: Segment) -> bool:
        segment.flusher.flush()
        if segment.errored == segment.done:
            return False
        run = replace(segment.run)  # a Run lists its parts only once
        study = study_of(self.baseline, Side.of(run), self.settings)
        return Analysis(study, self.settings).verdict != INCONCLUSIVE


def recorded_check(run: Run | None) -> dict[str, Any] | None:
    """The check that a sweep runs until: the id of the run that it is `against`, and its `settings`."""
    return own_notes(run).get("until")


def settling_for(
    plan: Plan, related: Related, options: Mapping[str, Any], *, asked: bool, jobs: int
) -> Settling | None:
    """None for a sweep of a fixed size. A new run's rule goes into the plan's manifest."""
    given = {name: value for name, value in options.items() if value is not None}
    run, recorded = related.resumed, recorded_check(related.resumed)
    if not (asked or recorded):
        if given:
            raise InputError(f"only a check takes {listing(given)}: add --until-settled")
        return None
    if run and not recorded:
        raise InputError(f"run {run.name!r} began with a fixed size: resume it without --until-settled")
    if run and recorded:
        baseline, stored = Catalog.read(run.root).find(recorded["against"]), recorded["settings"]
        if _checked(stored | given) != stored or (related.paired or baseline).id != baseline.id:
            raise InputError(
                f"run {run.name!r} keeps its check against {baseline.name!r} on a resume: "
                "give the same options, or none"
            )
    else:
        baseline, stored, design = _baseline(plan, related), _checked(given), plan.design
        # A round has an episode for every condition, and for every worker.
        rounds = min(design.replicates, max(design.total // positive("jobs", jobs), 2), MOST_ROUNDS)
        add_notes(plan.manifest, stopping=Stopping(budget=design.total, rounds=rounds))
        add_notes(plan.manifest, until={"against": baseline.id, "settings": stored})
        plan.sentences[0] = f"At most {design.size} It ends once its check against {baseline.name!r} settles."
    rule = plan.manifest.own.stopping
    assert rule is not None, "it is recorded with the check"
    return Settling(Side.of(baseline), Settings.of(stored), stops(rule.budget, rule.rounds))


def _checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """As a manifest holds them."""
    return json.loads(json.dumps(Settings.of({"fail_on": "worse", **options}).asked()))


def _baseline(plan: Plan, related: Related) -> Run:
    run, design = related.paired, plan.design
    if run is None:
        raise InputError("--until-settled needs a run to check against: name it with --pair-with")
    if design.shard or related.extended:
        raise InputError("--until-settled must see a whole run from its start: leave out --shard or --extend")
    if design.replicates < 2:
        raise InputError("a sweep of one round cannot end early: give more replicates")
    if run.manifest.status != "complete":
        raise InputError(f"run {run.name!r} is partial: resume it before a sweep is checked against it")
    if (episodes := run.count_episodes()) < design.total:
        raise InputError(
            f"run {run.name!r} has only {episodes:,} episodes to pair with these {design.total:,}: "
            "give fewer replicates, or first add to it with --extend"
        )
    return run
