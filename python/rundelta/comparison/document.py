"""The result as the format's JSON document. Long lists are written from columns."""

import shlex
from typing import Any

import numpy as np
import orjson
import polars as pl

from rundelta.base.text import counted
from rundelta.comparison import caveats
from rundelta.comparison.analysis import Analysis
from rundelta.comparison.cells import Cells
from rundelta.comparison.events import Event
from rundelta.comparison.frames import CELL_COLUMNS, COVERAGE_COLUMNS
from rundelta.comparison.gate import PASSED
from rundelta.comparison.prose.details import trade_line
from rundelta.store.run import Run

SCHEMAS = {"comparison": "poisson-prove.comparison/1", "check": "poisson-prove.check/1"}


def kind_of(analysis: Analysis) -> str:
    return "check" if analysis.gate else "comparison"


def to_json(analysis: Analysis, full: bool = True, **extra: Any) -> bytes:
    """`extra` keys go last but for `next`."""
    document = {
        "schema": SCHEMAS[kind_of(analysis)],
        "verdict": analysis.verdict,
        "sentence": analysis.sentence,
        **(
            {"passed": analysis.verdict == PASSED, "fail_on": analysis.settings.fail_on}
            if analysis.gate
            else {}
        ),
        **_design(analysis),
        **_levels(analysis),
        "by_event": {event.name: _event(analysis, index) for index, event in enumerate(analysis.events)},
        **_lists(analysis),
        **_flags(analysis),
        "headline": _headline(analysis),
        "trade_line": trade_line(analysis),
        **extra,
        "next": _next_commands(analysis),
    }
    return orjson.dumps(
        document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    )


def rows(frame: pl.DataFrame, indent: int = 2) -> orjson.Fragment:
    """A list with an object a line. A `config` column is JSON already, and goes in as it is."""
    if frame.is_empty():
        return orjson.Fragment("[]")
    line = pl.struct(pl.exclude("config")).struct.json_encode()
    if "config" in frame.columns:
        line = pl.concat_str(pl.lit('{"config":'), "config", pl.lit(","), line.str.strip_prefix("{"))
    margin = "\n" + " " * indent
    return orjson.Fragment(f"[{margin}  {frame.select(line.str.join(f',{margin}  ')).item()}{margin}]")


def _design(analysis: Analysis) -> dict[str, Any]:
    study, settings, grid = analysis.study, analysis.settings, analysis.grid
    dropped_a, dropped_b = (
        ((one.n > 0) & (other.n == 0)).sum() for one, other in ((grid.a, grid.b), (grid.b, grid.a))
    )
    return {
        "runs": [
            {"run_id": run.id if isinstance(run, Run) else None, "run_name": run.name} for run in study.runs
        ],
        "axis_types": study.axis_types,
        "method": analysis.method.name,
        "method_chosen": "named" if settings.method else "default",
        "seed_identity_match": grid.pairs is not None,
        "unpaired_analysis": grid.pairs is not None and analysis.method.name != "mcnemar_bh",
        "q": settings.q,
        "t_unit": study.runs[0].manifest.t_unit if study.runs else None,
        "horizon": study.horizon,
        "n_tests": analysis.family.size,
        "n_not_comparable": dropped_a + dropped_b,
        "dropped_a": dropped_a,
        "dropped_b": dropped_b,
        "truncated": study.truncated,
        "inferred": study.choice.inferred,
        "non_event": study.choice.non_event,
        "events": [event.name for event in analysis.events],
    }


def _levels(analysis: Analysis) -> dict[str, Any]:
    settings = analysis.settings
    return {
        "scope": settings.scope,
        "margin": {event.name: settings.margin_of(event.name) for event in analysis.events},
        "errors": settings.errors,
        "levels_in_play": analysis.levels.in_play,
        "detail": analysis.details,
        "overall": rows(analysis.overall),
        "slices": rows(analysis.slices),
    }


def _event(analysis: Analysis, index: int) -> dict[str, Any]:
    cells, event = analysis.family, analysis.events[index]
    conditions = cells.p.shape[1]
    frame = analysis.cells.slice(index * conditions, conditions)
    unchanged = frame.select("config_hash", "mde").filter(~cells.flagged[index])
    widest = unchanged["mde"].max()
    return {
        "event": event.name,
        "kind": event.kind,
        **_directions("n_", event, cells.direction[index]),
        "n_unchanged": unchanged.height,
        **_directions("n_holm_", event, (cells.sign * cells.holm)[index]),
        "max_mde": frame["mde"].max(),
        "max_mde_unchanged": widest,
        "max_mde_unchanged_cell": None if widest is None else unchanged.filter(mde=widest)["config_hash"][0],
        "cause_specific": analysis.method.about_time,
        **_unflaggable(cells, index),
        "cells": rows(_nested(frame), indent=6),
    }


