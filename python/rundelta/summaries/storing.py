"""A run that we write gets its summary as soon as it is complete."""

from contextlib import suppress

from rundelta.base.errors import RundeltaError
from rundelta.store.inventory import Inventory
from rundelta.store.run import Run
from rundelta.summaries.summary import Summary

# A run below both is counted as quickly as its summary is read.
FEWEST_EPISODES, FEWEST_PARTS = 20_000, 20


def summarise(run: Run) -> None:
    """The run is stored already, and a summary only saves time, so a failure is passed over."""
    with suppress(RundeltaError, OSError):
        if run.manifest.status == "complete" and (inventory := Inventory.read(run.folder)):
            parts = inventory.parts
            if len(parts) >= FEWEST_PARTS or sum(part.rows for part in parts) >= FEWEST_EPISODES:
                Summary(run).store()
