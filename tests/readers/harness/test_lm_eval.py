import json
from hashlib import sha256

import pytest

from rundelta.base.errors import InputError
from rundelta.readers.harness import read_logs
from tests.readers.harness.logs import outcomes, read, rows, write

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
    assert rows(log, "task", "sample_id", "outcome", "error", "level") == [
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
    assert rows(read(tmp_path), "task", "outcome") == [("arc_easy", "correct")]


def test_renamed_files_still_share_their_conditions(tmp_path):
    a, b = (read(write(tmp_path / f"{name}.jsonl", [line(0, acc=1)])) for name in "ab")
    assert (a.name, b.name) == ("a", "b")
    assert rows(a, *a.axes) == rows(b, *b.axes)


def test_only_metrics_that_score_a_document_are_offered(tmp_path):
    samples(tmp_path, "t", line(0, perplexity=-3.2, acc=1, bleu=["a", "b"]), line(1, acc=float("nan")))
    samples(tmp_path, "corpus", line(0, bleu=["a", "b"]))
    totals(tmp_path, higher_is_better={"t": {"perplexity": False, "acc": True}})
    log = read(tmp_path)
    assert outcomes(log) == ["correct", None]
    assert "samples_corpus" in log.notes[-1]


def test_a_fraction_is_judged_by_its_mean_or_by_a_pass_mark(tmp_path):
    path = samples(tmp_path, "t", line(0, f1=0.7), line(1, f1=0.2))
    assert (read(path).measure, rows(read(path), "score")) == ("score:higher", [(0.7,), (0.2,)])
    assert outcomes(read(path, pass_mark="0.7")) == ["correct", "incorrect"]


def test_totals_alone_are_refused(tmp_path):
    with pytest.raises(InputError, match="--log_samples"):
        read(totals(tmp_path))


def test_documents_are_matched_by_their_hash_which_older_lines_lack(tmp_path):
    docs = [{"question": f"{n} + é?"} for n in range(3)]
    hashes = [sha256(json.dumps(doc, indent=2, ensure_ascii=False).encode()).hexdigest() for doc in docs]
    a = samples(tmp_path / "a", "t", *(line(i, acc=i % 2) | {"doc": docs[i]} for i in range(3)))
    moved = [line(i, acc=n % 2) | {"doc": docs[n], "doc_hash": hashes[n]} for i, n in enumerate([1, 2, 0])]
    b = samples(tmp_path / "b", "t", *moved)
    assert sorted(rows(read(a), "doc_id", "outcome")) == sorted(rows(read(b), "doc_id", "outcome"))
    assert read(b).frame["doc_id"][0] == f"1 + é? #{hashes[1][:10]}"
    assert read(b, match="id").frame["doc_id"].to_list() == [0, 1, 2]


def test_a_named_output_gives_the_model_and_the_direction(tmp_path):
    path = samples(tmp_path, "t", line(0, toxicity=0), line(1, toxicity=1))
    with pytest.raises(InputError, match="does not say which way toxicity"):
        read(path)
    totals(
        tmp_path, f"run_{DATE}.json", higher_is_better={"t": {"toxicity": False}}, model_name_sanitized="m"
    )
    assert (read(path).name, outcomes(read(path))) == ("m", ["correct", "incorrect"])
    with pytest.raises(InputError, match="better when lower: use --pass-below"):
        read(path, pass_mark=0.5)


def test_perplexity_is_logged_as_a_log_likelihood(tmp_path):
    samples(tmp_path, "t", line(0, perplexity=-3.2, acc=1))
    totals(tmp_path, higher_is_better={"t": {"perplexity": False, "acc": True}})
    log = read(tmp_path, metric="perplexity")
    assert (log.measure, rows(log, "score")) == ("score:lower", [(3.2,)])


def test_scores_of_both_directions_have_no_mean(tmp_path):
    samples(tmp_path, "a", line(0, f1=0.5))
    samples(tmp_path, "b", line(0, wer=0.5))
    totals(tmp_path, higher_is_better={"a": {"f1": True}, "b": {"wer": False}})
    with pytest.raises(InputError, match="--choose task=a"):
        read(tmp_path)


def test_a_documents_instructions_are_episodes_that_share_their_luck(tmp_path):
    lines = [line(i, prompt_acc=all(v), inst_acc=v) for i, v in enumerate([[True, False], [True]])]
    path = samples(tmp_path, "ifeval", *lines)
    log = read(path, metric="inst_acc")
    assert rows(log, "sample_id", "instruction", "outcome") == [
        (0, 0, "correct"),
        (0, 1, "incorrect"),
        (1, 0, "correct"),
    ]
    assert (log.cluster, read(path).cluster) == ("document", None)
    assert log.frame["document"].unique_counts().to_list() == [2, 1]


def test_one_model_with_other_arguments_is_another_run(tmp_path):
    for task, dtype in (("a", "int4"), ("b", "bf16")):
        samples(tmp_path / task, task, line(0, acc=1))
        config = {"model_args": f"pretrained=m,dtype={dtype},api_key=sk-{task}"}
        totals(tmp_path / task, model_name_sanitized="m", config=config)
    assert [log.name for log in read_logs([tmp_path], {})] == ["m-dtype=int4", "m-dtype=bf16"]
