import json
import struct
import sys
from pathlib import Path

import polars as pl
import pytest

import rundelta as rd
from tests.trackers.example import COLUMNS, ODD, SECRET, episodes, files_in


@pytest.fixture(scope="module", autouse=True)
def wandb():
    yield (module := pytest.importorskip("wandb"))
    module.teardown()


def records(path):
    """An offline run is a LevelDB log of protocol buffers: chunks in blocks of 32 KiB, after a 7-byte header."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pending = path.read_bytes(), 7, b""
    while at < len(data):
        if (left := -at % 32768) < 7:
            at += left
        _, size, kind = struct.unpack_from("<IHB", data, at)
        pending, at = pending + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # a whole record, or its last chunk
            yield Record.FromString(pending)
            pending = b""


class Offline:
    """What `wandb sync` would send for one run."""

    def __init__(self, directory, run_id):
        (self.folder,) = Path(directory).glob(f"wandb/offline-run-*-{run_id}")
        self.records = list(records(self.folder / f"run-{run_id}.wandb"))
        self.run = self._all("run")[0]
        self.config, self.summary = (self._values(kind) for kind in ("config", "summary"))
        (artifact,) = (one for one in self._all("artifact") if one.type.startswith("poisson-"))
        self.files = {file.path: Path(file.local_path).read_bytes() for file in artifact.manifest.contents}

    def _all(self, kind):
        return [getattr(record, kind) for record in self.records if record.HasField(kind)]

    def _values(self, kind):
        return {item.key: json.loads(item.value_json) for one in self._all(kind) for item in one.update}

    def media(self, key):
        items = (item for one in self._all("history") for item in one.item)
        (path,) = (item.value_json for item in items if list(item.nested_key) == [key, "path"])
        return (self.folder / "files" / json.loads(path)).read_text()

    def table(self, key, schema):
        table = json.loads(self.media(key))
        assert table["columns"] == list(schema)
        return pl.DataFrame(table["data"], schema, orient="row")


@pytest.fixture(scope="module")
def exported(example, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wandb")
    sent = example[0].export("wandb", project="evals", offline=True, directory=directory)
    return directory, [Offline(directory, run) for run in sent["tracker_run"]]


def test_a_run(exported, example):
    sent = exported[1][0]
    assert (sent.run.display_name, sent.run.project) == ("before", "evals")
    assert (sent.config["axis.task"], sent.summary["run_id"]) == (["refund", "search"], example[1].runs[0])
    assert (sent.summary["rate/failure"], sent.summary["outcome/crash"]) == (5 / 40, 2 / 40)
    assert sent.files.keys() == {"run.json", "events.jsonl"}


def test_a_comparison(exported, example):
    sent, saved = exported[1][2], example[1]
    assert (sent.summary["verdict"], sent.summary["crash/overall/delta"]) == ("worse", pytest.approx(0.7))
    assert (sent.config["before_run_id"], sent.config["after_run_id"]) == saved.runs
    assert sent.table("conditions", saved.conditions.schema).equals(saved.conditions)
    assert sent.media("charts/heatmap-crash") == (saved.folder / "charts/heatmap-crash.svg").read_text()
    assert sent.files == files_in(saved.folder)


def test_a_check(exported, example):
    sent, saved = exported[1][3], example[2]
    assert sent.summary["passed"] is False
    assert sent.table("conditions", saved.conditions.schema).equals(saved.conditions)


def test_nothing_private_is_sent(exported, example):
    for sent in exported[1]:
        everything = repr((sent.records, sent.files, files_in(sent.folder / "files")))
        for private in SECRET, str(example[0].root), sys.prefix, str(Path.cwd()):
            assert private not in everything
        kinds = {record.WhichOneof("record_type") for record in sent.records}
        assert not kinds & {"stats", "output", "output_raw"}
        assert (sent.run.host, sent.run.git.commit) == ("rundelta", "")
        assert all(path.startswith("media/") for path in files_in(sent.folder / "files"))


def test_a_second_export_sends_nothing(exported, example, cli):
    place = "--project", "evals", "--offline", "--directory", exported[0]
    result = cli("export", "wandb", "--store", example[0].root, *place)
    assert result.stdout.count("up to date") == len(list(exported[0].glob("wandb/offline-run-*"))) == 4


def test_another_project_gets_its_own_copy(example, tmp_path):
    for project in "one", "two":
        sent = example[0].export("wandb", runs=["after"], project=project, offline=True, directory=tmp_path)
        assert sent["status"].item() == "exported"


def test_a_table_past_the_row_limit_is_split(tmp_path, wandb):
    store = rd.Store(tmp_path / "runs")
    for crashes in 2, 30:
        store.add(episodes(crashes, [f"task {number}" for number in range(210)]), **COLUMNS)
    saved = store.check().save()
    assert saved.conditions.height > wandb.Table.MAX_ROWS
    row = store.export("wandb", artifacts=[saved.id], offline=True, directory=tmp_path).row(0, named=True)
    sent = Offline(tmp_path, row["tracker_run"])
    pages = [sent.table(key, saved.conditions.schema) for key in ("conditions", "conditions_2")]
    assert pl.concat(pages).equals(saved.conditions)
    assert "split into 2 tables" in row["notes"]


def test_the_callers_own_run_goes_on(example, tmp_path, wandb):
    quiet = dict.fromkeys(("x_disable_stats", "x_disable_meta", "x_disable_machine_info", "silent"), True)
    with wandb.init(mode="offline", dir=tmp_path, settings=wandb.Settings(**quiet, console="off")) as own:
        example[0].export("wandb", runs=["after"], offline=True, directory=tmp_path)
        assert wandb.run is own
        own.log({"loss": 1})


def test_a_renamed_event_is_noted(example, tmp_path):
    store, saved = example[:2]
    sent = store.export("wandb", artifacts=[saved.id], offline=True, directory=tmp_path).row(0, named=True)
    summary = Offline(tmp_path, sent["tracker_run"]).summary
    assert summary["notes"] == sent["notes"]
    assert sent["notes"].removeprefix(f"the name {ODD!r} is keyed ") + "/overall/delta" in summary


def test_command_says_when_there_is_nothing_to_send(cli, tmp_path):
    result = cli("export", "wandb", "--offline", "--store", tmp_path)
    assert (result.stdout, result.stderr) == ("", "the store has nothing to export\n")
