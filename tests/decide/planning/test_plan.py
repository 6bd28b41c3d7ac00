import json
import shlex
from math import comb

import numpy as np
import polars as pl
import pytest
from scipy.stats import binom, binomtest, fisher_exact, norm

import rundelta as rd
from benchmarks.simulation import World
from rundelta.api.result import content_of
from rundelta.decide.planning.power import Size, chance, shares
from rundelta.stats.groups import Groups

COLUMNS = {"axes": ["task", "suite"], "success": "pass"}


def tables(world, after=None):
    return list(world.frames(world.outcomes(np.random.default_rng(0), after)))


def test_one_condition_needs_what_fishers_test_needs():
    def power(n):
        chances = np.outer(binom.pmf(range(n + 1), n, 0.9), binom.pmf(range(n + 1), n, 0.4))
        likely = zip(*(chances > 1e-9).nonzero(), strict=True)
        return sum(
            chances[a, b] for a, b in likely if b < a and fisher_exact([[a, n - a], [b, n - b]])[1] < 0.05
        )

    plan = rd.plan(rate=0.9, change=0.5)
    n = plan.overall.replicates
    assert plan.overall == plan.condition
    assert power(n - 1) < 0.8 <= power(n) == pytest.approx(plan.overall.power, abs=1e-6)


