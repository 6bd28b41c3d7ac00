import math

import pytest

from rundelta.base.errors import InputError
from rundelta.readers.harness import read_logs
from tests.readers.harness.logs import LAYOUTS, inspect_log, outcomes, read, sample, scored


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_episodes(tmp_path, layout):
    samples = [
        sample("007", "C", metadata={"op": "add  up", "prompt": "2 + 3?", "nested": {"a": 1}}),
        sample("007", "I", epoch=2, limit={"type": "token"}, metadata={"essay": "word " * 40}),
        sample("7", "P", metadata={"op": "mul", "big": "Key removed from summary (> 1k)"}),
        sample("a/é", "N"),
        sample("crash", "I", error={"message": "Timeout\nmore"}),
        sample("nan", math.nan),
        sample("stopped", None, error={"message": "CancelledError('Cancelled via cancel scope')"}),
    ]
    log = read(inspect_log(tmp_path / "run", samples, layout))
    assert log.frame.drop("task", "total_time").rows() == [
        ("007", "correct", None, 1, None, "add up"),
        ("007", "incorrect", None, 2, "token", None),
        ("7", "partial", None, 1, None, "mul"),
        ("a/é", "no_answer", None, 1, None, None),
        ("crash", None, "Timeout", 1, None, None),
        ("nan", None, "unscored", 1, None, None),
    ]
    assert (log.name, log.axes) == ("run", ("task", "sample"))
    assert "Task sums: left out 1 cancelled sample." in log.notes


def test_values_count_as_inspect_counts_them(tmp_path):
    log = read(scored(tmp_path / "a", True, 1, 1.0, "Yes", "true", "1", False, 0, "no", "0.0"))
    assert outcomes(log) == ["correct"] * 6 + ["incorrect"] * 4


def test_declared_kinds_do_not_depend_on_what_occurred(tmp_path):
    a, b = read(scored(tmp_path / "a", "C")), read(scored(tmp_path / "b", 0.2, 0.9), pass_mark="0.5")
    assert (a.success, a.failures) == (b.success, b.failures)


def test_partial_scores_need_a_pass_mark(tmp_path):
    path = scored(tmp_path / "a", 0.25, 0.5, "P", "N")
    with pytest.raises(InputError, match=r"such as 0\.25.*--choose pass_mark="):
        read(path)
    assert outcomes(read(path, pass_mark="0.5")) == ["incorrect", "correct", "correct", "no_answer"]
    assert outcomes(read(path, pass_mark="1"))[2] == "partial"
    with pytest.raises(InputError, match="must be a number"):
        read(path, pass_mark="nan")


def test_scorer_then_metric_are_asked_for(tmp_path):
    scores = {"match": {"value": "C"}, "rubric": {"value": {"tone": 1, "facts": 0}}}
    path = inspect_log(tmp_path / "a", [sample(1, scores=scores)])
    with pytest.raises(InputError, match=r"'match', 'rubric'.*--choose scorer=match$"):
        read(path, metric="facts")
    with pytest.raises(InputError, match=r"'tone', 'facts'.*--choose metric=tone$"):
        read(path, scorer="rubric")
    with pytest.raises(InputError, match="no scorer 'rubrik'; the options are 'match', 'rubric'"):
        read(path, scorer="rubrik")
    assert outcomes(read(path, scorer="rubric", metric="facts")) == ["incorrect"]
    assert outcomes(read(path, scorer="match")) == ["correct"]


def test_a_list_score_is_chosen_by_position(tmp_path):
    assert outcomes(read(scored(tmp_path / "a", [0, 1], [1, 0]), metric="1")) == ["correct", "incorrect"]


def test_a_scorers_own_labels_are_not_guessed(tmp_path):
    path = scored(tmp_path / "a", "safe", "unsafe", "refused")
    with pytest.raises(InputError, match="--choose passing=safe"):
        read(path)
    with pytest.raises(InputError, match="no passing 'Safe'"):
        read(path, passing="Safe")
    assert outcomes(read(path, passing="safe,refused")) == ["correct", "incorrect", "correct"]
    assert outcomes(read(scored(tmp_path / "b", "unsafe"), passing="safe")) == ["incorrect"]


def test_the_earliest_logs_have_one_score(tmp_path):
    path = inspect_log(tmp_path / "a", [{"id": 1, "epoch": 1, "score": {"value": "I"}}], "json")
    assert outcomes(read(path)) == ["incorrect"]


@pytest.mark.parametrize("values", [(), (None, None)])
def test_an_unscored_log_is_refused_alone_and_skipped_in_a_folder(tmp_path, values):
    with pytest.raises(InputError, match="inspect score"):
        read(scored(tmp_path / "a", *values))
    scored(tmp_path / "b", "C")
    assert "a.eval: it has no scored samples" in read(tmp_path).notes[-1]


def test_a_log_of_nothing_but_errors_is_a_run(tmp_path):
    assert outcomes(read(inspect_log(tmp_path / "a", [sample(1, None, error={"message": ""})]))) == [None]


def test_samples_that_never_ran_are_absent_and_reported(tmp_path):
    plan = {"dataset": {"sample_ids": [1, 2, 3], "shuffled": True}, "config": {"epochs": 2}}
    log = read(scored(tmp_path / "a", "C", status="cancelled", **plan))
    assert outcomes(log) == ["correct"]
    assert "(status cancelled) and logged 1 of its 6" in log.notes[2]
    assert "after shuffling" in log.notes[3]


def test_invalidated_and_superseded_samples_are_left_out(tmp_path):
    samples = [sample(1, "I"), sample(2, "I", invalidation={"author": "a"}), sample(1, "C")]
    assert outcomes(read(inspect_log(tmp_path / "a", samples))) == ["correct"]


def test_a_retry_replaces_its_first_attempt(tmp_path):
    scored(tmp_path / "b", "I", task_id="same", status="error")
    scored(tmp_path / "a", "I", "C", task_id="same", created="2026-01-02T00:00:00")
    assert outcomes(read(tmp_path)) == ["incorrect", "correct"]


def test_a_folder_gives_a_run_for_each_launch_and_model(tmp_path):
    for launch, model in [("1", "a/m"), ("1", "a/n"), ("2", "a/m")]:
        for task in ("sums", "words"):
            name = f"2026-01-0{launch}T00-00-00_{task}_{model[-1]}"
            scored(tmp_path / name, "C", task=task, model=model, run_id=launch)
    logs = read_logs([tmp_path], {})
    assert {log.name: log.frame.height for log in logs} == {"a-m-1": 2, "a-m-2": 2, "a-n": 2}
    assert read(tmp_path, model="a/n", task="words").frame["task"].to_list() == ["words"]


def test_metadata_keeps_its_values_and_never_takes_our_columns(tmp_path):
    first = {"Outcome": "x", "id": 2**53 + 1, "mixed": 1, "ratio": 1, "flag": True, "odd": "\ud83d"}
    second = {"id": 2**53, "mixed": "a", "ratio": 0.5}
    frame = read(inspect_log(tmp_path / "a", [sample(1, metadata=first), sample(2, metadata=second)])).frame
    assert frame[:, 7:].to_dict(as_series=False) == {
        "metadata_Outcome": ["x", None],
        "id": ["9007199254740993", "9007199254740992"],
        "mixed": ["1", "a"],
        "ratio": [1.0, 0.5],
        "flag": [True, None],
        "odd": ["\\ud83d", None],
    }
