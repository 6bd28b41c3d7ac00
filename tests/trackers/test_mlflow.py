import json
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import polars as pl
import pytest

import rundelta as rd
from rundelta.trackers.tracker import safe_key
from tests.trackers.example import COLUMNS, ODD, SECRET, episodes, files_in


class Server:
    """One experiment in MLflow on SQLite."""

    def __init__(self, folder, experiment):
        self.folder, self.place = folder, {"uri": f"sqlite:///{folder}/mlflow.db", "experiment": experiment}
        self.client = pytest.importorskip("mlflow").MlflowClient(self.place["uri"])
        self.experiment = self.client.create_experiment(experiment, str(folder / experiment))

    def export(self, store, **options):
        return store.export("mlflow", **self.place, **options)

    def runs(self):
        return self.client.search_runs([self.experiment])

    def files(self, run):
        return files_in(Path(run.info.artifact_uri.removeprefix("file://")))

    def metrics(self, run):
        with closing(sqlite3.connect(self.folder / "mlflow.db")) as database:
            text = "SELECT key, step, value FROM metrics WHERE run_uuid = ?"
            return sorted(database.execute(text, [run.info.run_id]))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("mlflow")


@pytest.fixture
def server(folder, request):
    return Server(folder, request.node.name)


@pytest.fixture(scope="module")
def exported(folder, example):
    server = Server(folder, "example")
    sent = server.export(example[0])
    return server, sent, [server.client.get_run(run) for run in sent["tracker_run"]]


def amend(run, **own):
    manifest = json.loads((run.folder / "manifest.json").read_text())
    manifest["environment"]["rundelta"] |= own
    (run.folder / "manifest.json").write_text(json.dumps(manifest))


def overall_of(saved):
    metrics = ["value_a", "value_b", "delta", "relative", "ci_lo", "ci_hi", "p"]
    overall = saved.overall.unpivot(metrics, index="event").drop_nulls().rows()
    return sorted((f"{safe_key(event)}/overall/{metric}", 0, x) for event, metric, x in overall)


def metrics_of(saved):
    table = saved.conditions.drop_nulls("value")["event", "condition_hash", "metric", "arm", "value"]
    rows = [(f"{safe_key(e)}/{c}/{metric}", int(arm == "b"), x) for e, c, metric, arm, x in table.rows()]
    return sorted(rows + overall_of(saved))


def test_a_run(exported, example):
    server, _, (run, *_) = exported
    assert (run.info.run_name, run.info.status) == ("before", "FINISHED")
    assert run.data.tags["poisson.tool"] == "rundelta"
    assert run.data.tags["poisson.run_id"] == example[1].runs[0]
    assert (run.data.params["conditions"], run.data.params["axis.task"]) == ("2", '["refund","search"]')
    assert run.data.metrics == {
        "rate/errored": 0,
        "rate/failure": 5 / 40,
        "outcome/crash": 2 / 40,
        f"outcome/{safe_key(ODD)}": 3 / 40,
        "outcome/ok": 35 / 40,
    }
    files = server.files(run)
    assert json.loads(files["run.json"])["conditions"] == [{"task": "refund"}, {"task": "search"}]
    last = json.loads(files["events.jsonl"].splitlines()[-1])
    assert last["detail"] == {"status": "partial", "kept": 3, "error": "withheld"}


def test_a_comparison(exported, example):
    (server, sent, runs), saved = exported, example[1]
    tags, params = runs[2].data.tags, runs[2].data.params
    assert (tags["poisson.kind"], tags["poisson.verdict"]) == ("comparison", "worse")
    assert (params["before_run_id"], params["after_run_id"]) == saved.runs
    assert server.metrics(runs[2]) == overall_of(saved)
    assert server.files(runs[2]).items() > files_in(saved.folder).items()
    table = server.client.load_table(server.experiment, "tables/conditions.json", [runs[2].info.run_id])
    assert list(table.columns) == saved.conditions.columns
    assert list(table["condition"]) == list(saved.conditions["condition"])
    assert list(table["value"].dropna()) == pytest.approx(list(saved.conditions["value"].drop_nulls()))
    assert "charts/heatmap-crash.svg" in server.files(runs[2])
    assert f"{ODD!r} is keyed" in sent["notes"][2]


