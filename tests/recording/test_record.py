import errno
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from enum import Enum
from functools import partial

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rundelta.base.errors import InputError, StoreError
from rundelta.readers import pairing
from rundelta.readers.cells import Batch
from rundelta.readers.columns import Columns
from rundelta.readers.tables.importing import add
from rundelta.recording.episodes import pair_key
from rundelta.recording.record import record
from rundelta.store import flusher
from rundelta.store.engine import cursor
from rundelta.store.evidence import read_attempts
from rundelta.store.manifest import Manifest
from tests.recording.support import details, episodes, save_artifact, snapshot, stored, story
from tests.waiting import wait_until


def test_a_recorded_run_is_in_the_format(tmp_path):
    with record(tmp_path, "a", axes=["task", "n"], success="pass", failures="fail") as recorder:
        recorder.add(task="x", n=5, outcome="pass", tokens=3, case_id="c1")
        recorder.add({"task": "x", "n": 5.0}, outcome="fail")
        recorder.add(task="y", n=1, error=ValueError("boom"))
        recorder.note("half way")
    run = recorder.run
    columns = "config", "replicate_index", "outcome", "t", "horizon", "meta", "error", "case_id"
    assert sorted(episodes(run).select(columns).rows()) == [
        ('{"n":1.0,"task":"y"}', 0, None, None, None, "{}", "ValueError: boom", None),
        ('{"n":5.0,"task":"x"}', 0, "pass", 1, 1, '{"case_id":"c1","tokens":3}', None, "c1"),
        ('{"n":5.0,"task":"x"}', 1, "fail", 1, 1, "{}", None, None),
    ]
    manifest = run.manifest
    assert (manifest.status, manifest.own.has_times) == ("complete", False)
    assert manifest.axis_types == {"n": "continuous", "task": "categorical"}
    assert (manifest.declared.successes, manifest.declared.failures) == (["pass"], ["fail"])
    assert story(run) == ["planned", "started", "finished"]
    assert details(run, "note") == [{"sentence": "half way"}]
    assert details(run, "progress")[-1] == {"done": 3, "kept": 2, "errored": 1, "total": 3}


@pytest.mark.parametrize("keys", [[7, 0, 2**62, 3], ["007", "7", "é", " pad "], [1.0, -2.0, 2.5, 4.0]])
@pytest.mark.parametrize("timing", [{}, {"time": "steps"}, {"time": "steps", "horizon": 9}])
def test_recording_a_frame_stores_what_importing_it_does(tmp_path, keys, timing):
    frame = pl.DataFrame(
        {
            "task": ["007", "5", " Zürich ", None],
            "level": [0.1, -0.0, 1e-5, 1e16],
            "big": [2**53 + 1, 1, 2, 3],
            "flag": [True, False, True, None],
            "key": keys,
            "outcome": [True, False, True, True],
            "steps": [1, 0, 9, 4],
        }
    )
    columns = {"axes": ["task", "level", "big", "flag"], "pair_by": "key", "success": True, **timing}
    [imported] = add(tmp_path / "one", frame, Columns(**columns))
    with record(tmp_path / "other", **columns) as recorder:
        recorder.extend(frame)
    same = "config_hash", "config", "seed", "replicate_index", "outcome", "t"
    assert episodes(recorder.run).select(same).rows() == episodes(imported).select(same).rows()
    ours, theirs = recorder.run.manifest, imported.manifest
    for field in ("run_salt", "t_unit", "axis_types", "declared"):
        assert getattr(ours, field) == getattr(theirs, field)
    for field in ("has_times", "has_horizon", "pair_by"):
        assert getattr(ours.own, field) == getattr(theirs.own, field)


@pytest.mark.parametrize("declared", [{}, {"failures": "n/a"}])
def test_labels_errors_and_case_ids_are_read_as_an_import_reads_them(tmp_path, declared):
    rows = [
        {"outcome": outcome, "error": error, "case_id": 7, "steps": "2.5"}
        for outcome in ("pass", "N/A", "null", "#DIV/0!", "\xa0pass\u200b", " ", None)
        for error in (None, "none", "boom")
    ]
    [imported] = add(tmp_path / "one", pl.DataFrame(rows), Columns(axes=[], time="steps", **declared))
    with record(tmp_path / "other", time="steps", **declared) as recorder:
        for row in rows:
            recorder.add(row)
    same = "outcome", "error", "case_id", "t"
    assert episodes(recorder.run).select(same).rows() == episodes(imported).select(same).rows()
    assert episodes(imported)["outcome"].count() == (9 if declared else 6)


