"""Whatever can be compared in a store can be saved, read back, verified, redone, pruned and published."""

import json
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import rundelta as rd
from rundelta.artifacts import identity
from tests.artifacts.stores import episodes

FRAMES = ("cells", "overall", "slices", "coverage", "findings")
TIMED = {"axes": ["task", "load"], "pair_by": "trial", "time": "steps"}
# The two sides, the settings, and whether the result is complete by the format.
CASES = {
    "measures": ("a1", "b1", {"measures": ["cost:lower", "cost:lower:p90", "cheap:higher"]}, True),
    "a union": ("a1", "b1", {"events": [], "failures": ["crash", "hang"], "tolerate": "20%"}, True),
    "two successes": ("a1", "b1", {"success": ["pass", "hang"]}, False),
    "errors fail": ("a1", "b1", {"errors": "fail"}, False),
    "filtered": ("a1", "b1", {"where": "load > 2", "slice_by": "team"}, False),
    "regrouped": ("a1", "b1", {"axes": ["task"], "bins": {"cost": 2}, "pair_by": False}, False),
    "a budget": ("a1", "b1", {"budget": 900}, False),
    "groups": ("a*", ["b1", "b2"], {"measures": "cost:lower"}, False),
    "only measures": ("m1", "m2", {}, False),
}


def table(broken, shift=0):
    hangs = (pl.col("trial") + shift) % 10 == 9
    return episodes(broken, tasks=("a", "Zürich")).with_columns(
        outcome=pl.when(hangs).then(pl.lit("hang")).otherwise("outcome"),
        cost=pl.col("cost") + shift / 100,
        cheap=pl.col("cost") < 3,
        team=pl.col("task") + "s",
    )


@pytest.fixture(scope="module")
def _runs(tmp_path_factory):
    store = rd.Store(tmp_path_factory.mktemp("every"))
    for name, broken, shift in ("a1", 0, 0), ("a2", 1, 1), ("b1", 20, 0), ("b2", 19, 1):
        store.add(table(broken, shift), name, **TIMED, failures="crash")
    for name, broken in ("m1", 0), ("m2", 20):
        store.add(
            table(broken).select("task", "load", "cost"), name, axes=["task", "load"], measures="cost:lower"
        )
    return store.root


@pytest.fixture
def store(_runs, tmp_path):
    return rd.Store(shutil.copytree(_runs, tmp_path / "store"))


def open_as_prove_does(root):
    """The files that its dashboard reads, by `core/_views.py`. Returns the ids of the artifacts that it sees."""
    folders = [
        folder for kind in ("comparison", "check") for folder in root.glob(f".poisson/artifacts/{kind}/*")
    ]
    for folder in folders:
        before, after = json.loads((folder / "artifact.json").read_bytes())["inputs"]["runs"]
        assert (root / before).is_dir() and (root / after).is_dir()
        for event, entry in json.loads((folder / f"{folder.parent.name}.json").read_bytes())[
            "by_event"
        ].items():
            charts = [f"{cell['config_hash']}/incidence" for cell in entry["cells"]]
            for chart in "heatmap", "differences", "limits", *charts:
                assert (folder / f"charts/{chart}-{event}.svg").read_text(encoding="utf-8")
                assert json.loads((folder / f"charts/{chart}-{event}.json").read_bytes())["rows"]
    return [folder.name for folder in folders]


@pytest.mark.parametrize("case", CASES)
def test_the_round_trip(store, tmp_path, case):
    before, after, settings, complete = CASES[case]
    fresh = store.compare(before, after, permutations=50, **settings)
    saved = store.load(fresh.save().id)
    assert (saved.id, saved.kind, saved.runs, saved.names) == (
        fresh.id,
        "comparison",
        fresh.runs,
        fresh.names,
    )
    assert open_as_prove_does(store.root) == [saved.id] * complete
    for name in FRAMES:
        assert_frame_equal(getattr(saved, name), getattr(fresh, name), check_exact=True)
    assert_frame_equal(store.sql("FROM cells").drop("artifact_id"), fresh.cells)
    assert saved.sentence in saved.to_markdown() and "<svg" in saved.to_html()
    assert store.verify(recompute=True).rows() == []

    again = store.recompute(artifacts=True, workers=1).row(0, named=True)
    assert (again["status"], again["artifact_id"], again["after_name"]) == (
        "up to date",
        saved.id,
        fresh.names[1],
    )
    (redone,) = store.recompute(artifacts=True, q=0.2, tables_only=True, publish=tmp_path / "all")[
        "artifact_id"
    ]
    assert_frame_equal(store.load(redone).overall, store.compare(before, after, q=0.2, **settings).overall)
    assert store.prune(any_settings=True) == [saved.id]

    event, delta = fresh.overall.select("event", "delta").row(-1)
    assert rd.bundles.load_frame(tmp_path / "all")[f"{event}.delta"].item() == delta
    store.load(redone).publish(tmp_path / "one")
    published = rd.bundles.load_frame(tmp_path / "one")[f"{event}.delta"]
    assert published.to_list() == fresh.cells.filter(event=event)["delta"].to_list()


