import csv
import json
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rundelta import bundles
from tests.bundles.tables import OBSERVABLES, exactly, table

DIRECTIONS = ["--minimize", "error", "--maximize", "coverage"]


@pytest.fixture
def folders(cli):
    bundles.save_results(table(), "old")
    results = table(configs=[{"\x1b[2J": 1}, {}])
    return [
        bundles.publish_result_bundle(results, "root", observables=OBSERVABLES, provenance={"n": n})
        for n in (1, 2)
    ]


def test_show(cli, folders):
    text = cli("bundle", "show", "root").stdout
    for part in (
        folders[1].name,
        "coverage (maximize, weight 2)",
        '{"n": 2}',
        "\\x1b[2J",
        "written by rundelta",
    ):
        assert part in text
    assert "legacy" in cli("bundle", "show", "old").stdout
    summary = json.loads(cli("bundle", "show", "root", "--json").stdout)
    assert (summary["rows"], summary["observables"][0]["direction"]) == (2, "minimize")
    assert "meta.json is missing" in cli("bundle", "show", "absent", code=1).stderr


def test_verify_reports_each_generation(cli, folders):
    assert "no digests" in cli("bundle", "verify", "old").stdout
    assert cli("bundle", "verify", "root", "--all").stdout.count("ok ") == 2
    (folders[0] / "scores.npz").write_bytes(b"")
    cli("bundle", "verify", "root")
    result = cli("bundle", "verify", "root", "--all", code=1)
    assert [line[:3] for line in result.stdout.splitlines()] == ["bad", "ok "]
    assert "1 of 2 generations" in result.stderr


def test_generations(cli, folders):
    lines = [line.split() for line in cli("bundle", "generations", "root").stdout.splitlines()]
    assert [(line[1], line[-1]) for line in lines] == [(folders[0].name, "UTC"), (folders[1].name, "current")]
    listed = json.loads(cli("bundle", "generations", "root", "--json").stdout)
    assert [each["path"] for each in listed] == list(map(str, folders))


def test_export(cli, folders):
    cli("bundle", "export", "root", "all.parquet", "--all")
    assert_frame_equal(pl.read_parquet("all.parquet"), bundles.load_frame("root", all_generations=True))
    cli("bundle", "export", "root", "plain", "--legacy")
    assert exactly(bundles.load_results("plain")) == exactly(bundles.load_results("root"))
    assert "'.parquet', '.csv'" in cli("bundle", "export", "root", "x.doc", code=1).stderr
    cli("bundle", "export", "root", "x", "--legacy", "--all", code=2)


def test_csv_keeps_text_as_text(cli):
    frame = pl.DataFrame({"=name": ["=1+1", "a-b"], "x": [-1.5, None], "tags": [["a"], None]})
    bundles.save_frame(frame, "b", observables={"x": "minimize"})
    cli("bundle", "export", "b", "b.csv")
    rows = list(csv.reader(Path("b.csv").read_text().splitlines()))
    assert rows == [["'=name", "x", "tags"], ["'=1+1", "-1.5", '["a"]'], ["a-b", "", ""]]


@pytest.mark.parametrize("paths", [["old"], ["old", "new"]])
def test_migrate(cli, folders, paths):
    cli(
        "bundle",
        "migrate",
        *paths,
        *DIRECTIONS,
        "--weight",
        "coverage",
        "2",
        "--provenance",
        '{"model": "m"}',
    )
    bundle = bundles.load_result_bundle(paths[-1])
    assert exactly(bundle.results) == exactly(table())
    assert (bundle.observables, bundle.provenance["caller"]) == (tuple(OBSERVABLES), {"model": "m"})
    assert Path("old/scores.npz").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["old", "--minimize", "error"], "name each score once"),
        (["old", *DIRECTIONS, "--maximize", "error"], "name each score once"),
        (["old", *DIRECTIONS, "--weight", "nope", "1"], "the scores are 'error', 'coverage'"),
        (["old", *DIRECTIONS, "--provenance", "{"], "JSON object"),
        (["old", "root", *DIRECTIONS], "never overwritten"),
        (["root", *DIRECTIONS], "already version 1"),
    ],
)
def test_migrate_refusals(cli, folders, arguments, message):
    assert message in cli("bundle", "migrate", *arguments, code=1).stderr


def test_show_cuts_a_long_line_that_json_keeps(cli):
    frame, said = pl.DataFrame({"size": [1], "error": [0.5]}), {"note": "x" * 5000}
    bundles.publish_frame(frame, "long", observables={"error": "minimize"}, provenance=said)
    last = cli("bundle", "show", "long").stdout.splitlines()[-1]
    assert (len(last) < 250, last.endswith("x… (whole in --json)")) == (True, True)
    assert said["note"] in cli("bundle", "show", "long", "--json").stdout
