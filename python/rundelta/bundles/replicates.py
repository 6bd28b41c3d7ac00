"""Replicate rows to one summary row for each design point."""

from collections import defaultdict
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeVar

import numpy as np

from rundelta.base.errors import listing
from rundelta.bundles import rules
from rundelta.bundles.errors import BundleError, MissingDesignPointError, brief

Table = TypeVar("Table", bound=rules.Rows)
Groups = dict[Any, list[int]]


def aggregate(table: Table, proportions: Sequence[str] | None, confidence: float, method: str) -> Table:
    names = list(table.observable_names)
    if not table.metadata and proportions is None:
        annotations = None if table.annotations is None else np.empty(0)
        return type(table)([], np.empty(0), names, annotations, list(table.annotation_names))
    rules.check_table(table)
    groups = _groups(table.metadata)
    means, deviations = _moments(table.scores, list(groups.values()))
    metadata: list[dict[str, Any]] = [
        {"design_point": point, "n_reps": len(rows), "score_std": dict(zip(names, row, strict=True))}
        for (point, rows), row in zip(groups.items(), deviations.astype(float).tolist(), strict=True)
    ]
    if proportions is not None:
        _check_proportion_settings(proportions, names, confidence, method)
        _check_replicate_numbers(table, groups)
        for name in proportions:
            intervals = _intervals(table, name, groups, float(confidence), method)
            for row, interval in zip(metadata, intervals, strict=True):
                row.setdefault("proportion_intervals", {})[name] = interval
    firsts = [rows[0] for rows in groups.values()]
    return type(table)(
        [dict(table.configs[row]) for row in firsts],
        means,
        names,
        None if table.annotations is None else table.annotations[firsts],
        list(table.annotation_names),
        metadata,
    )


def _groups(metadata: list[dict[str, Any]]) -> Groups:
    """Each design point's rows, with the points in ascending order."""
    groups = defaultdict(list)
    try:
        for row, notes in enumerate(metadata):
            if "design_point" not in notes:
                raise MissingDesignPointError(f"metadata[{row}] has no 'design_point'; give every row one")
            groups[notes["design_point"]].append(row)
        return {point: groups[point] for point in sorted(groups)}
    except TypeError:
        raise BundleError("design points cannot be put in order; use all numbers or all strings") from None


def _moments(scores: np.ndarray, groups: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """Means and population deviations, taken for all groups of one size at once."""
    dtype = scores.dtype.newbyteorder("=") if scores.dtype.kind == "f" else np.float64
    means, deviations = (np.empty((len(groups), scores.shape[1]), dtype) for _ in range(2))
    sizes = np.array([len(rows) for rows in groups])
    with np.errstate(invalid="ignore", over="ignore"):  # a non-finite score is meant to give NaN
        for size in np.unique(sizes):
            chosen = np.flatnonzero(sizes == size)
            block = scores[np.array([groups[index] for index in chosen])]
            means[chosen], deviations[chosen] = block.mean(axis=1), block.std(axis=1)
    return means, deviations


def _check_proportion_settings(chosen: Sequence[str], names: list[str], confidence: Any, method: str) -> None:
    if isinstance(chosen, str) or not chosen:
        raise BundleError(f"proportion_observables must be a list of one or more of {listing(names)}")
    rules.check_names(list(chosen), "proportion_observables")
    if unknown := [name for name in chosen if name not in names]:
        raise BundleError(f"no observable is named {listing(unknown)}; choose from {listing(names)}")
    if not (isinstance(confidence, Real) and 0 < float(confidence) < 1):
        raise BundleError(f"confidence must lie between 0 and 1, not {brief(confidence)}")
    if method not in ("wilson", "clopper-pearson"):
        raise BundleError(f"proportion_method must be 'wilson' or 'clopper-pearson', not {brief(method)}")


def _check_replicate_numbers(table: rules.Rows, groups: Groups) -> None:
    """An interval counts each trial once, so a repeated replicate would make it too narrow."""
    if len(table.metadata) != len(table.configs):
        raise BundleError("proportions need metadata with 'design_point' and 'rep' for every row")
    reps = [notes.get("rep") for notes in table.metadata]
    for row, rep in enumerate(reps):
        if isinstance(rep, bool) or not isinstance(rep, int | Integral) or rep < 0:
            raise BundleError(f"metadata[{row}] needs a 'rep' that is an integer from 0, not {brief(rep)}")
    for point, rows in groups.items():
        if len({reps[row] for row in rows}) < len(rows):
            raise BundleError(f"design point {brief(point)} repeats a 'rep'; number each replicate once")


def _intervals(
    table: rules.Rows, name: str, groups: Groups, confidence: float, method: str
) -> list[dict[str, Any]]:
    from rundelta.stats import wilson

    column = table.scores[:, table.observable_names.index(name)]
    if not ((column == 0) | (column == 1)).all():
        raise BundleError(f"{name!r} holds values other than 0 and 1; leave it out of proportion_observables")
    events = np.array([np.count_nonzero(column[rows]) for rows in groups.values()], np.int64)
    trials = np.array([len(rows) for rows in groups.values()], np.int64)
    lows, highs = (wilson if method == "wilson" else _clopper_pearson)(events, trials, confidence)
    settings = {"confidence": confidence, "method": method, "scope": "fixed-sample-marginal"}
    return [
        {"k": k, "n": n, "estimate": k / n, "low": low, "high": high, **settings}
        for k, n, low, high in zip(
            events.tolist(), trials.tolist(), lows.tolist(), highs.tolist(), strict=True
        )
    ]


def _clopper_pearson(events: np.ndarray, n: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Clopper and Pearson (1934), as beta quantiles; no events or all events give an exact 0 or 1."""
    from scipy.special import betainccinv, betaincinv

    tail = (1 - level) / 2
    low = np.where(events == 0, 0.0, betaincinv(events, n - events + 1, tail))
    high = np.where(events == n, 1.0, betainccinv(events + 1, n - events, tail))
    return low, high
