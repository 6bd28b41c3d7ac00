"""What the sentence and the lines under it say, where another wording would mislead."""

import numpy as np
import polars as pl
import pytest

import rundelta as rd
from rundelta.api.result import content_of
from tests.report.results import from_counts


def run(**tasks):
    """Each task with its count of every outcome."""
    rows = [(task, name) for task, counts in tasks.items() for name, n in counts.items() for _ in range(n)]
    return pl.DataFrame(rows, ["task", "outcome"], orient="row")


def passing(*passes, n=30):
    return run(**{f"t{place}": {"pass": count, "fail": n - count} for place, count in enumerate(passes)})


def test_a_trade_begins_with_the_loss_and_gives_its_p():
    before, after = run(a={"ok": 500, "slow": 500}), run(a={"ok": 970, "crash": 30})
    result = rd.compare(before, after, failures=["slow", "crash"])
    assert result.sentence.startswith("crash rose 3.0 points") and "; slow fell 50.0" in result.sentence
    assert result.cells.filter(event="crash")["p"].item() == pytest.approx(1.5e-9, rel=0.1)
    assert "(p 1e-9;" in dict(result.details)["how sure"]


def test_of_two_complements_only_the_success_is_told():
    result = rd.compare(passing(28, 28), passing(28, 5), axes="task", success="pass", failures="fail")
    assert "fail" not in repr(result) and "conditions that moved: 1 worse" in repr(result)
    assert result.chart().event == "pass"
    assert set(result.overall["event"]) == {"pass", "fail"}


def test_events_that_are_no_complements_are_all_told():
    before, after = run(a={"pass": 20, "fail": 5, "other": 5}), run(a={"pass": 5, "fail": 20, "other": 5})
    sentence = rd.compare(before, after, success="pass", failures="fail").sentence
    assert "pass fell 50.0" in sentence and "fail rose 50.0" in sentence


def test_an_even_change_is_not_put_down_to_one_slice():
    axes = {"task": list("abcd"), "load": [1, 2, 3]}
    even = from_counts(axes, dict.fromkeys(range(12), 0.25), n=600)
    assert even.slices["counted"].any() and even.sentence.endswith("across the 12 conditions")
    uneven = from_counts(axes, dict.fromkeys(range(12), 0.25) | dict.fromkeys(range(3), 0.35), n=600)
    assert uneven.sentence.endswith("most clearly where task is a")


def test_a_move_against_the_total_follows_the_totals_own_source():
    sentence = from_counts({"task": list("abcd")}, {0: 0.9, 3: 0.01}).sentence
    assert sentence.endswith("most clearly in task a, but fell in task d")


def test_flagged_conditions_are_where_a_broad_loss_is_read_first():
    result = rd.compare(
        passing(*[5] * 20, n=5), passing(*[0] * 8, *[5] * 12, n=5), axes="task", success="pass"
    )
    assert dict(result.details)["next"].startswith(
        "read the episodes of the 8 flagged conditions first: result.episodes("
    )


def test_an_interval_that_leaves_out_zero_without_counting_is_explained():
    result = rd.compare(passing(27, 26, 26, 26), passing(29, 23, 17, 23), axes="task", success="pass")
    assert result.verdict == "too small to tell" and result.overall["ci_hi"].item() < 0
    assert "could still be chance (p 0.04" in dict(result.details)["how sure"]


@pytest.mark.parametrize("answer", [rd.compare, rd.check])
def test_the_way_out_is_given_once(answer):
    result = answer(passing(20, 20), passing(19, 18), axes="task", success="pass")
    assert repr(result).count("episodes a condition") == 1


def test_an_outcome_that_was_passed_over_is_named():
    before, after = run(a={"died": 30, "left": 5, "moved": 5}), run(a={"died": 35, "left": 3, "moved": 2})
    assert "the most frequent outcome, died" in dict(rd.compare(before, after).details)["left out"]


def test_every_small_comparison_can_be_told_and_drawn():
    rng = np.random.default_rng(0)
    for trial in range(40):
        names = ["pass", "fail", "crash"][: rng.integers(2, 4)]
        size, tasks = rng.choice([1, 8, 60]), rng.integers(1, 4)
        counts = rng.multinomial(size, rng.dirichlet(np.ones(len(names)), (2, tasks)))
        sides = (
            run(**{f"t{n}": dict(zip(names, row, strict=True)) for n, row in enumerate(side)})
            for side in counts
        )
        events = ["pass:success", "fail:failure", "crash:failure"]
        seen = [event for event, total in zip(events, counts.sum(axis=(0, 1)), strict=False) if total]
        result = (rd.check if trial % 2 else rd.compare)(*sides, axes="task", events=seen)
        assert str(result).startswith(
            f"{result.verdict.replace('safer', 'better').upper()}  {result.sentence}\nhow sure"
        )
        assert ("worse" in result.to_markdown()) >= (content_of(result).word in ("worse", "trade"))
