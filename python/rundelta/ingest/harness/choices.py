"""The user's answers to what a log leaves open, and the refusals that ask for them."""

import math
import shlex
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from rundelta.base.errors import InputError, listing

_MOST_SHOWN = 30


def option(key: str, value: str) -> str:
    """The words to add to a command line."""
    return f"--choose {shlex.quote(f'{key}={value}')}"


class Choices:
    """A value may list several names with commas, for logs whose tasks offer different ones."""

    def __init__(self, given: Mapping[str, str]) -> None:
        self._given = {key: str(value) for key, value in given.items()}
        self._offered: dict[str, dict[str, None]] = {}
        self._open: dict[str, tuple[str, list[str], list[str]]] = {}

    def _wanted(self, key: str) -> list[str]:
        if key not in self._given:
            return []
        value = self._given[key]
        return [value] if value in self._offered.get(key, ()) else value.split(",")

    def among(self, key: str, options: Iterable[str]) -> list[str]:
        """The options that the user named, in the user's order."""
        offered = dict.fromkeys(options)
        self._offered.setdefault(key, {}).update(offered)
        return [name for name in self._wanted(key) if name in offered]

    def allows(self, key: str, value: str) -> bool:
        return bool(self.among(key, [value])) or key not in self._given

    def one(self, key: str, options: Collection[str], where: object) -> str | None:
        """The chosen option, or the only one. None leaves the question for `settle` to ask."""
        if chosen := self.among(key, options):
            return chosen[0]
        if len(options) == 1:
            return next(iter(options))
        suggested = self._open.setdefault(key, (str(where), list(options), self._wanted(key)))[2]
        if not set(suggested) & set(options):
            suggested.append(next(iter(options)))
        return None

    @cached_property
    def pass_mark(self) -> float | None:
        if "pass_mark" not in self._given:
            return None
        try:
            mark = float(self._given["pass_mark"])
        except ValueError:
            mark = math.nan
        if not math.isfinite(mark):
            raise InputError(f"pass_mark must be a number, not {self._given['pass_mark']!r}")
        return mark

    def passes(self, score: float, where: object) -> bool:
        """Whether a score reaches the pass mark, which only 0 and 1 can do without."""
        if self.pass_mark is not None:
            return score >= self.pass_mark
        if score not in (0, 1):
            raise InputError(
                f"{where} has scores other than 0 and 1, such as {score:g}; "
                f"name the least score that passes, as in {option('pass_mark', '1')}"
            )
        return score == 1

    def settle(self, keys: Collection[str]) -> None:
        """Refuse unknown keys, then values that nothing offered, then every open question at once."""
        for key in self._given:
            if key not in keys:
                raise InputError(f"these logs have no {key!r} to choose; the keys are {listing(keys)}")
        for key in self._given:
            offered = self._offered.get(key, {})
            unknown = [name for name in self._wanted(key) if name not in offered]
            # An open question hides the options that come after it, such as a scorer's parts.
            if unknown and key != "pass_mark" and (offered or not self._open):
                raise InputError(
                    f"these logs have no {key} {unknown[0]!r}; the options are {listing(offered, _MOST_SHOWN)}"
                )
        if self._open:
            questions = [
                f"{where} has more than one {key} ({listing(options, _MOST_SHOWN)})"
                for key, (where, options, _) in self._open.items()
            ]
            answers = [option(key, ",".join(names)) for key, (_, _, names) in self._open.items()]
            raise InputError(f"{' and '.join(questions)}; pick, as in {' '.join(answers)}")
