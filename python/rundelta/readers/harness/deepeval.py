"""DeepEval: a saved test run."""

import re

from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.names import content_name, numbered, scrubbed, secrets_in, told_apart
from rundelta.readers.harness.scores import is_number
from rundelta.readers.harness.source import Json, Source, has

# DeepEval numbers the cases that have no name, and pytest numbers the objects that it is parametrised with.
_POSITION = re.compile(r"test_case_\d+$|\[(.*-)?\w*(case|golden)\d+[]-]")


def recognises(source: Source) -> bool:
    return source.mentions("testCases") and has(_run(source), "testCases")


def _run(source: Source) -> Json:
    return source.document.get("testRunData", source.document)


def read(source: Source, choices: Choices) -> list[Part]:
    run = _run(source)
    cases = [*run["testCases"], *(run.get("conversationalTestCases") or ())]
    cases.sort(key=lambda case: case.get("order") or 0)
    names = numbered(told_apart([_traits(case) for case in cases]))
    episodes = [_episode(case, name) for case, name in zip(cases, names, strict=True)]
    settings = {"dataset": run.get("datasetAlias")} | (run.get("hyperparameters") or {})
    return [Part(source.path, source.name.lstrip("."), episodes, settings=settings)]


def _metadata(case: Json) -> Json:
    return case.get("metadata") or case.get("additionalMetadata") or {}


def _shown(text: str, case: Json) -> str:
    return scrubbed(text, secrets_in(_metadata(case)))


def _traits(case: Json) -> tuple[str, str]:
    opening = (turn["content"] for turn in case.get("turns") or () if turn.get("role") == "user")
    text = case.get("input") or case.get("scenario") or next(opening, "")
    name = "" if _POSITION.search(case["name"]) else case["name"]
    return _shown(name, case), content_name(_shown(text, case))


def _episode(case: Json, name: str) -> Episode:
    metrics = case.get("metricsData") or []
    # A judge that could not be reached fails its case. A metric marked flaky decides nothing.
    error = next(
        (metric["error"] for metric in metrics if metric.get("error") and not metric.get("flaky")), None
    )
    outcome = None if error else {True: "pass", False: "fail", None: None}[case.get("success")]
    scores = {f"score_{m['name']}": float(m["score"]) for m in metrics if is_number(m.get("score"))}
    facts = {
        "score": metrics[0].get("score") if len(metrics) == 1 else None,
        **scores,
        "cost_usd": case.get("tokenCost"),
        "latency_s": case.get("completionTime"),
    }
    own = _shown(case["name"], case)
    return Episode((own,), outcome, error, facts, _metadata(case), None if name == own else name)


HARNESS = Harness("DeepEval", ("test",), "pass", ("match",), recognises, read)
