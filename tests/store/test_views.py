import json
from concurrent.futures import ThreadPoolExecutor

import duckdb
import polars as pl
import pytest

import rundelta as rd
from tests.stores import episodes, failing, snapshot, write_part, write_run

ROWS = episodes({"load": 0.5, "task": "a"}, ["ok", "fail", None]) + episodes(
    {"load": 2.0, "task": "b"}, ["ok"]
)


@pytest.fixture
def store(tmp_path):
    write_run(tmp_path, "r1", ROWS, name="before")
    write_run(tmp_path, "r2", ROWS[:2], name="after")
    return rd.Store(tmp_path)


def test_axes_are_typed_columns_in_both_engines(store):
    query = "SELECT load, task, outcome FROM episodes WHERE run_name = 'before' ORDER BY ALL"
    expected = [(0.5, "a", "fail"), (0.5, "a", "ok"), (0.5, "a", None), (2.0, "b", "ok")]
    assert store.sql(query).rows() == expected
    lazy = store.episodes("before").select("load", "task", "outcome")
    assert lazy.sort(pl.all(), nulls_last=True).collect().rows() == expected


def test_lazy_frames_filter_limit_and_join(store):
    before, after = store.episodes("before"), store.episodes("after")
    assert before.join(after, ["config_hash", "replicate_index"]).collect().height == 2
    assert store.episodes().filter(task="b").head(1).collect()["run_name"].to_list() == ["before"]
    assert store.episodes().head(5).filter(run_id="r2").collect().height == 1
    assert store.episodes().head(5).select(pl.len()).collect().item() == 5
    assert store.episodes().filter(run_name="after").select("outcome").collect().height == 2
    assert store.episodes().filter(run_name="nobody").collect().is_empty()


def test_outcome_counts_and_sums_are_plain_integers(store):
    counts = store.sql("SELECT run_name, sum(episodes) AS n FROM outcome_counts GROUP BY ALL ORDER BY n")
    assert counts.rows() == [("after", 2), ("before", 4)]
    assert counts["n"].dtype == pl.Int64


def test_types_that_polars_lacks_arrive_as_text(store):
    found = store.sql(
        "SELECT max(created_at) - min(created_at) AS took, 'a'::BLOB, union_value(x := 1), 2 FROM runs"
    )
    assert found.rows() == [("00:00:01", "a", "1", 2)] and found.columns[0] == "took"


def test_a_frame_joins_in_and_functions_are_there(store):
    owners = pl.DataFrame({"task": ["b"], "team": ["x"]})
    assert store.sql("SELECT team FROM episodes JOIN owners USING (task)", owners=owners).item() == "x"
    assert store.sql("SELECT mcnemar_p(0, 5)").item() == 0.0625
    assert store.connect().cursor().sql("SELECT count(*), mcnemar_p(0, 5) FROM runs").fetchall() == [
        (2, 0.0625)
    ]


def test_parts_of_every_width_mix(tmp_path):
    folder = write_run(tmp_path, "r", [], axis_types={"task": "categorical"})
    for number, width in enumerate((13, 16, 15)):
        write_part(
            folder, episodes({"task": "a"}, ["ok"], start=number, case_id="c", trace="t"), number, width
        )
    (folder / "episodes" / "part-00003.parquet.tmp").write_text("half")
    found = rd.Store(tmp_path).sql("SELECT trace, case_id FROM episodes ORDER BY replicate_index")
    assert found.rows() == [(None, None), ("t", "c"), ("t", None)]


def test_a_thousand_tiny_parts(tmp_path):
    write_run(tmp_path, "r", episodes({"task": "a"}, failing(300, 1000)), part_rows=1)
    assert rd.Store(tmp_path).compare("r", "r").cells["n_a", "events_a"].row(0) == (1000, 300)


def test_empty_stores_and_runs_have_every_column(tmp_path):
    store = rd.Store(tmp_path)
    assert "name" in store.runs().columns and store.runs().is_empty()
    write_run(tmp_path, "r", [], status=None)
    assert store.runs()["status"].to_list() == ["partial"]
    for view in ("episodes", "outcome_counts", "run_events"):
        assert store.sql(f"SELECT run_id FROM {view}").is_empty()
    assert "outcome" in store.episodes("r").collect().columns


def test_other_tools_files_are_passed_over_and_reading_changes_nothing(store):
    (store.root / "notes.txt").write_text("x")
    (store.root / "half" / "episodes").mkdir(parents=True)
    (store.root / "half" / "episodes" / "part-00000.parquet").write_text("no manifest, so no run")
    before = snapshot(store.root)
    assert store.sql("SELECT count(*) FROM episodes").item() == 6
    store.compare("before", "after").to_json()
    assert snapshot(store.root) == before


