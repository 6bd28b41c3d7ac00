"""A caller's settings as JSON: the value where that is safe, and otherwise text that changes when it does."""

import copyreg
import hashlib
import inspect
import json
import os
import pickle
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from logging import Logger
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from rundelta.base.secrets import fields_of, is_record, scrubbed, withheld, without_secrets
from rundelta.evidence.errors import EvidenceError
from rundelta.evidence.fields import UNKNOWN, EvidenceOrigin
from rundelta.evidence.values import MAX_DEPTH, MAX_ENTRIES, MAX_NODES, freeze


class Fingerprint(NamedTuple):
    """Withheld text that is equal for equal values, whatever their type, and in any process."""

    text: str
    whole: bool  # False if the value holds something live, such as a connection, whose state is left out


def fingerprint(value: Any) -> Fingerprint:
    if isinstance(value, str):
        return Fingerprint(withheld(value), True)
    hasher = _Hasher()
    found = hasher.digest(value).hex()
    return Fingerprint(withheld(found), not hasher.live)


def outline(name: str, value: Any) -> Any:
    """A setting as JSON without secrets, or else its fingerprint's text."""
    found = _described(name, value)
    return found.text if isinstance(found, Fingerprint) else json.loads(json.dumps(found))


def stated(name: str, value: Any, origin: EvidenceOrigin) -> dict[str, Any]:
    """The `value` and `origin` fields of a setting. One that could change unseen is unknown."""
    if not isinstance(found := _described(name, value), Fingerprint):
        return {"value": found, "origin": origin}
    return {"value": found.text, "origin": origin} if found.whole else {"value": None, "origin": UNKNOWN}


def _described(name: str, value: Any) -> Any:
    try:
        return value if isinstance(value, Fingerprint) else freeze(safe(name, _Simplifier().plain(value)))
    except EvidenceError:
        return fingerprint(value)


def safe(name: str, value: Any) -> Any:
    """A setting's JSON without the secrets that it has under their names, or inside its text."""
    return _without_named(without_secrets({name: value})[name])


def _without_named(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_named(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_without_named(member) for member in value]
    return withheld(value) if isinstance(value, str) and scrubbed(value) != value else value


class _Simplifier:
    """Turns the near-JSON that people pass (NumPy, enums, paths, ranges) into JSON."""

    def __init__(self) -> None:
        self.nodes = 0

    def plain(self, value: Any, depth: int = 0) -> Any:
        self.nodes += 1
        if depth > MAX_DEPTH or self.nodes > MAX_NODES:
            raise EvidenceError("experiment_value_complexity")
        if isinstance(value, Enum):
            value = value.value
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        elif hasattr(value, "tolist") and getattr(value, "size", None) in range(MAX_NODES):
            value = value.tolist()
        if isinstance(value, Mapping) and len(value) <= MAX_ENTRIES:
            return {self.text(key): self.plain(member, depth + 1) for key, member in value.items()}
        if is_record(value):
            if not isinstance(value, tuple):  # its author may have kept a field out of sight
                raise EvidenceError("experiment_value_type")
            return self.plain(fields_of(value), depth)
        if isinstance(value, list | tuple | range):
            return [self.plain(member, depth + 1) for member in value]
        return self.text(value)

    @staticmethod
    def text(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        # A string like "/v1/chat" is data, unless it leads somewhere on this machine.
        is_local = (top := re.match("/[^/]+", value)) and os.path.lexists(top[0])
        return withheld(value) if is_local else value


class _Hasher:
    """Hashes the state that pickle would save. A pickle's own bytes vary with the order of sets and dicts."""

    def __init__(self) -> None:
        self.live = 0  # how many objects had a state that cannot be read
        self._met: dict[int, tuple[Any, bytes, int]] = {}  # holds each object, so that its id is not reused

    def digest(self, value: Any) -> bytes:
        if value is None or type(value) in (bool, int, float, complex, str):
            return hashlib.sha256((hex(value) if type(value) is int else ascii(value)).encode()).digest()
        if isinstance(value, bytes | bytearray | pickle.PickleBuffer):
            return hashlib.sha256(b"b" + pickle.PickleBuffer(value).raw()).digest()
        if met := self._met.get(id(value)):
            self.live += met[2]
            return met[1]
        before, self._met[id(value)] = self.live, (value, b"itself", 0)
        try:
            parts = list(self._parts(value))
        except Exception:  # whatever its own way of refusing to be pickled
            self.live, parts = self.live + 1, []
        found = hashlib.sha256(b"".join([self.digest(type(value).__qualname__), *parts])).digest()
        self._met[id(value)] = value, found, self.live - before
        return found

    def _parts(self, value: Any) -> Iterator[bytes]:
        if type(value) in (list, tuple):
            yield from map(self.digest, value)
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.digest, value))
        elif type(value) is dict:
            yield from sorted(self.digest(key) + self.digest(item) for key, item in value.items())
        elif (named := _known_state(value)) is not None:
            yield self.digest(named)
        else:
            yield self._reduced(value)

    def _reduced(self, value: Any) -> bytes:
        before, reducer = self.live, copyreg.dispatch_table.get(type(value))
        state = reducer(value) if reducer else value.__reduce_ex__(5)
        found = self.digest([*state[:3], *(list(items or ()) for items in state[3:5])])  # those are iterators
        if self.live == before:
            return found
        # A client's private state moves as it works, while its public attributes say what it is.
        return self.digest({name: one for name, one in vars(value).items() if not name.startswith("_")})


def _known_state(value: Any) -> Any:
    """What stands for a value that pickle saves by name, or not at all."""
    if isinstance(value, FunctionType):
        has_name = "<" not in value.__qualname__
        code = None if has_name else (value.__code__, value.__defaults__, enclosed(value))
        return value.__module__, value.__qualname__, code
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if inspect.isclass(value):
        return value.__module__, value.__qualname__
    if isinstance(value, ModuleType):
        return value.__name__
    if hasattr(type(value), "detach") and hasattr(type(value), "is_floating_point"):
        # A PyTorch tensor, whose pickle holds its address in memory. NumPy lacks its narrowest floats.
        tensor = value.detach().cpu()
        return (
            tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
        ).numpy()
    if isinstance(value, Logger):
        return value.name
    return os.fspath(value) if isinstance(value, os.PathLike) else None


def enclosed(function: Any) -> dict[str, Any]:
    """The variables that a closure took from the function that made it."""
    found = {}
    if isinstance(function, FunctionType):
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not assigned yet
                found[name] = cell.cell_contents
    return found
