"""What a table and its observables are, and must satisfy, on the way in and on the way out."""

import sys
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from enum import Enum
from numbers import Real
from typing import Any

import numpy as np

from rundelta.base.errors import listing
from rundelta.base.text import counted
from rundelta.bundles.arrays import check_matrix
from rundelta.bundles.errors import BundleError, brief

LAYOUT_KEY = "rundelta_columns"  # where the caller's provenance notes a frame's column order and types


class Direction(Enum):
    """Which way a score gets better."""

    MINIMIZE = "minimize"
    MAXIMIZE = "maximize"


@dataclass(frozen=True)
class Observable:
    """A score column, with its direction and a finite weight of zero or more."""

    name: str
    direction: Direction
    weight: float = 1.0


@dataclass
class Rows:
    """What a `ResultsTable` holds."""

    configs: list[dict[str, Any]]
    scores: np.ndarray
    observable_names: list[str]
    annotations: np.ndarray | None = None
    annotation_names: list[str] = field(default_factory=list)
    metadata: list[dict[str, Any]] = field(default_factory=list)


def check_table(table: Rows) -> None:
    check_rows(table.configs, table.metadata)
    check_names(table.observable_names, "observable_names")
    check_names(table.annotation_names, "annotation_names")
    check_matrix(table.scores, "scores", (len(table.configs), len(table.observable_names)))
    if table.annotations is not None or table.annotation_names:
        check_matrix(table.annotations, "annotations", (len(table.configs), len(table.annotation_names)))


def check_rows(configs: Any, metadata: Any) -> None:
    for name, rows in (("configs", configs), ("metadata", metadata)):
        if not isinstance(rows, list) or not all(issubclass(kind, dict) for kind in set(map(type, rows))):
            raise BundleError(f"{name} must be a list of dicts, one for each row")
    if metadata and len(metadata) != len(configs):
        rows = counted(len(metadata), "row")
        raise BundleError(f"metadata has {rows} and configs has {len(configs):,}; it must match or be empty")


def check_names(names: Any, what: str) -> None:
    if not isinstance(names, list) or not all(isinstance(name, str) and name for name in names):
        raise BundleError(f"{what} must be a list of non-empty strings, not {brief(names)}")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise BundleError(f"{what} repeats {listing(repeated)}; each column may appear once")


def check_observables(observables: Any, names: list[str]) -> None:
    if not isinstance(observables, Sequence) or not all(isinstance(each, Observable) for each in observables):
        raise BundleError("observables must be a list of rundelta.bundles.Observable")
    if (defined := [each.name for each in observables]) != names:
        raise BundleError(f"observables must be the score columns {listing(names)}, not {listing(defined)}")
    for each in observables:
        if not isinstance(each.direction, Direction):
            raise BundleError(f"{each.name!r} needs the direction Direction.MINIMIZE or Direction.MAXIMIZE")
        if not _is_weight(each.weight):
            raise BundleError(f"{each.name!r} needs a finite weight of 0 or more, not {brief(each.weight)}")


def parse_direction(direction: Any, name: Any) -> Direction:
    if direction not in (*Direction, "minimize", "maximize"):
        raise BundleError(
            f"{brief(name)} needs the direction 'minimize' or 'maximize', not {brief(direction)}"
        )
    return Direction(direction)


def check_keys(mapping: Any, keys: Set[str], name: str) -> None:
    if not isinstance(mapping, dict):
        raise BundleError(f"{name} must be a JSON object")
    if missing := keys - mapping.keys():
        raise BundleError(f"{name} lacks {listing(sorted(missing))}")
    if unknown := mapping.keys() - keys:
        raise BundleError(f"{name} has keys outside the format: {listing(sorted(unknown))}")


def check_version(version: Any, name: str) -> None:
    if type(version) is not int or version != 1:
        raise BundleError(f"{name} has schema_version {brief(version)}, and this rundelta reads only 1")


def _is_weight(weight: Any) -> bool:
    if isinstance(weight, bool) or not isinstance(weight, Real):
        return False
    # An integer can be too large to convert, and compares exactly as it is.
    return 0 <= (weight if isinstance(weight, int) else float(weight)) <= sys.float_info.max
