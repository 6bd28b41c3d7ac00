"""EvalPlus: `eval_results.json`, with each solution's verdict on the base tests and on the added ones."""

import re
from collections.abc import Iterator

from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.source import Json, Source, has

_STATUS = {"pass": "pass", "success": "pass", "timeout": "timeout", "timed out": "timeout"}


def recognises(source: Source) -> bool:
    marked = source.mentions("eval", "base_status") or source.mentions("eval", "nfiles", "base")
    return marked and has(source.document, "eval", "hash")


def read(source: Source, choices: Choices) -> list[Part]:
    base_only = choices.among("tests", ["plus", "base"]) == ["base"]
    episodes = [
        _episode(task, index, base, None if base_only else plus)
        for task, results in source.document["eval"].items()
        for index, (base, plus) in enumerate(_verdicts(results))
    ]
    model = re.sub(r"[._]eval_results$", "", source.name)
    return [Part(source.path, model, episodes, subject={"model": model})]


def _verdicts(results: Json | list[Json]) -> Iterator[tuple[str, str | None]]:
    if isinstance(results, list):
        return ((solution["base_status"], solution.get("plus_status")) for solution in results)
    # Earlier versions keep two lists of [status, details].
    plus = results.get("plus") or [[None]] * len(results["base"])
    return ((one[0], other[0]) for one, other in zip(results["base"], plus, strict=True))


def _episode(task: str, index: int, base: str, plus: str | None) -> Episode:
    outcome = _STATUS.get(base, "fail")
    if outcome == "pass" and plus:
        outcome = _STATUS.get(plus, "fail_plus")
    # The `+` keeps a run of the base tests from being matched with one of the harder tests.
    return Episode((task.partition("/")[0] + "+" * bool(plus), task), outcome, None, {"solution": index})


HARNESS = Harness("EvalPlus", ("dataset", "task"), "pass", ("model", "tests"), recognises, read)
