"""Looks at growing runs: which rule applies, what it says, and its error rates."""

import shutil
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr, ndtri

import rundelta as rd
from benchmarks.bench_stopping import FIXED, ROUNDS, Paired, Replay, until_settled
from benchmarks.simulation import World
from rundelta.stats.looks import Budgeted, Early, OpenEnded

DESIGN = {"axes": ["suite", "task"], "success": "pass"}


def table(rounds, rate=0.6, seed=0, tasks=6):
    """Round after round, so that its head is an earlier look."""
    rng, row = np.random.default_rng(seed), np.arange(rounds * tasks)
    return pl.DataFrame(
        {
            "suite": np.array(["a", "b"])[row % 2],
            "task": [f"t{task}" for task in row % tasks],
            "case": row,
            "outcome": np.where(rng.random(len(row)) < rate, "pass", "fail"),
            "cost": rng.normal(20 - 5 * rate, 1, len(row)),
            "seconds": rng.uniform(1, 9, len(row)),
        }
    )


def by_the_formula(p, t, r=2):
    a = -ndtri(p / 2) * np.sqrt(t) / (1 + r * t)
    return np.clip(2 * (ndtr(-a - r * a) + np.exp(-2 * r * a**2) * ndtr(r * a - a)), p, 1)


def p_of(result):
    return result.overall["p"][0]


def looks(result):
    return dict(result.details).get("looks")


KINDS = {
    "rate": {},
    "mean": {"measures": "cost:lower"},
    "quantile": {"measures": "cost:lower:median"},
    "time": {"time": "seconds", "horizon": 10, "method": "logrank_bh"},
}


@pytest.mark.parametrize(
    ("kind", "paired"),
    [(kind, paired) for kind in KINDS for paired in (False, True) if kind != "time" or not paired],
)
@pytest.mark.parametrize("baseline", [40, 200])
def test_every_level_and_kind_takes_its_share_of_the_budget(kind, paired, baseline):
    before, after = table(baseline), table(40, 0.35, seed=1)
    options = DESIGN | KINDS[kind] | {"pair_by": paired and "case"}
    fixed, look = (rd.compare(before, after, **options, budget=budget) for budget in (None, 1200))
    share = 40 / 200 if paired else (2 / 200) / (1 / baseline + 1 / 40)
    for level in "overall", "slices", "cells":
        plain, wide = getattr(fixed, level), getattr(look, level)
        assert wide["p"].to_numpy() == pytest.approx(by_the_formula(plain["p"].to_numpy(), share), rel=1e-6)
        assert wide["delta"].equals(plain["delta"])
        assert (wide["ci_lo"] <= plain["ci_lo"]).all() and (wide["ci_hi"] >= plain["ci_hi"]).all()
    widths = [(one.overall["ci_hi"] - one.overall["ci_lo"])[0] for one in (look, fixed)]
    assert widths[0] / widths[1] == pytest.approx(Budgeted(share).z(0.95) / 1.96, rel=0.03)
    assert looks(look) == "at 240 of 1,200 episodes; the error rate holds however often you look"


def test_a_finding_and_a_failure_need_the_stricter_p():
    before = table(30, 1.0)
    after = before.with_columns(
        outcome=pl.when(pl.col("task") == "t0", pl.col("case") < 72).then(pl.lit("fail")).otherwise("outcome")
    )
    for budget, verdict, found in (None, "failed", 1), (500, "failed", 1), (50_000, "inconclusive", 0):
        result = rd.check(before, after, **DESIGN, budget=budget)
        assert (result.verdict, result.findings.height) == (verdict, found)
    assert "180 of the budget's 50,000 episodes" in result.sentence


def test_clusters_and_looks_both_count():
    before, after = (
        [table(10, rate, seed) for seed in seeds] for rate, seeds in ((0.7, range(4)), (0.3, range(4, 8)))
    )
    fixed, look = (
        rd.compare(before, after, **DESIGN, pair_by=False, budget=budget) for budget in (None, 960)
    )
    assert p_of(look) == pytest.approx(by_the_formula(p_of(fixed), 0.25))
    assert look.overall["ci_lo"][0] < fixed.overall["ci_lo"][0]


def test_a_filter_takes_its_share_of_the_whole_runs_budget():
    before, after = table(40), table(40, 0.35, seed=1)
    fixed, look = (
        rd.compare(before, after, **DESIGN, where={"suite": "a"}, budget=size) for size in (None, 480)
    )
    assert p_of(look) == pytest.approx(by_the_formula(p_of(fixed), 0.5))
    with pytest.raises(rd.InputError, match="240 episodes, past its budget of 200"):
        rd.compare(before, after, **DESIGN, where={"suite": "a"}, budget=200)


