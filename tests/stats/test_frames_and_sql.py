import inspect
import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from rundelta import Store, expr, stats
from rundelta.base.errors import InputError
from rundelta.store.functions import FUNCTIONS, register

ROWS = pl.DataFrame(
    {
        "group": ["x", "y", "x", "y", "x", "y"],
        "events_a": [3, 0, None, 12, 20, 1],
        "n_a": [20, 5, 9, 30, 20, 2],
        "events_b": [15, 5, 2, 1, 3, 0],
        "n_b": [25, 5, 9, 31, 20, None],
        "n10": [1, 0, None, 11, 17, 1],
        "n01": [12, 5, 2, 0, 0, 0],
        "pairs": [20, 5, 9, 30, 20, None],
        "k": [2, 1, 3, 4, 20, 3],
        "p": [0.01, 0.04, None, 0.02, 0.03, 0.5],
    }
).with_columns(events="events_a", passed="events_a", n="n_a", rate_a="p", p10="p", rate_b=0.6, p01=0.4)


def required(name):
    parameters = inspect.signature(getattr(stats, name)).parameters.values()
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]


def defaults(function):
    return [(name, value.default) for name, value in inspect.signature(function).parameters.items()]


def assert_matches_kernel(series, name, *optional):
    expected = getattr(stats, name)(*(ROWS[column].to_numpy() for column in required(name)), *optional)
    got = series.struct.unnest() if series.dtype == pl.Struct else series.to_frame()
    assert not any(column.is_nan().any() for column in got)
    np.testing.assert_array_equal(got.to_numpy().T, np.atleast_2d(expected))


@pytest.fixture(scope="module")
def connection():
    with duckdb.connect() as connection:
        register(connection)
        connection.from_arrow(ROWS.to_arrow()).create("rows")
        yield connection


def test_every_kernel_is_an_expression_with_the_same_arguments():
    assert set(expr.__all__) == set(stats.__all__) - {"adjust"}
    for name in expr.__all__:
        assert defaults(getattr(expr, name)) == defaults(getattr(stats, name))


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("name", expr.__all__)
def test_expression_matches_kernel(name, engine):
    chunked = pl.concat([ROWS[:2].lazy(), ROWS[2:].lazy()])
    query = chunked.select(getattr(expr, name)(*required(name)))
    result = query.collect(engine=engine)
    assert result.schema == query.collect_schema() == query.clear().collect(engine=engine).schema
    assert_matches_kernel(result.to_series(), name)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("name", expr.__all__)
def test_expression_in_groups(name, engine):
    value = getattr(expr, name)(*required(name)).alias("value")
    apart = pl.concat(part.select("group", value) for part in ROWS.partition_by("group"))
    window = ROWS.lazy().select("group", value.over("group")).collect(engine=engine)
    lists = ROWS.lazy().group_by("group").agg(value).collect(engine=engine)
    assert_frame_equal(window.sort("group", maintain_order=True), apart)
    assert_frame_equal(lists.sort("group").explode("value"), apart)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
def test_aggregates_give_one_value_a_group(engine):
    trials = pl.LazyFrame({"task": list("aaaabbbb"), "ok": [True, True, False, False] + [True] * 4})
    passes, interval = (
        expr.pass_all_k(pl.col("ok").sum(), pl.len(), 2),
        expr.wilson(pl.col("ok").sum(), pl.len()),
    )
    got = trials.group_by("task").agg(both=passes, rate=interval).sort("task").collect(engine=engine)
    assert got["both"].to_list() == [1 / 6, 1]
    assert got["rate"].struct["lo"].to_list() == stats.wilson([2, 4], 4)[0].tolist()
    window = trials.select(passes.over("task")).collect(engine=engine)
    assert window.to_series().to_list() == [1 / 6] * 4 + [1] * 4


def test_a_later_filter_does_not_shrink_the_family():
    query = ROWS.lazy().with_columns(q=expr.holm("p")).filter(pl.col("p") < 0.015)
    assert query.collect()["q"].to_list() == [0.05]


def test_decimal_and_unsigned_columns():
    frame = pl.DataFrame({"a": pl.Series([1], dtype=pl.UInt32), "b": pl.Series([9]).cast(pl.Decimal(38, 0))})
    assert frame.select(expr.mcnemar("a", "b")).item() == 22 / 1024


