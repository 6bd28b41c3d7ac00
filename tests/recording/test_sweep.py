import hashlib
import json
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial, wraps
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import polars as pl
import pytest

from rundelta import Store, stats
from rundelta.base.errors import InputError, RundeltaError
from rundelta.evidence.settings import fingerprint
from rundelta.recording.record import record
from rundelta.recording.sweeping.runners import LARGEST_BATCH, Batches
from rundelta.recording.sweeping.sweep import sweep
from rundelta.store.evidence import read_attempts
from tests.recording import agents
from tests.recording.support import details, episodes, results, save_artifact, snapshot, stored, story

TASKS = {"task": ["a", "b", "c"]}


def test_seeds_and_hashes_are_the_published_ones(tmp_path):
    grid = {"task_id": "checkout", "tool_fail_rate": 0.3}
    run = sweep(
        tmp_path,
        lambda seed, **_: {"outcome": "ok", "got": seed},
        grid,
        replicates=100,
        salt="5cd33a2df543b317",
    )
    rows = episodes(run)
    assert set(rows["config_hash"]) == {"1ad7c42d72bbb09d"}
    assert rows["seed"].gather([0, 1, 99]).to_list() == [2464685840, 419982032, 785324531]
    assert [json.loads(meta)["got"] for meta in rows["meta"]] == rows["seed"].to_list()
    assert rows["backend_meta"][99] == '{"i":99}'


def test_a_sweep_describes_itself(tmp_path, capsys):
    grid = {"task": ["a", "b"], "noise": np.array([0, 0.5, 0.5])}
    run = sweep(
        tmp_path, agents.timed, grid, name="x", replicates=100, success="pass", time="steps", horizon=10
    )
    manifest, rows = run.manifest, episodes(run)
    assert (manifest.status, manifest.target_id, manifest.t_unit) == (
        "complete",
        "tests.recording.agents:timed",
        "steps",
    )
    assert manifest.axis_types == {"task": "categorical", "noise": "continuous"}
    assert manifest.environment.sweep["duplicates_dropped"] == 2
    assert (len(rows), set(rows["horizon"]), set(rows["meta"])) == (400, {10}, {'{"tokens":7}'})
    assert (rows["t"] == rows["seed"] % 10).all()
    assert story(run) == ["planned", "started", "finished"]
    assert details(run, "planned")[0]["rollouts"] == 400
    limit = stats.fisher_mde(50, 100, 100, 0.05 / 4)[0]
    assert f"or {100 * limit:.0f} in a single condition" in capsys.readouterr().err


def test_the_limit_is_stated_before_the_first_episode(tmp_path, capsys):
    run = sweep(tmp_path, lambda: "too few" in capsys.readouterr().err, {}, replicates=1)
    assert episodes(run)["outcome"].to_list() == ["true"]


def test_pairing_takes_the_seeds_the_design_and_the_parameters(tmp_path, capsys):
    before = sweep(tmp_path, agents.biased, TASKS, replicates=5, success=True, parameters={"modulus": 9})
    after = sweep(tmp_path, agents.biased, pair_with=before)
    assert after.manifest.run_salt == before.manifest.run_salt
    assert after.manifest.declared.successes == ["true"]
    assert episodes(after)["seed"].equals(episodes(before)["seed"])
    bound = sweep(tmp_path, partial(agents.biased, modulus=2), pair_with=before)
    other = sweep(tmp_path, agents.biased, pair_with=before, parameters={"modulus": 4})
    sweep(tmp_path, agents.coin, pair_with=before)
    said = capsys.readouterr().err
    assert (said.count(": modulus=9."), said.count("no free keyword for them: 'modulus'")) == (1, 2)
    for run, modulus in ((before, 9), (after, 9), (bound, 2), (other, 4)):
        assert ((episodes(run)["outcome"] == "true") == (episodes(run)["seed"] % modulus > 0)).all()


