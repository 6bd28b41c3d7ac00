import io
import json
import random
import zipfile
from functools import reduce
from operator import getitem

import numpy as np
import pytest
import trade_study
from numpy.lib import format as npy

from rundelta import bundles
from rundelta.bundles import reading
from tests.bundles.tables import OBSERVABLES, edited, exactly, refused, replace_scores, table


@pytest.fixture
def folder(tmp_path):
    bundles.save_result_bundle(table(), tmp_path / "b", observables=OBSERVABLES)
    return tmp_path / "b"


def places(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def outcome(package, folder):
    try:
        return exactly(package.load_results(folder))
    except (ValueError, FileNotFoundError) as error:
        assert package is trade_study or isinstance(error, bundles.BundleError | bundles.MissingBundleError)
        return isinstance(error, ValueError)


@pytest.mark.parametrize("legacy", [False, True])
def test_every_edit_of_a_manifest_is_judged_as_trade_study_judges_it(folder, legacy):
    if legacy:
        folder = folder.with_name("legacy")
        bundles.save_results(table(), folder)
    file, verdicts = folder / "meta.json", []
    original = file.read_text()
    values = [
        None,
        True,
        0,
        1,
        1.0,
        2,
        2.0,
        -1,
        "",
        "x",
        "../scores.npz",
        [],
        [[]],
        {},
        {"x": 1},
        float("nan"),
    ]
    for *parents, key in places(json.loads(original)):
        for edit in [*values, "remove", "add"]:
            manifest = json.loads(original)
            parent = reduce(getitem, parents, manifest)
            if edit == "remove":
                del parent[key]
            else:
                parent["extra" if edit == "add" and isinstance(parent, dict) else key] = edit
            file.write_text(json.dumps(manifest))
            verdicts.append(outcome(bundles, folder))
            assert verdicts[-1] == outcome(trade_study, folder), (parents, key, edit)
    assert 30 < verdicts.count(True) < len(verdicts) - 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "not readable JSON"),
        (b'{"a": "\xff"}', "not readable JSON"),
        (b"[" * 100_000, "not readable JSON"),
        (b"1" * 5000, "not readable JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"schema_version": 2}', "schema_version 2"),
        (b'{"encoding": "primitive-json-v1"}', "no schema_version"),
    ],
    ids=range(7),
)
def test_bad_manifests_say_what_is_wrong(folder, text, message):
    (folder / "meta.json").write_bytes(text)
    with refused(f"{folder}.*{message}"):
        bundles.load_results(folder)


def test_a_number_that_overflows_is_not_finite(folder):
    file = folder / "meta.json"
    file.write_text(file.read_text().replace('"rep":1', '"rep":1e999'))
    with refused("not finite"):
        bundles.load_results(folder)


def test_spacing_order_integer_weights_and_extra_files_are_accepted(folder):
    with edited(folder / "meta.json") as manifest:
        manifest["observables"][1]["weight"] = 2
    (folder / "meta.json").write_text(json.dumps(manifest, sort_keys=True, indent="\t"))
    (folder / "notes.txt").touch()
    assert repr(bundles.load_result_bundle(folder).observables) == repr(tuple(OBSERVABLES))


@pytest.mark.parametrize("name", ["meta.json", "scores.npz", "annotations.npz"])
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    with refused(name, FileNotFoundError):
        bundles.load_results(folder)


def test_a_changed_array_fails_its_digest(folder):
    np.savez(folder / "scores.npz", scores=np.zeros((2, 2)))
    with refused("differs from its digest"):
        bundles.load_results(folder)


def archive(**members):
    data = io.BytesIO()
    np.savez_compressed(data, **members)
    return data.getvalue()


def header_only(shape):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as zipped, zipped.open("scores.npy", "w") as member:
        npy.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "broken archive"),
        (archive(scores=np.ones((2, 2)))[:-30], "broken archive"),
        (header_only((2, 2)), "broken archive"),
        (header_only((10**6, 10**6)), "limit of 4 GiB"),
        (archive(scores=np.full((2, 2), None)), "pickled objects"),
        (archive(scores=np.ones((2, 2), bool)), "floats or integers"),
        (archive(scores=np.ones((3, 2))), "has shape"),
        (archive(scores=np.ones((2, 2)), more=np.ones(1)), "must hold only"),
    ],
    ids=range(8),
)
def test_bad_archives_get_a_clear_error_in_both_formats(folder, tmp_path, data, message):
    replace_scores(folder, data)
    bundles.save_results(table(), tmp_path / "legacy")
    (tmp_path / "legacy/scores.npz").write_bytes(data)
    for path in (folder, tmp_path / "legacy"):
        with refused(message):
            bundles.load_results(path)


def test_a_flipped_bit_in_a_legacy_archive_never_changes_a_score(tmp_path):
    bundles.save_results(table(), tmp_path)
    rng, sound, outcomes = random.Random(1), archive(scores=table().scores), []
    for position in range(len(sound)):
        data = bytearray(sound)
        data[position] ^= 1 << rng.randrange(8)
        (tmp_path / "scores.npz").write_bytes(data)
        outcomes.append(outcome(bundles, tmp_path))
    assert outcomes.count(True) > 100
    assert all(each is True or each == exactly(table()) for each in outcomes)


def test_a_file_past_the_limit_is_refused_unread(folder):
    with (folder / "meta.json").open("ab") as file:
        file.truncate(reading.MAX_FILE_BYTES + 1)  # sparse
    with refused("limit of 5 GiB"):
        bundles.load_results(folder)
    (folder / "meta.json").unlink()
