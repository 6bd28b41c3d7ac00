"""HELM: a run's `per_instance_stats.json`, and the `run_spec.json` beside it."""

import re
from collections import defaultdict

from rundelta.base.text import counted
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.frame import keys_of
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.scores import KEYS, names_merit, scale_of, score_facts
from rundelta.readers.harness.source import Json, Source, beside, has

_USAGE = {
    "input_tokens": "num_prompt_tokens",
    "output_tokens": "num_output_tokens",
    "latency_s": "inference_runtime",
}
_BOOKKEEPING = re.compile(
    r"(num|finish_reason|inference|training)_.*|batch_size|prompt_truncated|max_prob|predicted_index|logprob"
)
# Most scenarios compute all of these, whatever else they are judged by.
_MATCHES = re.compile(r"(quasi_)?(prefix_)?exact_match(@\d+)?")
_MODEL = re.compile(r"(?<=[:,])model(_deployment)?=[^,]*,?")


def recognises(source: Source) -> bool:
    marked = source.mentions("instance_id", "train_trial_index", "stats", opening=b"[")
    return marked and has(source.document[0], "instance_id", "stats")


def read(source: Source, choices: Choices) -> list[Part]:
    spec = beside(source.path, "run_spec.json")
    scenario = _MODEL.sub("", spec.get("name", "unnamed")).rstrip(":,")
    model = (spec.get("adapter_spec") or {}).get("model") or source.name
    if not (choices.allows("task", scenario) & choices.allows("model", model)):
        return []
    trials, perturbed = _trials(source.document)
    names = [name for name in keys_of(trials.values()) if not _BOOKKEEPING.fullmatch(name)]
    main = [name for name in names if not _MATCHES.fullmatch(name)] or {"exact_match"}.intersection(names)
    metric = choices.one("metric", names, f"task {scenario!r}", main)
    if metric is None:
        return [Part(source.path, model, [], ["it has no metric that scores an instance."])]
    scale = scale_of(
        choices, f"{metric} of task {scenario!r}", usual="higher" if names_merit(metric) else None
    )
    episodes = []
    for (instance, trial), stats in trials.items():
        facts = {"trial": trial} | {name: stats.get(key) for name, key in _USAGE.items()}
        facts |= score_facts(stats.get(metric), {name: stats.get(name) for name in names})
        outcome = scale.outcome(stats.get(metric), "correct", "incorrect")
        episodes.append(Episode((scenario, instance), outcome, None, facts))
    notes = [f"Task {scenario}: metric {metric}."]
    if perturbed:
        notes.append(f"Task {scenario}: left out {counted(perturbed, 'perturbed copy', 'perturbed copies')}.")
    suite = str(source.folder.parent)
    return [Part(source.path, model, episodes, notes, {"model": model}, launch=suite, better=scale.better)]


def _trials(records: list[Json]) -> tuple[dict[tuple[str, int], Json], int]:
    """Each trial's statistics, which come in a record for each class of metric; and how many were perturbed."""
    trials, perturbed = defaultdict(dict), set()
    for record in records:
        key = record["instance_id"], record["train_trial_index"]
        if record.get("perturbation"):
            perturbed.add((key, str(record["perturbation"])))
        else:
            stats = [
                stat for stat in record["stats"] if "mean" in stat and not stat["name"].get("perturbation")
            ]
            trials[key] |= {stat["name"]["name"]: stat["mean"] for stat in stats}
    return trials, len(perturbed)


HARNESS = Harness(
    "HELM", ("task", "instance_id"), "correct", ("task", "model", "metric", *KEYS), recognises, read
)
