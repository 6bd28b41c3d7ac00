"""Tables and harness logs as runs: `load` holds one in memory for a comparison, and `add` stores it."""

from rundelta.readers.columns import Columns
from rundelta.readers.tables.importing import Imported, add
from rundelta.readers.tables.loading import Loaded, load, load_many, load_pair, load_sides, pair_notes

__all__ = [
    "Columns",
    "Imported",
    "Loaded",
    "add",
    "load",
    "load_many",
    "load_pair",
    "load_sides",
    "pair_notes",
]
