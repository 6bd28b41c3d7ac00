import hashlib
import json

import polars as pl
import pytest
from scipy.stats import false_discovery_control

import rundelta as rd
from tests.artifacts.document.runs import compare, fell, from_counts, quickstart, random_runs, run


def test_the_published_quickstart():
    tree = quickstart(permutations=40_000).tree
    root, groups = tree["root"], tree["fault_lines"]["groups"]
    assert root.location == pytest.approx({"violated": -0.272222, "timeout": -0.024444}, abs=1e-6)
    assert root.dispersion == pytest.approx({"violated": 0.360509, "timeout": 0.193448}, abs=1e-6)
    assert (tree.grouping.key, tree.grouping.resolved_by) == ("task_id", "axis")
    assert tree.grouping.labels == tree.fault_lines.rejected_groups == ["checkout", "refund", "search"]
    assert tree.grouping.group_mde == [0.1861, 0.1545, 0.1563]
    assert groups["location"].struct["timeout"].to_list() == pytest.approx(
        [-0.01, -0.06, -0.003333], abs=1e-6
    )
    assert groups["dispersion"].struct["violated"].to_list() == pytest.approx(
        [0.369955, 0.35898, 0.352373], abs=1e-6
    )
    assert tree.bound.bound == pytest.approx(0.432)
    assert tree.agreement == "16bea8156c6675c4cd7bf47343ea235f5c28d437e8a518423ae0a5e5b30dbedb"
    # The exact sign tests; comparing rounded sums would give 0.028 and 0.063.
    assert root.p_location["timeout"] == pytest.approx(0.0390, abs=0.003)
    assert groups["p_location"][1]["timeout"] == pytest.approx(0.0822, abs=0.004)
    assert root.p_omnibus <= 4 * root.p_floor
    assert (root.combination, root.n_discordant) == ("bonferroni", None)


@pytest.mark.parametrize("horizon", [None, 5])
@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(
    ("failures", "renamed"),
    [(["fell", "hit"], {}), (["fell", "hit"], {"done": "ok"}), (None, {})],
    ids=["two others", "one other", "inferred"],
)
def test_units_are_counted_as_from_the_episodes(paired, horizon, failures, renamed):
    sides = [side.with_columns(pl.col("outcome").replace(renamed)) for side in random_runs(0, 40, 3)]
    method = "mcnemar_bh" if paired else "fisher_bh"
    root = compare(*sides, failures=failures, method=method, horizon=horizon).tree.root
    cut = pl.when(pl.col("t") > (horizon or 99)).then(pl.lit("censored")).otherwise("outcome")
    before, after = (side.drop_nulls("outcome").with_columns(outcome=cut) for side in sides)
    if paired:
        differing = before.join(after, ["task", "key"]).filter(pl.col("outcome") != pl.col("outcome_right"))
        expected = "pair_swap", differing.height, differing["task"].n_unique()
    else:
        both = pl.concat([before.join(after, "task", "semi"), after.join(before, "task", "semi")])
        expected = "arm_label", None, (both.group_by("task").agg(pl.n_unique("outcome"))["outcome"] > 1).sum()
    assert (root.scheme, root.n_discordant, root.n_informative_cells) == expected
    assert root.n_cells == root.n_informative_cells + root.n_uninformative_cells


def test_complementary_events_are_one_test():
    sides = run({"a": fell(10, 40)}), run({"a": fell(16, 40)[::-1]})
    for method in "mcnemar_bh", "fisher_bh":
        root = compare(*sides, events=["fell", "ok"], method=method).tree.root
        assert root.p_omnibus == root.p_location["fell"] == root.p_dispersion["ok"] < 0.5


def test_a_seed_repeats_the_report_whatever_the_row_order():
    sides = random_runs(1, size=100)
    trees = [
        json.loads(compare(*runs, failures=["fell", "hit"], seed=seed).to_json())["tree"]
        for runs, seed in ((sides, 5), ([side.reverse() for side in sides], 5), (sides, 6))
    ]
    assert trees[0] == trees[1]
    assert trees[0]["root"]["p_omnibus"] != trees[2]["root"]["p_omnibus"]


def test_leaves_adjust_within_each_rejected_group():
    result = quickstart()
    families = result.tree.leaves.families
    assert families["n_tests"].to_list() == [6, 6, 6]
    for family in families.iter_rows(named=True):
        cells = family["cells"]
        keys = [[cell["config_hash"], cell["event"]] for cell in cells]
        assert keys == sorted(keys)
        adjusted = false_discovery_control([cell["p"] for cell in cells])
        assert [cell["q_within"] for cell in cells] == pytest.approx(adjusted, rel=1e-12)
        assert family["rejected"] == [key for key, q in zip(keys, adjusted, strict=True) if q < 0.05]
    assert result.tree.leaves.n_rejected == 8


