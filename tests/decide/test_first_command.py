"""What a hurried user types gets the answer that they meant, or a refusal."""

import numpy as np
import polars as pl
import pytest

import rundelta as rd


def table(*outcomes, **more):
    """One trial a task."""
    return pl.DataFrame({"task": [f"t{n:03d}" for n in range(len(outcomes))], "outcome": outcomes, **more})


def run(**counts):
    return table(*(label for label, count in counts.items() for _ in range(count)))


def lines(result):
    return dict(result.details)


def test_several_successes_are_one_event():
    before, up, down = (
        table(*[4] * a, *[5] * b, *[2] * c) for a, b, c in [(50, 30, 20), (20, 60, 20), (45, 25, 30)]
    )
    assert rd.check(before, up, success=[4, 5]).passed
    lost = rd.check(before, down, success=[4, 5], margin=0.12)
    assert (lost.verdict, lost.overall["event"].to_list()) == ("failed", ["4 or 5"])
    assert lost.overall["value_a", "value_b", "p"].row(0) == pytest.approx((0.8, 0.7, 2 / 2**10))
    assert rd.compare(before, up, events="4:success").verdict == "worse"


def test_failures_that_each_rise_a_little_fail_together():
    kinds = ["crash", "hang", "timeout"]
    before, after = run(ok=100), run(crash=4, hang=4, timeout=4, ok=88)
    result = rd.check(before, after, failures=kinds)
    assert result.verdict == "failed"
    assert result.overall.filter("counted")["event"].to_list() == ["any failure"]
    alone = rd.compare(before, after, events=[f"{kind}:failure" for kind in kinds])
    numbers = ["event", "p", "q", "q_holm", "ci_lo", "mde"]
    assert result.cells.filter(pl.col("event") != "any failure")[numbers].equals(alone.cells[numbers])
    assert list(result.document["by_event"]) == kinds


@pytest.mark.parametrize("version", ["0.1.0", rd.__version__])
def test_only_the_failures_that_an_earlier_import_assigned_are_information(tmp_path, version):
    store = rd.Store(tmp_path)
    sides = {"a": run(resolved=40, empty_patch=50, unresolved=10), "b": run(resolved=50, unresolved=50)}
    for name, frame in sides.items():
        stored = store.add(
            frame, name, axes="task", success="resolved", failures=["unresolved", "empty_patch"]
        )
        path = stored.folder / "manifest.json"
        text = path.read_text().replace('"backend": "import"', '"backend": "import:SWE-bench"')
        path.write_text(text.replace(f'"{rd.__version__}"', f'"{version}"'))
    result = store.check("a", "b")
    assert result.passed == (version == "0.1.0")
    if result.passed:
        assert (
            lines(result)["fails by"]
            == "unresolved 10 → 50 (clearly moved), empty_patch 50 → 0 (clearly moved)"
        )


def test_a_logs_way_to_fail_can_be_named_on_a_day_when_it_does_not_occur(tmp_path):
    log, store = tmp_path / "report.json", rd.Store(tmp_path / "runs")
    log.write_text('{"resolved_ids": ["acme__app-1"], "unresolved_ids": ["acme__app-2"], "error_ids": []}')
    store.add(log, "a", failures="empty_patch")
    store.add(log, "b")
    store.add(log, "c")
    for result in rd.compare(log, log, failures="empty_patch"), store.compare(failures="empty_patch"):
        assert dict(result.overall["event", "events_b"].rows()) == {"empty_patch": 0, "resolved": 1}
    with pytest.raises(rd.InputError, match="empty_pach"):
        store.compare(failures="empty_pach")


def test_a_new_way_to_fail_is_named():
    result = rd.check(run(ok=60, timeout=40), run(ok=60, collided=40), success="ok")
    assert result.passed
    assert lines(result)["fails by"] == "collided 0 → 40 (new), timeout 40 → 0 (clearly moved)"


@pytest.mark.parametrize("errors", ["drop", "fail"])
def test_a_failure_that_gave_way_to_errors_earns_no_good_word(errors):
    before = table(*["fail"] * 50, *["pass"] * 50)
    after = table(*[None] * 48, *["fail"] * 2, *["pass"] * 50)
    result = rd.compare(before, after, success="pass", failures="fail", errors=errors, axes=[])
    assert result.verdict == ("worse" if errors == "fail" else "too small to tell")
    assert "safer" not in result.cells["verdict"]


def test_a_gate_without_any_success_is_refused():
    never = table(*[False] * 50)
    with pytest.raises(rd.InputError, match="no episode of either run is a success"):
        rd.check(never, never.clone(), success=True)


def test_people_read_better_and_the_column_that_is_true():
    before, after = (table(*[True] * n, *[False] * (60 - n)).rename({"outcome": "solved"}) for n in (20, 50))
    result = rd.compare(before, after, outcome="solved", success=True)
    assert (result.verdict, result.overall["event", "verdict"].row(0)) == ("safer", ("true", "safer"))
    assert str(result).startswith("BETTER  solved rose 50.0 points")
    assert all("safer" not in text for text in (str(result), result.to_markdown()))


