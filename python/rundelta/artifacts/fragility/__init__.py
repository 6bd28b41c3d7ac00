"""How few stored outcomes would have to differ to change `comparison_verdict`."""

from rundelta.artifacts.fragility.search import Fragility, fragility

__all__ = ["Fragility", "fragility"]
