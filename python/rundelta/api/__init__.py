"""The public face: `Store`, the functions that need no store, and the results that they return."""

from rundelta.api.plan import plan
from rundelta.api.results import Check, Comparison
from rundelta.api.store import Store
from rundelta.api.tables import check, compare, compare_counts

__all__ = ["Check", "Comparison", "Store", "check", "compare", "compare_counts", "plan"]