def test_no_significant_change_never_says_that_something_fell():
    result = rd.compare(run(ok=200), run(bad=5, ok=195), success="ok")
    assert result.verdict == "no significant change" and result.overall["ci_hi"].item() < 0
    assert result.sentence.startswith("ok moved −2.5 points")


def test_a_comparison_is_no_assertion_and_a_failed_check_reads_in_one_line():
    sides = run(ok=60), run(bad=30, ok=30)
    with pytest.raises(rd.InputError, match="call check"):
        assert rd.compare(*sides, success="ok")
    with pytest.raises(AssertionError, match=r"assert FAILED  ok fell 50\.0 points"):
        assert rd.check(*sides, success="ok")


def test_one_trial_a_task_is_the_same_as_an_axis_and_as_a_key():
    before, after = run(ok=40, bad=20), table(*["bad"] * 2, *["ok"] * 41, *["bad"] * 17)
    by_axis, by_key = (
        rd.check(before, after, success="ok", **how) for how in ({"axes": "task"}, {"pair_by": "task"})
    )
    assert by_axis.verdict == by_key.verdict
    ends = [result.overall["delta", "ci_lo", "ci_hi"].row(0) for result in (by_axis, by_key)]
    assert ends[0] == pytest.approx(ends[1])


def test_conditions_that_one_run_lacks_are_named_and_leave_the_answer_open():
    result = rd.compare(run(ok=300), run(ok=200), axes="task", success="ok")
    assert result.verdict == "too small to tell" and "lacks 100 conditions" in result.sentence
    assert (
        "100 conditions with outcomes only in before (task t200, task t201, task t202, …)"
        in lines(result)["left out"]
    )


@pytest.mark.parametrize("stored", [False, True])
def test_floats_that_differ_by_rounding_are_one_condition(tmp_path, stored):
    typed = [0.1, 0.2, 0.3, 0.7]
    sides = [
        pl.DataFrame({"mu": np.repeat(values, 30), "outcome": ["ok"] * 120})
        for values in (typed, np.array(typed, np.float32).astype(float))
    ]
    if stored:
        store = rd.Store(tmp_path)
        result = store.compare(
            *(store.add(side, name, axes="mu", success="ok") for name, side in zip("ab", sides, strict=True))
        )
    else:
        result = rd.compare(*sides, axes="mu", success="ok")
    assert result.cells["mu"].sort().to_list() == typed


def test_one_seed_for_every_condition_claims_no_error_rate():
    before, after = (table(*["ok"] * n, *["bad"] * (80 - n), seed=42) for n in (70, 40))
    how_sure = lines(rd.compare(before, after, success="ok"))["how sure"]
    assert "seed 42 alone" in how_sure and "5%" not in how_sure


def test_a_column_that_clearly_moved_gets_one_unjudged_line():
    rng = np.random.default_rng(0)
    before, after = (
        run(ok=80).with_columns(cost=rng.normal(mean, 0.1, 80), same=rng.random(80)) for mean in (1, 2)
    )
    result = rd.check(before, after, success="ok")
    assert result.passed and "same" not in lines(result)["unjudged"]
    assert "--measure cost:lower" in lines(result)["unjudged"]


def test_counts_are_compared_without_being_expanded():
    before, after = ({"task": list("abc"), "n": [10**8] * 3, "k": [k] * 3} for k in (6 * 10**7, 5 * 10**7))
    result = rd.compare(before, after, axes="task", count="n", passed="k")
    assert (result.verdict, result.overall["n_a", "delta"].row(0)) == (
        "worse",
        (3 * 10**8, pytest.approx(-0.1)),
    )


def test_a_tables_secret_is_neither_stored_nor_shown(tmp_path):
    store = rd.Store(tmp_path)
    for name, n in ("a", 40), ("b", 10):
        store.add(
            run(ok=n, bad=50 - n).with_columns(api_key=pl.lit("sk-live-1")),
            name,
            axes=["task", "api_key"],
            success="ok",
        )
    result = store.compare()
    assert result.verdict == "worse"
    shown = [str(result), result.to_json(), result.flips.write_csv(), store.episodes().collect().write_json()]
    assert not any("sk-live" in text for text in shown)


def test_a_gain_is_no_go_ahead_while_a_large_loss_is_open():
    def run(cost):
        return {"task": range(12), "outcome": [True, False] * 6, "cost": cost + np.arange(12) / 100}

    before, after = run(2), run(1) | {"outcome": [False, True] * 6}
    result = rd.compare(before, after, axes="task", success=True, measures="cost:lower")
    assert result.verdict == "safer"
    assert dict(result.details)["next"].startswith("run more episodes, as a loss of up to 49")
