"""The runs that the user chose, each with its name and what is said about it."""

import os
from collections import Counter
from collections.abc import Iterator

from rundelta.base.errors import InputError, listing
from rundelta.base.text import counted, printable
from rundelta.readers.harness.choices import Choices, option
from rundelta.readers.harness.frame import NUMBERS, UNSCORED, to_frame
from rundelta.readers.harness.log import Episode, Harness, Log, Part
from rundelta.readers.harness.merging import Run, grouped, merge, subject, variants
from rundelta.readers.harness.names import differences, scrubbed, secrets_in
from rundelta.readers.harness.scores import GRADED
from rundelta.store.manifest import Stopping


def to_logs(found: dict[Harness, list[Part]], choices: Choices, passed_over: list[str]) -> list[Log]:
    files = next(iter(choices.among("files", ["merge", "separate"])), None)
    by_id = choices.among("match", ["content", "id"]) == ["id"]
    runs: list[tuple[Harness, Run]] = []
    remarks: list[str] = []
    for harness, parts in found.items():
        remarks += [
            f"Skipped {p.path}: {' '.join(p.notes) or 'it is empty.'}" for p in parts if not p.episodes
        ]
        runs += [(harness, run) for run in merge(_wanted(parts, choices), files, remarks)]
    choices.settle([*dict.fromkeys(key for harness in found for key in harness.keys), "files"])
    if not runs:
        advice = "Give the whole folder that the harness wrote, and choices that fit one of its runs."
        raise InputError(f"found no episodes. {remarks[0] if remarks else advice}")
    if not files and len({(harness, subject(run)) for harness, run in runs}) < len(runs):
        remarks.append(
            f"Files that repeat tasks are separate runs; {option('files', 'merge')} makes them trials of one."
        )
    marks = {"of {:g} or more": choices.number("pass_mark"), "below {:g}": choices.number("pass_below")}
    passing = [f"A score {words.format(mark)} passes." for words, mark in marks.items() if mark is not None]
    names = _names([run for _, run in runs])
    return [
        _log(name, harness, run, passing + (remarks + passed_over if name == names[-1] else []), by_id)
        for name, (harness, run) in zip(names, runs, strict=True)
    ]


def _wanted(parts: list[Part], choices: Choices) -> list[Part]:
    # Every key is asked, so that each learns its options.
    parts = [p for p in parts if False not in [choices.allows(*item) for item in p.subject.items()]]
    parts = [part for part in parts if part.episodes]
    variant = variants(parts)
    return [part for part in parts if not variant[id(part)] or choices.allows("arguments", variant[id(part)])]


def _name(run: Run) -> str:
    names = {part.name for part in run}
    if len(names) == 1:
        return names.pop()
    shared = os.path.commonprefix(list(names)).rstrip("-_. ")  # noqa: RUF071 (names, not paths)
    return "-".join(run[0].subject.values()) or shared or run[0].path.absolute().parent.name or run[0].name


def _names(runs: list[Run]) -> list[str]:
    """A name for each run. Namesakes add what sets them apart, or else a number in the order of their paths."""
    names = [_name(run) for run in runs]
    for namesakes in grouped(range(len(runs)), names.__getitem__):
        firsts = [runs[index][0] for index in namesakes]
        setups = differences([{**part.arguments, **part.settings, **part.subject} for part in firsts])
        for index, setup in zip(namesakes, setups, strict=True):
            names[index] += f"-{setup}" if setup else ""
    names = [printable(name).replace("/", "-") for name in names]
    total, seen = Counter(names), Counter()
    for index, name in enumerate(names):
        while total[name] > 1 and names[index] in total:
            seen[name] += 1
            names[index] = f"{name}-{seen[name]}"
    return names


def _episodes(run: Run, by_id: bool) -> Iterator[Episode]:
    """Each under the condition that matches it with other runs, and with the way back to its record."""
    variant = variants(run)
    for part in run:
        shared = list(secrets_in([part.settings, part.arguments]))
        for episode in part.episodes:
            condition = list(episode.condition)
            facts = {"source_file": part.file, "sample_id": condition[-1], **episode.facts}
            if episode.case and not by_id:
                condition[-1] = episode.case
            if variant[id(part)]:
                condition[0] = f"{condition[0]} ({variant[id(part)]})"
            error, metadata = episode.error and str(episode.error), episode.metadata
            if secrets := [*shared, *secrets_in(metadata)]:
                error = error and scrubbed(error, secrets)
                metadata = {k: scrubbed(v, secrets) if isinstance(v, str) else v for k, v in metadata.items()}
            yield Episode(tuple(condition), episode.outcome, error, facts, metadata)


def _measure(run: Run) -> str | None:
    """One fraction among the scores has them all judged by their mean."""
    if not any(episode.outcome == GRADED for part in run for episode in part.episodes):
        return None
    if len({part.better for part in run}) > 1:
        raise InputError(
            f"the scores beside {run[0].path} have no mean, as some are better when higher and some when lower; "
            f"take one kind, as in {option('task', str(run[0].episodes[0].condition[0]))}"
        )
    return f"score:{run[0].better}"


def _log(name: str, harness: Harness, run: Run, remarks: list[str], by_id: bool) -> Log:
    episodes, measure = list(_episodes(run, by_id)), _measure(run)
    cluster = "document" if any(part.clustered for part in run) else None
    if cluster:
        episodes = [e._replace(facts={**e.facts, cluster: " ".join(map(str, e.condition))}) for e in episodes]
    frame, metadata = to_frame(harness.axes, episodes)
    files = list(dict.fromkeys(part.path for part in run))
    where = files[0] if len(files) == 1 else f"{len(files)} files ({listing((f.name for f in files), 3)})"
    notes = [f"Read {counted(len(episodes), f'{harness.name} episode')} from {where}."]
    notes += dict.fromkeys(note for part in run for note in part.notes)
    left_out = sum((Counter(part.left_out) for part in run), Counter())
    notes += [f"Left out {counted(count, kind)}." for kind, count in left_out.items()]
    if not by_id and any(episode.case for part in run for episode in part.episodes):
        notes.append(f"Cases are matched by their content; {option('match', 'id')} matches them by id.")
    if unscored := (frame["error"] == UNSCORED).sum():
        notes.append(f"Counted {counted(int(unscored), 'episode')} with no score as errored.")
    if measure:
        frame = frame.drop("outcome")
        notes.append(f"Scores are fractions, so their mean is judged: {run[0].better} is better.")
    if numbers := [column for column in NUMBERS if column in frame]:
        notes.append(f"Numbers that can be measures: {listing(numbers, len(NUMBERS))}.")
    if metadata:
        notes.append(f"Metadata that can be axes: {listing(metadata)}.")
    lines = tuple(printable(line) for line in [*notes, *remarks])
    success = None if measure else harness.success
    return Log(name, harness.name, frame, harness.axes, success, measure, cluster, lines, _stopping(run))


def _stopping(run: Run) -> Stopping | None:
    """Tasks that stop apart share no rounds."""
    if len(run) == 1 or not any(part.stopping for part in run):
        return run[0].stopping
    budgets = (part.stopping.budget if part.stopping else len(part.episodes) for part in run)
    return Stopping(budget=sum(budgets), rounds=1)
