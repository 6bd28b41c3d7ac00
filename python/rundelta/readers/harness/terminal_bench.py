"""Terminal-Bench: `results.json` of the `tb` harness, and `result.json` of Harbor, which runs version 2."""

from datetime import datetime
from typing import Any

from rundelta.base.text import counted
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.source import Json, Source, beside, has


def recognises(source: Source) -> bool:
    if source.mentions("trial_name", "is_resolved"):
        return has(source.document, "results") or has(source.document, "task_id", "is_resolved")
    if source.mentions("trial_name", "task_checksum") or source.mentions("n_total_trials"):
        return has(source.document, "task_name", "agent_info") or has(source.document, "n_total_trials")
    return False


def read(source: Source, choices: Choices) -> list[Part]:
    document, folder = source.document, source.path.absolute().parent
    if "n_total_trials" in document:
        return _job(source)
    if "agent_info" in document:
        return [_harbor_trial(source, choices)]
    if "results" not in document:
        run = folder.parent.parent  # RUN/TASK/TRIAL/results.json
        return [Part(source.path, run.name, [_trial(document)], launch=str(run), fragment=True)]
    episodes = [_trial(trial) for trial in document["results"]]
    about = beside(source.path, "run_metadata.json")
    subject = {key: about[f"{key}_name"] for key in ("agent", "model") if about.get(f"{key}_name")}
    absent = set(about.get("task_ids") or ()) - {episode.condition[0] for episode in episodes}
    notes = [f"Left out {counted(len(absent), 'task')} that never ran."] if absent else []
    return [Part(source.path, source.name, episodes, notes, subject)]


def _episode(task: str, resolved: bool | None, mode: str | None, start: Any, end: Any) -> Episode:
    """The tests still run after the agent's time is up, so a trial that timed out can be resolved."""
    if resolved:
        outcome = "resolved"
    elif mode in ("agent_timeout", "AgentTimeoutError"):
        outcome = "agent_timeout"
    else:
        outcome = None if resolved is None else "unresolved"
    seconds = None
    if start and end:
        seconds = (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
    return Episode((task,), outcome, mode, {"failure_mode": mode, "agent_s": seconds})


def _trial(trial: Json) -> Episode:
    mode = None if trial.get("failure_mode") in ("unset", "none") else trial.get("failure_mode")
    times = trial.get("agent_started_at"), trial.get("agent_ended_at")
    return _episode(trial["task_id"], trial.get("is_resolved"), mode, *times)


def _job(source: Source) -> list[Part]:
    """A job's own file holds totals. Its trials are read from theirs."""
    if any(source.path.parent.glob("*/result.json")):
        return []
    return [
        Part(source.path, source.name, [], ["it holds only totals; give the job's folder, with its trials."])
    ]


def _harbor_trial(source: Source, choices: Choices) -> Part:
    trial, job = source.document, source.path.absolute().parent.parent
    rewards = (trial.get("verifier_result") or {}).get("rewards") or {}
    metric = choices.one("metric", list(rewards), source.path)
    # Harbor disowns a reward that follows a fault such as a rate limit.
    valid = metric is not None and trial.get("reward_valid", True)
    resolved = choices.passes(rewards[metric], source.path) if valid else None
    mode = (trial.get("exception_info") or {}).get("exception_type")
    times = trial.get("agent_execution") or {}
    episode = _episode(trial["task_name"], resolved, mode, times.get("started_at"), times.get("finished_at"))
    agent = trial["agent_info"]
    subject = {"agent": agent["name"], "model": (agent.get("model_info") or {}).get("name") or "none"}
    return Part(source.path, job.name, [episode], subject=subject, launch=str(job), fragment=True)


HARNESS = Harness(
    name="Terminal-Bench",
    axes=("task",),
    success="resolved",
    failures=("unresolved", "agent_timeout"),
    keys=("metric", "pass_mark", "agent", "model"),
    recognises=recognises,
    read=read,
)
