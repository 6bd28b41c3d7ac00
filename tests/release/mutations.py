"""Small, seeded changes to a valid file: to its bytes, or to one value inside it."""

import io
import json
import zipfile
from contextlib import suppress

import polars as pl

VALUES = [
    *(None, True, 0, -1, 0.5, 2**63, -(2**70), 10**400, 1e308, float("nan"), float("inf")),
    *(
        "",
        " ",
        "x",
        "a\nb",
        "\0",
        "\ud800",
        "../x",
        "'\"",
        "^.*$",
        "*",
        "é" * 300,
        "0000-00-00",
        "9999-12-31T23:59:59-23:00",
    ),
    *([], {}, [None], [[]], ["x", "x"], [1, "x"], {"x": None}, {"": {}}, json.loads("[" * 300 + "]" * 300)),
]
SPLINTERS = [
    b"\0",
    b"\xff",
    b'"',
    b"'",
    b",",
    b";",
    b"\n",
    b"\r",
    b"\\",
    b"{",
    b"[",
    b"<",
    b"-",
    b"9" * 30,
    b"e999",
]
TYPES = [pl.String, pl.Binary, pl.Boolean, pl.Float32, pl.Int8, pl.UInt64, pl.Date, pl.List(pl.String)]


def in_bytes(data, rng):
    at = rng.randrange(len(data) + 1)
    head, tail, span = data[:at], data[at:], rng.randint(1, 16)
    changed, splinter = rng.randbytes(1) + tail[1:], rng.choice(SPLINTERS) + tail
    return head + rng.choice([b"", tail[span:], tail[:span] + tail, changed, changed, splinter, splinter])


def places_in(value):
    """Every member of a JSON value, at any depth, as its holder and its key."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


def in_json(data, rng):
    root = [json.loads(data)]
    holder, key = rng.choice(places := list(places_in(root)))
    match rng.randrange(8):
        case 0 if holder is not root:
            del holder[key]
        case 1 if isinstance(holder, dict):
            holder[rng.choice([value for value in VALUES if isinstance(value, str)])] = holder.pop(key)
        case 2:
            other, its_key = rng.choice(places)
            holder[key] = json.loads(json.dumps(other[its_key]))
        case _:
            holder[key] = rng.choice(VALUES)
    return json.dumps(root[0]).encode()


def in_lines(data, rng):
    lines = data.splitlines()
    at = rng.randrange(len(lines))
    lines[at] = in_json(lines[at], rng)
    return b"\n".join(lines) + b"\n"


def in_archive(data, rng):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, mutate(name, old.read(name), rng) if name == chosen else old.read(name))
    return buffer.getvalue()


def in_parquet(data, rng):
    frame = pl.read_parquet(data)
    name = rng.choice(frame.columns)
    column = rng.choice([pl.col(name), pl.lit(None), pl.lit(-1), pl.lit(float("nan")), pl.lit("{")])
    column = column.cast(rng.choice([*TYPES, *[frame.schema[name]] * 8]), strict=False).alias(name)
    frame = frame.drop(name) if rng.random() < 0.2 else frame.with_columns(column)
    frame.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


_INSIDE = {"json": in_json, "jsonl": in_lines, "parquet": in_parquet} | dict.fromkeys(
    ("eval", "xlsx", "npz"), in_archive
)


def mutate(name, data, rng):
    """Most changes keep the file's syntax, since those get further into a reader."""
    if rng.random() < 0.75:
        with suppress(NotImplementedError, pl.exceptions.PolarsError):  # Zstandard members; impossible casts
            return _INSIDE.get(name.rpartition(".")[2], in_bytes)(data, rng)
    return in_bytes(data, rng)
