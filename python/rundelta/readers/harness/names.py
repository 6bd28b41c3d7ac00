"""Names for cases and set-ups that are the same wherever they stand in a log, and hold no secret."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from rundelta.base.canonical import digest
from rundelta.base.secrets import is_secret

WITHHELD = "(withheld)"
_EXCERPT = 40
_SHORTEST_SECRET = 6  # shorter text turns up by chance, and is no key
_PLAIN = re.compile(r"[\w.+-]{1,40}")
_DERIVED = {"dataset", "plan"}  # these often follow from a task's arguments, which make the better name


def short_digest(value: Any) -> str:
    return digest(json.dumps(value, sort_keys=True))[:10]


def secrets_in(value: Any, secret: bool = False) -> Iterator[str]:
    """The text under any name that marks a secret, however deep."""
    if isinstance(value, dict):
        for key, item in value.items():
            if (marked := secret or is_secret(key)) or isinstance(item, dict | list):
                yield from secrets_in(item, marked)
    elif isinstance(value, list):
        for item in value:
            yield from secrets_in(item, secret)
    elif secret and isinstance(value, str) and value:
        yield value


def scrubbed(text: str, secrets: Iterable[str]) -> str:
    """Prompts, descriptions and error messages quote secrets too."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, WITHHELD)
    return text


def public(value: Any) -> Any:
    """Dicts and lists without their secrets, so that a new key does not make a new case or run."""
    if isinstance(value, dict):
        return {
            k: public(v) for k, v in value.items() if not (is_secret(k) and isinstance(v, str | list | dict))
        }
    return [public(item) for item in value] if isinstance(value, list) else value


def content_name(text: str, fingerprint: str | None = None) -> str:
    """`What is 2 + 3? #5feceb66ff`: the opening words for people, and a digest of the whole for matching."""
    words = " ".join(text[: 10 * _EXCERPT].split())
    excerpt = words if len(words) <= _EXCERPT else f"{words[:_EXCERPT].rstrip()}..."
    return f"{excerpt} #{(fingerprint or short_digest(text))[:10]}".lstrip()


def told_apart(identities: Sequence[tuple[str, ...]]) -> list[str]:
    """Name each case by the fewest of its traits, in order, that no other case shares."""
    if len({traits[0] for traits in identities} - {""}) == len(identities):
        return [traits[0] for traits in identities]
    sharing = Counter(traits[:n] for traits in set(identities) for n in range(1, len(traits) + 1))
    names = {}
    for traits in set(identities):
        own = (traits[:n] for n in range(1, len(traits)) if sharing[traits[:n]] == 1 and any(traits[:n]))
        names[traits] = " | ".join(filter(None, next(own, traits)))
    return [names[traits] for traits in identities]


def numbered(names: Sequence[str]) -> list[str]:
    """Cases that a log cannot tell apart stay separate, and match in their order."""
    seen = Counter[str]()
    distinct = []
    for name in names:
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return distinct


def differences(setups: Collection[Mapping[str, Any]]) -> list[str]:
    """For each set-up, `key=value` for just enough keys to tell the different ones apart."""
    spelled = [{k: _spelled(v) for k, v in public(dict(setup)).items() if v is not None} for setup in setups]
    shown: list[list[str]] = [[] for _ in spelled]
    for key in sorted({key for setup in spelled for key in setup}, key=lambda key: (key in _DERIVED, key)):
        longer = [
            [*words, f"{key}={setup.get(key, 'unset')}"] for words, setup in zip(shown, spelled, strict=True)
        ]
        if len(set(map(tuple, longer))) > len(set(map(tuple, shown))):
            shown = longer
    return [",".join(words) for words in shown]


def _spelled(value: Any) -> str:
    """Anything but a plain word may be a prompt, a path or an address with a password in it."""
    return text if _PLAIN.fullmatch(text := str(value)) else short_digest(value)
