"""What records are made of: the strict base, origins, and the types of their fields."""

import keyword
import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache, partial
from operator import attrgetter, is_
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    TypeAdapter,
)
from pydantic_core import CoreSchema, core_schema

from rundelta.evidence.errors import REASONS, EvidenceError
from rundelta.evidence.values import MAX_INTEGER

MAX_NAME, MAX_REFERENCE = 128, 1024


class Record(BaseModel):
    """Frozen and strict. A nested record is checked again, since `model_copy` checks nothing."""

    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", revalidate_instances="always", defer_build=True
    )


class EvidenceOrigin(StrEnum):
    """How a fact is known: someone said so, it was read before running, it was observed, or it is not."""

    DECLARED = "declared"
    STATIC = "static"
    RUNTIME = "runtime"
    UNKNOWN = "unknown"


DECLARED, STATIC = EvidenceOrigin.DECLARED, EvidenceOrigin.STATIC
RUNTIME, UNKNOWN = EvidenceOrigin.RUNTIME, EvidenceOrigin.UNKNOWN


@dataclass(frozen=True)
class _Matching:
    """A pattern with its own refusal code, checked in Pydantic's core with no call into Python."""

    pattern: str
    code: str

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        check = core_schema.custom_error_schema(
            core_schema.str_schema(pattern=f"^(?:{self.pattern})$"),
            self.code,
            custom_error_message=f"{self.code}: {REASONS[self.code]}",
        )
        return core_schema.chain_schema([handler(source), check])


def _relative(path: str) -> str:
    if "\\" in path or ":" in path or path[0] == "~" or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise EvidenceError("experiment_reference_not_project_relative")
    return path


def _module(name: str) -> str:
    name = unicodedata.normalize("NFKC", name)
    parts = name.split(".")
    if len(name) > MAX_NAME or not all(part.isidentifier() and not keyword.iskeyword(part) for part in parts):
        raise EvidenceError("experiment_module_invalid")
    return name


def normal_package(name: str) -> str:
    if "_" in name or "." in name or "--" in name:
        name = re.sub(r"[-_.]+", "-", name)
    return name.lower()


def _in_utc(time: datetime) -> datetime:
    try:
        return time.astimezone(UTC)
    except OverflowError:
        raise EvidenceError("experiment_timing_range") from None


_PRINTABLE = _Matching(r"[^\x00-\x1f\x7f]*", "experiment_text_control_character")
_PACKAGE = _Matching(r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?", "experiment_package_name_invalid")
_HOST = r"[a-z0-9]+(?:[.-][a-z0-9]+)*"
_SEGMENT = r"(?:\.{0,2}[A-Za-z0-9_~-]|\.{3})[A-Za-z0-9._~-]*"  # anything but "", "." and ".."
_URI = _Matching(f"(?:https|s3|gs)://{_HOST}(?:/{_SEGMENT})*", "experiment_uri_unsupported")

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME), _PRINTABLE]
Unit = Annotated[str, Field(min_length=1, max_length=64), _PRINTABLE]
Description = Annotated[str, Field(min_length=1, max_length=256), _PRINTABLE]
Capability = Annotated[str, Field(min_length=1, max_length=512, pattern=r"^[^\s/\\]+$"), _PRINTABLE]
Reference = Annotated[
    str, Field(min_length=1, max_length=MAX_REFERENCE), _PRINTABLE, AfterValidator(_relative)
]
Uri = Annotated[str, Field(max_length=MAX_REFERENCE), _URI]
Module = Annotated[Name, AfterValidator(_module)]
PackageName = Annotated[
    str, Field(min_length=1, max_length=MAX_NAME), _PACKAGE, AfterValidator(normal_package)
]
Code = Annotated[str, Field(min_length=1, max_length=MAX_NAME, pattern=r"^[a-z][a-z0-9_.-]*$")]
Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Size = Annotated[int, Field(ge=0, le=MAX_INTEGER)]
Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
FormatHint = Literal["csv", "parquet", "numpy", "joblib"]
Observed = Literal[EvidenceOrigin.RUNTIME]

# The default of a field whose key is left out of the JSON when it is null.
OMITTED: Any = Field(default=None, exclude_if=partial(is_, None))


_adapter = cache(TypeAdapter)


def accepts(field_type: Any, value: object) -> bool:
    """Whether a field of this type would take the value."""
    return _adapter(field_type).validator.isinstance_python(value, strict=True)


class Unique:
    """Marks a tuple of at most `most` records, each with its own `key`, and sorts it by that key."""

    def __init__(self, most: int, key: tuple[str, ...] = ("name",)) -> None:
        self.most, self.key = most, attrgetter(*key)

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        bounded = Annotated[source, Field(max_length=self.most, fail_fast=True)]
        return core_schema.no_info_after_validator_function(self._sort, handler.generate_schema(bounded))

    def _sort(self, records: tuple[Any, ...]) -> tuple[Any, ...]:
        if len(records) < 2:
            return records
        if len(set(map(self.key, records))) < len(records):
            raise EvidenceError("experiment_duplicate_identity")
        return tuple(sorted(records, key=self.key))
