"""Evaluation harnesses' logs as episodes. Each harness is one module that defines `HARNESS`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from rundelta.base.errors import InputError, first_line
from rundelta.readers.harness import inspect_ai, lm_eval, promptfoo, swe_bench, tau_bench, terminal_bench
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Harness, Log, Part
from rundelta.readers.harness.runs import to_logs
from rundelta.readers.harness.source import SUFFIXES, Source

__all__ = ["Log", "read_logs"]

HARNESSES = [
    inspect_ai.HARNESS,
    lm_eval.HARNESS,
    promptfoo.HARNESS,
    tau_bench.HARNESS,
    tau_bench.TAU2_HARNESS,
    terminal_bench.HARNESS,
    swe_bench.HARNESS,
]


def read_logs(paths: list[Path], choose: Mapping[str, str]) -> list[Log] | None:
    """Read files and folders of harness logs as one Log a run; None if they hold no such log.

    `choose` settles what the files leave open, such as the scorer. An open choice, and a key or
    value that the files do not offer, raise InputError.
    """
    choices = Choices(choose)
    parts: dict[Harness, list[Part]] = {}
    strangers = []
    for path in paths:
        found = [log for file in _files(path) if (log := _read(file, choices))]
        for harness, read in found:
            parts.setdefault(harness, []).extend(read)
        if not found:
            strangers.append(path)
    if not parts:
        return None
    if strangers:
        raise InputError(f"{strangers[0]} is not a harness log like the others; import it separately")
    return to_logs(parts, choices)


def _files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        for child in sorted(path.iterdir()):
            if not child.name.startswith(".") and not (child.is_dir() and child.is_symlink()):
                yield from _files(child)
    elif path.suffix.lower() in SUFFIXES and path.is_file():
        yield path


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
