"""A run's manifest.json."""

import json
import secrets
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from rundelta.base.durable import write_file
from rundelta.base.errors import InputError, StoreError
from rundelta.base.version import TOOL, __version__

SCHEMA_VERSION = 1

AxisType = Literal["continuous", "categorical"]
KeptType = Literal["BIGINT", "DOUBLE", "BOOLEAN", "VARCHAR", "JSON"]
Moment = Annotated[
    datetime, AfterValidator(lambda at: at.astimezone(UTC) if at.tzinfo else at.replace(tzinfo=UTC))
]


def _is_none(value: object) -> bool:
    return value is None


class _Open(BaseModel):
    """Keeps the keys that other tools and later versions add."""

    model_config = ConfigDict(extra="allow")


class Declared(_Open):
    """What a run says of its outcome labels."""

    steps: list[str] = Field(default_factory=list)
    outcomes: list[str] = Field(default_factory=list)
    gates: list[str] = Field(default_factory=list)
    failures: list[str] = Field(default_factory=list, exclude_if=lambda names: not names)
    successes: list[str] = Field(default_factory=list, exclude_if=lambda names: not names)


class Kept(_Open):
    """One of a user's other columns."""

    type: KeptType
    column: str | None = Field(None, exclude_if=_is_none)  # in the parts; else only `meta`


class Stopping(_Open):
    """The rule of a run that may end before its budget, by which every comparison of it must go."""

    budget: int = Field(gt=0)  # episodes
    rounds: int = Field(gt=0, le=1_000_000)  # equal ones, at whose ends it may stop; 1 if at any moment


class OwnSettings(_Open):
    """`environment.rundelta`: what the format's columns cannot say about an imported or recorded run."""

    has_times: bool = True
    has_horizon: bool = True
    has_outcomes: bool = True  # otherwise only measures were given, and one label stands for every outcome
    measures: list[str] = Field(default_factory=list)  # as `--measure` takes them
    pair_by: str | None = None
    pooled: bool = False  # it was given no axes on purpose
    unpaired: bool = False  # a `seed` column was left unused on purpose
    cluster: str | None = None  # the column whose episodes share their luck
    outcome: str | None = None  # the name of the column of outcomes
    scores: str | None = Field(None, exclude_if=_is_none)  # behind a pass mark, as a measure
    censored: str | None = None
    untimed: int = 0  # episodes with an outcome and no time, which are stored at the horizon
    labels: list[str] = Field(default_factory=list)  # as spelled here, for later runs to follow
    ids: dict[str, list[str]] = Field(default_factory=dict)  # by axis, text that looks like a number
    kept: dict[str, Kept] | None = None  # by name; None if only the episodes can tell
    budget: int | None = None  # the episodes that it will have when it is complete
    stopping: Stopping | None = None
    inventory: bool = False  # the run has a parts.json
    tags: dict[str, str] = Field(default_factory=dict)
    extends: str | None = Field(None, exclude_if=_is_none)  # whose episodes it began with
    merged_from: list[str] = Field(default_factory=list)  # the ids of its shards
    written_by: str | None = Field(None, exclude_if=_is_none)  # "record" or "sweep"
    shard: list[int] | None = Field(None, exclude_if=_is_none)  # its number, and how many there are
    shard_episodes: int | None = Field(None, exclude_if=_is_none)
    spellings: dict[str, list[str]] | None = Field(None, exclude_if=_is_none)  # by column, of possible ids


class Environment(_Open):
    max_mde_accepted: float | None = Field(None, exclude_if=_is_none)
    resumes: list[dict[str, Any]] = Field(default_factory=list, exclude_if=lambda resumes: not resumes)
    rundelta: OwnSettings = Field(
        default_factory=OwnSettings, exclude_if=lambda own: not own.model_fields_set
    )


class Manifest(_Open):
    run_id: str
    run_salt: str
    target_id: str = Field(min_length=1)
    t_unit: str = Field(min_length=1)
    axis_types: dict[str, AxisType]
    backend: str
    environment: Environment
    status: Literal["partial", "complete"] = "partial"
    created_at: Moment = Field(default_factory=lambda: datetime.now(UTC))
    schema_version: int = SCHEMA_VERSION
    retain_traces_for: list[str] | None = None
    declared: Declared | None = None
    name: str | None = Field(None, exclude_if=_is_none)

    @model_validator(mode="after")
    def _known_version(self) -> Self:
        if self.schema_version != SCHEMA_VERSION:
            raise ValueError("unknown schema_version")
        return self

    @classmethod
    def new(cls, **fields: Any) -> Self:
        """The manifest of a run that starts now, with a fresh id and, unless given, a fresh salt."""
        now = datetime.now(UTC)
        fresh = {
            "run_id": f"{now:%Y%m%dT%H%M%SZ}-{secrets.token_hex(2)}",
            "run_salt": secrets.token_hex(8),
            "created_at": now,
            "environment": {},
            "produced_by": {"tool": TOOL, "version": __version__},
        }
        manifest = cls.model_validate(fresh | fields)
        if odd := [axis for axis in manifest.axis_types if "\0" in axis]:
            raise InputError(f"the axis {odd[0]!r} has a NUL character in its name: rename it")
        return manifest

    @classmethod
    def parse(cls, text: bytes) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            raise StoreError(_diagnose(text, error)) from None

    @property
    def own(self) -> OwnSettings:
        return self.environment.rundelta

    @property
    def sweep(self) -> dict[str, Any]:
        """The format's record of a sweep as it was planned, whichever tool ran it."""
        return (self.environment.model_extra or {}).get("sweep") or {}

    @property
    def producer(self) -> dict[str, Any] | None:
        """The `tool` and `version` of `produced_by`, which other tools leave out or spell otherwise."""
        found = (self.model_extra or {}).get("produced_by")
        return found if isinstance(found, dict) else None

    def to_json(self) -> str:
        return _spelled(self.model_dump(mode="json"))


def amend(run_folder: Path, *, name: str | None = None, **own: Any) -> None:
    """Set the name, or keys of `environment.rundelta`. The rest stays as its writer, of whatever tool, left it."""
    path = run_folder / "manifest.json"
    keys = json.loads(path.read_bytes()) | ({"name": name} if name else {})
    if own:
        keys["environment"].setdefault("rundelta", {}).update(own)
    write_file(path, _spelled(keys))


def _spelled(keys: dict[str, Any]) -> str:
    return json.dumps(keys, sort_keys=True, indent=2) + "\n"


class _Versioned(BaseModel):
    schema_version: int = SCHEMA_VERSION


def _diagnose(text: bytes, error: ValidationError) -> str:
    # Another version may have any shape, so its number is the cause whatever else failed.
    with suppress(ValidationError):
        if (version := _Versioned.model_validate_json(text).schema_version) != SCHEMA_VERSION:
            return f"has schema_version {version}, and this rundelta reads {SCHEMA_VERSION}: upgrade rundelta"
    first = error.errors()[0]
    where = "".join(f"{part}: " for part in first["loc"])
    return f"is damaged ({where}{first['msg']}): restore it, or move the run out of the store"
