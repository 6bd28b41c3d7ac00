"""Loading a bundle: through a root's pointer, from a version-1 folder, or from a legacy export."""

import os
import re
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rundelta.base.canonical import digest
from rundelta.bundles import arrays, primitives, rules
from rundelta.bundles.errors import BundleError, MissingBundleError, brief
from rundelta.bundles.rules import Observable
from rundelta.bundles.table import ResultsBundle, ResultsTable

Pathish = str | os.PathLike[str]

MANIFEST, POINTER, GENERATIONS = "meta.json", "current.json", "generations"
ENCODING = "primitive-json-v1"
GENERATION_ID = re.compile("[0-9a-f]{32}")
MAX_FILE_BYTES = 5 * 2**30

_TABLE_KEYS = {"observable_names", "annotation_names", "configs", "metadata"}
_VERSIONED_KEYS = {"schema_version", "encoding", "observables", "provenance", "arrays"}


class Pointer(NamedTuple):
    generation: str
    manifest_sha256: str


def load_result_bundle(path: Pathish) -> ResultsBundle:
    """Load and check a root's current generation, a version-1 bundle or a legacy export.

    Raises ValueError for bad content and FileNotFoundError for a missing file. A root whose pointer is
    bad is refused, whatever older files it holds.
    """
    root = Path(path)
    with blaming(root):
        if pointer := read_pointer(root):
            folder = root / GENERATIONS / pointer.generation
            bundle = _version_1(folder, primitives.decode(selected_manifest(root, pointer), MANIFEST))
            return bundle._replace(generation=pointer.generation)
        manifest = read_manifest(root)
        return _version_1(root, manifest) if is_versioned(manifest.value) else _legacy(root, manifest.value)


def load_results(path: Pathish) -> ResultsTable:
    """The table alone, from anything that `load_result_bundle` reads."""
    return load_result_bundle(path).results


def load_generation(folder: Path) -> ResultsBundle:
    with blaming(folder):
        return _version_1(folder, read_manifest(folder))._replace(generation=folder.name)


@contextmanager
def blaming(path: Path) -> Generator[None]:
    """Say which bundle a refusal is about."""
    try:
        yield
    except BundleError as error:
        raise BundleError(f"{path} is not a sound bundle: {error}; restore it or write it anew") from None


def read_pointer(root: Path) -> Pointer | None:
    if not os.path.lexists(root / POINTER):
        return None
    pointer = primitives.decode(_read(root / POINTER), POINTER).value
    rules.check_keys(pointer, {"schema_version", *Pointer._fields}, POINTER)
    rules.check_version(pointer.pop("schema_version"), POINTER)
    if not (isinstance(pointer["generation"], str) and GENERATION_ID.fullmatch(pointer["generation"])):
        raise BundleError(f"{POINTER} must name a generation by 32 lowercase hex digits")
    return Pointer(**pointer)


def selected_manifest(root: Path, pointer: Pointer) -> bytes:
    data = _read(root / GENERATIONS / pointer.generation / MANIFEST)
    if digest(data) != pointer.manifest_sha256:
        raise BundleError(
            f"{MANIFEST} of generation {pointer.generation} differs from its digest in {POINTER}"
        )
    return data


def read_manifest(folder: Path) -> primitives.Decoded:
    return primitives.decode(_read(folder / MANIFEST), MANIFEST)


def is_versioned(manifest: Any) -> bool:
    return isinstance(manifest, dict) and "schema_version" in manifest


def check_is_version_1(manifest: Any) -> None:
    if not is_versioned(manifest):
        raise BundleError(f"a generation must be version 1, and its {MANIFEST} has no schema_version")
    rules.check_version(manifest["schema_version"], MANIFEST)


def _read(file: Path) -> bytes:
    if not file.is_file():
        raise MissingBundleError(
            f"{file} is missing; give the folder of a complete bundle, or a published root"
        )
    if file.stat().st_size > MAX_FILE_BYTES:
        raise BundleError(f"{file.name} is past the limit of {MAX_FILE_BYTES >> 30} GiB a file")
    return file.read_bytes()


