"""Logs through `import`, `diff` and `rd.compare`, with no column options."""

import json

import pytest

import rundelta as rd
from tests.readers.harness.logs import inspect_log, sample, scored, swe_report


def changes(comparison):
    return dict(comparison.overall.select("event", "delta").rows())


def test_import_says_what_it_read_and_the_runs_compare(cli, tmp_path):
    scored(tmp_path / "logs/before", *"C" * 12, model="a/old")
    scored(tmp_path / "logs/after", *"I" * 11, None, layout="json", model="a/new")
    said = cli("import", "logs").output
    assert "scorer match" in said
    assert "1 episode with no score" in said
    assert changes(rd.Store("rundelta-runs").compare("before", "after"))["correct"] == -1


def test_the_choice_that_a_refusal_suggests_works(cli, tmp_path):
    a, b = scored(tmp_path / "a", {"x": 1, "y": 0}), scored(tmp_path / "b", {"x": 0, "y": 0})
    suggestion = cli("diff", a, b, code=1).output.partition("as in ")[2].split()
    overall = json.loads(cli("diff", a, b, "--json", *suggestion).stdout)["overall"]
    assert {row["event"]: row["delta"] for row in overall}["correct"] == -1


def test_ids_match_whatever_their_order_and_type(tmp_path):
    a = inspect_log(tmp_path / "a", [sample(1), sample(2, "I")])
    b = inspect_log(tmp_path / "b", [sample("extra"), sample("2", "I"), sample("1")])
    comparison = rd.compare(a, b)
    assert comparison.cells["config_hash"].n_unique() == 2
    assert changes(comparison)["correct"] == 0


def test_metadata_can_be_the_axes(tmp_path):
    a, b = (
        inspect_log(tmp_path / name, [sample(i, value, metadata={"level": i % 2}) for i in range(6)])
        for name, value in (("a", "C"), ("b", "I"))
    )
    cells = rd.compare(a, b, axes=["level"]).cells.filter(event="correct")
    assert sorted(cells["level"]) == [0, 1]


def test_a_task_that_never_ran_changes_nothing(tmp_path):
    a = swe_report(tmp_path / "a.json", [1, 2], [3])
    b = swe_report(tmp_path / "b.json", [1], [3], incomplete_ids=[2])
    assert changes(rd.compare(a, b))["resolved"] == 0


@pytest.mark.parametrize(
    ("before", "after", "choose", "event", "delta"),
    [
        ("lm_eval/before", "lm_eval/after", {"filter": "strict-match", "metric": "acc"}, "correct", -8 / 80),
        ("terminal_bench/droid_opus-4.1", "terminal_bench/droid_opus-4.1", {}, "resolved", 0),
        ("promptfoo/before.json", "promptfoo/before.json", {}, "pass", 0),
        ("tau_bench", "tau_bench", {}, "pass", 0),
        ("swe_bench/baseline_100.json", "swe_bench/graphrag*", {}, "resolved", 0.18),
    ],
)
def test_real_logs_compare(shared, before, after, choose, event, delta):
    a, b = (sorted((shared / "data/native").glob(pattern)) for pattern in (before, after))
    assert changes(rd.compare(a, b, choose=choose))[event] == pytest.approx(delta)


@pytest.mark.parametrize(
    ("files", "prefixes"),
    [
        (("before.json", "after.json"), ("", "")),
        (("old/run.json", "new/run.json"), ("old/run: ", "new/run: ")),
    ],
)
def test_a_note_on_reading_names_its_run_once(tmp_path, files, prefixes):
    paths = [tmp_path / file for file in files]
    for path, resolved in zip(paths, ([1], [1, 2]), strict=True):
        path.parent.mkdir(exist_ok=True)
        swe_report(path, resolved, [3])
    notes = [text for label, text in rd.compare(*paths).details if label == "read"]
    assert notes[0] == f"{prefixes[0]}Read 2 SWE-bench episodes from {paths[0].name}."
    assert notes[-1].startswith(f"{prefixes[1]}{paths[1].name} ran 3 of 10 instances")


def test_logs_with_no_case_in_common_are_refused_unless_matched_by_id(tmp_path):
    a, b = (inspect_log(tmp_path / name, [sample(1, input=name)]) for name in "ab")
    with pytest.raises(rd.InputError, match="in common"):
        rd.compare(a, b)
    assert changes(rd.compare(a, b, choose={"match": "id"}))["correct"] == 0


def test_only_success_is_declared_unless_the_user_names_a_failure(tmp_path):
    path, store = swe_report(tmp_path / "a.json", [1], [2], empty_patch_ids=[3]), rd.Store(tmp_path / "runs")
    plain, named = store.add(path, name="plain"), store.add(path, name="named", failures="empty_patch")
    assert (list(plain.manifest.declared.successes), list(plain.manifest.declared.failures)) == (
        ["resolved"],
        [],
    )
    assert list(named.manifest.declared.failures) == ["empty_patch"]


@pytest.mark.parametrize(
    ("case", "suffix", "p"),
    [
        *((case, "", 0.015625) for case in ("helm", "harbor_job")),
        *((case, ".json", 0.015625) for case in ("deepeval", "evalplus")),
        ("junit", ".xml", 0.015625),
        ("inspect_shuffled", ".json", 2 / 2**10),
        ("lm_eval_lower", "", 2 / 2**30),
        ("promptfoo_cached", ".json", 1),
    ],
)
def test_matched_cases_give_mcnemars_p(shared, case, suffix, p):
    overall = rd.compare(*(shared / "cases" / case / (side + suffix) for side in ("before", "after"))).overall
    assert overall["p"][0] == pytest.approx(p)
    assert overall["delta"][0] < 0


def test_a_stored_log_declares_its_fractional_score_beside_the_users_measures(tmp_path):
    path = inspect_log(
        tmp_path / "a", [sample(1, 0.25, total_time=2), sample(2, None, error={"message": "x"})]
    )
    store = rd.Store(tmp_path / "runs")
    own = store.add(path, measures="latency_s:lower").manifest.own
    assert list(own.measures) == ["score:higher", "latency_s:lower"]
    assert store.sql("select score, latency_s, error from episodes order by sample_id").rows() == [
        (0.25, 2, None),
        (None, None, "x"),
    ]
    assert list(store.add(path, name="low", measures="score:lower").manifest.own.measures) == ["score:lower"]
    with pytest.raises(rd.InputError, match="--pass-mark or --pass-below"):
        store.add(path, name="labelled", success="correct")


@pytest.mark.parametrize(("after", "delta"), [(0.25, -0.5), (0, -0.75)])
def test_fractions_are_compared_by_their_mean_even_if_one_run_has_only_zeros(tmp_path, after, delta):
    a, b = scored(tmp_path / "a", *[0.75] * 12), scored(tmp_path / "b", *[after] * 12)
    assert changes(rd.compare(a, b)) == {"score": pytest.approx(delta)}
    assert changes(rd.compare(b, a)) == {"score": pytest.approx(-delta)}


def test_a_logs_cost_can_be_a_measure(tmp_path):
    a, b = (
        inspect_log(tmp_path / name, [sample(i, model_usage={"m": {"total_cost": cost}}) for i in range(12)])
        for name, cost in (("a", 0.5), ("b", 2))
    )
    assert changes(rd.compare(a, b, measures="cost_usd:lower")) == {
        "correct": 0,
        "cost_usd": pytest.approx(1.5),
    }
