"""Small stores to save from, and ways to alter what was saved."""

import hashlib
import json
import shutil

import polars as pl

import rundelta as rd
from rundelta.artifacts.identity import artifact_id

_NOT_PROVES = {
    "runs",
    "axis_types",
    "scope",
    "margin",
    "errors",
    "levels_in_play",
    "detail",
    "overall",
    "slices",
    "findings",
    "other_cells",
}


def episodes(broken=0, tasks=("a", "b", "Zürich"), failure="crash"):
    """Two loads a task and 30 trials each; `broken` more of the first task's trials fail."""
    rows = [
        {
            "task": task,
            "load": load,
            "trial": trial,
            "steps": 1 + trial % 7,
            "cost": 1 + trial * 7 % 30 / 10 + broken / 20,
            "outcome": failure if trial < 3 + place + broken * (place == 0) else "pass",
        }
        for place, task in enumerate(tasks)
        for load in (1, 2.5)
        for trial in range(30)
    ]
    return pl.DataFrame(rows, schema_overrides={"load": pl.Float64})


def make_store(root, **options):
    store = rd.Store(root)
    columns = {"axes": ["task", "load"], "pair_by": "trial", "time": "steps"}
    for name, broken in ("before", 0), ("after", 20):
        store.add(episodes(broken, **options), name, **columns, failures=[options.get("failure", "crash")])
    return store


def snapshot(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in root.rglob("*") if path.is_file()}


def edit_json(path, change):
    keys = json.loads(path.read_bytes())
    change(keys)
    path.write_text(json.dumps(keys, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def reseal(folder):
    """Make the descriptor's digests fit the files again."""

    def digests(descriptor):
        for file in descriptor["files"]:
            file["sha256"] = hashlib.sha256((folder / file["path"]).read_bytes()).hexdigest()

    edit_json(folder / "artifact.json", digests)


def as_proves(store, **settings):
    """Save a comparison, and cut it down to the keys and files that Prove writes."""
    ours = store.compare(scope="conditions", **settings).save()
    descriptor = json.loads((ours.folder / "artifact.json").read_bytes())
    del descriptor["rundelta"], descriptor["inputs"]["records"], descriptor["summary"]["detail"]
    for key in "threshold", "scope", "margin", "errors":
        del descriptor["settings"][key]
    name = artifact_id("comparison", "poisson-prove", "0.2.2", descriptor["inputs"], descriptor["settings"])
    folder = ours.folder.parents[1] / "comparison" / name
    folder.parent.mkdir(exist_ok=True)
    shutil.move(ours.folder, folder)
    extra = {f"{table}.parquet" for table in ("cells", "overall", "slices", "coverage", "findings")}
    for path in extra:
        (folder / path).unlink()
    files = [file for file in descriptor["files"] if file["path"] not in extra]
    descriptor |= {
        "kind": "comparison",
        "id": name,
        "tool": "poisson-prove",
        "tool_version": "0.2.2",
        "files": files,
    }
    (folder / "artifact.json").write_text(json.dumps(descriptor))
    table = folder / "conditions.parquet"
    pl.read_parquet(table.read_bytes()).with_columns(artifact_id=pl.lit(name)).write_parquet(table)

    def strip(document):
        for key in _NOT_PROVES:
            del document[key]
        for event in document["by_event"].values():
            for cell in event["cells"]:
                del cell["counted"], cell["can_tell"]

    edit_json(folder / "comparison.json", strip)
    reseal(folder)
    return folder
