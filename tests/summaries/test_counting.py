"""SQL and bit masks against plain Python over the same rows."""

import json
import os
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import rundelta as rd
from rundelta.api.result import content_of
from rundelta.stats.groups import Groups
from rundelta.summaries import pairs as pairing
from tests.stores import episodes, failing, write_part, write_run

LABELS = ["ok", "ok", "fail", "slow", "odd", None]


def random_run(rng, keys):
    return [
        row
        for task in "abcd"
        for key in keys
        if rng.random() < 0.85
        for row in episodes({"task": task}, [rng.choice(LABELS)], start=key, times=[rng.randint(0, 10)])
    ]


@pytest.mark.parametrize("errors", ["drop", "fail"])
@pytest.mark.parametrize("pair_by", [None, "case"])
@pytest.mark.parametrize("seed", range(4))
def test_every_count_matches_a_loop_over_episodes(tmp_path, seed, pair_by, errors):
    rng = random.Random(seed)
    keys = range(150) if seed % 2 else [rng.getrandbits(62) for _ in range(90)]
    horizon = 7 if seed > 1 else 10
    runs = random_run(rng, keys[5:]), random_run(rng, keys[:-5])
    manifest = {"run_salt": "s", "environment": {"rundelta": {"pair_by": pair_by}}}
    for name, rows in zip("ab", runs, strict=True):
        write_run(
            tmp_path, name, rng.sample(rows, len(rows)), part_rows=97, failures=["fail", "slow"], **manifest
        )

    def ending(row):
        return "errored" if row["outcome"] is None else "cut" if row["t"] > horizon else row["outcome"]

    result = rd.Store(tmp_path).compare("a", "b", horizon=horizon, errors=errors)
    assert result.cells.height == (16 if errors == "fail" else 12)
    for cell in result.cells.iter_rows(named=True):
        a, b = (
            {
                row["replicate_index"]: ending(row)
                in {"any failure": ("fail", "slow")}.get(cell["event"], [cell["event"]])
                for row in rows
                if row["config_hash"] == cell["config_hash"] and (row["outcome"] or errors == "fail")
            }
            for rows in runs
        )
        pairs = Counter((a[key], b[key]) for key in a.keys() & b.keys())
        expected = len(a), sum(a.values()), len(b), sum(b.values()), pairs.total(), pairs[1, 0], pairs[0, 1]
        assert tuple(cell[name] for name in "n_a events_a n_b events_b pairs n10 n01".split()) == expected  # noqa: SIM905
        assert cell["share_a"] == pytest.approx((pairs[1, 0] + pairs[1, 1]) / pairs.total())
    assert content_of(result).study.truncated == sum(ending(row) == "cut" for rows in runs for row in rows)


def test_unpaired_cells_match_scipy(tmp_path):
    rng = random.Random(5)
    for name in "ab":
        write_run(tmp_path, name, random_run(rng, range(60)), failures=["fail", "slow"])
    cells = rd.Store(tmp_path).compare("a", "b").cells
    tables = [[[x, n - x], [y, m - y]] for x, n, y, m in cells["events_a", "n_a", "events_b", "n_b"].rows()]
    expected = [stats.fisher_exact(table) for table in tables]
    np.testing.assert_allclose(cells["stat", "p"].to_numpy(), expected, rtol=1e-10)
    single, union = (pl.col("event") != "any failure"), (pl.col("event") == "any failure")
    np.testing.assert_allclose(
        cells.filter(single)["q"], stats.false_discovery_control(cells.filter(single)["p"])
    )
    among_all = cells.with_columns(due=stats.false_discovery_control(cells["p"])).filter(union)
    np.testing.assert_allclose(among_all["q"], among_all["due"])


def test_coverage_names_each_cause(tmp_path):
    before = {
        "both": ["ok"],
        "only_a": ["ok"],
        "no_outcome_both": [None],
        "no_outcome_a": [None],
        "no_outcome_b": ["ok"],
    }
    after = {
        "both": ["ok"],
        "only_b": [None],
        "no_outcome_both": [None],
        "no_outcome_a": ["ok"],
        "no_outcome_b": [None],
    }
    for name, run in ("a", before), ("b", after):
        write_run(
            tmp_path, name, [row for task, ended in run.items() for row in episodes({"task": task}, ended)]
        )
    coverage = rd.Store(tmp_path).compare("a", "b").coverage
    assert coverage["cause"].fill_null("both").to_list() == coverage["task"].to_list()
    assert coverage.height == 6


