"""A change to any setting, or to any of the user's modules, is named. A secret is not shown."""

import os
import re
import subprocess
import sys
from collections import OrderedDict
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from threading import Lock
from time import monotonic_ns

import numpy as np
import pandas as pd
import polars as pl
import pytest

from rundelta import evidence as ev
from rundelta.evidence.settings import fingerprint
from tests.evidence.examples import named, plan, read


@dataclass
class Config:
    size: object
    api_key: str = field(default="sk-planted", repr=False)

    def __call__(self):
        return self.size


class Client:
    def __init__(self, model):
        self.model, self._lock, self._opened = model, Lock(), monotonic_ns()


def loop(n):
    (items := [n]).append(items)
    return items


@pytest.mark.parametrize(
    "make",
    [
        lambda n: Path(f"{n}.pt"),
        lambda n: Config({"deep": [Config(n)]}),
        lambda n: Config(n).__call__,
        lambda n: partial(max, n),
        lambda n: lambda: n,
        lambda n: [min, max, len][n],
        lambda n: {"a", "b", n},
        lambda n: OrderedDict(a=n),
        lambda n: np.full((3, 2000), n).T,
        lambda n: pl.DataFrame({"a": [n]}),
        lambda n: pd.DataFrame({"a": [n]}),
        lambda n: re.compile(str(n)),
        lambda n: np.random.default_rng(n),
        Client,
        loop,
    ],
)
def test_a_fingerprint_follows_the_value_whatever_its_type(make):
    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))
    assert fingerprint(make(1)).whole == (make is not Client)


def test_a_fingerprint_is_the_same_in_another_process():
    value = "[set('abcdefg'), {'b': 1, 'a': range(3)}, __import__('pathlib').Path('a')]"
    code = f"from rundelta.evidence.settings import fingerprint; print(fingerprint({value}).text)"
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "1"})
    assert printed.decode().strip() == fingerprint(eval(value)).text


def changed(before, after):
    return [str(one) for one in ev.list_changes(before, after) if one.status == "changed"]


def test_a_withheld_parameter_that_changed_is_named():
    def captured(text):
        def agent(model, fixed):
            return text

        parameters = {"api_key": text, "config": Config(1, text), "url": f"https://me:{text}@example.org"}
        return ev.Capture.of_function(partial(agent, model=Path(text), fixed=1), parameters=parameters).plan

    before, after = captured("sk-planted-1"), captured("sk-planted-2")
    names = "api_key", "closure text", "config", "model", "url"
    assert changed(before, after) == [f"parameter {name}: value withheld" for name in names]
    assert changed(before, captured("sk-planted-1")) == []
    assert b"planted" not in ev.plan_bytes(before)


def test_a_secret_that_is_already_stored_is_not_shown():
    def stored(text):
        values = {"api_key": text, "llm": {"token": text}, "url": f"https://example.org?a=1&api_key={text}"}
        return read(plan(parameters=[named(name, value, "declared") for name, value in values.items()]))

    before, after = stored("sk-planted-1"), stored("sk-planted-2")
    assert len(changed(before, after)) == 3
    assert "planted" not in repr([ev.list_changes(before, after), ev.list_facts(before)])


@pytest.fixture
def project(tmp_path, monkeypatch):
    files = {
        "own_agent.py": "import own_prompts\ndef episode():\n    from own_tools import late\n",
        "own_prompts.py": "import numpy\n",
        "own_tools/__init__.py": "",
        "own_tools/late.py": "from . import deep\n",
        "own_tools/deep.py": "",
        "own_unused.py": "",
    }
    (tmp_path / "own_tools").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("own_agent").episode
    del sys.modules["own_agent"], sys.modules["own_prompts"]


def test_an_edited_module_is_named_even_if_it_is_imported_late(project, tmp_path):
    before = ev.Capture.of_function(project, root=tmp_path)
    assert "numpy" in [package.name for package in before.finish().environment.packages]
    for name in "own_prompts.py", "own_tools/deep.py", "own_unused.py":
        (tmp_path / name).write_text("edited = True")
    lines = changed(before.plan, ev.Capture.of_function(project, root=tmp_path).plan)
    assert [line.split(":")[0] for line in lines] == [
        "source module own_prompts",
        "source module own_tools.deep",
    ]
    assert "own_tools" not in sys.modules
    assert not any(re.match("module (numpy|json|rundelta)", fact.name) for fact in ev.list_facts(before.plan))


def test_modules_past_the_limit_of_a_plan_still_show_an_edit(project, tmp_path, monkeypatch):
    monkeypatch.setattr("rundelta.evidence.modules.MOST_MODULES", 1)
    capture = partial(ev.Capture.of_function, project)
    before = capture()
    before = [before.plan, before.finish()]
    (tmp_path / "own_tools/deep.py").write_text("edited = True")
    assert [line.split(":")[0] for line in changed(before, capture().plan)] == ["source module <others>"]


def test_modules_that_were_never_recorded_are_unknown(project):
    for one, unknown in (read(plan()), ["modules"]), (ev.Capture.of_function(project).plan, []):
        changes = ev.list_changes(one, one, kinds=["source"])
        assert [change.name for change in changes if change.status == "unknown"] == unknown


def test_the_git_commit_is_recorded(project, tmp_path):
    def git(*words):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
        return subprocess.check_output(["git", *identity, *words], cwd=tmp_path, text=True)

    def committed():
        git("commit", "-q", "--allow-empty", "-m", "empty")
        return ev.Capture.of_function(project).plan, git("rev-parse", "HEAD")[:12]

    git("init", "-q")
    (before, old), (after, new) = committed(), committed()
    assert changed(before, after) == [f"source git commit: {old} -> {new}"]
