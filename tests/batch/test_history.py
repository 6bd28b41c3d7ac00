import json
from xml.etree import ElementTree

import polars as pl
import pytest
from scipy.stats import binomtest

import rundelta as rd
from tests.batch.stores import add_stranger, episodes, folder_of, store_of

BROKEN = {"search": 4, "refund": 30}
CRASHES = [4, 5, BROKEN, BROKEN, 4]
SAME = "no significant change"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("history"), CRASHES)


def test_marks_the_run_that_broke_it_and_the_one_that_mended_it(store):
    frame = store.history()
    assert frame["run_name"].to_list() == ["v0", "v1", "v2", "v3", "v4"]
    assert frame["verdict"].to_list() == ["baseline", SAME, "worse", "worse", SAME]
    assert frame["turned"].to_list() == [False, False, True, False, True]
    assert frame["events"].to_list() == [16, 20, 68, 68, 16]
    assert frame["created_at"].equals(store.runs()["created_at"])


def test_rates_have_wilson_intervals(store):
    for row in store.history().iter_rows(named=True):
        due = binomtest(row["events"], 160).proportion_ci(method="wilson")
        assert (row["n"], row["rate"]) == (160, row["events"] / 160)
        assert (row["rate_lo"], row["rate_hi"]) == pytest.approx(due)


@pytest.mark.parametrize("settings", [{}, {"scope": "conditions"}, {"margin": 0.01}, {"q": 1e-12}])
def test_each_row_is_what_a_comparison_says(store, settings):
    for row in store.history("v1", **settings).filter(pl.col("run_name") != "v1").iter_rows(named=True):
        direct = store.compare("v1", row["run_id"], **settings)
        assert row["verdict"] == direct.verdict
        assert (row["delta"], row["ci_lo"], row["ci_hi"]) == direct.overall["delta", "ci_lo", "ci_hi"].row(0)


def test_each_event_has_a_verdict_of_its_own(tmp_path):
    store = rd.Store(tmp_path)
    for counts in (300, 100, 100), (100, 300, 100):
        outcomes = [name for name, count in zip("abc", counts, strict=True) for _ in range(count)]
        store.add(pl.DataFrame({"task": "t", "outcome": [*outcomes, "ok"]}), axes=["task"], failures=[*"abc"])
    assert store.compare().verdict == "trade"
    assert store.history()["event", "verdict"].rows()[3:] == [("a", "safer"), ("b", "worse"), ("c", SAME)]


def test_doubt_is_not_a_turn(store):
    frame = store.history(runs=["v4", "v1"], baseline="v0", margin=0.075)
    assert frame["verdict"].to_list() == ["baseline", "too small to tell", SAME]
    assert not frame["turned"].any()


@pytest.mark.parametrize(
    ("where", "n", "events"),
    [
        ({"task": "refund"}, 80, 60),
        ({"task": "search"}, 80, 8),
        ({"task": "refund", "load": "1"}, 40, 30),
        ({"load": [1, 2.5]}, 160, 68),
    ],
)
def test_a_slice(store, where, n, events):
    row = store.history(runs=["v0", "v2"], where=where).row(1, named=True)
    assert (row["n"], row["events"], row["turned"]) == (n, events, events > 8)


def test_a_paired_slice_is_the_comparison_of_those_episodes(tmp_path):
    row = (
        store_of(tmp_path, [4, BROKEN], pair_by="trial").history(where={"task": "refund"}).row(1, named=True)
    )
    sides = (episodes(count).filter(task="refund") for count in (4, BROKEN))
    direct = rd.compare(*sides, axes=["task", "load"], pair_by="trial", failures=["crash"])
    assert (row["delta"], row["ci_lo"], row["ci_hi"]) == direct.overall["delta", "ci_lo", "ci_hi"].row(0)


def test_a_value_is_text_whatever_it_holds(tmp_path):
    odd = "x') OR ('1'='1"
    store = store_of(tmp_path, [{odd: 1, "other": 9}, {odd: 2, "other": 9}, {"other": 9}])
    frame = store.history(where={"task": odd})
    assert frame["events"].to_list() == [2, 4, None]
    assert "no episode in this slice" in frame["problem"][2]