def test_a_condition_is_cut_at_its_own_shorter_horizon(tmp_path):
    long = episodes({"task": "long"}, ["ok"] * 4, horizon=100.0)
    write_run(tmp_path, "a", long + episodes({"task": "x"}, ["ok"] * 4, horizon=5.0, times=[5] * 4))
    write_run(tmp_path, "b", long + episodes({"task": "x"}, ["fail"] * 4, horizon=50.0, times=[5, 6, 7, 40]))
    result = rd.Store(tmp_path).compare("a", "b")
    assert result.cells.filter(task="x")["n_b", "events_b"].row(0) == (4, 1)
    assert (content_of(result).study.horizon, content_of(result).study.truncated) == (100, 3)


@pytest.mark.parametrize("salt", ["same", None])
def test_a_repeated_key_is_refused_even_when_the_sums_agree(tmp_path, salt):
    rows = [row for key in (0, 0, 3, 3) for row in episodes({"task": "x"}, ["ok"], start=key)]
    write_run(tmp_path, "a", episodes({"task": "x"}, failing(1, 4)), run_salt="same")
    write_run(tmp_path, "b", rows, run_salt=salt or "own")
    with pytest.raises(rd.StoreError, match="'b' holds replicate 0 of task x more than once"):
        rd.Store(tmp_path).compare("a", "b")


@pytest.mark.parametrize("keyless", [1, 2, 4])
@pytest.mark.parametrize(("salt", "pair_by"), [("own", None), ("same", None), ("same", "case")])
def test_an_episode_without_a_key_is_refused(tmp_path, salt, pair_by, keyless):
    rows, environment = episodes({"task": "x"}, failing(1, 4)), {"rundelta": {"pair_by": pair_by}}
    write_run(tmp_path, "a", rows, run_salt="same", environment=environment)
    rows[:keyless] = [row | {"replicate_index": None} for row in rows[:keyless]]
    write_run(tmp_path, "b", rows, run_salt=salt, environment=environment)
    with pytest.raises(rd.StoreError, match="'b' has an episode of task x without a replicate_index"):
        rd.Store(tmp_path).compare("a", "b")


def test_a_negative_key_takes_no_other_keys_partner(tmp_path):
    manifest = {"run_salt": "s", "environment": {"rundelta": {"pair_by": "case"}}}
    write_run(tmp_path, "a", episodes({"task": "x"}, ["ok"] * 4), **manifest)
    write_run(tmp_path, "b", episodes({"task": "x"}, failing(3, 9), start=-3), **manifest)
    cells = rd.Store(tmp_path).compare("a", "b").cells
    assert cells["n_b", "events_b", "pairs", "n01"].row(0) == (9, 3, 4, 0)


@pytest.mark.parametrize("keys", [(0, 1, 1), (0, 1, 2, 1, 1), (-1, -1), (2**63 - 1, 0, 2**63 - 1)])
def test_the_screen_of_an_unpaired_run_misses_no_repeat(tmp_path, keys):
    write_run(tmp_path, "a", episodes({"task": "x"}, failing(1, 4)))
    write_run(
        tmp_path, "b", [row for key in keys for row in episodes({"task": "x"}, ["ok"], start=key, seed=1)]
    )
    with pytest.raises(rd.StoreError, match=f"holds replicate {keys[-1]} of"):
        rd.Store(tmp_path).compare("a", "b")


