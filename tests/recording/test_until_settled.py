"""A sweep that ends when its check settles."""

import random
import shutil

import pytest

import rundelta as rd
from rundelta.stats.looks import Budgeted
from tests.recording.support import episodes, story

TARGET = f"{__name__}:episode"


def episode(task, seed, rate=0.7, luck=0, crashes=0):
    if seed % 100 < crashes:
        raise OSError("no network")
    return "pass" if random.Random(seed + luck).random() < rate else "fail"


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    store = rd.Store(tmp_path_factory.mktemp("baseline"))
    store.sweep(episode, {"task": range(40)}, replicates=10, success="pass", name="old", salt="s", quiet=True)
    return store.root


@pytest.fixture
def store(baseline, tmp_path):
    return rd.Store(shutil.copytree(baseline, tmp_path / "rundelta-runs"))


def settle(store, name="new", **options):
    return store.sweep(episode, pair_with="old", until_settled=True, name=name, quiet=True, **options)


@pytest.mark.parametrize(("rate", "verdict"), [(0.7, "passed"), (0.5, "failed")])
def test_it_ends_at_the_first_round_that_settles(store, rate, verdict):
    run = settle(store, parameters={"rate": rate})
    size, result = run.count_episodes(), store.check("old", run)
    assert (result.verdict, run.manifest.status, story(run)[-1]) == (verdict, "complete", "finished")
    assert size in (80, 120, 160)
    assert episodes(run)["config"].value_counts()["count"].n_unique() == 1
    assert f"at {size} of 400 episodes; the error rate holds" in str(result)
    sooner = settle(store, "sooner", parameters={"rate": rate}, max_rollouts=size - 40)
    assert (sooner.manifest.status, store.check("old", sooner).verdict) == ("partial", "inconclusive")
    assert store.check("old", run, budget=400).overall.equals(result.overall)
    result.save()
    assert store.verify(recompute=True).is_empty()


def test_every_later_comparison_goes_by_its_rule(store):
    run = settle(store, parameters={"rate": 0.5})
    result, share = store.compare("old", run), run.count_episodes() / 400
    fixed = 2 * 0.5 ** result.cells["n10"].sum()
    assert result.overall["p"][0] == pytest.approx(Budgeted(share, 10).p(fixed))
    assert store.compare(run, "old").overall["p"][0] == pytest.approx(Budgeted(share).p(fixed))
    assert store.check().verdict == "failed"


def test_a_settled_run_is_a_baseline_once_it_is_filled(store):
    run = settle(store)
    with pytest.raises(rd.InputError, match="first add to it with --extend"):
        store.sweep(episode, pair_with=run, until_settled=True)
    full = store.sweep(episode, extend=run, quiet=True)
    assert "at 400 of 400 episodes" in str(store.check("old", full))
    assert "looks" not in dict(store.check(full, "old").details)
    assert store.sweep(episode, pair_with=full, until_settled=True, quiet=True).count_episodes() < 400


def test_a_resume_keeps_the_check(store):
    whole = settle(store, "whole", margin=0.05)
    settle(store, margin=0.05, max_rollouts=50)
    for other, refusal in ({"margin": 0.2}, "keeps its check"), ({"replicates": 20}, "has a budget of 10"):
        with pytest.raises(rd.InputError, match=refusal):
            store.sweep(episode, resume="new", **other)
    run = store.sweep(episode, resume="new", quiet=True)
    assert (run.manifest.status, run.count_episodes()) == ("complete", whole.count_episodes())
    assert settle(store, "looser").count_episodes() < run.count_episodes() < 400


def test_errors_settle_nothing_unless_they_are_failures(store):
    assert settle(store, replicates=3, parameters={"crashes": 100}).count_episodes() == 120
    run = settle(store, "strict", parameters={"crashes": 50}, errors="fail")
    assert run.count_episodes() == 40
    assert store.check("old", run, errors="fail").verdict == "failed"


@pytest.mark.parametrize(
    ("options", "code"),
    [((), 0), (("--set", "rate=0.4"), 4), (("--set", "luck=1", "--margin", 0.01, "--replicates", 3), 5)],
)
def test_the_command_exits_as_the_check_does(store, cli, options, code):
    words = "sweep", TARGET, "--pair-with", "old", "--until-settled", "--name", "new", "--resume", *options
    for _ in range(2):
        done = cli(*words, code=code)
        assert done.stdout == f"{store.runs()['run_id'][-1]}\n"
        assert {0: "passed", 4: "failed", 5: "inconclusive"}[code] in done.stderr.lower()


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"pair_with": None, "grid": {"task": [1]}}, "name it with --pair-with"),
        ({"until_settled": False, "margin": 0.1}, "add --until-settled"),
        ({"shard": "1/2"}, "leave out --shard"),
        ({"replicates": 1}, "one round"),
        ({"replicates": 11}, "only 400 episodes to pair with these 440"),
        ({"q": 2}, "q must be"),
    ],
)
def test_refusals_come_before_any_episode(store, options, refusal):
    with pytest.raises(rd.InputError, match=refusal):
        store.sweep(episode, **{"pair_with": "old", "until_settled": True} | options)
    assert store.runs().height == 1


def cost(task, seed, extra=0):
    return {"cost": 10 + task + random.Random(seed + extra).gauss() + extra}


def test_a_measure_alone_settles_it_too_and_workers_share_a_round(tmp_path):
    store = rd.Store(tmp_path)
    store.sweep(cost, {"task": [0]}, replicates=60, measures="cost:lower", salt="s", quiet=True)
    run = store.sweep(
        cost, pair_with="latest", parameters={"extra": 5}, until_settled=True, jobs=2, quiet=True
    )
    assert run.count_episodes() in range(2, 21, 2)
    assert store.check().verdict == "failed"
