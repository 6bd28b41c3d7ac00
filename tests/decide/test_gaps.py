"""Runs that do not hold what the tests take them to: the check must not pass, and must say why."""

import numpy as np
import polars as pl
import pytest

import rundelta as rd


def trials(seed=0, tasks=100, each=5, rate=0.8):
    task, trial = np.indices((tasks, each)).reshape(2, -1)
    passed = np.random.default_rng(seed).random(len(task)) < rate
    return pl.DataFrame({"task": task, "trial": trial, "outcome": np.where(passed, "pass", "fail")})


@pytest.mark.parametrize("key", ["trial", "seed"])
def test_failed_trials_that_wrote_no_row_do_not_pass(key):
    before, after = (run.rename({"trial": key}) for run in (trials(), trials(1, rate=0.6)))
    after = after.filter((pl.col("outcome") == "pass") | (pl.col(key) == 0))
    result = rd.check(before, after, success="pass")
    assert result.verdict == "inconclusive"
    assert f"lacks {500 - after.height} trials" in result.sentence
    assert "lacks" in dict(rd.compare(before, after, success="pass").details)["next"]


def test_missing_keys_hide_as_much_as_missing_conditions():
    before = trials(tasks=400, each=1)
    after = before.filter(pl.col("task") < 250)
    for design in {"axes": "task"}, {"pair_by": "task"}:
        assert rd.check(before, after, success="pass", **design).verdict == "inconclusive"


def test_a_run_that_is_evenly_smaller_or_lacks_a_few_rows_passes():
    before = trials(each=10)
    assert rd.check(before, before.filter(pl.col("trial") < 6), success="pass")
    assert rd.check(before, before.sample(fraction=0.98, seed=0), success="pass")


def test_an_outcome_of_no_kind_does_not_pass_for_good():
    before = trials()
    crashed = (pl.col("trial") == 0) & (pl.col("outcome") == "pass")
    after = before.with_columns(outcome=pl.when(crashed).then(pl.lit("crash")).otherwise("outcome"))
    result = rd.check(before, after, failures="fail")
    assert (result.verdict, "crash 0 →" in result.sentence) == ("inconclusive", True)
    assert rd.check(before, before, failures="fail")
    assert rd.check(before, after, events="fail:failure")  # it was asked for alone


def test_tests_that_failed_to_load_do_not_pass():
    before = pl.DataFrame({"task": [f"t{n}" for n in range(300)], "outcome": "pass"})
    after = pl.concat([before[10:], pl.DataFrame({"task": "module", "outcome": "fail"})])
    assert "1 new without a success" in rd.check(before, after, success="pass").sentence
    assert rd.check(before, before[10:], success="pass")


def test_runs_of_other_cases_pass_only_if_pooled_on_purpose():
    before = trials(tasks=600, each=1).drop("trial")
    after = before.with_columns(pl.col("task") + 600)
    assert "share no value of task" in rd.check(before, after, success="pass").sentence
    assert rd.check(before, after, success="pass", axes=[])
    assert rd.check(*(run.rename({"task": "uuid"}) for run in (before, after)), success="pass")


@pytest.mark.parametrize(("column", "text"), [("error_code", 429), ("error", "timed out")])
def test_requests_that_failed_quickly_are_no_gain(column, text):
    latency = np.random.default_rng(0).lognormal(0, 0.1, 200)
    before = pl.DataFrame({"latency": latency, column: [None] * 200})
    after = pl.DataFrame(
        {"latency": latency * ([0.01] * 100 + [1] * 100), column: [text] * 100 + [None] * 100}
    )
    result = rd.check(before, after, measures="latency:lower")
    assert (result.verdict, abs(result.overall["relative"][0]) < 0.05) == ("inconclusive", True)


def test_an_error_that_is_a_distance_marks_no_row():
    run = pl.DataFrame({"latency": np.arange(100.0) + 1000, "error": np.arange(100) / 7})
    assert rd.compare(run, run, measures="latency:lower").overall["n_b"].item() == 100


