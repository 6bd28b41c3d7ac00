"""Which artifact a question led to. Its id takes a scan of the episodes to work out, so the store keeps a note."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rundelta.artifacts.descriptor import folder_of
from rundelta.artifacts.identity import artifact_id, inputs_of
from rundelta.artifacts.reading import Saved, is_artifact
from rundelta.base.durable import write_file
from rundelta.base.settings import Settings
from rundelta.base.version import TOOL, __version__
from rundelta.store.descriptor import SHARED
from rundelta.store.run import Run


class Request:
    """These settings, for these runs as they now are. Several requests can lead to one artifact."""

    def __init__(self, root: Path, runs: Sequence[Run], settings: Settings, *, full: bool) -> None:
        written = [max((stat.st_mtime_ns for stat in run.part_stats), default=0) for run in runs]
        inputs = inputs_of(runs) | {"written": written}
        self.id = artifact_id("request", TOOL, __version__, inputs, settings.asked() | {"full": full})
        self._note = root / SHARED / "rundelta-requests" / self.id
        self._artifacts = folder_of(root, settings.kind)

    def answer(self) -> Saved | None:
        """Found without opening a part."""
        try:
            name = self._note.read_text(encoding="ascii")
        except (OSError, ValueError):
            return None
        return Saved(self._artifacts / name).require_files() if is_artifact(self._artifacts, name) else None

    def note(self, answer: Saved) -> None:
        with suppress(OSError):  # the note only saves time
            write_file(self._note, answer.id)
