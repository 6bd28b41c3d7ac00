"""Losses that the check's own reading would hide: it must not pass, and healthy runs must not pay for that."""

import json
import shlex

import numpy as np
import polars as pl
import pytest

import rundelta as rd
from benchmarks.bench_hidden import drawn, nightly, nights, scored


def test_an_easier_mix_does_not_hide_a_loss_and_both_ways_out_work(cli):
    rng = np.random.default_rng(0)
    drawn(rng, 0.4).write_csv("a.csv")
    drawn(rng, 0.8, 0.15).write_csv("b.csv")
    command = "check", "a.csv", "b.csv", "--success", "true"
    sentence = " ".join(cli(*command, code=5).stdout.partition("how sure")[0].split())
    used, unused = (part.partition(";")[0] for part in sentence.split(", add ")[1:])
    assert "FAILED" in cli(*command, *shlex.split(used), code=4).stdout
    assert "PASSED" in cli(*command, *shlex.split(unused)).stdout


def test_an_easier_mix_in_the_reruns_clears_no_lead(cli):
    rng = np.random.default_rng(0)
    for name, run in {"a": [0.4], "b": [0.4], "c": [0.4, 0, 2], "d": [0.8, 0.14, 2]}.items():
        drawn(rng, *run).write_csv(f"{name}.csv")
    command = "check", "a.csv", "b.csv", "--success", "true", "--reruns", "c.csv", "d.csv"
    assert "different mixes of terrain" in " ".join(cli(*command, code=5).stdout.split())
    for name in "d.csv", "c.csv":  # reruns need not have the column
        pl.read_csv(name).drop("terrain").write_csv(name)
        cli(*command)


@pytest.mark.parametrize("option", ["--axis", "--bin"])
def test_a_drawn_number_hides_no_loss(option):
    def run(easy, loss):
        table = drawn(rng, easy, loss)
        spread = rng.random(1000) if option == "--bin" else 1
        return table.select("outcome", friction=(pl.col("terrain") == "flat").cast(pl.Int64) + spread)

    rng = np.random.default_rng(1)
    result = rd.check(run(0.4, 0), run(0.8, 0.15), success=True)
    assert (result.verdict, f"add {option} friction;" in result.sentence) == ("inconclusive", True)


def test_a_mix_that_changed_seldom_holds_up_a_healthy_system():
    rng = np.random.default_rng(2)
    assert sum(rd.check(drawn(rng, 0.4), drawn(rng, 0.8), success=True).passed for _ in range(20)) >= 18


def test_a_second_scorer_is_no_mix():
    rng, verdicts = np.random.default_rng(0), pl.col("terrain").replace({"flat": "pass", "ice": "fail"})
    assert rd.check(*(drawn(rng, *x).with_columns(verdicts) for x in ([0.4], [0.8, 0.15])), success=True)


def test_a_cause_of_failure_and_a_version_are_no_mix():
    def run(explained, version):
        row = np.arange(1000)
        cause = np.where(row < explained, "timeout", "")
        return pl.DataFrame({"outcome": row >= 300, "cause": cause, "version": version})

    assert rd.check(run(280, "v1"), run(20, "v2"), success=True)


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    ("mark", "worse", "better"), [({"pass_mark": 0.5}, 4, 8), ({"pass_below": 11}, 8, 4)]
)
def test_scores_that_all_pass_may_not_get_much_worse(tmp_path, stored, mark, worse, better):
    def check(mean, **options):
        runs = scored(rng, 6), scored(rng, mean)
        if not stored:
            return rd.check(*runs, outcome="score", **mark, **options)
        return store.check(*(store.add(run, outcome="score", **mark) for run in runs), **options)

    rng, store = np.random.default_rng(0), rd.Store(tmp_path)
    measure = "score:higher" if worse < better else "score:lower"
    result = check(worse)
    assert (result.verdict, f"--measure {measure}" in result.sentence) == ("inconclusive", True)
    assert check(worse, measures=measure, tolerate={"score": "50%"})
    assert check(better)


def test_scores_that_all_pass_and_held_pass():
    rng = np.random.default_rng(3)
    assert all(rd.check(scored(rng, 8), scored(rng, 8), outcome="score", pass_mark=0.5) for _ in range(15))
    assert rd.check(*[{"task": range(100), "outcome": [1.0] * 100}] * 2, pass_mark=0.5)


def test_scores_in_a_column_for_each_side_and_in_logs_count_too(tmp_path):
    wide = {"task": range(100), "old": np.linspace(0.9, 1, 100), "new": np.linspace(0.6, 0.7, 100)}
    assert "clearly got worse" in rd.check(wide, outcome=["old", "new"], pass_mark=0.5).sentence
    assert "its own rows" in rd.check(wide, outcome=["old", "new"], pass_mark=0.5).sentence
    assert rd.check(wide, outcome=["new", "old"], pass_mark=0.5)
    for side in "old", "new":
        log = [
            {"task_id": at, "reward": x, "trial": 0, "info": {}, "traj": []}
            for at, x in enumerate(wide[side])
        ]
        (tmp_path / f"{side}.json").write_text(json.dumps(log))
    assert (
        "clearly got worse" in rd.check(tmp_path / "old.json", tmp_path / "new.json", pass_mark=0.5).sentence
    )


