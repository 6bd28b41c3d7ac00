"""An episode that arrives alone, in the stored form: the same that importing it in a table would give.

The readers judge each distinct label once. Only the commonest values take a shorter way, for speed.
"""

import json
import re
from collections.abc import Collection, Hashable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from hashlib import md5
from math import inf, isfinite
from typing import Any

import numpy as np
import orjson
import polars as pl
from pydantic import BaseModel

from rundelta.base.axis_values import Axis
from rundelta.base.errors import InputError, first_line, listing
from rundelta.base.secrets import HIDDEN, fields_of, is_record, is_secret, scrubbed
from rundelta.readers.cells import Batch, Coded
from rundelta.readers.columns import Columns
from rundelta.readers.files.records import plain
from rundelta.readers.labels import Labels
from rundelta.readers.tables.outcomes import Outcomes, error_texts

# outcome, t, horizon, meta, error, case_id, wall_time: the end of a row as the flusher takes it
Ending = tuple[str | None, float | None, float | None, str, str | None, str | None, float]

NO_OUTCOME = ""  # the outcome of an episode that has only measures, until `Spellings` labels it

_CLEAN = re.compile(r"[!#-~]([ -~]*[!#-~])?")
_WHOLE = re.compile(r"(0|[1-9][0-9]{0,18})")
_META = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
_ABSENT = object()


def storable(text: str) -> str:
    """Parquet holds only UTF-8, so a lone surrogate is spelled out."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _cell(value: Any) -> str | None:
    """A value as a table's reader would see it. Only unusual ones pay for a trip through Polars."""
    value = float(str(value)) if isinstance(value, np.float32) else plain(value)  # 0.1, not 0.10000000149
    if type(value) in (int, bool) or (type(value) is str and _CLEAN.fullmatch(value)):
        return str(value).lower() if type(value) is bool else str(value)
    if value is None or type(value) is float:
        return repr(value) if value is not None and value == value else None
    try:
        cells = pl.Series([storable(value) if isinstance(value, str) else value])
        [cell] = Coded.of(cells).values
        return scrubbed(cell) if cell and cells.dtype == pl.Object else cell  # an object's repr
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        raise InputError(
            f"{scrubbed(repr(value)):.80} cannot be an axis value or a key: use text or a number"
        ) from None


def _table(name: str, cell: str | None) -> Batch:
    return Batch("an episode", pl.DataFrame({name: [cell]}, {name: pl.String}), np.ones(1, np.int64))


def axis_json(axis: Axis, value: Any) -> str:
    """An axis value as it is spelled in `config`.

    Text such as "1.10" stays text: only the rest of its column, yet to come, could show that it means 1.1.
    """
    cell = _cell(value)
    [spelled] = axis.spell([cell])
    if isinstance(value, str) and cell in axis.numbers and cell not in (spelled, spelled.removesuffix(".0")):
        axis.ids.add(cell)
        axis.forget_misread()
        [spelled] = axis.spell([cell])
    return spelled


def pair_key(value: Any) -> int | None:
    """A non-negative integer as it is, anything else as a 63-bit hash, and None for a blank."""
    if type(value) is int and 0 <= value < 2**63:
        return value
    if (cell := _cell(value)) is None:
        return None
    if cell.endswith(".0") and re.fullmatch(r"-?\d+", cell[:-2]):
        cell = cell[:-2]
    if _WHOLE.fullmatch(cell) and int(cell) < 2**63:
        return int(cell)
    # DuckDB's md5_number_lower, with which tables are keyed.
    return int.from_bytes(md5(cell.encode(), usedforsecurity=False).digest()[8:], "little") >> 1


