"""Which of a store's runs a batch is about."""

from collections.abc import Sequence

from rundelta.store.catalog import Catalog
from rundelta.store.choosing import Reference
from rundelta.store.run import Run


def chosen_runs(catalog: Catalog, named: Sequence[Reference] | None) -> tuple[list[Run], dict[str, str]]:
    """The runs named, or all, oldest first; and why each damaged one cannot be read, by its id."""
    if named is None:
        return catalog.runs, dict(catalog.damaged)
    named = [named] if isinstance(named, str | Run) else named
    damaged = {run: catalog.damaged[run] for run in named if isinstance(run, str) and run in catalog.damaged}
    ids = {catalog.find(run).id for run in named if not (isinstance(run, str) and run in damaged)}
    return [run for run in catalog.runs if run.id in ids], damaged
