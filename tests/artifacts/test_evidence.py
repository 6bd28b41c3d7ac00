"""Evidence as a view, as what else changed, as provenance, and under verify."""

import hashlib
import shutil

import polars as pl
import pytest

import rundelta as rd
from rundelta.api.evidence import change_lines
from rundelta.store.catalog import Catalog
from tests.artifacts.stores import episodes, snapshot


def agent(task, seed):
    return "pass" if seed % 3 else "fail"


@pytest.fixture
def swept(tmp_path):
    store = rd.Store(tmp_path / "swept")
    for name, heat in ("cold", 0.25), ("hot", 0.75):
        parameters = {"heat": heat, "model": "PLANTED"}
        with store.record(name, axes=["task"], success="pass", parameters=parameters) as run:
            for trial in range(20):
                run.add(outcome="pass" if trial % 3 else "fail", task="ab"[trial % 2])
    return store


def test_the_view_queries_facts_across_runs(swept):
    heats = swept.sql("select distinct run_name, number from evidence where name = 'heat' order by 2")
    assert heats.rows() == [("cold", 0.25), ("hot", 0.75)]
    versions = swept.sql("select distinct value from evidence where kind = 'package' and name = 'rundelta'")
    assert versions.item() == rd.__version__
    digests = {hashlib.sha256(path.read_bytes()).hexdigest() for path in swept.root.glob("*/evidence/*")}
    assert set(swept.sql("select digest from evidence")["digest"]) == digests


def test_what_else_changed_tells_unknown_from_unchanged(swept, cli):
    changes = swept.compare().changes
    assert changes.filter(status="changed").rows() == [("parameter", "heat", "changed", "0.25", "0.75")]
    assert changes.filter(name="model")["status"].item() == "unchanged"
    assert changes.filter(kind="input")["status"].item() == "unknown"
    shown = cli("diff", "--store", swept.root).stdout
    assert "changed   parameter heat: 0.25 -> 0.75\nsame      " in shown and "\nunknown   " in shown
    shutil.rmtree(Catalog.read(swept.root).find("cold").folder / "evidence")
    assert set(swept.compare().changes["status"]) == {"unknown"}
    assert set(rd.compare(episodes(), episodes(), success="pass").changes["status"]) == {"unknown"}


def test_many_packages_hide_no_other_change():
    rows = [("package", f"p{n}", "changed", "1", "2") for n in range(40)] + [
        ("seed", "s", "changed", "1", "2")
    ]
    lines = change_lines(pl.DataFrame(rows, ["kind", "name", "status", "before", "after"], orient="row"))
    assert [text for _, text in lines[-2:]] == ["seed s: 1 -> 2", "and 36 more: see the view evidence"]


def test_evidence_stays_out_of_artifacts_and_the_dashboard(swept, cli):
    result = swept.compare()
    assert result.save().changes.equals(result.changes)
    for shown in result.to_html(), result._repr_html_(), result.save().to_html():
        assert "parameter heat: 0.25 -&gt; 0.75" in shown and "PLANTED" not in shown
    texts = [result.to_json()]
    texts += [cli("diff", "--store", swept.root, "--markdown").stdout]
    texts += [data.decode(errors="ignore") for data, _ in snapshot(swept.root / ".poisson").values()]
    assert not any("PLANTED" in text or "parameter heat" in text for text in texts)


def test_a_plan_that_was_altered_breaks_its_binding(swept, cli):
    assert swept.verify().is_empty()
    plan = Catalog.read(swept.root).find("cold").folder / "evidence/plan-0001.json"
    plan.write_text(plan.read_text().replace("0.25", "0.75"))
    assert swept.verify()["check"].to_list() == ["evidence"]
    assert swept.sql("select run_name from evidence where kind = 'problem'").item() == "cold"
    assert "run-0001.json is damaged" in cli("diff", "--store", swept.root).stdout


def test_a_resumed_run_gets_a_new_artifact_and_the_old_one_still_recomputes(tmp_path):
    store, options = rd.Store(tmp_path), {"replicates": 10, "success": "pass"}
    store.sweep(agent, {"task": ["a", "b"]}, name="whole", **options)
    store.sweep(agent, {"task": ["a", "b"]}, name="cut", max_rollouts=12, **options)
    early = store.check("whole", "cut").save()
    store.sweep(agent, resume="cut")
    late = store.check("whole", "cut").save()
    assert (early.cells["n_b"].sum(), late.cells["n_b"].sum()) == (12, 20)
    assert store.verify(recompute=True).rows() == []
    assert set(store.load(early.id).changes["status"]) == {"unknown"}


def test_publishing_gives_directions_and_provenance(swept, tmp_path):
    result = swept.compare(failures=["fail"])
    result.publish(tmp_path / "bundle")
    bundle, frame = (
        rd.bundles.load_result_bundle(tmp_path / "bundle"),
        rd.bundles.load_frame(tmp_path / "bundle"),
    )
    directions = {observable.name: observable.direction.value for observable in bundle.observables}
    assert (directions["pass.delta"], directions["fail.share_b"]) == ("maximize", "minimize")
    assert (
        frame.select("task", "fail.share_b").rows()
        == result.cells.filter(event="fail").select("task", "share_b").rows()
    )
    caller, saved = bundle.provenance["caller"], result.save()
    assert (caller["artifact_id"], *(run["run_id"] for run in caller["runs"])) == (saved.id, *saved.runs)
    folder = swept.root / saved.runs[0] / "evidence"
    digests = {
        kind: hashlib.sha256((folder / f"{kind}-0001.json").read_bytes()).hexdigest()
        for kind in ("plan", "run")
    }
    assert caller["runs"][0]["evidence"] == [digests]
    saved.publish(tmp_path / "bundle")
    assert rd.bundles.load_result_bundle(tmp_path / "bundle").provenance["caller"] == caller
    assert rd.bundles.load_frame(tmp_path / "bundle").equals(frame)


def test_publishing_needs_kinds_and_no_store(tmp_path):
    with pytest.raises(rd.InputError, match="success="):
        rd.compare(episodes(), episodes(9), axes=["task"]).publish(tmp_path / "bundle")
    before, after = (episodes(broken).rename({"task": "pass.delta"}) for broken in (0, 9))
    rd.compare(before, after, axes=["pass.delta"], success="pass").publish(tmp_path / "bundle")
    assert (
        rd.bundles.load_frame(tmp_path / "bundle").filter(pl.col("pass.delta") < 0)["axis_pass.delta"].item()
        == "a"
    )
