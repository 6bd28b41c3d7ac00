"""promptfoo: `--output` as JSON or JSONL. Each provider and prompt, a column of its table, is a run."""

import re
from collections import Counter, defaultdict
from typing import Any

from rundelta.base.secrets import withheld
from rundelta.base.text import counted
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.frame import MAX_LABEL, is_label
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.names import public, scrubbed, secrets_in, short_digest, told_apart
from rundelta.readers.harness.scores import is_number
from rundelta.readers.harness.source import Json, Source, has

_ERRORED = 2  # ResultFailureReason.ERROR
_REDACTED = "[REDACTED]"  # written over any value that looks like a key, such as a long hash
_PLACEHOLDER = re.compile(r"\{\{[^{}]*\}\}")
_CREDENTIALS = re.compile(r"(?<=://)[^/@]*@|\?.*")  # of an HTTP provider, whose id is its address
_RUNTIME_VARS = {"__evalId", "__evalStepId", "__repeatIndex", "_conversation", "sessionId", "sessionIds"}


def recognises(source: Source) -> bool:
    if has(source.first_record, "success", "provider", "testIdx", "promptIdx"):
        return True
    marked = any(source.mentions("results", key) for key in ("evalId", "testPassCount", "namedScores"))
    return marked and has(_summary(source.document), "results", "stats")


def _summary(document: Any) -> Any:
    """The command line wraps the summary that the Node API returns bare."""
    return (
        document["results"] if has(document, "results") and has(document["results"], "results") else document
    )


def read(source: Source, choices: Choices) -> list[Part]:
    rows = list(source.records()) if source.suffix == ".jsonl" else _summary(source.document)["results"]
    # A resumed or retried evaluation appends, and a cell's last record counts.
    rows = list({(r.get("testIdx", i), r.get("promptIdx")): r for i, r in enumerate(rows)}.values())
    columns = defaultdict(lambda: defaultdict(list))
    for row, test in zip(rows, _test_names(rows), strict=True):
        columns[row.get("promptIdx", 0), _provider(row), _prompt(row)][test].append(row)
    varies = [len({column[place] for column in columns}) > 1 for place in (1, 2)]
    parts, seen = [], Counter()
    for (_, provider, prompt), tests in sorted(columns.items()):
        episodes = [_episode(row, test) for test, repeats in tests.items() for row in _trials(repeats)]
        # Providers that differ only in their settings share a name unless they were given labels.
        seen[provider, prompt] += 1
        twin = f"-{seen[provider, prompt]}" if seen[provider, prompt] > 1 else ""
        words = [
            source.name,
            *(word for word, shown in zip((provider, prompt), varies, strict=True) if shown),
        ]
        subject = {"provider": provider + twin, "prompt": prompt}
        notes = [f"Provider {provider + twin}, prompt {prompt}."]
        if copies := sum(map(len, tests.values())) - len(episodes):
            notes.append(
                f"Left out {counted(copies, 'cached repeat')}; run promptfoo with --no-cache for trials."
            )
        parts.append(Part(source.path, "-".join(words) + twin, episodes, notes, subject))
    return parts or [Part(source.path, source.name, [])]


def _provider(row: Json) -> str:
    provider = row.get("provider") or {}
    return provider.get("label") or _CREDENTIALS.sub("", provider.get("id") or "unnamed")


def _prompt(row: Json) -> str:
    """The prompt's label, or a digest where that is the prompt's own text, as it is by default."""
    prompt = row.get("prompt") or {}
    label = prompt.get("label") or prompt.get("display") or ""
    named = is_label("label", label) and "{{" not in label and label != prompt.get("raw")
    return label if label and named else f"prompt-{short_digest(label)}"


def _variables(row: Json) -> Json:
    variables = (row.get("testCase") or {}).get("vars") or row.get("vars") or {}
    return {name: value for name, value in sorted(variables.items()) if name not in _RUNTIME_VARS}


