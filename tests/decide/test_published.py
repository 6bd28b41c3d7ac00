"""Other tools' published values, and figures computed from real evaluations."""

import json

import polars as pl
import pytest

import rundelta as rd
from tests.stores import episodes, write_run

RELATIVE = ("p", "q", "q_holm", "p_min")


def compare_family(family, root):
    """Each of the family's cells with the condition that it was given, and their comparison."""
    numbered, next_free = [], {}
    for cell in family["cells"]:
        for _ in range(cell.get("copies", 1)):
            next_free[cell["event"]] = number = next_free.get(cell["event"], 0) + 1
            numbered.append((cell, cell.get("config_hash", f"c{number}")))
    kinds = family.get("kinds", {})
    settings = {name: family[name] for name in ("method", "q", "power", "threshold")}
    settings["events"] = [f"{event}:{kinds[event]}" if event in kinds else event for event in next_free]
    if family["method"] != "logrank_bh":
        rows = [{"cell": key, "event": cell["event"], **cell["input"]} for cell, key in numbered]
        return numbered, rd.compare_counts(pl.DataFrame(rows), axes="cell", **settings)
    for arm in "ab":
        rows = []
        for cell, key in numbered:
            ends = [
                (t, x)
                for t, own, rest in cell["input"][f"times_{arm}"]
                for x in ["fell"] * own + ["ok"] * rest
            ]
            times, outcomes = zip(*ends, strict=True)
            rows += episodes({"cell": key}, outcomes, times=times, horizon=family["horizon"])
        write_run(root, arm, rows, declared={"outcomes": ["fell", "ok"]})
    return numbered, rd.Store(root).compare("a", "b", **settings)


def assert_matches(found, published, where):
    for key, value in published.items():
        if isinstance(value, dict):
            assert_matches(found[key], value, where)
        elif isinstance(value, float):
            tolerance = {"rel": 1e-11, "abs": 0} if key in RELATIVE else {"abs": 1e-12}
            assert found[key] == pytest.approx(value, **tolerance), (where, key)
        else:
            assert found[key] == value, (where, key)


def test_every_published_family(shared, tmp_path):
    families = json.loads((shared / "reference" / "prove-values.json").read_text())["families"]
    assert len(families) == 15
    for family in families:
        numbered, result = compare_family(family, tmp_path / family["name"])
        assert_matches(json.loads(result.to_json()), family["published"], family["name"])
        cells = result.cells.with_columns(has_direction_note=pl.col("direction_note").is_not_null())
        for cell, key in numbered:
            found = cells.filter(cell=key, event=cell["event"]).row(0, named=True)
            assert_matches(found, cell.get("published", {}), family["name"])


def compare(shared, folder, before, after, verb=rd.compare, **settings):
    columns = {
        "pi0_clutter": {
            "axes": ["task", "distractor_kind", "n_distractors"],
            "success": "success",
            "pair_by": "seed",
        },
        "evalperf": {"axes": ["suite", "task"], "success": "pass"},
        "terminal_bench": {"axes": "task", "success": "resolved"},
        "swe_bench_verified": {"axes": ["repo", "instance_id"], "success": "resolved"},
        "melanoma": {"time": "days", "censored": "censored", "failures": "melanoma_death"},
    }[folder]
    ending = "parquet" if folder == "evalperf" else "csv"
    return verb(
        *(shared / "data" / folder / f"{run}.{ending}" for run in (before, after)), **columns | settings
    )


def words(frame, only=True):
    verdicts = frame.filter(only)["verdict"].to_list()
    return verdicts.count("safer"), verdicts.count("worse")


def test_robot_runs_improve_overall_while_carrots_among_semantic_distractors_get_worse(shared):
    result = compare(shared, "pi0_clutter", "baseline", "cgvd")
    assert result.verdict == "trade"
    assert [words(result.cells, only) for only in (True, "holm", "counted")] == [(9, 3), (6, 0), (5, 0)]
    assert result.overall["p"].item() == pytest.approx(0.00193, abs=5e-6)
    assert result.slices.filter("counted", axis="task")["value"].to_list() == ["spoon"]
    assert result.slices.filter(value="carrot")["p"].item() == pytest.approx(0.0081, abs=5e-5)
    first = result.findings.row(0, named=True)
    assert (first["verdict"], first["delta"]) == ("worse", pytest.approx(-0.082, abs=5e-4))
    assert "carrot" in first["label"] and "semantic" in first["label"]
    assert result.sentence.endswith(f"but fell where {first['label']}")
    assert compare(shared, "pi0_clutter", "baseline", "cgvd", rd.check).verdict == "failed"