def test_paired_power_is_mcnemars_at_the_levels_share():
    # Falling from 0.5 to 0.3 keeps 3 in 5 of the passes, so 0.1 * 0.6 of the pairs gain and 0.26 lose.
    n, gain, lose = 60, 0.06, 0.26
    exact = sum(
        comb(n, total) * 0.68 ** (n - total) * comb(total, up) * gain**up * lose ** (total - up)
        for total in range(1, 40)
        for up in range(total // 2 + 1)
        if binomtest(up, total).pvalue < 0.025
    )
    plan = rd.plan(rate=0.5, change=0.2, conditions=3, replicates=20, discordance=0.2)
    assert plan.overall.power == pytest.approx(exact, abs=1e-6)
    assert plan.overall.alpha == 0.025 > plan.condition.alpha >= 0.025 / 3


@pytest.mark.parametrize("repeats", [None, 0.5])
@pytest.mark.parametrize("shape", [(1, 1, 1), (4, 2, 1), (9, 3, 3), (80, 1, 1), (80, 40, 3)])
def test_the_shares_of_q_are_the_verdicts_at_the_least(shape, repeats):
    conditions, suites, events = shape
    world, rng = World(conditions, 30, suites, events, repeats=repeats), np.random.default_rng(0)
    design = rd.plan(rd.Result(world.run(rng))).design
    for replicates in range(1, 16):
        planned, levels = shares(design, replicates), world.sized(replicates).run(rng, fail_on=None).levels
        # Whether small conditions can spend anything depends on the margins that turn up.
        assert set(planned.in_play) - {"conditions"} <= set(levels.in_play) <= set(planned.in_play)
        assert planned.overall <= levels.share + 1e-12
        assert planned.conditions >= levels.conditions_share


@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize(
    ("rate", "change", "conditions"),
    [(0.58, 0.05, 24), (0.5, 0.1, 80), (0.02, 0.03, 9), (0, 0.01, 500), (1, 0.3, 2)],
)
def test_the_two_questions_agree(rate, change, conditions, paired):
    design = {"rate": rate, "conditions": conditions, "paired": paired}
    plan = rd.plan(change=change, **design)
    n = plan.overall.replicates
    assert plan.overall.power >= 0.8
    assert n == 1 or chance(plan.design, "overall", Size(n - 1), [change]).power < 0.8
    limit = rd.plan(budget=(n + 1) * conditions - 1, **design).overall
    assert limit.replicates == n
    assert limit.change <= change
    assert limit.power >= 0.8 > chance(plan.design, "overall", Size(n), [limit.change - 1e-4]).power


def test_each_demand_costs_episodes():
    def needed(**more):
        return rd.plan(**{"rate": 0.5, "change": 0.03, "conditions": 12} | more).overall.replicates

    for more in {"events": 3}, {"slices": True}, {"q": 0.01}, {"power": 0.9}:
        assert needed(**more) > needed()
    assert needed(discordance=0.1) < needed(paired=True) == needed()


def test_the_harder_direction_with_room_is_planned_for():
    assert rd.plan(rate=0.9, change=0.05).overall.rate_after == 0.85
    assert rd.plan(rate=0.1, change=0.05).overall.rate_after == 0.15
    assert rd.plan(rate=0.3, change=0.7).overall.rate_after == 1


def test_what_is_out_of_reach_is_said():
    tiny = rd.plan(rate=0.5, replicates=1, conditions=2)
    assert (tiny.overall.change, tiny.condition.change, tiny.margin) == (None, None, 1)
    assert "no overall change is large enough" in tiny.sentence
    assert "no margin can be ruled out" in repr(tiny)
    huge = rd.plan(rate=0.5, change=0.001, conditions=100_000)
    assert huge.overall.power >= 0.8
    assert huge.condition.replicates is None
    assert "out of reach" in repr(huge)
    assert "more than 1,000,000,000 episodes" in rd.plan(rate=0.5, change=1e-5, conditions=9).sentence


def test_tasks_that_always_or_never_pass_need_fewer_episodes():
    run, _ = tables(World(60, 8, spread=0.7))
    plan = rd.plan(run, change=0.05, **COLUMNS)
    noise = plan.design.overall[0]
    passes = run.group_by("task").agg(x=(pl.col("outcome") == "pass").sum())["x"].to_numpy().astype(int)
    assert noise.rate == pytest.approx(passes.mean() / 8)
    assert noise.discordance == pytest.approx((passes * (8 - passes)).mean() / comb(8, 2))
    assert (
        plan.overall.replicates < rd.plan(rate=noise.rate, change=0.05, conditions=60).overall.replicates / 2
    )


def test_one_trial_a_task_is_not_taken_for_certainty():
    before, after = tables(World(300, 1, spread=0.7))
    alone = rd.plan(before, **COLUMNS).design.overall[0]
    assert alone.discordance == pytest.approx(2 * alone.rate * (1 - alone.rate))
    pilot = rd.plan(before, after, **COLUMNS).design.overall[0]
    assert pilot.discordance == pytest.approx((before["outcome"] != after["outcome"]).mean())


def test_a_pilot_gives_its_discordance_and_design_effect():
    before, after = tables(World(12, 60, 3, repeats=0.5, reuse=0.6))
    pilot = rd.compare(before, after, pair_by="seed", q=0.1, **COLUMNS)
    plan = rd.plan(pilot, change=0.05)
    noise = plan.design.overall[0]
    assert noise.discordance == pytest.approx((before["outcome"] != after["outcome"]).mean())
    assert noise.design_effect == pytest.approx(
        content_of(pilot).outcomes.design_effect(Groups.whole(12)).item()
    )
    assert noise.design_effect > 1.5
    assert plan.overall.alpha == pytest.approx(0.1 / 3)
    assert plan.to_json() == rd.plan(before, after, pair_by="seed", q=0.1, change=0.05, **COLUMNS).to_json()
    assert rd.plan(pilot, paired=False).design.overall[0].design_effect == 1


def test_complementary_events_are_one_overall_test():
    plan = rd.plan(tables(World(6, 30))[0], failures="fail", **COLUMNS)
    assert plan.overall.alpha == 0.025 > plan.condition.alpha >= 0.025 / 12
    assert list(plan.margins) == ["fail", "pass"]


def test_files_stored_runs_and_python_give_one_plan(cli, tmp_path):
    for name, frame in zip("ab", tables(World(8, 20, 2, repeats=0.5)), strict=True):
        frame.write_csv(f"{name}.csv")
        run = rd.Store().add(f"{name}.csv", name, pair_by="seed", **COLUMNS)
    columns = "--axis", "task", "--axis", "suite", "--success", "pass", "--pair-by", "seed"

    def plan(*args):
        return cli("plan", *args, "--change", 0.1, "--json").output

    assert plan("b") == plan("b.csv", *columns) == rd.plan(run, change=0.1).to_json()
    assert (
        plan("a", "b")
        == plan("a.csv", "b.csv", *columns)
        == rd.plan(rd.Store().compare(), change=0.1).to_json()
    )
    assert json.loads(plan("b"))["design"]["paired"]
    assert "with 20 episodes a condition (160 a run)" in cli("plan", "latest").output
    assert "--outcome describes a file" in cli("plan", "a", "--outcome", "task", code=1).output
    assert "leave them out" in cli("plan", "a", "--events", 2, code=1).output


def test_the_command_that_a_comparison_suggests_runs(cli):
    suggested = json.loads(rd.compare(*tables(World(8, 20, 2)), **COLUMNS).to_json())["next"][-1]
    assert cli(*suggested.split()[1:]).output.startswith("PLAN  with ")


def test_an_events_name_stays_text():
    run = pl.DataFrame({"outcome": ["<b>\x1b[2J", "other"] * 20})
    plan = rd.plan(run, success="<b>\x1b[2J")
    assert r"<b>\x1b[2J" in repr(plan)
    assert r"\<b\>" in plan._repr_markdown_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"change": 0.1}, "needs a base rate"),
        ({"rate": 0.5}, "nothing to plan for"),
        ({"rate": 58, "change": 0.1}, "58% is 0.58"),
        ({"rate": float("nan"), "change": 0.1}, "from 0 to 1"),
        ({"rate": 0.5, "change": 5}, "5 points is 0.05"),
        ({"rate": 0.4, "change": 0.7}, "at most 0.6"),
        ({"rate": 0.5, "replicates": 0}, "whole number from 1"),
        ({"rate": 0.5, "replicates": 10**9, "conditions": 2}, "to 500,000,000"),
        ({"rate": 0.5, "budget": 5, "conditions": 9}, "covers every condition"),
        ({"rate": 0.5, "budget": 5, "replicates": 9}, "leave one out"),
        ({"rate": 0.9, "change": 0.1, "discordance": 0.3}, "at most 0.2 of pairs"),
        ({"rate": 0.5, "change": 0.1, "discordance": 0.3, "paired": False}, "unpaired"),
        ({"rate": 0.5, "change": 0.1, "events": ["pass"]}, "events have no names"),
        ({"rate": 0.5, "change": 0.1, "axes": "task"}, "does not take 'axes'"),
        ({"rate": 0.5, "change": 0.1, "q": 1e-30}, "at least 1e-09"),
        ({"rate": 0.5, "change": 0.1, "power": 80}, "between 0 and 1"),
        ({"before": "a.csv", "rate": 0.5}, "leave them out"),
        ({"rate": 0.5, "change": {"cost": 0.1}}, "a change for 'cost'"),
        ({"rate": 0, "change": "10%"}, "is no change"),
        ({"rate": 0.5, "change": 0.1, "runs": 5}, "give a group of runs"),
        ({"rate": 0.5, "change": 0.1, "paired": True, "pair_by": False}, "do not go together"),
        ({"after": "b.csv"}, "needs a before run"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.plan(**options)


def test_times_are_planned_for_as_rates():
    run = pl.DataFrame({"outcome": ["crash", "alive", "alive"] * 9, "t": range(1, 28)})
    columns = {"time": "t", "censored": "alive", "failures": "crash"}
    for runs in [run], [run, run]:
        timed, plain = (rd.plan(*runs, method=method, **columns) for method in (None, "fisher_bh"))
        assert timed.overall == plain.overall
        assert plain.overall.rate_before == pytest.approx(1 / 3)
        assert ("times" in dict(timed.details), "times" in dict(plain.details)) == (True, False)


def test_a_pilots_own_size_is_not_overstated():
    pilot = World(80, 5, ragged=True, repeats=0.5).run(np.random.default_rng(0))
    assert 3.5 < pilot.counts.pairs.n.mean() < 3.9
    assert rd.plan(rd.Result(pilot)).overall.replicates == 3
    run = pl.DataFrame({"task": np.arange(99) // 5, "outcome": np.arange(99) % 2})
    assert rd.plan(run, axes="task").overall.replicates == 5


def test_naming_mcnemars_test_plans_for_pairs():
    run = pl.DataFrame({"outcome": ["pass", "fail"] * 20})
    named = rd.plan(run, success="pass", change=0.2, method="mcnemar_bh")
    assert named.overall == rd.plan(run, success="pass", change=0.2, paired=True).overall
    assert named.overall != rd.plan(run, success="pass", change=0.2).overall


def test_the_command_reads_a_run_as_its_check_will(cli):
    run = pl.DataFrame({"outcome": ["pass", "pass", "fail", "lost"] * 20, "t": [1.0, 9.0, 9.0, 9.0] * 20})
    rd.Store().add(run, "a", success="pass", time="t", errored="lost")

    def rate(*options):
        return json.loads(cli("plan", "a", "--json", *options).output)["design"]["overall"][0]["rate"]

    assert [rate(), rate("--errors", "fail"), rate("--horizon", 5)] == pytest.approx([2 / 3, 1 / 2, 1 / 3])


def test_the_command_suggested_for_censored_runs_runs(cli):
    run = pl.DataFrame({"outcome": ["fell", "ok"] * 20, "t": range(1, 41), "lost": [False, True] * 20})
    for name in "ab":
        rd.Store().add(run, name, failures="fell", time="t", censored="lost")
    document = json.loads(rd.Store().compare().to_json())
    assert document["method"] == "logrank_bh"
    assert cli(*document["next"][-1].split()[1:]).output.startswith("PLAN  with ")


def test_uneven_conditions_are_said_to_weigh_the_same():
    run = pl.DataFrame({"task": ["a"] * 10 + ["b"] * 90, "outcome": [True] * 10 + [True, False, False] * 30})
    plan = rd.plan(run, axes="task")
    assert plan.overall.rate_before == pytest.approx(2 / 3)
    assert "given equal weight (it has 10 to 90 episodes in each)" in repr(plan)
    assert "equal weight" not in repr(rd.plan(run.head(20), axes="task"))


def test_the_line_about_one_condition_begins_with_its_subject():
    assert "\nisolated  a change of 5 points in a single condition (58% to 53%) is caught" in repr(
        rd.plan(rate=0.58, change=0.05, conditions=24)
    )
    assert "\nisolated  no change in a single condition" in repr(
        rd.plan(rate=0.58, budget=400, conditions=80)
    )


@pytest.mark.parametrize("flips", [0, 8, 30])
def test_one_trial_a_task_is_planned_alike_as_an_axis_and_as_a_key(flips):
    task = np.arange(60)
    before, after = (
        pl.DataFrame({"task": task, "outcome": (task + shift) % 60 < 36}) for shift in (0, flips // 2)
    )
    checks = [rd.check(before, after, success=True, **{name: "task"}) for name in ("axes", "pair_by")]
    as_axis, as_key = map(rd.plan, checks)
    assert checks[0].verdict == checks[1].verdict
    assert checks[0].overall["ci_lo"][0] == pytest.approx(checks[1].overall["ci_lo"][0])
    assert (as_axis.margin, as_axis.overall.change) == (as_key.margin, as_key.overall.change)


def test_conditions_that_always_or_never_pass_leave_their_error_rate_to_one_that_broke():
    run, _ = tables(World(200, 10, spread=0.8))
    plan = rd.plan(run, replicates=20, change=0.4, **COLUMNS)
    assert plan.condition.alpha > 5 * 0.025 / 200
    holm = rd.plan(run, replicates=20, change=0.4, scope="conditions", **COLUMNS)
    assert (holm.overall, holm.overall.alpha) == (holm.condition, 0.05 / 200)
    assert "change in a single condition" in holm.sentence


def costs(mean, seed, n=2000):
    rng = np.random.default_rng(seed)
    return pl.DataFrame({"task": np.arange(n) % 4, "cost": rng.normal(mean, 2, n), "ok": rng.random(n) < 0.5})


def test_a_normal_measure_needs_what_the_textbook_says():
    run = costs(10, 0).drop("ok")
    plan = rd.plan(run, axes=[], measures="cost:lower", change=0.25)
    textbook = 2 * ((norm.isf(0.025) + norm.ppf(0.8)) * run["cost"].std() / 0.25) ** 2
    assert plan.overall.replicates == pytest.approx(textbook, rel=0.02)
    assert (plan.overall.event, plan.overall.unit, plan.overall.rate_before) == ("cost", "number", None)
    share = rd.plan(run, axes=[], measures="cost:lower", change={"cost": "2.5%"}).overall
    assert (share.change, share.relative) == pytest.approx((0.025 * run["cost"].mean(), 0.025))
    median = rd.plan(run, axes=[], measures="cost:lower:median", change=0.25).overall
    assert 1.2 < median.replicates / textbook < 2.6  # pi / 2, from a noisy density


def test_the_event_that_is_hardest_to_see_sets_the_size():
    def plan(change):
        options = {"axes": "task", "outcome": "ok", "success": True, "measures": "cost:lower"}
        return rd.plan(costs(10, 0), costs(10, 1), change=change, **options)

    rates, cost, both = plan(0.1), plan({"cost": 0.2}), plan({"*": 0.1, "cost": 0.2})
    assert rates.overall.replicates < cost.overall.replicates == both.overall.replicates
    assert rates.measures["cost"].change > 0.2 == pytest.approx(cost.measures["cost"].change, abs=0.002)
    assert f"--margin cost={rates.margins['cost']:g}" in dict(rates.details)["margin"]
    assert rates.margin == rates.margins["true"]


def test_a_lone_episode_of_a_measure_is_not_taken_for_certainty():
    run = costs(10, 0, 300).with_columns(task=pl.int_range(300)).drop("ok")
    (noise,) = rd.plan(run, axes="task", measures="cost:lower").design.overall
    assert noise.sd == pytest.approx(2**0.5 * run["cost"].std(), rel=0.01)


def test_a_group_is_planned_in_runs(cli):
    store, rng, world = rd.Store(), np.random.default_rng(0), World(10, 40)
    for night, luck in enumerate([-0.08, 0.04, 0, 0.08, -0.04, 0.02]):
        _, run = world.frames(world.outcomes(rng, world.moved(luck)))
        store.add(run.drop("seed", "suite"), f"night-{night}", axes="task", success="pass")

    def plan(*args):
        return json.loads(cli("plan", *args, "--json").output)

    needed = plan("night-*", "--change", 0.05)
    assert needed["overall"]["replicates"] == 40
    assert needed["overall"]["runs"] > 10
    assert 0.03 < needed["design"]["overall"][0]["run_sd"] < 0.08
    assert plan("last:6", "--change", 0.05)["overall"] == needed["overall"]
    assert plan("night-*", "--change", 0.05, "--replicates", 4000)["overall"]["runs"] > 10
    assert (
        plan("night-*", "--change", 0.05, "--runs", needed["overall"]["runs"] - 1)["overall"]["power"] < 0.8
    )
    assert "with 5 runs a side and 40 episodes" in cli("plan", "last:5", "latest").output


def test_one_file_can_hold_both_sides(cli):
    place = np.arange(80)
    pl.DataFrame({"id": place, "old": place < 40, "new": (place + 4) % 80 < 40}).write_csv("both.csv")
    options = "--outcome", "old", "--outcome", "new", "--success", "true", "--pair-by", "id"
    assert "10% of pairs disagree, as in old against new" in cli("plan", "both.csv", *options).output


def test_plan_takes_every_option_of_a_comparison(cli):
    from rundelta.cli import main

    def options(name):
        return {parameter.opts[0] for parameter in main.get_command(None, name).params}

    assert options("flips") - {"--only", "--all", "--csv"} <= options("plan")
    for name in "ab":
        costs(10, 0).with_columns(size=pl.int_range(2000) % 50 / 10, kind=pl.lit("x")).write_csv(
            f"{name}.csv"
        )
    typed = (
        "a.csv b.csv --axis task --outcome ok --success true --measure cost:lower --where 'task < 3' --bin size=2 "
        "--slice-by kind --margin 0.2 --tolerate cost=20% --threshold 0.3 --unpaired --q 0.1"
    )
    (step,) = (
        line for line in cli("diff", *shlex.split(typed)).output.splitlines() if "rundelta plan" in line
    )
    assert "over 6 conditions" in cli(*shlex.split(step.partition(": rundelta ")[2])).output


def test_stopping_early_needs_a_larger_budget_and_uses_less():
    plan = rd.plan(rate=0.5, change=0.05, conditions=10)
    fixed, stopping = plan.overall.episodes, plan.stopping
    assert stopping.unchanged < stopping.changed < fixed < stopping.budget < 1.5 * fixed
    assert f"--budget {stopping.budget} --margin 0.05" in repr(plan)
    within = rd.plan(rate=0.5, change=0.05, conditions=10, budget=fixed, margin=0.1).stopping
    assert (within.budget, within.margin) == (fixed, 0.1)
    assert within.power < 0.8 <= stopping.power