def test_a_yes_or_no_column_that_moved_is_pointed_out():
    before, after = (pl.DataFrame({"cost": np.arange(200.0), "safe": np.arange(200) < n}) for n in (190, 100))
    assert dict(rd.compare(before, after, measures="cost:lower").details)["unjudged"].startswith("safe went")


def test_the_turns_of_a_conversation_are_not_so_many_trials():
    def run(seed):
        conversation, turn = np.indices((60, 10)).reshape(2, -1)
        lucky = np.random.default_rng(seed).random(60) < 0.7
        return {"conversation_id": conversation, "turn": turn, "outcome": lucky[conversation]}

    results = [rd.check(run(seed), run(seed + 50), success=True) for seed in range(8)]
    assert sum(result.verdict == "failed" for result in results) <= 1
    assert "--cluster conversation_id" in str(results[0])


def test_a_plan_starts_from_a_run_that_always_passes():
    run = pl.DataFrame({"task": range(200), "outcome": True})
    assert "is caught" in str(rd.plan(run, run, success=True, change=0.05))


def test_a_table_of_counts_is_not_read_as_episodes():
    def grouped(passes):
        return {
            "task": np.repeat(range(200), 2),
            "outcome": [True, False] * 200,
            "count": [passes, 100 - passes] * 200,
        }

    with pytest.raises(rd.InputError, match="--count count"):
        rd.check(grouped(90), grouped(50), success=True)
    assert rd.check(grouped(90), grouped(50), success=True, count="count").verdict == "failed"


def test_what_was_drawn_for_each_episode_is_named():
    def run(seed):
        rng = np.random.default_rng(seed)
        drawn = {"terrain": rng.choice(["ice", "sand"], 300), "friction": rng.random(300)}
        return drawn | {"duration_s": rng.random(300), "outcome": rng.random(300) < 0.8}

    assert "before each episode: --bin friction --axis terrain" in str(
        rd.compare(run(0), run(1), success=True)
    )


def test_files_named_for_conditions_are_an_axis_and_numbered_ones_are_runs(tmp_path):
    def check(*names):
        for side, broken in ("a", 0), ("b", 30):
            (folder := tmp_path / names[0] / side).mkdir(parents=True)
            for name in names:
                run = trials(tasks=2, each=100, rate=1).rename({"trial": "seed"})
                passed = (pl.col("seed") >= broken) | (name != names[0])
                run.with_columns(outcome=passed).write_csv(folder / f"{name}.csv")
        return rd.check(folder.with_name("a"), folder, success=True)

    assert check("stairs", "flat", "sand").findings["label"][0] == "source_file is stairs.csv"
    assert "source_file" not in check("run1", "run2", "run3").cells.columns


def test_values_in_another_case_do_not_hide_an_axis():
    before = trials(tasks=4, each=100).with_columns(terrain="t" + pl.col("task").cast(pl.String)).drop("task")
    with pytest.raises(rd.InputError, match="no condition in common"):
        rd.check(before, before.with_columns(pl.col("terrain").str.to_uppercase()), success="pass")


def test_a_column_of_whole_runs_is_a_cluster():
    def runs(passes):
        run, trial = np.indices((len(passes), 200)).reshape(2, -1)
        return {"run_id": run, "outcome": trial < np.array(passes)[run]}

    result = rd.compare(runs([124, 162, 140, 150, 144]), runs([110, 148, 120, 136, 126]), success=True)
    assert (result.verdict, "--cluster run_id" in str(result)) == ("too small to tell", True)


def attempt(task, seed, rate):
    return bool(np.random.default_rng(seed).random() < rate)


def test_an_extension_takes_the_place_of_the_run_that_it_extends(tmp_path):
    store = rd.Store(tmp_path)
    store.sweep(attempt, {"task": [1, 2]}, name="old", replicates=50, success=True, parameters={"rate": 0.9})
    store.sweep(attempt, name="new", pair_with="old", parameters={"rate": 0.5})
    for name, sides in ("new", ("old", "new+")), ("old", ("old+", "new+")):
        store.sweep(attempt, extend=name, replicates=60, name=f"{name}+")
        assert (store.check().names, store.check().verdict) == (sides, "failed")
    with pytest.raises(rd.StoreError, match="extends the other side"):
        store.check("new", "new+")


