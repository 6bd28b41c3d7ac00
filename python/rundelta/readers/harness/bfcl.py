"""The Berkeley Function Calling Leaderboard: a score file, which holds totals and then only the failures."""

import re
from pathlib import Path
from typing import Any

from rundelta.base.errors import InputError
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.source import Json, Source, total

_TOTALS = re.compile(rb'\{"accuracy": ?[^,]*, ?"correct_count": ?\d+, ?"total_count": ?\d+[^\n]*(\n|$)')
_FILE = re.compile(r"(?:BFCL_v\d+_)?(?P<category>.+)_score")
_GROUPS = {
    "live",
    "non_live",
    "multi_turn",
    "agentic",
    "memory",
    "kv",
    "vector",
    "rec_sum",
    "format_sensitivity",
}
_USAGE = {"input_tokens": "input_token_count", "output_tokens": "output_token_count", "latency_s": "latency"}
_OUTAGE = "Error during inference"
MAX_CASES = 1_000_000


def recognises(source: Source) -> bool:
    return source.suffix != ".xml" and _TOTALS.match(source.head) is not None


def read(source: Source, choices: Choices) -> list[Part]:
    totals, *records = source.records()
    passed, cases = totals["correct_count"], totals["total_count"]
    if passed + len(records) != cases or cases > MAX_CASES:
        raise InputError(
            f"{source.path} counts {cases - passed:,} failures of {cases:,} and lists {len(records):,}; "
            f"evaluate it again, with at most {MAX_CASES:,} cases"
        )
    folder = next(one for one in source.path.absolute().parents if one.name not in _GROUPS)
    if named := _FILE.fullmatch(source.path.stem):
        category, model = named["category"], folder.name
    else:
        category, model = "unnamed", source.name
    failures = {record["id"]: record for record in records}
    answers, notes = _answers(source.path.absolute(), folder), []
    if len(answers) == cases and answers.keys() >= failures.keys():
        episodes = [_episode(category, id, failures.get(id), answer) for id, answer in answers.items()]
    else:
        notes = ["Score files name only the failures; with the result folder beside them, cases are matched."]
        episodes = [_episode(category, "any", record, {}) for record in [*records, *[None] * passed]]
    return [Part(source.path, model, episodes, notes, {"model": model}, launch=str(folder))]


def _answers(path: Path, model: Path) -> dict[Any, Json]:
    """`score/MODEL/.../NAME_score.json` was made from `result/MODEL/.../NAME_result.json`."""
    within = path.relative_to(model).with_name(path.name.replace("_score.", "_result."))
    file = model.parent.parent / "result" / model.name / within
    return {record["id"]: record for record in Source(file).records()} if file.is_file() else {}


def _sum(value: Any) -> float | None:
    """A conversation has a list of turns, each with a number for each step."""
    return total(map(_sum, value)) if isinstance(value, list) else value


def _episode(category: str, id: Any, failure: Json | None, answer: Json) -> Episode:
    said = [(failure or {}).get(key) for key in ("model_result_raw", "model_result")] + [answer.get("result")]
    # An outage is scored as an answer, which is even right where no call is wanted.
    down = any(isinstance(text, str) and text.startswith(_OUTAGE) for text in said)
    facts = {
        "sample_id": (failure or answer).get("id"),
        "valid": None if down else failure is None,
        "error_type": (failure or {}).get("error_type"),
        **{name: _sum(answer.get(key)) for name, key in _USAGE.items()},
    }
    outcome = None if down else "incorrect" if failure else "correct"
    return Episode((category, id), outcome, _OUTAGE, facts)


HARNESS = Harness("BFCL", ("category", "case"), "correct", ("model",), recognises, read)
