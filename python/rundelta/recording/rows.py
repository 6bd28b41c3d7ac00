"""One row, as a user gives it, in the stored form: how the episode ended, and what else is known of it."""

import json
from datetime import timedelta
from math import inf
from numbers import Real
from typing import Any

import orjson

from rundelta.base.errors import InputError, first_line, listing
from rundelta.readers.files.records import plain

# outcome, t, horizon, meta, error, case_id, wall_time: the end of a row as the flusher takes it
Ending = tuple[str | None, float | None, float | None, str, str | None, str | None, float]

_META = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS


def storable(text: str) -> str:
    """Parquet holds only UTF-8, so a lone surrogate is spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _present(value: Any) -> Any:
    """None for a value that is missing, as NaN is."""
    value = plain(value)
    return None if value != value else value


def _label(value: Any) -> str | None:
    """An outcome as text, still as the user spelled it; None if there is none."""
    if (value := _present(value)) is None:
        return None
    if isinstance(value, str):
        return storable(value.strip()) or None
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return str(value)
    raise InputError(f"{value!r:.80} is not an outcome: give a label, a boolean or a whole number")


def errored(error: object, meta: str = "{}", case_id: str | None = None, wall_time: float = 0.0) -> Ending:
    text = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else str(error)
    return None, None, None, meta, storable(text), case_id, wall_time


class Endings:
    """Reads the outcome, the time and the error out of rows; whatever else they hold becomes `meta`."""

    def __init__(self, outcome: str, time: str | None, horizon: float | None) -> None:
        self.outcome, self._time, self._horizon = outcome, time, horizon

    def read(self, row: dict[str, Any], wall_time: float = 0.0) -> Ending:
        """Takes the row apart, so pass a copy."""
        value = row.pop(self.outcome, None)
        outcome = value if type(value) is str and value.isidentifier() else _label(value)
        t = row.pop(self._time, None) if self._time else 1.0
        if outcome is None:
            if not (error := _present(row.pop("error", None))):
                among = f" among {listing(row)}" if row else ""
                raise InputError(f"an episode has no {self.outcome!r}{among}: give one, or an 'error'")
            return errored(error, *_extras(row), wall_time)
        meta, case_id = _extras(row) if row else ("{}", None)
        if not self._time:
            return outcome, 1.0, 1.0, meta, None, case_id, wall_time
        t = self._checked_time(t)
        return outcome, t, self._horizon or t or 1.0, meta, None, case_id, wall_time

    def _checked_time(self, t: Any) -> float:
        if isinstance(t, timedelta):
            t = t.total_seconds()
        is_number = type(t) in (float, int) or (isinstance(t, Real) and not isinstance(t, bool))
        if not (is_number and 0 <= t < inf):
            raise InputError(f"an episode's {self._time!r} is {t!r:.80}: give a finite time from 0 up")
        if self._horizon and t > self._horizon:
            raise InputError(
                f"an episode's {self._time!r} is {t}, past the horizon of {self._horizon:g}: raise `horizon`"
            )
        return float(t)


def _extras(row: dict[str, Any]) -> tuple[str, str | None]:
    if row.get("error", "") is None:
        del row["error"]
    case_id = row.get("case_id")
    return _meta(row), storable(case_id) if case_id and isinstance(case_id, str) else None


def _meta(row: dict[str, Any]) -> str:
    try:
        return orjson.dumps(row, _spelled, _META).decode()
    except TypeError:  # an integer past 64 bits or a lone surrogate, which only the slow writer takes
        try:
            return json.dumps(row, sort_keys=True, separators=(",", ":"), default=_spelled)
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(
                f"an episode's keys {listing(row)} are not JSON ({first_line(error)}): give plain values"
            ) from None


def _spelled(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
