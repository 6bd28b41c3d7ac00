"""The quick version of `python -m benchmarks promises`.

A promise fails when the count is so far on its wrong side that a true promise would give it once in a thousand.
"""

import numpy as np
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import binom

import rundelta as rd
from benchmarks import promises
from benchmarks.simulation import EVENTS, Crossed, World
from rundelta.api.result import content_of

SHALLOW, FEW, RAGGED, DEEP, REUSED = WORLDS = [
    World(500, 1, 10, repeats=0.5),
    World(80, 5),
    World(24, 20, 4, events=3, ragged=True),
    World(9, 200, 3, events=3, ragged=True, repeats=0.5),
    World(24, 100, 4, repeats=0.3, reuse=0.3),
]


def each(*worlds):
    return pytest.mark.parametrize("world", worlds, ids=str)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def at_least(promised, trials):
    return binom.ppf(0.001, trials, promised) / trials


@each(*WORLDS)
def test_the_simulation_gives_what_rows_give(world, rng):
    outcomes = world.outcomes(rng, world.moved(-0.3, world.suite == 0))
    direct = world.check(outcomes)
    pair_by = False if world.repeats is None else "seed"
    events = [f"{event.name}:{event.kind}" for event in EVENTS[: world.events]]
    rows = rd.check(*world.frames(outcomes), axes=["task", "suite"], events=events, pair_by=pair_by)
    assert (direct.verdict, direct.word, direct.levels.in_play) == (
        rows.verdict,
        content_of(rows).word,
        content_of(rows).levels.in_play,
    )
    assert_frame_equal(direct.overall, rows.overall)
    assert_frame_equal(direct.slices, rows.slices)
    assert np.sort(direct.family.q_holm) == pytest.approx(np.sort(content_of(rows).family.q_holm))


@each(*WORLDS)
def test_an_unchanged_system_rarely_alarms_and_passes_at_the_advised_margin(world, rng):
    found = promises.unchanged(world, rng, 150)
    assert 1 - found["alarm"] >= at_least(0.95, 150)
    assert min(found["passed at plan margin"], found["passed at check margin"]) >= at_least(0.95, 150)


@each(*WORLDS)
def test_intervals_cover(world, rng):
    assert min(promises.coverage(world, rng, 80).values()) >= at_least(0.95, 80)


@each(RAGGED, DEEP)
def test_a_change_the_size_of_a_limit_is_flagged(world, rng):
    assert promises.limits(world, rng, 100)["flagged"] >= at_least(0.8, 100)


@each(SHALLOW, FEW, REUSED)
def test_a_plan_from_a_pilot_delivers_its_power(world, rng):
    assert min(promises.planned(world, rng, 50).values()) >= at_least(0.8, 50)


def test_a_stated_plan_is_neither_short_nor_wasteful(rng):
    answer = rd.plan(rate=0.58, change=0.05, conditions=24).overall
    world = World(24, answer.replicates, rate=0.58, spread=0)
    caught = np.mean([world.run(rng, world.moved(-0.05)).word == "worse" for _ in range(400)])
    assert at_least(answer.power, 400) <= caught <= 1 - at_least(1 - answer.power, 400)


@pytest.mark.parametrize("fail_on", [None, "worse"])
def test_the_episodes_advised_settle_it(fail_on, rng):
    assert min(promises.settled(FEW, rng, 80, fail_on).values()) >= at_least(0.8, 80)


def test_the_verdict_catches_what_each_simpler_rule_misses(rng):
    broad = promises.rules(FEW, rng, 60, "broad")
    assert broad["conditions only"] == 0
    assert broad["verdict"] > 0.6
    one = promises.rules(World(24, 20, 4), rng, 60, "condition")
    assert one["verdict"] > 0.6 > one["total only"] + 0.2


@pytest.mark.parametrize("seeds", [2, 5])
def test_few_reused_seeds_keep_the_error_rate(rng, seeds):
    assert promises.unchanged(World(80, seeds, repeats=0.3, reuse=0.3), rng, 200)["alarm"] <= 0.07


def test_the_simulation_sees_a_promise_fail(rng):
    """Counts do not show that seeds recur. Rows do, with no option."""
    world = World(40, 30, reuse=0.3)
    assert 1 - promises.alarms(world, rng, 60)["alarm"] < at_least(0.95, 60)
    assert 1 - promises.inferred(world, rng, 20)["alarm"] >= at_least(0.95, 20)


def test_pairs_ranges_and_tags_keep_the_error_rate(rng):
    assert 1 - promises.alarms(Crossed(48, 20), rng, 100)["alarm"] >= at_least(0.95, 100)


def test_a_fault_in_two_axes_is_the_first_finding(rng):
    assert promises.located(Crossed(48, 20), rng, 50, 0.3)["first"] >= at_least(0.8, 50)


def test_one_broken_task_of_a_real_suite_fails_the_gate_at_8_trials(shared, rng):
    assert promises.broken(World(80, 8, real="terminal_bench"), rng, 150)["failed"] >= 0.6


def test_reruns_name_a_broken_task_with_under_a_third_of_the_episodes(rng):
    world = World(500, 2, spread=0.7)
    assert promises.broken(world.sized(9), rng, 50)["named"] < 0.8
    assert promises.rerun(world, rng, 40, 500, 1)["named"] >= at_least(0.8, 40)
    assert 1 - promises.rerun(world, rng, 40, 500, 0)["failed"] >= at_least(0.95, 40)


def test_plans_for_measures_and_for_runs_deliver_their_power(rng):
    assert promises.planned_measure(World(10, 20), rng, 20, 0.5, "mean")["caught"] >= at_least(0.8, 20)
    assert promises.planned_runs(World(10, 20), rng, 15, 0.03)["caught"] >= at_least(0.8, 15)