@pytest.mark.parametrize(
    ("before", "after", "flagged", "holm", "largest_fall"),
    [
        ("deepseek-v2.5", "deepseek-v3", (12, 11), 21, ("Mbpp/16", 98, 0)),
        ("llama-3-8b", "llama-3.1-8b", (65, 12), 59, ("Mbpp/170", 79, 30)),
        ("o1-mini", "o1-mini_perf-prompt", (0, 3), 3, ("Mbpp/308", 35, 0)),
    ],
)
def test_code_benchmark_per_task(shared, before, after, flagged, holm, largest_fall):
    cells = compare(shared, "evalperf", before, after).cells
    assert (words(cells), cells["holm"].sum()) == (flagged, holm)
    assert (
        largest_fall
        in cells.filter(pl.col("delta") == pl.min("delta"))["task", "events_a", "events_b"].rows()
    )


@pytest.mark.parametrize(
    ("runs", "verdict", "slices", "conditions", "overall"),
    [
        (("evalperf", "deepseek-v2.5", "deepseek-v3"), "trade", (1, 1), (11, 11), {}),
        (
            ("evalperf", "o1-mini", "o1-mini_perf-prompt"),
            "worse",
            (0, 1),
            (0, 3),
            {"p": 3.75e-8, "sample_p": 0.0815},
        ),
        (("terminal_bench", "droid_opus-4.1", "droid_sonnet-4"), "worse", (0, 0), (0, 0), {"p": 4.29e-5}),
        (
            ("terminal_bench", "droid_sonnet-4", "droid_gpt-5"),
            "no significant change",
            (0, 0),
            (0, 0),
            {"delta": 0.02, "ci_lo": -0.0194, "ci_hi": 0.06001},
        ),
        (("swe_bench_verified", "sonnet-4", "sonnet-4-5"), "safer", (0, 0), (0, 0), {"p": 0.001466}),
        (
            ("swe_bench_verified", "sonnet-4", "gpt-5"),
            "no significant change",
            (0, 0),
            (0, 0),
            {"delta": 0.002, "ci_lo": -0.03381, "ci_hi": 0.03785},
        ),
    ],
)
def test_verdicts_on_real_evaluations(shared, runs, verdict, slices, conditions, overall):
    result = compare(shared, *runs)
    assert (result.verdict, words(result.slices), words(result.cells, "counted")) == (
        verdict,
        slices,
        conditions,
    )
    assert {name: result.overall[name].item() for name in overall} == pytest.approx(overall, rel=2e-3)


def test_a_tighter_margin_cannot_be_told(shared):
    assert (
        compare(shared, "terminal_bench", "droid_sonnet-4", "droid_gpt-5", margin=0.05).verdict
        == "too small to tell"
    )


def test_melanoma_gives_the_figures_of_r(shared):
    cell = compare(shared, "melanoma", "female", "male").cells.row(0, named=True)
    expected = {"stat": 6.467977, "p": 0.010984, "rate_a": 0.2842449, "rate_b": 0.42453587}
    assert {name: cell[name] for name in expected} == pytest.approx(expected, abs=1e-6)
    assert (cell["mde_test"], cell["share_a"], cell["share_a_differs"]) == ("logrank", 28 / 126, True)
    by_ulcer = compare(shared, "melanoma", "female", "male", axes="ulcer")
    assert by_ulcer.overall["p"].item() == pytest.approx(0.068652, abs=1e-6)
    early = compare(shared, "melanoma", "female", "male", horizon=2000).cells
    assert early["rate_a", "rate_b"].row(0) == pytest.approx((0.18077594, 0.31009828))
