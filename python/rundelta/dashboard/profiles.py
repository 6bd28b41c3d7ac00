"""The profiles of a store's runs, kept in one file so that a refresh reads only the runs that changed."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from rundelta.base.durable import write_file
from rundelta.base.measure_names import MeasureName
from rundelta.dashboard.site import stamp_of
from rundelta.summaries.profiles import SCHEMA, Profiles, profiles_of
from rundelta.summaries.summary import Summary

_NAME, _SCHEMA = "profiles", SCHEMA | {"stamp": pl.Categorical()}


class KeptProfiles:
    """`stamps` has every run of the store, by id."""

    def __init__(self, folder: Path, stamps: Mapping[str, Any]) -> None:
        self._path, self._stamps = folder / _NAME, stamps

    def __call__(
        self, runs: Mapping[str, Summary], measures: Sequence[MeasureName] = (), horizon: float | None = None
    ) -> Profiles:
        assert horizon is None, "the pages take whole runs"
        stamps = {run: stamp_of([run, own, [*map(str, measures)]]) for run, own in self._stamps.items()}
        table = pl.DataFrame(schema=_SCHEMA)
        with suppress(OSError, pl.exceptions.PolarsError):  # what cannot be read is made again
            table = table.vstack(pl.read_parquet(self._path.read_bytes()))
        table = table.filter(pl.col("stamp").is_in([*stamps.values()]))
        known = set(table["run"].unique())
        new, problems = profiles_of({key: run for key, run in runs.items() if key not in known}, measures)
        if new.height:
            stamp = pl.col("run").cast(pl.String).replace_strict(stamps).cast(pl.Categorical)
            table = pl.concat([table, new.with_columns(stamp=stamp)])
            table.write_parquet(buffer := io.BytesIO(), compression="lz4", statistics=False)
            write_file(self._path, buffer.getvalue())
        return Profiles(table.filter(pl.col("run").is_in([*runs])).drop("stamp"), problems)
