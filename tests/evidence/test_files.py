import hashlib
import os
import sys
from importlib import metadata

import pytest

import rundelta
from rundelta import evidence as ev
from tests.evidence.examples import codes

DATA = bytes(range(256)) * 9000  # more than two reads
INPUT = ev.InputDeclaration(name="train", reference="d/a.csv")


@pytest.fixture
def file(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.csv").write_bytes(DATA)
    return tmp_path / "d/a.csv"


def test_inputs_and_outputs_get_their_digest_and_origin(tmp_path, file):
    (found,) = ev.fingerprint_input(tmp_path, INPUT).artifacts
    assert (found.digest, found.size) == (hashlib.sha256(DATA).hexdigest(), len(DATA))
    assert (found.origin, found.content_origin, found.format_hint) == ("declared", "static", "csv")
    (output,) = ev.fingerprint_output(tmp_path, ev.parse_output_declaration("m=d/a.csv")).artifacts
    assert (output.digest, output.origin, output.media_type) == (found.digest, "runtime", None)
    file.unlink()
    (stale,) = ev.fingerprint_input(tmp_path, found).artifacts
    assert (stale.digest, stale.size, stale.content_origin) == (None, None, "unknown")


def test_what_is_not_a_plain_file_within_the_limit_is_not_read(tmp_path, file):
    (tmp_path / "link").symlink_to("d")
    (tmp_path / "to_file").symlink_to(file)
    os.mkfifo(tmp_path / "pipe")
    expected = {"link/a.csv": "symlink", "to_file": "symlink", "pipe": "not_regular", "d": "not_regular"}
    expected |= {"gone": "missing", "d/a.csv": "too_large", "x" * 300: "unreadable"}
    policy = ev.FingerprintPolicy(max_file_bytes=len(DATA) - 1)
    for reference, why in expected.items():
        result = ev.fingerprint_output(
            tmp_path, ev.OutputDeclaration(name="o", reference=reference), policy=policy
        )
        assert (result.artifacts, codes(result)) == ((), [f"output_{why}"])
    assert not codes(
        ev.fingerprint_input(tmp_path, INPUT, policy=ev.FingerprintPolicy(max_file_bytes=len(DATA)))
    )
    assert codes(ev.fingerprint_input(tmp_path / "link", ev.parse_input_declaration("a=a.csv")))


def swap_folder(file):
    file.parent.rename(file.parent.with_name("old"))
    file.parent.mkdir()
    file.write_bytes(DATA)


@pytest.mark.parametrize(
    "change",
    [
        lambda file: file.write_bytes(DATA + b"more"),
        lambda file: file.write_bytes(b"less"),
        lambda file: (file.write_bytes(DATA[::-1]), os.utime(file, ns=(1, 1))),
        lambda file: file.unlink(),
        swap_folder,
    ],
)
def test_a_file_that_changes_under_the_reader(tmp_path, file, monkeypatch, change):
    real_read, pending = os.read, [change]

    def read_then_change(descriptor, size):
        chunk = real_read(descriptor, size)
        if pending:
            pending.pop()(file)
        return chunk

    monkeypatch.setattr(os, "read", read_then_change)
    result = ev.fingerprint_input(tmp_path, INPUT)
    assert (result.artifacts[0].digest, codes(result)) == (None, ["input_changed_during_read"])


@pytest.mark.parametrize(
    "selections",
    [
        [INPUT, INPUT],
        [ev.InputDeclaration(name=str(number), reference="a") for number in range(257)],
        [INPUT.model_copy(update={"reference": "../a"})],
        [ev.InputArtifact(name="a", origin=ev.EvidenceOrigin.RUNTIME)],
        ["a=b"],
    ],
)
def test_a_bad_batch_is_refused(tmp_path, selections):
    with pytest.raises(ev.EvidenceError, match="explicit_input_invalid"):
        ev.fingerprint_inputs(tmp_path, selections)


def test_declarations():
    assert ev.parse_input_declaration("a=b=c").reference == "b=c"
    assert ev.parse_input_declaration("a=s3://b/c").uri == "s3://b/c"
    for text in ("a", "=b", "a=", "a=/b", "a=ftp://b", None):
        with pytest.raises(ev.EvidenceError, match="explicit_input_invalid"):
            ev.parse_input_declaration(text)
        with pytest.raises(ev.EvidenceError, match="explicit_output_invalid"):
            ev.parse_output_declaration(text)


def test_a_declaration_replaces_what_was_discovered_at_its_location():
    found = ev.discover_inputs(
        "import numpy\nnumpy.load('d/a.csv'); numpy.load('b')", source_reference="a.py"
    )
    selected = ev.select_inputs(found, [INPUT]).artifacts
    assert [(one.name, one.origin) for one in selected] == [("b", "static"), ("train", "declared")]
    with pytest.raises(ev.EvidenceError, match="explicit_input_invalid"):
        ev.select_inputs(found, [ev.InputDeclaration(name="b", reference="other")])


def test_runtime_environment(tmp_path):
    (tmp_path / "uv.lock").write_text("x")
    result = ev.capture_runtime_environment(distributions=["NumPy", "not_there"], root=tmp_path)
    versions = {package.name: package.version for package in result.evidence.packages}
    assert versions == {
        "numpy": metadata.version("numpy"),
        "not-there": None,
        "rundelta": rundelta.__version__,
    }
    assert codes(result) == ["environment_package_missing"]
    assert result.evidence.platform.value == sys.platform
    assert [one.content_origin for one in result.evidence.artifacts] == ["runtime"]
    for names in ("numpy", ["a b"], ["a_b", "A.b"], map(str, range(65))):
        with pytest.raises(ev.EvidenceError, match="environment_selection_invalid"):
            ev.capture_runtime_environment(distributions=names)


def test_a_package_without_a_version_is_unknown(tmp_path, monkeypatch):
    (tmp_path / "broken-1.dist-info").mkdir()
    (tmp_path / "broken-1.dist-info/METADATA").write_text("Name: broken\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert codes(ev.capture_runtime_environment(distributions=["broken"])) == [
        "environment_package_unreadable"
    ]


def test_lock_files(tmp_path):
    locks = ["conda.yaml", "environment.yml", "poetry.lock", "requirements-dev.txt", "requirements.lock"]
    for name in [*locks, "uv.lock.bak", "pyproject.toml"]:
        (tmp_path / name).write_text("x")
    os.truncate(tmp_path / "poetry.lock", 16 * 2**20 + 1)
    result = ev.discover_environment_specs(tmp_path)
    assert ([one.name for one in result.evidence.artifacts], codes(result)) == (locks, ["input_too_large"])
    (tmp_path / "requirements:x.txt").touch()
    assert codes(ev.discover_environment_specs(tmp_path)) == ["environment_spec_reference_invalid"]
    for number in range(27):
        (tmp_path / f"requirements{number}.txt").touch()
    result = ev.discover_environment_specs(tmp_path)
    assert (result.evidence.artifacts, codes(result)) == ((), ["environment_specs_limit"])
