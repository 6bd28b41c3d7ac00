"""Harness runs of release 0.1, which know their cases only by id, beside runs that know them by content."""

from collections.abc import Sequence

import polars as pl

from rundelta.store.run import Source
from rundelta.summaries.regrouping import Combinations, Regrouped, conditions_alike

_CASE_AXES = {"import:Inspect": "sample", "import:lm-eval": "doc_id"}
NOTE = "Matched cases by id, as a run imported by 0.1 has no more: import its log again to match by content."


def by_ids(sources: Sequence[Source]) -> list[Source] | None:
    """The runs with their cases named by id, if some have nothing else and none is known to be shuffled."""
    backends = {source.manifest.backend for source in sources}
    axis = _CASE_AXES.get(backends.pop()) if len(backends) == 1 else None
    if axis is None or any(axis not in one.manifest.axis_types or "shuffled" in one.kept for one in sources):
        return None
    is_new = ["source_file" in source.kept for source in sources]
    if all(is_new) or not any(is_new):
        return None
    columns = [
        {name: "sample_id" if new and name == axis else name for name in source.manifest.axis_types}
        for source, new in zip(sources, is_new, strict=True)
    ]
    tables = [Combinations.of(one, list(own.values())) for one, own in zip(sources, columns, strict=True)]
    frames = [
        pl.DataFrame({name: table[column] for name, column in own.items()})
        for table, own in zip(tables, columns, strict=True)
    ]
    spelled = conditions_alike(frames, [len(table.table) for table in tables])
    return [
        Regrouped.of(source, {"ids": {}}, {"axis_types": kinds}, groups=table.called(conditions))
        for source, table, (conditions, kinds) in zip(sources, tables, spelled, strict=True)
    ]
