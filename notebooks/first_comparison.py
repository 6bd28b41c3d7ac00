import marimo

__generated_with = "0.26.1"
app = marimo.App()


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    # A first comparison

    An agent tried six tasks, 80 times each, before and after a change to its prompt. Is it as good, is it
    cheaper, which cases broke, and what could this experiment not have seen?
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

    A row is an episode: its task, its seed, how it ended and what it cost. Your own frames or file paths fit here.
    """)


@app.cell
def _(np, pl):
    rates = {"search": 0.9, "refund": 0.85, "checkout": 0.7, "booking": 0.6, "login": 0.95, "export": 0.5}
    episodes = pl.DataFrame({"task": task, "seed": seed} for task in rates for seed in range(80))

    def simulate(rates, price, noise_seed):
        # A seed mostly brings the same luck in both runs, which is what pairing gains from.
        shared = np.random.default_rng(0).random(len(episodes))
        rng = np.random.default_rng(noise_seed)
        coin, own = rng.random((2, len(episodes)))
        luck = np.where(coin < 0.9, shared, own)
        passed = luck < episodes["task"].replace_strict(rates).to_numpy()
        cost = price * rng.lognormal(0, 0.3, len(episodes))
        return episodes.with_columns(outcome=np.where(passed, "pass", "fail"), cost_usd=cost.round(4))

    before = simulate(rates, 0.08, 1)
    after = simulate(rates | {"refund": 0.55}, 0.06, 2)
    after.head()
    return after, before


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## As good, and cheaper?

    Name the good outcome, and the way that cost should go. The tasks and the paired seeds are read from the columns.
    """)


@app.cell
def _(after, before, rd):
    result = rd.compare(before, after, success="pass", measures="cost_usd:lower")
    result
    return (result,)


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Where?

    `findings` is a Polars frame of the few places that account for the change. `cells` has a row for every task.
    """)


@app.cell
def _(pl, result):
    result.findings.select("event", "verdict", "label", pl.col("value_a", "value_b", "delta").round(3))


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Which cases broke?

    `flips` has both episodes of each case whose outcome changed: `_a` is before and `_b` after.
    """)


@app.cell
def _(result):
    result.flips.filter(task="refund", change="broke")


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

    A check is true only if it passed, so `assert rd.check(...)` guards a release. Being cheaper does not
    excuse a loss: `tolerate` says how much of one you accept.
    """)


@app.cell
def _(after, before, rd):
    check = rd.check(before, after, success="pass", measures="cost_usd:lower")
    print(check.verdict, check.exit_code)


@app.cell(hide_code=True)
def _():
    import marimo as mo

    return (mo,)


if __name__ == "__main__":
    app.run()
