import marimo

__generated_with = "0.26.1"
app = marimo.App()


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    # SQL over a store

    A store is a folder of runs. Here it holds three versions of a walking robot, and DuckDB reads it in place.
    """)


@app.cell
def _():
    from tempfile import TemporaryDirectory

    import numpy as np
    import polars as pl

    import rundelta as rd

    return TemporaryDirectory, np, pl, rd


@app.cell
def _(TemporaryDirectory, np, pl, rd):
    folder = TemporaryDirectory()
    store = rd.Store(folder.name)
    rng = np.random.default_rng(0)
    grid = pl.DataFrame({"ground": ["grass", "gravel", "ice"]}).join(
        pl.DataFrame({"load": [0, 5, 10]}), how="cross"
    )
    trials = pl.concat([grid] * 200)

    for name, slip in {"v1": 0.05, "v2": 0.05, "v3": 0.3}.items():
        risk = 0.05 + 0.01 * trials["load"] + slip * (trials["ground"] == "ice")
        outcome = np.where(rng.random(len(trials)) < risk.to_numpy(), "tripped", "walked")
        store.add(trials.with_columns(outcome=outcome), name, failures="tripped")

    store.runs().select("name", "status", "failures")
    return (store,)


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Episodes

    Your columns are columns of `episodes`, and the statistical kernels are SQL functions.
    """)


@app.cell
def _(store):
    store.sql("""
        SELECT run_name, ground, unnest(wilson(count_if(outcome = 'tripped'), count(*)))
        FROM episodes
        GROUP BY run_name, ground
        ORDER BY ground, run_name
    """)


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Your own frames

    Any frame can join in. What would the falls have cost?
    """)


@app.cell
def _(pl, store):
    repairs = pl.DataFrame({"ground": ["grass", "gravel", "ice"], "cost": [10, 80, 45]})
    store.sql(
        """
        SELECT run_name, sum(cost) AS repairs
        FROM episodes JOIN repairs USING (ground)
        WHERE outcome = 'tripped'
        GROUP BY ALL
        ORDER BY ALL
        """,
        repairs=repairs,
    )


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Whole comparisons

    `compare` gives a row per event and condition, and `compare_findings` the few places that account for the change.
    """)


@app.cell
def _(store):
    store.sql("SELECT ground, load, delta, ci_lo, ci_hi FROM compare('v2', 'v3') WHERE counted ORDER BY ALL")


@app.cell
def _(store):
    store.sql("SELECT event, verdict, label, delta FROM compare_findings('v2', 'v3')")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Saved results

    Once a comparison is saved, its tables are the views `cells`, `overall` and `slices`.
    """)


@app.cell
def _(store):
    saved = store.compare("v2", "v3").save()
    saved
    return (saved,)


@app.cell
def _(saved, store):
    store.sql(f"SELECT event, verdict, value_a, value_b FROM overall WHERE artifact_id = '{saved.id}'")


@app.cell
def _(saved):
    saved.chart("heatmap")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Or stay in Polars

    `episodes` is a lazy frame, so only the columns that you ask for are read.
    """)


@app.cell
def _(pl, store):
    by_load = store.episodes("v3").group_by("load").agg(tripped=(pl.col("outcome") == "tripped").mean())
    by_load.sort("load").collect()


@app.cell(hide_code=True)
def _():
    import marimo as mo

    return (mo,)


if __name__ == "__main__":
    app.run()
