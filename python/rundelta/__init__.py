"""Did this change make things worse, where, and what could you not have seen?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rundelta.base.errors import InputError, RundeltaError, StoreError
from rundelta.base.forks import require_threads
from rundelta.base.version import __version__

if TYPE_CHECKING:
    from rundelta import bundles, evidence, expr, stats
    from rundelta.api.plan import plan
    from rundelta.api.rank import Ranking, rank
    from rundelta.api.result import Result
    from rundelta.api.store import Store
    from rundelta.api.tables import check, compare, compare_counts

__all__ = [
    "InputError",
    "Ranking",
    "Result",
    "RundeltaError",
    "Store",
    "StoreError",
    "__version__",
    "bundles",
    "check",
    "compare",
    "compare_counts",
    "evidence",
    "expr",
    "plan",
    "rank",
    "stats",
]

_MODULES = ("bundles", "evidence", "expr", "stats")
_API = {
    **{"plan": "plan", "rank": "rank", "Ranking": "rank", "Result": "result", "Store": "store"},
    **dict.fromkeys(("check", "compare", "compare_counts"), "tables"),
}


def __getattr__(name: str) -> Any:
    """Load the engines on first use, so that `import rundelta` and `--help` cost nothing."""
    if name in _MODULES:
        return import_module(f"rundelta.{name}")
    if name in _API:
        require_threads()
        return getattr(import_module(f"rundelta.api.{_API[name]}"), name)
    raise AttributeError(f"module 'rundelta' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
