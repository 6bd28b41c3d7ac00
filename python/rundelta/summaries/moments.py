"""A glance at the columns of numbers, or of pass and fail, that nobody asked about."""

import re
from functools import partial

import polars as pl

from rundelta.base.column_names import name_key, words
from rundelta.base.secrets import is_secret
from rundelta.base.threads import side_by_side
from rundelta.store.engine import cursor, query
from rundelta.store.run import Run, Source
from rundelta.summaries.events import is_log
from rundelta.summaries.inference import names_things
from rundelta.summaries.regrouping import states_its_columns
from rundelta.summaries.study import Study
from rundelta.summaries.summary import is_weighted

MOST_COLUMNS = 50
_NO_MEASURE = re.compile(r"(.+ )?(seed|id|index|idx|epoch|trial|replicate|timestamp|date|at|version|pid)")
_PASSED = (  # any other text is null
    "CASE WHEN strlen(kept_{0}) > 6 THEN NULL WHEN lower(kept_{0}) IN ('pass', 'passed') THEN 1 "
    "WHEN lower(kept_{0}) IN ('fail', 'failed') THEN 0 END AS kept_{0}"
)
_SCHEMA = {"n": pl.Int64, "mean": pl.Float64, "variance": pl.Float64}


def column_moments(study: Study) -> pl.DataFrame:
    """`column`, and each run's `n`, `mean` and `variance`, ending in `_a` and `_b`."""
    names = _unnamed(study)
    sides = (
        side_by_side(*(partial(_moments, run, names) for run in study.runs))
        if names
        else [pl.DataFrame(schema=_SCHEMA)] * 2
    )
    columns = (side.select(pl.all().name.suffix(f"_{end}")) for side, end in zip(sides, "ab", strict=True))
    return pl.concat([pl.DataFrame({"column": names}, {"column": pl.String}), *columns], how="horizontal")


def _unnamed(study: Study) -> list[str]:
    """Only of runs that know their columns without a scan."""
    runs, owns = study.runs, [run.manifest.own for run in study.runs]
    if not runs or not all(map(states_its_columns, runs)) or any(map(is_weighted, runs)):
        return []
    used = [
        *study.axis_types,
        study.pair_by,
        study.cluster,
        *study.tags,
        *(name.column for name in study.measures),
    ]
    used += [own.outcome for own in owns] + ["wall_time"] * (
        not runs[0].manifest.backend.startswith("import")
    )
    used += ["score"] * is_log(runs[0].manifest)  # which the outcome was made from
    # A store keeps text in JSON, which would take longer to read than all the rest.
    in_memory = not any(isinstance(run, Run) for side in (0, 1) for run in study.members(side))
    taken = {name_key(name) for name in used if name}
    names = (name for name in runs[0].kept if name in runs[1].kept and name_key(name) not in taken)
    names = (
        name
        for name in names
        if not (_NO_MEASURE.fullmatch(words(name)) or names_things(name) or is_secret(name))
    )
    return [
        name
        for name in list(names)[:MOST_COLUMNS]
        if all(run.kept[name] in ("BIGINT", "DOUBLE", "BOOLEAN") for run in runs)
        or (in_memory and all(run.kept[name] == "VARCHAR" for run in runs))
    ]


def _moments(run: Source, names: list[str]) -> pl.DataFrame:
    mean = "avg(kept_{0}::DOUBLE)"
    variance = "greatest(avg(kept_{0}::DOUBLE ** 2) - " + mean + " ** 2, 0)"  # rounding can take it below
    each = "{{'n': count(kept_{0}), 'mean': " + mean + ", 'variance': " + variance + "}}"
    with cursor() as connection:
        columns = ", ".join(map(each.format, range(len(names))))
        values = ", ".join(
            (_PASSED if run.kept[name] == "VARCHAR" else "kept_{0}").format(at)
            for at, name in enumerate(names)
        )
        episodes = f"(SELECT outcome, {values} FROM {run.relation(connection, names)})"
        return connection.sql(query("summaries/moments", columns=columns, episodes=episodes)).pl()
