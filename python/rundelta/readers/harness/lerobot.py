"""LeRobot: the `eval_info.json` of `lerobot-eval`."""

from collections.abc import Iterator

from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.source import Json, Source, has

_LISTS = {"success": "successes", "sum_reward": "sum_rewards", "max_reward": "max_rewards"}


def recognises(source: Source) -> bool:
    if source.mentions("per_task", "task_group", "sum_rewards"):
        return has(source.document, "per_task")
    return source.mentions("per_episode", "episode_ix") and has(source.document, "per_episode")


def read(source: Source, choices: Choices) -> list[Part]:
    # Earlier versions evaluate one task, which they do not name.
    episodes = [_episode("unnamed", 0, record) for record in source.document.get("per_episode") or ()]
    for task in source.document.get("per_task") or ():
        episodes += [
            _episode(task["task_group"], task["task_id"], record) for record in _records(task["metrics"])
        ]
    return [Part(source.path, source.name, episodes)]


def _records(metrics: Json) -> Iterator[Json]:
    lists = {name: metrics[key] for name, key in _LISTS.items() if key in metrics}
    for index, values in enumerate(zip(*lists.values(), strict=True)):
        yield dict(zip(lists, values, strict=True)) | {"episode_ix": index}


def _episode(group: str, task: int, record: Json) -> Episode:
    facts = {"sample_id": record["episode_ix"], "score": record.get("sum_reward")}
    facts |= {key: record[key] for key in ("max_reward", "seed") if key in record}
    outcome = {True: "success", False: "failure", None: None}[record["success"]]
    return Episode((group, task), outcome, None, facts)


HARNESS = Harness("LeRobot", ("task_group", "task_id"), "success", (), recognises, read)
