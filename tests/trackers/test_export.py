import re
import sys

import pytest

import rundelta as rd
from rundelta.trackers.tracker import safe_key


def test_keys_are_safe_and_stay_distinct():
    names = ["crash", "a/b", "a?b", "a_b", "..", ".", "", "é", "è", "x" * 300, "x" * 301, "\ud800", "a\n"]
    keys = [safe_key(name) for name in names]
    assert len(set(keys)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_. -]{0,128}", key) for key in keys)
    assert keys[0] == "crash"


@pytest.mark.parametrize(
    ("tracker", "options", "cause"),
    [
        ("tensorboard", {}, "use 'mlflow', 'wandb'"),
        ("mlflow", {"project": "x"}, "use 'uri', 'experiment'"),
        ("mlflow", {"runs": ["v9"]}, "no run 'v9'"),
        ("wandb", {"artifacts": ["zz"]}, "no artifact 'zz'"),
        ("wandb", {"most_rows": -1}, "whole number"),
    ],
)
def test_refusals(example, tracker, options, cause):
    with pytest.raises(rd.RundeltaError, match=cause):
        example[0].export(tracker, **options)


@pytest.mark.parametrize("tracker", ["mlflow", "wandb"])
def test_names_the_extra_that_is_missing(example, cli, monkeypatch, tracker):
    monkeypatch.setitem(sys.modules, tracker, None)
    assert f"rundelta[{tracker}]" in cli("export", tracker, "--store", example[0].root, code=1).stderr