def test_kept_values_come_back_as_they_were_given(tmp_path):
    values = [1.5, float("inf"), -np.inf, np.float32("nan"), None]
    with record(tmp_path) as recorder:
        for value in values:
            recorder.add(outcome="pass", loss=value, deep={"a": np.array([0.5, np.inf])}, low=np.float32(0.1))
    assert episodes(recorder.run)["meta"].to_list() == [
        f'{{"deep":{{"a":[0.5,Infinity]}},"loss":{spelled},"low":0.1}}'
        for spelled in ("1.5", "Infinity", "-Infinity", "NaN", "null")
    ]
    with cursor() as connection:
        found = connection.sql(f"SELECT kept_0 FROM {recorder.run.relation(connection, ['loss'])}").fetchall()
    assert [str(value) for (value,) in found] == ["1.5", "inf", "-inf", "nan", "None"]


def test_measures_make_the_outcome_optional(tmp_path):
    with record(tmp_path, measures=["score:HIGHER", "took:lower:p95"], budget=10) as recorder:
        recorder.add(score=0.5, took=timedelta(seconds=2))
        recorder.add(error="boom")
        with pytest.raises(InputError, match="only some episodes"):
            recorder.add(score=1, outcome="pass")
        with pytest.raises(InputError, match="has no 'score', 'took' among 'scroe'"):
            recorder.add(scroe=1)
    own = recorder.run.manifest.own
    assert (own.measures, own.has_outcomes, own.budget) == (["score:higher", "took:lower:p95"], False, 10)
    assert episodes(recorder.run)["outcome", "meta"].rows() == [
        ("done", '{"score":0.5,"took":2.0}'),
        (None, "{}"),
    ]


def test_measures_beside_an_outcome(tmp_path):
    with record(tmp_path, measures="steps:lower") as free:
        free.add(outcome="pass", steps=3)
    with record(tmp_path, measures="steps:lower", time="steps") as timed:
        timed.add(outcome="pass", steps=3)
        with pytest.raises(InputError, match="has no 'outcome'"):
            timed.add(steps=3)
    for run, t in (free.run, 1), (timed.run, 3):
        assert run.manifest.own.has_outcomes
        assert episodes(run)["outcome", "t", "meta"].rows() == [("pass", t, '{"steps":3}')]


@settings(max_examples=60)
@given(
    st.integers(-(2**63), 2**63 - 1) | st.text('019.-+ aé"', min_size=1).filter(lambda text: text.strip(' "'))
)
def test_a_pair_key_is_the_one_that_a_table_gets(value):
    keys, _ = pairing.pair_keys(Batch("", pl.DataFrame({"key": [value]}), np.array([1])), "key")
    assert pair_key(value) == keys[0]


def test_values_that_are_equal_in_python_stay_apart(tmp_path):
    with record(tmp_path, axes="v") as recorder:
        for value in (1, True, "1.1", "1.10", np.int64(1), 2**53, 2**53 + 1):
            recorder.add(v=value, outcome="pass")
    assert sorted(episodes(recorder.run)["config"].str.slice(5).str.head(-1)) == sorted(
        ["1.0", "true", "1.1", '"1.10"', "1.0", "9007199254740992.0", '"9007199254740993"']
    )


def test_an_outcome_has_one_spelling_across_runs(tmp_path):
    Grade = Enum("Grade", {"GOOD": "PASS"})
    with record(tmp_path) as first:
        first.extend({"outcome": value} for value in ("Pass", "pass ", Grade.GOOD, np.True_, 2.0))
    with record(tmp_path) as second:
        second.add(outcome="pass")
    assert episodes(first.run)["outcome"].to_list() == ["Pass", "Pass", "Pass", "true", "2"]
    assert episodes(second.run)["outcome"].to_list() == ["Pass"]
    assert first.run.manifest.run_salt != second.run.manifest.run_salt


def test_odd_values_do_not_cost_the_episode(tmp_path):
    with record(tmp_path) as recorder:
        recorder.add(
            outcome="a\ud800", huge=2**70, text="\ud800", array=np.arange(2), where=tmp_path, error=0.25
        )
    [(outcome, meta)] = episodes(recorder.run).select("outcome", "meta").rows()
    assert outcome == "a\\ud800"
    assert json.loads(meta) == {
        "huge": 2**70,
        "text": "\ud800",
        "array": [0, 1],
        "where": str(tmp_path),
        "error": 0.25,
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"outcome": "two\nlines"}, "not an outcome"),
        ({"outcome": [1, 0]}, "not an outcome"),
        ({"outcome": 0.5}, "not an outcome"),
        ({"seed": 1}, "seed 1 is already recorded for task x"),
        ({"seed": None}, "no 'seed' to pair by"),
        ({"t": 11}, "past the horizon"),
        ({"t": float("nan")}, "finite time"),
        ({"t": None}, "finite time"),
    ],
)
def test_a_bad_row_is_refused_with_its_whole_batch(tmp_path, change, message):
    good = {"task": "x", "seed": 1, "outcome": "pass", "t": 2}
    with record(tmp_path, axes="task", pair_by="seed", time="t", horizon=10) as recorder:
        with pytest.raises(InputError, match=message):
            recorder.extend([good, good | {"seed": 2} | change])
        assert recorder.count(task="x") == 0
        recorder.add(good)
    assert len(episodes(recorder.run)) == 1


