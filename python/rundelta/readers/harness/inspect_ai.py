"""Inspect: `.eval` archives and `.json` logs."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from rundelta.base.text import counted
from rundelta.readers.harness.archive import Archive, opened
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.frame import OMITTED, keys_of
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.names import (
    content_name,
    numbered,
    scrubbed,
    secrets_in,
    short_digest,
    told_apart,
)
from rundelta.readers.harness.scores import (
    GRADED,
    KEYS,
    is_number,
    names_harm,
    names_merit,
    scale_of,
    score_facts,
)
from rundelta.readers.harness.source import Json, Source, has, total
from rundelta.store.manifest import Stopping

RULE = "rundelta_stopping"  # the key under which our early stopper leaves its rule

_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_KINDS = {"P": "partial", "N": "no_answer"}
_KEPT = (
    *("id", "epoch", "input", "choices", "target", "metadata", "scores", "score"),
    *("error", "limit", "invalidation", "total_time", "model_usage"),
)
_USAGE = {
    "input_tokens": ("input_tokens", "input_tokens_cache_read", "input_tokens_cache_write"),
    "output_tokens": ("output_tokens",),
    "total_tokens": ("total_tokens",),
    "cost_usd": ("total_cost",),
}
# These change how fast answers come, and not what they are.
_PLUMBING = {"max_connections", "adaptive_connections", "max_retries", "timeout", "attempt_timeout", "batch"}
_POSITION = re.compile(r"0|[1-9][0-9]{0,17}")
_SUMMARY_TEXT = 5120  # characters of each text that a summary keeps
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
    notes, cases = list(_remarks(header, samples)), _cases(samples, spec)
    samples = [sample for sample in samples if not _set_aside(sample)]
    scores = [_scores(sample, spec) for sample in samples]
    values, scorer = _chosen(scores, choices, source)
    judged, better = _judged(
        values, _is_merit(header, scorer or ""), choices, f"scorer {scorer!r} of {source.path}"
    )
    # Says that `sample_id` may mean another sample in another run.
    order = {"shuffled": True} if (spec.get("dataset") or {}).get("shuffled") else {}
    episodes = [
        _episode(task, sample, outcome, order | score_facts(score, _numbers(every)), cases)
        for sample, every, (outcome, score) in zip(samples, scores, judged, strict=True)
    ]
    if scorer:
        notes.insert(0, f"Task {task}: scorer {scorer}.")
    elif not (episodes and all(episode.error for episode in episodes)):
        episodes, notes = [], ["it has no scored samples; log samples, and score them with `inspect score`."]
    if kept := sum(bool(episode.error and episode.outcome) for episode in episodes):
        notes.append(f"Task {task}: kept the score of {counted(kept, 'errored sample')} (score_on_error).")
    part = Part(
        source.path,
        f"{task}-{model}" if re.match(r"\d{4}-\d\d-\d\dT", source.name) else source.name,
        episodes,
        notes,
        subject={"model": model},
        settings=(spec.get("model_args") or {}) | _generation(spec.get("model_generate_config")),
        arguments=_arguments(header),
        launch=spec.get("eval_set_id") or spec.get("run_id", ""),
        attempt=(
            f"{spec.get('task_id') or source.path} {task} {model}",
            (str(spec["created"]), len(episodes)),
        ),
        better=better,
        stopping=_stopping(header),
    )
    return [part]


def _stopping(header: Json) -> Stopping | None:
    summary = (header.get("results") or {}).get("early_stopping") or {}
    rule = ((header["eval"].get("metadata") or {}) | (summary.get("metadata") or {})).get(RULE)
    return Stopping.model_validate(rule) if rule else None


def _generation(config: Json | None) -> Json:
    return {key: value for key, value in (config or {}).items() if key not in _PLUMBING}


def _arguments(header: Json) -> Json:
    """What Inspect's eval sets tell two runs of a task apart by, and the data set."""
    spec, plan = header["eval"], header.get("plan") or {}
    limits = {key: value for key, value in (spec.get("config") or {}).items() if key.endswith("_limit")}
    return {
        **{key: spec.get(key) or None for key in ("solver", "task_version")},
        "dataset": (spec.get("dataset") or {}).get("name"),
        "plan": [plan.get("steps"), _generation(plan.get("config")), spec.get("model_roles")],
        **limits,
        **(spec.get("task_args") or {}),
    }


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


def _cases(samples: list[Json], spec: Json) -> dict[str, str]:
    """Names for the samples whose id is a number: Inspect hands those out by position, after any shuffle."""
    by_id = {str(s["id"]): s for s in samples if _POSITION.fullmatch(str(s["id"])) and s.get("input")}
    ids = sorted(by_id, key=int)
    return dict(zip(ids, numbered(told_apart([_traits(by_id[id], spec) for id in ids])), strict=True))


def _traits(sample: Json, spec: Json) -> tuple[str, ...]:
    """Only what a summary keeps of the input. A system message is the set-up, and not the case."""
    messages = [{"content": sample["input"]}] if isinstance(sample["input"], str) else sample["input"]
    asked = [message["content"] for message in messages if message.get("role") != "system"]
    pieces = [piece for content in asked for piece in ([content] if isinstance(content, str) else content)]
    texts = [p if isinstance(p, str) else p.get("text", f"({p['type'].capitalize()})") for p in pieces]
    secrets = secrets_in([sample.get("metadata"), spec.get("task_args")])
    text = scrubbed("\n".join(text[:_SUMMARY_TEXT] for text in texts), secrets)
    # Shuffling a question's choices changes its target too.
    answer = sorted(sample.get("choices") or ()) or str(sample.get("target"))[:_SUMMARY_TEXT]
    return content_name(text), f"answer {short_digest(answer)}"