def test_a_grid_can_be_a_mapping_a_list_or_a_frame(tmp_path):
    grids = TASKS, [{"task": task} for task in "cab"], pl.DataFrame(TASKS), {"task": iter("abc")}
    first, *others = (results(sweep(tmp_path, agents.coin, grid, replicates=2, salt="s")) for grid in grids)
    assert len(first) == 6 and others == [first] * 3


def test_conditions_have_their_own_replicates_and_run_round_by_round(tmp_path):
    rows = [
        {"task": "a", "replicates": 3},
        {"task": "b", "replicates": 1},
        {"task": "007", "replicates": None},
    ]
    pl.DataFrame(rows).write_csv(tmp_path / "grid.csv")
    order = []
    run = partial(sweep, tmp_path, lambda task: order.append(task) or "pass")
    for grid in rows, pl.DataFrame(rows), tmp_path / "grid.csv":
        first = run(grid, replicates=2)
    begun = run(pair_with=first, max_rollouts=4)
    assert (begun.manifest.own.budget, run(rows, resume=begun).manifest.status) == (6, "complete")
    assert order == ["a", "b", "007", "a", "007", "a"] * 4
    assert len(episodes(run(pair_with=first, replicates=5))) == 15


@pytest.mark.parametrize("shards", [2, 3, 8])
@pytest.mark.parametrize("paired", [False, True])
def test_shards_on_different_machines_add_up_to_the_whole_sweep(tmp_path, shards, paired):
    grid = [{"task": task, "replicates": count} for task, count in zip("abcd", (9, 9, 2, 20), strict=True)]
    parts = []
    for number in range(1, shards + 1):
        root, grid = tmp_path / str(number), grid[::-1]
        twin = sweep(root, agents.biased, grid, salt="s", max_rollouts=1) if paired else None
        parts.append(sweep(root, agents.coin, grid, shard=f"{number}/{shards}", pair_with=twin))
    [salt] = {part.manifest.run_salt for part in parts}
    assert (salt == "s") == paired
    whole = sweep(tmp_path / "whole", agents.coin, grid, salt=salt)
    assert sorted(row for part in parts for row in results(part)) == sorted(results(whole))
    merged = Store(tmp_path / "merged").merge([part.folder for part in parts])
    assert (merged.manifest.status, results(merged)) == ("complete", results(whole))
    assert all(abs(len(results(part)) - 40 / shards) <= 2 for part in parts)
    own = parts[1].manifest.own
    assert (own.shard, own.budget, {part.manifest.status for part in parts}) == ([2, shards], 40, {"partial"})


def test_a_shard_resumes_as_that_shard(tmp_path):
    run = partial(sweep, tmp_path, agents.coin, TASKS)
    first, second = (run(shard=(number, 2), resume=True, max_rollouts=5) for number in (1, 2))
    assert first.id != second.id == run(shard="2/2", resume=True).id
    with pytest.raises(InputError, match=r"began with shard \[1, 2\], not \[2, 2\]"):
        run(resume=first, shard="2/2")
    assert len(episodes(run(resume=first))) == 30
    before = snapshot(tmp_path)
    assert run(resume=first).manifest.status == "partial" and snapshot(tmp_path) == before


def test_a_sweep_of_measures_alone(tmp_path):
    first = sweep(tmp_path, lambda task: task / 2, {"task": [1]}, replicates=2, measures="score:higher")
    results = iter([{"score": 1}, {"score": 1, "outcome": "pass"}])
    second = sweep(tmp_path, lambda task: next(results), pair_with=first)
    assert episodes(first)["outcome", "meta"].rows() == [("done", '{"score":0.5}')] * 2
    assert (second.manifest.own.measures, second.manifest.own.has_outcomes) == (["score:higher"], False)
    assert "only some episodes have an outcome" in episodes(second)["error"][1]


