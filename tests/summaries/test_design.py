"""The design that runs show, and the one that a user names."""

import json
import shlex

import numpy as np
import polars as pl
import pytest

import rundelta as rd
from rundelta.base.errors import InputError
from rundelta.readers.tables import Columns, add, load_pair
from rundelta.store.engine import cursor
from rundelta.summaries.design import arrange, near_misses, with_twins


def design(before, after, columns=None, **options):
    return arrange(load_pair(before, after, Columns(**columns or {})), **options)


def rows(source, columns="config, replicate_index, outcome", kept=()):
    with cursor() as connection:
        relation = source.relation(connection, kept)
        return connection.sql(f"SELECT {columns} FROM {relation} ORDER BY ALL").fetchall()


def conditions(source):
    return pl.DataFrame(rows(source, "DISTINCT config_hash, config"), ["config_hash", "config"], orient="row")


def are_paired(found):
    return len({source.manifest.run_salt for source in found.sources}) == 1


def grid(luck, trials=5, **levels):
    """Every combination of the levels, with a number for each trial and outcomes drawn by `luck`."""
    table = pl.DataFrame({"k": range(trials)})
    for name, values in levels.items():
        table = pl.DataFrame({name: values}).join(table, how="cross")
    return table.with_columns(
        outcome=np.random.default_rng(luck).choice(["pass", "fail"], len(table), p=[0.7, 0.3])
    )


def tasks(count):
    return [f"t{number}" for number in range(count)]


def stored(root, before, after, **columns):
    return [add(root, table, Columns(**columns), name)[0] for table, name in ((before, "a"), (after, "b"))]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            ("pi0_clutter/baseline.csv", "pi0_clutter/cgvd.csv"),
            {"axes": ["distractor_kind", "task", "n_distractors"], "pair_by": "seed"},
        ),
        (("evalperf/deepseek-v3.parquet", "evalperf/o1-mini.parquet"), {"axes": ["suite", "task"]}),
        (("terminal_bench/droid_sonnet-4.csv", "terminal_bench/droid_gpt-5.csv"), {"axes": ["task"]}),
        (
            ("swe_bench_verified/sonnet-4.csv", "swe_bench_verified/gpt-5.csv"),
            {"axes": ["repo", "instance_id"]},
        ),
    ],
)
def test_real_results_show_their_design(shared, tmp_path, files, expected):
    before, after = (shared / "data" / name for name in files)
    named = load_pair(before, after, Columns(**expected))
    columns = "config_hash, config, outcome" + (", replicate_index, seed" if "pair_by" in expected else "")
    for found in design(before, after), arrange(stored(tmp_path, before, after)):
        assert found.inferred == expected
        assert are_paired(found) == ("pair_by" in expected)
        for source, twin in zip(found.sources, named, strict=True):
            assert source.manifest.axis_types == twin.manifest.axis_types
            assert rows(source, columns) == rows(twin, columns)
    assert design(before, before).inferred == expected  # where even measurements are the same


@pytest.mark.parametrize(
    ("files", "success", "full"),
    [
        (
            "pi0_clutter/baseline.csv cgvd.csv",
            "success",
            {"axes": ["task", "distractor_kind", "n_distractors"], "pair_by": "seed"},
        ),
        ("evalperf/deepseek-v2.5.parquet deepseek-v3.parquet", "pass", {"axes": ["suite", "task"]}),
        ("terminal_bench/droid_sonnet-4.csv droid_opus-4.1.csv", "resolved", {"axes": "task"}),
        (
            "swe_bench_verified/sonnet-4.csv sonnet-4-5.csv",
            "resolved",
            {"axes": "repo", "pair_by": "instance_id"},
        ),
    ],
)
def test_naming_only_the_success_gives_the_full_answer(shared, tmp_path, files, success, full):
    before = shared / "data" / files.split()[0]
    after = before.with_name(files.split()[1])
    expected = rd.compare(before, after, success=success, **full)
    stored(tmp_path, before, after, success=success)
    for result in rd.compare(before, after, success=success), rd.Store(tmp_path).compare("a", "b"):
        assert result.verdict == expected.verdict
        assert result.overall["delta", "p"].row(0) == pytest.approx(expected.overall["delta", "p"].row(0))
        assert "Inferred from the columns" in result.to_markdown()


