"""An artifact's artifact.json, and where artifacts live."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from rundelta.base.errors import StoreError
from rundelta.store.descriptor import SHARED, require_format
from rundelta.store.manifest import AxisType, Moment
from rundelta.summaries.events import Kind

FORMAT = "poisson.artifact/1"
NAME = "artifact.json"
OWN = "rundelta."  # starts the kind of a result that is not complete by the format, which Prove passes over
KINDS = ("comparison", "check", f"{OWN}comparison", f"{OWN}check")
LONG_TABLE = "conditions.parquet"
REMEDY = "restore the artifact, or remove its folder and save it again"


def folder_of(root: Path, kind: str) -> Path:
    return root / SHARED / "artifacts" / kind


def kind_of(folder: Path) -> str:
    """`comparison` or `check`, under the format's kind or ours."""
    return folder.parent.name.removeprefix(OWN)


def _inside(path: str) -> str:
    if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise ValueError(f"{path!r} is not a path inside the artifact")
    return path


Inside = Annotated[str, AfterValidator(_inside)]


class _Open(BaseModel):
    """Keeps the keys that other tools and later versions add."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)


class File(_Open):
    path: Inside
    role: str
    media_type: str
    format: str | None = Field(None, alias="schema")
    sha256: str
    data: Inside | None = None


class Inputs(_Open):
    runs: tuple[str, ...]
    before: int = 1  # how many of them are the first side
    records: str | None = None  # Prove's ids do not cover the records


class Summary(_Open):
    verdict: str
    sentence: str
    detail: list[tuple[str, str]] = Field(default_factory=list)


class RunState(_Open):
    """How far a run had come when it was read."""

    status: str
    parts: int
    resumes: int


class Outline(_Open):
    """What a reader needs besides the tables, so that it never has to open the large JSON result."""

    names: tuple[str, str]
    read: tuple[RunState, ...] | None = None
    events: list[tuple[str, Kind | None]]  # in the result's order
    about: dict[str, dict[str, Any]] = Field(default_factory=dict)  # each event's further fields
    axis_types: dict[str, AxisType]
    threshold: float
    comparison_verdict: str
    asked: dict[str, Any] = Field(default_factory=dict)  # the settings as the caller gave them


class Descriptor(_Open):
    format: str
    kind: str
    id: str
    tool: str
    tool_version: str
    created_at: Moment
    inputs: Inputs
    settings: dict[str, Any]
    summary: Summary
    rundelta: Outline | None = None  # only where the folder holds our extra tables
    files: list[File]

    def to_json(self) -> bytes:
        keys = self.model_dump(mode="json", exclude_unset=True)
        return orjson.dumps(keys, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def read_descriptor(folder: Path) -> Descriptor:
    path = folder / NAME
    keys = parse_json(path, read_bytes(path))
    require_format(keys.get("format"), FORMAT, path)
    try:
        descriptor = Descriptor.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        raise damaged(path, "".join(f"{part}: " for part in first["loc"]) + first["msg"]) from None
    if (descriptor.kind, descriptor.id) != (folder.parent.name, folder.name):
        raise damaged(path, f"it describes {descriptor.kind} {descriptor.id!r}, not its own folder")
    runs, read = len(descriptor.inputs.runs), descriptor.rundelta.read if descriptor.rundelta else None
    if not 0 < descriptor.inputs.before < runs or (read and len(read) != runs):
        raise damaged(path, "its runs do not make two sides")
    return descriptor


@contextmanager
def reading(path: Path) -> Generator[None]:
    try:
        yield
    except OSError as error:
        raise damaged(path, error.strerror) from None


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def parse_json(path: Path, data: bytes) -> dict[str, Any]:
    try:
        keys = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        raise damaged(path, error) from None
    if not isinstance(keys, dict):
        raise damaged(path, "it is not a JSON object")
    return keys


def damaged(path: Path, why: object) -> StoreError:
    return StoreError(f"{path} is damaged ({why}): {REMEDY}")
