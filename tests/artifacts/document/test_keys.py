"""Every key of the document, at every depth. `*` stands for a name that the user chose."""

import json
import re
from collections import defaultdict
from pathlib import Path

import polars as pl
import pytest

import rundelta as rd
from rundelta.api.result import content_of
from rundelta.artifacts.document import json_pieces, to_json
from tests.artifacts.document.runs import compare, fell, quickstart, run

ROOT = """events method scheme q n_cells n_informative_cells n_uninformative_cells n_discordant n_permutations
    p_floor seed units location dispersion p_location p_dispersion p_omnibus rejects headline"""
UNIT = "config config_hash event n_a n_b events_a events_b delta"
SHARE = "value lo hi level method"
FORMAT = {
    "": """schema verdict sentence method method_chosen seed_identity_match unpaired_analysis q t_unit horizon
        n_tests n_not_comparable dropped_a dropped_b truncated inferred non_event events by_event trades coverage
        intervals interval_level interval_rule alpha_star n_rejected n_interval_only n_verdict_only n_flagged_only
        threshold threshold_source comparison_verdict flag_rule verdict_rule verdict_limit fragility
        fragility_flips fragility_note fragility_exact peeking errors_differ headline trade_line omnibus tree next""",
    "trades": "config config_hash safer_events worse_events",
    "coverage": "config config_hash rows_a rows_b no_outcome_a no_outcome_b comparable cause",
    "intervals": "event config config_hash ci_lo ci_hi basis",
    "fragility_flips": "config_hash event run replicate_index to",
    "peeking": "run_id run_name reason",
    "errors_differ": "config config_hash errored_a rows_a errored_b rows_b p",
    "by_event.*": """event kind n_higher n_lower n_worse n_safer n_unchanged n_holm_higher n_holm_lower
        n_holm_worse n_holm_safer max_mde max_mde_unchanged max_mde_unchanged_cell cause_specific n_unflaggable
        together_needed replicates_for_lone_flag cells""",
    "by_event.*.cells": """config config_hash n_a n_b events_a events_b rate_a rate_b share_a share_b
        share_a_differs share_b_differs delta pairs n01 n10 stat p q q_holm holm direction direction_note verdict
        ci_lo ci_hi ci_level ci_method mde_rise mde_fall mde_rise_note mde_fall_note mde_rise_verdict
        mde_fall_verdict mde mde_note mde_test mde_basis mde_level mde_family mde_power mde_anchor mde_hr
        mde_moves_with p_min flaggable competing_shift""",
    "by_event.*.cells.share_a": SHARE,
    "by_event.*.cells.share_b": SHARE,
    "omnibus": ROOT,
    "omnibus.units": UNIT,
    "tree": "root grouping fault_lines leaves bound agreement",
    "tree.root": ROOT,
    "tree.root.units": UNIT,
    "tree.grouping": """key resolved_by requested labels groups n_groups group_sizes size_min size_median size_max
        alpha_floor max_group_mde group_mde n_resolvable_groups refused""",
    "tree.grouping.refused": "key rung reason detail next_rung n_groups n_resolvable_groups offered_max_group_mde",
    "tree.fault_lines": """tested reason null q n_groups n_degenerate_groups n_rejected_groups rejected_groups
        mde_basis groups""",
    "tree.fault_lines.groups": """label key cells n_cells n_informative_cells n_uninformative_cells n_discordant
        n_a n_b mde degenerate location dispersion p_location p_dispersion p_group q_group rejects""",
    "tree.leaves": "tested reason null q n_families n_tests n_rejected families",
    "tree.leaves.families": "label key n_tests n_rejected rejected mde_median mde_max cells",
    "tree.leaves.families.cells": f"{UNIT} group p q_within rejects mde mde_note",
    "tree.bound": "depth_configured depth q delta_star bound discoveries",
}
NAMED_BY_USERS = re.compile(
    r"by_event|(.*\.)?(config|axis_types|margin|(p_)?location|(p_)?dispersion)|tree.grouping.groups"
)
MANUAL = Path(__file__).parents[3] / "docs" / "json.md"