class EpisodeReader:
    """Reads the outcome, the time and the error out of rows; whatever else they hold becomes `meta`.

    `secrets` are texts to keep out of errors, as a server that refuses a key may quote it.
    """

    def __init__(self, columns: Columns, secrets: Collection[str] = ()) -> None:
        self._columns, self._secrets = columns, sorted(secrets, key=len, reverse=True)
        self._outcome, self._time = columns.outcome_column, columns.time
        self._horizon = None if columns.horizon is None else float(columns.horizon)
        self._measured, self._needs_outcome = columns.measured, columns.needs_outcome
        self._labels: dict[object, str | None] = {}

    def as_row(self, result: Any) -> dict[str, Any]:
        """A lone value is the outcome, or else the number of a run's only measure."""
        if type(result) is not str:
            if isinstance(result, Mapping):
                return dict(result)
            if (
                not self._needs_outcome
                and len(self._measured) == 1
                and isinstance(plain(result), int | float)
            ):
                return {self._measured[0]: result}
        return {self._outcome: result}

    def read(self, row: dict[str, Any], wall_time: float = 0.0) -> Ending:
        """Takes the row apart, so pass a copy."""
        measures = {name: row[name] for name in self._measured if name in row} if self._measured else None
        given = row.pop(self._outcome, _ABSENT)
        t = row.pop(self._time, None) if self._time else 1.0
        if measures:
            row |= {name: _seconds(value) for name, value in measures.items()}
        outcome = self._labels.get(given) if type(given) is str else None
        if outcome is None and (given is _ABSENT or (outcome := self._label(given)) is None):
            error = _error(row.pop("error", None))
            if error or given is not _ABSENT:
                return self.errored(error or _cell(given) or "no outcome", wall_time, row)
            if self._needs_outcome or not measures:
                wanted = listing([self._outcome] if self._needs_outcome else self._measured)
                among = f" among {listing(row)}" if row else ""
                raise InputError(f"an episode has no {wanted}{among}: give one, or an 'error'")
            outcome = NO_OUTCOME
        meta, case_id = _extras(row) if row else ("{}", None)
        if not self._time:
            return outcome, 1.0, 1.0, meta, None, case_id, wall_time
        t = self._checked_time(t)
        return outcome, t, self._horizon or t or 1.0, meta, None, case_id, wall_time

    def errored(self, error: str, wall_time: float = 0.0, row: dict[str, Any] | None = None) -> Ending:
        for secret in self._secrets:
            error = error.replace(secret, HIDDEN)
        meta, case_id = _extras(row or {})
        return None, None, None, meta, storable(scrubbed(error)), case_id, wall_time

    def _label(self, value: Any) -> str | None:
        """An outcome as text, still as the user spelled it; None for one that means there is none."""
        key = value if type(value) is str else (type(value), value)  # True equals 1
        try:
            return self._labels[key]
        except (KeyError, TypeError):
            pass
        try:
            if not isinstance(plain(value), str | int | float | None):
                raise InputError
            if (cell := _cell(value)) is None:
                return None
            [label] = Outcomes(self._columns, Labels()).read(_table(self._outcome, cell)).values
        except InputError:
            raise InputError(
                f"{scrubbed(repr(value)):.80} is not an outcome: give a one-line label, a boolean or a whole "
                "number, and declare a score in `measures`"
            ) from None
        if isinstance(value, Hashable):
            self._labels[key] = label
        return label

    def _checked_time(self, given: Any) -> float:
        t = given if type(given) in (float, int) else _number(given)
        if not 0 <= t < inf:
            raise InputError(f"an episode's {self._time!r} is {given!r:.80}: give a finite time from 0 up")
        if self._horizon and t > self._horizon:
            raise InputError(
                f"an episode's {self._time!r} is {t}, past the horizon of {self._horizon:g}: raise `horizon`"
            )
        return float(t)


def _seconds(value: Any) -> Any:
    return value.total_seconds() if isinstance(value, timedelta) else value


def _number(value: Any) -> float:
    """NaN for what is no number."""
    try:
        return float(_cell(_seconds(value)) or "nan")
    except ValueError:
        return np.nan


def _error(value: Any) -> str | None:
    """None for the ways of saying that there was none."""
    if isinstance(value, BaseException):
        return f"{type(value).__name__}: {value}"
    return None if (value := plain(value)) is None else _error_text(storable(str(value)))


@lru_cache(maxsize=256)
def _error_text(text: str) -> str | None:
    return error_texts(_table("error", text), "error")[0]


def _extras(row: dict[str, Any]) -> tuple[str, str | None]:
    """`meta` and `case_id`."""
    if row.get("error", "") is None:
        del row["error"]
    try:
        meta = orjson.dumps(_members(row, False), _spelled, _META).decode()
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(
            f"an episode's keys {listing(row)} are not JSON ({first_line(error)}): give plain values"
        ) from None
    return meta, _cell(row["case_id"]) if "case_id" in row else None


def _members(members: Mapping[Any, Any], secret: bool) -> dict[Any, Any]:
    kept = {}
    for key, value in members.items():
        name = (
            key if type(key) is str and key.isascii() else storable(key) if type(key) is str else plain(key)
        )
        kept[name] = _kept(value, secret or is_secret(key))
    return kept


def _kept(value: Any, secret: bool) -> Any:
    """A value without secrets, and with what orjson would lose or refuse already spelled.

    A secret is not fingerprinted here, which would take longer than many an episode.
    """
    kind = type(value)
    if kind is str:
        if secret and value:
            return HIDDEN
        fits = storable(value) == value
    elif kind is int:
        fits = -(2**63) <= value < 2**64
    elif kind is float:
        fits = isfinite(value)
    else:
        return value if value is None or kind is bool else _unpacked(value, secret)
    return value if fits else orjson.Fragment(json.dumps(value))


def _unpacked(value: Any, secret: bool) -> Any:
    if isinstance(value, Mapping | BaseModel):
        return _members(dict(value), secret)
    if is_record(value):
        return _members(fields_of(value), secret)
    if isinstance(value, list | tuple):
        return [_kept(item, secret) for item in value]
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" and np.isfinite(value).all():
        return value  # orjson writes a 32-bit 0.1 as 0.1
    if isinstance(value, Decimal | float):
        return _kept(float(value), secret)
    if (simple := plain(value)) is not value:
        return _kept(simple, secret)
    return value if isinstance(value, date | time) else _kept(scrubbed(str(value)), secret)


def _spelled(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
