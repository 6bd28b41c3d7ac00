import shutil

import numpy as np
import polars as pl
import pytest

import rundelta as rd
from rundelta.summaries import storing

COLUMNS = {"axes": ["task"], "pair_by": "seed", "outcome": "outcome", "success": "ok"}


def table(rate, size=20_000):
    rows, draws = np.arange(size), np.random.default_rng(size).random(size)
    outcomes = np.where(draws < rate, "fail", "ok")
    return pl.DataFrame({"task": [f"t{row % 10}" for row in rows], "seed": rows // 10, "outcome": outcomes})


def summaries(root):
    return root / ".poisson" / "rundelta-summaries"


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    store = rd.Store(tmp_path_factory.mktemp("summarised"))
    for name, rate in {"before": 0.1, "after": 0.2}.items():
        store.add(table(rate), name, **COLUMNS)
    return store.root, store.compare().cells


@pytest.fixture
def copy(written, tmp_path):
    return shutil.copytree(written[0], tmp_path / "copy", copy_function=shutil.copy)  # with new times


def test_a_copied_store_is_compared_from_its_summaries(written, copy):
    for part in copy.glob("*/episodes/*.parquet"):
        part.write_bytes(bytes(part.stat().st_size))
    assert rd.Store(copy).compare().cells.equals(written[1])


@pytest.mark.parametrize("harm", ["delete", "cut", "swap"])
@pytest.mark.parametrize("pattern", ["index.json", "conditions.parquet", "blocks.parquet", "*"])
def test_harming_a_summary_changes_no_answer(written, copy, harm, pattern):
    first, second = sorted(summaries(copy).iterdir())
    paths = list(first.glob(pattern))
    assert paths
    for path in paths:
        data = {"cut": path.read_bytes()[:-9], "swap": (second / path.name).read_bytes()}.get(harm)
        path.write_bytes(data) if data else path.unlink()
    assert rd.Store(copy).compare().cells.equals(written[1])


def test_a_summary_does_not_hide_a_lost_part(copy):
    next(copy.glob("*/episodes/*.parquet")).unlink()
    with pytest.raises(rd.StoreError, match="is missing"):
        rd.Store(copy).check()


def test_every_writer_leaves_a_summary_of_a_complete_run(cli, tmp_path, monkeypatch):
    store = rd.Store(tmp_path / "runs")
    store.add(table(0.1, 40), "tiny", **COLUMNS)
    monkeypatch.setattr(storing, "FEWEST_EPISODES", 1)
    table(0.1, 40).write_csv("imported.csv")
    cli("import", "imported.csv", "--axis", "task", "--success", "ok", "--store", store.root)
    with store.record("recorded", axes=["task"], success="ok") as recorder:
        recorder.add(task="a", outcome="ok")
    grid, options = {"task": ["a", "b"]}, {"replicates": 2, "salt": "s", "quiet": True}
    store.sweep(lambda task: True, grid, name="swept", **options)
    shards = [store.sweep(lambda task: True, grid, name=f"{k}", shard=f"{k}/2", **options) for k in (1, 2)]
    store.merge(shards, "merged")
    summarised = store.runs().filter(
        pl.col("run_id").is_in([p.name for p in summaries(store.root).iterdir()])
    )
    assert summarised["name"].to_list() == ["imported", "recorded", "swept", "merged"]


def test_a_summary_that_cannot_be_written_is_done_without(tmp_path):
    summaries(tmp_path).parent.mkdir()
    summaries(tmp_path).touch()
    assert rd.Store(tmp_path).add(table(0.1), "kept", **COLUMNS).count_episodes() == 20_000