def test_each_conditions_metrics_go_when_asked_for(server, example, cli):
    store, saved, _ = example
    server.export(store, artifacts=saved.id)
    place = "--uri", server.place["uri"], "--experiment", server.place["experiment"]
    asked = cli(
        "export", "mlflow", "--store", store.root, *place, "--artifact", saved.id, "--condition-metrics"
    )
    (run,) = server.runs()
    assert "updated" in asked.stdout and server.metrics(run) == metrics_of(saved)
    assert f"no metric for {saved.conditions['value'].null_count()} nulls" in run.data.tags["rundelta.notes"]
    for again in True, False:
        assert (
            server.export(store, artifacts=saved.id, condition_metrics=again)["status"].item() == "up to date"
        )


def test_rates_and_means_leave_out_errors_and_blanks(server, tmp_path):
    store = rd.Store(tmp_path)
    rows = {
        "outcome": ["pass", "partial", "fail", "fail", "broke"],
        "cost": [1.0, 2.0, 6.0, None, 99.0],
        "cached": [True, False, False, False, True],
    }
    measures = ["cost:lower", "cost:lower:p95", "cached:higher"]
    store.add(pl.DataFrame(rows), axes=[], success=["pass", "partial"], errored="broke", measures=measures)
    server.export(store)
    assert server.runs()[0].data.metrics == {
        "rate/success": 0.5,
        "rate/errored": 0.2,
        "outcome/pass": 0.25,
        "outcome/partial": 0.25,
        "outcome/fail": 0.5,
        "mean/cost": 3,
        "p95/cost": pytest.approx(5.6),
        "mean/cached": 0.25,
    }


def test_the_tables_of_a_groups_measure_go_like_any_result(server, tmp_path):
    store = rd.Store(tmp_path)
    runs = [
        store.add(
            pl.DataFrame({"cost": [least, least + 1.0, least + 5]}), axes=[], measures="cost:lower:median"
        )
        for least in (1.0, 1.0, 4.0)
    ]
    store.compare(runs[:2], runs[2]).save()
    (tables,) = store.recompute(artifacts=True, tables_only=True)["artifact_id"]
    server.export(store, artifacts=[tables])
    (sent,) = server.runs()
    assert [
        sent.data.metrics[f"{safe_key('cost:median')}/overall/{key}"] for key in ("value_a", "value_b")
    ] == [2, 5]
    assert sent.data.params["before_run_id"] == f"{runs[0].id},{runs[1].id}"
    assert sent.data.tags["poisson.kind"] == "comparison"


def test_a_sweep_sends_its_parameters_but_no_secret(server, tmp_path):
    store, parameters = rd.Store(tmp_path), {"retries": 2, "llm": {"model": "small", "api_key": SECRET}}
    run = store.sweep(lambda **_: "pass", {"task": ["a"]}, parameters=parameters, success="pass", quiet=True)
    amend(run, parameters=parameters)  # in the clear, as release 0.1 has them
    server.export(store)
    (sent,) = server.runs()
    assert (sent.data.params["parameter.retries"], sent.data.metrics["rate/success"]) == ("2", 1)
    assert json.loads(sent.data.params["parameter.llm"])["model"] == "small"
    assert SECRET not in repr((sent.data, server.files(sent)))


def test_a_check(exported, example):
    server, _, (*_, run) = exported
    assert [run.data.tags[f"poisson.{key}"] for key in ("kind", "passed", "fail_on")] == [
        "check",
        "false",
        "worse",
    ]
    assert pl.read_parquet(server.files(run)["conditions.parquet"]).equals(example[2].conditions)


def test_nothing_private_is_sent(exported, example):
    server, _, runs = exported
    for run in runs:
        sent = repr((run.data.tags, run.data.params, run.info.user_id, server.files(run)))
        assert SECRET not in sent
        assert str(example[0].root) not in sent
        assert {tag for tag in run.data.tags if tag.startswith("mlflow.")} <= {
            "mlflow.runName",
            "mlflow.loggedArtifacts",
        }


def test_a_second_export_sends_nothing(exported, example):
    server, first, _ = exported
    again = server.export(example[0])
    assert again["status"].to_list() == ["up to date"] * 4
    assert again["tracker_run"].equals(first["tracker_run"])
    assert len(server.runs()) == 4


