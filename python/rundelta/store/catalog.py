"""The runs of a store: finding them, naming them and looking one up."""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from string import ascii_lowercase
from typing import Self

from rundelta.base.errors import InputError, StoreError, listing
from rundelta.base.text import printable
from rundelta.store import buckets
from rundelta.store.descriptor import read_descriptor
from rundelta.store.manifest import Manifest
from rundelta.store.parts import list_parts
from rundelta.store.run import Run

NAMES = "trace-names.toml"
_POSITION = re.compile(r"latest|previous|#([1-9][0-9]{0,8})")


def locate(path: str | os.PathLike[str] | None) -> Path:
    """The folder of the store at this path, or of the default store. For a bucket, that is its mirror."""
    if path is None:
        named = os.environ.get("RUNDELTA_STORE") or os.environ.get("POISSON_PROVE_STORE")
        path = named or ("prove-runs" if Path("prove-runs").is_dir() else "rundelta-runs")
    return buckets.mirror_for(url) if (url := buckets.bucket_url(path)) else Path(path).expanduser()


@dataclass(frozen=True)
class Catalog:
    """A store's runs at one moment."""

    root: Path
    runs: list[Run]  # oldest first
    damaged: dict[str, str]  # why a run's manifest cannot be read, by run id
    lost: dict[str, str] = field(default_factory=dict)  # the same for folders of episodes with no manifest

    @classmethod
    def read(cls, root: Path, *, missing_ok: bool = False) -> Self:
        buckets.refresh(root)
        if missing_ok and not root.exists():
            return cls(root, [], {})
        if not root.is_dir():
            raise StoreError(f"no store at {root}: name the right folder, or import a run to start one")
        read_descriptor(root)
        manifests, damaged, lost = {}, {}, {}
        for run_id in sorted(os.listdir(root)):  # noqa: PTH208 (pathlib doubles the cost of a large store)
            path = f"{root}/{run_id}/manifest.json"
            try:
                with open(path, "rb", buffering=0) as file:  # noqa: PTH123
                    manifests[run_id] = Manifest.parse(file.read())
            except (FileNotFoundError, NotADirectoryError):
                if not run_id.startswith(".") and list_parts(root / run_id / "episodes"):
                    lost[run_id] = (
                        f"{root / run_id} has episodes and no manifest.json: restore it, or remove the run"
                    )
            except StoreError as error:
                damaged[run_id] = f"{path} {error}"
            except OSError as error:
                damaged[run_id] = f"{path} cannot be read: {error.strerror}"
        by_age = dict(sorted(manifests.items(), key=lambda item: item[1].created_at))
        names = _display_names(root, by_age)
        runs = [Run(root, key, names[key], manifest) for key, manifest in by_age.items()]
        return cls(root, runs, damaged, lost)

    @property
    def unreadable(self) -> dict[str, str]:
        return self.damaged | self.lost

    @cached_property
    def names(self) -> dict[str, str]:
        """By run id."""
        return {run.id: run.name for run in self.runs}

    def find(self, run: str | Run) -> Run:
        """A run as it is now: by id, by name, as `latest` or `previous`, or as `#1`, the oldest."""
        reference = run.id if isinstance(run, Run) else str(run)
        if reference in self.unreadable:
            raise StoreError(self.unreadable[reference])
        matches = [run for run in self.runs if run.id == reference] or self._by_position(reference)
        matches = matches or [run for run in self.runs if reference == run.name]
        matches = matches or [run for run in self.runs if reference == run.manifest.name]
        if len(matches) > 1:
            raise StoreError(
                f"several runs are named {reference!r}: use one of {listing(run.id for run in matches)}"
            )
        if not matches:
            unreadable = "".join(f"; {problem}" for problem in list(self.unreadable.values())[:1])
            names = listing(run.name for run in reversed(self.runs))
            raise StoreError(f"no run {reference!r} in {self.root}: its runs are {names}{unreadable}")
        return matches[0]

    def tagged(self, tags: Mapping[str, object] | None = None, /, **more: object) -> list[Run]:
        """The runs that have all these tags, oldest first."""
        wanted = {(key, tag_text(value)) for key, value in {**(tags or {}), **more}.items()}
        return [run for run in self.runs if wanted <= run.manifest.own.tags.items()]

    def passed_over(self, reference: str | Run) -> str | None:
        """Says so when `latest` is not the newest run, which may be a candidate that crashed."""
        if reference != "latest" or self.runs[-1].manifest.status == "complete":
            return None
        return f"the newest run, {self.runs[-1].name!r}, is partial, so latest means {self.find('latest').name!r}"

    def knows(self, reference: str) -> bool:
        """Whether this is the name of a run, or has the form of a position."""
        names = (name for run in self.runs for name in (run.id, run.name, run.manifest.name))
        return reference in names or reference in self.unreadable or bool(_POSITION.fullmatch(reference))

    @property
    def standing(self) -> list[Run]:
        """The complete runs whose episodes no other holds, oldest first. An extension takes its source's place."""
        complete = [run for run in self.runs if run.manifest.status == "complete"]
        places, held = dict[str | None, int](), set[str | None]()
        for place, run in enumerate(self.runs):
            places[run.id] = places.get(run.manifest.own.extends, place)
        for run in complete:
            held.update([run.manifest.own.extends, *run.manifest.own.merged_from])
        return sorted((run for run in complete if run.id not in held), key=lambda run: places[run.id])

    def _by_position(self, reference: str) -> list[Run]:
        if not (position := _POSITION.fullmatch(reference)):
            return []
        if self.unreadable:
            problem = next(iter(self.unreadable.values()))
            raise StoreError(f"cannot tell which run is {reference}, so name it instead: {problem}")
        if position[1]:
            return self.runs[int(position[1]) - 1 :][:1]
        complete = self.standing[::-1]
        if len(complete) <= (back := int(reference == "previous")):
            raise StoreError(
                f"{self.root} has too few complete runs to have a {reference}: add one, or name a run"
            )
        return [complete[back]]


def tag_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def require_free(names: Iterable[str], runs: Iterable[Run], root: Path, option: str = "--name") -> None:
    """Refuse a name that no new run could have, beside these."""
    taken = {name for run in runs for name in (run.id, run.name, run.manifest.name)}
    for name in names:
        if not isinstance(name, str):
            raise InputError(f"{name!r:.80} cannot name a run: give text")
        if name in taken:
            raise InputError(f"{root} already has a run {name!r}: give another {option}")
        if re.fullmatch(r"latest|previous|#\d+|\s*", name) or printable(name) != name:
            raise InputError(
                f"{name!r} cannot name a run, as it is blank, unprintable or a position: give another {option}"
            )


def _display_names(root: Path, by_age: dict[str, Manifest]) -> dict[str, str]:
    chosen, seen, names = chosen_names(root / NAMES), Counter(), {}
    for run_id, manifest in by_age.items():
        day = manifest.target_id.partition("/")[0], manifest.created_at.date()
        names[run_id] = chosen.get(run_id) or manifest.name or f"{day[0]} {day[1]} {_letters(seen[day])}"
        seen[day] += 1
    return names


def chosen_names(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    try:
        names = tomllib.loads(path.read_text(encoding="utf-8")).get("names", {})
        return {run_id: name for name, run_id in names.items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise StoreError(
            f"{path} is not a [names] table of run ids ({error}): correct or remove it"
        ) from None


def _letters(position: int) -> str:
    """a to z, then aa, ab and so on."""
    higher, last = divmod(position, 26)
    return (_letters(higher - 1) if higher else "") + ascii_lowercase[last]