def test_expression_refuses_impossible_counts():
    with pytest.raises(InputError, match="events must be at most n"):
        ROWS.select(expr.wilson("n_a", 3))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_sql_function_matches_kernel(connection, name):
    function = FUNCTIONS[name]
    declared = [(key, inspect.Parameter.empty) for key in function.required] + list(function.optional)
    assert declared == defaults(getattr(stats, function.kernel))
    result = connection.cursor().sql(f"SELECT {name}({', '.join(function.required)}) FROM rows").pl()
    assert_matches_kernel(result.to_series(), function.kernel)


def test_sql_optional_arguments(connection):
    result = connection.sql(
        "SELECT wilson(events, n, 0.99) a, mcnemar_mde(events_a, pairs, power := 0.5) b FROM rows"
    ).pl()
    assert_matches_kernel(result["a"], "wilson", 0.99)
    assert_matches_kernel(result["b"], "mcnemar_mde", 0.05, 0.5)


def test_sql_takes_aggregates_without_casts(connection):
    query = """SELECT fisher_p(count_if(i < 2), count(*), sum(i % 2), count(*)),
        wilson(sum(i % 2), count(*)).hi, mcnemar_p(NULL, 1) FROM range(20) t(i)"""
    assert connection.sql(query).fetchall() == [(stats.fisher(2, 20, 10, 20), stats.wilson(10, 20)[1], None)]


def test_sql_over_many_chunks(connection):
    got = connection.sql("SELECT tango(i % 7, i % 11, 30).lo FROM range(5000) t(i) ORDER BY i").pl()
    i = np.arange(5000)
    np.testing.assert_array_equal(got.to_series(), stats.tango(i % 7, i % 11, 30)[0])


def test_sql_over_more_distinct_rows_than_it_remembers(connection):
    query = "SELECT unnest(wilson(nullif(i % 601, 7), 600 + i % 613)) FROM range(800000) t(i) ORDER BY i"
    i = np.arange(800_000)
    expected = stats.wilson(np.where(i % 601 == 7, np.nan, i % 601), 600 + i % 613)
    np.testing.assert_array_equal(connection.sql(query).pl().to_numpy().T, expected)


def test_sql_adjusts_lists(connection):
    query = (
        "SELECT benjamini_hochberg(p), holm(p) FROM (VALUES ([0.04, NULL, 0.01, 0.03]), ([]), (NULL)) t(p)"
    )
    by_hand = [0.04, None, 0.03, 0.04], [0.06, None, 0.03, 0.06]
    assert connection.sql(query).fetchall() == [by_hand, ([], []), (None, None)]
    assert connection.sql("SELECT holm(NULL), holm([NULL])").fetchall() == [(None, [None])]
    with pytest.raises(duckdb.Error, match="p must be from 0 to 1"):
        connection.sql("SELECT holm([2])").fetchall()


@pytest.mark.parametrize(("family", "over"), [("", pl.lit(0)), (", family := (a, b)", ["a", "b"])])
def test_sql_adjusts_a_column_as_polars_does(tmp_path, family, over):
    i = pl.int_range(150_000)
    p = (pl.when(i % 11 > 0).then(i * 7919 % 10007) / 10007) ** 4
    tests = pl.select(a=pl.when(i % 3 > 0).then(i % 3), b=i % 2, p=p, q=pl.lit("stale"))
    got = Store(tmp_path).sql(f"FROM adjust(tests, p{family})", tests=tests)
    q = {"q": expr.benjamini_hochberg("p").over(over), "q_holm": expr.holm("p").over(over)}
    assert_frame_equal(got, tests.with_columns(**q), check_exact=True)


def test_sql_adjusts_an_expression_over_a_with_clause_before_any_filter(connection):
    query = """WITH source(task, n10, n01) AS (VALUES ('a', 0, 10), ('b', 1, 1))
        SELECT task, q, q_holm FROM adjust(source, mcnemar_p(n10, n01)) WHERE task = 'a'"""
    assert connection.sql(query).fetchall() == [("a", 4 / 1024, 4 / 1024)]
    assert connection.sql("WITH t AS (FROM rows LIMIT 0) FROM adjust('t', p)").fetchall() == []


def test_sql_refuses_impossible_counts(connection):
    with pytest.raises(duckdb.Error, match="events_a must be at most n_a, but holds 5"):
        connection.sql("SELECT fisher_p(5, 3, 1, 3)").fetchall()


def test_registering_loads_no_kernel_and_calling_loads_no_pandas():
    script = (
        "import sys, duckdb; from rundelta.store.functions import register; register(c := duckdb.connect());"
        "assert 'scipy' not in sys.modules;"
        "c.sql('SELECT fisher_p(i, 5, 1, 5), tango(nullif(i, 1), 1, 5), holm([i / 9]) FROM range(3) t(i)').fetchall();"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