def _test_names(rows: list[Json]) -> list[str]:
    """`testIdx` will not do: it counts repeats, and moves when a test is added."""
    tests = list(zip(told_apart([_traits(row) for row in rows]), map(_hidden, rows), strict=True))
    columns = [row.get("promptIdx") for row in rows]
    sharing = Counter((column, name) for column, (name, _) in set(zip(columns, tests, strict=True)))
    tied = {name for (_, name), count in sharing.items() if count > 1}
    return [f"{name} | {_mark(*hidden)}" if name in tied else name for name, hidden in tests]


def _mark(filled: str, *secrets: str) -> str:
    """A secret may be short enough to guess, so it gets the slow digest."""
    return withheld((filled, *secrets)) if set(secrets) - {_REDACTED} else f"input {short_digest(filled)}"


def _traits(row: Json) -> tuple[str, str, str]:
    test, variables = row.get("testCase") or {}, public(_variables(row))
    secrets = list(secrets_in([_variables(row), test.get("metadata")]))
    spelled = ", ".join(f"{name}={value}" for name, value in variables.items())
    if len(spelled) > MAX_LABEL or not all(is_label(*variable) for variable in variables.items()):
        spelled = f"vars {short_digest(variables)}"
    description = str(test.get("description") or row.get("description") or "")
    return (
        scrubbed(description, secrets),
        scrubbed(spelled, secrets),
        f"assert {short_digest(test.get('assert') or [])}",
    )


def _hidden(row: Json) -> tuple[str, ...]:
    """What may be all that tells two tests apart, and cannot be shown."""
    variables = _variables(row)
    return _filled_in(row) if _REDACTED in str(variables) else "", *secrets_in(variables)


def _filled_in(row: Json) -> str:
    """The rendered prompt, less the words of its template where the label has them."""
    prompt = row.get("prompt") or {}
    text, filled = str(prompt.get("raw")), []
    for words in filter(None, _PLACEHOLDER.split(prompt.get("label") or "")):
        before, found, after = text.partition(words)
        if found:
            filled.append(before)
            text = after
    return "".join([*filled, text])


def _trials(rows: list[Json]) -> list[Json]:
    """A test's repeats, without the copies of one answer that came from the cache."""
    cached = [row for row in rows if _response(row).get("cached")]
    fresh = [row for row in rows if not _response(row).get("cached")]
    answers = {str(_response(row).get("output")) for row in cached}
    if len(answers) != 1:  # later versions cache each repeat apart
        return rows
    return fresh if answers <= {str(_response(row).get("output")) for row in fresh} else [cached[0], *fresh]


def _response(row: Json) -> Json:
    return row.get("response") or {}


def _grader_failed(grading: Json) -> bool:
    parts = filter(None, grading.get("componentResults") or ())
    return bool((grading.get("metadata") or {}).get("graderError")) or any(map(_grader_failed, parts))


def _errored(row: Json) -> bool:
    """Older logs have no `failureReason`, and the first that do leave it at 0 for a provider's error."""
    if _grader_failed(row.get("gradingResult") or {}):
        return True
    if reason := row.get("failureReason"):
        return reason == _ERRORED
    # `error` also holds the message of a failed assertion, which has a grading result.
    return not (row["success"] or row.get("gradingResult")) and row.get("error") not in (None, "No output")


def _episode(row: Json, test: str) -> Episode:
    outcome = None if _errored(row) else "pass" if row["success"] else "fail"
    facts = {"sample_id": row.get("testIdx"), "score": row.get("score") if outcome else None}
    facts |= {f"score_{name}": float(n) for name, n in (row.get("namedScores") or {}).items() if is_number(n)}
    if not _response(row).get("cached"):  # an answer from the cache cost nothing, and took no time
        usage, milliseconds = _response(row).get("tokenUsage") or {}, row.get("latencyMs")
        facts |= {
            "input_tokens": usage.get("prompt"),
            "output_tokens": usage.get("completion"),
            "total_tokens": usage.get("total"),
            "cost_usd": row.get("cost"),
            "latency_s": None if milliseconds is None else milliseconds / 1000,
        }
    metadata = _variables(row) | ((row.get("testCase") or {}).get("metadata") or {})
    return Episode((test,), outcome, row.get("error") or "error", facts, metadata)


HARNESS = Harness("promptfoo", ("test",), "pass", ("provider", "prompt"), recognises, read)