def test_finds_earlier_exports_past_the_first_page(server, example):
    server.export(example[0], runs=["before"])
    for number in range(25):
        server.client.create_run(
            server.experiment, tags={"poisson.kind": "run", "poisson.run_id": str(number)}
        )
    assert server.export(example[0], runs=["before"])["status"].item() == "up to date"


def test_an_export_that_broke_off_is_completed(server, example, monkeypatch):
    store, saved, _ = example
    with monkeypatch.context() as patch, pytest.raises(rd.RundeltaError, match="MLflow refused"):
        patch.setattr(type(server.client), "log_artifacts", lambda *_: 1 / 0)
        server.export(store, artifacts=[saved.id])
    assert server.export(store, artifacts=[saved.id])["status"].item() == "updated"
    (run,) = server.runs()
    assert server.metrics(run) == overall_of(saved)
    assert server.files(run).items() > files_in(saved.folder).items()


def test_long_names_values_and_tables_lose_nothing(server, tmp_path):
    store, tasks = rd.Store(tmp_path), [f"{number}" + "x" * 300 for number in range(25)]
    for crashes in 2, 30:
        store.add(episodes(crashes, tasks), **COLUMNS)
    sent = server.export(store, runs="latest")
    assert "axis.task is cut to 6,000 characters" in sent["notes"].item()
    assert json.loads(server.files(server.runs()[0])["run.json"])["settings"]["axis.task"] == sorted(tasks)

    saved = store.check().save()
    sent = server.export(store, artifacts=saved.id, most_rows=1000)
    run = server.client.get_run(sent["tracker_run"].item())
    assert "1,800 rows, and goes only as conditions.parquet" in sent["notes"].item()
    assert all("/overall/" in key for key in run.data.metrics)
    assert server.export(store, artifacts=saved.id, most_rows=1000)["status"].item() == "up to date"
    assert server.export(store, artifacts=saved.id, condition_metrics=True)["status"].item() == "updated"
    assert server.metrics(run) == metrics_of(saved)
    assert len(metrics_of(saved)) > 1000  # more than one batch


@pytest.mark.parametrize(("task", "same_run"), [("search", True), ("exchange", False)])
def test_a_run_that_has_grown_stays_one_run(folder, tmp_path, task, same_run):
    server, store = Server(folder, f"grown-{task}"), rd.Store(tmp_path / "runs")

    def record_and_stop(frame):
        with suppress(KeyboardInterrupt), store.record("night", resume=True, **COLUMNS) as recorder:
            for row in frame.iter_rows(named=True):
                recorder.add(**row)
            raise KeyboardInterrupt

    record_and_stop(episodes(2))
    first = server.export(store)["tracker_run"].item()
    record_and_stop(episodes(0, [task]))
    assert server.export(store)["status"].item() == "updated"
    (run,) = server.runs()
    assert (run.info.run_id == first, run.data.tags["poisson.episodes"]) == (same_run, "120")
    assert run.data.metrics["outcome/crash"] == 4 / 120


def test_command_carries_on_past_damage(server, example, cli):
    root = shutil.copytree(example[0].root, "copy")
    Path(root, example[1].folder.relative_to(example[0].root), "conditions.parquet").write_text("altered")
    Path(root, example[1].runs[0], "manifest.json").write_text("{")
    place = "--uri", server.place["uri"], "--experiment", server.place["experiment"]
    result = cli("export", "mlflow", "--store", root, *place, "--json", code=1)
    assert [row["status"] for row in json.loads(result.stdout)] == [
        "exported",
        "refused",
        "refused",
        "exported",
    ]
    assert "its digest is not the one that was saved" in result.stderr
    assert len(server.runs()) == 2


def test_a_deleted_experiment(server, example):
    server.client.delete_experiment(server.experiment)
    with pytest.raises(rd.RundeltaError, match="was deleted"):
        server.export(example[0])


def test_a_renamed_axis_is_noted(server, tmp_path):
    store = rd.Store(tmp_path / "runs")
    store.add(
        episodes(1).rename({"task": "task?"}).filter(pl.col("outcome") != ODD),
        axes=["task?"],
        failures=["crash"],
    )
    sent = server.export(store).row(0, named=True)
    key = sent["notes"].removeprefix("the param 'axis.task?' is keyed ")
    assert server.client.get_run(sent["tracker_run"]).data.params[key] == '["refund","search"]'
