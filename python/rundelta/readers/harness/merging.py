"""Which files make one run. Nothing is counted twice, and two runs are never pooled unasked."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from rundelta.readers.harness.log import Part
from rundelta.readers.harness.names import differences, public, short_digest

Run = list[Part]
T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def subject(run: Run) -> Hashable:
    settings = {key: value for key, value in run[0].settings.items() if value is not None}
    return *run[0].subject.items(), short_digest(public(settings))


def variants(parts: list[Part]) -> dict[int, str]:
    """By each part's `id`, the arguments that set it apart from other parts of its task, if any do."""
    tasks = grouped(parts, lambda part: (subject([part]), part.episodes[0].condition[0]))
    return {
        id(part): variant
        for task in tasks
        for part, variant in zip(task, differences([part.arguments for part in task]), strict=True)
    }


def merge(parts: list[Part], files: str | None, remarks: list[str]) -> list[Run]:
    """Group one harness's parts into runs; `files` is the user's `merge` or `separate`."""
    variant = variants(parts)
    whole = [part for part in parts if not part.fragment]
    runs = [[part] for part in (whole if files == "separate" else _last_attempts(whole, remarks))]
    runs += _from_fragments([part for part in parts if part.fragment], runs)
    if files == "separate":
        return runs

    def cases(run: Run) -> set[Hashable]:
        return {(variant[id(part)], episode.condition) for part in run for episode in part.episodes}

    # One launch may run a task in several ways. Launches that ran it in different ways are different runs.
    launches = grouped(runs, lambda run: (subject(run), run[0].launch))
    runs = [joined for group in launches for joined in _join_shards(group, cases)]
    alike = grouped(runs, lambda run: (subject(run), frozenset(variant[id(part)] for part in run) - {""}))
    if files == "merge":
        return [_joined(group) for group in alike]
    return [joined for group in alike for joined in _join_shards(group, cases)]


def _joined(runs: Iterable[Run]) -> Run:
    return [part for run in runs for part in run]


def _conditions(part: Part) -> set[Hashable]:
    return {episode.condition for episode in part.episodes}


def _results(run: Run) -> set[Hashable]:
    return {(episode.condition, episode.outcome) for part in run for episode in part.episodes}


def _last_attempts(parts: list[Part], remarks: list[str]) -> list[Part]:
    kept = []
    for attempts in grouped(parts, lambda part: part.attempt[0] if part.attempt else id(part)):
        last = max(attempts, key=lambda part: part.attempt or ())
        for part in attempts:
            if part is last or _conditions(part).isdisjoint(_conditions(last)):
                kept.append(part)
            else:
                remarks.append(f"Skipped {part.path}: {last.path.name} is a copy or a retry of it.")
    return kept


def _from_fragments(fragments: list[Part], whole: list[Run]) -> list[Run]:
    runs = grouped(fragments, lambda part: (subject([part]), part.launch))
    known = [_results(run) for run in whole] if runs else []
    return [run for run in runs if not any(map(_results(run).issubset, known))]


def _join_shards(runs: list[Run], cases: Callable[[Run], set[Hashable]]) -> list[Run]:
    """Join the runs that share no case, wherever there is only one way to do so."""
    if len(runs) == 1:
        return runs
    holders = defaultdict(list)
    for index, run in enumerate(runs):
        for case in cases(run):
            holders[case].append(index)
    rivals = [frozenset[int]()] * len(runs)
    for together in set(map(frozenset, holders.values())):
        for index in together:
            rivals[index] |= together - {index}
    agreed = Counter(rivals)
    groups = grouped(
        range(len(runs)), lambda i: rivals[i] if agreed[rivals[i]] + len(rivals[i]) == len(runs) else i
    )
    return [_joined(runs[index] for index in group) for group in groups]
