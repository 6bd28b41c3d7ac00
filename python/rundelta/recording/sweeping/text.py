"""A sweep's function, grid and parameters, as they are typed on a command line."""

import csv
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from rundelta.base.canonical import canonical_json
from rundelta.base.errors import InputError, first_line


def load(target: str) -> Any:
    """The object that `package.module:name` or `folder/file.py:name` means."""
    module, _, name = target.rpartition(":")
    if not (module and name):
        raise InputError(f"{target!r} names nothing to load: write it as module:name or file.py:name")
    folders = [Path.cwd()]
    if module.endswith(".py"):
        if not (path := Path(module).absolute()).is_file():
            raise InputError(f"no file {module}: correct the path")
        folders, module = [path.parent, *folders], path.stem
    # As Python does for a script. Workers inherit the path, and so find the same module.
    sys.path[:0] = map(str, folders)
    try:
        return resolve_name(f"{module}:{name}")
    except Exception as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise InputError(f"cannot load {target} ({cause}): correct the name or the code") from error


def read_axes(options: Iterable[str]) -> dict[str, list[Any]]:
    """`name=a,b,c`, with a value that holds a comma in double quotes."""
    lists = {name: next(csv.reader([text], skipinitialspace=True)) for name, text in _named(options).items()}
    return {name: _typed(texts) for name, texts in lists.items()}


def read_parameters(options: Iterable[str]) -> dict[str, Any]:
    """`name=value`"""
    return {name: _typed([text])[0] for name, text in _named(options).items()}


def _named(options: Iterable[str]) -> dict[str, str]:
    named = {}
    for option in options:
        name, _, text = option.partition("=")
        if not (name and text) or "\n" in text or "\r" in text:
            raise InputError(f"cannot read {option!r}: write it as name=value, on one line")
        if name in named:
            raise InputError(f"{name!r} is given twice: give it once, with commas between an axis's values")
        named[name] = text
    return named


def _typed(texts: list[str]) -> list[Any]:
    """As JSON if all are JSON and stay apart, unlike `1.1` and `1.10`; otherwise all as text."""
    with suppress(ValueError, RecursionError):
        values = [json.loads(text.lower() if text in ("True", "False") else text) for text in texts]
        if len(set(map(canonical_json, values))) == len(set(texts)):
            return values
    return list(texts)