def test_what_was_inferred_is_printed_as_options():
    before, after = (grid(luck, **{"my task": tasks(4)}).rename({"k": "seed"}) for luck in (0, 1))
    [note] = design(before, after).notes
    assert shlex.split(note.partition(": ")[2]) == ["--axis", "my task", "--pair-by", "seed"]


def with_results(table, luck):
    """Columns that follow from the outcome, under names that give nothing away."""
    failed, rng = pl.col("outcome") == "fail", np.random.default_rng(luck)
    return table.with_columns(
        u=failed,
        v=pl.when(failed).then(pl.Series(rng.choice(["p", "q"], len(table)))).otherwise(pl.lit("r")),
        w=failed * 3 + rng.integers(0, 4, len(table)),
        x=failed + rng.random(len(table)),
        y=pl.col("outcome").rank("ordinal"),  # the order of finishing
        z=pl.col("outcome").rank("ordinal").over("task"),
        said=pl.format("{} {}", "task", "outcome"),
    )


@pytest.mark.parametrize("trials", [1, 2, 5, 50])
@pytest.mark.parametrize("changed", [1, 10])
def test_nothing_that_follows_from_the_outcome_becomes_an_axis(trials, changed):
    before = grid(0, trials, task=tasks(40))
    outcomes = before["outcome"].to_list()
    for place in before["outcome"].eq("pass").arg_true()[:changed]:
        outcomes[place] = "fail"
    before, after = with_results(before, 0), with_results(before.with_columns(outcome=pl.Series(outcomes)), 0)
    assert design(before, after).inferred == {"axes": ["task"]}
    assert design(*(table.drop("task", "k", "z") for table in (before, after))).inferred == {}


def test_results_are_no_axes_even_where_they_repeat_exactly():
    table = with_results(grid(0, task=tasks(40)), 0).rename({"task": "thing"})
    assert design(table, table).inferred == design(table, table.head(195)).inferred == {"axes": ["thing"]}


def test_a_score_with_the_same_total_is_no_axis():
    before = pl.DataFrame({"outcome": ["pass", "fail"] * 50, "u": [1, 0] * 50, "v": ["yes", "no"] * 50})
    assert design(before, before.reverse()).inferred == {}


def test_the_order_of_rows_and_columns_does_not_matter():
    before, after = (
        with_results(grid(luck, task=tasks(6), mass=[1, 2, 3], tool_fail_rate=[0.0, 0.3]), luck)
        for luck in (0, 1)
    )
    found = design(before, after)
    assert found.inferred == {"axes": ["tool_fail_rate", "mass", "task"]}
    mixed = design(before.sample(fraction=1, shuffle=True, seed=0)[:, ::-1], after.reverse())
    assert mixed.inferred == found.inferred
    assert rows(mixed.sources[0], "config, outcome") == rows(found.sources[0], "config, outcome")


@pytest.mark.parametrize(
    "lost",
    [
        pl.int_range(pl.len()) >= 130,  # it crashed
        pl.int_range(pl.len()) % 37 == 0,
        pl.col("ground") == "ice",
        pl.col("k") >= 10,
    ],
)
def test_missing_rows_leave_the_design(lost):
    before, after = (grid(luck, 20, mass=[1.5, 2.5, 4], ground=["ice", "sand", "rock"]) for luck in (0, 1))
    for pair in (before, after.filter(~lost)), (before.filter(~lost), after):
        assert sorted(design(*pair).inferred["axes"]) == ["ground", "mass"]


def test_a_large_run_keeps_a_column_of_many_shared_values():
    before, after = (
        with_results(grid(luck, 1, task=tasks(20_000)), luck).rename({"task": "text"}) for luck in (0, 1)
    )
    assert design(before, after.head(10_000).reverse()).inferred == {"axes": ["text"]}