@pytest.mark.parametrize(
    "settings",
    [{"success": "a", "failures": "A"}, {"horizon": 5}, {"axes": "outcome"}, {"name": "latest"}, {"name": 3}],
)
def test_bad_settings_create_nothing(tmp_path, settings):
    with pytest.raises(InputError), record(tmp_path / "store", **settings):
        pass
    assert not (tmp_path / "store").exists()


def test_frames_of_any_library_are_taken(tmp_path):
    frame = pl.DataFrame({"task": ["x", "y"], "outcome": ["pass", None], "error": [None, "boom"]})
    with record(tmp_path, axes="task") as recorder:
        for kind in (frame, frame.lazy(), frame.to_arrow(), frame.to_pandas(), frame.to_dicts()):
            recorder.extend(kind)
        with pytest.raises(InputError, match="lacks the axis 'task'"):
            recorder.add(outcome="pass")
    rows = episodes(recorder.run)
    assert sorted(rows["replicate_index"]) == sorted([*range(5)] * 2)
    assert (rows["error"].count(), set(rows["meta"])) == (5, {"{}"})


def test_threads_can_share_a_recorder(tmp_path):
    with record(tmp_path) as recorder, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: [recorder.add(outcome="pass") for _ in range(5000)], range(4)))
    assert episodes(recorder.run)["replicate_index"].to_list() == list(range(20_000))


def test_episodes_reach_the_disk_while_the_caller_is_busy(tmp_path):
    with record(tmp_path, "a", axes="task") as recorder:
        recorder.add(task="x", outcome="pass")
        wait_until(lambda: len(episodes(stored(tmp_path, "a"))) == 1)
        assert recorder.run.manifest.axis_types == {"task": "categorical"}
        assert recorder.run.manifest.status == "partial"


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [(KeyboardInterrupt(), "cancelled", None), (OSError("x"), "failed", "OSError: x")],
)
def test_a_stopped_recording_is_kept_and_resumed(tmp_path, error, status, cause):
    with (
        pytest.raises(type(error)),
        record(tmp_path, "a", axes="task", pair_by="seed", resume=True) as recorder,
    ):
        recorder.add(task="x", seed="s0", outcome="pass")
        raise error
    assert details(recorder.run, "interrupted")[0].get("error") == cause
    save_artifact(tmp_path, "other", recorder.run.id)
    for _ in range(2):  # the second time the run is complete, and there is nothing to add
        with record(tmp_path, "a", resume=True) as recorder:
            for seed in ("s0", "s1"):
                if not recorder.count(task="x", seed=seed):
                    recorder.add(task="x", seed=seed, outcome="fail")
    run = recorder.run
    assert sorted(episodes(run).select("meta", "outcome").rows()) == [
        ('{"seed":"s0"}', "pass"),
        ('{"seed":"s1"}', "fail"),
    ]
    assert story(run) == ["planned", "started", "interrupted", "resumed", "finished"]
    [resume] = run.manifest.environment.resumes
    assert (resume["episodes_before"], resume["episodes_after"], resume["after_comparison"]) == (1, 2, True)
    attempts = read_attempts(run.folder)
    assert [attempt.run.status for attempt in attempts] == [status, "success"]
    assert attempts[0].plan.subject.reference.endswith("test_record.py")
    with pytest.raises(StoreError, match="complete"):
        recorder.add(task="x", seed="s2", outcome="pass")


def test_two_writers_cannot_hold_one_run(tmp_path):
    with record(tmp_path, "a", success="pass"):
        before = snapshot(tmp_path)
        with pytest.raises(StoreError, match="is being written"), record(tmp_path, resume="a"):
            pass
        with pytest.raises(InputError, match="already has a run 'a'"), record(tmp_path, "a"):
            pass
        with (
            pytest.raises(InputError, match="began with success"),
            record(tmp_path, resume="a", success="ok"),
        ):
            pass
        assert snapshot(tmp_path) == before


def test_runs_that_draw_one_id_are_both_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(Manifest, "new", partial(Manifest.new, run_id="20261014T035339Z-1add"))
    for name in "ab":
        with record(tmp_path, name) as recorder:
            recorder.add(outcome=name)
    for name in "ab":
        run = stored(tmp_path, name)
        assert episodes(run)["run_id", "outcome"].rows() == [(run.manifest.run_id, name)] == [(run.id, name)]


def test_a_full_disk_is_reported_and_loses_nothing_once_mended(tmp_path, monkeypatch):
    def full(*args, **kwargs):
        raise OSError(errno.ENOSPC, "No space left on device")

    with record(tmp_path) as recorder:
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space left"):
            patch.setattr(flusher.pq, "write_table", full)
            recorder.add(outcome="pass")
            recorder.flush()
        recorder.flush()
    assert len(episodes(recorder.run)) == 1