@pytest.mark.parametrize("salt", ["same", None])
def test_conditions_and_blocks_that_one_run_lacks_shift_no_others(tmp_path, salt):
    sizes = {"a": {"p": 200, "q": 3, "r": 70, "s": 130}, "b": {"q": 140, "r": 70, "s": 2, "t": 65}}
    for name, run in sizes.items():
        rows = [row for task, n in run.items() for row in episodes({"task": task}, failing(n // 2, n))]
        write_run(tmp_path, name, rows, run_salt=salt or name)
    cells = rd.Store(tmp_path).compare("a", "b").cells.sort("task")
    assert cells["task", "events_a", "events_b"].rows() == [("q", 1, 70), ("r", 35, 35), ("s", 65, 1)]
    if salt:
        assert cells["pairs", "n10", "n01"].rows() == [(3, 0, 2), (70, 0, 0), (2, 1, 0)]


def test_seeds_must_match_on_every_pair_but_not_on_errored_rows(tmp_path):
    rows = episodes({"task": "x"}, failing(2, 5))
    write_run(tmp_path, "a", rows, run_salt="s")
    write_run(tmp_path, "b", rows[:4] + episodes({"task": "x"}, [None], start=4, seed=7), run_salt="s")
    write_run(tmp_path, "c", [*rows[:4], rows[4] | {"seed": 7}], run_salt="s")
    store = rd.Store(tmp_path)
    assert store.compare("a", "b").cells["pairs"].item() == 4
    with pytest.raises(rd.InputError, match=r"cannot be paired.*fisher_bh"):
        store.compare("a", "c")
    assert store.compare("a", "c", method="fisher_bh").cells["pairs"].item() is None


@pytest.mark.parametrize(
    ("after", "settings", "message"),
    [
        ({"t_unit": "s"}, {}, "'steps'.*'s'"),
        ({"declared": {"successes": ["fail"]}}, {}, "both a failure and a success"),
        ({}, {"events": "flai"}, "ended in 'flai'.*'fail', 'ok'"),
        ({}, {"success": "pass"}, "ended in 'pass'"),
        ({}, {"q": 1}, "q must be a number between 0 and 1"),
        ({}, {"margin": 5}, "5 points is 0.05"),
        ({}, {"margin": {"x": 0.1}}, "margin for 'x'"),
        ({}, {"horizon": 0.5}, "no episode ended by the horizon"),
        ({}, {"method": "mcnemar_bh"}, "share no seeds"),
        ({}, {"metod": "x"}, "no option 'metod': use 'method'"),
        ({"rows": episodes({"task": "y"}, ["ok"])}, {}, "no condition in common.*task x.*task y"),
        ({"rows": episodes({"task": "x"}, [None])}, {}, "'b' has no episode with an outcome"),
        ({"rows": []}, {}, "'b' has no episode with an outcome"),
        ({"rows": [], "run_salt": "a"}, {}, "'b' has no episode with an outcome"),
        ({"rows": episodes({"task": "x"}, ["ok"], case_id="two")}, {}, "different cases.*'one', 'two'"),
    ],
)
def test_refusals_name_the_cause(tmp_path, after, settings, message):
    rows = episodes({"task": "x"}, failing(1, 4), case_id="one")
    write_run(tmp_path, "a", rows)
    write_run(tmp_path, "b", **{"rows": rows} | after)
    with pytest.raises(rd.RundeltaError, match=message) as refusal:
        rd.Store(tmp_path).compare("a", "b", **settings)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        (["a"] * 3 + ["c", "b", "b"], ["b", "c"]),
        ([True, True, False], ["true"]),
        ([0, 0, 0], ["1"]),
        (["a", "b"], "equally frequent"),
        (["a"], "every episode ended in 'a'"),
        (list("aabcdefgh"), "8 outcomes"),
    ],
)
def test_default_events(outcomes, expected):
    frame = pl.DataFrame({"outcome": outcomes})
    if isinstance(expected, str):
        with pytest.raises(rd.InputError, match=expected):
            rd.compare(frame, frame)
    else:
        assert rd.compare(frame, frame).cells["event"].to_list() == expected


def test_a_mistyped_column_option_is_named():
    with pytest.raises(rd.InputError, match="no option 'axis': use 'axes'"):
        rd.compare("a.csv", "b.csv", axis="task")


def test_a_result_of_files_does_not_tell_where_they_were(tmp_path):
    for name, solved in ("a", ["x-1"]), ("b", []):
        report = {
            "resolved_ids": solved,
            "unresolved_ids": sorted({"x-1", "x-2"} - set(solved)),
            "total_instances": 2,
        }
        report |= {"submitted_ids": ["x-1", "x-2"], "completed_ids": ["x-1", "x-2"], "schema_version": 2}
        (tmp_path / f"{name}.json").write_text(json.dumps(report | {"empty_patch_ids": [], "error_ids": []}))
    result = rd.compare(tmp_path / "a.json", tmp_path / "b.json")
    for shown in (str(result), result.to_json(), result.to_html()):
        assert "from a.json" in shown and str(tmp_path) not in shown


def test_frames_stored_runs_and_counts_agree(tmp_path):
    rng = np.random.default_rng(1)
    grid = pl.DataFrame({"task": np.repeat(["a", "b", "c"], 80), "seed": np.tile(np.arange(80), 3)})
    before, after = (grid.with_columns(outcome=rng.random(240) < rate) for rate in (0.7, 0.4))
    columns = {"axes": "task", "success": True, "pair_by": "seed"}
    store = rd.Store(tmp_path)
    stored = store.compare(store.add(before, "a", **columns), store.add(after[::-1], "b", **columns))
    assert_frame_equal(rd.compare(before.to_pandas(), after.to_arrow(), **columns).cells, stored.cells)
    counts = stored.cells["task", "event", "n_a", "events_a", "n_b", "events_b", "pairs", "n10", "n01"]
    assert_frame_equal(rd.compare_counts(counts[::-1], success=True).cells, stored.cells)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"events_a": [11, 1]}, "task a are impossible"),
        ({"n_b": [10, 2.5]}, "n_b must hold whole numbers"),
        ({"n_b": [10, None]}, "n_b must hold whole numbers"),
        ({"task": ["a", "a"]}, "several rows for 'fail' in task a"),
        ({"event": ["fail", "slow"]}, "no row for 'fail' in task b"),
        ({"pairs": [0, 0], "n10": [0, 0], "n01": [0, 0]}, "cannot be paired"),
        ({"pairs": [10, 10]}, "lack 'n10', 'n01'"),
        ({"pairs": [10, 10], "n10": [1, 0], "n01": [0, 1]}, "task a are impossible: n10"),
    ],
)
def test_impossible_counts_are_refused(change, message):
    counts = {
        "task": ["a", "b"],
        "event": ["fail"] * 2,
        "n_a": [10] * 2,
        "events_a": [1] * 2,
        "n_b": [10] * 2,
    }
    with pytest.raises(rd.InputError, match=message):
        rd.compare_counts(counts | {"events_b": [2, 2]} | change)


