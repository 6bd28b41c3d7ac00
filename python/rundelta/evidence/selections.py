"""What input and output selections share: their text form, and the checks made before any file is read."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from rundelta.evidence.errors import EvidenceError, refused_as
from rundelta.evidence.fields import MAX_NAME, MAX_REFERENCE, Record
from rundelta.evidence.files import FingerprintPolicy
from rundelta.evidence.records import MAX_RECORDS

_R = TypeVar("_R", bound=Record)


def split_declaration(value: object, code: str) -> tuple[str, str]:
    """`name=target`, split at the first `=`."""
    if not isinstance(value, str) or "=" not in value or len(value) > MAX_NAME + 1 + MAX_REFERENCE:
        raise EvidenceError(code, "write name=path, in at most 1,153 characters")
    name, _, target = value.partition("=")
    return name, target


def checked_batch(selections: Iterable[_R], kinds: tuple[type[_R], ...], code: str) -> list[_R]:
    """Validate each selection again, and refuse too many or a repeated name."""
    batch = list(islice(selections, MAX_RECORDS + 1))
    if not all(type(selection) in kinds for selection in batch):
        raise EvidenceError(code, f"each selection must be an {' or '.join(k.__name__ for k in kinds)}")
    with refused_as(code):
        batch = [type(selection).model_validate(selection) for selection in batch]
    if len(batch) > MAX_RECORDS or len({vars(selection)["name"] for selection in batch}) < len(batch):
        raise EvidenceError(code, f"select at most {MAX_RECORDS} files, each with its own name")
    return batch


def byte_limit(policy: FingerprintPolicy | None, code: str) -> int:
    with refused_as(code):
        return FingerprintPolicy.model_validate({} if policy is None else policy).max_file_bytes