def _scores(sample: Json, spec: Json) -> Json:
    """Each scorer's value, with a list's parts named by position. A fault leaves no value."""
    if _error(sample) and not (spec.get("config") or {}).get("score_on_error"):
        return {}
    # The earliest logs have a single `score`.
    scores = {"score": sample["score"]} if sample.get("score") else sample.get("scores") or {}
    values = {name: None if _grader_failed(s or {}) else (s or {}).get("value") for name, s in scores.items()}
    return {k: {str(i): p for i, p in enumerate(v)} if isinstance(v, list) else v for k, v in values.items()}


def _grader_failed(score: Json) -> bool:
    # Earlier versions score a verdict that they could not parse as incorrect.
    unparsed = str(score.get("explanation")).startswith("Grade not found in model output")
    return unparsed or score.get("reason") in ("grader_failed", "scoring_failed")


def _chosen(scores: list[Json], choices: Choices, source: Source) -> tuple[list[Any], str | None]:
    """Each sample's value under the chosen scorer and, if it has several parts, the chosen part."""
    scorer = choices.one("scorer", keys_of(scores), source.path)
    values = [row.get(scorer) if scorer else None for row in scores]
    if parts := keys_of(value for value in values if isinstance(value, dict)):
        metric = choices.one("metric", parts, f"scorer {scorer!r} of {source.path}")
        return [v.get(metric) if isinstance(v, dict) else None for v in values], f"{scorer}, metric {metric}"
    return values, scorer


def _number(value: Any) -> float | None:
    """A score as Inspect's own metrics count it; None for a label that they do not know."""
    try:
        return float(_LETTERS.get(value, _WORDS.get(str(value).lower(), value)))
    except (TypeError, ValueError):
        return None


def _numbers(scores: Json) -> Json:
    numbers = {}
    for name, value in scores.items():
        parts = (
            {f"{name}_{key}": part for key, part in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
        numbers |= {key: _number(part) for key, part in parts.items()}
    return numbers


def _is_merit(header: Json, scorer: str) -> bool:
    """Whether the scorer's name, or a metric such as accuracy that the log takes of it, says that more is better."""
    totals = (header.get("results") or {}).get("scores") or ()
    metrics = [name for total in totals if total.get("name") == scorer for name in total.get("metrics") or ()]
    for planned in header["eval"].get("scorers") or () if not totals else ():  # a run that has not ended
        if planned.get("name") == scorer:
            metrics += [metric["name"] for metric in planned.get("metrics") or () if has(metric, "name")]
    return not names_harm(scorer) and any(map(names_merit, [scorer, *metrics]))


def _judged(
    values: list[Any], is_merit: bool, choices: Choices, where: str
) -> tuple[list[tuple[str | None, float | None]], str]:
    """Each value's outcome and number, and the good direction of those numbers."""
    numbers = {value: _number(value) for value in dict.fromkeys(values) if value is not None}
    labels = [str(value) for value, number in numbers.items() if number is None]
    passing = choices.labels("passing", labels, where)
    # Inspect's letters say what is correct. A bare number may as well be a distance or a toxicity.
    bare = any(is_number(number) and value not in _LETTERS for value, number in numbers.items())
    scale = scale_of(choices, where, usual="higher" if is_merit or not bare else None)
    judged = {}
    for value, number in numbers.items():
        if number is None:
            judged[value] = ("correct", 1.0) if value in passing else ("incorrect", 0.0)
        else:
            outcome = scale.outcome(number, "correct", _KINDS.get(value, "incorrect"))
            judged[value] = "partial" if value == "P" and outcome == GRADED else outcome, number
    return [judged.get(value, (None, None)) for value in values], scale.better


def _episode(task: str, sample: Json, outcome: str | None, known: Json, cases: dict[str, str]) -> Episode:
    limit, usage = sample.get("limit"), (sample.get("model_usage") or {}).values()
    facts = {
        "epoch": sample.get("epoch", 1),
        "limit": limit["type"] if isinstance(limit, dict) else limit,
        **known,
        **{name: total(model.get(key) for model in usage for key in keys) for name, keys in _USAGE.items()},
        "latency_s": sample.get("total_time"),
    }
    metadata = {key: _as_summarised(value) for key, value in (sample.get("metadata") or {}).items()}
    return Episode(
        (task, sample["id"]), outcome, _error(sample), facts, metadata, cases.get(str(sample["id"]))
    )


def _as_summarised(value: Any) -> Any:
    """Summaries collapse white space and cut long values; both formats must give the same axes."""
    if not isinstance(value, str):
        return value
    return OMITTED if value == _THINNED or value.endswith("...") else " ".join(value.split())


HARNESS = Harness(
    name="Inspect",
    axes=("task", "sample"),
    success="correct",
    keys=("task", "model", "arguments", "scorer", "metric", "passing", "match", *KEYS),
    recognises=recognises,
    read=read,
)
