"""Choosing the axis that splits the grid into groups: the first that can resolve a change."""

import json
import re
from math import ceil, isfinite
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rundelta.artifacts.part import Part
from rundelta.base.array_types import Floats, Ints
from rundelta.base.errors import InputError, listing
from rundelta.decide.analysis import Analysis
from rundelta.stats.permutation.limits import group_mde

WHOLE_GRID = "whole_grid"
_TASK_KEYS = ("task_family", "task_id", "task")
_NUMERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_REFUSED = {
    **dict.fromkeys(("key", "rung", "reason", "detail", "next_rung"), pl.String),
    **dict.fromkeys(("n_groups", "n_resolvable_groups"), pl.Int64),
    "offered_max_group_mde": pl.Float64,
}


class Grouping(NamedTuple):
    key: str
    labels: list[str]
    member: Ints  # each condition's group
    mde: Floats

    def total(self, values: Any) -> Ints:
        """Per group, the sum of a count per condition."""
        return np.bincount(self.member, values).astype(np.int64)

    def listed(self, hashes: pl.Series) -> pl.Series:
        """Per group, the list of its conditions."""
        frame = pl.DataFrame({"group": self.member, "cells": hashes})
        return frame.group_by("group").agg("cells").sort("group")["cells"]


def choose_groups(analysis: Analysis) -> tuple[Grouping, Part]:
    """The groups, and the report's account of them."""
    configs = json.loads(f"[{analysis.counts.conditions['config'].str.join(',').item()}]")
    ladder, refused = _ladder(analysis, configs), []
    for place, (key, rung) in enumerate(ladder):
        groups = _groups(analysis, key, [str(config.get(key)) for config in configs])
        if not (refusal := _refusal(analysis, groups)):
            return groups, _account(analysis, groups, rung, refused)
        refused.append({"key": key, "rung": rung, "next_rung": _next_rung(ladder[place:]), **refusal})
    groups = _groups(analysis, WHOLE_GRID, ["all"] * len(configs))
    return groups, _account(analysis, groups, WHOLE_GRID, refused)


def _declared(analysis: Analysis) -> list[dict[str, Any]]:
    study = analysis.study
    return [run.manifest.axis_types for run in study.runs] or [study.axis_types]


def _ladder(analysis: Analysis, configs: list[dict[str, Any]]) -> list[tuple[str, str]]:
    """The keys to try, each once, with their rungs."""
    by, rungs = analysis.settings.by, {}
    if by == "grid":
        return []
    tasks = [key for key in _TASK_KEYS if all(key in config for config in configs)]
    if by is not None and by not in (known := dict.fromkeys([*analysis.study.axis_types, *tasks, "grid"])):
        raise InputError(f"there is no axis {by!r} to group by: use one of {listing(list(known), 20)}")
    asked = [] if by is None else [by]
    for rung, keys in ("requested", asked), ("axis", _declared(analysis)[0]), ("task_family", tasks):
        for key in keys:
            rungs.setdefault(key, rung)
    return list(rungs.items())


def _next_rung(rest: list[tuple[str, str]]) -> str:
    rung, *later = (rung for _, rung in rest)
    following = {"requested": "trace", "axis": "task_family", "task_family": WHOLE_GRID}
    return rung if rung in later else following[rung]


def _groups(analysis: Analysis, key: str, values: list[str]) -> Grouping:
    labels = sorted(set(values))
    if all(_NUMERAL.fullmatch(label) and isfinite(float(label)) for label in labels):
        labels.sort(key=float)
    numbers = {label: number for number, label in enumerate(labels)}
    member = np.array([numbers[value] for value in values])
    (events_a, n_a, _, n_b), settings = analysis.outcomes.shares, analysis.settings
    return Grouping(key, labels, member, group_mde(events_a, n_a, n_b, member, settings.q, settings.power))


def _refusal(analysis: Analysis, groups: Grouping) -> dict[str, Any] | None:
    size, most = len(groups.labels), analysis.settings.max_group_mde
    if len({groups.key in axes for axes in _declared(analysis)}) > 1:
        return {"reason": "not_shared", "detail": "only one of the runs has this axis"}
    if size == 1:
        return {"reason": "one_group", "detail": "every condition has the same value", "n_groups": 1}
    if (resolvable := int((groups.mde <= most).sum())) >= 2:
        return None
    second = float(np.partition(groups.mde, 1)[1])
    offered = ceil(second * 1e4 - 1e-6) / 1e4 if second < 1 else None
    way_out = f"; --max-group-mde {offered:g} admits it" if offered else ""
    return {
        "reason": "underpowered",
        "detail": f"{resolvable} of its {size:,} groups can resolve a rise of {most:g}, and it takes 2{way_out}",
        "n_groups": size,
        "n_resolvable_groups": resolvable,
        "offered_max_group_mde": offered,
    }


def _account(analysis: Analysis, groups: Grouping, rung: str, refused: list[dict[str, Any]]) -> Part:
    settings, sizes = analysis.settings, groups.total(None)
    hashes = groups.listed(analysis.counts.conditions["config_hash"]).to_list()
    return Part(
        key=groups.key,
        resolved_by=rung,
        requested=settings.by,
        labels=groups.labels,
        groups=dict(zip(groups.labels, hashes, strict=True)),
        n_groups=len(sizes),
        group_sizes=sizes.tolist(),
        size_min=int(sizes.min()),
        size_median=float(np.median(sizes)),
        size_max=int(sizes.max()),
        alpha_floor=settings.q / len(sizes),
        max_group_mde=settings.max_group_mde,
        group_mde=groups.mde.tolist(),
        n_resolvable_groups=int((groups.mde <= settings.max_group_mde).sum()),
        refused=pl.DataFrame(refused, _REFUSED),
    )
