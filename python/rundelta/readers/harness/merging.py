"""Which files make one run. Nothing is counted twice, and two runs are never pooled unasked."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from rundelta.readers.harness.log import Part

Run = list[Part]
T = TypeVar("T")


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def subject(run: Run) -> Hashable:
    return tuple(run[0].subject.items())


def merge(parts: list[Part], files: str | None, remarks: list[str]) -> list[Run]:
    """Group one harness's parts into runs; `files` is the user's `merge` or `separate`."""
    parts = list({(part.path.resolve(), part.name, subject([part])): part for part in parts}.values())
    whole = [part for part in parts if not part.fragment]
    runs = [[part] for part in (whole if files == "separate" else _last_attempts(whole, remarks))]
    runs += _from_fragments([part for part in parts if part.fragment], runs)
    if files == "merge":
        return [_joined(group) for group in _grouped(runs, subject)]
    if files is None:
        for key in (lambda run: (subject(run), run[0].launch), subject):
            runs = [joined for group in _grouped(runs, key) for joined in _join_shards(group)]
    return runs


def _joined(runs: Iterable[Run]) -> Run:
    return [part for run in runs for part in run]


def _tasks(run: Run) -> set[Hashable]:
    return {episode.condition for part in run for episode in part.episodes}


def _results(run: Run) -> set[Hashable]:
    return {(episode.condition, episode.outcome) for part in run for episode in part.episodes}


def _last_attempts(parts: list[Part], remarks: list[str]) -> list[Part]:
    kept = []
    for attempts in _grouped(parts, lambda part: part.attempt[0] if part.attempt else id(part)):
        last = max(attempts, key=lambda part: part.attempt or ())
        for part in attempts:
            if part is last or _tasks([part]).isdisjoint(_tasks([last])):
                kept.append(part)
            else:
                remarks.append(f"Skipped {part.path}: {last.path.name} is a copy or a retry of it.")
    return kept


def _from_fragments(fragments: list[Part], whole: list[Run]) -> list[Run]:
    runs = _grouped(fragments, lambda part: (subject([part]), part.launch))
    known = [_results(run) for run in whole] if runs else []
    return [run for run in runs if not any(map(_results(run).issubset, known))]


def _join_shards(runs: list[Run]) -> list[Run]:
    """Join the runs that share no task, wherever there is only one way to do so."""
    if len(runs) == 1:
        return runs
    tasks = [_tasks(run) for run in runs]
    fits = [
        frozenset(j for j, other in enumerate(tasks) if i == j or own.isdisjoint(other))
        for i, own in enumerate(tasks)
    ]
    agreed = Counter(fits)
    groups = _grouped(range(len(runs)), lambda i: fits[i] if agreed[fits[i]] == len(fits[i]) else i)
    return [_joined(runs[index] for index in group) for group in groups]