@pytest.mark.parametrize("settings", [{}, {"events": ["crash:failure"]}])
def test_runs_from_before_the_first_crash_have_a_rate_of_zero(tmp_path, settings):
    frame = store_of(tmp_path, [0, 0, 12], failures=[]).history(**settings)
    assert frame["rate", "turned"].rows() == [(0, False), (0, False), (0.3, True)]


def test_runs_that_cannot_be_compared_keep_their_rows(tmp_path):
    store = store_of(tmp_path, [4, 30, 30, 30])
    add_stranger(store)
    store.add(episodes(30), "last", axes=["task", "load"], failures=["crash"])
    next((folder_of(store, "v2") / "episodes").iterdir()).write_text("not Parquet")
    (folder_of(store, "v3") / "manifest.json").write_text("{")
    frame = store.history()
    assert frame["verdict"].to_list() == ["baseline", "worse", "refused", "refused", "worse", "refused"]
    assert frame["turned"].to_list() == [False, True, False, False, False, False]
    causes = "damaged", "no condition in common", "manifest.json"
    assert all(cause in why for cause, why in zip(causes, frame["problem"].drop_nulls(), strict=True))


def test_the_baseline_has_a_rate_without_any_comparison(tmp_path):
    store = store_of(tmp_path, [4])
    assert store.history()["rate", "verdict"].rows() == [(0.1, "baseline")]
    add_stranger(store)
    assert store.history()["rate", "verdict"].rows() == [(0.1, "baseline"), (None, "refused")]


def test_writes_nothing(store):
    files = sorted(store.root.rglob("*"))
    store.history()
    assert sorted(store.root.rglob("*")) == files


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": {"tsak": "refund"}}, "its axes are"),
        ({"where": {"task": "refnud"}}, "its values are 'refund', 'search'"),
        ({"where": {"load": "heavy"}}, "are numbers"),
        ({"where": {"task": []}}, "no value"),
        ({"where": "task = 1"}, "must map axes"),
        ({"baseline": "v9"}, "no run 'v9'"),
        ({"runs": []}, "no run to follow"),
        ({"fail_on": "worse"}, "no gate"),
    ],
)
def test_refusals(store, options, cause):
    with pytest.raises(rd.RundeltaError, match=cause):
        store.history(**options)


def test_command(store, cli):
    lines = cli("history", "--store", store.root, "--where", "task=refund").stdout.splitlines()
    assert "75.0% (64.5 to 83.2)" in lines[3]
    assert [line.split()[1] for line in lines if line.endswith("turned")] == ["v2", "v4"]
    both = "--where", "task=refund", "--where", "task=search"
    rows = json.loads(cli("history", "--store", store.root, *both, "--run", "v2", "--json").stdout)
    assert [(row["run_name"], row["n"]) for row in rows] == [("v2", 160)]
    cli("history", "--store", store.root, "--where", "refund", code=2)


def test_command_draws_a_chart(store, cli):
    cli("history", "--store", store.root, "--chart", "history.svg")
    assert "v2" in "".join(ElementTree.parse("history.svg").getroot().itertext())


def test_command_refuses_a_history_without_any_rate(store, cli):
    result = cli("history", "--store", store.root, "--event", "crsah", code=1)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert "ended in 'crsah'" in result.stderr


def test_command_names_the_value_that_is_no_number(store, cli):
    values = "--where", "load=1", "--where", "load=heavy"
    assert "so 'heavy' cannot" in cli("history", "--store", store.root, *values, code=1).stderr


def test_command_does_not_round_a_rare_event_to_nothing(cli):
    for count in 1, 20:
        outcomes = ["crash"] * count + ["ok"] * (50_000 - count)
        rd.Store().add(pl.DataFrame({"outcome": outcomes}), failures=["crash"])
    _, before, after = cli("history").stdout.splitlines()
    assert "0.002% (" in before
    assert "0.04% (0.03 to 0.06)" in after
    assert "+0.04 (+0.02 to +0.06)  worse" in after


def test_command_says_which_run_is_partial(tmp_path, cli):
    store = store_of(tmp_path / "runs", [4, 5, 30])
    manifest = folder_of(store, "v2") / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"status": "partial"}))
    assert cli("history", "--store", store.root).stderr.startswith("warning: v2 is partial")
    assert not cli("history", "--store", store.root, "--run", "v0", "--run", "v1").stderr
