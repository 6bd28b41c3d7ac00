"""Each promise of the verdict, as the share of simulated experiments in which it holds."""

import re
from math import sqrt

import numpy as np
import polars as pl

import rundelta as rd
from benchmarks.simulation import Part
from rundelta.base.numbers import rounded_up
from rundelta.decide.cells import TOO_SMALL
from rundelta.decide.gate import INCONCLUSIVE
from rundelta.decide.levels import Pooled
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
        slices = Pooled(check.family, check.levels.slices.groups)
        found["slices"] = share(slices.interval, np.array(by_suite)[:, order])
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


def limits(world, rng, trials):
    """How often a fall the size of a condition's reported limit is flagged, from the rate that was seen."""
    drawn = {}

    def trial(number):
        if number % FRESH == 0:
            pilot = world.run(rng)
            drawn["falls"], shares = pilot.family.limits.fall[0], pilot.outcomes.shares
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
    settings = {"margin": {"*": losses(world)["broad"][0] / 2}, "fail_on": fail_on}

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


def alarms(world, rng, trials):
    return _shares(lambda _: {"alarm": world.run(rng).levels.all_signs.any()}, trials)


def inferred(world, rng, trials):
    """False alarms from rows, with nothing named but the success."""

    def trial(_):
        result = rd.compare(*world.frames(world.outcomes(rng)), success="pass")
        return {"alarm": result.verdict in ("worse", "safer", "trade")}

    return _shares(trial, trials)


def _one_broken(world):
    return np.append(0.1, world.passing[1:])


def broken(world, rng, trials):
    """How often the first condition, falling to 10%, fails the gate, and is named."""

    def trial(_):
        check = world.run(rng, _one_broken(world))
        return {"failed": check.verdict == "failed", "named": check.gate.against["conditions"][0, 0]}

    return _shares(trial, trials)


def located(world, rng, trials, loss):
    """A loss on stairs with a mass from 3: how often it is detected, and then is exactly the first finding."""
    where = world.axes.select((pl.col("terrain") == "stairs") & (pl.col("mass") >= 3)).to_series().to_numpy()

    def trial(_):
        check = world.run(rng, world.moved(-loss, where))
        groups, found = check.levels.slices.groups, check.found
        exact = (
            bool(found)
            and found[0].level == "slices"
            and set(groups.member[groups.group == found[0].place]) == set(np.flatnonzero(where))
        )
        return {"detected": check.verdict == "failed", "exact": exact}

    found = _shares(trial, trials)
    return found | {"first": found["exact"] / found["detected"]}


def rerun(world, rng, trials, budget, breaks):
    """A check, its reruns, and the two together, with one condition broken or with none."""
    after = _one_broken(world) if breaks else world.passing

    def trial(_):
        first = world.run(rng, after)
        named, failed, cleared = first.gate.against["conditions"][0], first.verdict == "failed", 0.0
        wrong, named = named[breaks:].any(), named[0]
        if (grid := rd.Result(first).reruns(budget)).height:
            part = Part.of(world, grid)
            settled = rd.Result(first).settle(rd.Result(part.run(rng, after[list(part.chosen)])))
            status = dict(settled.leads["task", "status"].rows())
            own = status.pop("0", None) if breaks else None
            failed, cleared = settled.verdict == "failed", own == "cleared"
            named, wrong = named or own == "confirmed", wrong or "confirmed" in status.values()
        return {"failed": failed, "named": named, "wrongly named": wrong, "wrongly cleared": cleared}

    return _shares(trial, trials)


def stopped(world, rng, trials):
    """A plan's budget for a check after every round: the power, and the episodes used over those expected."""
    change = losses(world)["broad"][0] / 2
    plan = rd.plan(rd.Result(world.run(rng)), change=change).stopping
    rounds = plan.budget // world.conditions

    def until_settled(after):
        outcomes = world.sized(rounds).outcomes(rng, after)
        for size in range(1, rounds + 1):
            check = world.sized(size).check(outcomes[..., :size], budget=plan.budget, margin={"*": change})
            if check.verdict != INCONCLUSIVE:
                break
        return check.verdict, size * world.conditions

    def trial(_):
        (verdict, changed), (_, unchanged) = map(until_settled, (world.moved(-change), None))
        return {
            "caught": verdict == "failed",
            "changed": changed / plan.changed,
            "unchanged": unchanged / plan.unchanged,
        }

    return _shares(trial, trials)


def _from_pilots(rng, trials, draw, pilot_size, size_of, options):
    """How often `draw(size, change)` shows the change at the size that a fresh pilot's plan asks for."""
    plans, change = {}, options.pop("change")

    def trial(number):
        if number % 5 == 0:
            plans["last"] = rd.plan(*draw(pilot_size, 0), change=change, **options).overall
        size, sign = size_of(plans["last"]), rng.choice([-1, 1])
        result = rd.compare(*draw(size, sign * plans["last"].change), **options)
        return {"caught": result.verdict in ("worse", "safer", "trade"), "size": size}

    return _shares(trial, trials)


def planned_measure(world, rng, trials, sigma, statistic):
    """Plans for a change in a lognormal cost, whose tasks differ."""
    scale = rng.lognormal(0, 0.5, (world.conditions, 1))

    def draw(replicates, change):
        luck = rng.normal(size=(2, world.conditions, replicates))
        if world.repeats:
            luck[1] = np.where(rng.random(luck[1].shape) < world.repeats, luck[0], luck[1])
        seed = np.arange(luck[0].size)
        cases = {"task": seed // replicates} | ({"seed": seed} if world.repeats else {})
        costs = scale * np.exp(sigma * luck) + [[[0]], [[change]]]
        return [pl.DataFrame(cases | {"cost": cost.ravel()}) for cost in costs]

    options = {"axes": "task", "measures": f"cost:lower:{statistic}", "change": f"{15 * sigma:g}%"}
    return _from_pilots(rng, trials, draw, world.replicates, lambda answer: answer.replicates, options)


def planned_runs(world, rng, trials, deviation):
    """Plans from five runs a side, each moved as a whole by this deviation, for a change of 8 points."""
    task = np.repeat(np.arange(world.conditions), world.replicates)

    def side(runs, change):
        rates = [world.moved(change + luck)[task] for luck in rng.normal(0, deviation, runs)]
        passed = rng.random((runs, len(task))) < rates
        run = np.repeat(np.arange(runs), len(task))
        return pl.DataFrame({"task": np.tile(task, runs), "run": run, "outcome": passed.ravel()})

    options = {"axes": "task", "cluster": "run", "success": True, "change": 0.08}
    return _from_pilots(
        rng, trials, lambda runs, change: (side(runs, 0), side(runs, change)), 5, lambda it: it.runs, options
    )
