"""A run that we wrote is read whole, or refused."""

import random
import shutil
from pathlib import Path

import polars as pl
import pytest

import rundelta as rd
from rundelta.base import durable
from rundelta.readers.tables import importing
from rundelta.store.catalog import Catalog

TABLE = pl.DataFrame({"task": "a", "outcome": ["pass"] * 40 + ["fail"] * 20})


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(importing, "BATCH_ROWS", 20)
    store = rd.Store(tmp_path / "store")
    store.add(TABLE, "before", axes="task", success="pass")
    return store


def imported(store):
    return store.add(TABLE, "after", axes="task", success="pass")


def recorded(store):
    """Stopped once, and resumed."""
    with pytest.raises(KeyboardInterrupt), store.record("after", axes="task", success="pass") as recorder:
        recorder.extend(TABLE[:40])
        raise KeyboardInterrupt
    with store.record("after", resume=True) as recorder:
        recorder.extend(TABLE[40:])
    return recorder.run


HARMS = {
    "is missing": lambda part: part.unlink(),
    "was written with": lambda part: shutil.copy(part.with_name("part-00000.parquet"), part),
    "not among the parts": lambda part: shutil.copy(part, part.with_name("part-00009.parquet")),
    "parts.json is missing": lambda part: (part.parents[1] / "parts.json").unlink(),
    "parts.json is damaged": lambda part: (part.parents[1] / "parts.json").write_text("{"),
}


@pytest.mark.parametrize(("write", "cause"), [(recorded, "is missing"), *((imported, one) for one in HARMS)])
def test_a_lost_or_resized_part_is_refused(store, write, cause):
    run = write(store)
    assert store.verify().is_empty()
    HARMS[cause](Path(run.parts[-1]))
    with pytest.raises(rd.StoreError, match=cause):
        store.check()
    with pytest.raises(rd.RundeltaError, match=cause):
        store.sql("SELECT count(*) FROM episodes")
    assert store.sql("SELECT count(*) FROM episodes WHERE run_name = 'before'").item() == 60
    assert cause in store.verify()["problem"].item()


def test_verify_finds_any_changed_bit(store):
    part, draw = Path(Catalog.read(store.root).find("before").parts[1]), random.Random(0)
    sound = part.read_bytes()
    for _ in range(30):
        data = bytearray(sound)
        data[draw.randrange(len(data))] ^= 1 << draw.randrange(8)
        part.write_bytes(data)
        assert "has changed since it was written" in store.verify()["problem"].item()


def test_a_lost_manifest_leaves_no_latest(store):
    imported(store)
    newest = store.add(TABLE, "newest", axes="task", success="pass")
    (newest.folder / "manifest.json").unlink()
    with pytest.raises(rd.StoreError, match=f"cannot tell which run is latest.*{newest.id}"):
        store.check()
    assert store.runs()["status"].to_list() == ["complete", "complete", "damaged"]
    store.remove(newest.id)
    assert store.compare().names == ("before", "after")


def test_an_import_that_was_cut_short_can_be_repeated(cli, tmp_path, monkeypatch):
    for size, name in enumerate("abc", 50):
        TABLE.head(size).write_csv(tmp_path / f"{name}.csv")
    command, rename = ["import", "a.csv", "b.csv", "c.csv", "--axis", "task"], durable._rename_new

    def only_the_first(stage, destination):
        if Catalog.read(destination.parent).runs:
            raise KeyboardInterrupt
        rename(stage, destination)

    with monkeypatch.context() as patched:
        patched.setattr(durable, "_rename_new", only_the_first)
        cli(*command, code=130)
    assert rd.Store().runs()["name"].to_list() == ["a"]
    assert "already has a run 'a'" in cli(*command, "--success", "pass", code=1).stderr
    assert cli(*command).stdout.count("stored already") == 1
    assert rd.Store().runs()["name"].to_list() == ["a", "b", "c"]
    TABLE.head(50).reverse().write_csv(tmp_path / "a.csv")
    assert "already has a run 'a'" in cli(*command, code=1).stderr


@pytest.mark.parametrize("url", ["ftp://x", "http://user:secret@x/y", "file:///x", "gs://"])
def test_a_url_is_no_store(cli, tmp_path, monkeypatch, url):
    TABLE.write_csv(tmp_path / "a.csv")
    said = cli("import", "a.csv", "--store", url, code=1).stderr
    assert "URL" in said and "secret" not in said
    monkeypatch.setenv("RUNDELTA_STORE", url)
    for path in url, Path(url), None:
        with pytest.raises(rd.InputError, match="URL"):
            rd.Store(path)
    assert [path.name for path in tmp_path.iterdir()] == ["a.csv"]
