"""lm-evaluation-harness: the files that `--log_samples` writes, a line for each document and filter."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.frame import OMITTED, is_label, keys_of
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.names import content_name, numbered, public, scrubbed, secrets_in
from rundelta.readers.harness.scores import KEYS, Scale, is_number, names_merit, scale_of, score_facts
from rundelta.readers.harness.source import Json, Source, has

_FILE = re.compile(r"samples_(?P<task>.+?)(?:_(?P<date>\d{4}-\d\d-\d\dT[\d.:-]+))?")
_NOT_METRICS = {"doc_id", "target", "bypass"}
_QUESTIONS = ("question", "Question", "prompt", "problem", "query", "input", "text")


class _Document(NamedTuple):
    scores: Json
    fields: Json
    name: str


def recognises(source: Source) -> bool:
    return has(source.first_record, "doc_id", "filtered_resps") or _is_array(source) or _is_totals(source)


def _is_array(source: Source) -> bool:
    """Before 0.4.3 the samples were one JSON array, in a file named `.jsonl` all the same."""
    return source.mentions("doc_id", "filtered_resps", opening=b"[")


def _is_totals(source: Source) -> bool:
    return source.mentions("results", "alias") and has(source.document, "results", "configs")


def read(source: Source, choices: Choices) -> list[Part]:
    if _is_totals(source):
        advice = "it holds only totals; give the folder that lm-eval wrote with --log_samples."
        return [] if any(source.path.parent.glob("*.jsonl")) else [Part(source.path, "", [], [advice])]
    task, date, totals = _context(source.path)
    model = totals.get("model_name_sanitized") or source.folder.name
    if not (choices.allows("task", task) & choices.allows("model", model)):
        return []
    where, config = f"task {task!r}", (totals.get("configs") or {}).get(task) or {}
    by_filter = _by_filter(source, config)
    chosen = choices.one("filter", list(by_filter), where)
    documents = by_filter[chosen or next(iter(by_filter))]
    rising = (totals.get("higher_is_better") or {}).get(task) or {}
    names = keys_of(document.scores for document in documents.values())
    lists = {name for d in documents.values() for name, score in d.scores.items() if isinstance(score, list)}
    main = [name for name in names if rising.get(name) is not False and name not in lists]
    metric = choices.one("metric", names, where, main)
    if chosen is None or metric is None:
        return [Part(source.path, model, [], ["it has no metric that scores a document."])]
    stated = {True: "higher", False: "lower", None: None}[rising.get(metric)]
    scale = scale_of(choices, f"{metric} of {where}", stated, "higher" if names_merit(metric) else None)
    part = Part(
        source.path,
        source.name if task == "unnamed" else model,
        list(_episodes(task, documents, metric, scale)),
        [
            f"Task {task}: metric {metric}{', lower being better' * (scale.better == 'lower')}, filter {chosen}."
        ],
        subject={"model": model},
        settings=_settings(totals),
        arguments={key: config.get(key) for key in ("num_fewshot", "dataset_path", "dataset_name")},
        launch=f"{source.path.parent} {date}",
        better=scale.better,
        clustered=metric in lists,
    )
    return [part]


def _context(path: Path) -> tuple[str, str | None, Json]:
    """The task, the time stamp and the run's totals: the lines name none of them."""
    named = _FILE.fullmatch(path.stem)
    date = named["date"] if named else None
    # `--output_path NAME.json` writes the totals to NAME_DATE.json.
    found = sorted(path.parent.glob(f"*_{date}.json" if date else "results.json"))
    totals = next((one for file in found if has(one := Source(file).document, "results", "configs")), {})
    if named:
        return named["task"], date, totals
    endings = [task for task in totals.get("configs") or () if path.stem.endswith(f"_{task}")]
    return max(endings, key=len, default="unnamed"), date, totals


def _settings(totals: Json) -> Json:
    settings = {key: totals.get(key) for key in ("system_instruction_sha", "chat_template_sha")}
    for key in ("model_args", "gen_kwargs"):
        given = (totals.get("config") or {}).get(key) or {}
        settings |= (
            dict(pair.partition("=")[::2] for pair in given.split(",")) if isinstance(given, str) else given
        )
    return settings


def _by_filter(source: Source, config: Json) -> dict[str, dict[Any, _Document]]:
    declared = [entry["name"] for entry in config.get("filter_list") or [{"name": "none"}]]
    by_filter, passes = defaultdict(dict), Counter()
    for row in source.document if _is_array(source) else source.records():
        # Older lines do not name their filter, but the filters take turns in the order declared.
        turn = passes[row["doc_id"]]
        passes[row["doc_id"]] += 1
        name = row.get("filter") or (declared[turn] if turn < len(declared) else f"filter-{turn + 1}")
        by_filter[str(name)][row["doc_id"]] = _document(row)
    return by_filter


def _document(row: Json) -> _Document:
    scores = {m: row[m] for m in row.get("metrics", row) if m not in _NOT_METRICS and _is_score(row.get(m))}
    if is_number(scores.get("perplexity")):  # a line holds the log-likelihood, which runs the other way
        scores["perplexity"] = -scores["perplexity"]
    doc = row.get("doc") or {}
    # Lines from before `doc_hash` get the same digest, made as lm-eval makes it.
    fingerprint = (
        row.get("doc_hash")
        or sha256(json.dumps(doc, indent=2, ensure_ascii=False).encode(errors="surrogatepass")).hexdigest()
    )
    if secrets := list(secrets_in(doc)):
        doc = {key: scrubbed(v, secrets) if isinstance(v, str) else v for key, v in public(doc).items()}
    fields = {key: value if is_label(key, value) else OMITTED for key, value in doc.items()}
    texts = {key: value for key, value in doc.items() if isinstance(value, str)}
    text = next((texts[key] for key in _QUESTIONS if key in texts), max(texts.values(), key=len, default=""))
    return _Document(scores, fields, content_name(text, fingerprint))


def _is_score(value: Any) -> bool:
    """A number, or a verdict for each instruction. Other lists are the inputs of a corpus metric."""
    return isinstance(value, int | float) or (isinstance(value, list) and {*map(type, value)} == {bool})


def _episodes(task: str, documents: dict[Any, _Document], metric: str, scale: Scale) -> Iterator[Episode]:
    ids = sorted(documents)  # several GPUs write their documents in turns
    for doc_id, case in zip(ids, numbered([documents[doc_id].name for doc_id in ids]), strict=True):
        scores, fields, _ = documents[doc_id]
        several = isinstance(chosen := scores.get(metric), list)
        for place, score in enumerate(chosen if isinstance(chosen, list) else [chosen]):
            facts = score_facts(score, scores) | ({"instruction": place} if several else {})
            yield Episode(
                (task, doc_id), scale.outcome(score, "correct", "incorrect"), None, facts, fields, case
            )


HARNESS = Harness(
    name="lm-eval",
    axes=("task", "doc_id"),
    success="correct",
    keys=("task", "model", "arguments", "filter", "metric", "match", *KEYS),
    recognises=recognises,
    read=read,
)
