"""Both runs' episodes side by side, for a reader who wants to see them."""

from collections.abc import Sequence

import polars as pl

from rundelta.base.secrets import is_secret
from rundelta.store.engine import cursor, query
from rundelta.store.run import Source
from rundelta.summaries.regrouping import column_type, with_columns
from rundelta.summaries.study import Study

_IN_ORDER = "row_number() OVER (PARTITION BY condition ORDER BY replicate_index) - 1"


def kept_names(study: Study) -> list[str]:
    """The user's other columns, of either run. An earlier version may have stored a secret."""
    names = (name for run in study.runs for name in run.kept if not is_secret(name))
    return [
        name for name in dict.fromkeys(names) if name not in (*study.axis_types, study.pair_by, "outcome")
    ]


def side_by_side(
    study: Study, hashes: pl.Series, kept: Sequence[str], keep: str = "true", most: int | None = None
) -> pl.DataFrame:
    """`condition`, a place among `hashes`; `key`, the pair's; and of each run `present`, `outcome`, `error` and `kept`.

    Those end in `_a` and `_b`, and the kept ones are `kept_0_a` and so on. `keep` is SQL over them.
    """
    names, pieces = [*kept, *filter(None, [study.pair_by])], {}
    with cursor() as connection:
        connection.register("wanted", hashes.to_frame("config_hash").with_row_index("condition"))
        for side, end, run in zip(("before", "after"), "ab", study.runs, strict=True):
            pieces[side] = relation = with_columns(run, connection, names)
            has_errors = "error" in connection.sql(f"FROM {relation} LIMIT 0").columns
            columns = {
                "present": "true",
                "outcome": "outcome",
                "error": "error" if has_errors else "NULL::VARCHAR",
            }
            columns |= {f"kept_{at}": _readable(run, name, at) for at, name in enumerate(names)}
            pieces[f"{side}_columns"] = ", ".join(
                f"{value} AS {name}_{end}" for name, value in columns.items()
            )
        place, limit = (
            "replicate_index" if study.counts.paired else _IN_ORDER,
            f"LIMIT {most}" if most else "",
        )
        found = connection.sql(
            query("summaries/episodes", place=place, keep=keep, limit=limit, **pieces)
        ).pl()
    keys = [f"kept_{len(kept)}_{end}" for end in "ab"] if study.pair_by else ["place"]
    return found.with_columns(key=pl.coalesce(keys)).drop({*keys, "place"})


def _readable(run: Source, name: str, at: int) -> str:
    return f"kept_{at}::VARCHAR" if column_type(run, name) == "JSON" else f"kept_{at}"
