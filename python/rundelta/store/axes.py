"""Axes as typed columns, out of the stored `config` text."""

from collections.abc import Iterable, Mapping

from rundelta.store.engine import identifier
from rundelta.store.kept import json_pointer
from rundelta.store.manifest import AxisType


def shared_axes(runs: Iterable[Mapping[str, AxisType]]) -> dict[str, AxisType]:
    """Every axis of these runs. It is continuous only if all that have it say so."""
    axes: dict[str, AxisType] = {}
    for axis_types in runs:
        for axis, kind in axis_types.items():
            axes[axis] = kind if axes.get(axis, kind) == kind else "categorical"
    return axes


def column_names(axes: Iterable[str], reserved: Iterable[str], prefix: str = "axis_") -> dict[str, str]:
    """The column of each axis: its name, behind `prefix` where SQL could not tell that from another."""
    taken, names = {"", *(name.lower() for name in reserved)}, {}
    for axis in axes:
        name = axis
        while name.lower() in taken or name == "*" or (name.startswith("^") and name.endswith("$")):
            name = prefix + name  # Polars reads the last two as patterns
        names[axis] = name
        taken.add(name.lower())
    return names


def axis_columns(axes: Mapping[str, AxisType], names: Mapping[str, str]) -> str:
    """A select list over `config`, with a comma after each column."""
    return "".join(f"{axis_value(axis, kind)} AS {identifier(names[axis])}, " for axis, kind in axes.items())


def axis_value(axis: str, kind: AxisType) -> str:
    pointer = json_pointer(axis)
    text = f"json_extract_string(config, {pointer})"
    if kind == "continuous":
        return f"{text}::DOUBLE"
    is_whole_number = f"ends_with({text}, '.0') AND json_type(config, {pointer}) = 'DOUBLE'"
    return f"CASE WHEN {is_whole_number} THEN {text}[:-3] ELSE {text} END"
