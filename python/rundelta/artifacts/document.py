"""The result as the format's JSON document. A long list is a frame until it is written, an object a line."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from io import BytesIO
from typing import Any

import numpy as np
import orjson
import polars as pl

from rundelta.artifacts.fragility import fragility
from rundelta.artifacts.identity import DESIGN, sides_of
from rundelta.artifacts.layered import layered_report
from rundelta.base.settings import as_words
from rundelta.base.text import counted
from rundelta.decide import caveats
from rundelta.decide.analysis import Analysis
from rundelta.decide.cells import Cells
from rundelta.decide.frames import CELL_COLUMNS, COVERAGE_COLUMNS
from rundelta.decide.gate import PASSED
from rundelta.measures.rate import Rate
from rundelta.report.content import Fresh
from rundelta.report.prose.details import trade_line
from rundelta.store.run import Run
from rundelta.summaries.events import Event

SCHEMAS = {"comparison": "poisson-prove.comparison/1", "check": "poisson-prove.check/1"}
_OTHER_CELL = (
    *("config", "config_hash", "event", "verdict", "counted", "n_a", "n_b", "events_a", "events_b", "pairs"),
    *("value_unit", "value_a", "value_b", "delta", "ci_lo", "ci_hi", "ci_level", "p", "q", "q_holm"),
    *("mde_rise", "mde_fall", "mde_note", "can_tell", "run_sd"),
)
_OPTIONS = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
_GAP = b"\0"  # marks a frame's place: JSON text never holds it
_BYTES_AT_ONCE = 2**20  # of columns, so that their text stays in the cache


def json_pieces(analysis: Fresh, full: bool = True, **extra: Any) -> Iterator[bytes]:
    """The document, some megabytes at a time. Everything is computed, or refused, before the first.

    Without `full`, fragility and the layered report are null. `extra` keys go last but for `next`.
    """
    return _encode(_outline(analysis, full, extra))


def to_json(analysis: Fresh, full: bool = True, **extra: Any) -> bytes:
    """`json_pieces` in one."""
    whole = BytesIO()  # unlike a join, this never holds the document twice
    whole.writelines(json_pieces(analysis, full, **extra))
    return whole.getvalue()


def _formal_events(analysis: Fresh) -> tuple[Event, ...]:
    """The format knows only outcomes, each by itself."""
    return analysis.outcomes.events if analysis.study.has_outcomes else ()


def _formal_cells(analysis: Fresh) -> pl.DataFrame:
    return analysis.formal_cells if analysis.study.has_outcomes else analysis.formal_cells.clear()


def _outline(analysis: Fresh, full: bool, extra: dict[str, Any]) -> dict[str, Any]:
    full = full and analysis.study.has_outcomes
    gate = {"passed": analysis.verdict == PASSED, "fail_on": analysis.settings.fail_on}
    return {
        "schema": SCHEMAS[analysis.settings.kind],
        "verdict": analysis.verdict,
        "sentence": analysis.sentence,
        **(gate if analysis.gate else {}),
        **_design(analysis),
        **_levels(analysis),
        "by_event": {
            event.name: _event_entry(analysis, index) for index, event in enumerate(_formal_events(analysis))
        },
        "other_cells": _other_cells(analysis),
        **_lists(analysis),
        **_flags(analysis),
        **_fragility(analysis, full),
        "headline": _headline(analysis),
        "trade_line": trade_line(analysis),
        **({} if analysis.gate else _layered(analysis, full)),
        **extra,
        "next": _next_commands(analysis),
    }


def _other_cells(analysis: Fresh) -> pl.DataFrame:
    """Those whose numbers `by_event` does not give: all, where clusters or looks have widened the tests."""
    in_by_event = 0 if analysis.clusters or analysis.looks else _formal_cells(analysis).height
    return analysis.cells.select(_OTHER_CELL)[in_by_event:]


def _design(analysis: Fresh) -> dict[str, Any]:
    study, settings, grid = analysis.study, analysis.settings, analysis.grid
    dropped_a, dropped_b = (
        ((one.n > 0) & (other.n == 0)).sum() for one, other in ((grid.a, grid.b), (grid.b, grid.a))
    )
    return {
        "runs": [
            {"run_id": run.id if isinstance(run, Run) else None, "run_name": run.name, "side": "ab"[side]}
            for side in (0, 1)
            for run in study.members(side)
        ],
        "axis_types": study.axis_types,
        "method": analysis.outcomes.method,
        "method_chosen": "named" if settings.method else "default",
        "seed_identity_match": grid.paired,
        "unpaired_analysis": grid.paired and analysis.outcomes.method != "mcnemar_bh",
        "q": settings.q,
        "t_unit": study.runs[0].manifest.t_unit if study.runs else None,
        "horizon": study.horizon,
        "n_tests": _formal_cells(analysis).height,
        "n_not_comparable": dropped_a + dropped_b,
        "dropped_a": dropped_a,
        "dropped_b": dropped_b,
        "truncated": study.truncated,
        "inferred": study.choice.inferred,
        "non_event": study.choice.non_event,
        "events": [event.name for event in _formal_events(analysis)],
    }


def _levels(analysis: Fresh) -> dict[str, Any]:
    settings = analysis.settings
    return {
        "scope": settings.scope,
        "margin": analysis.margins,
        "errors": settings.errors,
        "compared": [
            {"event": event.name, "kind": event.kind, "value_unit": event.unit, "outcomes": event.labels}
            for event in analysis.events
        ],
        "levels_in_play": analysis.levels.in_play,
        "detail": analysis.saved_details,
        "overall": analysis.overall,
        "slices": analysis.slices,
        "findings": analysis.findings,
    }


def _lists(analysis: Fresh) -> dict[str, Any]:
    basis = pl.lit(analysis.outcomes.ci_basis)
    intervals = _formal_cells(analysis).select(
        "event", "config", "config_hash", "ci_lo", "ci_hi", basis=basis
    )
    return {
        "trades": caveats.trades(analysis.formal, analysis.counts.conditions),
        "coverage": analysis.coverage.select("config", "config_hash", *COVERAGE_COLUMNS),
        "intervals": intervals.sort("config_hash", maintain_order=True),
        "peeking": caveats.peeking(analysis.study),
        "errors_differ": caveats.errors_differ(analysis.counts, analysis.settings.q),
    }


def _flags(analysis: Fresh) -> dict[str, Any]:
    cells = analysis.formal
    excludes_zero = (cells.interval[0] > 0) | (cells.interval[1] < 0)
    return {
        "interval_level": 1 - cells.alpha_star[0, 0],
        "interval_rule": "benjamini-yekutieli" if cells.flagged.any() else "bonferroni",
        "alpha_star": cells.alpha_star[0, 0],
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


def _fragility(analysis: Fresh, full: bool) -> dict[str, Any]:
    found = fragility(analysis) if full else {"note": "not computed"}
    return {"fragility": found.get("count")} | {
        f"fragility_{key}": found.get(key) for key in ("flips", "note", "exact")
    }


def _layered(analysis: Fresh, full: bool) -> dict[str, Any]:
    tree = layered_report(analysis) if full else None
    return {"omnibus": tree and tree.root, "tree": tree}


def _headline(analysis: Fresh) -> str:
    cells = _formal_cells(analysis) if analysis.study.has_outcomes else analysis.cells
    words = cells["verdict"].value_counts().sort("verdict").rows()
    return f"{counted(cells.height, 'test')}: " + ", ".join(f"{count:,} {word}" for word, count in words)


def _next_commands(analysis: Fresh) -> list[str]:
    if analysis.stored_runs:
        runs = [",".join(run.id for run in side) for side in sides_of(analysis)]
        runs += as_words(
            {
                name: value
                for name, value in analysis.settings.asked().items()
                if name in (*DESIGN, "measures")
            }
        )
        # Left to choose, `plan` would refuse censored runs, and runs whose pairing failed.
        by_fisher = not analysis.outcomes.tests_the_change or analysis.settings.method == "fisher_bh"
        method = ["--method", "fisher_bh"] if by_fisher else []
        return [
            shlex.join(["rundelta", "report", *runs]),
            shlex.join(["rundelta", "plan", *runs, "--change", "0.05", *method]),
        ]
    if not analysis.study.has_outcomes:
        return []
    before, slices = analysis.counts.a, " --slices" if analysis.levels.slices.groups.size else ""
    design = f"--rate {before.events[0].sum() / before.n.sum():.3g} --conditions {len(before.n)}{slices}"
    return [f"rundelta plan {design} --events {len(analysis.outcomes.events)} --change 0.05"]


def _event_entry(analysis: Analysis, index: int) -> dict[str, Any]:
    cells, event = analysis.formal, analysis.outcomes.events[index]
    conditions = cells.p.shape[1]
    frame = analysis.formal_cells.slice(index * conditions, conditions)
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
        "cause_specific": not analysis.outcomes.tests_the_change,
        **_unflaggable(cells, analysis.outcomes, index),
        "cells": _nested(frame),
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


def _unflaggable(cells: Cells, method: Rate, index: int) -> dict[str, Any]:
    count, together, replicates = int((~cells.flaggable[index]).sum()), None, None
    if count:
        floors, level = np.sort(cells.p_min[index]), cells.q / cells.size
        enough = np.flatnonzero(floors < cells.q * np.arange(1, len(floors) + 1) / cells.size)
        together = enough[0] + 1 if len(enough) else None
        sizes = np.arange(1, 1100)  # past which every method's least p is below any level
        replicates = sizes[np.argmax(method.least_p(sizes, sizes) < level)]
    return {"n_unflaggable": count, "together_needed": together, "replicates_for_lone_flag": replicates}


def _nested(cells: pl.DataFrame) -> pl.DataFrame:
    """The format keeps each share with its interval, as an object."""

    def share(name: str) -> pl.Expr:
        lo, hi = f"{name}_lo", f"{name}_hi"
        return pl.struct(value=name, lo=lo, hi=hi, level=pl.lit(0.95), method=pl.lit("wilson")).alias(name)

    flat = [
        name for name in CELL_COLUMNS if not name.startswith("share_") or not name.endswith(("_lo", "_hi"))
    ]
    return cells.select(
        "config_hash", *(share(name) if name in ("share_a", "share_b") else name for name in flat)
    )


def _encode(document: dict[str, Any]) -> Iterator[bytes]:
    frames: list[pl.DataFrame] = []

    def set_aside(frame: object) -> orjson.Fragment:
        if not isinstance(frame, pl.DataFrame):
            raise TypeError(f"{type(frame).__name__} has no JSON form")
        frames.append(frame)
        return orjson.Fragment(_GAP)

    *texts, end = orjson.dumps(document, set_aside, _OPTIONS).split(_GAP)
    for text, frame in zip(texts, frames, strict=True):
        line = text.rpartition(b"\n")[2]
        yield text
        yield from _rows(frame, "\n" + " " * (len(line) - len(line.lstrip())))
    yield end


def _rows(frame: pl.DataFrame, margin: str) -> Iterator[bytes]:
    if frame.is_empty():
        yield b"[]"
        return
    lines = _object(pl.col, frame.schema, margin + "  ").str.join(f",{margin}  ").cast(pl.Binary)
    height = max(frame.height * _BYTES_AT_ONCE // int(frame.estimated_size() + 1), 1)
    for place, part in enumerate(frame.iter_slices(height)):
        yield f"{',' if place else '['}{margin}  ".encode()
        yield part.select(lines).item()
    yield f"{margin}]".encode()


def _object(field: Callable[[str], pl.Expr], kinds: Mapping[str, Any], margin: str) -> pl.Expr:
    """A `config` is JSON already, and goes in as it is, also where objects are nested in a list."""
    nested = {name: kind.inner for name, kind in kinds.items() if kind == pl.List and kind.inner == pl.Struct}
    text = pl.struct(field(name) for name in kinds if name not in {"config", *nested}).struct.json_encode()
    if "config" in kinds:
        text = pl.concat_str(pl.lit('{"config":'), field("config"), pl.lit(","), text.str.strip_prefix("{"))
    for name, inner in nested.items():
        items = field(name).list.eval(_object(pl.element().struct.field, inner.to_schema(), margin + "  "))
        opening, closing = pl.lit(f',"{name}":[{margin}  '), pl.lit(f"{margin}]}}")
        text = pl.concat_str(text.str.strip_suffix("}"), opening, items.list.join(f",{margin}  "), closing)
    return text
