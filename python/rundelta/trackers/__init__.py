"""A store's runs and saved results in MLflow or Weights & Biases, as the Poisson format maps them."""

from rundelta.trackers.exporting import export

__all__ = ["export"]