@pytest.mark.parametrize(
    ("after", "settings", "reasons", "depth"),
    [
        (10, {}, ("root_not_rejected", "root_not_rejected"), 3),
        (300, {"depth": 2}, (None, "depth"), 2),
        (300, {"by": "grid"}, ("one_group", None), 2),
        (300, {"permutations": 30}, (None, "no_group_rejected"), 3),
    ],
)
def test_layers_that_are_not_tested(after, settings, reasons, depth):
    tree = from_counts([("a", 10, after, 900), ("b", 0, 0, 900), ("c", 9, 9, 900)], **settings).tree
    assert (tree.fault_lines.reason, tree.leaves.reason, tree.bound.depth) == (*reasons, depth)
    assert tree.fault_lines.groups["rejects"].has_nulls() != tree.fault_lines.tested
    assert tree.leaves.families.height == tree.leaves.tested
    assert tree.fault_lines.n_degenerate_groups == ("by" not in settings)


def test_the_ladder_tells_why_each_key_was_refused():
    table = pl.DataFrame(
        {"model": "m", "size": [10, 9, 100], "event": "fell", "events_a": [4, 5, 6], "events_b": 5}
    )
    table = table.with_columns(n_a=40, n_b=40)
    grouping = rd.compare_counts(table, by="size").tree.grouping
    assert (grouping.key, grouping.resolved_by, grouping.labels) == ("whole_grid", "whole_grid", ["all"])
    assert grouping.refused.select(
        "key", "rung", "reason", "next_rung", "n_groups", "n_resolvable_groups"
    ).rows() == [
        ("size", "requested", "underpowered", "trace", 3, 0),
        ("model", "axis", "one_group", "task_family", 1, None),
    ]
    offered = grouping.refused["offered_max_group_mde"][0]
    assert rd.compare_counts(table, max_group_mde=offered).tree.grouping.labels == ["9.0", "10.0", "100.0"]
    assert rd.compare_counts(table, max_group_mde=offered - 1e-4).tree.grouping.key == "whole_grid"


def test_an_axis_that_one_run_declares_and_a_task_that_neither_does(tmp_path):
    store, side = (
        rd.Store(tmp_path),
        run({"a": fell(9, 400), "b": fell(9, 400)}).with_columns(arm=pl.lit("x")),
    )
    for name in "before", "after":
        store.add(side, name=name, axes=["arm", "task"], failures=["fell"])
    for path in tmp_path.glob("*/manifest.json"):
        manifest = json.loads(path.read_text())
        manifest["axis_types"] = {"arm": "categorical"} if manifest["name"] == "before" else {}
        path.write_text(json.dumps(manifest))
    grouping = store.compare("before", "after").tree.grouping
    assert (grouping.key, grouping.resolved_by) == ("task", "task_family")
    assert grouping.refused.select("key", "reason", "n_groups").rows() == [("arm", "not_shared", None)]


def test_refusals():
    with pytest.raises(rd.RundeltaError, match="no axis 'tsak' to group by: use one of 'task'"):
        from_counts([("a", 1, 2)], by="tsak").to_json()
    with pytest.raises(rd.RundeltaError, match="under 1,000,000,000 episodes"):
        from_counts([("a", 1, 2, 6 * 10**8)]).tree  # noqa: B018


@pytest.mark.parametrize("names", [['é"\\', "*"], ["^a.*$", "config"]])
def test_odd_names_stay_text(names):
    before, after = (
        run({name: [names[0]] * k + [names[1]] * 5 + ["ok"] * (300 - k) for name in names}) for k in (5, 90)
    )
    document = json.loads(compare(before, after, failures=names).to_json())
    tree = document["tree"]
    assert tree["grouping"]["labels"] == sorted(names)
    assert set(tree["fault_lines"]["groups"][0]["location"]) == set(names)
    assert {family["cells"][0]["config"]["task"] for family in tree["leaves"]["families"]} == set(names)
    rows = sorted(
        [event, *(cell[key] for key in ("config_hash", "n_a", "n_b", "events_a", "events_b"))]
        for event, entry in document["by_event"].items()
        for cell in entry["cells"]
    )
    text = json.dumps(["poisson-prove.agreement/1", rows], separators=(",", ":"))
    assert tree["agreement"] == hashlib.sha256(text.encode()).hexdigest()


def test_it_shows_itself_and_names_its_keys():
    tree = quickstart().tree
    assert "  groups: a frame of 3 rows" in repr(tree)
    assert "fault_lines" in dir(tree)
    with pytest.raises(AttributeError, match="the keys are root, grouping"):
        tree.roots  # noqa: B018