def test_what_goes_wrong_in_an_episode_is_its_error(tmp_path, capsys):
    run = sweep(
        tmp_path, agents.fragile, {"task": ["fine", "raises", "exits", "nothing", "score"]}, replicates=1
    )
    errors = {json.loads(config)["task"]: error for config, error in episodes(run)["config", "error"].rows()}
    assert errors["fine"] is None
    assert errors["raises"].endswith("ValueError: no such tool") and "runners.py" not in errors["raises"]
    assert errors["exits"].endswith("SystemExit: 2")
    assert errors["nothing"] == "no outcome" and "0.5 is not an outcome" in errors["score"]
    assert details(run, "finished") == [{"status": "complete", "kept": 1}]
    assert "4 episodes errored" in capsys.readouterr().err


def test_every_way_of_running_gives_the_same_episodes(tmp_path):
    run = partial(sweep, tmp_path, agents.coin, TASKS, replicates=1500, salt="s")
    expected = results(run())
    assert len(expected) == 4500
    assert results(run(jobs=2)) == expected
    for executor in (ThreadPoolExecutor(3), ProcessPoolExecutor(1, get_context("spawn"))):
        with executor:
            assert results(run(executor=executor)) == expected
            assert executor.submit(abs, -1).result() == 1


def test_an_episode_that_kills_its_worker_is_the_only_one_lost(tmp_path):
    rows = episodes(sweep(tmp_path, agents.deadly, {"n": range(1000)}, replicates=1, jobs=2))
    assert rows["config"].n_unique() == len(rows) == 1000
    assert dict(rows.drop_nulls("error")["config", "error"].rows()) == {
        '{"n":300.0}': "infra: the worker process was ended by signal 9",
        '{"n":700.0}': "infra: the worker process exited with code 7",
    }


@pytest.mark.parametrize("fails", ["at a result", "at submit"])
def test_a_failing_executor_blames_no_episode(tmp_path, fails):
    executor = ThreadPoolExecutor(1, initializer=partial(int, "x"))
    if fails == "at submit":
        assert executor.submit(int).exception()
    with executor, pytest.raises(RundeltaError, match="executor failed"):
        sweep(tmp_path, agents.coin, TASKS, name="x", executor=executor, max_rollouts=1)
    assert len(episodes(stored(tmp_path, "x"))) == 0
    assert len(episodes(sweep(tmp_path, agents.coin, resume="x"))) == 60


@pytest.mark.parametrize(("error", "cancelled"), [(BrokenExecutor, 0), (OSError, 59)])
def test_waiting_work_is_cancelled_unless_a_broken_pool_is_about_to_fail_it(tmp_path, error, cancelled):
    futures = [Future() for _ in range(60)]
    futures[0].set_exception(error())
    executor = Mock(submit=Mock(side_effect=futures))
    with pytest.raises(RundeltaError, match="executor failed"):
        sweep(tmp_path, agents.coin, TASKS, executor=executor)
    assert sum(future.cancelled() for future in futures) == cancelled


def test_tasks_that_come_back_go_out_again_in_the_plans_order():
    batches = Batches(iter(range(100)))
    for _ in range(2):
        batches.settle(batch := batches.take(), len(batch), 0.0)
    early, late = batches.take(), batches.take()
    batches.settle(late, 1, 0.0)
    batches.settle(early, 1, 0.0)
    assert batches.take() == [4, 5, 6, 8, 9, 10]


def test_batches_grow_when_cheap_shrink_when_slow_and_drop_nothing():
    batches, played, sizes = Batches(iter(range(20_000))), [], []
    while batch := batches.take():
        slow = 10_000 < len(played) < 13_000
        played += batch[: 1 if slow else None]
        batches.settle(batch, 1 if slow else len(batch), 1.0 if slow else 0.0)
        sizes.append(len(batch))
    assert sorted(played) == list(range(20_000))
    assert sizes[:3] == [1, 2, 4] and sizes[sizes.index(LARGEST_BATCH) + 3] == 1


