"""Randomness discovery: the seeds that a program sets, and those that it leaves open."""

import ast
from typing import Any, NamedTuple

from rundelta.evidence.fields import STATIC, UNKNOWN, Name, Record, accepts
from rundelta.evidence.program import (
    Diagnostics,
    Program,
    SourceDiagnostic,
    check_count,
    discover,
    read_program,
)
from rundelta.evidence.records import MAX_CONTROLS, Randomness, RandomnessControl
from rundelta.evidence.scopes import Call
from rundelta.evidence.values import MAX_INTEGER, MIN_INTEGER, FiniteValue

_INT64, _UINT32 = range(MIN_INTEGER, MAX_INTEGER + 1), range(2**32)
_ACCELERATED = ("torch", "tensorflow")
_DISTRIBUTIONS = {name: name for name in ("numpy", "pandas", "joblib", *_ACCELERATED)} | {
    "sklearn": "scikit-learn"
}


class _Seeder(NamedTuple):
    provider: str
    name: str
    integers: range
    keyword: str = "seed"
    other_types: tuple[type, ...] = ()


_SEEDERS = {
    "random.seed": _Seeder("python.random", "seed", _INT64, "a", (float, str)),
    "numpy.random.seed": _Seeder("numpy", "random.seed", _UINT32),
    "numpy.random.default_rng": _Seeder("numpy", "random.default_rng", range(MAX_INTEGER + 1)),
    "torch.manual_seed": _Seeder("torch", "manual_seed", _INT64),
    "tensorflow.random.set_seed": _Seeder("tensorflow", "random.set_seed", _INT64),
}


class RandomnessDiagnostic(SourceDiagnostic):
    """Why a seed is not known."""


class RandomnessResult(Record):
    """Seeds, doubts about them, and the imported distributions whose versions bear on them."""

    controls: Randomness = ()
    diagnostics: Diagnostics[RandomnessDiagnostic] = ()
    relevant_distributions: tuple[str, ...] = ()


def discover_randomness(source: str | bytes, *, source_reference: str) -> RandomnessResult:
    """Find the seeds in a script or notebook without running it. Conflicting or computed ones are unknown."""
    return discover(
        "randomness", RandomnessResult, lambda: find_randomness(read_program(source, source_reference))
    )


def find_randomness(program: Program) -> RandomnessResult:
    seeds: dict[tuple[str, str], Any] = {}  # None is unknown
    diagnostics = []
    for call in program.calls:
        if seeder := _seeder(call):
            codes = _note(call.node, seeder, seeds)
            diagnostics += [RandomnessDiagnostic(code=code, **program.place(call)) for code in codes]
    check_count(seeds, MAX_CONTROLS)
    controls = tuple(
        RandomnessControl(
            provider=provider, name=name, value=seed, origin=UNKNOWN if seed is None else STATIC
        )
        for (provider, name), seed in seeds.items()
    )
    distributions = sorted(_DISTRIBUTIONS[module] for module in program.imported & _DISTRIBUTIONS.keys())
    return RandomnessResult(
        controls=controls, diagnostics=tuple(diagnostics), relevant_distributions=tuple(distributions)
    )


def _seeder(call: Call) -> _Seeder | None:
    if call.name.startswith("sklearn.") and any(given.arg == "random_state" for given in call.node.keywords):
        return _Seeder(
            "sklearn", f"{call.name.removeprefix('sklearn.')}.random_state", _UINT32, "random_state"
        )
    return _SEEDERS.get(call.name)


def _note(call: ast.Call, seeder: _Seeder, seeds: dict[tuple[str, str], Any]) -> list[str]:
    """Add the call's seed to `seeds`, and return the codes of whatever is in doubt."""
    if not accepts(Name, seeder.name):
        return ["randomness_control_name_invalid"]
    seed, doubt = _seed(call, seeder)
    codes = [doubt] if doubt else []
    earlier = seeds.setdefault((seeder.provider, seeder.name), seed)
    if repr(earlier) != repr(seed):  # 1 and 1.0 differ
        seeds[seeder.provider, seeder.name] = None
        codes.append("randomness_control_conflict")
    if seeder.provider in _ACCELERATED:
        seeds[seeder.provider, "accelerator_determinism"] = None
        codes.append("framework_determinism_unknown")
    return codes


def _seed(call: ast.Call, seeder: _Seeder) -> tuple[Any, str | None]:
    given = [keyword.value for keyword in call.keywords if keyword.arg == seeder.keyword]
    others = {keyword.arg for keyword in call.keywords} - {seeder.keyword}
    if seeder.provider == "sklearn":
        others &= {None}  # an estimator has other arguments, but `**` could hide a second seed
    else:
        given += call.args
    if others or len(given) > 1:
        return None, "unsupported_randomness_arguments"
    match given:
        case [] | [ast.Constant(value=None)]:
            return None, "uncontrolled_randomness"
        case [ast.Constant(value=value)]:
            return _literal(value, seeder)
        case [ast.UnaryOp(ast.UAdd() | ast.USub() as sign, ast.Constant(value=int() | float() as value))]:
            if not isinstance(value, bool):
                return _literal(-value if isinstance(sign, ast.USub) else value, seeder)
    return None, "dynamic_randomness_control"


def _literal(value: Any, seeder: _Seeder) -> tuple[Any, str | None]:
    if type(value) is int:
        usable = value in seeder.integers
    else:
        usable = type(value) in seeder.other_types and accepts(FiniteValue, value)
    return (value, None) if usable else (None, "unsupported_randomness_literal")
