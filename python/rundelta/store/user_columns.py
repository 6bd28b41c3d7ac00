"""The axes and kept columns of many runs, side by side in one view.

A column that is numeric in some runs stays numeric whatever the others hold, and has a twin, `<name>_text`.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from rundelta.store.axes import axis_value, column_names
from rundelta.store.engine import identifier, literal
from rundelta.store.kept import common_type, kept_value
from rundelta.store.manifest import AxisType, Kept, KeptType
from rundelta.store.run import Run
from rundelta.store.schema import EPISODES

RUN_ID = "parse_path(_part)[-3]"
_RESERVED = ("run_name", "episodes", "_part", *EPISODES.names)
_NUMBERS: set[KeptType] = {"BIGINT", "DOUBLE"}
# The format's columns that we fill with stand-ins, and the types of a user's own that fit in their place.
_FILLED = {"seed": {"BIGINT"}, "t": _NUMBERS, "wall_time": _NUMBERS, "confidence": _NUMBERS}


class UserColumns:
    """Pieces of a select list over parts. `found` has the kept columns of each run, by its id."""

    def __init__(self, runs: list[Run], found: Mapping[str, Mapping[str, Kept]]) -> None:
        self._axes, self._types = defaultdict[str, set[AxisType]](set), defaultdict[str, set[KeptType]](set)
        self._found = {
            run_id: {name: one for name, one in kept.items() if name not in (one.column, "case_id")}
            for run_id, kept in found.items()
        }
        for run in runs:
            for axis, kind in run.manifest.axis_types.items():
                self._axes[axis].add(kind)
            for name, one in self._found.get(run.id, {}).items():
                self._types[name].add(one.type)
        self._taken = list(_RESERVED)
        self._axis_names = self._names(self._axes, "axis_")
        self._axis_twins = self._twins(
            [axis for axis, kinds in self._axes.items() if len(kinds) > 1], "axis_"
        )
        self._kept_names = self._names(self._types, "kept_")
        mixed = [name for name, kinds in self._types.items() if kinds & _NUMBERS and kinds - _NUMBERS]
        self._kept_twins = self._twins(mixed, "kept_")

    def _names(self, wanted: Iterable[str], prefix: str) -> dict[str, str]:
        names = column_names(wanted, self._taken, prefix)
        self._taken += names.values()
        return names

    def _twins(self, mixed: list[str], prefix: str) -> dict[str, str]:
        return dict(zip(mixed, self._names([f"{name}_text" for name in mixed], prefix).values(), strict=True))

    @property
    def axes(self) -> str:
        """With a comma after each."""
        return "".join(f"{value} AS {identifier(name)}, " for value, name in self._axis_values())

    def _axis_values(self) -> Iterator[tuple[str, str]]:
        for axis, kinds in self._axes.items():
            if twin := self._axis_twins.get(axis):
                text = axis_value(axis, "categorical")
                yield f"TRY_CAST({text} AS DOUBLE)", self._axis_names[axis]
                yield text, twin
            else:
                yield axis_value(axis, min(kinds)), self._axis_names[axis]

    def stored(self, runs: list[Run]) -> str:
        """The format's columns but `run_id`. Where we stored a stand-in, a user's column of that name shows."""
        return ", ".join(self._stored(name, runs) for name in EPISODES.names[1:])

    def _stored(self, name: str, runs: list[Run]) -> str:
        ids = [
            literal(run.id)
            for run in runs
            if (one := self._found.get(run.id, {}).get(name))
            and one.type in _FILLED.get(name, ())
            and "has_times" in run.manifest.own.model_fields_set  # which only our own writers state
            and not (name == "t" and run.manifest.own.has_times)
        ]
        if not ids:
            return name
        own = kept_value(name, Kept(type="BIGINT" if name == "seed" else "DOUBLE"))
        given = " AND json_exists(meta, '/seed')" if name == "seed" else ""  # a sweep's seeds are real
        return f"CASE WHEN {RUN_ID} IN ({', '.join(ids)}){given} THEN {own} ELSE {name} END AS {name}"

    def kept(self, runs: list[Run]) -> tuple[str, dict[str, str]]:
        """With a comma before each; and the columns that this needs of the parts, besides the format's."""
        values, added = [], {}
        stated = defaultdict[str, list[Kept]](list)
        for run in runs:
            for name, one in self._found.get(run.id, {}).items():
                stated[name].append(one)
        for name, kinds in self._types.items():
            kind, column = common_type(kinds & _NUMBERS or kinds), self._kept_names[name]
            sources = {one.column for one in stated[name]}
            if twin := self._kept_twins.get(name):
                text = kept_value(name, Kept(type="VARCHAR"))
                values += [(f"TRY_CAST({text} AS DOUBLE)", column), (text, twin)]
            elif len(sources) == 1 and (source := sources.pop()):
                added[source] = kind
                values.append((identifier(source), column))
            else:
                values.append((kept_value(name, Kept(type=kind)), column))
        return "".join(f", {value} AS {identifier(name)}" for value, name in values), added
