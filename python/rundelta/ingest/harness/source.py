"""A file that may be a log: a cheap look at its start, and its JSON within stated limits."""

import json
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from rundelta.base.errors import InputError, first_line

SUFFIXES = {".eval", ".json", ".jsonl"}
MAX_BYTES = 2 << 30
"""The most that one JSON document may hold: a file, a line of JSONL or a member of an archive."""
_HEAD_BYTES = 256 << 10


def check_size(size: int, where: object) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{where} is over the limit of {MAX_BYTES >> 20:,} MiB for one JSON document; "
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


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.suffix = path.suffix.lower()

    @cached_property
    def _head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(_HEAD_BYTES)

    def mentions(self, *names: str, suffix: str = ".json") -> bool:
        """Whether all these strings occur near the start: what spares a large table from being parsed."""
        return self.suffix == suffix and all(f'"{name}"'.encode() in self._head for name in names)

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
        generic = self.path.stem in {"results", "result", "report"}
        return (generic and self.path.absolute().parent.name) or self.path.stem
