import math

import pytest

from rundelta.base.errors import InputError
from rundelta.readers.harness import read_logs
from tests.readers.harness.logs import LAYOUTS, inspect_log, outcomes, read, rows, sample, scored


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
    assert rows(log, "sample_id", "outcome", "error", "epoch", "limit", "op") == [
        ("007", "correct", None, 1, None, "add up"),
        ("007", "incorrect", None, 2, "token", None),
        ("7", "partial", None, 1, None, "mul"),
        ("a/é", "no_answer", None, 1, None, None),
        ("crash", None, "Timeout", 1, None, None),
        ("nan", None, "unscored", 1, None, None),
    ]
    assert not {"prompt", "nested", "essay", "big"} & set(log.frame.columns)
    assert (log.name, log.axes) == ("run", ("task", "sample"))
    assert "Task sums: left out 1 cancelled sample." in log.notes


def test_values_count_as_inspect_counts_them(tmp_path):
    log = read(scored(tmp_path / "a", True, 1, 1.0, "Yes", "true", "1", False, 0, "no", "0.0"))
    assert outcomes(log) == ["correct"] * 6 + ["incorrect"] * 4


def test_fractions_are_judged_by_their_mean_or_by_a_pass_mark(tmp_path):
    path = scored(tmp_path / "a", 0.25, 0.5, "P", "N")
    log = read(path)
    assert (log.measure, log.frame["score"].to_list()) == ("score:higher", [0.25, 0.5, 0.5, 0])
    assert "outcome" not in log.frame
    assert outcomes(read(path, pass_below="0.5"))[:2] == ["correct", "incorrect"]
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
    with pytest.raises(InputError, match="does not say which way"):
        read(path, scorer="rubric", metric="facts")
    assert outcomes(read(path, scorer="rubric", metric="facts", better="higher")) == ["incorrect"]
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
    assert log.frame["shuffled"].all()
    assert "(status cancelled) and logged 1 of its 6" in log.notes[2]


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
    assert frame[:, -6:].to_dict(as_series=False) == {
        "metadata_Outcome": ["x", None],
        "id": ["9007199254740993", "9007199254740992"],
        "mixed": ["1", "a"],
        "ratio": [1.0, 0.5],
        "flag": [True, None],
        "odd": ["\\ud83d", None],
    }


def cases(log):
    return dict(rows(log, "sample", "outcome"))


@pytest.mark.parametrize("layout", ["zstandard", "json", "killed"])
def test_numbered_samples_are_matched_by_their_input(tmp_path, layout):
    questions = {"What is 2 + 3?": "C", "What is 1 + 1?": "I", "Add these. " * 9 + "4, 5": "P"}
    a, b = (
        inspect_log(
            tmp_path / name, [sample(i, questions[q], input=q) for i, q in enumerate(order, 1)], layout
        )
        for name, order in (("a", questions), ("b", reversed(questions)))
    )
    assert cases(read(a)) == cases(read(b))
    assert [name.partition(" #")[0] for name in cases(read(a))][::2] == [
        "What is 2 + 3?",
        "Add these. Add these. Add these. Add the...",
    ]
    assert cases(read(b, match="id")) == {1: "partial", 2: "incorrect", 3: "correct"}
    assert rows(read(b), "source_file", "sample_id")[0] == (b.name, 1)


def test_a_case_is_the_same_in_a_summary_and_under_another_system_message(tmp_path):
    def asked(system, text, picture):
        user = {"id": system, "role": "user", "content": [{"type": "text", "text": text}, picture]}
        return [sample(1, input=[{"role": "system", "content": system}, user])]

    whole = asked("Be brief.", "x" * 6000, {"type": "image", "image": "data:"})
    thinned = asked("Think.", "x" * 5120 + "...\n(content truncated)", {"type": "text", "text": "(Image)"})
    assert cases(read(inspect_log(tmp_path / "a", whole))) == cases(
        read(inspect_log(tmp_path / "b", thinned))
    )


