"""The episode columns, and how a condition is spelled and keyed."""

import json
from collections.abc import Mapping
from numbers import Real
from typing import Any

import pyarrow as pa

from rundelta.base.canonical import canonical_json, digest
from rundelta.base.errors import InputError

EPISODES = pa.schema(
    [
        pa.field("run_id", pa.string(), nullable=False),
        pa.field("config_hash", pa.string(), nullable=False),
        pa.field("config", pa.string(), nullable=False),
        pa.field("seed", pa.int64(), nullable=False),
        pa.field("replicate_index", pa.int64(), nullable=False),
        pa.field("outcome", pa.string()),
        pa.field("t", pa.float64()),
        pa.field("horizon", pa.float64()),
        pa.field("confidence", pa.float64()),
        pa.field("meta", pa.string(), nullable=False),
        pa.field("error", pa.string()),
        pa.field("wall_time", pa.float64(), nullable=False),
        pa.field("backend_meta", pa.string(), nullable=False),
        pa.field("trace", pa.string()),
        pa.field("trace_obs", pa.string()),
        pa.field("case_id", pa.string()),
    ]
)


def config_json(config: Mapping[str, Any]) -> str:
    """A condition as stored: every number is a float, so that 5 and 5.0 are one condition."""
    try:
        return canonical_json(_with_floats(config), escape=True)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"condition {config!r} cannot be stored ({error}): use finite numbers, text, booleans or null"
        ) from None


def config_hash(config_text: str) -> str:
    return digest(config_text)[:16]


def condition_label(config_text: str) -> str:
    """`task_id checkout · tool_fail_rate 0.3`"""
    parts = [f"{axis} {axis_label(value)}" for axis, value in json.loads(config_text).items()]
    return " · ".join(parts) or "all episodes"


def axis_label(value: Any) -> str:
    """An axis value as a person would type it: 8, not 8.0."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return text.removesuffix(".0")


def _with_floats(value: Any) -> Any:
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("names must be text")
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_floats(item) for item in value]
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else value
