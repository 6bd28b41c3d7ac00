"""A caller's settings as parameters: the value where the format can hold it safely, and unknown where not."""

import os
import re
from collections.abc import Mapping
from enum import Enum
from typing import Any

from rundelta.evidence.errors import EvidenceError
from rundelta.evidence.fields import UNKNOWN, EvidenceOrigin
from rundelta.evidence.values import MAX_DEPTH, MAX_ENTRIES, MAX_NODES, freeze

NOT_KNOWN = object()  # like anything else that is not JSON, this is recorded as unknown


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
        if isinstance(value, list | tuple | range):
            return [self.plain(member, depth + 1) for member in value]
        return self.text(value)

    @staticmethod
    def text(value: Any) -> Any:
        # A string like "/v1/chat" is data, unless it leads somewhere on this machine.
        if isinstance(value, str) and (top := re.match("/[^/]+", value)) and os.path.lexists(top[0]):
            raise EvidenceError("machine_local_path", "evidence holds no absolute path")
        return value


def stated(value: Any, origin: EvidenceOrigin) -> dict[str, Any]:
    """The `value` and `origin` fields of a setting."""
    try:
        return {"value": freeze(_Simplifier().plain(value)), "origin": origin}
    except EvidenceError:
        return {"value": None, "origin": UNKNOWN}
