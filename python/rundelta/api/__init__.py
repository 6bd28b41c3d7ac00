"""The public face: `Store`, the functions that need no store, and the results that they return."""

from rundelta.api.plan import plan
from rundelta.api.rank import Ranking, rank
from rundelta.api.result import Result
from rundelta.api.store import Store
from rundelta.api.tables import check, compare, compare_counts

__all__ = ["Ranking", "Result", "Store", "check", "compare", "compare_counts", "plan", "rank"]
