import marimo

__generated_with = "0.26.1"
app = marimo.App()


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    # Many runs, with evidence and bundles

    An agent is swept every night for a week. Which night broke it, what else changed that night, and how do
    the answers reach someone who has no store?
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
    ## Five sweeps

    The sweeps share a salt, and so their seeds: each episode has a partner in every other run.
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
    for night, timeout in {"mon": 60, "tue": 60, "wed": 20, "thu": 20, "fri": 60}.items():
        store.sweep(
            episode,
            {"task": ["search", "refund", "report"]},
            replicates=100,
            parameters={"timeout": timeout},
            failures="timed_out",
            name=night,
            salt="nightly",
            quiet=True,
        )
    return folder, store


@app.cell(hide_code=True)
def _(mo):
    mo.md("""
    ## Which night?

    `recompute` compares each run with the one before and saves the results. Run it again, and all are up to date.
    """)


@app.cell
def _(Path, folder, store):
    bundle = Path(folder.name, "nightly")
    jobs = store.recompute(consecutive=True, workers=1, publish=bundle)
    jobs.select("before_name", "after_name", "status", "verdict")
    return bundle, jobs


@app.cell
def _(jobs, store):
    broken = store.load(jobs.filter(verdict="worse")["artifact_id"].item())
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

    `publish` also wrote a bundle: one folder of scores, with digests, that opens without the store.
    """)


@app.cell
def _(bundle, rd):
    rd.bundles.load_frame(bundle).select("after_name", "verdict", "timed_out.delta")


@app.cell(hide_code=True)
def _():
    import marimo as mo

    return (mo,)


if __name__ == "__main__":
    app.run()
