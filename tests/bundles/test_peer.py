"""trade-study reads what we write, and we read what it writes."""

import json
import random
import struct

import numpy as np
import pytest
import trade_study

from rundelta import bundles
from tests.bundles.tables import exactly, table

DTYPES = [
    order + kind for order in "<>" for kind in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u4", "u8")
]


def text(rng):
    return "".join(rng.choices('aZ 0"\\/\n\0é模😀\u2028', k=rng.randrange(5)))


def value(rng, depth=0):
    number = struct.unpack("d", rng.randbytes(8))[0]
    makers = [
        lambda: rng.choice([None, True, False, 1, 1.0, -0.0, 1e-7, 1e16]),
        lambda: rng.randrange(-(10 ** rng.randrange(23)), 2 ** rng.randrange(66)),
        lambda: number if np.isfinite(number) else 0.1,
        lambda: text(rng),
        lambda: [value(rng, depth + 1) for _ in range(rng.randrange(3))],
        lambda: mapping(rng, depth + 1),
    ]
    return rng.choice(makers[: 6 if depth < 4 else 4])()


def mapping(rng, depth=0):
    return {text(rng): value(rng, depth) for _ in range(rng.randrange(4))}


def matrix(rng, rows, columns):
    dtype = np.dtype(rng.choice(DTYPES))
    cells = np.frombuffer(rng.randbytes(rows * columns * dtype.itemsize), dtype).copy()
    if dtype.kind == "f" and cells.size:
        cells[rng.randrange(cells.size)] = rng.choice([np.nan, np.inf, -np.inf, -0.0])
    return cells.reshape((rows, columns), order=rng.choice("CF"))


def random_study(package, seed):
    rng = random.Random(seed)
    rows = rng.randrange(5)
    names, notes = ([f"{text(rng)}{index}" for index in range(rng.randrange(4))] for _ in range(2))
    results = package.ResultsTable(
        [mapping(rng) for _ in range(rows)],
        matrix(rng, rows, len(names)),
        names,
        matrix(rng, rows, len(notes)) if notes else None,
        notes,
        [mapping(rng) for _ in range(rng.choice([0, rows]))],
    )
    observables = [
        package.Observable(name, rng.choice(list(package.Direction)), rng.choice([0, 3, rng.random()]))
        for name in names
    ]
    return results, observables, mapping(rng)


def meaning(observables):
    return [(each.name, each.direction.value, each.weight) for each in observables]


@pytest.mark.parametrize(("writer", "reader"), [(bundles, trade_study), (trade_study, bundles)])
def test_random_tables_cross_over_unchanged(tmp_path, writer, reader):
    for seed in range(120):
        results, observables, provenance = random_study(writer, seed)
        write = writer.save_result_bundle if seed % 2 else writer.publish_result_bundle
        generation = write(results, tmp_path / str(seed), observables=observables, provenance=provenance)
        bundle = reader.load_result_bundle(tmp_path / str(seed))
        assert exactly(bundle.results) == exactly(results)
        assert meaning(bundle.observables) == meaning(observables)
        assert repr(bundle.provenance["caller"]) == repr(provenance)
        assert bundle.generation == (generation and generation.name)
        assert bundles.load_frame(tmp_path / str(seed)).height in (len(results.configs), 0)


def test_legacy_exports_cross_over_with_the_same_manifest(tmp_path):
    for seed in range(30):
        for writer, reader in ((bundles, trade_study), (trade_study, bundles)):
            results, *_ = random_study(writer, seed)
            writer.save_results(results, tmp_path / writer.__name__)
            assert exactly(reader.load_results(tmp_path / writer.__name__)) == exactly(results)
        ours, theirs = (file.read_bytes() for file in tmp_path.glob("*/meta.json"))
        assert ours == theirs


def test_both_tools_publish_to_one_root(tmp_path):
    ids = []
    for seed, package in enumerate([trade_study, bundles, trade_study]):
        results, observables, _ = random_study(package, seed)
        ids.append(package.publish_result_bundle(results, tmp_path, observables=observables).name)
    listed = [each.id for each in bundles.list_generations(tmp_path)]
    assert sorted(listed) == sorted(ids)
    assert listed.index(ids[0]) < listed.index(ids[1]) < listed.index(ids[2])


def assert_holds(results, expected):
    def array(cells):
        return cells and np.array(cells["values"], object).astype(cells["dtype"]).reshape(cells["shape"])

    fields = {key: expected[key] for key in ("configs", "observable_names", "annotation_names", "metadata")}
    matrices = {key: array(expected[key]) for key in ("scores", "annotations")}
    assert exactly(results) == exactly(table(**fields, **matrices))


def test_reference_bundles(shared):
    folder = shared / "reference/bundles"
    expected = json.loads((folder / "expected.json").read_text())
    assert len(expected["bundles"]) == 7
    for name, want in expected["bundles"].items():
        bundle = bundles.load_result_bundle(folder / name)
        assert_holds(bundle.results, want)
        assert meaning(bundle.observables) == [tuple(each.values()) for each in want["observables"]]
        assert bundle[2:] == (want["provenance"], want["schema_version"], want["generation"])
        assert bundles.load_relation(folder / name).shape[0] == len(want["configs"])
    assert_holds(
        bundles.load_results(folder / "v1").aggregate_replicates(), expected["aggregate_replicates"]["v1"]
    )
    revisions = [
        each.provenance["caller"]["revision"] for each in bundles.load_generations(folder / "published")
    ]
    assert revisions == ["first", "second"]
