import json

import pytest

import rundelta as rd
from rundelta.store.catalog import Catalog
from rundelta.store.schema import config_hash, config_json
from tests.stores import write_run


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"tool_fail_rate": 0.3, "task_id": "checkout"}, "1ad7c42d72bbb09d"),
        ({"task_id": "refund", "tool_fail_rate": 0}, "b4a971a744b471f8"),
        ({"flag": True, "n": 5, "x": None}, "c986a4fd7650910c"),
        ({"city": "Zürich", "lr": 0.00001}, "3c3cf17b1382e9cd"),
        ({"k": (1, 10**16, -0.0)}, "7375398cd62c1d6e"),
    ],
)
def test_published_condition_hashes(config, expected):
    assert config_hash(config_json(config)) == expected


def test_names_come_from_the_names_file_then_the_manifest_then_the_day(tmp_path):
    for number in range(28):
        write_run(tmp_path, f"r{number}", [], name="mine" if number < 2 else None)
    (tmp_path / "trace-names.toml").write_text('version = 1\n[names]\nchosen = "r0"\n')
    names = rd.Store(tmp_path).runs()["name"].to_list()
    assert names[:3] + names[-2:] == ["chosen", "mine", *(f"agent 2026-10-14 {x}" for x in ("c", "aa", "ab"))]


def test_positions_go_by_start_time_and_skip_partial_runs(tmp_path):
    for run_id, status in ("z", "complete"), ("y", "complete"), ("x", "partial"):
        write_run(tmp_path, run_id, [], status=status)
    found = [Catalog.read(tmp_path).find(name).id for name in ("previous", "latest", "#1", "#3")]
    assert found == ["z", "y", "z", "x"]


def test_an_unknown_or_ambiguous_run_names_the_choices(tmp_path):
    write_run(tmp_path, "r1", [], name="twin")
    write_run(tmp_path, "r2", [], name="twin", status="partial")
    catalog = Catalog.read(tmp_path)
    for reference, message in (
        ("nope", "no run 'nope'.*'twin'"),
        ("twin", "'r1', 'r2'"),
        ("previous", "too few"),
    ):
        with pytest.raises(rd.StoreError, match=message):
            catalog.find(reference)


def test_latest_is_not_guessed_past_an_unreadable_manifest(tmp_path):
    write_run(tmp_path, "old", [])
    write_run(tmp_path, "new", [], schema_version=2, target_id=None)
    with pytest.raises(rd.StoreError, match="schema_version 2, and this rundelta reads 1: upgrade"):
        Catalog.read(tmp_path).find("latest")
    assert rd.Store(tmp_path).runs()["status"].to_list() == ["complete", "damaged"]


def test_a_newer_store_is_refused(tmp_path):
    (tmp_path / ".poisson").mkdir()
    (tmp_path / ".poisson" / "store.json").write_text(json.dumps({"format": "poisson.store/2"}))
    with pytest.raises(rd.StoreError, match=r"poisson.store/2.*poisson.store/1: upgrade"):
        rd.Store(tmp_path).runs()


def test_the_default_store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert rd.Store().root.name == "rundelta-runs"
    (tmp_path / "prove-runs").mkdir()
    assert rd.Store().root.name == "prove-runs"
    for variable in ("POISSON_PROVE_STORE", "RUNDELTA_STORE"):
        monkeypatch.setenv(variable, variable.lower())
        assert rd.Store().root.name == variable.lower()
    assert [path.name for path in tmp_path.iterdir()] == ["prove-runs"]
