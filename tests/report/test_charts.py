import json
import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

import rundelta as rd
from rundelta.api.result import content_of
from rundelta.report.charts import charts_of, history_chart
from rundelta.report.charts.scale import Scale
from rundelta.store.schema import condition_label
from tests.artifacts.stores import as_proves
from tests.report.results import HOSTILE, RANGES, add_run, from_counts, hostile_store, plain_store, slipping
from tests.stores import episodes, failing, write_run

KINDS = ("overall", "heatmap", "differences", "limits")
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return plain_store(tmp_path_factory.mktemp("store")).compare()


def texts(chart, tag="text"):
    return [element.text for element in ElementTree.fromstring(chart.svg).iter(SVG + tag)]


def marks(chart):
    groups = ElementTree.fromstring(chart.svg).iter(f"{SVG}g")
    return {group.get("data-condition"): group for group in groups if group.get("data-condition")}


def document(chart):
    return json.loads(chart.to_json())


def test_data_has_the_formats_columns_and_the_results_numbers(result):
    cell = result.cells.filter(event="fail", task="task-3", load=2.0).row(0, named=True)
    label = "load 2 · task task-3"
    expected = {
        "heatmap": {"load": 2, "task": "task-3", "before": 0.1, "after": 0.8, "delta": cell["delta"]}
        | {"q": cell["q"], "verdict": "worse"},
        "differences": {"verdict": "worse", "delta": cell["delta"], "lo": cell["ci_lo"], "hi": cell["ci_hi"]}
        | {"q": cell["q"]},
        "limits": {"verdict": "worse", "rise": cell["mde_rise"], "fall": "none detectable", "threshold": 0.2}
        | {"could_tell": "not asked"},
    }
    for kind, values in expected.items():
        found = document(result.chart(kind, "fail"))
        assert list(found) == ["schema", "kind", "event", "condition", "title", "caption", "columns", "rows"]
        assert (found["schema"], found["kind"], found["condition"]) == ("poisson-prove.chart/1", kind, None)
        assert found["columns"] == ["condition", *values]
        assert len(found["rows"]) == 20
        assert [label, *values.values()] in found["rows"]


def test_the_svg_carries_the_documents_words(result):
    for chart in charts_of(content_of(result)):
        root, found = ElementTree.fromstring(chart.svg), document(chart)
        assert (root.findtext(f"{SVG}title"), root.findtext(f"{SVG}desc")) == (
            found["title"],
            found["caption"],
        )


def test_marks_stand_where_the_axis_says(result):
    chart = result.chart("differences", "fail")
    ticks = {text.text: float(text.get("x")) for text in ElementTree.fromstring(chart.svg).iter(f"{SVG}text")}
    zero, per_point = ticks["0"], (ticks["+40"] - ticks["0"]) / 40
    for cell in result.cells.filter(event="fail").iter_rows(named=True):
        interval, mark = (path.get("d") for path in marks(chart)[cell["config_hash"]].findall(f"{SVG}path"))
        drawn = [float(x) for x in re.findall(r"[ML]([\d.]+)", interval + mark)]
        assert drawn == pytest.approx(
            [zero + 100 * per_point * cell[k] for k in ("ci_lo", "ci_hi", "delta")], abs=0.1
        )


def test_heatmap_cells_lie_in_their_rows_and_columns_and_flags_have_a_shape(result):
    drawn = marks(result.chart("heatmap", "fail"))
    cells = result.cells.filter(event="fail").sort("task", "load")
    boxes = [drawn[key].find(f"{SVG}rect") for key in cells["config_hash"]]
    places = [(float(box.get("y")), float(box.get("x"))) for box in boxes]
    assert places == sorted(set(places))
    assert ["▲" in drawn[key].findtext(f"{SVG}text") for key in cells["config_hash"]] == list(
        cells["counted"]
    )


