import hashlib
import json
import multiprocessing
import os
import random
import shutil
import time
import uuid
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from rundelta import bundles
from tests.bundles.tables import OBSERVABLES, contents, edited, refused, table
from tests.bundles.workers import publish, publish_forever, read_until, stamp_of
from tests.waiting import PATIENCE, wait_until


def test_generations_keep_their_order_without_clock_or_file_times(tmp_path, monkeypatch):
    folders = [publish(tmp_path / "a", 0)]
    monkeypatch.setattr(time, "time_ns", lambda: 0)
    folders += [publish(tmp_path / "a", stamp) for stamp in range(1, 6)]
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy)
    listed = bundles.list_generations(tmp_path / "b")
    assert [each.id for each in listed] == [folder.name for folder in folders]
    assert [each.current for each in listed] == [False] * 5 + [True]
    assert abs(listed[0].published - datetime.now(UTC)) < timedelta(hours=1)
    assert uuid.UUID(listed[0].id).version == 7
    assert [stamp_of(each) for each in bundles.load_generations(tmp_path / "b")] == list(range(6))


def test_the_pointer_selects_a_generation_over_files_that_are_kept(tmp_path):
    bundles.save_results(table(), tmp_path)
    legacy, folder = contents(tmp_path), publish(tmp_path, 7)
    digest = hashlib.sha256((folder / "meta.json").read_bytes()).hexdigest()
    pointer = f'{{"schema_version": 1, "generation": "{folder.name}", "manifest_sha256": "{digest}"}}'
    assert (tmp_path / "current.json").read_text() == pointer
    assert legacy.items() < contents(tmp_path).items()
    assert bundles.load_result_bundle(tmp_path).generation == folder.name
    assert bundles.load_result_bundle(folder).generation is None


def test_listing_passes_over_what_is_not_a_complete_generation(tmp_path):
    with refused("no generations", FileNotFoundError):
        bundles.list_generations(tmp_path)
    folder = publish(tmp_path, 0)
    (folder.parent / ("a" * 32)).mkdir()
    shutil.copytree(folder, folder.parent / "backup")
    assert [each.path for each in bundles.list_generations(tmp_path)] == [folder]


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        ({"schema_version": True}, ValueError),
        ({"generation": "../.."}, ValueError),
        ({"generation": "A" * 32}, ValueError),
        ({"generation": 1}, ValueError),
        ({"manifest_sha256": "0" * 64}, ValueError),
        ({"extra": 1}, ValueError),
        ({"generation": "0" * 32}, FileNotFoundError),
    ],
)
def test_a_bad_pointer_stops_readers_and_publishers(tmp_path, change, kind):
    bundles.save_results(table(), tmp_path)
    publish(tmp_path, 0)
    with edited(tmp_path / "current.json") as pointer:
        pointer.update(change)
    before = contents(tmp_path)
    with refused("json", kind):
        bundles.load_results(tmp_path)
    with refused("json", kind):
        publish(tmp_path, 1)
    assert contents(tmp_path) == before


def test_a_generation_must_be_version_1(tmp_path):
    folder = tmp_path / "generations" / ("0" * 32)
    bundles.save_results(table(), folder)
    digest = hashlib.sha256((folder / "meta.json").read_bytes()).hexdigest()
    pointer = {"schema_version": 1, "generation": folder.name, "manifest_sha256": digest}
    (tmp_path / "current.json").write_text(json.dumps(pointer))
    for action in (bundles.load_results, lambda root: publish(root, 0)):
        with refused("must be version 1"):
            action(tmp_path)


def test_publishing_recovers_a_root_with_a_damaged_array(tmp_path):
    (publish(tmp_path, 0) / "scores.npz").write_bytes(b"")
    publish(tmp_path, 1)
    assert stamp_of(bundles.load_result_bundle(tmp_path)) == 1


@pytest.mark.parametrize("rename", ["rename", "replace"], ids=["generation", "pointer"])
def test_publishing_removes_what_a_killed_publisher_left_and_nothing_else(tmp_path, monkeypatch, rename):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, rename, Mock(side_effect=KeyboardInterrupt))
        for clearing in ("shutil.rmtree", "pathlib.Path.unlink"):
            patch.setattr(clearing, Mock())
        publish(tmp_path, 0)
    assert len(list(tmp_path.glob(".*"))) == 1
    (others := tmp_path / ".export.csv.0123456789ab.tmp").touch()
    publish(tmp_path, 1)
    assert list(tmp_path.glob(".*")) == [others]


def test_bad_input_creates_no_root(tmp_path):
    with refused("has shape"):
        bundles.publish_result_bundle(table(scores=np.ones(1)), tmp_path / "root", observables=OBSERVABLES)
    assert not contents(tmp_path)


def test_a_failure_at_any_sync_leaves_a_whole_generation_current(tmp_path, monkeypatch):
    publish(tmp_path, 0)
    seen = []
    for failing in range(7):  # three files, their folder, its parent, the pointer, the root

        def sync(_, calls=count(), failing=failing):  # noqa: B008
            if next(calls) == failing:
                raise OSError("full")

        monkeypatch.setattr(os, "fsync", sync)
        with pytest.raises(OSError, match="full"):
            publish(tmp_path, 1)
        seen.append(stamp_of(bundles.load_result_bundle(tmp_path)))
    assert seen == [0] * 6 + [1]


def test_readers_see_only_whole_generations_while_publishers_race_and_are_killed(tmp_path):
    context, rng = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(["pytest", "rundelta.bundles"])
    publish(tmp_path, 0)
    stop, reports, stamps = context.Event(), context.Queue(), count(10**6, 10**6)

    def start(target, *args):
        process = context.Process(target=target, args=(tmp_path, *args), daemon=True)
        process.start()
        return process

    def start_publisher():
        ready = context.Event()
        process = start(publish_forever, next(stamps), ready)
        assert ready.wait(PATIENCE)
        return process

    def await_publication():
        before = (pointer := tmp_path / "current.json").read_bytes()
        wait_until(lambda: pointer.read_bytes() != before)

    readers = [start(read_until, stop, reports) for _ in range(4)]
    publishers = []
    try:
        assert [reports.get(timeout=PATIENCE) for _ in readers] == ["reading"] * 4
        publishers += [start_publisher() for _ in range(4)]
        for _ in range(16):
            await_publication()
            time.sleep(rng.uniform(0, 0.02))
            victim = publishers.pop(rng.randrange(4))
            victim.kill()
            victim.join()
            assert victim.exitcode == -9
            publishers.append(start_publisher())
        stop.set()
        seen = [reports.get(timeout=PATIENCE) for _ in readers]
    finally:
        for process in publishers + readers:
            process.kill()
            process.join()
    assert all(isinstance(each, set) and len(each) > 1 for each in seen), seen
    publish(tmp_path, 1)
    history = [stamp_of(each) for each in bundles.load_generations(tmp_path)]
    assert set(history) >= set().union(*seen)
    assert len(history) == len(list(tmp_path.glob("generations/*")))
    assert history[-1] == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["current.json", "generations"]
