"""What `record` and `sweep` are told of their episodes, and how a run spells its outcomes."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any, Self

from rundelta.base.column_names import listed
from rundelta.base.errors import InputError
from rundelta.readers.columns import Columns
from rundelta.readers.files.records import plain
from rundelta.readers.labels import MOST_LABELS, Labels, declared_labels, require_one_meaning, tidy
from rundelta.readers.tables.importing import stored_runs, stored_vocabulary
from rundelta.readers.tables.outcomes import DONE
from rundelta.recording.episodes import NO_OUTCOME
from rundelta.recording.resuming import own_notes, require_same
from rundelta.store.manifest import Manifest
from rundelta.store.run import Run


class MixedOutcomesError(InputError):
    """Some episodes of a run have an outcome, and others only measures."""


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
        if keys := [key for key in columns.measured if key in (*listed(columns.axes), columns.pair_by)]:
            raise InputError(f"{keys[0]!r} has two roles: a measure cannot be an axis or the pair key")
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
            "outcome": columns.outcome_column if columns.needs_outcome else None,
            "measures": sorted(listed(columns.measures)),
            "success": sorted(set(map(spell, listed(columns.success)))),
            "failures": sorted(set(map(spell, listed(columns.failures)))),
            "pair_by": columns.key,
            "time": columns.time,
            "horizon": None if columns.horizon is None else float(columns.horizon),
            "time_unit": columns.time and (columns.time_unit or columns.time),
            "censored": None if columns.censored is None else spell(plain(columns.censored)),
        }

    def require_as_in(self, run: Run) -> None:
        require_same(run, {"measures": []} | own_notes(run)["declarations"], self.kept)

    def manifest(self, name: str | None, notes: dict[str, Any], **fields: Any) -> Manifest:
        """A new run's manifest; `notes` go under `environment.rundelta`."""
        kept = self.kept
        own = {
            "has_times": kept["time"] is not None,
            "has_horizon": kept["horizon"] is not None,
            "measures": listed(self.columns.measures),
            "has_outcomes": self.columns.needs_outcome,  # until an episode has one
            "outcome": self.columns.outcome_column,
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
        has_outcome = typed != NO_OUTCOME
        if self._own.labels and has_outcome != self._own.has_outcomes:
            raise MixedOutcomesError(
                "only some episodes have an outcome: give one to all of them, or to none"
            )
        labels = self._declarations.labels
        labels.learn(Counter([typed or DONE]), self._declarations.columns)
        self[typed] = label = labels.spell(typed) if has_outcome else DONE
        self._own.has_outcomes = has_outcome
        self._own.labels = sorted({*self._own.labels, label})
        self._amended()
        return label


def positive(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < 1:
        raise InputError(f"{name} cannot be {value!r}: give a whole number from 1 up")
    return int(value)


def named_parameters(parameters: Any) -> dict[str, Any]:
    if not (isinstance(parameters, Mapping) and all(isinstance(name, str) for name in parameters)):
        raise InputError("the parameters have no names: give a dict, such as {'retries': 2}")
    return dict(parameters)
