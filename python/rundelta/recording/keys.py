"""The keys of an episode that arrives alone: the same that importing it in a table would give."""

import re
from hashlib import md5
from typing import Any

import numpy as np
import polars as pl

from rundelta.base.errors import InputError
from rundelta.readers.cells import Coded
from rundelta.readers.conditions import Axis
from rundelta.readers.files.records import plain
from rundelta.recording.rows import storable

_CLEAN = re.compile(r"[!#-~]([ -~]*[!#-~])?")
_WHOLE = re.compile(r"(0|[1-9][0-9]{0,18})")


def _cell(value: Any) -> str | None:
    """A value as a table's reader would see it. Only unusual ones pay for a trip through Polars."""
    value = float(str(value)) if isinstance(value, np.float32) else plain(value)  # 0.1, not 0.10000000149
    if type(value) in (int, bool) or (type(value) is str and _CLEAN.fullmatch(value)):
        return str(value).lower() if type(value) is bool else str(value)
    if type(value) is float:
        return repr(value) if value == value else None
    try:
        return Coded.of(pl.Series([storable(value) if isinstance(value, str) else value])).values[0]
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        raise InputError(
            f"{value!r:.80} cannot be an axis value or a pair key: use text or a number"
        ) from None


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
