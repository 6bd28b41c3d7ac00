import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rundelta as rd
from rundelta.base.errors import InputError, StoreError
from rundelta.readers.tables import Columns, add, importing, load
from rundelta.store.catalog import Catalog
from rundelta.store.evidence import read_attempts
from rundelta.store.schema import EPISODES
from tests.readers.tables import axis_values, episodes, numbered, write

BY_X = Columns(axes="x", pair_by="seed")


@pytest.fixture
def root(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(importing, "BATCH_ROWS", 50)


def rows(run):
    return pl.read_parquet(run.parts)


def test_a_stored_run_is_valid(root, tmp_path):
    text = "x,id,outcome,error,cost,zip,case_id\n1,a,ok,,0.50,007,12\n1,b,,boom,1.25,,\n2,a,NA,,,8,c\n"
    columns = Columns(axes="x", pair_by="id", success="ok")
    [run] = add(root, write(tmp_path / "first.csv", text), columns, threshold=0.1)
    assert (run.name, run.episodes, run.conditions, run.outcomes, run.errors) == ("first", 3, 2, {"ok": 1}, 2)
    assert pq.read_schema(run.parts[0]) == EPISODES.append(pa.field("meta_cost", pa.float64()))
    assert rows(run).select("run_id", "outcome", "error", "t", "horizon", "case_id").rows() == [
        (run.id, "ok", None, 1.0, 1.0, "12"),
        (run.id, None, "boom", None, None, None),
        (run.id, None, "NA", None, None, "c"),
    ]
    assert rows(run)["meta"][0] == '{"case_id":"12","cost":0.5,"error":null,"id":"a","zip":"007"}'
    manifest = Catalog.read(root).find("latest").manifest
    assert manifest == run.manifest
    assert (manifest.status, manifest.environment.max_mde_accepted) == ("complete", 0.1)


def test_meta_holds_any_type(root):
    frame = pl.DataFrame(
        {
            "outcome": "ok",
            "bytes": [b"\xff"],
            "list": [[1]],
            "nan": [float("nan")],
            'a"b': ["\n"],
            "^x$": [2**62],
        }
    ).with_columns(day=pl.date(2026, 1, 2), kind=pl.lit("k", pl.Categorical), none=None)
    [run] = add(root, frame, Columns())
    assert json.loads(rows(run)["meta"][0], parse_constant=str) == {
        **{"bytes": "/w==", "list": [1], "nan": "NaN", 'a"b': "\n", "^x$": 2**62},
        **{"day": "2026-01-02", "kind": "k", "none": None},
    }


@pytest.mark.parametrize("pair_by", [None, "seed"])
def test_batches_give_what_one_read_gives(root, small_batches, pair_by):
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "x": random.integers(0, 40, 400),
            "seed": random.permutation(400),
            "outcome": random.choice(["ok", "OK ", "bad", ""], 400),
            "s": random.random(400),
        }
    )
    columns = Columns(axes="x", pair_by=pair_by, success="ok", time="s", horizon=1)
    [run] = add(root, frame, columns)
    assert len(run.parts) == 8
    assert episodes(run).equals(episodes(load(frame, columns)))


def test_an_id_that_shows_late_is_an_id_from_the_start(root, small_batches):
    [run] = add(root, numbered(["1.10"] * 60 + ["1.1"]), BY_X)
    assert axis_values(run) == ["1.10"] * 60 + [1.1]


def test_a_missing_time_is_the_longest_of_the_whole_run(root, small_batches):
    [run] = add(root, {"outcome": ["ok"] * 60, "s": [None, *range(59)]}, Columns(time="s"))
    assert rows(run).select("t", "horizon", "backend_meta").row(0) == (58, 58, '{"untimed":true}')


def test_a_key_that_repeats_far_apart(root, small_batches):
    frame = numbered(["a"] * 120)
    repeated = pl.concat([frame, frame[7:8]])
    with pytest.raises(InputError, match="'seed' key 7 twice in x a"):
        add(root, repeated, BY_X)
    assert not root.exists()


def test_a_key_that_repeats_in_another_file(tmp_path):
    files = [write(tmp_path / name, "x,seed,outcome\na,7,ok") for name in ("a.csv", "b.csv")]
    with pytest.raises(InputError, match="'seed' key 7 twice in x a"):
        load(files, BY_X)


def test_a_run_follows_the_spellings_of_its_store(root):
    add(root, {"x": ["1.1", "1.10"], "seed": [0, 1], "outcome": ["Pass", "Fail"]}, BY_X)
    [run] = add(root, {"x": ["1.10"], "seed": [0], "outcome": ["pass"]}, BY_X)
    assert (axis_values(run), run.outcomes, run.notes) == (["1.10"], {"Pass": 1}, ["Read 'pass' as 'Pass'."])
    [run] = add(root, {"outcome": ["fail", "crash"]}, Columns(success="pass"))
    assert run.manifest.declared.successes == ["Pass"]


def test_several_runs_in_one_table(root):
    frame = {"model": ["z", "a", "z"], "outcome": ["ok", "ok", "bad"]}
    add(root, frame, Columns(run_column="model"))
    add(root, frame, Columns(run_column="model"), "again")
    runs = Catalog.read(root).runs
    assert [(run.name, len(rows(run))) for run in runs] == [
        ("z", 2),
        ("a", 1),
        ("again/z", 2),
        ("again/a", 1),
    ]


