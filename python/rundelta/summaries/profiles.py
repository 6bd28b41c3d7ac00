"""Many runs at a glance. A run's profile is its own totals by condition, so it serves whatever runs come later."""

import glob
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
import polars as pl

from rundelta.base.array_types import Floats
from rundelta.base.errors import RundeltaError
from rundelta.base.measure_names import MeasureName
from rundelta.base.progress import progress
from rundelta.store.engine import cursor, query
from rundelta.store.parts import read_parts
from rundelta.store.run import Run, Source
from rundelta.store.summaries import read_summary
from rundelta.summaries.numbers import measured_column
from rundelta.summaries.pairs import Z_95
from rundelta.summaries.summary import Summary, event_columns

# A row counts the episodes of one `outcome` (null if they errored), or holds one `measure`.
# A quantile is of the whole run, so it has no `config`, and has its own interval.
SCHEMA = {
    **dict.fromkeys(("run", "config", "outcome", "measure"), pl.Categorical()),
    "n": pl.Int64,
    **dict.fromkeys(("value", "squares", "lo", "hi"), pl.Float64),  # squares are about the value
    "yes_or_no": pl.Boolean,
}
_SMALL_BYTES, _AT_ONCE = (
    2**19,
    250,
)  # runs that cost less to read than to ask about, and how many share a query


class Profiles(NamedTuple):
    table: pl.DataFrame
    problems: dict[str, str]  # why a run has none, by its id


def profiles_of(
    runs: Mapping[str, Summary], measures: Sequence[MeasureName] = (), horizon: float | None = None
) -> Profiles:
    """`runs` are by id. One that lacks a measure's column has no row for it."""
    stored = {key: own for key, one in runs.items() if not horizon and (own := _stored(one.run)) is not None}
    frames, problems = [*stored.values()], {}
    small = [one.run for key, one in runs.items() if key not in stored and _is_small(one.run)]
    with progress("reading runs", len(runs), show=len(runs) > 20) as update:
        for start in range(0, len(small), _AT_ONCE):
            with suppress(RundeltaError):  # they are then read one by one, which tells whose fault it is
                frames.append(_together(small[start : start + _AT_ONCE], horizon))
            update(start)
        read = {*stored, *(key for frame in frames[len(stored) :] for key in frame["run"].unique())}
        for done, (key, summary) in enumerate(runs.items(), 1):
            try:
                own = [*_numbers(summary.run, measures)]
                if key not in read:
                    own.append(_scanned(summary, horizon))
                frames += [_typed(frame.with_columns(run=pl.lit(key))) for frame in own]
            except RundeltaError as error:
                problems[key] = str(error)
            update(max(done, len(read)))
    table = pl.concat([pl.DataFrame(schema=SCHEMA), *frames], how="diagonal")
    return Profiles(table.filter(pl.col("n") > 0, ~pl.col("run").is_in(problems)), problems)


def _typed(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(pl.col(name).cast(kind) for name, kind in SCHEMA.items() if name in frame.columns)


def _is_small(run: Source) -> bool:
    with suppress(OSError):
        if isinstance(run, Run) and not run.is_merged and not run.faults:
            return 0 < sum(part.st_size for part in run.part_stats) <= _SMALL_BYTES
    return False


def _stored(run: Source) -> pl.DataFrame | None:
    """From its summary, whose counts follow its outcomes."""
    if not isinstance(run, Run) or (outcomes := read_summary(run, "outcomes")) is None:
        return None
    if (tally := read_summary(run, "conditions")) is None:
        return None
    ended = (tally[name].to_numpy() for name in event_columns(outcomes))
    counts = np.column_stack([tally["rows"].to_numpy() - tally["n"].to_numpy(), *ended])
    condition, outcome = np.nonzero(counts)
    columns = {
        "run": pl.Series([run.id], dtype=pl.Categorical).new_from_index(0, len(outcome)),
        "config": tally["config"].cast(pl.Categorical)[condition],
        "outcome": pl.Series([None, *outcomes["outcome"]], dtype=pl.Categorical)[outcome],
    }
    return pl.DataFrame(columns | {"n": counts[condition, outcome].astype(np.int64)})


def _outcomes(episodes: Callable[..., str], run: str, horizon: float | None) -> pl.DataFrame:
    with cursor() as connection:
        pieces = {"episodes": episodes(connection), "run": run, "horizon": f"'{horizon or inf!r}'::DOUBLE"}
        found = connection.sql(query("history/outcomes", **pieces)).pl()
    suspect = pl.col("may_repeat") | pl.col("config").is_null()
    return found.rename({"key": "outcome", "value": "n"}).with_columns(may_repeat=suspect.any().over("run"))


def _together(runs: Sequence[Source], horizon: float | None) -> pl.DataFrame:
    """Without those that may be damaged."""
    parts = [glob.escape(part) for run in runs if isinstance(run, Run) for part in run.parts]
    found = _outcomes(lambda _: read_parts(parts), "string_split(_part, '/')[-3]", horizon)
    return _typed(found.filter(~pl.col("may_repeat")))


def _scanned(summary: Summary, horizon: float | None) -> pl.DataFrame:
    found = _outcomes(summary.source.relation, "''", horizon)
    if found["may_repeat"].any():
        summary.tally([""], False)  # refuses a damaged run
    return found


def _numbers(run: Source, measures: Sequence[MeasureName]) -> Iterable[pl.DataFrame]:
    columns = {}
    for measure in measures:
        with suppress(RundeltaError):
            columns[measure] = measured_column(run, measure.column)
    if not columns:
        return
    with cursor() as connection:
        selected = ", ".join(f"kept_{at}::DOUBLE AS kept_{at}" for at in range(len(columns)))
        episodes = run.relation(connection, [*columns.values()])
        found = connection.sql(query("history/numbers", columns=selected, episodes=episodes)).pl()
    x = pl.col("x")
    for at, measure in enumerate(columns):
        values = found.select("config", x=f"kept_{at}").filter(x.is_finite()).sort("x")  # for the same sums
        if values.is_empty():
            continue
        if measure.percentile is None:
            moments = {
                "value": x.mean(),
                "squares": x.var(ddof=0) * pl.len(),
                "yes_or_no": (x * x == x).all(),
            }
            own = values.lazy().group_by("config").agg(n=pl.len(), **moments).collect(engine="in-memory")
        else:
            own = _quantile(values["x"].to_numpy(), measure.percentile / 100)
        yield own.with_columns(measure=pl.lit(measure.event))


def _quantile(values: Floats, share: float) -> pl.DataFrame:
    """The 95% interval is between the order statistics that the binomial allows (Woodruff 1952)."""
    n, z = len(values), Z_95
    reach = z * sqrt(share * (1 - share) / n) + 0.5 / n
    lo, value, hi = (np.quantile(values, min(max(share + off, 0), 1)) for off in (-reach, 0, reach))
    squares = ((hi - lo) / (2 * z)) ** 2 * n * (n - 1)  # that would give a mean the same error
    return pl.DataFrame(
        {"n": [n], "value": value, "squares": squares, "lo": lo, "hi": hi, "yes_or_no": False}
    )
