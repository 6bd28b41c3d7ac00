"""The runs that a side of a comparison names: one, or a group."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from rundelta.base.errors import InputError, StoreError, listing
from rundelta.base.text import first_few
from rundelta.store.catalog import Catalog
from rundelta.store.run import Run

Reference = str | Run
Runs = Reference | Sequence[Reference]

MOST_RUNS = 1_000  # on one side
_LAST = re.compile(r"last:([1-9][0-9]{0,5})")
_TAG = re.compile(r"tag:([^=]+)(?:=(.*))?")


def is_group(catalog: Catalog, side: Runs) -> bool:
    """A run's own name wins over any other reading."""
    if not isinstance(side, str):
        return not isinstance(side, Run)
    if catalog.knows(side):
        return False
    is_list = "," in side and all(map(catalog.knows, side.split(",")))
    return bool(is_list or _LAST.fullmatch(side) or _TAG.fullmatch(side) or _matching(catalog, side))


def find_side(catalog: Catalog, side: Runs, other: Sequence[Run] = ()) -> list[Run]:
    """Oldest first. A pattern, a tag or `last:7` takes complete runs only, and none of the `other` side's."""
    if isinstance(side, Run) or (isinstance(side, str) and not is_group(catalog, side)):
        return [catalog.find(side)]
    if not isinstance(side, str) or all(map(catalog.knows, side.split(","))):
        ids = {
            run.id
            for one in (side.split(",") if isinstance(side, str) else side)
            for run in find_side(catalog, one)
        }
        found = [run for run in catalog.runs if run.id in ids]
    else:
        for problem in list(catalog.unreadable.values())[:1]:
            raise StoreError(f"cannot tell which runs are {side}, so list them instead: {problem}")
        found = _described(catalog, side, other)
    if not found and isinstance(side, str) and _matching(catalog, side):
        raise InputError(
            f"{side!r} names no complete run: finish them, or join shards with rundelta runs merge"
        )
    if not 0 < len(found) <= MOST_RUNS:
        raise InputError(
            f"{side!r} names {len(found):,} complete runs of {catalog.root}: name from 1 to {MOST_RUNS:,}"
        )
    return found


def find_sides(catalog: Catalog, before: Runs, after: Runs) -> tuple[list[Run], list[Run]]:
    second = find_side(catalog, after)
    first = find_side(catalog, before, second)
    shared = [run.name for run in first if run.id in {one.id for one in second}]
    names = before.id if isinstance(before, Run) else before, after.id if isinstance(after, Run) else after
    if shared and names[0] != names[1]:
        if len(first) == len(second) == 1 and after == "latest":
            raise StoreError(
                f"{shared[0]!r} is itself the latest run: name the run before it too, as BEFORE AFTER"
            )
        raise StoreError(f"both sides name {listing(shared)}: name different runs")
    for one, other in (first, second), (second, first):
        for run in (run for run in one if run.manifest.own.extends in {run.id for run in other}):
            raise StoreError(f"{run.name!r} extends the other side, and holds its episodes: name another run")
    return first, second


def members_note(name: str, runs: Sequence[Run]) -> list[str]:
    """Which runs a group has, unless its name lists them."""
    names = [run.name for run in runs]
    return [f"{name} is {first_few(names, 12)}."] if len(names) > 1 and name != ",".join(names) else []


def _described(catalog: Catalog, side: str, other: Sequence[Run]) -> list[Run]:
    usable = {run.id for run in catalog.standing} - {run.id for run in other}
    if last := _LAST.fullmatch(side):
        end = catalog.runs.index(other[0]) if other else None
        alike = (run for run in catalog.runs[:end] if not other or _same_axes(run, other[0]))
        return [run for run in alike if run.id in usable][-int(last[1]) :]
    tag = _TAG.fullmatch(side)
    found = catalog.tagged({tag[1]: True if tag[2] is None else tag[2]}) if tag else _matching(catalog, side)
    return [run for run in found if run.id in usable]


def _same_axes(one: Run, other: Run) -> bool:
    return one.manifest.axis_types.keys() == other.manifest.axis_types.keys()


def _matching(catalog: Catalog, pattern: str) -> list[Run]:
    return (
        [run for run in catalog.runs if fnmatchcase(run.name, pattern)]
        if re.search(r"[*?[]", pattern)
        else []
    )