def test_conditions_that_have_not_begun_hold_the_total_back():
    before, after = table(100), table(100, 0.4, seed=1).filter(pl.col("task").is_in(["t0", "t1"]))
    fixed, look = (rd.check(before, after, **DESIGN, budget=budget) for budget in (None, 600))
    assert p_of(look) == pytest.approx(by_the_formula(p_of(fixed), 1 / 3))
    assert look.cells["p"].to_numpy() == pytest.approx(by_the_formula(fixed.cells["p"].to_numpy(), 1))
    assert not rd.check(before, before.filter(pl.col("task") < "t3"), **DESIGN, budget=600, margin=0.2)


@pytest.mark.parametrize("errors", ["drop", "fail"])
def test_a_first_look_with_gaps_settles_nothing(errors):
    after = table(1, seed=1).with_columns(
        outcome=pl.when(pl.col("case") > 0).then("outcome"), cost=pl.when(pl.col("case") > 1).then("cost")
    )
    for pair_by in False, "case":
        options = {"measures": ["cost:lower", "cost:lower:p95"], "pair_by": pair_by, "errors": errors}
        result = rd.check(table(1), after, **DESIGN, **options, budget=10**9)
        assert result.verdict == "inconclusive"
        assert result.cells["p"].min() > 0.99
        assert "nan" not in str(result)


def test_files_folders_and_stored_runs_agree(cli, tmp_path):
    store = rd.Store("rundelta-runs")
    for name, frame in ("before", table(40)), ("after", table(40, seed=1)):
        frame.write_csv(f"{name}.csv")
        (tmp_path / f"{name}s").mkdir()
        for number, part in enumerate(frame.iter_slices(120)):
            part.write_csv(tmp_path / f"{name}s" / f"{number}.csv")
        store.add(frame, name, **DESIGN, pair_by="case")
    columns = "--axis", "suite", "--axis", "task", "--success", "pass", "--pair-by", "case"
    said = set()
    for sides in ("before.csv", "after.csv", *columns), ("befores", "afters", *columns), ("before", "after"):
        output = cli("check", *sides, "--budget", 2000, code=5).output
        said |= {line for line in output.splitlines() if "240 of the budget's 2,000 episodes" in line}
        assert "past its budget of 239" in cli("diff", *sides, "--budget", 239, code=1).output
    assert len(said) == 1
    saved = store.load(store.check("before", "after", budget=2000).save().id)
    assert saved.overall["p"].equals(store.check("before", "after", budget=2000).overall["p"])
    assert store.verify(recompute=True).is_empty()


def episode(task, seed, fails=3):
    return "fail" if seed % 10 < fails else "pass"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    store = rd.Store(tmp_path_factory.mktemp("swept"))
    grid = {"task": ["a", "b", "c", "d"]}
    store.sweep(episode, grid, replicates=100, success="pass", name="old", salt="s", quiet=True)
    store.sweep(episode, pair_with="old", parameters={"fails": 4}, name="new", max_rollouts=200, quiet=True)
    return store.root


@pytest.fixture
def store(swept, tmp_path):
    return rd.Store(shutil.copytree(swept, tmp_path / "store"))


def plain_p(result):
    broke, fixed = result.cells["n10"].sum(), result.cells["n01"].sum()
    assert broke and not fixed
    return 2 * 0.5**broke


def test_a_partial_sweep_is_an_early_look_and_a_finished_one_is_not(store):
    early = store.check("old", "new")
    assert p_of(early) == pytest.approx(5 * by_the_formula(plain_p(early), 0.5))
    assert looks(early).startswith("at 200 of 400 episodes so far")
    assert "peeking" not in dict(early.details)
    assert p_of(store.compare("new", "old")) == pytest.approx(p_of(early))
    early.save()
    store.sweep(episode, resume="new", quiet=True)
    done = store.check("old", "new")
    assert (p_of(done), looks(done)) == (pytest.approx(plain_p(done)), None)


def test_a_partial_sweep_passes_only_with_a_declared_budget(store):
    store.sweep(episode, pair_with="old", name="same", max_rollouts=200, quiet=True)
    assert "partial" in store.check("old", "same").sentence
    assert store.check("old", "same", budget=400)


def test_a_sweep_that_grows_after_a_look_is_open_ended(store):
    store.check("old", "new").save()
    store.sweep(episode, resume="new", replicates=101, quiet=True)
    grown = store.check("old", "new")
    assert p_of(grown) == pytest.approx(OpenEnded(400 / 200).p(plain_p(grown)))


@pytest.mark.parametrize("more", [{"replicates": 120}, {"grid": {"task": [*"abcde"]}}])
def test_so_is_an_extension_unless_it_is_only_a_later_runs_baseline(store, more):
    store.sweep(episode, extend="old", name="longer", quiet=True, **more)
    store.sweep(episode, pair_with="longer", parameters={"fails": 2}, name="later", quiet=True)
    grown = store.compare("later", "longer")
    assert p_of(grown) == pytest.approx(OpenEnded(grown.cells["pairs"].sum() / 400).p(plain_p(grown)))
    assert looks(store.compare("longer", "later")) is None


