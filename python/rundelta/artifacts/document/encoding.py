"""JSON from a document that holds frames. They are written from columns, an object a line."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import orjson
import polars as pl

_OPTIONS = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
_GAP = b"\0"  # marks a frame's place: JSON text never holds it
_BYTES_AT_ONCE = 2**20  # of columns, so that their text stays in the cache


def encode(document: dict[str, Any]) -> Iterator[bytes]:
    frames: list[pl.DataFrame] = []

    def set_aside(frame: object) -> orjson.Fragment:
        if not isinstance(frame, pl.DataFrame):
            raise TypeError(f"{type(frame).__name__} has no JSON form")
        frames.append(frame)
        return orjson.Fragment(_GAP)

    *texts, end = orjson.dumps(document, set_aside, _OPTIONS).split(_GAP)
    for text, frame in zip(texts, frames, strict=True):
        line = text.rpartition(b"\n")[2]
        yield text
        yield from _rows(frame, "\n" + " " * (len(line) - len(line.lstrip())))
    yield end


def _rows(frame: pl.DataFrame, margin: str) -> Iterator[bytes]:
    if frame.is_empty():
        yield b"[]"
        return
    lines = _object(pl.col, frame.schema, margin + "  ").str.join(f",{margin}  ").cast(pl.Binary)
    height = max(frame.height * _BYTES_AT_ONCE // int(frame.estimated_size() + 1), 1)
    for place, part in enumerate(frame.iter_slices(height)):
        yield f"{',' if place else '['}{margin}  ".encode()
        yield part.select(lines).item()
    yield f"{margin}]".encode()


def _object(field: Callable[[str], pl.Expr], kinds: Mapping[str, Any], margin: str) -> pl.Expr:
    """A `config` is JSON already, and goes in as it is, also where objects are nested in a list."""
    nested = {name: kind.inner for name, kind in kinds.items() if kind == pl.List and kind.inner == pl.Struct}
    text = pl.struct(field(name) for name in kinds if name not in {"config", *nested}).struct.json_encode()
    if "config" in kinds:
        text = pl.concat_str(pl.lit('{"config":'), field("config"), pl.lit(","), text.str.strip_prefix("{"))
    for name, inner in nested.items():
        items = field(name).list.eval(_object(pl.element().struct.field, inner.to_schema(), margin + "  "))
        opening, closing = pl.lit(f',"{name}":[{margin}  '), pl.lit(f"{margin}]}}")
        text = pl.concat_str(text.str.strip_suffix("}"), opening, items.list.join(f",{margin}  "), closing)
    return text
