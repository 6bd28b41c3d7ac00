"""The runs that the user chose, each with its name and what is said about it."""

import os
from collections import Counter

from rundelta.base.errors import InputError, listing
from rundelta.base.text import counted, printable
from rundelta.readers.harness.choices import Choices, option
from rundelta.readers.harness.frame import UNSCORED, to_frame
from rundelta.readers.harness.log import Harness, Log, Part
from rundelta.readers.harness.merging import Run, merge, subject


def to_logs(found: dict[Harness, list[Part]], choices: Choices) -> list[Log]:
    files = next(iter(choices.among("files", ["merge", "separate"])), None)
    runs: list[tuple[Harness, Run]] = []
    remarks: list[str] = []
    for harness, parts in found.items():
        remarks += [
            f"Skipped {p.path}: {' '.join(p.notes) or 'it is empty.'}" for p in parts if not p.episodes
        ]
        wanted = [part for part in parts if _is_wanted(part, choices) and part.episodes]
        runs += [(harness, run) for run in merge(wanted, files, remarks)]
    choices.settle([*dict.fromkeys(key for harness in found for key in harness.keys), "files"])
    if not runs:
        advice = "Give the whole folder that the harness wrote, and choices that fit one of its runs."
        raise InputError(f"found no episodes. {remarks[0] if remarks else advice}")
    if not files and len({(harness, subject(run)) for harness, run in runs}) < len(runs):
        remarks.append(
            f"Files that repeat tasks are separate runs; {option('files', 'merge')} makes them trials of one."
        )
    names = _names([run for _, run in runs])
    return [
        _log(name, harness, run, remarks if name == names[-1] else [], choices.pass_mark)
        for name, (harness, run) in zip(names, runs, strict=True)
    ]


def _is_wanted(part: Part, choices: Choices) -> bool:
    # Every key is asked, so that each learns its options.
    return False not in [choices.allows(key, value) for key, value in part.subject.items()]


def _name(run: Run) -> str:
    names = {part.name for part in run}
    if len(names) == 1:
        return names.pop()
    shared = os.path.commonprefix(list(names)).rstrip("-_. ")  # noqa: RUF071 (names, not paths)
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
    where = run[0].path if len(run) == 1 else f"{len(run)} files ({listing((p.path.name for p in run), 3)})"
    notes = [f"Read {counted(len(episodes), f'{harness.name} episode')} from {where}."]
    notes += dict.fromkeys(note for part in run for note in part.notes)
    if unscored := (frame["error"] == UNSCORED).sum():
        notes.append(f"Counted {counted(int(unscored), 'episode')} with no score as errored.")
    if pass_mark is not None:
        notes.append(f"A score of {pass_mark:g} or more passes.")
    if metadata:
        notes.append(f"Metadata that can be axes: {listing(metadata)}.")
    lines = tuple(printable(line) for line in [*notes, *remarks])
    return Log(name, harness.name, frame, harness.axes, harness.success, harness.failures, lines)
