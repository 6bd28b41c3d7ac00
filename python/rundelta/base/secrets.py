"""Which names mark a secret, and what is kept in its place."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from functools import lru_cache
from hashlib import scrypt
from typing import Any

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Each pattern is matched against a name's words, joined by spaces: `openaiAPIKey2` is "openai api key".
_SECRET = re.compile(
    r"(password|passwd|passphrase|secret|credential|apikey|authorization)s?\b"
    r"|\b(api|access|account|app|application|auth|client|consumer|encryption|licen[cs]e|master|private"
    r"|service|session|signing|ssh|subscription|anthropic|azure|cohere|gemini|google|groq|hf|mistral|openai"
    r"|openrouter|wandb) ?keys?\b"
    r"|\b(api|access|auth|bearer|refresh|session) ?tokens?\b"
    r"|\b(token|auth|bearer|cookies?|pwd|jwt|dsn|connection string|webhook( url)?|(db|smtp|user) pass)$"
)
# A language model's token, or a fact about a secret.
_HARMLESS = re.compile(
    r"\b(bos|eos|eot|pad|unk|sep|cls|mask|stop|start|end|first|last|next|per|max|min|special|image|input"
    r"|output|target|answer) token$"
    r"| (count|length|env|var|file|path|name|type|used|required|enabled)$"
)
# `name=value` and `'name': 'value'`, as an address, a repr or an error's message has them.
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)(?:=|["']: ?)(?=("[^"]*"|'[^']*'|[^\s&;,)}]{1,4096}))""")
_CREDENTIAL = re.compile(r"(://[^\s/:@]*:(?=[^\s/@]+@)|\bBearer (?=[\w.~+/-]{16}))[^\s@'\"]+")
HIDDEN = "(withheld)"
_WITHHELD = re.compile(r"\(withheld [0-9a-f]{8}\)")


@lru_cache(maxsize=4096)
def is_secret(name: object) -> bool:
    """True for `api_key`, `HF_TOKEN` and `dbPassword`; false for `max_tokens`, `tokenizer` and `key_frames`."""
    words = " ".join(_WORD.findall(name)).lower() if isinstance(name, str) else ""
    return bool(_SECRET.search(words)) and not _HARMLESS.search(words)


def withheld(value: object) -> str:
    """`(withheld 1f3a9c0e)`: equal for equal values, on any machine. Withholding it again changes nothing.

    Runs that never met must agree, so there can be no random salt. Instead each guess costs 16 MB and tens
    of milliseconds of scrypt (RFC 7914), and only 32 bits are kept.
    """
    text = value if isinstance(value, str) else repr(value)
    return text if _WITHHELD.fullmatch(text) else _stretched(text)


@lru_cache(maxsize=4096)
def _stretched(text: str) -> str:
    key = scrypt(text.encode(errors="surrogatepass"), salt=b"rundelta withheld", n=2**14, r=8, p=1, dklen=4)
    return f"(withheld {key.hex()})"


def without_secrets(value: Any, secret: bool = False) -> Any:
    """Dicts and lists, with the text under any secret name withheld. `secret` says that `value` is under one.

    Booleans, empty text and numbers too short for a PIN stay: `use_auth=True` is a setting. A
    dataclass or named tuple that holds a secret becomes a dict.
    """
    if type(value) in (float, bool) or (type(value) in (str, int) and not secret):
        return value
    if is_record(value):
        kept = without_secrets(members := fields_of(value), secret)
        return value if repr(kept) == repr(members) else kept
    if isinstance(value, Mapping):
        return {key: without_secrets(item, secret or is_secret(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(without_secrets(item, secret) for item in value)
    could_be = bool(value) if isinstance(value, str | bytes) else type(value) is int and value > 999
    return withheld(value) if secret and could_be else value


def is_record(value: Any) -> bool:
    """A dataclass or a named tuple: its fields have names, as a dict's have."""
    is_named = isinstance(value, tuple) and hasattr(value, "_fields")
    return is_named or (is_dataclass(value) and not isinstance(value, type))


def fields_of(record: Any) -> dict[str, Any]:
    names = record._fields if isinstance(record, tuple) else [field.name for field in fields(record)]
    return {name: getattr(record, name, None) for name in names}


def secrets_in(value: Any, secret: bool = False, depth: int = 8) -> Iterator[str]:
    """The secrets in dicts, lists and dataclasses that are long enough to be recognised in other text."""
    if is_record(value):
        value = fields_of(value)
    if isinstance(value, str) and secret and len(value) >= 6:
        yield value
    elif isinstance(value, Mapping) and depth:
        for key, item in value.items():
            yield from secrets_in(item, secret or is_secret(key), depth - 1)
    elif isinstance(value, list | tuple) and depth:
        for item in value:
            yield from secrets_in(item, secret, depth - 1)


def scrubbed(text: str) -> str:
    """Free text without the secrets that it names, as in `api_key='...'` or `https://user:...@host`."""
    pieces, end = [], 0
    for found in _ASSIGNMENT.finditer(text):
        if found.end() >= end and is_secret(found[1]):
            pieces += text[end : found.end()], HIDDEN
            end = found.end(2)
    return _CREDENTIAL.sub(rf"\1{HIDDEN}", "".join([*pieces, text[end:]]))
