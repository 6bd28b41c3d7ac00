"""Saved results as users hold them."""

from pathlib import Path

from rundelta.api.shown import Gated, Shown
from rundelta.artifacts.identity import inputs_of
from rundelta.artifacts.reading import Saved, find_folder
from rundelta.store.catalog import Catalog
from rundelta.store.run import Run


class SavedResult(Shown, Saved):
    """A saved comparison, with the tables and charts of a fresh one."""

    def to_json(self) -> str:
        """The whole result, as it was saved."""
        return self.read(self.result_file).decode()

    def _stored_runs(self) -> list[Run]:
        catalog = Catalog.read(self.folder.parents[3])
        runs = [catalog.find(run) for run in self.runs if run in catalog.names]
        same = len(runs) == 2 and self.descriptor.inputs.records in (None, inputs_of(runs)["records"])
        return runs if same else []

    def _origin(self) -> tuple[str, tuple[str, str]]:
        return self.id, self.runs


class SavedCheck(Gated, SavedResult):
    """A saved check, true if it passed."""


def open_saved(folder: Path) -> SavedResult:
    return (SavedCheck if folder.parent.name == "check" else SavedResult)(folder)


def load(root: Path, reference: str) -> SavedResult:
    return open_saved(find_folder(root, reference))
