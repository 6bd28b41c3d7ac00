"""Evaluation harnesses' logs as episodes. Each harness is one module that defines `HARNESS`."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from rundelta.base.errors import InputError, first_line, listing
from rundelta.readers.harness import (
    bfcl,
    deepeval,
    evalplus,
    helm,
    inspect_ai,
    junit,
    lerobot,
    lm_eval,
    promptfoo,
    swe_bench,
    tau_bench,
    terminal_bench,
)
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Harness, Log, Part
from rundelta.readers.harness.runs import to_logs
from rundelta.readers.harness.source import SUFFIXES, Source

__all__ = ["Log", "read_logs"]

_TABLES = {".csv", ".tsv", ".parquet", ".pq", ".xlsx", ".xlsm"}
HARNESSES = [
    junit.HARNESS,
    inspect_ai.HARNESS,
    lm_eval.HARNESS,
    promptfoo.HARNESS,
    tau_bench.HARNESS,
    tau_bench.TAU2_HARNESS,
    terminal_bench.HARNESS,
    swe_bench.HARNESS,
    deepeval.HARNESS,
    lerobot.HARNESS,
    evalplus.HARNESS,
    helm.HARNESS,
    bfcl.HARNESS,
]


def read_logs(
    paths: list[Path], choose: Mapping[str, object], score_direction: str | None = None
) -> list[Log] | None:
    """Read files and folders of harness logs as one Log a run; None if they hold no such log.

    `choose` settles what the files leave open, such as the scorer. An open choice, and a key or
    value that the files do not offer, raise InputError. `score_direction` is that of a measure of `score`.
    """
    choices = Choices(choose, score_direction)
    found: dict[Harness, dict[tuple[Path, int], Part]] = {}
    strangers, remarks = [], []
    for path in paths:
        tables: list[Path] = []
        folder, logs = path if path.is_dir() else path.parent, list(_logs(path, choices, set(), tables))
        if logs and tables:
            names = listing((table.name for table in tables), 3)
            # Test runners leave their reports beside any results, which may be what is meant.
            if any(harness is junit.HARNESS for harness, _ in logs):
                raise InputError(
                    f"{path} holds both test reports and tables ({names}): name the files to read"
                )
            remarks.append(f"Passed over the tables beside the logs: {names}.")
        for harness, parts in logs:
            known, seen = found.setdefault(harness, {}), Counter[Path]()
            for part in parts:
                seen[part.path] += 1
                part.file = Path(os.path.relpath(part.path, folder)).as_posix()
                # A file may be named twice, or both named and reached through its job's file.
                known.setdefault((part.path.resolve(), seen[part.path]), part)
        if not logs:
            strangers.append(path)
    if not found:
        return None
    if strangers:
        raise InputError(f"{strangers[0]} is not a harness log like the others; import it separately")
    return to_logs({harness: list(parts.values()) for harness, parts in found.items()}, choices, remarks)


def _logs(
    path: Path, choices: Choices, owned: set[Path], tables: list[Path]
) -> Iterator[tuple[Harness, list[Part]]]:
    """A folder's files come before its folders, which one of those files may own."""
    if path.is_dir():
        for child in sorted(path.iterdir(), key=lambda child: (child.is_dir(), child)):
            if not (child.name.startswith(".") or child in owned or (child.is_dir() and child.is_symlink())):
                yield from _logs(child, choices, owned, tables)
    elif path.suffix.lower() in SUFFIXES and path.is_file() and (log := _read(path, choices)):
        owned.update(neighbour for part in log[1] for neighbour in part.owns)
        yield log
    elif path.suffix.lower() in _TABLES:
        tables.append(path)


def _read(path: Path, choices: Choices) -> tuple[Harness, list[Part]] | None:
    source = Source(path)
    for harness in HARNESSES:
        try:
            if harness.recognises(source):
                return harness, harness.read(source, choices)
        except InputError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError) as error:
            raise InputError(
                f"{path} is not laid out as {harness.name} writes it ({first_line(error)})"
            ) from error
    return None
