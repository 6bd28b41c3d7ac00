import json
import shlex

import polars as pl
import pytest

import rundelta as rd

BROKE = [39, 79, 119, 159, 199]


def tasks(failing):
    rows = [(f"t{n:03d}", "fail" if n in failing else "pass", n / 10 + len(failing)) for n in range(200)]
    return pl.DataFrame(rows, ["task", "outcome", "cost"], orient="row")


def seeded(failing):
    rows = [(task, seed, (task, seed) not in failing) for task in ("it's", "b") for seed in range(40)]
    return pl.DataFrame(rows, ["task", "seed", "outcome"], orient="row")


LOST = {("it's", seed) for seed in range(20)}


@pytest.mark.parametrize("how", [{}, {"pair_by": "task"}])
def test_the_cases_that_flipped_are_counted_and_named(how):
    result = rd.compare(tasks([7]), tasks(BROKE), success="pass", **how)
    line = "5 broke (t039, t079, t119, t159, t199) and 1 was fixed (t007)"
    assert dict(result.details)["cases"] == line and line in result.to_markdown()
    assert "too few episodes" not in str(result)
    assert result.flips.columns == ["task", "change", "outcome_a", "outcome_b", "cost_a", "cost_b"]
    due = [(f"t{n:03d}", "broke", "pass", "fail", n / 10 + 1, n / 10 + 5) for n in BROKE]
    assert sorted(result.flips.rows()) == [("t007", "fixed", "fail", "pass", 1.7, 5.7), *due]


def test_a_failure_flips_the_other_way_and_an_error_only_when_it_fails():
    after = tasks([1]).with_columns(pl.when(pl.col("task") != "t002").then("outcome"))
    for errors, broke in ("drop", ["t001"]), ("fail", ["t001", "t002"]):
        result = rd.compare(tasks([]), after, success="pass", errors=errors)
        assert result.flips.filter(change="broke")["task"].to_list() == broke
    assert rd.compare(tasks([]), tasks([1]), failures="fail").flips["task", "change"].rows() == [
        ("t001", "broke")
    ]


def test_episodes_stand_beside_their_partners():
    result = rd.compare(seeded(set()), seeded(LOST).reverse(), success=True)
    assert result.episodes().height == 80
    lost = result.episodes(["task = 'it''s'", "outcome = 'false'"])
    assert lost["seed"].to_list() == list(range(20))
    assert result.episodes({"seed": 3})["task", "outcome_a", "outcome_b"].rows() == [
        ("b", "true", "true"),
        ("it's", "true", "false"),
    ]
    with pytest.raises(rd.InputError, match="no column 'tsak'"):
        result.episodes("tsak = 'b'")


def test_unpaired_runs_have_episodes_and_no_flips():
    result = rd.compare(seeded(set()), seeded(LOST).head(70), success=True, pair_by=False)
    assert result.episodes()["outcome_b"].null_count() == 10
    with pytest.raises(rd.InputError, match="only in paired runs"):
        _ = result.flips


@pytest.mark.parametrize("stored", [False, True])
def test_the_next_line_gives_a_command_that_lists_them(cli, stored):
    for name, failing in ("a", set()), ("b", LOST):
        seeded(failing).write_csv(f"{name}.csv")
        cli("import", f"{name}.csv", "--success", "true", "--store", "my runs")
    sides = ["a", "b", "--store", "my runs"] if stored else ["a.csv", "b.csv", "--success", "true"]
    line = next(line for line in cli("check", *sides, code=4).stdout.splitlines() if line.startswith("next"))
    listed = json.loads(cli(*shlex.split(line.partition(": rundelta ")[2]), "--json").stdout)
    assert {(row["task"], row["seed"]) for row in listed} == LOST


def test_a_saved_result_lists_them_while_its_runs_are_there(tmp_path):
    store = rd.Store(tmp_path)
    for name, failing in ("a", []), ("b", BROKE):
        store.add(tasks(failing), name, success="pass")
    fresh = store.compare()
    assert store.load(fresh.save().id).flips.equals(fresh.flips)


def test_stored_runs_are_narrowed_and_regrouped_as_their_files_are(tmp_path):
    store, sides = rd.Store(tmp_path), (seeded(set()), seeded(LOST))
    for name, side in zip("ab", sides, strict=True):
        store.add(side, name, axes=[], pair_by=False, success=True)
    how = {"axes": "task", "pair_by": "seed", "where": "seed >= 10"}
    cells = store.compare(**how).cells
    assert cells.equals(rd.compare(*sides, success=True, **how).cells)
    assert cells.sort("task")["pairs", "n10"].rows() == [(30, 0), (30, 10)]