def test_incidence_of_a_condition_by_values_or_hash(result):
    chart = result.chart("incidence", "fail", {"task": "task-3", "load": np.int64(10)})
    assert chart.path == f"charts/{chart.condition}/incidence-fail"
    assert chart.svg == result.chart("incidence", "fail", chart.condition).svg
    assert "load 10 · task task-3" in chart.title
    rows = document(chart)["rows"]
    assert (rows[0], rows[-1]) == ([0, 0, 0], pytest.approx([10, 0.1, 0.8]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pie"], "no chart 'pie'"),
        (["profile"], "needs a numeric axis"),
        (["heatmap", "nope"], "'nope' was not compared"),
        (["heatmap", "fail", "abc"], "only 'incidence'"),
        (["incidence", "fail", {"task": "task-3"}], "2 conditions match"),
        (["incidence", "fail", {"load": "high"}], "0 conditions match"),
        (["incidence", "fail", {"colour": 1}], "no axis 'colour'"),
    ],
)
def test_refusals(result, arguments, message):
    with pytest.raises(rd.RundeltaError, match=message):
        result.chart(*arguments)


def test_runs_without_times_have_no_incidence():
    counts = from_counts({"task": ["a", "b"]})
    assert [chart.kind for chart in charts_of(content_of(counts))] == list(KINDS)
    with pytest.raises(rd.RundeltaError, match="no times"):
        counts.chart("incidence")


def test_a_save_draws_200_curves_flagged_first(tmp_path):
    for name, broken in ("before", 0), ("after", 25):
        rows = [episodes({"task": f"t{n}"}, failing(1 + broken * (n > 200), 30)) for n in range(210)]
        write_run(tmp_path, name, [row for part in rows for row in part])
    result = rd.Store(tmp_path).compare()
    drawn = [chart.condition for chart in charts_of(content_of(result)) if chart.kind == "incidence"]
    assert len(drawn) == 200
    assert set(drawn[:9]) == set(result.cells.filter(verdict="worse")["config_hash"])
    other = next(key for key in result.cells["config_hash"] if key not in drawn)
    assert result.chart("incidence", condition=other).condition == other


@pytest.mark.parametrize(
    "axes",
    [
        {},
        {"task": ["only"]},
        {"task": [f"task {n}" for n in range(60)]},
        {"task": [f"task {n}" for n in range(3000)]},
        {name: [f"{'W' * 300}{n}" for n in range(2)] for name in "abcde"},
        {"a": [f"value {n}" for n in range(80)], "b": [f"other {n}" for n in range(70)]},
    ],
    ids=["no axis", "one condition", "one axis", "one long axis", "five long labels", "large grid"],
)
def test_every_shape_of_grid_stays_small_and_shows_what_moved(axes):
    result = from_counts(axes, {0: 0.9})
    moved = result.cells.filter(verdict="worse")["config_hash"].item()
    for kind in KINDS:
        chart = result.chart(kind)
        assert len(chart.svg) < 300_000
        assert float(ElementTree.fromstring(chart.svg).get("height")) < 1000
        assert max(map(len, texts(chart))) < 140
        if kind in ("heatmap", "differences"):
            assert moved in marks(chart)
            assert chart.data.height == result.cells.height
            assert ("Showing" in chart.caption) == (len(marks(chart)) < result.cells.height)


def test_a_lone_condition_gives_its_word_to_the_overall_chart():
    result = from_counts({}, {0: 0.4})
    assert result.verdict == "worse" == result.chart().data["verdict"].item()
    assert "could be chance" not in texts(result.chart())


@pytest.mark.parametrize("ending", ["", "z" * 60])
@pytest.mark.parametrize("axes", ["a", "abcd"])
def test_long_labels_stay_distinct(axes, ending):
    result = from_counts({name: [f"{name * 200}{n}{ending}" for n in range(2)] for name in axes})
    labels = [group.findtext(f"{SVG}text") for group in marks(result.chart("differences")).values()]
    assert {re.sub(r"\D", "", label) for label in labels} == {
        f"{n:0{len(axes)}b}" for n in range(2 ** len(axes))
    }