def test_cases_may_come_and_go():
    before, after = grid(0, 1, task=tasks(50)[:40]), grid(1, 1, task=tasks(50)[10:])
    assert design(before, after).inferred == {"axes": ["task"]}


def test_a_column_that_was_renamed_for_some_cases_is_left_out():
    before = grid(0, 1, task=tasks(60)).with_columns(cat=pl.Series(["a", "b", "c"] * 20))
    assert design(before, before).inferred == {"axes": ["cat", "task"]}
    after = before.with_columns(pl.col("cat").replace("a", "z"))
    assert design(before, after).inferred == {"axes": ["task"]}
    found = near_misses(*map(conditions, load_pair(before, after, Columns(axes=["cat", "task"]))))
    assert found.twins.is_empty()
    assert found.notes[0].startswith("20 conditions of each run differ only in cat, as 'a' and 'z' do.")


def test_a_plain_id_names_cases_unless_it_counts_trials():
    before, after = (grid(luck, task=tasks(10)).drop("k").with_row_index("id") for luck in (0, 1))
    assert design(before, after).inferred == {"axes": ["task"]}
    assert design(before.drop("task"), after.drop("task")).inferred == {"axes": ["id"]}


def test_measures_and_ignored_columns_are_no_axes():
    before = grid(0, task=tasks(4), size=[1, 2], kind=["a", "b"]).drop("k")
    assert design(before, before, {"measures": "size:lower"}, ignore=["kind"]).inferred == {"axes": ["task"]}


def seeded(luck, seeds):
    return grid(luck, 1, seed=seeds, task=tasks(6)).drop("k")


@pytest.mark.parametrize("axes", [None, "task"])
@pytest.mark.parametrize("seeds", [range(10), [f"s{number}" for number in range(10)], range(-5, 5)])
def test_seeds_that_match_pair_the_runs(tmp_path, axes, seeds):
    before, after = seeded(0, seeds), seeded(1, seeds).reverse()
    named = load_pair(before, after, Columns(axes="task", pair_by="seed"))
    for found in design(before, after, {"axes": axes}), arrange(stored(tmp_path, before, after, axes=axes)):
        assert found.inferred["pair_by"] == "seed"
        assert [source.manifest.run_salt for source in found.sources] == [named[0].manifest.run_salt] * 2
        assert list(map(rows, found.sources)) == list(map(rows, named))


def test_seeds_that_differ_or_repeat_make_clusters():
    before = seeded(0, range(10))
    for found in design(before, seeded(1, range(10, 20))), design(before, before, axes=[]):
        assert (are_paired(found), found.cluster) == (False, "seed")
        assert "not paired by seed" in found.notes[-1]


def test_pooled_and_unpaired_are_obeyed(tmp_path):
    before, after = seeded(0, range(10)), seeded(1, range(10))
    assert design(before, after, {"axes": [], "pair_by": False}).inferred == {}
    runs = stored(tmp_path, before, after, axes="task", pair_by="seed")
    assert arrange(runs).sources == tuple(runs)
    found = arrange(runs, axes=[], pair_by=False)
    assert not are_paired(found)
    assert rows(found.sources[0], "config, count(DISTINCT replicate_index) OVER ()")[0] == ("{}", 60)


@pytest.mark.parametrize("columns", [{}, {"axes": "task", "pair_by": "seed"}])
def test_one_seed_for_every_condition_is_told(columns):
    assert design(seeded(0, [42]), seeded(1, [42]), columns).one_seed == "seed 42"
    assert design(seeded(0, [1, 2]), seeded(1, [1, 2]), columns).one_seed is None


def test_training_seeds_are_clusters():
    before, after = (
        grid(luck, train_seed=range(5), task=tasks(3)).rename({"k": "episode"}) for luck in (0, 1)
    )
    found = design(before, after)
    assert (found.inferred, are_paired(found)) == ({"axes": ["task"], "cluster": "train_seed"}, False)
    assert rows(found.sources[0], "DISTINCT kept_0", ["train_seed"]) == [(0,), (1,), (2,), (3,), (4,)]