def test_torn_blank_and_unreadable_event_lines_are_skipped(store):
    line = {
        "schema": "poisson.run-event/1",
        "at": "2026-10-14T03:53:39.591064Z",
        "kind": "note",
        "detail": {"a": 1},
    }
    whole = json.dumps(line).encode()
    (store.root / "r1" / "events.jsonl").write_bytes(whole + b"\n\n{oops\xff\n[1]\n" + whole + b"\n" + whole)
    events = store.sql("SELECT run_name, line, kind, detail ->> 'a', \"at\"::VARCHAR FROM run_events")
    assert events.rows() == [("before", n, "note", "1", "2026-10-14 03:53:39.591064") for n in (1, 5)]
    (store.root / "r2" / "events.jsonl").write_text(
        json.dumps(line | {"schema": "poisson.run-event/2"}) + "\n"
    )
    with pytest.raises(rd.RundeltaError, match=r"run-event/2.*run-event/1.*upgrade"):
        store.sql("FROM run_events")


@pytest.mark.parametrize("damaged", ["episodes/part-00000.parquet", "manifest.json"])
def test_a_damaged_run_stops_only_the_queries_that_include_it(store, damaged):
    path = store.root / "r1" / damaged
    path.write_bytes(path.read_bytes()[:-20])
    for keep in ("run_name = 'after'", "run_id <> 'r1'"):
        assert store.sql(f"SELECT count(*) FROM episodes WHERE {keep}").item() == 2
        assert store.sql(f"SELECT sum(episodes) FROM outcome_counts WHERE {keep}").item() == 2
    assert (
        store.episodes("after").collect().height == store.episodes().filter(run_id="r2").collect().height == 2
    )
    assert store.runs().height == 2
    for everything in (lambda: store.sql("FROM episodes"), lambda: store.compare("r1", "r2")):
        with pytest.raises(rd.RundeltaError, match=damaged):
            everything()
    with pytest.raises(Exception, match=damaged):
        store.episodes().collect()


@pytest.mark.parametrize("folder", ["a b", "r[1]", "it's", 'q"q', "task=7", "st*r", "{{parts}}", "é"])
def test_any_path_works(tmp_path, folder):
    write_run(tmp_path / "r1", "decoy", ROWS)
    for run_id in (folder, "other"):
        write_run(tmp_path / folder, run_id, ROWS)
    store = rd.Store(tmp_path / folder)
    assert store.sql("SELECT DISTINCT task FROM episodes ORDER BY 1")["task"].to_list() == ["a", "b"]
    assert store.episodes(folder).collect()["run_id"].to_list() == [folder] * 4
    assert store.compare(folder, "other").cells["n_a"].sum() == 3


@pytest.mark.parametrize("runs_a_scan", [2, 500])
def test_any_run_name_comes_back_whole(tmp_path, monkeypatch, runs_a_scan):
    monkeypatch.setattr("rundelta.store.views._RUNS_A_SCAN", runs_a_scan)
    names = {"a": "b", "b": "/a\\ 100% + é'", "a=b": "a"}
    for run_id, name in names.items():
        write_run(tmp_path, run_id, ROWS, name=name)
    assert dict(rd.Store(tmp_path).sql("SELECT run_id, run_name FROM episodes").rows()) == names


def test_awkward_axis_names_keep_their_values(tmp_path):
    config = {
        "Mu": "big",
        "mu": "small",
        "outcome": "x",
        "p": 1.0,
        "a'\"/~b": "y",
        "*": "z",
        "^.*$": "w",
        "n": 5.0,
    }
    types = dict.fromkeys(config, "categorical") | {"p": "continuous"}
    write_run(tmp_path, "r", episodes(config, ["ok", "fail"]), axis_types=types)
    store = rd.Store(tmp_path)
    row = store.sql("FROM episodes").row(0, named=True)
    assert [row[name] for name in ("Mu", "axis_mu", "axis_outcome", "a'\"/~b", "n")] == [
        "big",
        "small",
        "x",
        "y",
        "5",
    ]
    cell = store.compare("r", "r").cells.row(0, named=True)
    assert [cell[name] for name in ("axis_p", "outcome", "axis_*", "axis_^.*$")] == [1.0, "x", "z", "w"]


def test_the_printed_views_work_in_plain_duckdb(store, cli):
    with duckdb.connect() as plain:
        plain.execute(cli("sql", "--print-views", "--store", store.root).stdout)
        assert plain.sql("SELECT sum(episodes) FROM outcome_counts WHERE task = 'a'").fetchall() == [(5,)]


def test_one_store_serves_many_threads(store):
    def work(_):
        return store.compare().to_json(), store.sql("FROM episodes").height, store.episodes().collect().height

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(work, range(12))) == {work(0)}
