"""Outcome labels: one spelling for each, in every run that may be compared."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from rundelta.base.column_names import listed
from rundelta.base.errors import InputError, listing
from rundelta.readers.columns import Columns

MOST_LABELS = 1_000
BINARY = {"true": "1", "false": "0"}
# Terminal colours, HTML and Markdown emphasis, and a full stop.
_DECORATION = re.compile(r"\x1b\[[0-9;]*m|</?(b|i|em|strong)>|&nbsp;|^\*\*|\*\*$|\.$")


def tidy(label: Any) -> str:
    """A label as it is stored: `True` is "true" and 1.0 is "1"."""
    text = unicodedata.normalize("NFC", str(label).strip())
    return text.lower() if text.lower() in BINARY else re.sub(r"^(-?\d+)\.0*$", r"\1", text)


def label_key(label: Any) -> str:
    """What all the spellings of one label share."""
    text = unicodedata.normalize("NFKC", tidy(label)).casefold()
    text = " ".join(_DECORATION.sub("", text).split()) or text
    return BINARY.get(text, text)


@dataclass
class Labels:
    """The labels met so far, each spelled as in earlier runs, else as declared, else as in most rows."""

    earlier: dict[str, str] = field(default_factory=dict)  # by key
    spellings: dict[str, str] = field(default_factory=dict)

    @classmethod
    def after(cls, labels: Iterable[str]) -> "Labels":
        return cls({label_key(label): label for label in labels})

    def learn(self, counts: Counter[str], columns: Columns) -> None:
        declared = {label_key(label): tidy(label) for label in declared_labels(columns)}
        preferred = {key: label for key, label in declared.items() if key not in BINARY.values()}
        preferred |= self.earlier
        are_codes = any(label.isdigit() and label not in BINARY.values() for label in counts)
        if are_codes:  # so 1 is not true
            preferred |= {"0": "0", "1": "1"}
        for label in sorted(counts, key=lambda label: (-counts[label], label)):
            self.spellings.setdefault(key := label_key(label), preferred.get(key) or tidy(label))

    def spell(self, label: Any) -> str:
        key = label_key(label)
        if key in BINARY.values() and key not in self.spellings:  # "true" beside "false", "1" beside "0"
            words = {"true", "false"} & set(self.spellings.values())
            return {"1": "true", "0": "false"}[key] if words else key
        return self.spellings.get(key) or self.earlier.get(key) or tidy(label)


def declared_labels(columns: Columns) -> list[Any]:
    return [*listed(columns.success), *listed(columns.failures), *listed(columns.censored)]


def require_one_meaning(columns: Columns) -> None:
    options = {"--success": columns.success, "--failure": columns.failures}
    meanings: dict[str, str] = {}
    for option, labels in (options | {"--censored": columns.censored, "--errored": columns.errored}).items():
        for label in listed(labels):
            if not label_key(label):
                raise InputError(f"{option} is blank: give a label")
            if (other := meanings.setdefault(label_key(label), option)) != option:
                raise InputError(f"{tidy(label)!r} is given as both {other} and {option}: keep one")


def require_seen(
    columns: Columns, seen: Collection[str], known: Iterable[str], origin: str, *, alone: bool
) -> None:
    """Refuse declared labels that look mistyped: none occurs, and an undeclared label could be meant.

    A run that stands `alone` may have nothing but one kind of failure, and any run may have no failure.
    """
    keys = {label_key(label) for label in [*seen, *known]}
    keys |= {"0", "1"} if keys <= {"0", "1"} else set()
    declared = {label_key(label) for label in declared_labels(columns)}
    spare = sum(label_key(label) not in declared for label in seen)
    for option, labels, allowed in [
        ("--success", columns.success, int(alone)),
        ("--failure", columns.failures, int(not columns.success)),
        ("--censored", columns.censored, 1),
    ]:
        wanted = [tidy(label) for label in listed(labels)]
        if wanted and spare > allowed and keys.isdisjoint(map(label_key, wanted)):
            raise InputError(
                f"no outcome in {origin} is {listing(wanted)}: give {option} one of {listing(sorted(seen), 12)}"
                + (", or name each of those with --failure" if option == "--success" else ", or leave it out")
            )