def test_a_key_without_axes_waits_for_them():
    before, after = (seeded(luck, range(4)).rename({"seed": "scene"}) for luck in (0, 1))
    assert design(before, after, {"pair_by": "scene"}).inferred == {"axes": ["task"]}
    with pytest.raises(InputError, match="'scene' key 0 twice in all episodes: add the axis"):
        design(before.drop("task"), after.drop("task"), {"pair_by": "scene"})


def test_stored_runs_are_regrouped(tmp_path):
    before, after = (grid(luck, 1, task=tasks(8), mass=[1, 2]) for luck in (0, 1))
    runs = stored(tmp_path, before, after, axes=["task", "mass"])
    found = arrange(runs, pair_by="task")
    assert list(map(rows, found.sources)) == list(
        map(rows, load_pair(before, after, Columns(axes="mass", pair_by="task")))
    )
    assert found.sources[0].origin is runs[0]
    assert rows(found.sources[0], "kept_0, kept_1", ["task", "mass"])[0] == ("t0", 1.0)
    for options, message in [
        ({"axes": "mas"}, "'a' has no column 'mas': give --axis one of 'k', 'mass', 'task'"),
        ({"axes": "outcome"}, "is a result of the episodes"),
        ({"axes": [], "pair_by": "task"}, "key t0 twice"),
    ]:
        with pytest.raises(InputError, match=message):
            arrange(runs, **options)


def test_a_run_imported_without_axes_takes_those_of_the_other(tmp_path):
    table = grid(0, task=tasks(3))
    runs = [add(tmp_path, table, Columns(axes=axes), name)[0] for axes, name in (("task", "a"), (None, "b"))]
    a, b = arrange(runs).sources
    assert rows(a, "config_hash, outcome") == rows(b, "config_hash, outcome")


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_stored_runs_read_ids_as_their_files_do(tmp_path, order):
    tables = grid(0, version=["1.10", "2.25"]), grid(1, version=["1.1", "1.10", "2.25"])
    runs = {place: add(tmp_path, tables[place], Columns(axes="version"), f"r{place}")[0] for place in order}
    files = load_pair(*tables, Columns(axes="version"))
    assert list(map(rows, arrange([runs[0], runs[1]]).sources)) == list(map(rows, files))


def test_ids_keep_their_spelling_when_the_axis_is_inferred(tmp_path):
    tables = grid(0, task=["1.10", "2.25"]), grid(1, task=["1.1", "1.10", "2.25"])
    files = [rows(run, "config, outcome") for run in load_pair(*tables, Columns(axes="task"))]
    for found in design(*tables), arrange(stored(tmp_path, *tables)):
        assert [rows(run, "config, outcome") for run in found.sources] == files


def test_a_stored_run_against_itself_says_so(tmp_path):
    [run] = add(tmp_path, grid(0, task=tasks(3)), Columns(axes="task"), "a")
    assert "same run" in arrange([run, run]).notes[0]


def test_many_runs_share_one_design(tmp_path):
    runs = [add(tmp_path, seeded(luck, range(4)), Columns(), f"r{luck}")[0] for luck in range(4)]
    assert arrange(runs).inferred == {"axes": ["task"], "pair_by": "seed"}


