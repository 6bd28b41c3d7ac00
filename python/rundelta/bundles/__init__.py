"""Versioned result bundles: tables of scores that are published safely and checked when read."""

from rundelta.bundles.errors import BundleError, BundleExistsError, MissingBundleError
from rundelta.bundles.frames import load_frame, load_relation, publish_frame, save_frame
from rundelta.bundles.generations import Generation, list_generations, load_generations, publish_result_bundle
from rundelta.bundles.legacy import save_results
from rundelta.bundles.reading import load_result_bundle, load_results
from rundelta.bundles.rules import Direction, Observable
from rundelta.bundles.table import ResultsBundle, ResultsTable
from rundelta.bundles.writing import save_result_bundle

__all__ = [
    "BundleError",
    "BundleExistsError",
    "Direction",
    "Generation",
    "MissingBundleError",
    "Observable",
    "ResultsBundle",
    "ResultsTable",
    "list_generations",
    "load_frame",
    "load_generations",
    "load_relation",
    "load_result_bundle",
    "load_results",
    "publish_frame",
    "publish_result_bundle",
    "save_frame",
    "save_result_bundle",
    "save_results",
]
