import os
import stat

import pytest

from rundelta.base import durable
from rundelta.base.durable import locked, staged_file, staged_folder, write_file


def test_a_failed_write_keeps_the_old_file(tmp_path):
    write_file(tmp_path / "a", "old")
    with pytest.raises(RuntimeError), staged_file(tmp_path / "a") as stage:
        stage.write_text("half")
        raise RuntimeError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_folder_appears_only_when_whole_and_follows_the_umask(tmp_path):
    umask = os.umask(0o027)
    try:
        with staged_folder(tmp_path / "deep" / "out") as stage:
            (stage / "a").write_text("1")
            assert not (tmp_path / "deep" / "out").exists()
    finally:
        os.umask(umask)
    assert stat.S_IMODE((tmp_path / "deep" / "out").stat().st_mode) == 0o750


def test_an_existing_folder_is_never_replaced_even_when_empty(tmp_path):
    with pytest.raises(FileExistsError), staged_folder(tmp_path / "out") as stage:
        (stage / "a").write_text("1")
        (tmp_path / "out").mkdir()
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]


def test_a_refused_write_names_the_destination(tmp_path):
    with pytest.raises(IsADirectoryError) as refusal:
        write_file(tmp_path, "text")
    assert refusal.value.filename == str(tmp_path)


def test_a_lock_is_free_at_once_though_a_new_child_still_has_its_descriptor(tmp_path):
    others = set(durable._locks)
    with locked(tmp_path):
        inherited = os.dup(*durable._locks - others)
    with locked(tmp_path, wait=False):
        os.close(inherited)


def test_a_lock_has_one_holder(tmp_path):
    with locked(tmp_path), pytest.raises(BlockingIOError), locked(tmp_path, wait=False):
        pass