@pytest.mark.parametrize(
    "where",
    [
        "mass < 2 AND task IN ('t0', 't1')",
        ["MASS = 1.5", {"task": ["t0", "t1"]}],
        ["mass=1.50", "task <> 't2'"],
        {"mass": 1.5, "task": ("t0", "t1", "x'); --")},
    ],
)
@pytest.mark.parametrize("axes", [["task"], ["task", "mass"]])
def test_where_keeps_some_episodes(where, axes):
    table = grid(0, task=tasks(3), mass=[1.5, 2.5])
    wanted = table.filter(pl.col("mass") < 2, pl.col("task") != "t2")
    found = design(table, table, {"axes": axes}, where=where).sources[0]
    assert rows(found, "config, outcome") == rows(
        load_pair(wanted, wanted, Columns(axes=axes))[0], "config, outcome"
    )


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("task = 't9'", "no episode of .* passes the filter on 'task'"),
        ("tusk = 't0'", "has no column 'tusk'"),
        ("outcome = 'pass'", "is a result of the episodes"),
        ({"score": 1}, "is a result of the episodes"),
        ("k + 1", "is not true or false"),
        ("task < 3", "cannot filter by"),
        ("count(task) > 1", "cannot filter by|is not true or false"),
        ("task IN (SELECT content FROM read_text('own.txt'))", "write one condition"),
        ("k > 1; SELECT 1", "write one condition"),
        ("k > 1 FROM range(3)", "write one condition"),
        ("k > 1) OR (true", "write one condition"),
        ("", "write one condition"),
        (3, "write one condition"),
    ],
)
def test_bad_filters_are_refused(where, message):
    table = grid(0, task=tasks(3)).drop("outcome").with_columns(score=pl.col("k"))
    with pytest.raises(InputError, match=message):
        design(table, table, {"axes": "task", "outcome": "score", "pass_mark": 2}, where=where)


def drawn(luck):
    rng = np.random.default_rng(luck)
    return pl.DataFrame(
        {"friction": rng.random(800), "ground": rng.choice(["a", "b"], 800), "outcome": "pass"}
    )


def test_bins_hold_equal_counts_of_both_runs():
    found = design(drawn(0), drawn(1), bins={"friction": 4})
    labels = found.order["friction"]
    edges = [0, *(float(label.split()[0]) for label in labels[1:]), 1]
    values = [row for source in found.sources for row in rows(source, "config, kept_0", ["friction"])]
    places = [labels.index(json.loads(config)["friction"]) for config, _ in values]
    assert all(edges[place] <= x < edges[place + 1] for place, (_, x) in zip(places, values, strict=True))
    assert np.bincount(places) == pytest.approx([400] * 4, rel=0.1)
    assert all(len(label) <= len("0.25 to 0.55") for label in labels)


def test_sampled_axes_are_binned_unasked():
    found = design(drawn(0), drawn(1), {"axes": ["ground", "friction"]})
    assert found.inferred == {"bins": {"friction": 8}}
    assert conditions(found.sources[0]).equals(conditions(found.sources[1]))
    assert design(drawn(0), drawn(0), {"axes": "friction"}).inferred == {}


@pytest.mark.parametrize(("bins", "message"), [("ground", "holds text"), ({"friction": 1}, "from 2 to")])
def test_bad_bins_are_refused(bins, message):
    with pytest.raises(InputError, match=message):
        design(drawn(0), drawn(1), bins=bins)


TYPED = [round(step / 10, 1) for step in range(-15, 15)]


@pytest.mark.parametrize("other", [np.arange(-1.5, 1.45, 0.1), np.float32(TYPED).astype(np.float64)])
@pytest.mark.parametrize("columns", [{"axes": "x"}, {}])
def test_floats_that_differ_by_rounding_are_twins(other, columns):
    found = design(grid(0, x=TYPED), grid(1, x=other), columns)
    before, after = map(conditions, found.sources)
    assert len(before) == 30
    twins, notes = near_misses(before, after)
    assert "differ only by rounding" in notes[0]
    assert conditions(with_twins(found.sources[1], after, twins)).equals(before)


@pytest.mark.parametrize(("one", "other"), [(0.1, 0.100001), (2**24, 2**24 + 1), (1e-9, 2e-9), (0.0, 1e-9)])
def test_different_numbers_are_no_twins(one, other):
    runs = load_pair(grid(0, x=[one]), grid(1, x=[other]), Columns(axes="x"))
    assert near_misses(*map(conditions, runs)).twins.is_empty()


def test_case_and_spacing_are_pointed_out():
    runs = load_pair(grid(0, x=["pick up", "b"]), grid(1, x=["Pick  Up", "b"]), Columns(axes="x"))
    [note] = near_misses(*map(conditions, runs)).notes
    assert "differs only in case or spacing, as 'pick up' and 'Pick  Up' do" in note
