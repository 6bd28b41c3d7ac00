"""SWE-bench: the harness's run reports."""

from rundelta.ingest.harness.choices import Choices
from rundelta.ingest.harness.log import Episode, Harness, Part
from rundelta.ingest.harness.source import Source, has


def recognises(source: Source) -> bool:
    return source.mentions("resolved_instances") and has(source.document, "resolved_ids")


def read(source: Source, choices: Choices) -> list[Part]:
    episodes = [
        Episode((instance.rpartition("-")[0], instance), None if kind == "error" else kind, "harness error")
        for kind in ("resolved", "unresolved", "empty_patch", "error")
        for instance in source.document[f"{kind}_ids"]
    ]
    return [Part(source.path, source.name, episodes)]


HARNESS = Harness(
    "SWE-bench", ("repo", "instance_id"), "resolved", ("unresolved", "empty_patch"), (), recognises, read
)
