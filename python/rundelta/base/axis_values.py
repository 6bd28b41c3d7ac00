"""An axis's values as JSON: the same value is spelled the same, whatever type a file gave it."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import filterfalse
from json.encoder import encode_basestring_ascii as _quoted
from typing import Literal

import polars as pl

from rundelta.base.canonical import canonical_json

_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_PADDED = re.compile(r"-?\d+\.\d*[1-9]0+")
# How a program would print a number, unlike `1.10`, `+5` or `12e3`.
_PLAIN = re.compile(r"-?\d+(\.0|\.\d*[1-9])?|-?\d(\.\d*[1-9])?e[-+]\d+")
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．－", "0123456789.-")
_MOST_IDS = 1_000
_WORDS = {"nan": "null", "true": "true", "false": "false"}


def _number(text: str) -> float | None:
    """The float that holds this text's value, unless that would lose digits, as of `007` or 2^53 + 1."""
    text = text if text.isascii() else text.translate(_FULL_WIDTH)
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text)):
        return None
    if len(text) < 16 and "e" not in text.lower():
        return number
    if text.lstrip("+-").isdigit():
        return number if abs(int(text[:20])) <= 2**53 else None
    # 17 digits and more are a float written out in full, as NumPy and C do.
    exact, digits = Decimal(text), len(Decimal(text).as_tuple().digits)
    return number if exact in (Decimal(repr(number)), Decimal(f"{number:.{digits - 1}e}")) else None


def _in_key_order(text: str) -> str:
    """An object spelled one way. A frame gives it its neighbours' keys, as nulls, and their number types."""

    def members(pairs: list[tuple[str, object]]) -> dict[str, object]:
        return {key: value for key, value in pairs if value is not None}

    def number(spelled: str) -> float | int:
        return int(value) if (value := float(spelled)).is_integer() else value

    try:
        return canonical_json(json.loads(text, object_pairs_hook=members, parse_float=number))
    except (ValueError, RecursionError):
        return text


@dataclass
class Axis:
    """One axis of one run, and the JSON of each value met."""

    ids: set[str]  # spellings that look like numbers and are not; shared by the runs that may be compared
    spelled: dict[str | None, str] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)
    has_text: bool = False

    def spell(self, values: list[str | None]) -> list[str]:
        spelled = self.spelled
        return [spelled.get(value) or spelled.setdefault(value, self._json(value)) for value in values]

    def spell_whole(self, values: list[str | None]) -> list[str]:
        """For a column with no more values to come, whose ids can be told at once."""
        self.spell(values)
        self.find_ids()
        self.forget_misread()
        return self.spell(values)

    def forget_misread(self) -> None:
        """Have the ids that were taken for numbers spelled afresh."""
        for text in self.ids & self.numbers.keys():
            del self.spelled[text], self.numbers[text]

    def _json(self, text: str | None) -> str:
        if text is None:
            return "null"
        if word := _WORDS.get(text.lower()):
            return word
        if (number := _number(text)) is None or text in self.ids:
            self.has_text = True
            return _quoted(_in_key_order(text) if text.startswith('{"') else text)
        self.numbers[text] = number
        return repr(number + 0.0)  # -0.0 is 0.0

    @property
    def odd(self) -> list[str]:
        """The numbers that are not spelled as a program would. Only those can be ids."""
        return list(filterfalse(_PLAIN.fullmatch, self.numbers))

    def find_ids(self) -> None:
        """Take `1.10` for an id beside `1.1`, `1.9` or text, and for a number in a column like 1.10, 1.25."""
        if not (odd := self.odd):
            return
        spellings, shortest = Counter(self.numbers.values()), {}
        for text in self.numbers:
            whole, _, fraction = text.partition(".")
            if fraction.isdigit() and whole != "0":
                shortest[whole] = min(shortest.get(whole, len(fraction)), len(fraction))
        for text in odd:
            whole, _, fraction = text.partition(".")
            padded = _PADDED.fullmatch(text)
            beside = spellings[self.numbers[text]] > 1 or shortest.get(whole, len(fraction)) < len(fraction)
            if (padded and beside) or (self.has_text and (padded or not fraction)):
                self.ids.add(text)

    @property
    def kind(self) -> Literal["continuous", "categorical"]:
        return "continuous" if len(self.numbers) == len(self.spelled) else "categorical"

    @property
    def misread(self) -> bool:
        """Whether a value was taken for a number before it turned out to be an id."""
        return not self.ids.isdisjoint(self.numbers)

    @property
    def possible_ids(self) -> list[str]:
        """The spellings that were read as numbers, and that another run may show to be ids."""
        odd = sorted(self.odd)
        if not odd or len(odd) > _MOST_IDS:
            return []
        spellings = Counter(self.numbers.values())
        return [text for text in odd if spellings[self.numbers[text]] == 1]

    def notes(self, name: str) -> Iterator[str]:
        if None in self.spelled:
            yield f"Some rows have no {name!r}, and are a condition of their own."
        if padded := next(
            (text for text in filter(_PADDED.fullmatch, self.numbers) if float(text) > 1), None
        ):
            yield f"Read {name!r} as numbers, so {padded} is {float(padded)}."
        first: dict[str, str] = {}
        for text, spelled in self.spelled.items():
            if spelled[0] == '"' and text and (other := first.setdefault(text.casefold(), text)) != text:
                yield f"Kept {other!r} and {text!r} apart in {name!r}, though only their case differs."
                return


def config_texts(values: Mapping[str, pl.Series]) -> pl.Series:
    """Conditions as they are stored, from the JSON of their value on each of one or more axes."""
    members = [f"{_quoted(name)}:" + pl.lit(values[name]) for name in sorted(values)]
    return pl.select("{" + pl.concat_str(members, separator=",") + "}").to_series()
