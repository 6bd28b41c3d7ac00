"""Terminal-Bench: `results.json` of the `tb` harness, and `result.json` of Harbor, which runs version 2."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from rundelta.base.text import counted
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.scores import KEYS, names_harm, scale_of, score_facts
from rundelta.readers.harness.source import Json, Source, beside, has, total

# Harbor disowns the reward that follows one of these faults. From 0.25 it says so, in `reward_valid`.
_DISOWNING = {
    f"{fault}Error"
    for faults in (
        "Api ApiConnection ApiConnectionClosed ApiInternalServer ApiOverloaded ApiProviderResourceNotFound",
        "ApiRateLimit ApiResponseStalled ApiUsageLimit UnknownApi NetworkConnection UnsupportedModelParameters",
        "API APIConnection APIResponseValidation Authentication BadRequest BudgetExceeded InternalServer",
        "NotFound PermissionDenied RateLimit ServiceUnavailable UnprocessableEntity UnsupportedParams",
        "AgentAuthentication AgentSetupTimeout Cancelled DspyImport MissingExtra ModelNotFound Regrade",
        "EnvironmentStartTimeout GKEExecStreamClosed GKEPodNotFound Healthcheck MemoryLimitExceeded",
        "RuntimeRequest SandboxBuildFailed SandboxLikelyOutOfMemory ServiceOperationsUnsupported SSHAccess",
        "VercelScope AddTestsDir DownloadVerifierDir RewardFileEmpty RewardFileNotFound VerifierOutputParse",
        "VerifierTimeout",
    )
    for fault in faults.split()
} | {"Timeout"}
_USAGE = {"input_tokens": "n_input_tokens", "output_tokens": "n_output_tokens", "cost_usd": "cost_usd"}
_NAME_LENGTH = 32  # of the task's name that a trial's name keeps


def recognises(source: Source) -> bool:
    if source.mentions("trial_name", "is_resolved"):
        return has(source.document, "results") or has(source.document, "task_id", "is_resolved")
    if source.mentions("trial_name", "task_checksum") or source.mentions("n_total_trials"):
        return has(source.document, "task_name", "agent_info") or has(source.document, "n_total_trials")
    return False


def read(source: Source, choices: Choices) -> list[Part]:
    document = source.document
    if "n_total_trials" in document:
        return _job(source, choices)
    if "agent_info" in document:
        return [_trial_folder(source.path, document, choices)]
    if "results" not in document:
        run = source.folder.parent.parent  # RUN/TASK/TRIAL/results.json
        return [Part(source.path, run.name, [_trial(document)], launch=str(run), fragment=True)]
    episodes = [_trial(trial) for trial in document["results"]]
    about = beside(source.path, "run_metadata.json")
    subject = {key: about[f"{key}_name"] for key in ("agent", "model") if about.get(f"{key}_name")}
    absent = set(about.get("task_ids") or ()) - {episode.condition[0] for episode in episodes}
    notes = [f"Left out {counted(len(absent), 'task')} that never ran."] if absent else []
    settings = {"dataset": about.get("dataset_name")} | (about.get("agent_kwargs") or {})
    return [Part(source.path, source.name, episodes, notes, subject, settings=settings)]


def _episode(task: str, outcome: str | None, mode: str | None, seconds: float | None, facts: Json) -> Episode:
    """The tests still run after the agent's time is up, so a trial that timed out can be resolved."""
    if outcome in (None, "unresolved") and mode in ("agent_timeout", "AgentTimeoutError"):
        outcome = "agent_timeout"
    return Episode(
        (task,), outcome, mode, {"failure_mode": mode, "agent_s": seconds, "latency_s": seconds} | facts
    )