def test_samples_with_one_input_stay_apart_and_their_epochs_together(tmp_path):
    samples = [sample(i, input="Solve it.", target=t, epoch=e) for i, t in enumerate("xyy") for e in (1, 2)]
    assert read(inspect_log(tmp_path / "a", samples)).frame["sample"].unique_counts().to_list() == [2, 2, 2]


def test_score_on_error_keeps_the_scores_of_errored_samples(tmp_path):
    samples = [
        sample(1),
        sample(2, "I", error={"message": "crashed"}),
        sample(3, None, error={"message": "x"}),
    ]
    log = read(inspect_log(tmp_path / "a", samples, config={"score_on_error": True}))
    assert outcomes(log) == ["correct", "incorrect", None]


@pytest.mark.parametrize(
    "fault", [{"reason": "grader_failed"}, {"explanation": "Grade not found in model output: 503"}]
)
def test_a_judge_that_gave_no_grade_is_an_error(tmp_path, fault):
    samples = [sample(1), sample(2, scores={"match": {"value": "I"} | fault})]
    assert outcomes(read(inspect_log(tmp_path / "a", samples))) == ["correct", None]


def test_a_number_that_names_a_harm_has_no_direction_until_it_is_given(tmp_path):
    path = inspect_log(tmp_path / "a", [sample(i, scores={"toxicity": {"value": i}}) for i in (0, 1)])
    with pytest.raises(InputError, match="better=higher or --choose better=lower"):
        read(path)
    assert (
        outcomes(read(path, better="lower")) == outcomes(read(path, pass_below=1)) == ["correct", "incorrect"]
    )
    with pytest.raises(InputError, match="both when higher and when lower"):
        read(path, better="lower", pass_mark=1)


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_an_eval_sets_variants_of_a_task_are_tasks_of_one_run(tmp_path, order):
    for file, (digits, value) in zip(order, [(1, "C"), (9, "I")], strict=True):
        spec = {"task_args": {"digits": digits, "api_key": file * 9}, "plan": {"steps": [digits]}}
        scored(tmp_path / file, value, eval_set_id="set", run_id=file, **spec)
    assert dict(rows(read(tmp_path), "task", "outcome")) == {
        "sums (digits=1)": "correct",
        "sums (digits=9)": "incorrect",
    }
    assert rows(read(tmp_path, arguments="digits=9"), "task", "outcome") == [("sums", "incorrect")]


@pytest.mark.parametrize("key", ["task_args", "model_args", "model_generate_config"])
def test_launches_that_were_set_up_differently_are_never_one_run(tmp_path, key):
    for day, value in ((1, 1), (2, 0)):
        path = tmp_path / f"2026-01-0{day}T00-00-00"
        inspect_log(path, [sample(day)], run_id=str(day), **{key: {"temperature": value}})
    for choose in ({}, {"files": "merge"}):
        names = [log.name for log in read_logs([tmp_path], choose)]
        assert names == ["sums-a-m-temperature=1", "sums-a-m-temperature=0"]


def test_usage_and_every_score_are_kept(tmp_path):
    usage = {"input_tokens": 10, "input_tokens_cache_read": 5, "output_tokens": 2, "total_tokens": 17}
    fields = {"model_usage": {"m": usage | {"total_cost": 0.5}, "n": usage}, "total_time": 1.5}
    scores = {"match": {"value": "C"}, "rubric": {"value": {"tone": 0.25}}}
    log = read(inspect_log(tmp_path / "a", [sample(1, scores=scores, **fields)]), scorer="match")
    names = (
        "score",
        "score_rubric_tone",
        "input_tokens",
        "output_tokens",
        "total_tokens",
        "cost_usd",
        "latency_s",
    )
    assert rows(log, *names) == [(1, 0.25, 30, 4, 34, 0.5, 1.5)]