@pytest.mark.parametrize(
    ("source", "columns", "name", "cause"),
    [
        *[({"outcome": ["ok"]}, {}, name, "cannot name a run") for name in ("latest", "#1", " ", "a\nb")],
        ({"outcome": ["ok"]}, {}, "taken", "already has a run 'taken'"),
        ({"outcome": ["ok", "other"], "run": ["free", "taken"]}, {"run_column": "run"}, None, "already has"),
        ({"outcome": ["yes", "no"]}, {"success": "pass"}, None, "one of 'no', 'yes'"),
        ({"outcome": ["ok"] * 99, "s": ["1"] * 98 + ["slow"]}, {"time": "s"}, None, "row 99"),
        ("nowhere.csv", {}, None, "no file nowhere.csv"),
        (42, {}, None, "give a data frame"),
    ],
)
def test_a_refusal_changes_nothing(root, small_batches, source, columns, name, cause):
    add(root, {"outcome": ["ok"]}, Columns(), "taken")
    before = sorted(root.rglob("*"))
    with pytest.raises(InputError, match=re.escape(cause)):
        add(root, source, Columns(**columns), name)
    assert sorted(root.rglob("*")) == before


def test_one_of_several_racing_imports_gets_the_name(root):
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(add, root, {"outcome": ["ok"]}, Columns(), "same") for _ in range(4)]
    assert sum(isinstance(one.exception(), InputError) for one in tries) == 3
    assert [run.name for run in Catalog.read(root).runs] == ["same"]


def test_an_import_whose_id_is_taken_meanwhile_stores_none_of_its_runs(root, monkeypatch):
    ids = iter(["20270101T000000Z-000a", "20270101T000000Z-000b", "20270101T000000Z-000a"])
    monkeypatch.setattr(importing._Scratch, "new_id", lambda self, run: next(ids))
    both = pl.DataFrame({"model": ["old", "new"], "outcome": "pass"})

    def overtake(episodes):
        if episodes == 2:
            add(root, numbered([1]), BY_X, "rival")

    with pytest.raises(StoreError, match="just taken the run id 20270101T000000Z-000a: import again"):
        add(root, both, Columns(run_column="model"), progress=overtake)
    assert [run.name for run in Catalog.read(root).runs] == ["rival"]
    assert rd.Store(root).verify().is_empty()


def test_the_command(cli, tmp_path):
    write(tmp_path / "a.csv", "task,outcome,s\nx,Pass,1\nx,pass,2\ny,,\ny,\x1b[2Jbad,3\n")
    write(tmp_path / "b.csv", "task,outcome,s\nx,pass,1\n")
    options = ["--axis", "task", "--success", "pass", "--time", "s", "--horizon", "5"]
    printed = cli("import", "a.csv", "b.csv", *options).output.splitlines()
    assert printed[0].startswith("Imported a into rundelta-runs as ")
    assert printed[1:4] == [
        "  4 episodes in 2 conditions (task)",
        "  outcomes: pass 2, \\x1b[2Jbad 1; 1 errored",
        "  Read 'Pass' as 'pass'.",
    ]
    assert printed[4].startswith("Imported b ")
    assert "5 episodes" in cli("import", "a.csv", "b.csv", "--name", "both").output
    assert cli("import", "a.csv", code=1).output.count("\n") == 1
    cli("import", "a.csv", "--choose", "scorer", code=2)


def test_a_log_brings_defaults_that_options_override(root, tmp_path):
    trials = [
        {"task_id": n, "trial": 0, "reward": r, "info": {}, "traj": []} for n, r in enumerate([1, 0.5, 0])
    ]
    log = write(tmp_path / "airline.json", json.dumps(trials))
    [run] = add(root, log, Columns(pass_mark=0.5))
    [success] = run.manifest.declared.successes
    assert (run.conditions, run.outcomes[success], run.manifest.backend[:7]) == (3, 2, "import:")
    flipped = load(log, Columns(pass_mark=1, axes="trial", success=run.manifest.declared.failures)).manifest
    assert (list(flipped.axis_types), flipped.declared.failures) == (["trial"], [])


def test_published_counts_equal_their_rows(root, shared):
    folder, axes = shared / "data/evalperf", ["suite", "task"]
    columns = Columns(axes=axes, count="n", passed="passed", run_column="run")
    runs = add(root, folder / "counts.csv", columns)
    assert [run.outcomes["pass"] for run in runs] == [10445, 10450, 5156, 7593, 5241, 5131]
    assert episodes(runs[0]).equals(episodes(load(folder / "deepseek-v2.5.parquet", Columns(axes=axes))))


def test_an_import_records_the_digest_of_its_file(tmp_path):
    store = rd.Store(tmp_path / "store")
    for name, text in ("a", "outcome\npass\n"), ("b", "outcome\nfail\n"):
        (tmp_path / f"{name}.csv").write_text(text)
        (attempt,) = read_attempts(store.add(tmp_path / f"{name}.csv", success="pass").folder)
        assert attempt.run.observed_inputs[0].digest == hashlib.sha256(text.encode()).hexdigest()
    assert store.compare().changes.filter(status="changed")["kind", "name"].rows() == [("input", "table")]
