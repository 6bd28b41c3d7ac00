"""Life tables from episodes, for the time-to-event tests."""

import numpy as np
import polars as pl

from rundelta.stats.arrays.segments import Segments
from rundelta.stats.survival import Arm

EVENTS, OTHER, CENSORED = 2, 2, 3  # outcomes 0 and 1 are the events


def life_table(conditions):
    """The two arms and each row's time. A condition is a (times, outcomes) for each run."""
    times, counts = [], []
    for runs in conditions:
        times.append(np.unique(np.concatenate([t for t, _ in runs])))
        counts.append(np.zeros((2, 4, len(times[-1])), np.int64))
        for count, (t, outcome) in zip(counts[-1], runs, strict=True):
            np.add.at(count, (outcome, np.searchsorted(times[-1], t)), 1)
    rows = Segments(np.array([len(t) for t in times]))
    a, b = (Arm(rows, arm[:EVENTS], arm[OTHER], arm[CENSORED]) for arm in np.concatenate(counts, axis=-1))
    return a, b, np.concatenate(times)


def random_conditions(seed, count, sizes=(1, 2, 5, 20, 60), horizon=8):
    """Tied and continuous times from 0 up, with episodes cut at the horizon."""
    rng = np.random.default_rng(seed)

    def run(digits):
        n = rng.choice(sizes)
        t = rng.exponential(rng.choice([1, 5, 15]), n).round(digits)
        outcome = rng.choice(4, n, p=rng.dirichlet([0.6] * 4))
        return np.minimum(t, horizon), np.where(t > horizon, CENSORED, outcome)

    return [(run(digits), run(digits)) for digits in rng.choice([0, 0, 6], count)]


def melanoma(shared, sex, ulcer=("no", "yes")):
    rows = pl.read_csv(shared / "data" / "melanoma" / f"{sex}.csv").filter(pl.col("ulcer").is_in(ulcer))
    codes = {"melanoma_death": 0, "other_death": 1, "censored": CENSORED}
    return rows["days"].to_numpy(), rows["outcome"].replace_strict(codes).to_numpy()
