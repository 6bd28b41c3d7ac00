"""promptfoo: `--output` as JSON or JSONL. Each provider and prompt, a column of its table, is a run."""

import json
from collections import Counter, defaultdict
from typing import Any

from rundelta.base.canonical import digest
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.frame import MAX_LABEL, is_label
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.source import Json, Source, has

_ERRORED = 2  # ResultFailureReason.ERROR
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
    columns = defaultdict(list)
    for row, test in zip(rows, _test_names(rows), strict=True):
        columns[row.get("promptIdx", 0), _provider(row), _prompt(row)].append(_episode(row, test))
    varies = [len({column[place] for column in columns}) > 1 for place in (1, 2)]
    parts, seen = [], Counter()
    for (_, provider, prompt), episodes in sorted(columns.items()):
        # Providers that differ only in their settings share a name unless they were given labels.
        seen[provider, prompt] += 1
        twin = f"-{seen[provider, prompt]}" if seen[provider, prompt] > 1 else ""
        words = [
            source.name,
            *(word for word, shown in zip((provider, prompt), varies, strict=True) if shown),
        ]
        subject = {"provider": provider + twin, "prompt": prompt}
        note = f"Provider {provider + twin}, prompt {prompt}."
        parts.append(Part(source.path, "-".join(words) + twin, episodes, [note], subject))
    return parts or [Part(source.path, source.name, [])]


def _provider(row: Json) -> str:
    provider = row.get("provider") or {}
    return provider.get("label") or provider.get("id") or "unnamed"


def _prompt(row: Json) -> str:
    """The prompt's label, or a digest where that is the prompt's own text, as it is by default."""
    prompt = row.get("prompt") or {}
    label = prompt.get("label") or prompt.get("display") or ""
    named = is_label("label", label) and "{{" not in label and label != prompt.get("raw")
    return label if label and named else f"prompt-{_short_digest(label)}"


def _short_digest(value: Any) -> str:
    return digest(json.dumps(value, sort_keys=True))[:10]


def _variables(row: Json) -> Json:
    variables = (row.get("testCase") or {}).get("vars") or row.get("vars") or {}
    return {name: value for name, value in sorted(variables.items()) if name not in _RUNTIME_VARS}


def _test_names(rows: list[Json]) -> list[str]:
    """Name each test by the fewest of its description, variables and assertions that tell it apart.

    `testIdx` will not do: it counts repeats, and moves when a test is added.
    """
    identities = [_identity(row) for row in rows]
    sharing = Counter(identity[:length] for identity in set(identities) for length in (1, 2, 3))
    names = []
    for identity in identities:
        length = next(n for n in (1, 2, 3) if sharing[identity[:n]] == 1 and any(identity[:n]))
        names.append(" | ".join(filter(None, identity[:length])))
    return names


def _identity(row: Json) -> tuple[str, str, str]:
    test, variables = row.get("testCase") or {}, _variables(row)
    spelled = ", ".join(f"{name}={value}" for name, value in variables.items())
    if len(spelled) > MAX_LABEL or not all(is_label(*variable) for variable in variables.items()):
        spelled = f"vars {_short_digest(variables)}"
    description = test.get("description") or row.get("description") or ""
    return str(description), spelled, f"assert {_short_digest(test.get('assert') or [])}"


def _errored(row: Json) -> bool:
    """Older logs have no `failureReason`, and the first that do leave it at 0 for a provider's error."""
    if reason := row.get("failureReason"):
        return reason == _ERRORED
    # `error` also holds the message of a failed assertion, which has a grading result.
    return not (row["success"] or row.get("gradingResult")) and row.get("error") not in (None, "No output")


def _episode(row: Json, test: str) -> Episode:
    outcome = None if _errored(row) else "pass" if row["success"] else "fail"
    facts = {"score": row.get("score"), "latency_ms": row.get("latencyMs"), "cost": row.get("cost")}
    metadata = _variables(row) | ((row.get("testCase") or {}).get("metadata") or {})
    return Episode((test,), outcome, row.get("error") or "error", facts, metadata)


HARNESS = Harness(
    name="promptfoo",
    axes=("test",),
    success="pass",
    failures=("fail",),
    keys=("provider", "prompt"),
    recognises=recognises,
    read=read,
)
