"""tau-bench and tau2-bench: a reward for each trial of each task."""

from rundelta.base.errors import InputError
from rundelta.base.text import counted
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.scores import Scale, scale_of
from rundelta.readers.harness.source import Json, Source, has, total

# These endings are faults of the set-up or of the simulated user, and say nothing of the agent.
_BROKEN = {"infrastructure_error", "unexpected_error", "user_error"}
_TOLERANCE = 1e-6  # as in the harnesses' own test of success
_DISCARDED = "hallucination_discarded"  # tries that were run again, because the simulated user strayed


def _outcome(reward: float | None, scale: Scale) -> str | None:
    return scale.outcome(1 if reward and abs(reward - 1) <= _TOLERANCE else reward, "pass", "fail")


def recognises(source: Source) -> bool:
    marked = source.mentions("task_id", "reward", "info", "traj", opening=b"[")
    return marked and has(source.document[0], "task_id", "reward", "info", "traj")


def read(source: Source, choices: Choices) -> list[Part]:
    scale, episodes = scale_of(choices, "the reward", "higher"), []
    for trial in source.document:
        # An exception is logged with a reward of 0. Running out of steps is too, and is a real failure.
        info = trial["info"] or {}
        reward = None if "error" in info else trial["reward"]
        facts = {"trial": trial.get("trial"), "score": reward}
        episodes.append(Episode((trial["task_id"],), _outcome(reward, scale), info.get("error"), facts))
    # The file's name is the only record of the agent: `AGENT-MODEL-TEMPERATURE_range_FIRST-LAST_...`.
    agent, ranged, _ = source.name.partition("_range_")
    return [Part(source.path, source.name, episodes, subject={"model": agent} if ranged else {})]


def recognises_tau2(source: Source) -> bool:
    marked = source.mentions("info", "agent_info") or source.mentions("simulations")
    return marked and has(source.document, "info", "tasks")


def read_tau2(source: Source, choices: Choices) -> list[Part]:
    info, scale = source.document["info"], scale_of(choices, "the reward", "higher")
    domain = (info.get("environment_info") or {}).get("domain_name") or "unnamed"
    agent, user = info.get("agent_info") or {}, info.get("user_info") or {}
    kind = agent.get("implementation") or "unnamed"
    episodes = [_simulation(domain, run, scale) for run in _simulations(source)]
    absent = {task["id"] for task in source.document["tasks"]} - {e.condition[1] for e in episodes}
    part = Part(
        source.path,
        source.name,
        episodes,
        [f"Left out {counted(len(absent), f'{domain} task')} that never ran."] if absent else [],
        subject={"model": agent.get("llm") or kind},
        settings={"agent": kind, "user_llm": user.get("llm")} | (agent.get("llm_args") or {}),
        owns=[source.path.with_name(_DISCARDED)],
    )
    return [part]


def _simulations(source: Source) -> list[Json]:
    """Those in the file, or in the folder beside it. Its index stands in for a folder that was left behind."""
    if "simulations" in source.document:
        return source.document["simulations"]
    index = source.document.get("simulation_index") or []
    files = sorted(source.path.with_name("simulations").glob("*.json"))
    if files and (lost := {entry["id"] for entry in index} - {file.stem for file in files}):
        raise InputError(f"{source.path} lists simulations/{min(lost)}.json, which is missing; copy it again")
    return [Source(file).document for file in files] or [entry | {"reward_info": entry} for entry in index]


def _simulation(domain: str, run: Json, scale: Scale) -> Episode:
    ending = run.get("termination_reason")
    error = "skipped after an error" if run.get("skipped") else ending if ending in _BROKEN else None
    reward = None if error else (run.get("reward_info") or {}).get("reward")
    usage = [m.get("usage") or {} for m in run.get("messages") or () if m.get("role") == "assistant"]
    facts = {
        "sample_id": run.get("id"),
        **{key: run.get(key) for key in ("trial", "seed", "termination_reason")},
        "score": reward,
        "input_tokens": total(turn.get("prompt_tokens") for turn in usage),
        "output_tokens": total(turn.get("completion_tokens") for turn in usage),
        "cost_usd": run.get("agent_cost"),
        "latency_s": run.get("duration"),
    }
    return Episode((domain, run["task_id"]), _outcome(reward, scale), error, facts)


HARNESS = Harness("tau-bench", ("task",), "pass", ("pass_mark", "model"), recognises, read)
TAU2_HARNESS = Harness("tau2-bench", ("domain", "task"), "pass", HARNESS.keys, recognises_tau2, read_tau2)