def test_a_sweep_in_stages_equals_one_in_one_go(tmp_path):
    run = sweep(tmp_path, agents.coin, TASKS, replicates=4, salt="s", max_rollouts=6)
    assert run.manifest.status == "partial"
    assert sorted(episodes(run)["replicate_index"]) == [0, 0, 0, 1, 1, 1]
    sweep(tmp_path, agents.coin, resume=True, max_rollouts=1)
    save_artifact(tmp_path, run.id)
    run = sweep(tmp_path, agents.coin, {"task": ["c", "b", "a"]}, resume=run, replicates=5)
    assert results(run) == results(sweep(tmp_path, agents.coin, TASKS, replicates=5, salt="s"))
    assert story(run) == [
        "planned",
        "started",
        "interrupted",
        "resumed",
        "interrupted",
        "resumed",
        "finished",
    ]
    keys = "episodes_before", "episodes_after", "replicates_before", "replicates_after", "after_comparison"
    resumes = [[resume[key] for key in keys] for resume in run.manifest.environment.resumes]
    assert resumes == [[6, 7, 4, 4, False], [7, 15, 4, 5, True]]
    assert [attempt.run.status for attempt in read_attempts(run.folder)] == [
        "cancelled",
        "cancelled",
        "success",
    ]
    before = snapshot(tmp_path)
    assert sweep(tmp_path, agents.coin, resume=run).id == run.id
    with pytest.raises(InputError, match="is complete"):
        sweep(tmp_path, agents.coin, resume=run, replicates=6)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"task": ["a", "b"]}}, "began with grid"),
        ({"function": agents.coin}, "began with the function"),
        ({"function": partial(agents.biased, modulus=4)}, "another value of the argument 'modulus'"),
        ({"parameters": {"modulus": 5}}, "began with parameter 'modulus' unset, not 5"),
        ({"success": False}, "began with success"),
        ({"time": "t"}, "began with time"),
        ({"salt": "other"}, "began with the seeds"),
        ({"replicates": 2}, "at least as many"),
        ({"name": "y"}, "keeps its name"),
    ],
)
def test_a_resume_cannot_change_the_experiment(tmp_path, change, message):
    function = partial(agents.biased, modulus=3)
    sweep(tmp_path, function, TASKS, name="x", success=True, max_rollouts=1)
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=message):
        sweep(tmp_path, **{"function": function, "resume": "x"} | change)
    assert snapshot(tmp_path) == before


def test_a_resume_never_hands_the_function_a_list_for_a_tuple(tmp_path):
    grid, parameters = {"size": [(1, 2)]}, {"origin": (0, 0)}
    run = partial(
        sweep, tmp_path, lambda size, origin: type(size) is type(origin) is tuple, name="x", resume=True
    )
    run(grid, parameters=parameters, max_rollouts=1)
    with pytest.raises(InputError, match="its grid: give that again"):
        run(parameters=parameters)
    with pytest.raises(InputError, match="its parameters: give 'origin' again"):
        run(grid)
    assert set(episodes(run(grid, parameters=parameters))["outcome"]) == {"true"}


def test_evidence_names_the_source_inputs_and_settings(tmp_path, capsys):
    prompt = tmp_path / "prompt.txt"
    prompt.write_text("one")
    run = partial(sweep, tmp_path, agents.biased, TASKS, name="x", resume=True, inputs=[prompt])
    run(parameters={"modulus": 4}, max_rollouts=2)
    prompt.write_text("two")
    first, second = read_attempts(run().folder)
    assert "prompt.txt has changed" in capsys.readouterr().err
    assert first.plan.subject.digest == hashlib.sha256(Path(agents.__file__).read_bytes()).hexdigest()
    assert first.plan.inputs[0].digest == hashlib.sha256(b"one").hexdigest() != second.plan.inputs[0].digest
    assert {one.name: one.value for one in second.run.effective_parameters}["modulus"] == 4
    assert {one.name: one.value for one in second.run.metrics} == {"episodes": 60, "errored": 0}


