"""lm-evaluation-harness: the files that `--log_samples` writes, a line for each document and filter."""

import math
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.frame import OMITTED, is_label, keys_of
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.source import Json, Source, beside, has

_FILE = re.compile(r"samples_(?P<task>.+?)(?:_(?P<date>\d{4}-\d\d-\d\dT[\d.:-]+))?")
_NOT_METRICS = {"doc_id", "target", "bypass"}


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
    model = totals.get("model_name_sanitized") or source.path.absolute().parent.name
    if not (choices.allows("task", task) & choices.allows("model", model)):
        return []
    where = f"task {task!r}"
    by_filter = _by_filter(source, (totals.get("configs") or {}).get(task) or {})
    chosen = choices.one("filter", list(by_filter), where)
    rows = by_filter[chosen or next(iter(by_filter))]
    rising = (totals.get("higher_is_better") or {}).get(task) or {}
    names = [name for name in keys_of(scores for scores, _ in rows.values()) if rising.get(name) is not False]
    metric = choices.one("metric", names, where)
    if chosen is None or metric is None:
        return [
            Part(source.path, model, [], ["it has no metric that scores a document, higher being better."])
        ]
    episodes = [
        Episode((task, doc_id), _outcome(scores.get(metric), choices, f"{metric} of {where}"), metadata=doc)
        for doc_id, (scores, doc) in rows.items()
    ]
    name = source.name if task == "unnamed" else model
    notes = [f"Task {task}: metric {metric}, filter {chosen}."]
    return [Part(source.path, name, episodes, notes, {"model": model}, f"{source.path.parent} {date}")]


def _context(path: Path) -> tuple[str, str | None, Json]:
    """The task, the time stamp and the run's totals: the lines name none of them."""
    named = _FILE.fullmatch(path.stem)
    date = named["date"] if named else None
    totals = beside(path, f"results_{date}.json" if date else "results.json")
    if named:
        return named["task"], date, totals
    endings = [task for task in totals.get("configs") or () if path.stem.endswith(f"_{task}")]
    return max(endings, key=len, default="unnamed"), date, totals


def _by_filter(source: Source, config: Json) -> dict[str, dict[Any, tuple[Json, Json]]]:
    """Each filter's documents, as their scores and fields."""
    declared = [entry["name"] for entry in config.get("filter_list") or [{"name": "none"}]]
    by_filter, passes = defaultdict(dict), Counter()
    for row in source.document if _is_array(source) else source.records():
        # Older lines do not name their filter, but the filters take turns in the order declared.
        turn = passes[row["doc_id"]]
        passes[row["doc_id"]] += 1
        name = row.get("filter") or (declared[turn] if turn < len(declared) else f"filter-{turn + 1}")
        scores = {
            metric: row[metric]
            for metric in row.get("metrics", row)
            if metric not in _NOT_METRICS and isinstance(row.get(metric), int | float)
        }
        doc = {
            key: value if is_label(key, value) else OMITTED for key, value in (row.get("doc") or {}).items()
        }
        by_filter[str(name)][row["doc_id"]] = scores, doc
    return by_filter


def _outcome(score: float | None, choices: Choices, where: str) -> str | None:
    if score is None or math.isnan(score):
        return None
    return "correct" if choices.passes(score, where) else "incorrect"


HARNESS = Harness(
    name="lm-eval",
    axes=("task", "doc_id"),
    success="correct",
    failures=("incorrect",),
    keys=("task", "model", "filter", "metric", "pass_mark"),
    recognises=recognises,
    read=read,
)
