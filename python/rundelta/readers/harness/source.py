"""A file that may be a log: a cheap look at its start, and its JSON within stated limits."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from rundelta.base.errors import InputError, first_line

Json = dict[str, Any]

SUFFIXES = {".eval", ".json", ".jsonl", ".xml"}
MAX_BYTES = 2 << 30
"""The most that one document may hold: a file, a line of JSONL or a member of an archive."""
_HEAD_BYTES = 256 << 10
_SECOND_RECORD = re.compile(rb"\}\r?\n\{")
_FIRST_LINE_BYTES = 64 << 20
_GENERIC = {
    *("results", "result", "report", "junit"),
    *("per_instance_details", "per_instance_stats", "eval_info", "eval_results"),
}


def check_size(size: int, where: object) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{where} is over the limit of {MAX_BYTES >> 20:,} MiB for one document; "
            "split the run, or export its outcomes as a table"
        )


def parse(data: bytes, where: object) -> Any:
    """Harnesses write NaN, huge integers and lone surrogates; only the standard parser takes all three."""
    check_size(len(data), where)
    try:
        return json.loads(data)
    except RecursionError:
        raise InputError(f"{where} nests too deeply to be a log; check that it is the right file") from None
    except ValueError as error:
        raise InputError(
            f"{where} is cut short or is not JSON ({first_line(error)}); copy or export it again"
        ) from None


def has(value: Any, *keys: str) -> bool:
    """Whether `value` is a JSON object with all these keys."""
    return isinstance(value, dict) and all(key in value for key in keys)


def total(values: Iterable[float | None]) -> float | None:
    """The sum of the numbers that were recorded; None if none was."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.suffix = path.suffix.lower()

    @cached_property
    def head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(_HEAD_BYTES)

    def mentions(self, *keys: str, opening: bytes = b"{") -> bool:
        """Whether this is one JSON document with all these keys near its start.

        It is this test that spares a large table from being parsed.
        """
        return (
            self._starts_with(opening)
            and all(f'"{key}":'.encode() in self.head for key in keys)
            and (opening == b"[" or (self.suffix == ".json" and not _SECOND_RECORD.search(self.head)))
        )

    def _starts_with(self, opening: bytes) -> bool:
        return self.head.removeprefix(BOM_UTF8).lstrip().startswith(opening)

    @cached_property
    def first_record(self) -> Any:
        """The first line of a JSONL file; None leaves any other file, or a bad line, to the table reader."""
        if self.suffix == ".jsonl" and self._starts_with(b"{"):
            with self.path.open("rb") as file, suppress(InputError):
                return parse(file.readline(_FIRST_LINE_BYTES), self.path)
        return None

    @cached_property
    def document(self) -> Any:
        check_size(self.path.stat().st_size, self.path)
        return parse(self.path.read_bytes(), self.path)

    def records(self) -> Iterator[Any]:
        """The lines of a JSONL file, one at a time."""
        with self.path.open("rb") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), b""), 1):
                if not line.isspace():
                    yield parse(line, f"line {number} of {self.path}")

    @property
    def name(self) -> str:
        """The file's stem, or its folder's name where harnesses give every run the same file name."""
        return (self.path.stem in _GENERIC and self.folder.name) or self.path.stem

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent


def beside(path: Path, name: str) -> Json:
    """The JSON object in a neighbouring file that describes the run, or an empty one."""
    neighbour = path.with_name(name)
    document = Source(neighbour).document if neighbour.is_file() else {}
    return document if isinstance(document, dict) else {}
