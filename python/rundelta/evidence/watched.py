"""Input files that are hashed once, for the Plan, and checked for change when the Run is written."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from rundelta.base.text import counted, printable
from rundelta.evidence.fields import DECLARED, MAX_NAME, RUNTIME, STATIC, UNKNOWN
from rundelta.evidence.files import (
    MAX_FILE_BYTES,
    FingerprintError,
    FingerprintPolicy,
    Root,
    Stamp,
    fingerprint,
    stamp,
)
from rundelta.evidence.inputs import format_hint, with_content, without_content
from rundelta.evidence.records import MAX_RECORDS, InputArtifact
from rundelta.evidence.subjects import reference_to

Files = Mapping[str, Root] | Iterable[Root] | Root


class Watched(NamedTuple):
    planned: InputArtifact
    path: Path | None = None
    stamp: Stamp | None = None

    def observed(self) -> InputArtifact:
        """The planned content if the file is untouched; otherwise no one can say which bytes were read."""
        with suppress(OSError):
            if self.path and stamp(self.path.stat()) == self.stamp:
                return self.planned.model_copy(update={"origin": RUNTIME, "content_origin": RUNTIME})
        return without_content(self.planned).model_copy(update={"origin": UNKNOWN})


def _watch(artifact: InputArtifact, root: Path, reference: str, most_bytes: int) -> Watched:
    try:
        found = fingerprint(root, reference, most_bytes)
    except FingerprintError:
        return Watched(artifact)
    return Watched(with_content(artifact, found, STATIC), root / reference, found.stamp)


def watch_named(files: Files, root: Path) -> list[Watched]:
    """Files that the user gave: anywhere, through links, and of any size."""
    if isinstance(files, str | os.PathLike):
        files = [files]
    named: list[Any] = list(files.items() if isinstance(files, Mapping) else _by_file_name(files))
    watched = []
    for name, given in named[: MAX_RECORDS - (len(named) > MAX_RECORDS)]:
        path = Path(os.path.realpath(given))
        artifact = InputArtifact(
            name=name,
            reference=reference_to(path, root),
            origin=DECLARED,
            content_origin=UNKNOWN,
            format_hint=format_hint(path.name),
        )
        watched.append(_watch(artifact, path.parent, path.name, MAX_FILE_BYTES))
    if rest := len(named) - len(watched):
        watched.append(Watched(InputArtifact(name=f"<{counted(rest, 'more file')}>", origin=UNKNOWN)))
    return watched


def _by_file_name(paths: Iterable[Root]) -> Iterable[tuple[str, Root]]:
    seen: Counter[str] = Counter()
    for path in paths:
        name = printable(Path(path).name or ".")[-(MAX_NAME - 12) :]
        seen[name] += 1
        yield (name if seen[name] == 1 else f"{name}/{seen[name]}"), path  # no file name has a slash


def watch_discovered(found: Iterable[InputArtifact], named: list[Watched], root: Path) -> list[Watched]:
    """Files that the source names and the user did not, under the default policy."""
    taken = {key for file in named for key in (file.planned.name, file.planned.reference)}
    most_bytes = FingerprintPolicy().max_file_bytes
    others = [artifact for artifact in found if artifact.name not in taken]
    return [
        _watch(artifact, root, artifact.reference, most_bytes) if artifact.reference else Watched(artifact)
        for artifact in others[: MAX_RECORDS - len(named)]
    ]
