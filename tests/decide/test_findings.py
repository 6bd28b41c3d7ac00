"""Slices, and the few of them that are offered as the place to look."""

from itertools import product

import numpy as np
import polars as pl
import pytest

import rundelta as rd


def grid(axes, replicates, rate):
    """Each condition passes exactly its share of the episodes."""
    rows = [
        (*values, at < round(rate(*values) * replicates))
        for values in product(*axes.values())
        for at in range(replicates)
    ]
    return pl.DataFrame(rows, [*axes, "outcome"], orient="row")


def found(result):
    return result.findings["verdict", "label"].rows()


ROBOT = {"terrain": ["flat", "gravel", "stairs"], "mass": [1, 2, 3, 4], "friction": [0.2, 0.4, 0.6, 0.8]}


@pytest.mark.parametrize(
    ("broken", "label"),
    [
        (lambda terrain, mass, _: terrain == "stairs" and mass >= 3, "terrain is stairs and mass is from 3"),
        (lambda terrain, *_: terrain == "gravel", "terrain is gravel"),
        (lambda _, mass, friction: mass > 2 and friction < 0.5, "friction is up to 0.4 and mass is from 3"),
        (lambda _, mass, __: mass in (2, 3), "mass is 2 to 3"),
        (lambda *values: values == ("flat", 2, 0.6), "friction 0.6 · mass 2 · terrain flat"),
    ],
)
def test_a_fault_is_one_finding_and_its_filter_selects_it(broken, label):
    before, after = grid(ROBOT, 40, lambda *_: 0.9), grid(ROBOT, 40, lambda *at: 0.4 if broken(*at) else 0.9)
    result = rd.compare(before, after, axes=sorted(ROBOT), success=True)
    assert found(result) == [("worse", label)]
    selected = result.episodes(result.findings["filter"][0]).select(*ROBOT).unique().rows()
    assert set(selected) == {at for at in product(*ROBOT.values()) if broken(*at)}


def test_an_even_loss_has_no_finding():
    result = rd.compare(grid(ROBOT, 40, lambda *_: 0.9), grid(ROBOT, 40, lambda *_: 0.7), success=True)
    assert result.slices["counted"].any()
    assert (result.verdict, found(result)) == ("worse", [])


def test_a_large_slice_that_moved_like_the_rest_is_not_offered():
    task = np.arange(1000)
    cases = {"repo": np.where(task < 600, "big", (task // 50).astype(str)), "task": task}
    before, after = (pl.DataFrame(cases | {"outcome": task % 10 < passes}) for passes in (7, 6))
    result = rd.compare(before, after, axes=["repo", "task"], success=True)
    assert result.slices.filter(value="big")["counted"].item()
    assert found(result) == []


def test_a_loss_in_two_axes_shows_under_an_overall_gain():
    axes = {"task": ["carrot", "spoon"], "kind": ["random", "semantic"], "scene": list("abcdef")}
    after = grid(axes, 200, lambda *at: 0.5 if at[:2] == ("carrot", "semantic") else 0.66)
    result = rd.compare(grid(axes, 200, lambda *_: 0.58), after, axes=list(axes), success=True)
    assert not result.cells.filter(verdict="worse", counted=True).height
    assert result.verdict == "trade"
    assert found(result)[0] == ("worse", "kind is semantic and task is carrot")


@pytest.mark.parametrize(
    "options", [{"axes": ["terrain", "friction"]}, {"axes": "terrain", "bins": "friction"}]
)
def test_a_boundary_that_moved_is_a_band_of_a_sampled_axis(options):
    rng = np.random.default_rng(0)

    def run(boundary):
        friction = rng.uniform(0.1, 1, 2000)
        passed = rng.random(2000) < 1 / (1 + np.exp((boundary - friction) / 0.04))
        return pl.DataFrame(
            {"terrain": rng.choice(["flat", "stairs"], 2000), "friction": friction, "outcome": passed}
        )

    findings = rd.compare(run(0.35), run(0.52), success=True, **options).findings
    assert not findings["label"].str.contains("terrain").any()
    low, high = map(float, findings["label"][0].removeprefix("friction is ").split(" to "))
    assert (low, high) == pytest.approx((0.33, 0.55), abs=0.03)


def test_tags_make_slices_and_never_copies():
    def run(broken):
        tags = [
            ["refund", "en"] if task < 20 else ["search", "en" if task % 2 else "de"] for task in range(100)
        ]
        return pl.DataFrame({"task": range(100), "tags": tags, "outcome": np.arange(100) >= broken})

    few, many = (rd.compare(run(0), run(n), axes="task", slice_by="tags", success=True) for n in (3, 14))
    assert few.overall["p"].item() == pytest.approx(0.25)
    assert dict(few.slices["value", "conditions"].rows()) == {"de": 40, "en": 60, "refund": 20, "search": 80}
    assert found(many) == [("worse", "tags has refund")]
    assert many.episodes(many.findings["filter"][0]).height == 20


def test_slicing_a_grid_of_many_axes_is_bounded_and_says_so():
    rng = np.random.default_rng(0)
    run = pl.DataFrame({f"x{axis}": rng.choice(["a", "b"], 200) for axis in range(22)} | {"outcome": True})
    result = rd.compare(run, run, axes=run.columns[:-1], success=True)
    assert "x" in dict(result.details)["left out"]


def test_public_results(shared):
    def compare(folder, before, after, success):
        return rd.compare(
            *(shared / "data" / folder / f"{run}.csv" for run in (before, after)), success=success
        )

    robot = compare("pi0_clutter", "baseline", "cgvd", "success")
    assert (robot.verdict, found(robot)[0]) == (
        "trade",
        ("worse", "distractor_kind is semantic and task is carrot"),
    )
    for runs in ("sonnet-4", "sonnet-4-5"), ("sonnet-4-5", "gpt-5-mini"):
        assert found(compare("swe_bench_verified", *runs, "resolved")) == []
