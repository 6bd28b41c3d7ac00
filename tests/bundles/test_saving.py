import errno
import json
import os
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest

from rundelta import __version__, bundles
from rundelta.bundles import Direction, Observable
from tests.bundles.tables import OBSERVABLES, contents, exactly, refused, table


def save(path, results=None, **options):
    bundles.save_result_bundle(results or table(), path, **{"observables": OBSERVABLES} | options)


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


def cycle():
    value = []
    value += [value, value]
    return value


def test_round_trip_names_its_true_writer(tmp_path):
    save(tmp_path / "new/parent/b", provenance={"z": 1, "a": [None]})
    bundle = bundles.load_result_bundle(str(tmp_path / "new/parent/b"))
    assert exactly(bundle.results) == exactly(table())
    runtime = {"trade-study": f"none (written by rundelta {__version__})", "numpy": np.__version__}
    assert bundle[1:] == (tuple(OBSERVABLES), {"runtime": runtime, "caller": {"z": 1, "a": [None]}}, 1, None)


def test_manifest_keys_come_in_the_formats_order(tmp_path):
    save(tmp_path / "b", table(annotations=None, annotation_names=[]))
    manifest = json.loads((tmp_path / "b/meta.json").read_bytes())
    order = (
        "schema_version encoding observable_names annotation_names configs metadata observables provenance"
    )
    assert " ".join(manifest) == f"{order} arrays"
    assert manifest["arrays"]["annotations"] is None
    assert sorted(path.name for path in contents(tmp_path / "b")) == ["meta.json", "scores.npz"]


def test_equal_tables_give_equal_bytes(tmp_path):
    save(tmp_path / "a")
    save(tmp_path / "b")
    assert sorted(contents(tmp_path / "a").values()) == sorted(contents(tmp_path / "b").values())


@pytest.mark.parametrize(
    "value",
    [2**63, 2**64, -(2**63) - 1, [10**400], [0, -(10**19)], "\ud800", -0.0, 5e-324, 1e22, 1.0, nested(198)],
    ids=lambda value: ascii(value)[:20],
)
def test_awkward_values_come_back_exactly(tmp_path, value):
    results = table(configs=[{"x": value}, {}])
    save(tmp_path / "b", results)
    assert exactly(bundles.load_results(tmp_path / "b")) == exactly(results)


def test_an_ordered_dict_keeps_its_order(tmp_path):
    config = OrderedDict(a=1, b=2)
    config.move_to_end("a")
    save(tmp_path / "b", table(configs=[config, {}]))
    assert list(bundles.load_results(tmp_path / "b").configs[0]) == ["b", "a"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ((1, 2), "type tuple"),
        (Path("a"), "Path"),
        (np.float64(1), "type float64"),
        (np.str_("a"), "type str_"),
        (np.ones(2), "type ndarray"),
        (Direction.MINIMIZE, "type Direction"),
        (print, "type builtin"),
        ([0, {"k": float("nan")}], r"\['x'\]\[1\]\['k'\] is nan"),
        ([2**70, float("inf")], "is inf"),
        ({1: 2}, "the key 1"),
        ([10**5000], "4,300 digits"),
        (nested(201), "200 levels"),
        (nested(5000), "200 levels"),
        (cycle(), "holds itself"),
    ],
    ids=range(14),
)
@pytest.mark.parametrize("place", ["configs", "metadata", "provenance"])
def test_values_that_json_would_change_are_refused(tmp_path, place, value, message):
    with refused(f"^{place}.*{message}"):
        if place == "provenance":
            save(tmp_path / "new/b", provenance={"x": value})
        else:
            save(tmp_path / "new/b", table(**{place: [{}, {"x": value}]}))
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"configs": [{}]}, "must match or be empty"),
        ({"configs": [{}, []]}, "list of dicts"),
        ({"metadata": None}, "list of dicts"),
        ({"scores": [[1, 2], [3, 4]]}, "NumPy array"),
        ({"scores": np.ones(4)}, "has shape"),
        ({"scores": np.ones((2, 2), bool)}, "floats or integers"),
        ({"scores": np.ones((2, 2), complex)}, "floats or integers"),
        ({"scores": np.ones((2, 2), "m8[s]")}, "floats or integers"),
        ({"scores": np.ma.masked_all((2, 2))}, "masked"),
        ({"scores": np.broadcast_to(0.0, (2, 2**29))}, "limit of 4 GiB"),
        ({"observable_names": ["error", "error"]}, "repeats"),
        ({"observable_names": ["error", ""]}, "non-empty"),
        ({"observable_names": ["coverage", "error"]}, "must be the score columns"),
        ({"annotations": None}, "annotations must be"),
        ({"annotation_names": []}, "has shape"),
    ],
)
def test_inconsistent_tables_are_refused_before_a_taken_destination(tmp_path, changes, message):
    with refused(message):
        save(tmp_path, table(**changes))


