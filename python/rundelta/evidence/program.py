"""The one reader behind every kind of discovery. It parses source, within limits, and never runs it."""

import ast
import warnings
from collections.abc import Callable, Iterable, Sized
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator

from rundelta.evidence import notebook
from rundelta.evidence.fields import OMITTED, Code, EvidenceOrigin, Record, Reference, accepts
from rundelta.evidence.records import MAX_RECORDS
from rundelta.evidence.scopes import Call, Scopes

MAX_SOURCE_BYTES, MAX_NODES, MAX_DEPTH, MAX_DIAGNOSTICS = 2**20, 100_000, 128, 512


class Diagnostic(Record):
    """Why a producer could not establish something."""

    code: Code


class SourceDiagnostic(Diagnostic):
    """A diagnostic that may have a place. In a notebook, `line` counts within `cell`."""

    source: Reference | None = None
    cell: int | None = OMITTED
    line: int | None = None
    column: int | None = None


class Signal(Record):
    """A call that is in the source, which does not show that it ran."""

    callable_name: str
    source: Reference
    cell: int | None = OMITTED
    line: int
    column: int
    origin: Literal[EvidenceOrigin.STATIC] = EvidenceOrigin.STATIC


def _in_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    def key(diagnostic: Diagnostic) -> list[tuple[bool, Any]]:
        names = ("source", "cell", "line", "column", "loader", "name", "code")
        return [(value is not None, value) for value in map(vars(diagnostic).get, names)]

    return tuple(sorted(set(diagnostics), key=key))


_D = TypeVar("_D", bound=Diagnostic)
Diagnostics = Annotated[tuple[_D, ...], AfterValidator(_in_order)]


class UnreadableError(Exception):
    """Ends a discovery, whose whole result becomes one diagnostic."""

    def __init__(self, why: Literal["source_invalid", "discovery_limit"]) -> None:
        self.why = why


@dataclass(frozen=True)
class Program:
    """The calls and the imported top-level modules of a script or notebook."""

    reference: str
    calls: list[Call]
    imported: set[str]

    def place(self, call: Call) -> dict[str, Any]:
        """The fields that locate a call."""
        cell, line, column = call.position
        return {"source": self.reference, "cell": cell or None, "line": line, "column": column}


def read_program(source: str | bytes, reference: str) -> Program:
    """Raises UnreadableError if the source cannot be parsed, or is past a limit."""
    if not accepts(Reference, reference):
        raise UnreadableError("source_invalid")
    try:
        with warnings.catch_warnings(action="ignore"):  # such as a bad escape in the user's string
            cells = _parse(source, reference)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the parser's stack gives the last two
        raise UnreadableError("source_invalid") from None
    _check_shape(cells.values())
    scopes = Scopes(cells)
    return Program(reference, scopes.calls(), scopes.imported)


def _parse(source: str | bytes, reference: str) -> dict[int, ast.Module]:
    if not notebook.is_notebook(source, reference):
        _check_size(source, MAX_SOURCE_BYTES)
        return {0: ast.parse(source)}
    _check_size(source, notebook.MAX_NOTEBOOK_BYTES)
    cells = notebook.code_cells(source)
    _check_size("".join(cells.values()), MAX_SOURCE_BYTES)
    check_count(cells, MAX_NODES)
    return {number: notebook.parse_cell(text) for number, text in cells.items()}


def _check_size(source: str | bytes, most: int) -> None:
    check_count(source, most)
    if isinstance(source, str):
        check_count(source.encode(), most)


def _check_shape(trees: Iterable[ast.AST]) -> None:
    level, nodes = list(trees), 0
    for _ in range(MAX_DEPTH + 1):
        nodes += len(level)
        if nodes > MAX_NODES:
            raise UnreadableError("discovery_limit")
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    check_count(level, 0)


def check_count(found: Sized, most: int = MAX_RECORDS) -> None:
    if len(found) > most:
        raise UnreadableError("discovery_limit")


def string_literal(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


_R = TypeVar("_R", bound=Record)


def discover(kind: str, result: type[_R], find: Callable[[], _R]) -> _R:
    """Run one kind of search; what cannot be read in full gives no partial answer."""
    try:
        found = find()
        check_count(vars(found)["diagnostics"], MAX_DIAGNOSTICS)
    except UnreadableError as error:
        return result.model_validate({"diagnostics": ({"code": f"{kind}_{error.why}"},)})
    return found