def test_a_category_that_has_gone_is_named():
    category = ["refund"] * 12 + ["search", "book"] * 294
    before = pl.DataFrame({"task": range(600), "category": category, "outcome": True})
    result = rd.check(before, before[12:], success=True)
    assert (result.verdict, "where category is refund" in result.sentence) == ("inconclusive", True)
    tagged = rd.check(before, before[12:], success=True, axes="task", slice_by="category")
    assert (tagged.verdict, "where category has refund" in tagged.sentence) == ("inconclusive", True)
    assert rd.check(before, before[12:], success=True, where="category != 'refund'")
    assert rd.check(before, before[11:], success=True)
    assert rd.check(before[12:], before, success=True)


def test_a_category_of_which_nothing_pairs_has_gone_too():
    before = pl.DataFrame(
        {"category": ["refund"] * 12 + ["search"] * 588, "seed": range(600), "outcome": True}
    )
    after = pl.concat([before[:12].with_columns(pl.col("seed") + 1000, outcome=False), before[12:]])
    result = rd.check(before, after, success=True, axes="category", pair_by="seed")
    assert (result.verdict, "where category is refund" in result.sentence) == ("inconclusive", True)


def test_the_advised_filter_leaves_out_a_tag_that_has_gone_and_nothing_else():
    tags = [["refund", "easy"]] * 12 + [["easy"], [], None] * 196
    before = pl.DataFrame({"task": range(600), "tags": tags, "outcome": True})
    options = {"success": True, "axes": "task", "slice_by": "tags"}
    where = shlex.split(rd.check(before, before[12:], **options).sentence.partition("--where")[2])
    result = rd.check(before, before[12:], where=where, **options)
    assert (result.verdict, result.cells.height) == ("passed", 588)


def test_one_of_many_cases_may_go_but_not_one_of_a_few_large_tasks():
    def verdict(tasks):
        task, load, _ = np.indices((tasks, 2, 10)).reshape(3, -1)
        before = pl.DataFrame({"task": task, "load": load, "outcome": True})
        return rd.check(
            before, before.filter(pl.col("task") > 0), axes=["task", "load"], success=True
        ).verdict

    assert (verdict(100), verdict(20)) == ("passed", "inconclusive")


@pytest.mark.parametrize("broken", [[3], [5, 6], [4, 5, 6]])
def test_broken_nights_do_not_hide_tonights_loss(tmp_path, broken):
    store = rd.Store(tmp_path)
    for night in range(9):
        task = np.arange(400) // 5
        run = {"task": task, "outcome": (task > 0) | (night not in (*broken, 7))}
        store.add(run, f"n{night}", axes="task", success=True)
    result = store.check("last:7", "n7")
    assert (result.verdict, "loss in true in task 0" in result.sentence) == ("inconclusive", True)
    assert store.check("n0,n1,n2", "n7").verdict == "failed"
    assert store.check("last:7", "n8")


def test_a_category_that_broke_twice_seldom_passes_and_noisy_nights_seldom_look_so():
    rng = np.random.default_rng(4)
    assert sum(nightly(nights(rng, [3, 7], range(2, 8), 0.05)).passed for _ in range(10)) <= 1
    assert sum("passes for noise" in nightly(nights(rng, noise=0.02)).sentence for _ in range(20)) <= 1


def test_a_loss_that_is_tolerated_one_night_is_tolerated_the_next():
    rng, night = np.random.default_rng(5), np.arange(1600) // 200
    table = pl.DataFrame({"night": night, "cost": rng.normal(np.where(night < 6, 1, 1.04), 0.02)})
    sides = table[:1400], table[1400:]
    options = {"measures": "cost:lower", "cluster": "night", "axes": []}
    assert "passes for noise" in rd.check(*sides, **options).sentence
    assert rd.check(*sides, **options, tolerate="10%")


def test_a_stray_zero_does_not_make_a_useless_mark_count():
    rng = np.random.default_rng(4)
    before, after = (
        scored(rng, mean).with_columns(pl.col("score") * (pl.col("task") > 0)) for mean in (8, 6)
    )
    assert "clearly got worse" in rd.check(before, after, outcome="score", pass_mark=0.5).sentence


def test_a_hard_terrain_that_was_no_longer_drawn_is_no_gain():
    rng = np.random.default_rng(5)
    result = rd.check(drawn(rng, 0.5), drawn(rng, 1), success=True)
    assert (result.verdict, "different mixes of terrain" in result.sentence) == ("inconclusive", True)


def test_a_test_class_may_be_renamed(tmp_path):
    for side, first in ("old", "Refunds"), ("new", "Returns"):
        cases = (
            f'<testcase classname="{"Search" if at >= 10 else first}" name="t{at}"/>' for at in range(400)
        )
        (tmp_path / f"{side}.xml").write_text(f"<testsuite>{''.join(cases)}</testsuite>")
    assert rd.check(tmp_path / "old.xml", tmp_path / "new.xml")


def test_a_sweep_may_drop_a_task_from_its_grid(tmp_path):
    store, options = rd.Store(tmp_path), {"replicates": 30, "success": "pass", "quiet": True}
    for tasks in 20, 19:
        store.sweep(always_passes, {"task": [f"t{at}" for at in range(tasks)]}, **options)
    assert store.check()


def always_passes(task, seed):
    return "pass"


def test_the_advised_filter_keeps_a_tag_from_the_shell():
    before = pl.DataFrame({"task": range(600), "tags": [["$cost"]] * 12 + [["easy"]] * 588, "outcome": True})
    result = rd.check(before, before[12:], success=True, axes="task", slice_by="tags")
    assert result.sentence.endswith(shlex.quote("not has(tags, '$cost')"))
