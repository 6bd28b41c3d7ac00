import json

import numpy as np
import polars as pl
import pytest

import rundelta as rd

OPTIONS = {"axes": "task", "success": "pass"}
STEADY = dict.fromkeys((f"t{task}" for task in range(20)), (30, 30))


def run(passes):
    """From each task's passes and trials."""
    rows = [(task, "pass" if at < k else "fail") for task, (k, n) in passes.items() for at in range(n)]
    return pl.DataFrame(rows, ["task", "outcome"], orient="row")


@pytest.fixture
def runs():
    """Among tasks that vary, `flagged` fell by enough to be flagged and not to count, and `weak` by less."""
    noisy = dict.fromkeys((f"n{task}" for task in range(10)), (100, 200))
    before = noisy | {"flagged": (120, 200), "weak": (110, 200), "up": (90, 200)}
    return run(before), run(noisy | {"flagged": (90, 200), "weak": (95, 200), "up": (110, 200)})


def rerun(first, **after):
    before = {task: (n * 6 // 10, n) for task, (_, n) in after.items()}
    return first.settle(rd.compare(run(before), run(after), **OPTIONS))


def test_leads_get_the_whole_budget_strongest_first():
    before = dict.fromkeys([*STEADY, "a", "b", "c"], (3, 3)) | {"up": (0, 3)}
    after = before | {"a": (1, 3), "b": (0, 3), "c": (2, 3), "up": (3, 3)}
    result = rd.compare(run(before), run(after), **OPTIONS)
    assert result.reruns(100).rows() == [("b", 34), ("a", 33), ("c", 33)]
    assert result.reruns(9).rows() == [("b", 9)]
    with pytest.raises(rd.InputError, match="give at least 5"):
        result.reruns(4)
    assert rd.check(run(before), run(after), fail_on="higher", **OPTIONS).reruns(50).rows() == [("up", 50)]
    none = rd.compare(run(before), run(before), **OPTIONS).reruns(50)
    assert (none.columns, none.height) == (["task", "replicates"], 0)


def test_what_already_counts_is_not_rerun():
    result = rd.check(run(STEADY), run(STEADY | {"t0": (0, 30), "t1": (28, 30)}), **OPTIONS)
    assert result.reruns(100)["task"].to_list() == ["t1"]


def test_reruns_confirm_or_clear_a_flag(runs):
    first = rd.check(*runs, **OPTIONS)
    assert first.verdict == "inconclusive"
    assert first.reruns(800)["task"][0] == "flagged"

    def outcome(**after):
        settled = rerun(first, **after)
        return settled.exit_code, dict(settled.leads["task", "status"].rows())

    assert outcome(flagged=(180, 400), weak=(240, 400)) == (4, {"flagged": "confirmed", "weak": "cleared"})
    assert outcome(flagged=(238, 400), weak=(240, 400)) == (0, {"flagged": "cleared", "weak": "cleared"})
    assert outcome(flagged=(5, 10)) == (5, {"flagged": "open"})
    assert outcome(weak=(240, 400)) == (5, {"flagged": "open", "weak": "cleared"})
    assert "flagged (not rerun)" in repr(rerun(first, weak=(240, 400)))


def test_cleared_leads_do_not_lift_other_doubts(runs):
    settled = rerun(rd.check(*runs, margin=0.01, **OPTIONS), flagged=(240, 400))
    assert (settled.verdict, settled.leads["status"].to_list()) == ("inconclusive", ["cleared"])
    assert "is not ruled out" in settled.sentence
    assert not settled


def test_what_cannot_settle_a_lead_is_refused(runs):
    first = rd.check(*runs, **OPTIONS)
    with pytest.raises(rd.InputError, match="run fresh ones"):
        first.settle(first)
    with pytest.raises(rd.InputError, match="conditions that the check lacks"):
        rerun(first, other=(5, 10))
    with pytest.raises(rd.InputError, match="only a check"):
        rerun(rd.compare(*runs, **OPTIONS), flagged=(5, 10))
    seeded = [one.with_columns(seed=pl.int_range(pl.len())) for one in runs]
    again = rd.compare(*(one.filter(task="flagged") for one in seeded), pair_by="seed", **OPTIONS)
    with pytest.raises(rd.InputError, match="new seeds"):
        rd.check(*seeded, pair_by="seed", **OPTIONS).settle(again)
    with pytest.raises(rd.InputError, match="name the axes"):
        rd.compare(*runs, axes=[], success="pass").reruns(100)


def old(size, seed):
    return bool(np.random.default_rng([seed, 0]).random() < [0.95, 0.6][size % 2])


def new(size, seed):
    return size != 4 and bool(np.random.default_rng([seed, 1]).random() < [0.95, 0.6][size % 2])


def test_a_sweep_takes_the_grid_and_the_command_settles_it(cli, tmp_path):
    store, grid = rd.Store(), {"size": range(12)}
    store.sweep(old, grid, replicates=3, success=True, name="a", salt="first")
    store.sweep(new, pair_with="a", name="b")
    (tmp_path / "leads.csv").write_text(cli("plan", "a", "b", "--rerun", 60).stdout)
    assert pl.read_csv("leads.csv").equals(store.compare("a", "b").reruns(60))
    store.sweep(old, "leads.csv", success=True, name="a2", salt="second")
    store.sweep(new, pair_with="a2", name="b2")
    printed = cli("check", "a", "b", "--reruns", "a2", "b2", code=4).output
    assert printed.startswith("FAILED  of ")
    assert "\nconfirmed size 4 (" in printed
    document = json.loads(cli("check", "a", "b", "--reruns", "a2", "b2", "--json", code=4).output)
    assert [lead["size"] for lead in document["leads"] if lead["status"] == "confirmed"] == [4]
    for name, function in ("a3", old), ("b3", new):
        store.sweep(function, "leads.csv", success=True, name=name, salt="first")
    assert "new seeds" in cli("check", "a", "b", "--reruns", "a3", "b3", code=1).output


def test_files_of_one_lead_are_read_with_the_checks_axes(cli, runs):
    for name, frame in zip(
        "abcd", (*runs, run({"flagged": (240, 400)}), run({"flagged": (239, 400)})), strict=True
    ):
        frame.write_csv(f"{name}.csv")
    printed = cli("check", "a.csv", "b.csv", "--success", "pass", "--reruns", "c.csv", "d.csv").output
    assert printed.startswith("PASSED  of 1 lead, the reruns confirm none and clear 1")
