"""Canonical JSON and digests: the bytes that ids and hashes are taken over."""

import hashlib
import json
from pathlib import Path
from typing import Any


def canonical_json(value: Any, *, escape: bool = False) -> str:
    """Sorted keys and no spaces; `escape` writes non-ASCII characters as \\uXXXX.

    Only the standard library spells floats as the formats require (`1e-05`).
    """
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=escape, allow_nan=False)


def digest(data: bytes | str) -> str:
    """SHA-256 in hex; text is taken as UTF-8."""
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
