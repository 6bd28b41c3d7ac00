import marimo

__generated_with = "0.26.1"
app = marimo.App()


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    # 100,000 conditions

    A driving simulator is swept over 1,000 routes, 10 speeds and 10 grades of fog. What can 10 episodes in each
    condition show? Ask before paying for them.
    """)


@app.cell
def _():
    from tempfile import TemporaryDirectory

    import numpy as np
    import polars as pl

    import rundelta as rd

    return TemporaryDirectory, np, pl, rd


@app.cell
def _(rd):
    rd.plan(rate=0.1, conditions=100_000, replicates=10, slices=True)


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    A small change across the grid will be caught, and one in a single condition will not. Between the two lie
    *slices*: all the conditions that share a value, or a range of values, of an axis.

    ## The sweep

    The new controller crashes 4 points more often in the thickest fog. A sweep this large is often kept as
    counts, which rundelta takes as they are.
    """)


@app.cell
def _(np, pl, rd):
    rng = np.random.default_rng(0)
    route, speed, fog = np.indices((1000, 10, 10)).reshape(3, -1)
    risk = 0.03 + 0.008 * speed + 0.008 * fog
    counts = pl.DataFrame({"route": route, "speed": 30 + 10 * speed, "fog": fog}).with_columns(
        event=pl.lit("crash"),
        n_a=10,
        events_a=rng.binomial(10, risk),
        n_b=10,
        events_b=rng.binomial(10, risk + 0.04 * (fog == 9)),
    )
    result = rd.compare_counts(counts, failures="crash")
    result
    return counts, result


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Where?

    No condition can tell on its own, but a slice of 10,000 can. `findings` leaves out the slices that only echo it.
    """)


@app.cell
def _(result):
    result.findings.select("event", "label", "conditions", "delta", "ci_lo", "ci_hi")


@app.cell
def _(result):
    result.chart("profile")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## From episodes

    With a row per episode, put the runs in a store. A run of 20,000 episodes or more is stored with a *summary*,
    its counts by condition, so comparing outcomes reads no episode again. Here is the thickest fog.
    """)


@app.cell
def _(TemporaryDirectory, counts, pl, rd):
    folder = TemporaryDirectory()
    store = rd.Store(folder.name)
    trials = counts.filter(fog=9).join(pl.DataFrame({"trial": range(10)}), how="cross")
    for name, crashes in {"before": "events_a", "after": "events_b"}.items():
        episodes = trials.select("route", "speed", crash=pl.col("trial") < pl.col(crashes))
        store.add(episodes, name, axes=["route", "speed"], outcome="crash", failures=True)
    store.compare().overall.select("event", "verdict", "value_a", "value_b", "ci_lo", "ci_hi")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## The next experiment

    To test a fix, only the thick fog needs to run again. How many episodes would catch a change of 1 point there?
    """)


@app.cell
def _(counts, rd):
    foggy = counts.filter(fog=9)
    crash_rate = foggy["events_b"].sum() / foggy["n_b"].sum()
    rd.plan(rate=crash_rate, conditions=len(foggy), change=0.01, slices=True)


@app.cell(hide_code=True)
def _():
    import marimo as mo

    return (mo,)


if __name__ == "__main__":
    app.run()
