"""tau-bench and tau2-bench: a reward for each trial of each task."""

import math

from rundelta.base.text import counted
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.source import Json, Source, has

# These endings are faults of the set-up or of the simulated user, and say nothing of the agent.
_BROKEN = {"infrastructure_error", "unexpected_error", "user_error"}
_TOLERANCE = 1e-6  # as in the harnesses' own test of success


def _outcome(reward: float | None, choices: Choices, source: Source) -> str | None:
    if reward is None or math.isnan(reward):
        return None
    return "pass" if choices.passes(1 if abs(reward - 1) <= _TOLERANCE else reward, source.path) else "fail"


def recognises(source: Source) -> bool:
    marked = source.mentions("task_id", "reward", "info", "traj", opening=b"[")
    return marked and has(source.document[0], "task_id", "reward", "info", "traj")


def read(source: Source, choices: Choices) -> list[Part]:
    episodes = []
    for trial in source.document:
        # An exception is logged with a reward of 0. Running out of steps is too, and is a real failure.
        info = trial["info"] or {}
        outcome = None if "error" in info else _outcome(trial["reward"], choices, source)
        episodes.append(
            Episode((trial["task_id"],), outcome, info.get("error"), {"trial": trial.get("trial")})
        )
    # The file's name is the only record of the agent: `AGENT-MODEL-TEMPERATURE_range_FIRST-LAST_...`.
    agent, ranged, _ = source.name.partition("_range_")
    return [Part(source.path, source.name, episodes, subject={"model": agent} if ranged else {})]


def recognises_tau2(source: Source) -> bool:
    marked = source.mentions("info", "agent_info") or source.mentions("simulations")
    return marked and has(source.document, "info", "tasks", "simulations")


def read_tau2(source: Source, choices: Choices) -> list[Part]:
    info = source.document["info"]
    domain = (info.get("environment_info") or {}).get("domain_name") or "unnamed"
    agent = info.get("agent_info") or {}
    model = agent.get("llm") or agent.get("implementation") or "unnamed"
    episodes = [_simulation(domain, run, choices, source) for run in source.document["simulations"]]
    absent = {task["id"] for task in source.document["tasks"]} - {e.condition[1] for e in episodes}
    notes = [f"Left out {counted(len(absent), f'{domain} task')} that never ran."] if absent else []
    return [Part(source.path, source.name, episodes, notes, {"model": model})]


def _simulation(domain: str, run: Json, choices: Choices, source: Source) -> Episode:
    ending = run.get("termination_reason")
    error = "skipped after an error" if run.get("skipped") else ending if ending in _BROKEN else None
    outcome = None if error else _outcome((run.get("reward_info") or {}).get("reward"), choices, source)
    facts = {key: run.get(key) for key in ("trial", "seed", "termination_reason", "duration", "agent_cost")}
    return Episode((domain, run["task_id"]), outcome, error, facts)


HARNESS = Harness("tau-bench", ("task",), "pass", ("fail",), ("pass_mark", "model"), recognises, read)
TAU2_HARNESS = Harness(
    "tau2-bench", ("domain", "task"), "pass", ("fail",), ("pass_mark", "model"), recognises_tau2, read_tau2
)