def _seconds(start: Any, end: Any) -> float | None:
    return (
        (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds()
        if start and end
        else None
    )


def _trial(trial: Json) -> Episode:
    mode = None if trial.get("failure_mode") in ("unset", "none") else trial.get("failure_mode")
    outcome = {True: "resolved", False: "unresolved", None: None}[trial.get("is_resolved")]
    seconds = _seconds(trial.get("agent_started_at"), trial.get("agent_ended_at"))
    facts = {key: trial.get(f"total_{key}") for key in ("input_tokens", "output_tokens")}
    return _episode(trial["task_id"], outcome, mode, seconds, facts | {"sample_id": trial.get("trial_name")})


def _job(source: Source, choices: Choices) -> list[Part]:
    """A job's trials, from the fullest record that is at hand."""
    files = map(Source, sorted(source.path.parent.glob("*/result.json")))
    parts = [_trial_folder(f.path, f.document, choices) for f in files if has(f.document, "agent_info")]
    if not parts:
        trials = source.document.get("trial_results") or _listed_trials(source.document)
        parts = [
            _harbor_trial(source.path, trial, source.name, str(source.path), choices) for trial in trials
        ]
    if not parts:
        return [
            Part(
                source.path,
                source.name,
                [],
                ["it holds only totals; give the job's folder, with its trials."],
            )
        ]
    if (absent := source.document["n_total_trials"] - len(parts)) > 0:
        parts[0].notes.append(f"Left out {counted(absent, 'trial')} of which the job has no result.")
    if any(len(part.episodes[0].condition[0]) == _NAME_LENGTH for part in parts if part.path == source.path):
        parts[0].notes.append(
            f"A job's file cuts tasks' names at {_NAME_LENGTH} characters; its folder has them whole."
        )
    return parts


def _listed_trials(job: Json) -> Iterator[Json]:
    """A job's totals list its trials' names under each reward and each exception."""
    for key, stats in ((job.get("stats") or {}).get("evals") or {}).items():
        agent, *model, dataset = key.split("__")
        rewards, faults = defaultdict(dict), {}
        for metric, by_value in (stats.get("reward_stats") or {}).items():
            for value, names in by_value.items():
                for name in names:
                    rewards[name][metric] = float(value)
        for fault, names in (stats.get("exception_stats") or {}).items():
            faults |= {name: {"exception_type": fault} for name in names}
        for name in sorted(rewards.keys() | faults.keys()):
            yield {
                "task_name": name.rpartition("__")[0] or name,
                "trial_name": name,
                "source": dataset,
                "agent_info": {"name": agent, "model_info": {"name": "__".join(model)}},
                "verifier_result": {"rewards": rewards.get(name)},
                "exception_info": faults.get(name),
            }


def _trial_folder(path: Path, trial: Json, choices: Choices) -> Part:
    job = path.absolute().parent.parent
    part = _harbor_trial(path, trial, job.name, str(job), choices)
    # Agents and verifiers leave reports of their own, in other harnesses' formats.
    part.owns = [path.parent, *map(path.with_name, ("agent", "artifacts", "steps", "verifier"))]
    return part


def _harbor_trial(path: Path, trial: Json, job: str, launch: str, choices: Choices) -> Part:
    steps = [trial, *(trial.get("step_results") or ())]
    faults = [step["exception_info"]["exception_type"] for step in steps if step.get("exception_info")]
    valid = trial.get("reward_valid", _DISOWNING.isdisjoint(faults))
    rewards = ((trial.get("verifier_result") or {}).get("rewards") if valid else None) or {}
    metric = choices.one("metric", list(rewards), path) or ""
    scale = scale_of(choices, f"{metric} of {path}", usual=None if names_harm(metric) else "higher")
    usage = (
        [trial["agent_result"]] if trial.get("agent_result") else [s.get("agent_result") or {} for s in steps]
    )
    facts = {"sample_id": trial.get("trial_name"), "dataset": trial.get("source")}
    facts |= score_facts(rewards.get(metric), rewards)
    facts |= {name: total(step.get(key) for step in usage) for name, key in _USAGE.items()}
    times = [step.get("agent_execution") or {} for step in steps]
    seconds = total(_seconds(time.get("started_at"), time.get("finished_at")) for time in times)
    outcome = scale.outcome(rewards.get(metric), "resolved", "unresolved")
    agent, config = trial["agent_info"], (trial.get("config") or {}).get("agent") or {}
    return Part(
        path,
        job,
        [_episode(trial["task_name"], outcome, next(iter(faults), None), seconds, facts)],
        subject={"agent": agent["name"], "model": (agent.get("model_info") or {}).get("name") or "none"},
        settings={"provider": (agent.get("model_info") or {}).get("provider")} | (config.get("kwargs") or {}),
        arguments={"dataset": trial.get("source")},
        launch=launch,
        fragment=True,
        better=scale.better,
    )


HARNESS = Harness(
    name="Terminal-Bench",
    axes=("task",),
    success="resolved",
    keys=("agent", "model", "arguments", "metric", *KEYS),
    recognises=recognises,
    read=read,
)