def test_a_check_is_complete_or_under_our_kind(store):
    for name, broken in ("x", 0), ("y", 20):
        store.add(table(broken).drop("steps"), name, axes=["task", "load"], failures="crash")
    timed, untimed = store.check("a1", "b1").save(), store.check("x", "y").save()
    assert open_as_prove_does(store.root) == [timed.id]
    assert store.sql("SELECT DISTINCT kind FROM artifacts").item() == untimed.kind == "check"
    assert (untimed.folder.parent.name, untimed.exit_code) == ("rundelta.check", 4)


def test_an_event_whose_name_is_no_files_is_under_our_kind(store):
    for name in "x", "y":
        store.add(episodes(failure="a/b"), name, **TIMED, failures="a/b")
    assert store.compare("x", "y").save().folder.parent.name == "rundelta.comparison"


def test_a_large_result_keeps_its_tables_and_makes_the_rest_on_request(store, monkeypatch):
    monkeypatch.setattr(identity, "MOST_CELLS", 3)
    fresh = store.compare("a1", "b1", measures="cost:lower")
    saved = store.load(store.recompute("a1", runs=["b1"], measures="cost:lower")["artifact_id"].item())
    assert saved.tables_only and saved.id == fresh.id
    assert {path.name for path in saved.folder.iterdir()} == {
        "artifact.json",
        *(f"{name}.parquet" for name in FRAMES),
    }
    assert saved.to_json() == fresh.to_json() and saved.document["tree"] and saved.fragility.count
    assert saved.details == [tuple(line) for line in fresh.document["detail"]]
    assert saved.chart("incidence", "crash").svg == fresh.chart("incidence", "crash").svg
    assert_frame_equal(saved.conditions, store.sql("FROM conditions"))
    assert_frame_equal(saved.conditions.drop("artifact_id"), fresh.conditions.drop("artifact_id"))
    assert store.verify(recompute=True).rows() == []
    shutil.rmtree(store.root / saved.runs[0])
    assert "worse" in str(store.load(saved.id)).lower() and "<svg" in store.load(saved.id).to_html()
    with pytest.raises(rd.StoreError, match="without its run"):
        store.load(saved.id).to_json()


def test_a_measure_in_the_long_table_the_json_and_a_bundle(store, tmp_path):
    result, plain = store.compare("a1", "b1", measures="cost:lower:median"), store.compare("a1", "b1")
    rows = result.conditions.filter(event="cost:median", condition='{"load":1.0,"task":"Zürich"}')
    assert rows.filter(metric="value")["arm", "value"].rows() == [("a", 2.45), ("b", 3.45)]
    assert not {"rate", "share", "events"} & {*rows["metric"]}
    assert [(cell["event"], cell["value_b"]) for cell in result.document["other_cells"]] == [
        ("cost:median", 3.45)
    ] * 4
    for document in result.document, plain.document:
        for cell in document["by_event"]["crash"]["cells"]:
            del cell["counted"]
    assert result.document["by_event"] == plain.document["by_event"]
    result.publish(tmp_path / "bundle")
    bundle = rd.bundles.load_result_bundle(tmp_path / "bundle")
    assert {one.name: one.direction.value for one in bundle.observables}["cost:median.value_b"] == "minimize"


def test_runs_with_only_measures_have_none_of_the_formats_cells(store):
    result = store.compare("m1", "m2")
    assert [result.document[key] for key in ("by_event", "intervals", "n_tests", "tree")] == [{}, [], 0, None]
    for part in "fragility", "tree":
        with pytest.raises(rd.InputError, match="only measures"):
            getattr(result, part)


def test_a_saved_result_gives_its_episodes_while_the_runs_are_there(store):
    fresh = store.compare("a1", "b1", where="load > 2")
    saved = fresh.save()
    assert saved.flips.height == 18 and saved.flips.equals(fresh.flips)
    assert saved.episodes("task = 'a'").equals(fresh.episodes("task = 'a'"))


def test_the_two_sides_of_groups_tell_results_apart(store):
    one, other = store.compare("a1,a2", "b1").save(), store.compare("a1", "a2,b1").save()
    assert one.id != other.id and store.prune() == []
    assert store.compare(*one.runs).save().id == one.id
    assert sorted(store.remove("a2").results) == sorted([one.id, other.id])


def test_an_id_outlives_compact(tmp_path):
    store = rd.Store(tmp_path)
    for name, broken in ("a", 0), ("b", 9):
        with store.record(name, axes="task", failures="crash") as recorder:
            for rows in episodes(broken).select("task", "outcome").iter_slices(45):
                recorder.extend(rows.to_dicts())
                recorder.flush()
    saved, unsaved = store.compare().save(), store.check()
    assert store.compact()["parts_after"].to_list() == [1, 1]
    assert unsaved.save().id == store.check().id and store.compare().id == saved.id
    assert store.recompute(artifacts=True)["status"].to_list() == ["up to date"] * 2
    assert store.verify(recompute=True).rows() == []


def test_recompute_takes_measures_and_the_episode_options(store, cli):
    words = "--pair", "a1", "b1", "--measure", "cost:lower", "--where", "load > 2", "--pooled", "--json"
    (job,) = json.loads(cli("recompute", "--store", store.root, *words).stdout)
    assert (
        job["artifact_id"] == store.compare("a1", "b1", measures="cost:lower", where="load > 2", axes=[]).id
    )
