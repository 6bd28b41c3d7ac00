"""The kernels as SQL functions."""

from collections.abc import Callable
from functools import cache
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class _Function(NamedTuple):
    kernel: str
    required: tuple[str, ...]
    optional: tuple[tuple[str, float], ...] = ()
    fields: tuple[str, ...] = ()
    costly: bool = False  # a row takes far longer to compute than to look up


_TABLE = ("events_a", "n_a", "events_b", "n_b")
_INTERVAL = (("level", 0.95),), ("lo", "hi")
_LIMITS = (("alpha", 0.05), ("power", 0.8)), ("rise", "fall")

FUNCTIONS = {
    "fisher_p": _Function("fisher", _TABLE),
    "mcnemar_p": _Function("mcnemar", ("n10", "n01")),
    "wilson": _Function("wilson", ("events", "n"), *_INTERVAL),
    "miettinen_nurminen": _Function("miettinen_nurminen", _TABLE, *_INTERVAL, costly=True),
    "tango": _Function("tango", ("n10", "n01", "pairs"), *_INTERVAL, costly=True),
    "fisher_p_min": _Function("fisher_p_min", ("n_a", "n_b")),
    "mcnemar_p_min": _Function("mcnemar_p_min", ("pairs",)),
    "fisher_mde": _Function("fisher_mde", ("events_a", "n_a", "n_b"), *_LIMITS, costly=True),
    "mcnemar_mde": _Function("mcnemar_mde", ("events_a", "pairs"), *_LIMITS, costly=True),
    "pass_at_k": _Function("pass_at_k", ("passed", "n", "k")),
    "pass_all_k": _Function("pass_all_k", ("passed", "n", "k")),
}


def register(connection: "DuckDBPyConnection") -> None:
    """Give a connection and its cursors the functions. The kernels load when one is first called."""
    from duckdb.func import FunctionNullHandling, PythonUDFType

    macros = []
    for name, function in FUNCTIONS.items():
        names = [*function.required, *dict(function.optional)]
        fields = ", ".join(f"{field} DOUBLE" for field in function.fields)
        # Every numeric type casts to DOUBLE unasked, the HUGEINT of sum() and count_if() included.
        connection.create_function(
            f"_{name}" if function.optional else name,
            _loaded_on_use(function, names),
            [connection.sqltype("DOUBLE")] * len(names),
            connection.sqltype(f"STRUCT({fields})" if fields else "DOUBLE"),
            type=PythonUDFType.ARROW,
            null_handling=FunctionNullHandling.SPECIAL,
        )
        if function.optional:  # only a macro can have defaults
            declared = [*function.required, *(f"{key} := {value}" for key, value in function.optional)]
            macros.append(f"CREATE MACRO {name}({', '.join(declared)}) AS _{name}({', '.join(names)})")
    connection.execute("; ".join(macros))


def _loaded_on_use(function: _Function, names: list[str]) -> Callable[..., Any]:
    @cache
    def load() -> Callable[..., Any]:
        from rundelta.store.chunks import over_chunks

        return over_chunks(function.kernel, function.fields, remember=function.costly)

    def call(*columns: Any) -> Any:
        return load()(*columns)

    # DuckDB counts a function's arguments from its signature.
    vars(call)["__signature__"] = Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])
    return call
