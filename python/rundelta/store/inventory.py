"""A run's parts.json: the parts that we wrote, so that a lost or altered one is noticed."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError

from rundelta.base.canonical import file_digest
from rundelta.base.durable import write_file
from rundelta.base.errors import StoreError, first_line
from rundelta.store import buckets
from rundelta.store.parts import list_parts

INVENTORY = "parts.json"


class Part(BaseModel):
    name: str = Field(pattern=r"^part-[^/\x00]*\.parquet$")
    rows: int = Field(ge=0)
    bytes: int
    sha256: str

    @classmethod
    def of(cls, path: Path, name: str, rows: int) -> Self:
        return cls(name=name, rows=rows, bytes=path.stat().st_size, sha256=file_digest(path))


class Inventory(BaseModel):
    parts: list[Part]  # as they were written
    complete: bool  # otherwise a writer may have added more
    merged: list[Part] = Field(default_factory=list)  # what `compact` has put in their place, or is about to

    @classmethod
    def read(cls, run_folder: Path) -> Self | None:
        path = run_folder / INVENTORY
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError as error:
            raise StoreError(f"{path} is damaged ({error.errors()[0]['msg']}): restore it") from None

    def to_json(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"

    def save(self, run_folder: Path) -> None:
        write_file(run_folder / INVENTORY, self.to_json())

    def is_merged(self, names: Collection[str]) -> bool:
        """Whether these parts are of the merged set, which shares no name with the other."""
        return any(part.name in names for part in self.merged)


def take_stock(run_folder: Path) -> list[Part]:
    """Every part of a run: those that its inventory lists, and any that a killed or earlier writer left."""
    import pyarrow.parquet as pq

    inventory, folder = Inventory.read(run_folder), run_folder / "episodes"
    buckets.fetch(folder)
    known = {part.name: part for part in inventory.parts} if inventory else {}

    def found(name: str) -> Part:
        try:
            return Part.of(folder / name, name, pq.read_metadata(folder / name).num_rows)
        except ValueError as error:
            raise StoreError(f"{folder / name} cannot be read ({first_line(error)}): restore it") from None

    return [known.get(name) or found(name) for name in list_parts(folder)]


def part_faults(run_folder: Path, *, every_byte: bool = False) -> list[str]:
    """A line for each part that is not as the inventory has it: by name and size, or by `every_byte`."""
    if every_byte:
        buckets.fetch(run_folder / "episodes")
    names = list_parts(run_folder / "episodes")
    try:
        faults = list(_faults(run_folder, set(names), every_byte))
    except StoreError as error:
        return [str(error)]
    if faults and list_parts(run_folder / "episodes") != names:  # a writer came between
        return part_faults(run_folder, every_byte=every_byte)
    return faults


def _faults(run_folder: Path, names: set[str], every_byte: bool) -> Iterator[str]:
    if (inventory := Inventory.read(run_folder)) is None:
        yield f"{run_folder / INVENTORY} is missing: restore it"
        return
    due, folder = inventory.merged if inventory.is_merged(names) else inventory.parts, run_folder / "episodes"
    for part in due:
        path = f"{folder}/{part.name}"
        try:
            if (size := os.stat(path).st_size) != part.bytes:  # noqa: PTH116 (thousands of parts)
                yield f"{path} has {size:,} bytes, and was written with {part.bytes:,}: restore it"
            elif every_byte and file_digest(Path(path)) != part.sha256:
                yield f"{path} has changed since it was written: restore it"
        except FileNotFoundError:
            yield f"{path} is missing: restore it"
    for name in sorted(names - {part.name for part in due}) if inventory.complete else ():
        yield f"{folder / name} is not among the parts that were written: move it away"
