"""The identity of the code behind an experiment: a file, a function, or an admission that it is unknown."""

import inspect
import linecache
import os
import traceback
from collections.abc import Callable
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from rundelta.base.canonical import digest
from rundelta.base.version import TOOL
from rundelta.evidence.errors import EvidenceError
from rundelta.evidence.fields import Capability, Module, Name, Reference, accepts
from rundelta.evidence.notebook import MAX_NOTEBOOK_BYTES
from rundelta.evidence.records import SourceIdentity
from rundelta.evidence.settings import enclosed


class Subject(NamedTuple):
    identity: SourceIdentity
    text: bytes
    imported: frozenset[str] = frozenset()  # by other cells, which the text does not show
    path: Path | None = None


# The format requires a source, so "not known" is spelled as this name with the digest of no bytes.
UNKNOWN_SOURCE = SourceIdentity(kind="python", reference="<unknown>", digest=digest(b""))
UNKNOWN_SUBJECT = Subject(UNKNOWN_SOURCE, b"")


def reference_to(path: Path, root: Path) -> str | None:
    """The portable path from `root` to a file, if there is one. Both must be resolved."""
    reference = path.relative_to(root).as_posix() if path.is_relative_to(root) else None
    return reference if accepts(Reference, reference) else None


def file_subject(path: Path, root: Path) -> Subject:
    """A script or notebook. Outside `root` it goes by its bare name, so no folder of this machine is kept."""
    with path.open("rb") as file:
        text = file.read(MAX_NOTEBOOK_BYTES + 1)
    if len(text) > MAX_NOTEBOOK_BYTES:
        raise EvidenceError("source_too_large", f"{path.name} is over 256 MiB; clear its outputs")
    kind = "notebook" if path.suffix == ".ipynb" else "python"
    reference = reference_to(path.resolve(), root) or path.name
    if not accepts(Reference, reference):
        reference = "<unnamed>.ipynb" if kind == "notebook" else "<unnamed>"
    return Subject(
        SourceIdentity(kind=kind, reference=reference, digest=digest(text)), text, path=path.absolute()
    )


def function_subject(function: Callable[..., Any], root: Path) -> Subject:
    """The file or notebook cell that defines a callable, with the callable as the capability."""
    target = _innermost(function)
    subject = _defining(target, getattr(target, "__globals__", {}), root)
    if subject is UNKNOWN_SUBJECT:
        return subject
    capability = f"python:{target.__module__}:{target.__qualname__}"
    named = {
        "module": target.__module__ if accepts(Module, target.__module__) else None,
        "capability_id": capability if accepts(Capability, capability) else None,
    }
    return subject._replace(identity=subject.identity.model_copy(update=named))


def caller_subject(root: Path) -> Subject:
    """The file or notebook cell that called into rundelta."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in (TOOL, "contextlib"):
            return _defining(frame, frame.f_globals, root)
    return UNKNOWN_SUBJECT


def _innermost(function: Any) -> Any:
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return _innermost(function.func)
    return function if inspect.isroutine(function) or inspect.isclass(function) else type(function)


def _defining(target: Any, namespace: dict[str, Any], root: Path) -> Subject:
    try:
        name = inspect.getsourcefile(target)
        if name and Path(name).is_file():
            return file_subject(Path(name), root)
    except (TypeError, OSError):  # built in, or a class made at a prompt
        return UNKNOWN_SUBJECT
    # IPython keeps each cell's text here, under a name that changes from one kernel to the next.
    text = "".join(linecache.getlines(name or "")).encode(errors="backslashreplace")
    if not text:
        return UNKNOWN_SUBJECT
    modules = (value for value in list(namespace.values()) if isinstance(value, ModuleType))
    imported = frozenset(module.__name__.partition(".")[0] for module in modules)
    return Subject(SourceIdentity(kind="notebook", reference="<cell>", digest=digest(text)), text, imported)


def bound_arguments(function: Any) -> dict[str, Any]:
    """What a callable carries: the arguments fixed by `functools.partial`, and an object's own state."""
    if isinstance(function, partial):
        inner = bound_arguments(function.func)
        first = 1 + sum(name.startswith("argument ") for name in inner)
        positions = {f"argument {number}": one for number, one in enumerate(function.args, first)}
        return inner | positions | function.keywords
    if inspect.ismethod(function):
        return {"self": function.__self__}
    if (wrapped := inspect.unwrap(function)) is not function:
        return bound_arguments(wrapped)
    return {} if inspect.isroutine(function) or inspect.isclass(function) else {"self": function}


def closure_settings(function: Any) -> dict[str, Any]:
    """What the maker of a closure gave it. Lists and the like are left out, as they mostly collect results."""
    return {
        f"closure {name}": value
        for name, value in enclosed(_innermost(function)).items()
        if isinstance(value, str | int | float | os.PathLike | Enum) or is_dataclass(value)
    }


def plain_defaults(function: Callable[..., Any]) -> dict[str, float | None]:
    """A callable's own defaults that are numbers, booleans or None. Text may be a key from the environment."""
    try:
        # A decorator may pass something else to the function that it wraps.
        parameters = inspect.signature(function, follow_wrapped=False).parameters
    except ValueError:  # compiled code may not say
        return {}
    bound = bound_arguments(function)
    return {
        name: one.default
        for name, one in parameters.items()
        if name not in bound and accepts(Name, name) and _is_plain(one.default)
    }


def _is_plain(value: Any) -> bool:
    return value is None or (type(value) in (bool, int, float) and abs(value) < 2**63)
