import json

import numpy as np
import polars as pl
import pytest

import rundelta as rd
from rundelta.api.result import content_of
from tests.stores import episodes, failing, write_run


def run(passes, n, **axes):
    """A run from each task's passes in n trials."""
    rows = [
        (task, trial, "pass" if trial < x else "fail") for task, x in enumerate(passes) for trial in range(n)
    ]
    return pl.DataFrame(rows, ["task", "trial", "outcome"], orient="row").with_columns(**axes)


def compare(before, after, verb=rd.compare, **options):
    return verb(before, after, **{"axes": "task", "success": "pass"} | options)


def test_a_broad_loss_counts_although_no_condition_can():
    before, after = run([4] * 80, 5), run([3] * 80, 5)
    result = compare(before, after)
    assert (result.verdict, result.comparison_verdict) == ("worse", "too small to tell")
    assert content_of(result).levels.in_play == ["overall"]
    assert result.sentence.startswith("pass fell 20.0 points (")
    assert compare(before, after, rd.check).exit_code == 4
    assert compare(before, after, rd.check, scope="conditions").passed
    assert compare(before, after, rd.check, fail_on="higher").passed


def test_a_flat_total_does_not_hide_slices_that_moved():
    suite = {"suite": pl.when(pl.col("task") < 40).then(pl.lit("web")).otherwise(pl.lit("db"))}
    result = compare(run([3] * 80, 5, **suite), run([2] * 40 + [4] * 40, 5, **suite), axes=["suite", "task"])
    assert result.verdict == "trade"
    assert result.slices["value", "verdict", "conditions"].rows() == [
        ("db", "safer", 40),
        ("web", "worse", 40),
    ]
    assert "but fell where suite is web, and rose where suite is db" in result.sentence


def test_a_total_that_agrees_with_a_condition_is_not_set_against_it():
    result = compare(run([40] * 10, 50), run([12] + [40] * 9, 50), q=0.01, margin=0.5)
    assert result.overall["counted"].item() is False
    assert result.sentence.startswith("pass fell 5.6") and result.sentence.endswith("most clearly in task 0")


def test_ten_tasks_that_pass_once_cannot_tell():
    result = compare(run([1] * 10, 1), run([1] * 10, 1))
    assert result.overall["ci_lo", "ci_hi"].row(0) == pytest.approx(tuple(rd.stats.tango(0, 0, 10)))
    assert result.verdict == "too small to tell"
    assert "episodes a condition in each run (now 1) would settle it" in result.sentence


def test_one_condition_is_the_only_level_and_has_all_of_q():
    result = compare(run([18], 20), run([11], 20))
    assert 0.05 / 2 < result.cells["p"].item() < 0.05
    assert (result.verdict, content_of(result).levels.in_play) == ("worse", ["conditions"])
    assert result.overall["sample_p"].item() is None


def test_complements_are_one_test_overall():
    before, after = run([1] * 40 + [0] * 4, 1), run([0] * 13 + [1] * 31, 1)
    both = compare(before, after, failures="fail")
    assert 0.05 / 2 < both.overall["p"][0] < 0.05
    assert both.overall["counted"].to_list() == [True, True]


def test_kinds_are_never_guessed():
    before, after = run([4] * 80, 5), run([3] * 80, 5)
    result = rd.compare(before, after, axes="task")
    assert result.verdict == "higher"
    assert "--success" in dict(result.details)["next"]
    with pytest.raises(rd.InputError, match="--success"):
        rd.check(before, after, axes="task")
    assert rd.check(before, after, axes="task", fail_on="any").verdict == "failed"


def test_the_design_effect_follows_its_formula():
    rng = np.random.default_rng(0)
    scene = rng.normal(0, 0.3, 30)
    grid = pl.DataFrame({"task": np.repeat(np.arange(12), 30), "scene": np.tile(np.arange(30) * 37, 12)})
    a, b = rng.random(360) < 0.5, rng.random(360) < 0.5 + np.tile(scene, 12)
    kept = rng.random(360) < 0.9
    d = (b.astype(int) - a)[kept]
    sums = np.bincount(grid["scene"].filter(kept), d - d.mean())
    effect = 30 / 29 * (sums**2).sum() / ((d - d.mean()) ** 2).sum()
    before, after = grid.with_columns(outcome=a), grid.with_columns(outcome=b).filter(kept)
    overall = rd.compare(before, after, axes="task", pair_by="scene").overall
    assert effect > 1.5
    expected = rd.stats.tango((d < 0).sum() / effect, (d > 0).sum() / effect, len(d) / effect)
    assert overall["ci_lo", "ci_hi"].row(0) == pytest.approx(expected)


def test_a_passed_check_states_the_largest_loss_not_ruled_out():
    result = compare(run([40] * 20, 50), run([40] * 20, 50), rd.check)
    loss = -result.overall["ci_lo"].item()
    assert result and f"not ruled out is {loss * 100:.1f} points" in result.sentence
    assert json.loads(result.to_json())["passed"] is True


def test_a_wide_interval_is_inconclusive_and_names_a_margin_that_passes():
    same = run([40] * 20, 50)
    result = compare(same, same, rd.check, margin={"pass": 0.01})
    assert (result.verdict, result.exit_code, bool(result)) == ("inconclusive", 5, False)
    assert compare(same, same, rd.check, margin=float(result.sentence.rpartition("--margin ")[2])).passed


def test_missing_conditions_are_inconclusive_only_if_they_could_break_the_margin():
    before = run([40] * 50, 50)
    assert compare(before, run([40] * 49, 50), rd.check).passed
    result = compare(before, run([40] * 40, 50), rd.check)
    assert result.verdict == "inconclusive"
    assert "after lacks 10 conditions" in result.sentence


