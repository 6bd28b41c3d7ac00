"""SWE-bench: the harness's run and instance reports, and the leaderboard's results."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rundelta.base.errors import InputError
from rundelta.readers.harness.choices import Choices, option
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.source import Json, Source, check_size, has

_ID = r"[\w.-]{1,100}__[\w.-]{1,200}"
_VERDICTS = re.compile(rf'"{_ID}"\s*:\s*\{{[^{{}}]{{0,1000}}"resolved"'.encode())
_LISTED = re.compile(rf'(?:^|")({_ID}-\d+)(?:"|,|\r?$)', re.MULTILINE)
# sb-cli saves SUBSET__SPLIT__RUN_ID.json, and the run id is all that tells of the model.
_SB_CLI = re.compile(r"(?P<dataset>swe-bench[\w-]*?__(?:dev|test))__(?P<model>.+)")
_FAILURES = ("unresolved", "empty_patch")
_FACTS = {"cost_usd": "cost", "cost": "cost", "api_calls": "api_calls"}
# The lists of a run report and of a leaderboard entry, with the outcome or error of each. The last wins.
_LISTS = {
    "generated": "unresolved",
    "unresolved_ids": "unresolved",
    "no_generation": "empty_patch",
    "empty_patch_ids": "empty_patch",
    "no_logs": "no logs",
    "install_fail": "installation failed",
    "reset_failed": "reset failed",
    "test_errored": "tests errored",
    "test_timeout": "tests timed out",
    "failed_ids": "evaluation failed",
    "error_ids": "evaluation failed",
    "infra_failure_ids": "infrastructure failure",
    "resolved": "resolved",
    "resolved_ids": "resolved",
}


def recognises(source: Source) -> bool:
    if source.mentions("resolved_instances") or source.mentions("unresolved_ids"):
        return has(source.document, "resolved_ids", "unresolved_ids", "error_ids")
    if source.mentions("no_generation"):
        return has(source.document, "no_generation", "resolved")
    if source.mentions("leaderboards"):
        return has(source.document, "leaderboards")
    return source.mentions("resolved") and _VERDICTS.search(source.head) is not None


def read(source: Source, choices: Choices) -> list[Part]:
    document = source.document
    if "resolved_ids" in document:
        return [_run_report(source)]
    if "no_generation" in document:
        return [_leaderboard_entry(source, choices)]
    if any(has(verdict, "resolved") for verdict in document.values()):
        is_report = source.path.name == "report.json"
        return [
            _instance_report(source) if is_report else Part(source.path, source.name, _verdicts(document))
        ]
    if "leaderboards" in document:
        entries = [entry for board in document["leaderboards"] for entry in board["results"]]
        document = {e.get("folder") or e["name"]: e.get("per_instance_details") for e in entries}
    return [
        Part(source.path, name, _verdicts(run), [], {"model": name}) for name, run in document.items() if run
    ]


def _episode(instance: str, status: str, facts: Mapping[str, Any]) -> Episode:
    repo = instance.rsplit("-", 1)[0].replace("__", "/")
    return Episode((repo, instance), status if status in ("resolved", *_FAILURES) else None, status, facts)


def _listed(document: Json, others: Collection[str] = ()) -> list[Episode]:
    statuses = dict.fromkeys(others, "unresolved")
    if "with_logs" in document:  # the earliest entries do not list the patches that were never evaluated
        unevaluated = set(document.get("generated") or ()) - set(document["with_logs"])
        document = {"no_logs": unevaluated} | document
    for key, status in _LISTS.items():
        statuses |= dict.fromkeys(document.get(key) or (), status)
    return [_episode(instance, status, {}) for instance, status in sorted(statuses.items())]


def _instance_report(source: Source) -> Part:
    run = source.folder.parent  # MODEL/INSTANCE/report.json
    notes = ["Instance reports omit empty patches and errors; the run report has them."]
    episodes = _verdicts(source.document)
    return Part(source.path, run.name, episodes, notes, {"model": run.name}, launch=str(run), fragment=True)


def _run_report(source: Source) -> Part:
    episodes = _listed(source.document)
    total = source.document.get("total_instances", 0)
    partial = (
        f"{source.path.name} ran {len(episodes):,} of {total:,} instances; the rest neither pass nor fail."
    )
    notes = [partial] if len(episodes) < total else []
    if named := _SB_CLI.fullmatch(source.path.stem):
        return Part(source.path, source.name, episodes, notes, named.groupdict())
    model = source.path.stem.rpartition(".")[0]  # MODEL.RUN_ID.json
    return Part(source.path, source.name, episodes, notes, {"model": model} if model else {})


def _leaderboard_entry(source: Source, choices: Choices) -> Part:
    """ENTRY/results/results.json, which in its later form does not list the unresolved instances."""
    folder = source.folder
    entry = folder.parent if folder.name == "results" else folder
    name = entry.name if source.path.stem == "results" else source.name
    if listed_in := choices.text("instances"):
        others = _instances_in(Path(listed_in))
    else:
        others = [path.name for path in entry.glob("logs/*__*") if path.is_dir()]
    if not others and "generated" not in source.document:
        example = option("instances", "ids.txt")
        advice = f"it omits the unresolved instances; name a file that lists them all, as in {example}"
        return Part(source.path, name, [], [advice])
    return Part(source.path, name, _listed(source.document, others), subject={"model": name})


def _instances_in(path: Path) -> list[str]:
    if not path.is_file():
        raise InputError(f"instances names {path}, which is not a file; give a list of instance ids")
    check_size(path.stat().st_size, path)
    return _LISTED.findall(path.read_text(encoding="utf-8-sig"))


def _verdicts(verdicts: Json) -> list[Episode]:
    return [
        _episode(
            instance, _status(verdict), {name: verdict[key] for name, key in _FACTS.items() if key in verdict}
        )
        for instance, verdict in verdicts.items()
    ]


def _status(verdict: Json) -> str:
    if verdict.get("resolved"):
        return "resolved"
    if verdict.get("infra_failure"):
        return _LISTS["infra_failure_ids"]
    if verdict.get("patch_is_None"):
        return "empty_patch"
    return "unscored" if verdict.get("resolved") is None else "unresolved"


HARNESS = Harness(
    name="SWE-bench",
    axes=("repo", "instance_id"),
    success="resolved",
    keys=("model", "dataset", "instances"),
    recognises=recognises,
    read=read,
)