def test_a_measure_is_drawn_in_its_own_unit():
    result = slipping(measures=["cost:lower"])
    for kind in (*KINDS, "profile"):
        assert not re.search("points|safer", " ".join(texts(result.chart(kind, "cost"))))
    assert {"+600", "+50%", "percent", "change in cost", "worse →"} <= set(
        texts(result.chart("overall", "cost"))
    )
    assert result.chart("heatmap", "cost").data["before", "after"].unique().rows() == [(1200, 1800)]


def test_an_interval_without_an_end_runs_off_the_scale():
    before, after = ({"wait": [start + n for n in range(20)]} for start in (0.5, 3.5))
    chart = rd.compare(before, after, axes=[], measures=["wait:lower:p99"]).chart()
    assert chart.data["hi"].item() is None
    assert "stroke-dasharray" in chart.svg and "+3.00" in texts(chart)


def test_people_read_better_and_the_column_and_data_keeps_safer():
    before, after = ({"correct": [n < right for n in range(100)]} for right in (30, 80))
    result = rd.compare(before, after, axes=[], outcome="correct", success=True)
    for kind in "overall", "heatmap", "differences":
        chart = result.chart(kind)
        shown = " ".join(texts(chart))
        assert "better" in shown and "correct" in shown and not re.search("safer|true", shown)
        assert chart.data["verdict"].item() == "safer"
    assert not re.search("[>\\s]safer[<:]", result.to_html() + result._repr_html_())


def test_ranges_are_in_numeric_order_and_the_profile_shows_the_boundary():
    result = slipping()
    for kind in KINDS:
        assert [text for text in texts(result.chart(kind)) if text in RANGES] in ([], RANGES), kind
    chart = result.chart("profile")
    assert [text for text in texts(chart) if text in RANGES] == RANGES
    assert chart.data["value", "before", "after", "counted"].rows() == [
        *zip(
            RANGES,
            [0, 0, 1, 1, 1, 1],
            [0, 0, 0, 0, 1, 1],
            [False, False, True, True, False, False],
            strict=True,
        )
    ]
    assert len(document(chart)["rows"]) == 6


def test_a_profile_splits_by_the_other_axis_of_a_finding():
    axes = {"terrain": ["flat", "stairs"], "mass": [1, 2, 3, 4], "friction": [0.2, 0.4, 0.6]}
    result = from_counts(axes, dict.fromkeys(range(18, 24), 0.6))
    chart = result.chart("profile")
    assert chart.title == "fail along mass"
    labels = [text for text in texts(result.chart("overall")) if re.search("from|up to| & ", text)]
    assert labels == ["terrain & mass", "stairs & from 3"]
    assert chart.data.filter(within="terrain stairs")["after"].to_list() == pytest.approx(
        [0.2, 0.2, 0.6, 0.6]
    )
    assert chart.data.filter(axis="friction")["after"].to_list() == pytest.approx([0.3] * 3)


def test_levels_outside_the_scope_are_not_called_chance():
    result = from_counts({"a": ["x", "y"], "b": ["x", "y"]}, dict.fromkeys(range(4), 0.6), scope="conditions")
    assert "not tested: outside the scope" in texts(result.chart())
    assert "could be chance" not in texts(result.chart()) and "no clear change" not in result.to_html()


def test_many_improvements_do_not_hide_one_loss():
    result = from_counts({"task": [f"t{n}" for n in range(100)]}, dict.fromkeys(range(60), 0) | {99: 0.36})
    assert result.cells.filter(verdict="worse")["config_hash"].item() in marks(result.chart("differences"))


def test_the_limits_of_many_conditions_add_up():
    result = from_counts({"task": [f"t{n}" for n in range(50)]}, {0: 0.9}, n=60)
    counts = [text for text in texts(result.chart("limits")) if re.fullmatch(r"\d+ · \d+%", text)]
    assert counts == ["49 · 98%", "1 · 2%"]
    assert "could miss 20 points" in texts(result.chart("limits"))


