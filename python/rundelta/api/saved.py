"""Saved results as users hold them."""

from pathlib import Path

from rundelta.artifacts.reading import Saved, find_folder


class SavedResult(Saved):
    """A saved comparison or check."""


def load(root: Path, reference: str) -> SavedResult:
    return SavedResult(find_folder(root, reference))
