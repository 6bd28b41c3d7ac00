"""The result as the format's JSON document."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any

from rundelta.artifacts.document.encoding import encode
from rundelta.artifacts.document.keys import SCHEMAS, outline
from rundelta.report.content import Fresh

__all__ = ["SCHEMAS", "json_pieces", "to_json"]


def json_pieces(analysis: Fresh, full: bool = True, **extra: Any) -> Iterator[bytes]:
    """The document, some megabytes at a time. Everything is computed, or refused, before the first.

    Without `full`, fragility and the layered report are null. `extra` keys go last but for `next`.
    """
    return encode(outline(analysis, full, extra))


def to_json(analysis: Fresh, full: bool = True, **extra: Any) -> bytes:
    """`json_pieces` in one."""
    whole = BytesIO()  # unlike a join, this never holds the document twice
    whole.writelines(json_pieces(analysis, full, **extra))
    return whole.getvalue()