def _version_1(folder: Path, decoded: primitives.Decoded) -> ResultsBundle:
    manifest = decoded.value
    check_is_version_1(manifest)
    rules.check_keys(manifest, _TABLE_KEYS | _VERSIONED_KEYS, MANIFEST)
    if manifest["encoding"] != ENCODING:
        raise BundleError(f"its encoding is {brief(manifest['encoding'])}, not {ENCODING!r}")
    if not decoded.finite:
        raise BundleError(f"{MANIFEST} holds a number that is not finite")
    _check_provenance(manifest["provenance"])
    _check_descriptions(manifest["arrays"], folder)
    table = _table(folder, manifest, manifest["arrays"])
    observables = _observables(manifest["observables"])
    rules.check_observables(observables, table.observable_names)
    floated = tuple(Observable(each.name, each.direction, float(each.weight)) for each in observables)
    return ResultsBundle(table, floated, manifest["provenance"], 1)


def _legacy(folder: Path, manifest: Any) -> ResultsBundle:
    if isinstance(manifest, dict):
        if manifest.keys() & _VERSIONED_KEYS:
            raise BundleError(f"{MANIFEST} has the keys of a versioned bundle, but no schema_version")
        manifest = {"annotation_names": [], "metadata": []} | manifest
    rules.check_keys(manifest, _TABLE_KEYS, MANIFEST)
    return ResultsBundle(_table(folder, manifest, {}), (), {}, 0)


def _table(folder: Path, manifest: dict[str, Any], described: dict[str, Any]) -> ResultsTable:
    rules.check_rows(manifest["configs"], manifest["metadata"])

    def matrix(name: str, field: str) -> np.ndarray:
        rules.check_names(manifest[field], field)
        return _matrix(folder, name, (len(manifest["configs"]), len(manifest[field])), described.get(name))

    scores, annotations = matrix("scores", "observable_names"), None
    if described.get("annotations") or os.path.lexists(folder / "annotations.npz"):
        annotations = matrix("annotations", "annotation_names")
    elif manifest["annotation_names"] != []:
        raise BundleError("annotation_names must be an empty list when there is no annotations.npz")
    return ResultsTable(scores=scores, annotations=annotations, **{key: manifest[key] for key in _TABLE_KEYS})


def _matrix(
    folder: Path, name: str, shape: tuple[int, int], description: dict[str, Any] | None
) -> np.ndarray:
    data = _read(folder / f"{name}.npz")  # read once, so that the bytes hashed are the bytes decoded
    if description and digest(data) != description["sha256"]:
        raise BundleError(f"{name}.npz differs from its digest in {MANIFEST}")
    matrix = arrays.unpack(data, name, shape)
    if description and (description["shape"], description["dtype"]) != (list(shape), matrix.dtype.str):
        raise BundleError(
            f"{name}.npz holds {shape} of {matrix.dtype.str}, which is not what {MANIFEST} says"
        )
    return matrix


def _check_descriptions(described: Any, folder: Path) -> None:
    rules.check_keys(described, {"scores", "annotations"}, "arrays")
    for name, description in described.items():
        if name == "annotations" and description is None:
            if os.path.lexists(folder / "annotations.npz"):
                raise BundleError(f"it has an annotations.npz that {MANIFEST} does not declare")
            continue
        rules.check_keys(description, {"filename", "sha256", "shape", "dtype"}, f"arrays.{name}")
        if description["filename"] != f"{name}.npz":
            raise BundleError(f"arrays.{name}.filename must be {name}.npz")
        if not isinstance(description["shape"], list) or list(map(type, description["shape"])) != [int, int]:
            raise BundleError(f"arrays.{name}.shape must be two integers")


def _check_provenance(provenance: Any) -> None:
    rules.check_keys(provenance, {"runtime", "caller"}, "provenance")
    rules.check_keys(provenance["runtime"], {"trade-study", "numpy"}, "provenance.runtime")
    if not all(isinstance(version, str) and version for version in provenance["runtime"].values()):
        raise BundleError("provenance.runtime must hold non-empty strings")
    if not isinstance(provenance["caller"], dict):
        raise BundleError("provenance.caller must be a JSON object")


def _observables(definitions: Any) -> list[Observable]:
    if not isinstance(definitions, list):
        raise BundleError("observables must be a list")
    for definition in definitions:
        rules.check_keys(definition, {"name", "direction", "weight"}, "an observable")
    return [
        Observable(each["name"], rules.parse_direction(each["direction"], each["name"]), each["weight"])
        for each in definitions
    ]