def test_results_are_the_same_bytes_at_any_thread_count_and_part_order(tmp_path):
    rng = random.Random(3)
    runs = {name: random_run(rng, range(300)) for name in "ab"}
    script = """
import sys, duckdb, rundelta as rd
from rundelta.store.engine import cursor
with cursor() as connection:
    connection.execute(f"SET threads = {sys.argv[2]}")
for method in ("fisher_bh", "mcnemar_bh", "logrank_bh"):
    print(rd.Store(sys.argv[1]).compare("a", "b", method=method).to_json())
"""
    printed = []
    for threads in "14":
        for name, rows in runs.items():
            folder = write_run(tmp_path / threads, name, [], run_salt="s", axis_types={"task": "categorical"})
            rng.shuffle(rows)
            for number in range(int(threads)):
                write_part(folder, rows[number :: int(threads)], number)
        limits = dict.fromkeys(("POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS"), threads)
        command = [sys.executable, "-c", script, tmp_path / threads, threads]
        printed.append(
            subprocess.run(command, env=os.environ | limits, capture_output=True, check=True).stdout
        )
    assert printed[0] == printed[1]


@pytest.mark.parametrize("at_once", [1, 100, 2**16])
def test_the_design_effect_matches_a_loop_over_keys(monkeypatch, at_once):
    monkeypatch.setattr(pairing, "_AT_ONCE", at_once)
    rng = random.Random(0)
    cases = [
        (task, f"case {key}", key % 3 / 3) for task in "abcd" for key in range(150) if rng.random() < 0.8
    ]
    before = [{"task": task, "case": case, "outcome": rng.random() < 0.5} for task, case, _ in cases]
    after = [{"task": task, "case": case, "outcome": rng.random() < rate} for task, case, rate in cases]
    method = content_of(rd.compare(before, after, axes="task", pair_by="case")).outcomes
    group = (method.counts.conditions["config"].str.contains('"[ab]"')).to_numpy().astype(np.int64)
    for number, tasks in enumerate(("cd", "ab")):
        both = zip(before, after, strict=True)
        pairs = [(a["case"], b["outcome"] - a["outcome"]) for a, b in both if a["task"] in tasks]
        mean, totals = np.mean([d for _, d in pairs]), Counter()
        for case, d in pairs:
            totals[case] += d - mean
        between = sum(total**2 for total in totals.values()) * len(totals) / (len(totals) - 1)
        expected = between / sum((d - mean) ** 2 for _, d in pairs)
        assert (
            method.design_effect(Groups(np.arange(4), group, 2))[0, number]
            == pytest.approx(expected, rel=1e-12)
            != 1
        )
