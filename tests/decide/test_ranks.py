"""Ranks agree with the comparisons that they stand for, and hold the true ranks."""

import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_1samp

import rundelta as rd


def run(rng, rate, tasks=12, trials=8, cost=1.0, errors=0.0):
    task, seed = np.indices((tasks, trials)).reshape(2, -1)
    passed = rng.random(len(task)) < rate + (task % 3 - 1) / 10
    outcome = pl.Series(np.where(passed, "pass", "fail")).set(pl.Series(rng.random(len(task)) < errors), None)
    numbers = {"cost": rng.lognormal(0, 0.3, len(task)) * cost, "slow": rng.random(len(task)) < cost / 3}
    return pl.DataFrame({"task": task, "scene": seed, "outcome": outcome, **numbers})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def ranges(ranking):
    return {row["run"]: (row["rank_lo"], row["rank_hi"]) for row in ranking.table.to_dicts()}


@pytest.mark.parametrize(
    ("design", "trials"),
    [({}, 8), ({}, 1), ({"pair_by": "scene"}, 8), ({"cluster": "scene"}, 8), ({"errors": "fail"}, 8)],
)
def test_every_pair_has_the_test_of_its_own_comparison(rng, design, trials):
    shapes = {"a": (0.4, 1), "b": (0.55, 1.1), "c": (0.7, 1.4)}
    runs = {name: run(rng, rate, 96 // trials, trials, cost, 0.05) for name, (rate, cost) in shapes.items()}
    options = {"axes": "task", "success": "pass", **design}
    options["measures"] = ["cost:lower", "cost:lower:median", "slow:lower"]
    for (before, after), pairs in rd.rank(runs, **options).pairs.group_by("before", "after"):
        overall = rd.compare(runs[before], runs[after], **options).overall
        both = pairs.join(overall, "event")
        assert both.height == 4
        assert both["delta"].to_numpy() == pytest.approx(both["delta_right"].to_numpy())
        assert both["p"].to_numpy() == pytest.approx(both["p_right"].to_numpy(), rel=0.02)


def test_swe_bench(shared):
    ranking = rd.rank(str(shared / "data/swe_bench_verified/*.csv"), success="resolved")
    assert ranges(ranking) == {
        "sonnet-4-5": (1, 1),
        "gpt-5": (2, 3),
        "sonnet-4": (2, 3),
        "gpt-5-mini": (4, 4),
    }
    assert ranking.table["value"].to_list() == pytest.approx([353 / 500, 325 / 500, 324 / 500, 299 / 500])
    assert ranking.pairs.filter(before="sonnet-4", after="sonnet-4-5")["p"][0] == pytest.approx(
        0.001466, rel=1e-3
    )


def test_atari(shared):
    options = {"run_column": "agent", "measures": "hns:higher"}
    fixed = rd.rank(shared / "data/atari_100k/data.csv", **options)
    assert fixed.table["run"].to_list() == ["DIAMOND", "IRIS", "SPR", "DrQ_eps", "SimPLe"]
    assert fixed.table["value"].to_list() == pytest.approx([1.459, 1.0459, 0.6158, 0.4647, 0.332], abs=5e-5)
    sampled = rd.rank(shared / "data/atari_100k/data.csv", axes="game", cluster="game", **options).pairs
    for before, delta, p in ("IRIS", 0.413117, 0.0114731), ("DrQ_eps", 0.151054, 0.144266):
        row = sampled.filter(before=before).row(-1, named=True)
        assert (row["delta"], row["p"]) == pytest.approx((delta, p), rel=1e-4)


def test_a_mean_of_single_cases_has_students_interval():
    values = [-2.0, -1.0, 0.0, 1.0, 2.0]
    table = pl.DataFrame({"task": range(5), "gain": values})
    row = rd.rank({"a": table, "b": table}, axes="task", measures="gain:higher").table.row(0, named=True)
    assert (row["ci_lo"], row["ci_hi"]) == pytest.approx(ttest_1samp(values, 0).confidence_interval())


def test_only_the_conditions_of_all_runs_count(rng):
    easy = run(rng, 0.5).with_columns(task=pl.col("task") + 100, outcome=pl.lit("pass"))
    same = run(rng, 0.5)
    ranking = rd.rank({"a": pl.concat([same, easy]), "b": same, "c": same}, axes="task", success="pass")
    assert ranking.table["value"].n_unique() == 1
    assert ranking.left_out["lacking"].to_list() == [["b", "c"]] * 12
    assert "12 conditions that not every run has" in str(ranking)


def test_only_the_keys_of_all_paired_runs_count(rng):
    same = run(rng, 0.5, 1, 60)
    more = pl.concat([same, same.with_columns(pl.col("scene") + 100, outcome=pl.lit("pass"), cost=0.0)])
    for runs in {"a": more, "b": same, "c": more}, {"b": same, "a": more, "c": more}:
        ranking = rd.rank(runs, axes=[], pair_by="scene", success="pass", measures="cost:lower")
        assert ranking.table["value"].round(12).n_unique() == 2
        assert "120 episodes without a partner" in str(ranking)


def test_a_different_mix_of_conditions_is_no_lead():
    def table(easy, hard):
        return pl.DataFrame(
            {"task": ["easy"] * easy + ["hard"] * hard, "outcome": [True] * easy + [False] * hard}
        )

    ranking = rd.rank({"a": table(90, 10), "b": table(10, 90)}, axes="task", success=True)
    assert ranking.table["value"].to_list() == [0.5, 0.5]
    assert ranges(ranking) == {"a": (1, 2), "b": (1, 2)}


def test_erroring_in_place_of_failing_is_no_lead(rng):
    honest = run(rng, 0.5, 12, 30)
    hiding = honest.with_columns(
        outcome=pl.when((pl.col("outcome") == "pass") | (pl.col("scene") < 5)).then("outcome")
    )
    ranking = rd.rank({"honest": honest, "hiding": hiding}, axes="task", success="pass")
    assert ranges(ranking)["honest"] == (1, 2)
    assert "a lead of hiding does not count" in str(ranking)


def test_a_run_that_is_beaten_on_everything_is_marked(rng):
    runs = {"good": run(rng, 0.85), "cheap": run(rng, 0.3, cost=0.4), "bad": run(rng, 0.3, cost=2)}
    ranking = rd.rank(runs, axes="task", success="pass", measures="cost:lower")
    assert dict(ranking.table[["run", "beaten_by"]].rows()) == {"good": None, "cheap": None, "bad": "good"}
    assert ranking.table.filter(event="cost", rank_hi=1)["run"].to_list() == ["cheap"]


def test_failures_rank_from_the_fewest(rng):
    ranking = rd.rank([run(rng, 0.2), run(rng, 0.8)], axes="task", failures="fail")
    assert ranges(ranking) == {"table 2": (1, 1), "table 1": (2, 2)}


def test_lucky_training_seeds_are_no_lead(rng):
    def seeds(*rates):
        return pl.concat(run(rng, rate, 6, 100).with_columns(train_seed=at) for at, rate in enumerate(rates))

    runs = {"a": seeds(0.4, 0.5, 0.8), "b": seeds(0.3, 0.45, 0.6), "c": seeds(0.35, 0.5, 0.55)}
    runs = {name: table.drop("scene") for name, table in runs.items()}
    assert set(ranges(rd.rank(runs, axes="task", success="pass")).values()) == {(1, 3)}
    blind = {name: table.drop("train_seed") for name, table in runs.items()}
    assert ranges(rd.rank(blind, axes="task", success="pass"))["a"] == (1, 1)


def test_stored_runs_groups_and_partial_pairing(rng, cli):
    store = rd.Store()
    for name, rate in {"ppo-1": 0.8, "ppo-2": 0.8, "sac-1": 0.3, "sac-2": 0.3}.items():
        paired = {"pair_by": "scene"} if name.startswith("sac") else {}
        store.add(run(rng, rate).drop(["scene"] * (not paired)), name, axes="task", success="pass", **paired)
    everything = store.rank()
    assert ranges(everything) == {"ppo-1": (1, 2), "ppo-2": (1, 2), "sac-1": (3, 4), "sac-2": (3, 4)}
    for before, after, p in everything.pairs[["before", "after", "p"]].rows():
        assert p == pytest.approx(store.compare(before, after).overall["p"][0])
    assert "Fisher's exact test and McNemar's" in str(everything)
    assert set(ranges(store.rank("ppo-*"))) == {"ppo-1", "ppo-2"}
    assert store.rank({"ppo": "ppo-*", "sac": ["sac-1", "sac-2"]}).table["n"].to_list() == [192, 192]
    assert "ppo-* is ppo-1, ppo-2." in cli("rank", "ppo-*", "sac-*").output
    assert "would be ranked twice" in cli("rank", "ppo-*", "ppo-1", code=1).output
    assert "two runs or more" in cli("rank", "ppo-1", code=1).output
    assert "describes a file" in cli("rank", "--outcome", "x", code=1).output


def test_every_form_keeps_names_as_text(rng, cli, tmp_path):
    names = ["<b>x|y</b>", "plain\x1b[2J"]
    pl.concat(
        run(rng, 0.2 + at / 2).with_columns(model=pl.lit(name)) for at, name in enumerate(names)
    ).write_csv("t.csv")
    words = "rank", "t.csv", "--run-column", "model", "--success", "pass", "--axis", "task"
    assert [row["run"] for row in json.loads(cli(*words, "--json").stdout)["table"]] == names[::-1]
    assert r"\<b\>x\|y" in cli(*words, "--markdown", "--pairs").stdout
    for name in "r.html", "r.svg":
        assert r"plain\x1b[2J is the best of 2" in cli(*words, "-o", name).stdout
        page = (tmp_path / name).read_text()
        assert "&lt;b&gt;x|y" in page
        assert "<b>x" not in page


def test_refusals(rng):
    a, b = run(rng, 0.7), run(rng, 0.7)
    for runs, options, message in [
        ([a, b], {}, "good or bad"),
        ([a, b], {"success": "pass", "margin": 0.1}, "no option 'margin'"),
        ([a, b], {"success": "pass", "events": "typo:success"}, "no episode ended in 'typo'"),
        ([a, b.with_columns(pl.col("task") + 50)], {"success": "pass"}, "no condition is in all"),
        ([a, b.with_columns(outcome=None)], {"success": "pass"}, "has no outcome"),
        ([], {}, "no runs to rank"),
    ]:
        with pytest.raises(rd.InputError, match=message):
            rd.rank(runs, axes="task", **options)


def test_a_lone_folder_stands_for_what_it_holds(rng, tmp_path):
    (tmp_path / "c").mkdir()
    for name, rate in ("a", 0.8), ("b", 0.2), ("c/1", 0.5), ("c/2", 0.5):
        run(rng, rate).write_csv(tmp_path / f"{name}.csv")
    (tmp_path / "notes.txt").write_text("no table")
    assert rd.rank(tmp_path, success="pass").table["run"].to_list() == ["a", "c", "b"]
