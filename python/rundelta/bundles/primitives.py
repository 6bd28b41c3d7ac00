"""The `primitive-json-v1` encoding: only values that JSON gives back exactly as they went in.

orjson does the work. The standard library takes the rare documents that orjson cannot hold:
integers past 64 bits, lone surrogates, and the bare NaN of a legacy export.
"""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import orjson

from rundelta.base.errors import first_line
from rundelta.bundles.errors import BundleError, brief

MAX_DEPTH = 200

_SCALARS = {type(None), str, bool, int, float}

# orjson rounds an integer past 64 bits to a float without a word. With every digit turned into 0, and all
# that can precede a number into a space, one substring search finds any integer that long.
_NUMBER_SHAPES = bytes.maketrans(b"123456789" + b":,[-\t\r\n", b"0" * 9 + b" " * 7)
_LONG_INTEGER = b" " + b"0" * 19


class Decoded(NamedTuple):
    value: Any
    finite: bool


def encode(value: Any, name: str) -> bytes:
    """Compact JSON, or a refusal that points at the first value that would not come back the same."""
    # Encoding goes first because it stops at a cycle, which the check would unfold without end.
    with suppress(TypeError, ValueError, RecursionError):
        data = _dumps(value)
        if _is_primitive(value):
            return data
    too_long = f"{name} holds an integer of over {sys.get_int_max_str_digits():,} digits; store it as text"
    raise BundleError(next(_faults(value, name), too_long))


def decode(data: bytes, name: str) -> Decoded:
    """Parse JSON exactly, and say whether all of its numbers are finite."""
    if _LONG_INTEGER not in data.translate(_NUMBER_SHAPES):
        with suppress(orjson.JSONDecodeError):
            return Decoded(orjson.loads(data), finite=True)
    floats: list[float] = []

    def parse_float(text: str) -> float:
        floats.append(float(text))
        return floats[-1]

    try:
        value = json.loads(data, parse_float=parse_float, parse_constant=parse_float)
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{name} is not readable JSON ({first_line(error)})") from None
    return Decoded(value, all(map(math.isfinite, floats)))


def _dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_PASSTHROUGH_SUBCLASS)
    except TypeError:
        return json.dumps(value, separators=(",", ":")).encode()


def _is_primitive(value: Any) -> bool:
    """Check a whole level of nesting at a time, so that no Python code runs per value."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        kinds = set(map(type, level))
        if not all(kind in _SCALARS or issubclass(kind, dict | list) for kind in kinds):
            return False
        if not all(map(math.isfinite, _instances(float, level, kinds))):
            return False
        dicts, lists = _instances(dict, level, kinds), _instances(list, level, kinds)
        if not set(map(type, chain.from_iterable(dicts))) <= {str}:
            return False
        level = [*chain.from_iterable(map(dict.values, dicts)), *chain.from_iterable(lists)]
        if not level:
            return True
    return False


def _instances(wanted: type, level: list[Any], kinds: set[type]) -> list[Any]:
    matches = [issubclass(kind, wanted) for kind in kinds]
    if all(matches):
        return level
    return list(filter(wanted.__instancecheck__, level)) if any(matches) else []


def _faults(value: Any, where: str, depth: int = 0) -> Iterator[str]:
    """The slow walk that says where `_is_primitive` failed."""
    if depth > MAX_DEPTH:
        yield f"{where[:60]}... holds itself or is nested over {MAX_DEPTH} levels deep; flatten it"
    elif isinstance(value, dict):
        for key, item in value.items():
            if type(key) is not str:
                yield f"{where} has the key {brief(key)}; keys must be plain strings"
            yield from _faults(item, f"{where}[{brief(key)}]", depth + 1)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _faults(item, f"{where}[{index}]", depth + 1)
    elif type(value) not in _SCALARS:
        kinds = "None, str, bool, int, float, list or dict"
        yield f"{where} is of type {type(value).__name__}; convert it to {kinds}"
    elif type(value) is float and not math.isfinite(value):
        yield f"{where} is {value}, and only scores and annotations may be non-finite; use None or text"