@pytest.mark.parametrize("weight", [-1, True, "1", None, float("nan"), float("inf"), 10**400], ids=range(7))
def test_bad_weights_are_refused(tmp_path, weight):
    with refused("finite weight"):
        save(tmp_path / "b", observables=[Observable("error", Direction.MINIMIZE, weight), OBSERVABLES[1]])


def test_other_bad_arguments_are_refused(tmp_path):
    with refused("direction"):
        save(tmp_path / "b", observables=[Observable("error", "down"), OBSERVABLES[1]])
    with refused("list of"):
        save(tmp_path / "b", observables=["error", "coverage"])
    with refused("provenance must be a dict"):
        save(tmp_path / "b", provenance=[])
    with refused("save_frame"):
        save(tmp_path / "b", {"error": [1]})


def test_nothing_that_exists_is_overwritten(tmp_path):
    save(tmp_path / "bundle")
    (tmp_path / "empty").mkdir()
    (tmp_path / "file").write_text("kept")
    (tmp_path / "link").symlink_to("nowhere")
    before = contents(tmp_path)
    for name in ("bundle", "empty", "file", "link", "file/inside"):
        with refused("exists", FileExistsError):
            save(tmp_path / name)
    assert contents(tmp_path) == before


def test_a_failed_save_leaves_nothing_and_can_be_retried(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(os, "fsync", full)
        save(tmp_path / "b")
    assert not contents(tmp_path)
    save(tmp_path / "b")
    assert exactly(bundles.load_results(tmp_path / "b")) == exactly(table())


def test_a_save_removes_what_a_killed_one_left_long_ago(tmp_path):
    old, recent, others = (tmp_path / f".{name}0123456789a.tmp" for name in ("b[1].0", "b[1].1", "b1.0"))
    for stage in (old, recent, others):
        stage.mkdir()
    for stage in (old, others):
        os.utime(stage, (0, 0))
    save(tmp_path / "b[1]")
    assert set(tmp_path.glob(".*")) == {recent, others}


def test_every_file_is_synced_before_the_bundle_appears(tmp_path, monkeypatch):
    visible = {}
    monkeypatch.setattr(
        os, "fsync", lambda file: visible.update({os.fstat(file).st_ino: (tmp_path / "b").exists()})
    )
    save(tmp_path / "b")
    assert visible == {path.stat().st_ino: False for path in contents(tmp_path)} | {
        tmp_path.stat().st_ino: True
    }


@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_modes_follow_the_umask(tmp_path, umask):
    previous = os.umask(umask)
    try:
        save(tmp_path / "b")
        bundles.publish_result_bundle(table(), tmp_path / "root", observables=OBSERVABLES)
        bundles.save_results(table(), tmp_path / "legacy")
    finally:
        os.umask(previous)
    for path in contents(tmp_path):
        assert path.stat().st_mode & 0o777 == (0o777 if path.is_dir() else 0o666) & ~umask


def test_legacy_export_is_lossy_and_replaces_its_own_kind(tmp_path):
    bundles.save_results(table(), tmp_path)
    configs = [{"pair": (1, 2), "n": np.int64(7)}, {"x": float("inf")}]
    bundles.save_results(table(configs=configs, annotations=None, annotation_names=[]), tmp_path)
    bundle = bundles.load_result_bundle(tmp_path)
    assert bundle.results.configs == [{"pair": [1, 2], "n": "7"}, {"x": float("inf")}]
    assert bundle[1:] == ((), {}, 0, None)
    assert sorted(path.name for path in contents(tmp_path)) == ["meta.json", "scores.npz"]


def test_legacy_export_spares_versioned_bundles_and_never_pickles(tmp_path):
    save(tmp_path / "b")
    bundles.publish_result_bundle(table(), tmp_path / "root", observables=OBSERVABLES)
    before = contents(tmp_path)
    for name in ("b", "root"):
        with refused("versioned bundle"):
            bundles.save_results(table(), tmp_path / name)
    with refused("array of numbers"):
        bundles.save_results(table(scores=np.array([[None]])), tmp_path / "new")
    with refused("writable as JSON"):
        bundles.save_results(table(configs=[{(1, 2): 3}]), tmp_path / "new")
    assert contents(tmp_path) == before
