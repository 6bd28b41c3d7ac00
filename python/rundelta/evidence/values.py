"""The bounded, finite and deeply immutable JSON that parameters and metrics hold."""

import re
from math import isfinite
from types import MappingProxyType
from typing import Annotated, Any, NoReturn

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic_core import CoreSchema, core_schema

from rundelta.base.canonical import canonical_json
from rundelta.evidence.errors import EvidenceError

MIN_INTEGER, MAX_INTEGER = -(2**63), 2**63 - 1
MAX_BYTES, MAX_DEPTH, MAX_NODES = 65_536, 16, 4096
MAX_ENTRIES, MAX_STRING, MAX_KEY = 1024, 8192, 256

_SURROGATE = re.compile("[\ud800-\udfff]")


class FrozenDict(dict[str, Any]):
    """A JSON object that cannot be changed. It is a dict, so encoders take it at full speed."""

    __slots__ = ()

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("evidence is immutable; build a new record")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return FrozenDict, (dict(self),)


_ARRAYS = frozenset({list, tuple})
_CONTAINERS = _ARRAYS | {dict, FrozenDict, MappingProxyType}


def freeze(value: Any) -> Any:
    """Check a value against every limit, and copy its containers into immutable ones."""
    if type(value) not in _CONTAINERS:
        return _scalar(value)  # even the longest string is within MAX_BYTES
    walk = _Walk()
    frozen = walk.container(value, 0)
    # Spelling a value out is slow, so it is done only if the worst case would pass the cap: a node takes
    # under 32 bytes with its punctuation, and a character at most 6.
    if 32 * walk.nodes + 6 * walk.characters > MAX_BYTES and len(canonical_json(frozen).encode()) > MAX_BYTES:
        raise EvidenceError("experiment_value_size")
    return frozen


def _scalar(value: Any) -> Any:
    kind = type(value)
    if kind is float:
        if not isfinite(value):
            raise EvidenceError("experiment_value_non_finite")
    elif kind is int:
        if not MIN_INTEGER <= value <= MAX_INTEGER:
            raise EvidenceError("experiment_value_integer_range")
    elif kind is str:
        _check_text(value, MAX_STRING)
    elif value is not None and kind is not bool:
        raise EvidenceError("experiment_value_type")
    return value


def _check_text(text: str, most: int) -> None:
    if len(text) > most or (not text.isascii() and _SURROGATE.search(text)):
        raise EvidenceError("experiment_value_text")


class _Walk:
    """One pass over a container that keeps count of what it has seen."""

    def __init__(self) -> None:
        self.nodes, self.characters = 1, 0

    def container(self, value: Any, depth: int) -> Any:
        self.nodes += len(value)
        if len(value) > MAX_ENTRIES or self.nodes > MAX_NODES or (value and depth == MAX_DEPTH):
            raise EvidenceError("experiment_value_complexity")
        if type(value) in _ARRAYS:
            return tuple(self._members(value, depth + 1))
        for key in value:
            if type(key) is not str:
                raise EvidenceError("experiment_value_type")
            _check_text(key, MAX_KEY)
            self.characters += len(key)
        return FrozenDict(zip(value, self._members(value.values(), depth + 1), strict=True))

    def _members(self, members: Any, depth: int) -> list[Any]:
        frozen = []
        for member in members:
            kind = type(member)
            if kind is str:
                self.characters += len(member)
            frozen.append(self.container(member, depth) if kind in _CONTAINERS else _scalar(member))
        return frozen


class _Frozen:
    """Tells Pydantic to validate with `freeze`, and to describe the value as recursive JSON."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(freeze, ref="FrozenJSON")

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        value = core_schema.definition_reference_schema("FrozenJSON")
        key = core_schema.str_schema(max_length=MAX_KEY)
        choices: list[Any] = [
            core_schema.bool_schema(),
            core_schema.int_schema(ge=MIN_INTEGER, le=MAX_INTEGER),
            core_schema.float_schema(),
            core_schema.str_schema(max_length=MAX_STRING),
            core_schema.list_schema(value, max_length=MAX_ENTRIES),
            core_schema.dict_schema(key, value, max_length=MAX_ENTRIES),
            core_schema.none_schema(),
        ]
        definition = core_schema.union_schema(choices, ref="FrozenJSON")
        return handler(core_schema.definitions_schema(value, [definition]))


FiniteValue = Annotated[Any, _Frozen()]