def keys_of(value, path="", found=None):
    """Per path, the keys of each object there."""
    found = defaultdict(list) if found is None else found
    if isinstance(value, list):
        for item in value:
            keys_of(item, path, found)
    elif isinstance(value, dict):
        if not (theirs := NAMED_BY_USERS.fullmatch(path)):
            found[path].append(set(value))
        for key, item in value.items():
            keys_of(item, f"{path}.{'*' if theirs else key}".lstrip("."), found)
    return found


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Runs that leave no list empty: a trade, errors that differ, a refused axis and a partial run."""
    root = tmp_path_factory.mktemp("store")
    after = ["hit"] * 90 + ["ok"] * 190 + [None] * 20
    for name, outcomes in ("before", fell(90, 300)), ("after", after):
        frame = run({"a": outcomes, "b": fell(9, 300)}).with_columns(arm=pl.lit("x"), t=pl.col("key") % 7)
        rd.Store(root).add(
            frame, name=name, axes=["arm", "task"], failures=["fell", "hit"], pair_by="key", time="t"
        )
    path = next(root.glob("*/manifest.json"))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"status": "partial"}))
    return rd.Store(root)


@pytest.mark.parametrize("method", ["fisher_bh", "mcnemar_bh", "logrank_bh"])
def test_a_comparison_holds_every_key(store, method):
    document = json.loads(store.compare("before", "after", method=method).to_json())
    found = keys_of(document)
    for path, keys in FORMAT.items():
        assert found[path], path
        assert not [key for key in keys.split() if any(key not in held for held in found[path])], path
    assert (*list(document)[:3], list(document)[-1]) == ("schema", "verdict", "sentence", "next")
    assert document["omnibus"] == document["tree"]["root"]


def test_a_check_has_a_gate_and_no_tree(store):
    check, comparison = (
        json.loads(verb("before", "after").to_json()) for verb in (store.check, store.compare)
    )
    assert check.keys() - comparison.keys() == {"passed", "fail_on"}
    assert comparison.keys() - check.keys() == {"omnibus", "tree"}
    assert check["fragility_flips"] == comparison["fragility_flips"]


def test_every_key_is_documented_under_its_heading(store):
    sections = dict(
        re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)", MANUAL.read_text(encoding="utf-8"), re.M | re.S)
    )
    documents = [json.loads(verb("before", "after").to_json()) for verb in (store.check, store.compare)]
    assert all(documents[1][key] for key in ("other_cells", "findings"))
    for path, objects in keys_of(documents).items():
        within = [
            title
            for title in sections
            for name in re.findall("`(.+?)`", title)
            if f"{path}.".startswith(f"{name}.")
        ]
        text = sections[within[-1] if within else "Lists" if path else "Top level"]
        assert not [key for key in set.union(*objects) if f"`{key}`" not in text], path


def test_the_list_here_is_the_formats(shared):
    page = (shared / "spec" / "poisson-format.txt").read_text(encoding="utf-8")
    section = page[page.index("The comparison, top level.") : page.index("A check (check.json) carries")]
    listed = {key for keys in FORMAT.values() for key in keys.split()}
    # The page's tables lost the space between a key and its meaning, so a key may run into the next word.
    starts = (*(key for key in listed if "_" in key), "fisher_bh", "mcnemar_bh", "logrank_bh")
    assert not [word for word in re.findall(r"\b[a-z]+(?:_[a-z]+)+", section) if not word.startswith(starts)]
    assert not [key for key in listed - {"schema", "sentence", "next"} if key not in section]


def test_the_cheap_document_lacks_only_the_searches():
    result = content_of(quickstart())
    cheap = json.loads(to_json(result, full=False, saved="here"))
    whole = json.loads(to_json(result, saved="here"))
    assert list(cheap) == list(whole)
    assert {key: value for key, value in cheap.items() if value != whole[key]} == {
        **dict.fromkeys(["fragility", "fragility_flips", "fragility_exact", "omnibus", "tree"]),
        "fragility_note": "not computed",
    }


def test_pieces_add_up_to_the_document(monkeypatch):
    result = compare(
        run({"a\0b": fell(5, 200), "b": fell(5, 200)}),
        run({"a\0b": fell(90, 200), "b": fell(5, 200)}),
        failures="fell",
    )
    whole, pieces = to_json(result := content_of(result)), len(list(json_pieces(result)))
    monkeypatch.setattr("rundelta.artifacts.document._BYTES_AT_ONCE", 1)
    assert len(list(json_pieces(result))) > pieces
    assert b"".join(json_pieces(result)) == whole
    assert json.loads(whole)["tree"]["grouping"]["labels"] == ["a\0b", "b"]
