"""Each promise of the verdict, as the share of simulated experiments in which it holds."""

import re
from math import sqrt

import numpy as np

import rundelta as rd
from rundelta.base.numbers import rounded_up
from rundelta.decide.cells import TOO_SMALL
from rundelta.decide.gate import INCONCLUSIVE
from rundelta.decide.verdict import overall_bounds, supported_margin

FRESH = 10  # experiments between one pilot and the next


def _shares(trial, trials):
    """The mean of each of a trial's results; a trial that returns None does not apply."""
    found = [result for result in map(trial, range(trials)) if result is not None]
    return {name: float(np.mean([result[name] for result in found])) for name in found[0]} if found else {}


def _covered(check, world, after):
    """Whether the 95% intervals hold the true change, which weighs conditions as the method does."""
    truth = world.rates(after) - world.rates(world.passing)
    _, n_a, _, n_b = check.outcomes.shares
    weight = n_a * n_b / (n_a + n_b)

    def share(interval, change):
        return ((interval[0] <= change + 1e-12) & (change - 1e-12 <= interval[1])).mean()

    by_suite = [np.bincount(world.suite, row * weight) / np.bincount(world.suite, weight) for row in truth]
    order = np.argsort(np.arange(world.suites).astype(str))
    found = {
        "overall": share(overall_bounds(check.levels), truth @ weight / weight.sum()),
        "conditions": share(check.outcomes.interval(0.95), truth),
    }
    if world.suites > 1:
        found["slices"] = share(check.levels.slices.interval, np.array(by_suite)[:, order])
    return found


def unchanged(world, rng, trials):
    """False alarms, and how often the gate passes at the default margin and at those that are advised."""
    advised = {}

    def trial(number):
        if number % FRESH == 0:
            pilot = world.run(rng)
            lo, hi = overall_bounds(pilot.levels)
            advised["plan"] = rd.plan(rd.Result(pilot)).margin
            advised["check"] = rounded_up(supported_margin((hi - lo).max() / 2))
        check = world.run(rng)
        loss, clean = check.gate.loss.max(), not (check.gate.failed or check.gate.suspects.any())
        return {
            "alarm": bool(check.levels.all_signs.any()),
            "passed": check.verdict == "passed",
            "plan margin": advised["plan"],
            "cleared plan margin": loss <= advised["plan"],
            "passed at plan margin": clean and loss <= advised["plan"],
            "passed at check margin": clean and loss <= advised["check"],
        }

    return _shares(trial, trials)


def coverage(world, rng, trials):
    after = world.moved(-0.08)
    return _shares(lambda _: _covered(world.run(rng, after), world, after), trials)


def losses(world):
    """Three losses, each sized so that the rule made for it catches it more often than not, where it can."""
    episodes, first = world.present[0].sum(axis=1), np.arange(world.conditions) == 0

    def size(errors, where):
        return round(min(errors * sqrt(0.3 / episodes[where].sum()), 0.9 * world.passing[where].mean()), 2)

    places = {
        "broad": (2.8, np.ones_like(first)),
        "slice": (3.6, world.suite == 0),
        "condition": (4.8, first),
    }
    return {name: (size(errors, where), where) for name, (errors, where) in places.items()}


def rules(world, rng, trials, loss):
    """How often a loss is caught by the verdict, and by all of q on the conditions or on the total."""
    size, where = losses(world)[loss]
    after = world.moved(-size, where)

    def trial(_):
        check = world.run(rng, after)
        cells, total = check.family, check.levels.overall
        return {
            "loss": size,
            "verdict": check.verdict == "failed",
            "conditions only": check.gate.failing(cells.sign * cells.holm).any(),
            "total only": check.gate.failing(total.test.sign * (total.holm(np.ones(1)) < cells.q)).any(),
        }

    return _shares(trial, trials)


def limits(world, rng, trials, kind="limits"):
    """How often a fall the size of a condition's reported limit is flagged, from the rate that was seen."""
    drawn = {}

    def trial(number):
        if number % FRESH == 0:
            pilot = world.run(rng)
            drawn["falls"], shares = getattr(pilot.family, kind).fall[0], pilot.outcomes.shares
            drawn["seen"] = shares.events_a[0] / shares.n_a
        if not len(limited := np.flatnonzero(drawn["falls"] > 0)):
            return None
        condition = rng.choice(limited)
        before, after = world.passing.copy(), world.passing.copy()
        before[condition] = drawn["seen"][condition]
        after[condition] = max(before[condition] - drawn["falls"][condition], 0)
        check = world.run(rng, after, before)
        return {
            "flagged": check.family.direction[0, condition] < 0,
            "counted": check.levels.signs["conditions"][0, condition] < 0,
        }

    return _shares(trial, trials)


def _caught_overall(world, rng, answer):
    """Under the change that a plan's answer names, in the direction that it found hardest."""
    sign = 1 if answer.rate_after > answer.rate_before else -1
    return bool(
        world.sized(answer.replicates).run(rng, world.moved(sign * answer.change)).levels.all_signs.any()
    )


def planned(world, rng, trials):
    """How often a plan from a pilot delivers: for a change, for a budget, and in one condition."""
    plans, change = {}, losses(world)["broad"][0] * 0.75

    def trial(number):
        if number % FRESH == 0:
            pilot = world.run(rng)
            plans["change"] = rd.plan(rd.Result(pilot), change=change).overall
            plans["budget"] = rd.plan(rd.Result(pilot), replicates=world.replicates).overall
            plans["one"] = rd.plan(rd.Result(pilot), change=0.45).condition
        one, before, after = plans["one"], world.passing.copy(), world.passing.copy()
        before[0], after[0] = one.rate_before, one.rate_after
        return {
            "change": _caught_overall(world, rng, plans["change"]),
            "budget": _caught_overall(world, rng, plans["budget"]),
            "condition": bool(world.sized(one.replicates).run(rng, after, before).levels.all_signs.any()),
        }

    return _shares(trial, trials)


def settled(world, rng, trials, fail_on=None):
    """How often the episodes that are asked for bring an answer: when nothing has changed, and when the
    change that was seen is the true one. With `fail_on`, the advice and the answer are a check's."""
    settings = {"margin": losses(world)["broad"][0] / 2, "fail_on": fail_on}

    def answers(result):
        return result.verdict not in (TOO_SMALL, INCONCLUSIVE)

    def trial(_):
        first = world.run(rng, **settings)
        if not (advice := re.search(r"about ([\d,]+) episodes", first.sentence)):
            return None
        advised = world.sized(int(advice[1].replace(",", "")))
        seen = world.moved(float(first.levels.overall.test.delta[0, 0]))
        return {
            "unchanged": answers(advised.run(rng, **settings)),
            "as seen": answers(advised.run(rng, seen, **settings)),
        }

    return _shares(trial, trials)