def _directions(prefix: str, event: Event, signs: np.ndarray) -> dict[str, Any]:
    tallies = {
        "higher": signs > 0,
        "lower": signs < 0,
        "worse": signs * event.harm > 0,
        "safer": signs * event.harm < 0,
    }
    return {
        prefix + word: found.sum() if event.kind or word in ("higher", "lower") else None
        for word, found in tallies.items()
    }


def _unflaggable(cells: Cells, index: int) -> dict[str, Any]:
    count, together, replicates = int((~cells.flaggable[index]).sum()), None, None
    if count:
        floors, level = np.sort(cells.p_min[index]), cells.level / cells.size
        enough = np.flatnonzero(floors < cells.level * np.arange(1, len(floors) + 1) / cells.size)
        together = enough[0] + 1 if len(enough) else None
        sizes = np.arange(1, 1100)  # past which every method's least p is below any level
        replicates = sizes[np.argmax(cells.method.p_min(sizes, sizes) < level)]
    return {"n_unflaggable": count, "together_needed": together, "replicates_for_lone_flag": replicates}


def _nested(cells: pl.DataFrame) -> pl.DataFrame:
    """The format keeps each share with its interval, as an object."""

    def share(name: str) -> pl.Expr:
        parts = {"value": name, "lo": f"{name}_lo", "hi": f"{name}_hi"}
        return pl.struct(**parts, level=pl.lit(0.95), method=pl.lit("wilson")).alias(name)

    flat = [
        name for name in CELL_COLUMNS if not name.startswith("share_") or not name.endswith(("_lo", "_hi"))
    ]
    return cells.select(
        "config_hash", *(share(name) if name in ("share_a", "share_b") else name for name in flat)
    )


def _lists(analysis: Analysis) -> dict[str, Any]:
    basis = pl.lit(analysis.method.ci_basis)
    intervals = analysis.cells.select("event", "config", "config_hash", "ci_lo", "ci_hi", basis=basis)
    return {
        "trades": rows(caveats.trades(analysis.family)),
        "coverage": rows(analysis.coverage.select("config", "config_hash", *COVERAGE_COLUMNS)),
        "intervals": rows(intervals.sort("config_hash", maintain_order=True)),
        "peeking": caveats.peeking(analysis.study),
        "errors_differ": rows(caveats.errors_differ(analysis.counts, analysis.settings.q)),
    }


def _flags(analysis: Analysis) -> dict[str, Any]:
    cells = analysis.family
    excludes_zero = (cells.interval[0] > 0) | (cells.interval[1] < 0)
    return {
        "interval_level": 1 - cells.alpha_star,
        "interval_rule": "benjamini-yekutieli" if cells.flagged.any() else "bonferroni",
        "alpha_star": cells.alpha_star,
        "n_rejected": cells.flagged.sum(),
        "n_interval_only": (excludes_zero & (cells.direction == 0)).sum(),
        "n_verdict_only": (~excludes_zero & (cells.direction != 0)).sum(),
        "n_flagged_only": (cells.flagged & ~cells.holm).sum(),
        "threshold": analysis.threshold,
        "threshold_source": analysis.threshold_source,
        "comparison_verdict": cells.word,
        "flag_rule": "benjamini-hochberg",
        "verdict_rule": "holm",
        "verdict_limit": cells.verdict_limit,
    }


def _headline(analysis: Analysis) -> str:
    words = analysis.cells["verdict"].value_counts().sort("verdict").rows()
    return f"{counted(analysis.family.size, 'test')}: " + ", ".join(
        f"{count:,} {word}" for word, count in words
    )


def _next_commands(analysis: Analysis) -> list[str]:
    runs = [run.id for run in analysis.study.runs if isinstance(run, Run)]
    before = analysis.counts.a
    rate, conditions = before.events[0].sum() / before.n.sum(), len(before.n)
    plan = f"rundelta plan --rate {rate:.3g} --change 0.05 --conditions {conditions}"
    stored = [shlex.join(["rundelta", "report", *runs])] if len(runs) == 2 else []
    return [*stored, plan]
