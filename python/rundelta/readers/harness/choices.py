"""The user's answers to what a log leaves open, and the refusals that ask for them."""

import math
import shlex
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from rundelta.base.errors import InputError, listing
from rundelta.base.text import printable

_MOST_SHOWN = 30


def option(key: str, value: str) -> str:
    """The words to add to a command line."""
    return printable(f"--choose {shlex.quote(f'{key}={value}')}")


class Choices:
    """A value may list several names with commas, for logs whose tasks offer different ones."""

    def __init__(self, given: Mapping[str, object], score_direction: str | None = None) -> None:
        self.score_direction = score_direction
        self._given = {key: str(value) for key, value in given.items()}
        self._offered: dict[str, dict[str, None]] = {}
        self._open: dict[str, tuple[str, list[str]]] = {}
        self._free: set[str] = set()
        self._refusal: str | None = None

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

    def one(
        self, key: str, options: Collection[str], where: object, main: Collection[str] = ()
    ) -> str | None:
        """The chosen option, or the only one, or the only `main` one. None leaves the question to `settle`."""
        if chosen := self.among(key, options):
            return chosen[0]
        options = main or options
        if len(options) <= 1:
            return next(iter(options), None)
        self._ask(key, options, f"{where} has more than one {key}")
        return None

    def labels(self, key: str, options: Collection[str], where: object) -> list[str]:
        """The chosen ones among a scorer's own labels, of which none goes without saying."""
        # A run in which every sample got the same label cannot show the others.
        chosen = self.among(key, [*options, *self._wanted(key)] if len(options) == 1 else options)
        if options and not chosen:
            self._ask(key, options, f"{where} does not say which of its labels pass")
        return chosen

    def _ask(self, key: str, options: Collection[str], question: str) -> None:
        asked = f"{question} ({listing(options, _MOST_SHOWN)})"
        _, suggested = self._open.setdefault(key, (asked, self._wanted(key)))
        if not set(suggested) & set(options):
            suggested.append(next(iter(options)))

    def text(self, key: str) -> str | None:
        """A value that is not one of a set, such as a path."""
        self._free.add(key)
        return self._given.get(key)

    def number(self, key: str) -> float | None:
        if (text := self.text(key)) is None:
            return None
        with suppress(ValueError):
            if math.isfinite(number := float(text)):
                return number
        raise InputError(f"{key} must be a number, not {text!r}")

    def refuse(self, reason: str) -> None:
        """Have `settle` refuse, unless an open question comes first."""
        self._refusal = self._refusal or reason

    def settle(self, keys: Collection[str]) -> None:
        """Refuse unknown keys, then values that nothing offered, then every open question at once."""
        for key in self._given:
            if key not in keys:
                raise InputError(
                    f"these logs have no {key!r} to choose; the keys are {listing(keys, _MOST_SHOWN)}"
                )
        # Options come to light in the order of `keys`, and an open question hides the later ones.
        for key in keys:
            offered = self._offered.get(key, {})
            unknown = [name for name in self._wanted(key) if name not in offered]
            if unknown and key not in self._free and (offered or not self._open):
                options = listing(offered, _MOST_SHOWN)
                raise InputError(f"these logs have no {key} {unknown[0]!r}; the options are {options}")
        if self._open:
            questions = " and ".join(question for question, _ in self._open.values())
            answers = " ".join(option(key, ",".join(names)) for key, (_, names) in self._open.items())
            raise InputError(f"{questions}; pick, as in {answers}")
        if self._refusal:
            raise InputError(self._refusal)
