"""The layered report: did anything change, in which groups, and in which of their conditions."""

from rundelta.artifacts.layered.report import LayeredReport, layered_report

__all__ = ["LayeredReport", "layered_report"]