def test_labels_agree_with_the_terminals(tmp_path):
    configs = [{"a": None, "b": 0.5}, {"a": "x", "b": 3.0}, {"a": True, "b": -2.0}, {"b": 1.0}]
    for name in "before", "after":
        write_run(tmp_path, name, [row for config in configs for row in episodes(config, failing(1, 4))])
    result = rd.Store(tmp_path).compare()
    assert list(result.chart("limits").data["condition"]) == [
        condition_label(c) for c in result.cells["config"]
    ]


def test_hostile_names_stay_text_and_get_paths_of_their_own(tmp_path):
    result = hostile_store(tmp_path).compare("previous", "latest")
    charts = list(charts_of(content_of(result)))
    assert (
        len({chart.path.lower() for chart in charts}) == len(charts) == 4 * 9 + 8 * 8
    )  # the union has no curves
    for chart in charts:
        assert re.fullmatch(r"charts/([0-9a-f]{16}/)?[a-z]+-(\w+~[0-9a-f]{12}|any failure)", chart.path)
        tags = {element.tag.removeprefix(SVG) for element in ElementTree.fromstring(chart.svg).iter()}
        assert tags <= {"svg", "title", "desc", "style", "g", "rect", "path", "text"}
        assert document(chart)["event"] in (*HOSTILE, "any failure")
    found = document(result.chart("heatmap"))
    assert found["columns"][:5] == ["condition", HOSTILE[0], "before", "before", "after"]
    assert {row[1] for row in found["rows"]} == set(HOSTILE)


def test_a_saved_result_draws_the_same_and_proves_has_no_overall(store):
    fresh = store.compare()
    assert [(c.path, c.svg) for c in charts_of(content_of(fresh))] == [
        (c.path, c.svg) for c in charts_of(content_of(fresh.save()))
    ]
    proves = store.load(as_proves(store).name)
    assert {chart.kind for chart in charts_of(content_of(proves))} == {
        "heatmap",
        "differences",
        "limits",
        "incidence",
    }
    assert "Where fail changed" in proves.to_html()
    with pytest.raises(rd.RundeltaError, match="without an overall change"):
        proves.chart()


def test_saving_and_showing(result, tmp_path):
    chart = result.chart()
    assert (chart.kind, chart.event, chart.path) == ("overall", "fail", "charts/overall-fail")
    assert chart.save(tmp_path / "a.svg").read_text() == chart._repr_svg_() == chart._mime_()[1]
    assert json.loads(chart.save(tmp_path / "a.json").read_text())["rows"][0][:4] == [
        None,
        None,
        "worse",
        True,
    ]
    with pytest.raises(rd.RundeltaError, match=r"\.svg or \.json"):
        chart.save(tmp_path / "a.png")


def test_history_names_the_run_that_turned(store):
    add_run(store.root, "fixed")
    frame = store.history()
    chart = history_chart(frame)
    assert {"after: worse", "fixed: better", "fail", "slow"} <= set(texts(chart))
    assert len(document(chart)["rows"]) == 9
    assert "fixed: back" in texts(history_chart(store.history("before")))
    with pytest.raises(rd.RundeltaError, match="no rate"):
        history_chart(frame.with_columns(value=pl.lit(None, pl.Float64)))


def test_scales_cover_their_values_with_a_few_even_ticks():
    rng = np.random.default_rng(0)
    for lo, size in [(0, 0), *zip(rng.uniform(-1, 1, 300), 10 ** rng.uniform(-6, 9, 300), strict=True)]:
        scale = Scale(lo, lo + size, 100, 500)
        assert 100 - 1e-3 <= scale(lo) <= scale(lo + size) <= 500 + 1e-3
        assert 2 <= len(scale.ticks) <= 10
        assert np.ptp([scale(b) - scale(a) for a, b in pairwise(scale.ticks)]) < 1e-3
