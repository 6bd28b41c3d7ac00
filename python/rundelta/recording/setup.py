"""What `record` and `sweep` settle before the first episode: the declarations, and which run they write."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from rundelta.base.errors import InputError
from rundelta.readers.columns import Columns, listed
from rundelta.readers.files.records import plain
from rundelta.readers.labels import MOST_LABELS, Labels, declared_labels, require_one_meaning, tidy
from rundelta.readers.tables.importing import require_free, stored_runs, stored_vocabulary
from rundelta.recording.rows import Endings
from rundelta.store.catalog import Catalog
from rundelta.store.manifest import Manifest
from rundelta.store.run import Run

Reference = str | Run


@dataclass(frozen=True)
class Declarations:
    """How a run's episodes are read. They are kept in the manifest, and hold for the whole run."""

    columns: Columns
    labels: Labels
    ids: dict[str, set[str]]  # by axis, text that looks like a number

    @classmethod
    def of(cls, root: Path, given: Mapping[str, Any], like: Run | None) -> Self:
        """The settings that are given, and the rest as the run `like` has them."""
        given = {key: value for key, value in given.items() if value is not None}
        given |= {
            key: [plain(one) for one in listed(given[key])] for key in ("success", "failures") if key in given
        }
        columns = Columns(**own_notes(like).get("declarations", {}) | given)
        require_one_meaning(columns)
        if isinstance(columns.horizon, str):
            raise InputError(f"the horizon is {columns.horizon!r}: give a number above 0")
        if twice := [key for key in columns.named if columns.named.count(key) > 1]:
            raise InputError(
                f"{twice[0]!r} has two roles: use it as only one of axis, outcome, pair key and time"
            )
        # The last run to spell a label decides, and this run must agree with `like`.
        vocabulary = stored_vocabulary([*stored_runs(root), *([like] if like else [])])
        vocabulary.labels.learn(Counter(map(tidy, declared_labels(columns))), columns)
        return cls(columns, vocabulary.labels, vocabulary.ids)

    @property
    def axes(self) -> list[str]:
        return sorted(listed(self.columns.axes))

    @property
    def kept(self) -> dict[str, Any]:
        """As the manifest holds them: keywords for `Columns`."""
        columns, spell = self.columns, self.labels.spell
        return {
            "axes": self.axes,
            "outcome": columns.outcome_column,
            "success": sorted(set(map(spell, listed(columns.success)))),
            "failures": sorted(set(map(spell, listed(columns.failures)))),
            "pair_by": columns.pair_by,
            "time": columns.time,
            "horizon": None if columns.horizon is None else float(columns.horizon),
            "time_unit": columns.time and (columns.time_unit or columns.time),
            "censored": None if columns.censored is None else spell(plain(columns.censored)),
        }

    def endings(self) -> Endings:
        kept = self.kept
        return Endings(kept["outcome"], kept["time"], kept["horizon"])

    def manifest(self, name: str | None, notes: dict[str, Any], **fields: Any) -> Manifest:
        """A new run's manifest; `notes` go under `environment.rundelta`."""
        kept = self.kept
        own = {
            "has_times": kept["time"] is not None,
            "has_horizon": kept["horizon"] is not None,
            "pair_by": kept["pair_by"],
            "censored": kept["censored"],
            "declarations": kept,
        }
        kinds = {"successes": kept["success"], "failures": kept["failures"]}
        return Manifest.new(
            name=name,
            backend="local",
            t_unit=kept["time_unit"] or "episode",
            declared=kinds if any(kinds.values()) else None,
            environment=fields.pop("environment", {}) | {"rundelta": own | notes},
            **fields,
        )


class Spellings(dict[str | None, str | None]):
    """Each outcome as the store spells it, so that `Pass` and `pass ` are never two."""

    def __init__(self, declarations: Declarations, run: Run, amended: Callable[[], None]) -> None:
        super().__init__({None: None})
        self._declarations, self._own, self._amended = declarations, run.manifest.own, amended

    def __missing__(self, typed: str) -> str:
        if len(self._own.labels) >= MOST_LABELS:
            raise InputError(
                f"the run has over {MOST_LABELS:,} different outcomes: put free text under another key"
            )
        labels = self._declarations.labels
        labels.learn(Counter([typed]), self._declarations.columns)
        self[typed] = label = labels.spell(typed)
        self._own.labels = sorted({*self._own.labels, label})
        self._amended()
        return label


def own_notes(run: Run | None) -> dict[str, Any]:
    return (run.manifest.own.model_extra or {}) if run else {}


def run_to_resume(root: Path, resume: bool | Reference, name: str | None, target: str, by: str) -> Run | None:
    """The run that `resume` means, or None to start one. `by` is the writer: "record" or "sweep"."""
    if isinstance(resume, bool | None):
        run = _namesake(root, name, target, bool(resume))
    else:
        run = Catalog.read(root).find(resume)
    if run and own_notes(run).get("written_by") != by:
        raise InputError(
            f"run {run.name!r} was not made by rundelta's {by}, which cannot add to it: start a new run"
        )
    if run and name not in (None, run.name, run.manifest.name):
        raise InputError(f"run {run.name!r} keeps its name on a resume: leave out the name {name!r}")
    return run


def _namesake(root: Path, name: str | None, target: str, resume: bool) -> Run | None:
    runs = stored_runs(root)
    if name is None:
        unfinished = [
            run for run in runs if (run.manifest.status, run.manifest.target_id) == ("partial", target)
        ]
        return unfinished[-1] if resume and unfinished else None
    for run in reversed(runs):
        if name in (run.name, run.manifest.name):
            if not resume:
                raise InputError(f"{root} already has a run {name!r}: give another name, or resume it")
            return run
    require_free([name], runs, root)
    return None


def require_same(run: Run, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse a resume that would put two experiments into one run."""
    for key, value in now.items():
        if before.get(key) != value:
            raise InputError(
                f"run {run.name!r} began with {key} {before.get(key)!r:.80}, not {value!r:.80}: "
                "resume it as it began, or start a new run"
            )
