import marimo

__generated_with = "0.26.1"
app = marimo.App()


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    # Many runs, with evidence and bundles

    An agent is swept every night. Does a night's run pass, which night broke it, what else changed that night,
    and how do the answers reach someone who has no store?
    """)


@app.cell
def _():
    import random
    from pathlib import Path
    from tempfile import TemporaryDirectory

    import rundelta as rd

    return Path, TemporaryDirectory, random, rd


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Ten sweeps

    On the ninth night, someone shortens a timeout.
    """)


@app.cell
def _(random):
    def episode(task, seed, timeout):
        seconds = random.Random(seed).expovariate(1 / {"search": 4, "refund": 12, "report": 30}[task])
        return "done" if seconds < timeout else "timed_out"

    return (episode,)


@app.cell
def _(Path, TemporaryDirectory, episode, rd):
    folder = TemporaryDirectory()
    store = rd.Store(Path(folder.name, "runs"))
    for night in range(1, 11):
        store.sweep(
            episode,
            {"task": ["search", "refund", "report"]},
            replicates=100,
            parameters={"timeout": 60 if night < 9 else 20},
            failures="timed_out",
            name=f"night-{night}",
            salt=str(night),
            quiet=True,
        )
    return folder, store


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Gate a night

    `last:7` is the seven runs before the other side. How much they differ among themselves is part of the test.
    """)


@app.cell
def _(store):
    store.check("last:7", "night-9")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Which night?

    A *turn* is a run from which a rate is at a new level.
    """)


@app.cell
def _(store):
    turns = store.history().filter("turned")
    turns.select("run_name", "title", "verdict", "value", "delta")
    return (turns,)


@app.cell
def _(store, turns):
    broken = store.compare("night-1", turns["run_name"][0])
    broken
    return (broken,)


@app.cell
def _(broken):
    broken.chart("differences")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## What else changed?

    Each sweep recorded its source, parameters and packages. A difference is a lead, and does not prove a cause.
    """)


@app.cell
def _(broken):
    broken.changes.filter(status="changed")


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Hand it on

    `recompute` compares each run with the one before and saves the results. `publish` also writes a bundle: one
    folder of scores, with digests, that opens without the store.
    """)


@app.cell
def _(Path, folder, rd, store):
    bundle = Path(folder.name, "nightly")
    store.recompute(consecutive=True, workers=1, publish=bundle)
    rd.bundles.load_frame(bundle).select("after_name", "verdict", "timed_out.delta")


@app.cell(hide_code=True)
def _():
    import marimo as mo

    return (mo,)


if __name__ == "__main__":
    app.run()
