import polars as pl

SECRET = "private-7f3a"
ODD = "../time out?"  # no tracker takes this as a key
COLUMNS = {"axes": ["task"], "failures": ["crash", ODD]}


def episodes(crashes, tasks=("search", "refund")):
    outcomes = ["crash"] * crashes + [ODD] * 3 + ["ok"] * (37 - crashes)
    return pl.DataFrame(
        [(task, one) for task in tasks for one in outcomes], ["task", "outcome"], orient="row"
    )


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