def recorded(store, name, frame, *, end=True, **options):
    with suppress(KeyboardInterrupt), store.record(name, **DESIGN, **options) as run:
        for row in frame.select("suite", "task", "outcome").iter_rows(named=True):
            run.add(**row)
        if not end:
            raise KeyboardInterrupt


def test_a_recording_of_unknown_size(tmp_path):
    store, before, after = rd.Store(tmp_path), table(40), table(40, 0.3, seed=1)
    recorded(store, "before", before)
    recorded(store, "after", after[:120], end=False)
    early = store.check("before", "after")
    assert p_of(early) == pytest.approx(
        Early(OpenEnded(2 / 3), 0.05).p(p_of(rd.compare(before, after[:120], **DESIGN, pair_by=False)))
    )
    early.save()
    recorded(store, "after", after[120:], resume=True)
    fixed = p_of(rd.compare(before, after, **DESIGN, pair_by=False))
    assert p_of(store.check("before", "after")) == pytest.approx(OpenEnded(2).p(fixed))


def test_a_recording_with_a_budget_may_end_at_any_look(tmp_path):
    store, before, after = rd.Store(tmp_path), table(40), table(20, 0.3, seed=1)
    recorded(store, "before", before)
    fixed = p_of(rd.compare(before, after, **DESIGN, pair_by=False))
    for name, end in ("running", False), ("ended", True):
        recorded(store, name, after, end=end, budget=240)
        for sides in ("before", name), (name, "before"):
            assert p_of(store.compare(*sides)) == pytest.approx(by_the_formula(fixed, 2 / 3))
    recorded(store, "over", after, budget=100)
    with pytest.raises(rd.InputError, match="past its budget of 100"):
        store.compare("before", "over")


@pytest.mark.parametrize(("repeats", "change"), [(None, 0), (0.3, -0.1)], ids=["unchanged", "at the margin"])
def test_whole_checks_after_every_round_seldom_err(repeats, change):
    world, rng, wrong = World(10, 40, 2, repeats=repeats), np.random.default_rng(0), 0
    sizes = [world.sized(size) for size in range(5, 41, 5)]
    for _ in range(25):
        outcomes = world.outcomes(rng, world.moved(change))
        checks = [one.check(outcomes[..., : one.replicates], budget=400) for one in sizes]
        ends = np.array([check.levels.overall.interval for check in checks])[:, :, 0, 0]
        erred = [check.verdict == "passed" if change else check.levels.all_signs.any() for check in checks]
        wrong += any(erred) or (ends[:, 0] > change).any() or (ends[:, 1] < change).any()
    assert wrong <= 2


@pytest.mark.parametrize("change", [0, -1], ids=["unchanged", "at the margin"])
def test_the_overall_test_keeps_its_error_rates_in_many_runs(change):
    world, rng, runs = (
        Replay(10, ROUNDS, real=tuple(np.linspace(0.3, 0.9, 10))),
        np.random.default_rng(0),
        10_000,
    )
    rates = world.passing, world.moved(change * world.margin)
    pairs = Paired(*(rng.random((runs, 10, ROUNDS)) < rate[:, None] for rate in rates))
    used, passed, failed, lo, hi = until_settled(pairs, world.margin, runs)
    assert ((lo <= change * world.margin) & (change * world.margin <= hi)).mean() > 0.95
    if change:
        assert passed.mean() <= 0.025
        return
    assert passed.mean() > 0.94 and failed.mean() < 0.025 and used.mean() < FIXED / 1.7
    p, share = rd.stats.mcnemar(pairs.broke, pairs.fixed), np.arange(1, ROUNDS + 1) / ROUNDS
    assert (p < 0.05).any(axis=1).mean() > 0.15
    for rule in Budgeted, OpenEnded:
        assert (rule(share).p(p) < 0.05).any(axis=1).mean() <= 0.05
        assert (Early(rule(share), 0.05).p(p) < 0.05).any(axis=1).mean() <= 0.01


def test_the_advice_follows_the_budget():
    before, after = table(20), table(20, seed=1)
    assert "the budget of 120 episodes is spent" in rd.check(before, after, **DESIGN, budget=120).sentence
    by_conditions = [
        rd.check(before, after, **DESIGN, budget=size, scope="conditions") for size in (120, 121)
    ]
    assert [one.verdict for one in by_conditions] == ["passed", "inconclusive"]
    assert "120 of the budget's 121" in by_conditions[1].sentence


def test_sweeps_that_have_not_reached_every_condition_cannot_pass(tmp_path):
    store = rd.Store(tmp_path)
    for name in "ab":
        store.sweep(
            episode,
            {"task": range(300)},
            replicates=1,
            success="pass",
            salt="s",
            name=name,
            max_rollouts=200,
            quiet=True,
        )
    assert "is partial" in store.check(budget=300, before="a", after="b").sentence
