import marimo

__generated_with = "0.26.1"
app = marimo.App()


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    # A first comparison

    An agent tried six tasks, 80 times each, before and after a change to its prompt. Did the change make it
    worse, where, and what could this experiment not have seen?
    """)


@app.cell
def _():
    import numpy as np
    import polars as pl

    import rundelta as rd

    return np, pl, rd


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Two tables

    A row is an episode: its task, its seed and how it ended. Put your own frames or file paths in their place.
    """)


@app.cell
def _(np, pl):
    rates = {"search": 0.9, "refund": 0.85, "checkout": 0.7, "booking": 0.6, "login": 0.95, "export": 0.5}
    episodes = pl.DataFrame({"task": task, "seed": seed} for task in rates for seed in range(80))

    def simulate(rates, noise_seed):
        # A seed mostly brings the same luck in both runs, which is what pairing gains from.
        shared = np.random.default_rng(0).random(len(episodes))
        coin, own = np.random.default_rng(noise_seed).random((2, len(episodes)))
        luck = np.where(coin < 0.9, shared, own)
        passed = luck < episodes["task"].replace_strict(rates).to_numpy()
        return episodes.with_columns(outcome=np.where(passed, "pass", "fail"))

    before = simulate(rates, 1)
    after = simulate(rates | {"refund": 0.55}, 2)
    after.head()
    return after, before


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Did it get worse?
    """)


@app.cell
def _(after, before, rd):
    result = rd.compare(before, after, axes="task", success="pass", pair_by="seed")
    result
    return (result,)


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Where?

    `cells` is a Polars frame with a row per condition. `counted` marks the changes that decide the verdict.
    """)


@app.cell
def _(pl, result):
    result.cells.select("task", pl.col("delta", "ci_lo", "ci_hi").round(3), "counted").sort("delta")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## What could it not have seen?

    The other tasks show no change, but only a change past these limits was likely to be caught.
    """)


@app.cell
def _(result):
    result.chart("limits")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## As a test

    A check is true only if it passed, so `assert rd.check(...)` guards a release.
    """)


@app.cell
def _(after, before, rd):
    check = rd.check(before, after, axes="task", success="pass", pair_by="seed")
    print(check.verdict, check.exit_code)


@app.cell(hide_code=True)
def _():
    import marimo as mo

    return (mo,)


if __name__ == "__main__":
    app.run()
