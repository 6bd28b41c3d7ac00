import json

import polars as pl
import pytest

import rundelta as rd
from rundelta.store.events import append_event
from tests.trackers.example import COLUMNS, ODD, SECRET, episodes


@pytest.fixture(scope="package", autouse=True)
def _nothing_leaves_the_machine(tmp_path_factory):
    home = tmp_path_factory.mktemp("trackers")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        for name in "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR", "WANDB_DIR":
            patch.setenv(name, str(home))
        yield


@pytest.fixture(scope="package")
def example(tmp_path_factory):
    """Two runs, with private text in every place that can hold it, their comparison and their check."""
    store = rd.Store(tmp_path_factory.mktemp("example"))
    for name, crashes in ("before", 2), ("after", 30):
        run = store.add(episodes(crashes).with_columns(reply=pl.lit(SECRET)), name, **COLUMNS)
        manifest = json.loads((run.folder / "manifest.json").read_text())
        manifest["environment"] |= {"platform": SECRET, "import_path": SECRET}
        (run.folder / "manifest.json").write_text(json.dumps(manifest | {"target_id": SECRET, "new": SECRET}))
        append_event(run.folder, "note", sentence=SECRET)
        append_event(run.folder, "other.kind", status=SECRET)
        append_event(run.folder, "interrupted", status="partial", kept=3, error=SECRET)
    comparison, check = store.compare().save(), store.check().save()
    assert ODD in comparison.conditions["event"]
    return store, comparison, check