async def _later(task):
    return "pass"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": None}, "has no grid"),
        ({"grid": {"task": []}}, "no conditions"),
        ({"grid": ["a"]}, "no conditions"),
        ({"grid": [{"task": 1}, {"other": 1}]}, "differs in its axes"),
        ({"grid": {"task": [float("nan")]}}, "cannot be stored"),
        ({"grid": {"task": range(2000), "other": range(2000)}}, "over 1,000,000 conditions"),
        ({"grid": {"other": [1]}}, "cannot take the keywords 'other', 'seed'"),
        ({"grid": {"seed": [1]}}, "twice"),
        ({"replicates": 0}, "replicates cannot be 0"),
        ({"replicates": 10**9}, "fewer replicates"),
        ({"max_rollouts": 1.5}, "max_rollouts cannot be"),
        ({"jobs": 0}, "jobs cannot be"),
        ({"function": "agent"}, "not a function"),
        ({"function": _later}, "asyncio.run"),
        ({"function": lambda task: "pass", "jobs": 2}, "cannot be sent to a worker"),
        ({"grid": [{"task": 1, "replicates": 1}, {"task": 1, "replicates": 2}]}, "two counts"),
        ({"grid": [{"task": 1, "replicates": 0}]}, "replicates cannot be 0"),
        ({"grid": [{"task": 1, "replicates": 1}], "replicates": 3}, "leave out `replicates`"),
        ({"grid": "absent.csv"}, "cannot read the grid absent.csv"),
        ({"shard": "0/2"}, "such as 2/8"),
        ({"shard": (3, 2)}, "such as 2/8"),
        ({"retry_errors": True}, "--extend"),
        ({"measures": "cost"}, "which way is good"),
        ({"measures": "task:lower"}, "two roles"),
    ],
)
def test_a_sweep_that_cannot_work_creates_nothing(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        sweep(tmp_path / "store", **{"function": agents.coin, "grid": TASKS} | change)
    assert not (tmp_path / "store").exists()


def test_a_recorded_run_is_neither_resumed_nor_paired_with(tmp_path):
    with record(tmp_path, "x"):
        pass
    with pytest.raises(InputError, match="not made by rundelta's sweep"):
        sweep(tmp_path, agents.coin, TASKS, resume="x")
    with pytest.raises(InputError, match="did not get its seeds from a sweep"):
        sweep(tmp_path, agents.coin, TASKS, pair_with="x")


def configured(task="a", seed=0, retries=0, strict=None, limit=float("inf"), key="secret", pin=1):
    return "pass"


def recorded_parameters(run):
    given = read_attempts(run.folder)[-1].plan.parameters
    return {one.name: one.value for one in given if not one.name.startswith("sweep.")}


def test_a_default_that_is_set_later_shows_as_changed(tmp_path):
    before = sweep(tmp_path, agents.biased, TASKS, replicates=4, success=True)
    after = sweep(tmp_path, agents.biased, pair_with=before, parameters={"modulus": 2})
    changes = Store(tmp_path).compare(before, after).changes
    assert changes.filter(name="modulus").rows() == [("parameter", "modulus", "changed", "3", "2")]


def test_only_defaults_that_stand_and_cannot_be_secrets_are_recorded(tmp_path):
    @wraps(configured)
    def decorated(**keywords):
        return configured(**keywords, retries=5)

    bound = sweep(tmp_path, partial(configured, pin=1234), TASKS, replicates=1)
    assert recorded_parameters(bound) == {"retries": 0, "strict": None, "pin": fingerprint(1234).text}
    assert recorded_parameters(sweep(tmp_path, decorated, TASKS, replicates=1)) == {}


def test_a_run_stored_without_its_defaults_resumes(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("rundelta.recording.sweeping.sweep.plain_defaults", lambda function: {})
        begun = sweep(tmp_path, agents.biased, TASKS, replicates=2, max_rollouts=1)
    assert recorded_parameters(begun) == {}
    resumed = sweep(tmp_path, agents.biased, resume=begun)
    assert (resumed.manifest.status, recorded_parameters(resumed)) == ("complete", {"modulus": 3})
