"""The kernels as SQL functions."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection
from duckdb.func import FunctionNullHandling, PythonUDFType

from rundelta.store.engine import query


class _Function(NamedTuple):
    kernel: str
    required: tuple[str, ...]
    optional: tuple[tuple[str, float], ...] = ()
    fields: tuple[str, ...] = ()


_TABLE = ("events_a", "n_a", "events_b", "n_b")
_INTERVAL = (("level", 0.95),), ("lo", "hi")
_LIMITS = (("alpha", 0.05), ("power", 0.8)), ("rise", "fall")

FUNCTIONS = {
    "fisher_p": _Function("fisher", _TABLE),
    "mcnemar_p": _Function("mcnemar", ("n10", "n01")),
    "wilson": _Function("wilson", ("events", "n"), *_INTERVAL),
    "miettinen_nurminen": _Function("miettinen_nurminen", _TABLE, *_INTERVAL),
    "tango": _Function("tango", ("n10", "n01", "pairs"), *_INTERVAL),
    "fisher_p_min": _Function("fisher_p_min", ("n_a", "n_b")),
    "mcnemar_p_min": _Function("mcnemar_p_min", ("pairs",)),
    "fisher_mde": _Function("fisher_mde", ("events_a", "n_a", "n_b"), *_LIMITS),
    "mcnemar_mde": _Function("mcnemar_mde", ("events_a", "pairs"), *_LIMITS),
    "pass_at_k": _Function("pass_at_k", ("passed", "n", "k")),
    "pass_all_k": _Function("pass_all_k", ("passed", "n", "k")),
}
_OF_LISTS = ("benjamini_hochberg", "holm")
NAMES = (*FUNCTIONS, *_OF_LISTS, "adjust")


def register(connection: DuckDBPyConnection) -> None:
    """Give a connection and its cursors the functions. The kernels load when one is first called."""

    def create(name: str, arguments: list[str], result: str, adapter: str, *about: object) -> None:
        connection.create_function(
            name,
            _loaded_on_use(len(arguments), adapter, about),
            list(map(connection.sqltype, arguments)),
            connection.sqltype(result),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
        )

    macros = [query("adjust")]
    for name in _OF_LISTS:
        create(name, ["DOUBLE[]"], "DOUBLE[]", "over_lists", name)
    for name, (kernel, required, optional, fields) in FUNCTIONS.items():
        names = [*required, *dict(optional)]
        result = f"STRUCT({', '.join(f'{field} DOUBLE' for field in fields)})" if fields else "DOUBLE"
        # Every numeric type casts to DOUBLE unasked, the HUGEINT of sum() and count_if() included.
        inner, arguments = f"_{name}" if optional else name, ["DOUBLE"] * len(names)
        create(inner, arguments, result, "over_rows", kernel, len(names), fields)
        if optional:  # only a macro can have defaults
            declared = [*required, *(f"{key} := {value}" for key, value in optional)]
            macros.append(f"CREATE MACRO {name}({', '.join(declared)}) AS {inner}({', '.join(names)})")
    connection.execute("; ".join(macros))


def _loaded_on_use(arguments: int, adapter: str, about: tuple[object, ...]) -> Callable[..., Any]:
    @cache
    def load() -> Callable[..., Any]:
        return getattr(import_module("rundelta.store.chunks"), adapter)(*about)

    def call(*columns: Any) -> Any:
        return load()(*columns)

    # DuckDB counts a function's arguments from its signature.
    parameters = [Parameter(f"column_{at}", Parameter.POSITIONAL_ONLY) for at in range(arguments)]
    vars(call)["__signature__"] = Signature(parameters)
    return call