@pytest.mark.parametrize("stored", [False, True])
def test_headers_in_another_case_give_the_same_answer(tmp_path, stored):
    def answer(spell):
        before, after = (
            run.rename({"trial": "seed"}).with_columns(cost=pl.col("task") + step)
            for run, step in ((trials(), 1), (trials(1, rate=0.6), 2))
        )
        after, options = after.rename(spell), {"success": "pass", "measures": "cost:lower"}
        if not stored:
            return rd.compare(before, after, **options)
        store = rd.Store(tmp_path / spell.__name__)
        for name, run in ("a", before), ("b", after):
            store.add(run, name)
        return store.compare(**options).save()

    plain, other = answer(str.lower), answer(str.upper)
    assert plain.cells["pairs"].max() == 5
    assert other.cells.equals(plain.cells) and other.flips.equals(plain.flips)


def test_two_suites_imported_without_axes_are_not_mixed(tmp_path):
    store = rd.Store(tmp_path)
    for night in range(4):
        for suite, rate in ("sql", 0.5), ("qa", 0.9 if night < 3 else 0.6):
            run = trials(night, tasks=300, each=1, rate=rate)
            ids = {"id": suite + pl.col("task").cast(pl.String), "category": pl.lit(suite)}
            category = ids["category"] + (pl.col("task") % 2).cast(pl.String)
            store.add(
                run.select("outcome", **ids | {"category": category}), f"{suite}{night}", success="pass"
            )
    assert "share no value of id" in store.check("last:7", "latest").sentence
    history = store.history()
    assert history["series"].n_unique() == 2
    assert history.filter(verdict="worse")["run_name"].to_list() == ["qa3"]


def test_a_column_of_pass_and_fail_that_moved_is_pointed_out():
    before, after = (trials().with_columns(safety=trials(1, rate=rate)["outcome"]) for rate in (0.9, 0.5))
    assert dict(rd.check(before, after, success="pass").details)["unjudged"].endswith("--outcome safety")
    assert rd.check(before, after, success="pass", outcome="safety").verdict == "failed"


def test_slice_by_takes_a_column_in_any_case():
    run = trials().with_columns(Tag=pl.col("task") % 2)
    assert set(rd.compare(run, run, success="pass", axes="task", slice_by="tag").slices["axis"]) == {"Tag"}


def test_errored_labels_without_outcomes_are_refused_with_the_ways_out():
    run = {"latency": ["timeout", "1.5", "2.5"]}
    with pytest.raises(rd.InputError, match=r"only measures: .* --outcome, .* --error, .* blank"):
        rd.check(run, run, measures="latency:lower", errored="timeout")


def test_a_check_of_files_takes_a_column_of_horizons(cli):
    for name, limit in ("a", 10), ("b", 3):
        trials().with_columns(seconds=pl.col("trial").clip(0, limit), limit=limit).write_csv(f"{name}.csv")
        rd.Store().add(f"{name}.csv", name, success="pass", time="seconds")
    options = "--success", "pass", "--time", "seconds", "--horizon", "limit"
    assert "allowed different times" in cli("diff", "a.csv", "b.csv", *options).stdout
    assert "only files take a column" in cli("check", "a", "b", "--horizon", "limit", code=1).stderr


def test_a_column_of_scores_called_judge_makes_no_clusters():
    before, after = (
        pl.DataFrame({"id": range(60), "judge": rng.integers(1, 11, 60), "outcome": rng.random(60) < 0.7})
        for rng in map(np.random.default_rng, (0, 1))
    )
    text = str(rd.compare(before, after, success=True))
    assert "--axis id" in text
    assert "--cluster" not in text
