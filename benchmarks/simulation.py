"""Systems whose true rates are known, run through the real verdict. Only the reading of rows is skipped."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import polars as pl

from rundelta.base.settings import Settings
from rundelta.report.content import Fresh
from rundelta.summaries.counts import Arm, Counts
from rundelta.summaries.events import Choice, Event
from rundelta.summaries.pairs import Blocks, Masks
from rundelta.summaries.study import Study

EVENTS = Event("pass", "success"), Event("crash", "failure"), Event("timeout", "failure")
OTHER = "fail"
SHARED = Path(__file__).parents[2] / "shared" / "data"
REAL_RUNS = {"terminal_bench": "droid_sonnet-4", "evalperf": "deepseek-v2.5"}


@dataclass(frozen=True)
class World:
    """A grid with the axes `task` and `suite`. The first condition's suite is the one that a slice breaks."""

    conditions: int
    replicates: int
    suites: int = 1
    events: int = 1
    ragged: bool = False  # each arm of each condition has from half of the replicates to all of them
    repeats: float | None = None  # paired: the chance that the after episode repeats its partner's luck
    reuse: float | None = None  # one seed in all conditions: the chance that its luck in this run decides
    rate: float = 0.6
    spread: float = 0.3  # the share of the variance of passing that lies between conditions
    real: str | None = None  # the data set whose tasks' rates the conditions take in turn

    def __str__(self):
        traits = [
            f"{self.conditions}×{self.replicates}",
            self.real,
            "unpaired" if self.repeats is None else "paired",
            self.reuse is not None and "seeds reused",
            self.suites == 1 and "one axis",
            self.ragged and "ragged",
            self.events > 1 and f"{self.events} events",
            self.rate != World.rate and f"rate {self.rate:g}",
        ]
        return ", ".join(filter(None, traits))

    @cached_property
    def passing(self):
        """Each condition's true rate. The first has room to break."""
        if self.real:
            return np.append(0.95, np.resize(real_rates(self.real), self.conditions - 1))
        if not self.spread:
            return np.full(self.conditions, self.rate)
        size = 1 / self.spread - 1
        rates = np.random.default_rng(1).beta(self.rate * size, (1 - self.rate) * size, self.conditions)
        rates[0] = max(self.rate, 0.9)
        return rates

    @cached_property
    def suite(self):
        return np.arange(self.conditions) % self.suites

    @cached_property
    def present(self):
        """Shape (2, conditions, replicates)."""
        least = (self.replicates + 1) // 2 if self.ragged else self.replicates
        sizes = np.random.default_rng(2).integers(least, self.replicates + 1, (2, self.conditions, 1))
        return np.arange(self.replicates) < sizes

    @cached_property
    def axes(self):
        return pl.DataFrame(
            {"task": np.arange(self.conditions), "suite": [f"s{n}" for n in self.suite]}
        ).cast(pl.String)

    @cached_property
    def grid(self):
        return self.axes.select(
            config_hash=pl.int_range(pl.len()).cast(pl.String).str.zfill(8),
            config=pl.struct("*").struct.json_encode(),
        )

    @property
    def tags(self):
        return {}

    def rates(self, passing):
        """Per event and condition: the failures take fixed shares of what does not pass."""
        return np.array([passing, 0.3 * (1 - passing), 0.1 * (1 - passing)][: self.events])

    def moved(self, change, where=True):
        """The rates after `change` in the mean of those `where`; each moves by one share of its room."""
        room = (1 - self.passing if change > 0 else self.passing) * where
        return self.passing + room * np.clip(
            change * np.broadcast_to(where, room.shape).sum() / room.sum(), -1, 1
        )

    def outcomes(self, rng, after=None, before=None):
        """Both runs' episodes, as places in `EVENTS`, in the shape of `present`."""
        luck = rng.random(self.present.shape)
        if self.reuse:
            luck = np.where(rng.random(luck.shape) < self.reuse, rng.random((2, 1, self.replicates)), luck)
        if self.repeats:
            luck[1] = np.where(rng.random(luck[1].shape) < self.repeats, luck[0], luck[1])
        sides = [self.passing if passing is None else passing for passing in (before, after)]
        edges = np.array([self.rates(passing).cumsum(axis=0) for passing in sides])
        return (luck[:, None] >= edges[..., None]).sum(axis=1)

    def check(self, outcomes, fail_on="worse", **settings):
        hits = (outcomes[:, None] == np.arange(self.events)[:, None, None]) & self.present[:, None]
        sizes = self.present.sum(axis=2)
        a, b = (Arm(n, 0 * n, n, events) for n, events in zip(sizes, hits.sum(axis=3), strict=True))
        pairs = None if self.repeats is None else self._masks(hits).pairs()
        counts = Counts(self.grid, EVENTS[: self.events], a, b, pairs)
        kind = Study if self.reuse is None or pairs is None else _SharedSeeds
        types = {one.name: "continuous" if one.dtype.is_float() else "categorical" for one in self.axes}
        study = kind(counts, Choice(counts.events), types, tags=self.tags)
        return _Check(self, study, Settings(fail_on=fail_on, **settings))

    def run(self, rng, after=None, before=None, **settings):
        return self.check(self.outcomes(rng, after, before), **settings)

    def sized(self, replicates):
        return replace(self, replicates=replicates, ragged=False)

    def frames(self, outcomes):
        """The same episodes as rows, for `rd.check`."""
        labels = np.array([*(event.name for event in EVENTS[: self.events]), OTHER])
        for present, ended in zip(self.present, outcomes, strict=True):
            condition, replicate = present.nonzero()
            seed = replicate + (condition * self.replicates if self.reuse is None else 0)
            yield self.axes[condition].with_columns(seed=seed, outcome=labels[ended[present]])

    def _masks(self, hits):
        blocks = -(-self.replicates // 64)

        def bits(flags):
            padded = np.zeros((*flags.shape[:-1], 64 * blocks), np.bool_)
            padded[..., : self.replicates] = flags
            return np.packbits(padded, axis=-1, bitorder="little").view("<u8").reshape(*flags.shape[:-2], -1)

        a, b = (Blocks(ran, ran, events) for ran, events in zip(bits(self.present), bits(hits), strict=True))
        return Masks(self.conditions, *np.divmod(np.arange(self.conditions * blocks), blocks), a, b)


@dataclass(frozen=True)
class Crossed(World):
    """Three terrains by four masses by up to six frictions, with five tags that overlap."""

    def __str__(self):
        return super().__str__().replace("one axis", "3 axes and tags")

    @cached_property
    def axes(self):
        place = np.arange(self.conditions)
        terrain = np.array(["flat", "gravel", "stairs"])[place % 3]
        return pl.DataFrame({"terrain": terrain, "mass": place // 3 % 4 + 1.0, "friction": place // 12 / 4})

    @cached_property
    def tags(self):
        tag, member = (np.random.default_rng(3).random((5, self.conditions)) < 0.3).nonzero()
        found = self.grid[member].select("config_hash", value=pl.Series(tag).cast(pl.String))
        return {"tags": found}


@dataclass(frozen=True)
class Part(World):
    """Some conditions of another world, for reruns."""

    whole: World | None = None
    chosen: tuple[int, ...] = ()
    trials: tuple[int, ...] = ()

    @classmethod
    def of(cls, whole, grid):
        chosen, trials = zip(*sorted(grid.select(pl.col("task").cast(int), "replicates").rows()), strict=True)
        shape = len(chosen), max(trials)
        return cls(
            *shape, events=whole.events, repeats=whole.repeats, whole=whole, chosen=chosen, trials=trials
        )

    @property
    def passing(self):
        return self.whole.passing[list(self.chosen)]

    @property
    def present(self):
        return np.array([np.arange(self.replicates) < np.array(self.trials)[:, None]] * 2)

    @property
    def axes(self):
        return self.whole.axes[list(self.chosen)]

    @property
    def grid(self):
        return self.whole.grid[list(self.chosen)]


@cache
def real_rates(name):
    """Each task's share of passes in one public run, from the folder of shared data."""
    (path,) = (SHARED / name).glob(f"{REAL_RUNS[name]}.*")
    rows = pl.read_csv(path) if path.suffix == ".csv" else pl.read_parquet(path)
    passed = pl.col("outcome").is_in(["resolved", "pass"]).mean()
    return rows.group_by("task").agg(passed).sort("task")["outcome"].to_numpy()


class _SharedSeeds(Study):
    pair_by = "seed"


class _Check(Fresh):
    """Takes its axes from the world, which spares a query."""

    def __init__(self, world, study, settings):
        self.compared_conditions = world.grid.hstack(world.axes)
        super().__init__(study, settings)
