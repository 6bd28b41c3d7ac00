"""Inspect: `.eval` archives and `.json` logs."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rundelta.base.text import counted
from rundelta.readers.harness.archive import Archive, opened
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.frame import OMITTED, keys_of
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.source import Json, Source, has

_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_KINDS = {"P": "partial", "N": "no_answer"}
_KEPT = ("id", "epoch", "scores", "score", "error", "limit", "metadata", "total_time", "invalidation")
_SAMPLE = re.compile(r"(samples/.*_epoch_\d+)(\.json|/sample\.json)", re.DOTALL)
_THINNED = "Key removed from summary (> 1k)"


def recognises(source: Source) -> bool:
    if source.suffix == ".eval":
        return True
    return source.mentions("eval", "task", "created") and has(source.document, "eval", "version")


def read(source: Source, choices: Choices) -> list[Part]:
    header, samples = _open(source)
    spec = header["eval"]
    task, model = spec["task"], spec["model"]
    if not (choices.allows("task", task) & choices.allows("model", model)):
        return []
    # A sample that was run again appears again, and its last record counts.
    samples = list({(str(sample["id"]), sample.get("epoch", 1)): sample for sample in samples}.values())
    notes = list(_remarks(header, samples))
    samples = [sample for sample in samples if not _set_aside(sample)]
    values, scorer = _scores(samples, choices, source)
    outcomes = _outcomes(values, choices, f"scorer {scorer!r} of {source.path}")
    episodes = [_episode(task, *pair) for pair in zip(samples, outcomes, strict=True)]
    if scorer:
        notes.insert(0, f"Task {task}: scorer {scorer}.")
    elif not (episodes and all(episode.error for episode in episodes)):
        episodes, notes = [], ["it has no scored samples; log samples, and score them with `inspect score`."]
    name = f"{task}-{model}" if re.match(r"\d{4}-\d\d-\d\dT", source.name) else source.name
    attempt = (f"{spec.get('task_id') or source.path} {task} {model}", (str(spec["created"]), len(episodes)))
    return [Part(source.path, name, episodes, notes, {"model": model}, spec.get("run_id", ""), attempt)]


def _open(source: Source) -> tuple[Json, list[Json]]:
    if source.suffix == ".json":
        return source.document, source.document.get("samples") or []
    with opened(source.path) as archive:
        # The header is written last, so a run that was killed has only its opening record.
        header = archive.load("header.json" if "header.json" in archive.members else "_journal/start.json")
        if "summaries.json" in archive.members and not header.get("invalidated"):
            summaries = archive.load("summaries.json")
            # Summaries spare us the transcripts, but those of older versions hold no metadata.
            if summaries and "metadata" in summaries[0]:
                return header, summaries
        return header, list(_full_samples(archive))


def _full_samples(archive: Archive) -> Iterator[Json]:
    found = [match for name in archive.members if (match := _SAMPLE.fullmatch(name))]
    archive.check([match[0] for match in found])
    for match in found:
        sample = archive.load(match[0])
        if (apart := f"{match[1]}/metadata.json") in archive.members:
            sample["metadata"] = archive.load(apart)
        yield {key: sample[key] for key in _KEPT if key in sample}


def _error(sample: Json) -> str | None:
    # A summary holds the message in place of the object.
    error = sample.get("error")
    return None if error is None else (error.get("message") if isinstance(error, dict) else error) or "error"


def _set_aside(sample: Json) -> str | None:
    """Why a logged sample is no episode: its user withdrew it, or the run stopped around it."""
    if sample.get("invalidation"):
        return "invalidated"
    return "cancelled" if (_error(sample) or "").startswith("CancelledError(") else None


def _remarks(header: Json, samples: list[Json]) -> Iterator[str]:
    spec = header["eval"]
    task, dataset = spec["task"], spec.get("dataset") or {}
    ids = dataset.get("sample_ids") or []
    if (status := header.get("status", "started")) != "success":
        planned = len(ids) * ((spec.get("config") or {}).get("epochs") or 1)
        share = f"{len(samples):,} of its {planned:,} samples" if planned else counted(len(samples), "sample")
        yield f"Task {task} did not finish (status {status}) and logged {share}."
    for reason, count in Counter(filter(None, map(_set_aside, samples))).items():
        yield f"Task {task}: left out {counted(count, f'{reason} sample')}."
    if dataset.get("shuffled") and len(ids) > 1 and ids == list(range(1, len(ids) + 1)):
        yield f"Task {task} numbered its samples after shuffling: runs match only if they shuffled alike."


def _scores(samples: list[Json], choices: Choices, source: Source) -> tuple[list[Any], str | None]:
    """Each sample's value under the chosen scorer and, if it has several parts, the chosen part."""
    # The earliest logs have a single `score`.
    scores = [{"score": s["score"]} if s.get("score") else s.get("scores") or {} for s in samples]
    scorer = choices.one("scorer", keys_of(scores), source.path)
    values = [(row.get(scorer) or {}).get("value") for row in scores]
    values = [{str(i): part for i, part in enumerate(v)} if isinstance(v, list) else v for v in values]
    if parts := keys_of(value for value in values if isinstance(value, dict)):
        metric = choices.one("metric", parts, f"scorer {scorer!r} of {source.path}")
        return [v.get(metric) if isinstance(v, dict) else None for v in values], f"{scorer}, metric {metric}"
    return values, scorer


def _number(value: Any) -> float | None:
    """A score as Inspect's own metrics count it; None for a label that they do not know."""
    try:
        return float(_LETTERS.get(value, _WORDS.get(str(value).lower(), value)))
    except ValueError:
        return None


def _outcomes(values: list[Any], choices: Choices, where: str) -> list[str | None]:
    numbers = {value: _number(value) for value in dict.fromkeys(values) if value is not None}
    labels = [str(value) for value, number in numbers.items() if number is None]
    passing = choices.labels("passing", labels, where)
    outcomes: dict[Any, str] = {}
    for value, number in numbers.items():
        if number is None:
            outcomes[value] = "correct" if value in passing else "incorrect"
        elif value == "P" and choices.pass_mark is None:
            outcomes[value] = "partial"
        elif not math.isnan(number):
            outcomes[value] = "correct" if choices.passes(number, where) else _KINDS.get(value, "incorrect")
    return [outcomes.get(value) for value in values]


def _episode(task: str, sample: Json, outcome: str | None) -> Episode:
    error, limit = _error(sample), sample.get("limit")
    facts = {
        "epoch": sample.get("epoch", 1),
        "limit": limit["type"] if isinstance(limit, dict) else limit,
        "total_time": sample.get("total_time"),
    }
    metadata = {key: _as_summarised(value) for key, value in (sample.get("metadata") or {}).items()}
    return Episode((task, sample["id"]), None if error else outcome, error, facts, metadata)


def _as_summarised(value: Any) -> Any:
    """Summaries collapse white space and cut long values; both formats must give the same axes."""
    if not isinstance(value, str):
        return value
    return OMITTED if value == _THINNED or value.endswith("...") else " ".join(value.split())


HARNESS = Harness(
    name="Inspect",
    axes=("task", "sample"),
    success="correct",
    failures=("incorrect", "partial", "no_answer"),
    keys=("task", "model", "scorer", "metric", "passing", "pass_mark"),
    recognises=recognises,
    read=read,
)
