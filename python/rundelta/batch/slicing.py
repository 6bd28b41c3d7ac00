"""The part of a grid where axes have given values."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rundelta.base.errors import InputError, listing
from rundelta.store.axes import axis_columns
from rundelta.store.engine import cursor, identifier, literal
from rundelta.store.run import Run
from rundelta.store.schema import axis_label
from rundelta.summaries.study import Study


class Slice:
    """Values match as they would be typed, so 8, 8.0 and "8" are one. The baseline must have each."""

    def __init__(self, where: Mapping[str, Any], baseline: Run) -> None:
        types = baseline.manifest.axis_types
        if not isinstance(where, Mapping):
            raise InputError(f"where must map axes to values, as {{'task': 'refund'}} does, not be {where!r}")
        for axis in where.keys() - types.keys():
            raise InputError(f"{baseline.name!r} has no axis {axis!r}: its axes are {listing(types)}")
        self.values = {
            axis: _values(axis, given, types[axis] == "continuous") for axis, given in where.items()
        }
        # As text, which suits a run that gives the axis another type.
        self.names = {axis: f"axis_{place}" for place, axis in enumerate(where)}
        self.columns = axis_columns(dict.fromkeys(where, "categorical"), self.names)
        if where:
            self._refuse_unknown_values(baseline)

    def of(self, study: Study) -> Study:
        if not self.values:
            return study
        with cursor() as connection:
            connection.register("conditions", study.counts.conditions)
            tests = (self._is_any(axis, values) for axis, values in self.values.items())
            text = f"SELECT {' AND '.join(tests)} FROM (SELECT {self.columns} FROM conditions)"
            keep = connection.sql(text).pl().to_series().to_numpy()
        if not (study.counts.b.rows[keep] > 0).any():
            raise InputError(f"{study.names[1]!r} has no episode in this slice: choose another slice")
        return replace(study, counts=study.counts.only(keep))

    def _is_any(self, axis: str, values: list[str | float | None]) -> str:
        column = identifier(self.names[axis])

        def matches(value: str | float | None) -> str:
            if isinstance(value, int | float):
                return f"TRY_CAST({column} AS DOUBLE) IS NOT DISTINCT FROM '{value!r}'::DOUBLE"
            return f"{column} IS NOT DISTINCT FROM {'NULL' if value is None else literal(value)}"

        return f"({' OR '.join(map(matches, values))})"

    def _refuse_unknown_values(self, baseline: Run) -> None:
        with cursor() as connection:
            configs = f"SELECT DISTINCT config FROM {baseline.relation(connection)}"
            connection.register("grid", connection.sql(f"SELECT {self.columns} FROM ({configs})").pl())
            for axis, values in self.values.items():
                for value in values:
                    if not connection.sql(
                        f"FROM grid WHERE {self._is_any(axis, [value])} LIMIT 1"
                    ).fetchall():
                        known = connection.sql(f"SELECT DISTINCT {self.names[axis]} FROM grid ORDER BY 1")
                        raise InputError(
                            f"{baseline.name!r} has no {axis} {value!r}: "
                            f"its values are {listing(row[0] for row in known.fetchall())}"
                        )


def _values(axis: str, given: Any, numeric: bool) -> list[str | float | None]:
    values = list(given) if isinstance(given, list | tuple | set | frozenset | range) else [given]
    if not values:
        raise InputError(f"where gives no value for {axis!r}: give one, or leave the axis out")
    return [None if value is None else _value(axis, value, numeric) for value in values]


def _value(axis: str, given: Any, numeric: bool) -> str | float | None:
    try:
        return float(given) if numeric else axis_label(given)
    except (TypeError, ValueError, OverflowError):
        kind = "numbers" if numeric else "text, numbers or booleans"
        raise InputError(f"the values of {axis!r} are {kind}, so {given!r} cannot be one") from None
