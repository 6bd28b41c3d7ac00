import json

import pytest

from rundelta.base.errors import InputError
from tests.readers.harness.logs import outcomes, read, write

DATE = "2026-01-02T03-04-05.678"


def line(doc_id, filter="none", **metrics):
    fields = {
        "doc_id": doc_id,
        "doc": {"question": "2 + 3?", "level": doc_id},
        "target": 1,
        "filtered_resps": [],
    }
    return fields | ({"filter": filter, "metrics": list(metrics)} if filter else {}) | metrics


def samples(folder, task, *lines):
    return write(folder / f"samples_{task}_{DATE}.jsonl", lines)


def totals(folder, name=f"results_{DATE}.json", **fields):
    return write(folder / name, {"results": {"t": {"alias": "t"}}, "configs": {}} | fields)


def test_the_suggested_choices_settle_every_task(tmp_path):
    samples(tmp_path, "gen_cot", line(0, "strict", em=0, f1=1), line(0, "flexible", em=1, f1=1))
    samples(tmp_path, "mc", line(0, acc=1, acc_norm=0))
    samples(tmp_path, "plain", line(0, passed=True))
    totals(tmp_path, model_name_sanitized="org__model")
    with pytest.raises(InputError, match=r"--choose filter=strict --choose metric=em,acc$"):
        read(tmp_path)
    log = read(*sorted(tmp_path.iterdir()), filter="strict", metric="em,acc")
    assert log.name == "org__model"
    assert log.frame.rows() == [
        ("gen_cot", 0, "incorrect", None, 0),
        ("mc", 0, "correct", None, 0),
        ("plain", 0, "correct", None, 0),
    ]


def test_older_lines_take_their_filters_from_the_totals(tmp_path):
    path = samples(
        tmp_path, "t", line(0, None, em=0), line(1, None, em=0), line(0, None, em=1), line(1, None, em=0)
    )
    with pytest.raises(InputError, match="more than one filter"):
        read(path)
    totals(tmp_path, configs={"t": {"filter_list": [{"name": "strict"}, {"name": "flexible"}]}})
    assert outcomes(read(path, filter="flexible")) == ["correct", "incorrect"]


def test_the_earliest_samples_are_one_array(tmp_path):
    (tmp_path / "pretrained__gpt2_arc_easy.jsonl").write_text(json.dumps([line(0, None, acc=1.0)], indent=2))
    totals(tmp_path, "results.json", configs={"easy": {}, "arc_easy": {}})
    assert read(tmp_path).frame.row(0)[:3] == ("arc_easy", 0, "correct")


def test_renamed_files_still_share_their_conditions(tmp_path):
    a, b = (read(write(tmp_path / f"{name}.jsonl", [line(0, acc=1)])) for name in "ab")
    assert (a.name, b.name) == ("a", "b")
    assert a.frame.equals(b.frame)


def test_only_metrics_that_score_a_document_are_offered(tmp_path):
    samples(tmp_path, "t", line(0, perplexity=-3.2, acc=1, bleu=["a", "b"]), line(1, acc=float("nan")))
    samples(tmp_path, "corpus", line(0, bleu=["a", "b"]))
    totals(tmp_path, higher_is_better={"t": {"perplexity": False, "acc": True}})
    log = read(tmp_path)
    assert outcomes(log) == ["correct", None]
    assert "samples_corpus" in log.notes[-1]


def test_a_fraction_needs_a_pass_mark(tmp_path):
    path = samples(tmp_path, "t", line(0, f1=0.7), line(1, f1=0.2))
    with pytest.raises(InputError, match="pass_mark"):
        read(path)
    assert outcomes(read(path, pass_mark="0.7")) == ["correct", "incorrect"]


def test_totals_alone_are_refused(tmp_path):
    with pytest.raises(InputError, match="--log_samples"):
        read(totals(tmp_path))
