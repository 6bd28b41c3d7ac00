"""What people hand to `record` and `sweep`: frames as an import reads them, and mistakes."""

from datetime import timedelta
from typing import get_type_hints

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rundelta as rd
from rundelta.base.errors import InputError
from rundelta.readers.columns import options_of
from rundelta.recording.record import RecordOptions, record
from rundelta.recording.sweeping.sweep import SweepOptions, sweep
from tests.recording.support import episodes


@pytest.fixture
def store(tmp_path):
    return rd.Store(tmp_path / "store")


@pytest.mark.parametrize(
    "frame",
    [
        pl.DataFrame({"x": pl.Series([0.1, 0.7], dtype=pl.Float32), "outcome": ["pass", None]}).lazy(),
        pd.DataFrame({"x": [1, "a"], "outcome": [1.0, np.nan]}),
        pd.DataFrame({"x": [1, 2], "outcome": ["pass", ""]}).set_index("x"),
    ],
)
def test_a_recorded_frame_is_the_imported_frame(store, frame):
    with store.record(axes="x") as recorder:
        recorder.extend(frame)
    columns = ["config", "outcome", "error"]
    recorded = episodes(recorder.run)[columns]
    assert recorded.rows() == episodes(store.add(frame, axes="x"))[columns].rows()
    assert recorded["outcome"].null_count() == 1


def test_scalars_of_numpy_and_pandas(store):
    with store.record(axes="x", pair_by="key", time="t") as recorder:
        recorder.add(x=np.float32(0.1), key=np.array([1, 2]), outcome="pass", t=timedelta(minutes=1))
        recorder.add(x=0.1, key=0, outcome=pd.NA, error="boom")
        recorder.add(x=0.1, key=1, outcome=np.nan, error=np.nan)
    assert episodes(recorder.run)["config", "outcome", "t", "error"].rows() == [
        ('{"x":0.1}', None, None, "boom"),
        ('{"x":0.1}', None, None, "no outcome"),
        ('{"x":0.1}', "pass", 60.0, None),
    ]


@pytest.mark.parametrize(("function", "options"), [(record, RecordOptions), (sweep, SweepOptions)])
def test_the_typed_options_are_the_functions_keywords(function, options):
    hints = get_type_hints(function)
    assert get_type_hints(options) == {name: hints[name] for name in options_of(function)}


def test_record_refuses_a_mistaken_keyword(store):
    with pytest.raises(InputError, match=r"no option 'axis': use 'axes'$"), store.record(axis="task"):
        pass
    assert not store.root.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicate": 3}, "no option 'replicate': use 'replicates'$"),
        ({"executor": 4}, "4 is not an executor"),
        ({"parameters": 3}, "give a dict"),
    ],
)
def test_sweep_refuses_a_mistaken_keyword(store, options, message):
    with pytest.raises(InputError, match=message):
        store.sweep(lambda x: "pass", {"x": [1]}, **options)
    assert not store.root.exists()


@pytest.mark.parametrize(("success", "told"), [("passed", True), ("PASS", False)])
def test_a_sweep_says_when_no_episode_succeeded(store, capsys, success, told):
    store.sweep(lambda x: "pass", {"x": [1]}, success=success, resume=None)
    assert ("No episode has the outcome 'passed', only 'pass'." in capsys.readouterr().err) == told
