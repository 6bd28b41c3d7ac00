"""A run from memory is the run from its files."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rundelta as rd
from rundelta.store import held
from tests.stores import write_part, write_run
from tests.summaries.test_counting import random_run


@pytest.fixture
def store(tmp_path):
    root, rng = tmp_path / "it's [1]* x=7", random.Random(0)
    for name, replicates in ("a", 150), ("b", 100):
        rows = random_run(rng, range(replicates))
        folder = write_run(root, name, [], run_salt="s", axis_types={"task": "categorical"})
        for number, columns in enumerate((13, 15, 16)):
            write_part(folder, rows[number::3], number, columns)
    return rd.Store(root)


@pytest.mark.parametrize("limit", ["MOST_PART_BYTES", "MOST_RUN_BYTES", "MOST_EPISODES"])
@pytest.mark.parametrize("settings", [{"horizon": 7}, {"method": "fisher_bh"}, {"method": "logrank_bh"}])
def test_the_same_document_either_way(store, monkeypatch, limit, settings):
    from_memory = store.compare("a", "b", **settings)
    monkeypatch.setattr(held, limit, 100)
    from_files = store.compare("a", "b", **settings)
    assert from_memory.to_json() == from_files.to_json()
    assert from_memory.save().id == from_files.save().id


def test_a_part_of_other_types_is_read_from_its_file(store):
    expected = store.compare("a", "b").to_json()
    part = store.root / "b/episodes/part-00001.parquet"
    table = pq.read_table(part, partitioning=None)
    pq.write_table(table.set_column(6, "t", table["t"].cast(pa.int32())), part)
    result = store.compare("a", "b")
    assert result.to_json() == expected


@pytest.mark.parametrize(("column", "number"), [("outcome", 0), ("outcome", 1), ("t", 2)])
def test_a_column_in_other_letter_case_is_not_taken_for_missing(store, column, number):
    expected = store.compare("a", "b", horizon=7).cells
    part = store.root / f"b/episodes/part-0000{number}.parquet"
    pq.write_table(pq.read_table(part, partitioning=None).rename_columns({column: column.upper()}), part)
    assert store.compare("a", "b", horizon=7).cells.equals(expected)


def test_a_torn_part_is_named(store):
    part = store.root / "b/episodes/part-00001.parquet"
    part.write_bytes(part.read_bytes()[:-20])
    with pytest.raises(rd.StoreError, match=r"part-00001\.parquet"):
        store.compare("a", "b")