def test_errors_cannot_slip_a_loss_past_the_gate():
    before = run([45] * 20, 50)
    after = before.with_columns(outcome=pl.when(pl.col("trial") % 5 > 0).then("outcome"))
    result = compare(before, after, rd.check)
    assert (result.verdict, content_of(result).word) == ("inconclusive", "no significant change")
    assert "with --errors fail the change reads 'worse'" in dict(result.details)["errors"]
    strict = compare(before, after, rd.check, errors="fail")
    assert strict.verdict == "failed"
    assert strict.overall["event", "events_b", "n_b"].rows() == [("pass", 720, 1000), ("errored", 200, 1000)]


def test_a_partial_run_is_inconclusive(tmp_path):
    rows = episodes({"task": "x"}, failing(100, 2000))
    write_run(tmp_path, "a", rows)
    write_run(tmp_path, "b", rows, status="partial")
    store = rd.Store(tmp_path)
    assert store.check("a", "a").passed
    result = store.check("a", "b")
    assert result.verdict == "inconclusive" and "b is partial" in result.sentence


@pytest.mark.parametrize(
    ("recorded", "expected"),
    [((None, None), (0.2, "default")), ((0.3, None), (0.3, "recorded")), ((0.3, 0.1), (0.1, "smaller"))],
)
def test_the_threshold_is_the_smallest_recorded(tmp_path, recorded, expected):
    for name, value in zip("ab", recorded, strict=True):
        write_run(tmp_path, name, episodes({}, failing(1, 4)), environment={"max_mde_accepted": value})
    result = rd.Store(tmp_path).compare("a", "b")
    assert (content_of(result).threshold, content_of(result).threshold_source) == expected


def test_a_condition_without_pairs_cannot_pass_unseen():
    before = run([100, 100], 100)
    after = run([100, 0], 100).with_columns(pl.col("trial") + 1000 * pl.col("task"))
    result = compare(before, after, rd.check, pair_by="trial")
    assert result.verdict == "inconclusive" and "no episodes to pair in 1 condition" in result.sentence


def test_a_paired_run_that_only_errored_fails_when_errors_do():
    before = run([40], 50)
    after = before.with_columns(outcome=pl.lit(None, pl.String))
    assert compare(before, after, rd.check, pair_by="trial", errors="fail").sentence.startswith(
        ("pass fell", "errored rose")
    )


def test_pooled_rates_differ_by_delta_when_the_mix_changes():
    before = pl.concat([run([85], 100), run([120], 400, task=pl.lit(1, pl.Int64))])
    after = pl.concat([run([300], 400), run([15], 100, task=pl.lit(1, pl.Int64))])
    result = compare(before, after)
    assert result.overall["rate_a", "rate_b", "delta"].row(0) == pytest.approx((0.575, 0.45, -0.125))
    assert "57.5%  45.0%" in str(result)


def test_advice_holds_for_unequal_and_tiny_arms():
    assert "in each run (now 10 and 1,000)" in compare(run([7], 10), run([600], 1000)).sentence
    assert "about 8 episodes" in compare(run([1], 1), run([0], 1)).sentence
    assert compare(run([8], 8), run([0], 8)).verdict == "worse"
    near = compare(run([70, 70], 100), run([60, 60], 100), rd.check, margin=0.18)
    assert "--margin" not in near.sentence and "may be real" in near.sentence


def test_a_narrow_check_does_not_reassure():
    before, after = run([4] * 80, 5), run([1] * 80, 5)
    for options in {"fail_on": "higher"}, {"scope": "conditions"}:
        assert "go ahead" not in str(compare(before, after, rd.check, **options))


def test_the_default_runs_are_never_the_wrong_ones(tmp_path):
    rows = episodes({}, failing(100, 2000))
    write_run(tmp_path, "a", rows)
    write_run(tmp_path, "b", rows)
    store = rd.Store(tmp_path)
    with pytest.raises(rd.StoreError, match="'b' is itself the latest"):
        store.check("b")
    write_run(tmp_path, "crashed", rows, status="partial")
    with pytest.raises(rd.StoreError, match="'crashed', is partial"):
        store.check()
    assert store.compare().names == ("a", "b") and store.check("a", "b").passed


def test_lost_parts_and_time_outs_past_the_horizon_are_inconclusive(tmp_path):
    write_run(tmp_path, "a", episodes({}, failing(200, 1000), times=[10] * 200 + [1] * 800))
    write_run(tmp_path, "slow", episodes({}, failing(600, 1000), times=[20] * 600 + [1] * 400, horizon=20.0))
    folder = write_run(tmp_path, "holed", episodes({}, failing(1, 5) * 400), part_rows=500)
    (folder / "episodes" / "part-00001.parquet").unlink()
    for after, cause in ("slow", "600 episodes of slow ran past"), ("holed", "holed has lost parts"):
        result = rd.Store(tmp_path).check("a", after)
        assert result.verdict == "inconclusive" and cause in result.sentence


def test_many_losses_do_not_lower_the_bar_for_a_gain():
    counts = {"task": list("abcdefgh"), "event": "pass", "n_a": 250, "events_a": 200, "n_b": 250}
    after = [100] * 6 + [200, 222]  # the last gains, at p 0.009
    result = rd.compare_counts(pl.DataFrame(counts | {"events_b": after}), success="pass")
    assert result.verdict == "worse"
    assert sorted(result.cells.filter("counted")["task"]) == list("abcdef")
