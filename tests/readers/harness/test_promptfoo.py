import pytest

from rundelta.base.errors import InputError
from rundelta.readers.harness import read_logs
from tests.readers.harness.logs import outcomes, read, tally, write


def row(index, reason=0, column=0, provider="m", prompt="plain", **test):
    return {
        "testIdx": index,
        "promptIdx": column,
        "provider": {"id": "openai:chat", "label": provider},
        "prompt": {"raw": "2 + 3?", "label": prompt},
        "success": reason == 0,
        "failureReason": reason,
        "error": [None, "Expected 5", "HTTP 500"][reason],
        "namedScores": {},
        "testCase": test,
    }


def output(path, rows):
    summary = {"version": 3, "results": rows, "stats": {}}
    return write(path, rows if path.suffix == ".jsonl" else {"evalId": "e", "results": summary})


@pytest.mark.parametrize("name", ["out.json", "out.jsonl"])
def test_repeats_share_a_test_and_only_errors_are_errors(tmp_path, name):
    rows = [
        row(i, i, description="sum", vars={"a": 2, "__repeatIndex": i}, metadata={"topic": "t"})
        for i in range(3)
    ]
    assert read(output(tmp_path / name, rows)).frame.select(
        "test", "outcome", "error", "a", "topic"
    ).rows() == [
        ("sum", "pass", None, 2, "t"),
        ("sum", "fail", None, 2, "t"),
        ("sum", None, "HTTP 500", 2, "t"),
    ]


def test_tests_are_told_apart_wherever_they_stand(tmp_path):
    tests = [
        {"description": "twin", "vars": {"a": 1}},
        {"description": "twin", "vars": {"a": 2}},
        {"vars": {"b": 1, "a": 1}},
        {"vars": {"question": "What is 2 + 3?"}},
        {"assert": [{"type": "is-json"}]},
        {"assert": [{"type": "is-sql"}]},
    ]
    a, b = (
        read(output(tmp_path / "a.json", [row(i, **test) for i, test in enumerate(order)]))
        .frame["test"]
        .to_list()
        for order in (tests, tests[::-1])
    )
    assert a == b[::-1]
    assert a[:3] == ["twin | a=1", "twin | a=2", "a=1, b=1"]
    assert len(set(a)) == 6
    assert "What" not in "".join(a)


def test_each_provider_and_prompt_is_a_run(tmp_path):
    columns = [("m", "plain"), ("m", "Add {{a}}"), ("n", "plain"), ("n", "plain")]
    path = output(tmp_path / "grid.json", [row(0, i % 2, i, *column) for i, column in enumerate(columns)])
    names = [log.name for log in read_logs([path], {})]
    assert len(names) == 4
    assert {"grid-m-plain", "grid-n-plain", "grid-n-plain-2"} < set(names)
    assert "Add" not in "".join(names)
    assert outcomes(read(path, provider="n-2", prompt="plain")) == ["fail"]
    with pytest.raises(InputError, match="no provider 'x'; the options are 'm', 'n', 'n-2'"):
        read(path, provider="x")


def test_a_retried_cell_counts_once(tmp_path):
    assert outcomes(read(output(tmp_path / "a.jsonl", [row(0, 2), row(0, 0)]))) == ["pass"]


def test_version_2_has_no_failure_reason(tmp_path):
    shared = {
        "provider": {"id": "m"},
        "prompt": {"raw": "r", "display": "d"},
        "success": False,
        "namedScores": {},
    }
    rows = [
        shared | {"vars": {"a": 1}, "error": "Expected 5", "gradingResult": {"pass": False}},
        shared | {"vars": {"a": 2}, "error": "HTTP 500"},
        shared | {"vars": {"a": 3}, "error": "No output"},
    ]
    log = read(write(tmp_path / "a.json", {"version": 2, "results": rows, "stats": {}}))
    assert log.frame.select("test", "outcome").rows() == [("a=1", "fail"), ("a=2", None), ("a=3", "fail")]


def test_a_providers_error_whose_reason_was_left_unset(tmp_path):
    rows = [row(0, 2) | {"failureReason": 0}, row(1, 1) | {"failureReason": 0, "error": "No output"}]
    assert outcomes(read(output(tmp_path / "a.json", rows))) == [None, "fail"]


def test_a_judges_outage_is_an_error(tmp_path):
    down = {"pass": False, "metadata": {"graderError": True}}
    gradings = [
        down,
        {"componentResults": [{"componentResults": [down]}]},
        {"componentResults": [{"pass": False}]},
    ]
    rows = [row(i, 1) | {"gradingResult": grading} for i, grading in enumerate(gradings)]
    assert outcomes(read(output(tmp_path / "a.json", rows))) == [None, None, "fail"]


@pytest.mark.parametrize(
    ("answers", "cached", "trials"),
    [("aaaa", "0111", 1), ("aaaa", "1111", 1), ("aaaa", "0000", 4), ("abaa", "0011", 2), ("aaba", "1111", 4)],
)
def test_cached_copies_are_not_trials(tmp_path, answers, cached, trials):
    responses = [{"output": a, "cached": c == "1"} for a, c in zip(answers, cached, strict=True)]
    rows = [row(i, description="t") | {"response": response} for i, response in enumerate(responses)]
    assert tally(read(output(tmp_path / "a.json", rows))) == {"pass": trials}


def test_redacted_variables_are_told_apart_by_what_they_put_in_the_prompt(tmp_path):
    def names(template, values):
        prompts = [{"label": template, "raw": template.replace("{{doc}}", value)} for value in values]
        rows = [row(i, vars={"doc": "[REDACTED]"}) | {"prompt": prompt} for i, prompt in enumerate(prompts)]
        return read(output(tmp_path / "a.json", rows)).frame["test"].to_list()

    first = names("Read {{doc}}.", ["1f", "2e", "3d"])
    assert len(set(first)) == 3
    assert names("Please, {{doc}}?", ["3d", "2e", "1f"]) == first[::-1]


def test_a_new_key_is_the_same_test_unless_only_keys_tell_tests_apart(tmp_path):
    def names(*keys):
        rows = [row(i, vars={"a": 1, "api_key": key}) for i, key in enumerate(keys)]
        return read(output(tmp_path / "a.json", rows)).frame["test"].to_list()

    assert names("sk-old-key") == names("sk-new-key") == ["a=1"]
    assert [name[:15] for name in set(names("sk-old-key", "sk-new-key"))] == ["a=1 | (withheld"] * 2


def test_usage_is_kept_for_answers_that_were_not_cached(tmp_path):
    usage = {"prompt": 10, "completion": 2, "total": 12}
    rows = [
        row(i, description=str(i))
        | {"latencyMs": 1500, "cost": 0.5, "response": {"tokenUsage": usage, "cached": i}}
        for i in (0, 1)
    ]
    frame = read(output(tmp_path / "a.json", rows)).frame
    assert frame.select("total_tokens", "cost_usd", "latency_s").rows() == [
        (12, 0.5, 1.5),
        (None, None, None),
    ]
