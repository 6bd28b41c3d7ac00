"""The same runs under each of the three tests."""

from dataclasses import replace

from rundelta.base.errors import InputError
from rundelta.comparison.analysis import Analysis
from rundelta.comparison.settings import METHODS


def every_method(analysis: Analysis) -> dict[str, Analysis | str]:
    """Per method its answer, or why it has none for these runs."""
    return {name: _under(analysis, name) for name in METHODS}


def _under(analysis: Analysis, method: str) -> Analysis | str:
    if method == analysis.method.name:
        return analysis
    try:
        return Analysis(analysis.study, replace(analysis.settings, method=method))
    except InputError as error:
        return str(error)
