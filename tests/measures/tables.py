"""Small tables with one measured column, `x`."""

import numpy as np
import polars as pl


def normal(seed, n=400, mean=10.0, sd=1.0):
    return np.random.default_rng(seed).normal(mean, sd, n)


def table(x, tasks=4, **columns):
    """The values are dealt out to the tasks in turn."""
    return pl.DataFrame({"task": [f"t{at % tasks}" for at in range(len(x))], "x": x, **columns})


def overall(result, event, columns):
    return result.overall.filter(event=event).select(columns.split()).row(0)
