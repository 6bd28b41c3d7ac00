"""Which files make one run, what it is called, and what is said about it."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from rundelta.base.errors import InputError, listing
from rundelta.base.text import counted, printable
from rundelta.ingest.harness.choices import Choices, option
from rundelta.ingest.harness.frame import to_frame
from rundelta.ingest.harness.log import Harness, Log, Part

Run = list[Part]
T = TypeVar("T")


def to_logs(found: dict[Harness, list[Part]], choices: Choices) -> list[Log]:
    files = choices.among("files", ["merge", "separate"])
    runs: list[tuple[Harness, Run]] = []
    skipped: list[str] = []
    for harness, parts in found.items():
        wanted = [part for part in parts if _is_wanted(part, choices)]
        kept = _last_attempts([part for part in wanted if part.episodes], skipped)
        skipped += [
            f"Skipped {p.path}: {' '.join(p.notes) or 'no episodes.'}" for p in wanted if not p.episodes
        ]
        runs += [(harness, run) for run in _runs(kept, files)]
    names = _names([run for _, run in runs])
    chosen = [(name, *run) for name, run in zip(names, runs, strict=True) if choices.allows("run", name)]
    choices.settle([*dict.fromkeys(key for harness in found for key in harness.keys), "run", "files"])
    if not chosen:
        reason = (
            skipped[0] if skipped else "Give the harness's per-sample logs, and choices that fit one run."
        )
        raise InputError(f"found no episodes. {reason}")
    if not files and len({_subject(run) for _, _, run in chosen}) < len(chosen):
        skipped.append(
            f"Files that repeat tasks are separate runs; {option('files', 'merge')} makes them trials of one."
        )
    return [_log(*run, skipped if run is chosen[-1] else [], choices.pass_mark) for run in chosen]


def _is_wanted(part: Part, choices: Choices) -> bool:
    # Every key is asked, so that each learns its options.
    return False not in [choices.allows(key, value) for key, value in part.subject.items()]


def _last_attempts(parts: list[Part], skipped: list[str]) -> list[Part]:
    kept = []
    for attempts in _grouped(parts, lambda p: p.attempt[0] if p.attempt else (p.path.resolve(), p.name)):
        last = max(attempts, key=lambda part: part.attempt or ())
        kept.append(last)
        skipped += [
            f"Skipped {p.path}: {last.path} repeats or retries it." for p in attempts if p is not last
        ]
    return kept


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _subject(run: Run) -> Hashable:
    return tuple(run[0].subject.items())


def _runs(parts: list[Part], files: list[str]) -> list[Run]:
    runs = [[part] for part in parts]
    if "separate" in files:
        return runs
    if "merge" in files:
        return _grouped(parts, lambda part: _subject([part]))
    for key in (lambda run: (_subject(run), run[0].launch), _subject):
        runs = [joined for group in _grouped(runs, key) for joined in _join_shards(group)]
    return runs


def _join_shards(runs: list[Run]) -> list[Run]:
    """Join the runs that share no task, wherever there is only one way to do so."""
    if len(runs) == 1:
        return runs
    tasks = [{episode.condition for part in run for episode in part.episodes} for run in runs]
    fits = [
        frozenset(j for j, other in enumerate(tasks) if i == j or own.isdisjoint(other))
        for i, own in enumerate(tasks)
    ]
    agreed = Counter(fits)
    groups = _grouped(range(len(runs)), lambda i: fits[i] if agreed[fits[i]] == len(fits[i]) else i)
    return [[part for index in group for part in runs[index]] for group in groups]


def _name(run: Run) -> str:
    names = {part.name for part in run}
    if len(names) == 1:
        return names.pop()
    shared = os.path.commonprefix(list(names)).rstrip("-_. ")
    return "-".join(run[0].subject.values()) or shared or run[0].path.absolute().parent.name or run[0].name


def _names(runs: list[Run]) -> list[str]:
    """A name for each run; namesakes are numbered in the order of their paths."""
    names = [printable(_name(run)).replace("/", "-") for run in runs]
    total, seen = Counter(names), Counter()
    for index, name in enumerate(names):
        while total[name] > 1 and names[index] in total:
            seen[name] += 1
            names[index] = f"{name}-{seen[name]}"
    return names


def _log(name: str, harness: Harness, run: Run, remarks: list[str], pass_mark: float | None) -> Log:
    episodes = [episode for part in run for episode in part.episodes]
    frame, metadata = to_frame(harness.axes, episodes)
    outcomes = Counter(episode.outcome or "errored" for episode in episodes)
    kinds = (harness.success, *harness.failures, "errored")
    tally = ", ".join(f"{outcomes[kind]:,} {kind}" for kind in kinds if outcomes[kind])
    where = run[0].path if len(run) == 1 else f"{len(run)} files ({listing((p.path.name for p in run), 3)})"
    notes = [f"Read {counted(len(episodes), f'{harness.name} episode')} from {where}: {tally}."]
    notes += dict.fromkeys(note for part in run for note in part.notes)
    if pass_mark is not None:
        notes.append(f"A score of {pass_mark:g} or more passes.")
    if metadata:
        notes.append(f"Metadata that can be axes: {listing(metadata)}.")
    lines = tuple(printable(line) for line in [*notes, *remarks])
    return Log(name, harness.name, frame, harness.axes, harness.success, harness.failures, None, lines)
