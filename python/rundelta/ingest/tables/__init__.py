"""Tables and harness logs as runs: `load` holds one in memory for a comparison, and `add` stores it."""

from rundelta.ingest.columns import Columns
from rundelta.ingest.tables.importing import Imported, add
from rundelta.ingest.tables.loading import Loaded, load, load_pair, pair_notes

__all__ = ["Columns", "Imported", "Loaded", "add", "load", "load_pair", "pair_notes"]
