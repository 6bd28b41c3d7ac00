"""Going on with a run: one experiment stays one, and a finished sweep can be retried or extended."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

import rundelta as rd
from rundelta.store.flusher import Flusher
from tests.recording import agents
from tests.recording.support import details, episodes, results, snapshot, stored

TASKS = {"task": ["a", "b"]}


@pytest.fixture
def store(tmp_path):
    return rd.Store(tmp_path / "store")


@dataclass
class Agent:
    model: object
    calls: int = 0

    def __call__(self, task):
        self.calls += 1
        return "pass"


def episode(task, model=None):
    return "pass"


@pytest.mark.parametrize(
    "arguments",
    [
        lambda name: {"function": partial(episode, model=Path(name))},
        lambda name: {"function": partial(episode, model=Agent({name}))},
        lambda name: {"function": Agent(Path(name))},
        lambda name: {"function": Agent(name).__call__},
        lambda name: {"function": episode, "parameters": {"model": Agent(name)}},
        lambda name: {"function": episode, "parameters": {"model": 1 if name == "good.pt" else True}},
    ],
)
def test_a_sweep_refuses_any_change_whatever_its_type(store, arguments):
    run = partial(store.sweep, grid=TASKS, name="x", resume=True)
    run(**arguments("good.pt"), max_rollouts=1)
    before = snapshot(store.root)
    with pytest.raises(rd.InputError, match=r"began with .*'(model|self)'"):
        run(**arguments("bad.pt"))
    assert snapshot(store.root) == before
    assert run(**arguments("good.pt")).manifest.status == "complete"


def test_an_object_goes_on_from_the_state_that_its_episodes_left(store):
    agent = Agent("m")
    store.sweep(agent, TASKS, name="x", max_rollouts=3)
    assert (store.sweep(agent, resume="x").manifest.status, agent.calls) == ("complete", 40)


def test_a_closure_that_changed_is_told(store, capsys):
    def agent(model):
        return lambda task: model

    for model in "good.pt", "bad.pt":
        store.sweep(agent(model), TASKS, name="x", resume=True, max_rollouts=1)
    assert capsys.readouterr().err.count("closure model has changed") == 1


def without_notes(run, *keys):
    """As release 0.1 wrote it."""
    manifest = json.loads((path := run.folder / "manifest.json").read_text())
    for key in keys:
        del manifest["environment"]["rundelta"][key]
    del manifest["environment"]["rundelta"]["declarations"]["measures"]
    path.write_text(json.dumps(manifest))


@pytest.mark.parametrize("is_old", [False, True])
def test_a_recording_refuses_other_parameters(store, is_old):
    def recording(**options):
        return store.record("x", resume=True, **options)

    with pytest.raises(OSError), recording(parameters={"n": 1, "model": Agent(1)}, budget=5) as recorder:
        raise OSError
    if is_old:
        without_notes(recorder.run, "parameters")
    for parameters in {"n": 2, "model": Agent(1)}, {"n": 1, "model": Agent(2)}, {"n": 1}:
        with pytest.raises(rd.InputError, match="parameter '"), recording(parameters=parameters):
            pass
    with pytest.raises(rd.InputError, match="began with budget 5, not 6"), recording(budget=6):
        pass
    with pytest.raises(OSError), recording(parameters={"model": Agent(1), "n": 1}):
        raise OSError
    with recording() as recorder:
        recorder.add(outcome="pass")
    assert store.sql("select count(distinct attempt) from evidence where name = 'n'").item() == 3


def test_a_sweep_of_the_last_release_resumes(store):
    begun = store.sweep(agents.biased, TASKS, parameters={"modulus": 2}, max_rollouts=1)
    without_notes(begun, "arguments", "budget")
    assert store.sweep(agents.biased, resume=begun.id).manifest.own.budget == 40


def test_errored_episodes_are_retried_in_a_new_run(store):
    outage, calls = [True], []

    def flaky(task, seed, modulus):
        calls.append(seed)
        if outage[0] and seed % 2:
            raise TimeoutError
        return agents.biased(task, seed, modulus)

    options = {"parameters": {"modulus": 5}, "salt": "s", "success": True}
    first = store.sweep(flaky, TASKS, **options)
    clean = store.sweep(agents.biased, TASKS, **options)
    store.compare(clean, first).save()
    before, outage[0], calls[:] = snapshot(first.folder), False, []
    retried = store.sweep(flaky, extend=first, retry_errors=True)
    assert sorted(calls) == sorted(episodes(first).drop_nulls("error")["seed"]) != []
    assert (results(retried), retried.manifest.status) == (results(clean), "complete")
    assert (retried.manifest.own.extends, retried.manifest.environment.resumes) == (first.id, [])
    assert set(episodes(retried)["run_id"]) == {retried.id}
    assert snapshot(first.folder) == before and store.verify(recompute=True).is_empty()
    kept = store.sweep(flaky, extend=first, replicates=21)
    assert details(kept, "progress")[-1]["errored"] == episodes(first)["error"].count()


def test_a_finished_run_is_extended_with_its_parameters(store, capsys, tmp_path):
    (prompt := tmp_path / "prompt.txt").write_text("one")
    run = partial(store.sweep, agents.biased, inputs=[prompt])
    run(TASKS, replicates=3, parameters={"modulus": 2}, salt="s", name="x")
    prompt.write_text("two")
    wider = {"task": ["c", "b", "a"]}
    for most in 2, None, None:  # the same command can be run again
        longer = run(wider, extend="x", replicates=5, name="y", resume=True, max_rollouts=most)
    assert capsys.readouterr().err.count("prompt.txt has changed") == 1
    assert results(longer) == results(run(wider, replicates=5, parameters={"modulus": 2}, salt="s"))
    assert longer.manifest.own.budget == 15 and longer.manifest.environment.resumes[0]["after_comparison"]
    for change, message in [
        ({"replicates": 2}, "episodes outside this design"),
        ({"grid": {"task": ["a"]}}, "episodes outside this design"),
        ({"parameters": {"modulus": 3}}, "began with parameter 'modulus' 2, not 3"),
        ({"name": "x", "resume": True}, "does not extend"),
    ]:
        with pytest.raises(rd.InputError, match=message):
            run(extend="x", **change)


def test_an_extension_stopped_while_copying_runs_nothing_twice(store, monkeypatch):
    calls = []
    run = partial(store.sweep, lambda task: calls.append(task) or "pass")
    run(TASKS, replicates=4, name="x")
    add = Flusher.add

    def cut_short(self, cells):
        add(self, cells[: len(cells) // 2])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Flusher, "add", cut_short)
        run(extend="x", replicates=5, name="y")
    assert len(episodes(stored(store.root, "y"))) == 4
    assert len(set(results(run(resume="y")))) == len(episodes(stored(store.root, "y"))) == len(calls) == 10
