"""What is a log, which files make a run, and what is refused."""

import contextlib
import json
import random
import zipfile

import pytest

from rundelta.base.errors import InputError
from rundelta.readers.harness import archive, read_logs, source
from tests.readers.harness.logs import read, scored, swe_report, tally, write, write_zstandard_zip

ROW = {"task_id": 1, "reward": 1, "eval": "x", "task": "t", "created": 0, "resolved": True, "success": True}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "task,outcome\n"),
        ("a.json", json.dumps([ROW])),
        ("a.json", json.dumps({"task": ["t"], "outcome": ["pass"]})),
        ("a.json", f"{json.dumps(ROW)}\n" * 2),
        ("a.jsonl", f"{json.dumps(ROW)}\n" * 2),
        ("a.jsonl", "{broken"),
        ("a.json", ""),
    ],
)
def test_tables_are_passed_over_unparsed(tmp_path, monkeypatch, name, text):
    monkeypatch.delattr(source.Source, "document")
    (tmp_path / name).write_text(text)
    assert read_logs([tmp_path / name], {"scorer": "x"}) is None
    assert read_logs([tmp_path], {}) is None


def test_other_files_are_passed_over_in_a_folder_but_not_when_named(tmp_path):
    log, table = swe_report(tmp_path / "a.json", [1]), write(tmp_path / "table.json", [ROW])
    swe_report(tmp_path / ".cache/a.json", [1])
    (tmp_path / "loop").symlink_to(tmp_path)
    assert read(tmp_path, log).frame.height == 1
    with pytest.raises(InputError, match=r"table\.json is not a harness log"):
        read(log, table)


def heights(folder, **choose):
    return {log.name: log.frame.height for log in read_logs([folder], choose)}


def test_shards_merge_and_repeats_do_not(tmp_path):
    swe_report(tmp_path / "new_1.json", [1])
    swe_report(tmp_path / "new_2.json", [2])
    swe_report(tmp_path / "old.json", [1, 2])
    assert heights(tmp_path) == {"new": 2, "old": 2}
    assert heights(tmp_path, files="separate") == {"new_1": 1, "new_2": 1, "old": 2}
    assert tally(read(tmp_path, files="merge")) == {"resolved": 4}
    assert "--choose files=merge" in read_logs([tmp_path], {})[-1].notes[-1]


def test_a_shard_that_fits_two_runs_joins_neither(tmp_path):
    for name, instance in [("a", 1), ("b", 1), ("c", 2)]:
        swe_report(tmp_path / f"{name}.json", [instance])
    assert heights(tmp_path) == {"a": 1, "b": 1, "c": 1}


def test_different_models_never_merge(tmp_path):
    swe_report(tmp_path / "m.run.json", [1])
    swe_report(tmp_path / "n.run.json", [2])
    assert len(heights(tmp_path)) == len(heights(tmp_path, files="merge")) == 2


@pytest.mark.parametrize(
    ("choose", "message"),
    [({"scorer": "x"}, "no 'scorer' to choose"), ({"files": "x"}, "'merge'")],
)
def test_unknown_choices_are_refused(tmp_path, choose, message):
    with pytest.raises(InputError, match=message):
        read(swe_report(tmp_path / "a.json", [1]), **choose)


def test_a_suggested_choice_is_quoted_for_the_shell(tmp_path):
    with pytest.raises(InputError, match=r"--choose 'metric=a \$b'"):
        read(scored(tmp_path / "a", {"a $b": 1, "c": 0}))


def test_notes_are_printable(tmp_path):
    assert "Task \\x1b[2J: scorer match." in read(scored(tmp_path / "a", "C", task="\x1b[2J")).notes


@pytest.mark.parametrize("layout", ["zstandard", "deflate", "json"])
def test_a_log_that_is_cut_short_is_refused(tmp_path, layout):
    path = scored(tmp_path / "a", "C", layout=layout)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="again"):
        read(path)


@pytest.mark.parametrize("layout", ["zstandard", "deflate"])
def test_a_damaged_archive_is_refused_or_read_rightly(tmp_path, layout):
    path = scored(tmp_path / "a", "C", "I", layout=layout)
    whole, expected, rng = path.read_bytes(), read(path).frame, random.Random(0)
    for place in rng.sample(range(len(whole)), 300):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << rng.randrange(8)]) + whole[place + 1 :])
        with contextlib.suppress(InputError):
            log = read(path)
            # A directory that has lost its last entries looks like that of a run that was killed.
            assert log.frame.equals(expected) or "did not finish" in log.notes[2]


def test_deep_nesting_is_refused(tmp_path):
    (path := tmp_path / "a.json").write_text('{"resolved_instances": ' + "[" * 1_000_000)
    with pytest.raises(InputError, match="nests too deeply"):
        read(path)


def test_a_huge_file_is_refused_by_its_size(tmp_path):
    with (path := swe_report(tmp_path / "a.json")).open("r+b") as file:
        file.truncate(source.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 2,048 MiB"):
        read(path)


@pytest.mark.parametrize(
    ("declared", "message"), [(3 << 30, "2,048 MiB"), (1 << 30, "1,000 times"), (5, "whole")]
)
def test_a_member_is_held_to_its_declared_size(tmp_path, declared, message):
    path = write_zstandard_zip(tmp_path / "a.eval", {"header.json": b" " * 100_000}, declared)
    with pytest.raises(InputError, match=message):
        read(path)


def test_many_members_are_limited_together(tmp_path, monkeypatch):
    path = scored(tmp_path / "a", *"C" * 20, layout="killed")
    monkeypatch.setattr(archive, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to"):
        read(path)


def test_another_zip_is_not_an_inspect_log(tmp_path):
    zipfile.ZipFile(path := tmp_path / "a.eval", "w").close()
    with pytest.raises(InputError, match="not laid out as Inspect"):
        read(path)


def test_tables_beside_logs_are_never_dropped_unsaid(tmp_path):
    swe_report(tmp_path / "a.json", [1])
    (tmp_path / "scores.csv").write_text("task,outcome\n")
    assert read(tmp_path).notes[-1] == "Passed over the tables beside the logs: 'scores.csv'."
    (tmp_path / "junit.xml").write_text('<testsuite><testcase name="t"/></testsuite>')
    with pytest.raises(InputError, match="both test reports and tables"):
        read(tmp_path)
