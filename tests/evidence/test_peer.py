"""Seeded random documents and programs, given both to us and to the real Apizr."""

import json
import random
from collections import Counter

import pytest

from rundelta import evidence as ev
from tests.evidence.examples import A, B, named, nested, plan, read, run
from tests.release.mutations import places_in

apizr = pytest.importorskip("apizr.experiments")

ROUNDS = 1200

ORIGINS = ["declared", "static", "runtime", "unknown"]
TIMES = """2026-01-01T00:00:00Z 2026-01-01t00:00z 2026-01-01_01:00:00,5+0530 2026-01-01T00:00:00.1234569-08:00
    1767225600 1767225600123 2026-01-01T00:00:00+05 2026-01-01T00:00:60Z 2026-01-01T24:00:00Z 2026-01-01
    0099-01-01T00:00:00Z 2026-01-01T00:00:00""".split()  # noqa: SIM905
ODD = [
    *(None, True, False, 0, -1, 1, 1.0, -0.0, 1e-5, 1e16, 2**63 - 1, 2**63, -(2**63), float("nan"), [], {}),
    *("", " ", "a", "A_.b", "a--b", "a-", "a\n", "\x7f"),
    *("\x85", "\u2028", "é", "ﬁ.t", "ﷺ" * 9, "😀", "\ud800"),
    *("a.class", "a.match", "a..b", "a b", "a/b", "a//b", "./a"),
    *("a/..", "...", "~a", "a~", "a:b", "a\\b", "/a"),
    *("s3://b", "s3://b/", "gs://a-b.c/..", "gs://a/..."),
    *("gs://a/.a", "gs://a/.", "https://A/x", "https://a--b/x"),
    *("https://a:1/x", "http://a/x", "s3://a/%20", "s3://a/b\n"),
    *("s3://a/" + "b" * 1018, A + "\n", A.upper(), B),
    *("csv", "json", "notebook", "failed", "success", nested(16), nested(17), {"": {"\0": [1.5, None]}}),
    *("é" * length for length in (64, 65, 128, 129, 256, 257, 512, 513, 1024, 1025, 8192, 8193)),
    *ORIGINS * 3,
    *TIMES,
]


def full_documents():
    def evidence(origin):
        file = {
            "name": "f",
            "reference": "d/f",
            "digest": A,
            "size": 1,
            "origin": origin,
            "content_origin": origin,
        }
        remote = {
            "name": "b",
            "uri": "s3://b/x",
            "origin": origin,
            "format_hint": "csv",
            "content_origin": "unknown",
        }
        value = {"value": "x", "origin": origin}
        packages = [
            {"name": "A_b", "version": "1", "origin": origin},
            {"name": "a", "version": None, "origin": "unknown"},
        ]
        subject = {"kind": "python", "reference": "a", "digest": A, "executable_digest": B}
        shared = {
            "subject": subject | {"module": "a.b", "capability_id": "c"},
            "randomness": [named("a", 1, origin, provider="z"), named("b", None, "unknown", provider="a")],
            "environment": {
                "python_version": value,
                "architecture": value,
                "packages": packages,
                "artifacts": [file],
            },
        }
        return [file, remote], [named("b", {"k": [1, 2.5]}, origin), named("a", None, "unknown")], shared

    inputs, parameters, shared = evidence("static")
    execution = {"kind": "k", "policy_digest": A, "controls": [named("c", 1, "declared")]}
    yield plan(inputs=inputs, parameters=parameters, execution=execution, **shared)
    inputs, parameters, shared = evidence("runtime")
    yield run(
        observed_inputs=inputs,
        effective_parameters=parameters,
        status="cancelled",
        metrics=[named("m", 0.5, unit="s"), named("a", [1])],
        outputs=[
            {"name": "o", "reference": "o", "digest": A, "size": 0, "media_type": "t", "origin": "runtime"}
        ],
        timing={"started_at": TIMES[0], "ended_at": TIMES[3], "duration_seconds": 2, "origin": "runtime"},
        diagnostics=[{"code": "z", "origin": "runtime"}, {"code": "a", "origin": "runtime"}],
        **shared,
    )


def mutate(document, rng):
    holder, key = rng.choice(list(places_in(document)))
    if rng.random() < 0.2:
        del holder[key]
    else:
        likely = ORIGINS if str(key).endswith("origin") else TIMES if str(key).endswith("_at") else ODD
        holder[key] = json.loads(json.dumps(rng.choice(rng.choice([likely, ODD]))))


def outcome(library, kind, text):
    try:
        return getattr(library, f"{kind}_bytes")(getattr(library, f"read_{kind}")(text))
    except ValueError:
        return None


@pytest.mark.parametrize(("kind", "document"), list(zip(["plan", "run"], full_documents(), strict=True)))
def test_acceptance_and_bytes(kind, document):
    rng, accepted = random.Random(kind), Counter()
    for _ in range(2 * ROUNDS):
        varied = json.loads(json.dumps(document))
        for _ in range(rng.choice([1, 1, 2])):
            mutate(varied, rng)
        text = json.dumps(varied).encode()
        ours = outcome(ev, kind, text)
        assert ours == outcome(apizr, kind, text), text
        accepted[ours is not None] += 1
    assert min(accepted[True], accepted[False]) > ROUNDS / 4


def test_floats_are_read_and_spelled_alike():
    rng = random.Random(1)
    floats = [rng.uniform(-1, 1) * 10.0 ** rng.randint(-320, 308) for _ in range(1000)]
    document = run(metrics=[named("a", floats)])
    assert ev.run_bytes(read(document)) == apizr.run_bytes(read(document, apizr))


IMPORTS = [
    *("import numpy as np", "import pandas as pd", "import random", "import joblib", "import torch"),
    *("from sklearn import metrics as m", "import sklearn.svm"),
    *("import tensorflow as tf", "from numpy import load"),
]
CALLEES = [
    *("np.load", "pd.read_csv", "pd.read_parquet", "joblib.load", "load", "joblib.dump", "f", "f()"),
    *("random.seed", "np.random.seed", "np.random.default_rng", "torch.manual_seed", "tf.random.set_seed"),
    *("sklearn.svm.SVC", "m.f1_score", "m.mean_squared_error"),
]
ARGUMENTS = [
    *("'a.csv'", "'a.csv'", "'b'", "'/a'", "'s3://b/k'", "'ftp://b'"),
    *(repr("x" * 129), "f'{x}'", "x", "*x", "b'a'"),
    *("1", "1", "1.0", "-1", "+2", "-0.0"),
    *("0.0", "True", "-True", "None", "4294967296", "9223372036854775808"),
]
KEYWORDS = ["seed=", "a=", "random_state=", "random_state=", "filename=", "value=", "compress=", "**"]
BINDINGS = [
    *("{} = 1", "del {}", "global {}", "nonlocal {}", "{}.a.b = 1"),
    *("{}[0] = 1", "({} := 1)", "{}: int", "{} += 1"),
    *("[0 for {} in x]", "import other as {}", "from . import {}", "for {} in x: pass", "def {}(): pass"),
    *("with x as {}: pass", "class {}: pass", "lambda {}: 0", "from {} import *"),
]
BLOCKS = [
    "def f():",
    "def f({name}):",
    "async def f(*{name}, k={call}):",
    "class C:",
    "class C({call}):",
    "if x:",
]
WRAPPERS = ["{call}"] * 5 + [
    "joblib.dump({call}, 'm')",
    "[{call} for x in {call}]",
    "lambda {name}: {call}",
    "lambda: {call}",
    "f({call})",
]


def statements(rng, depth=0):
    for _ in range(rng.randint(1, 5)):
        arguments = rng.choices(ARGUMENTS, k=rng.choice([0, 1, 1, 1, 2, 2]))
        arguments += [
            key + rng.choice(ARGUMENTS).lstrip("*")
            for key in rng.choices(KEYWORDS, k=rng.choice([0, 0, 1, 2]))
        ]
        parts = {
            "call": f"{rng.choice(CALLEES)}({', '.join(arguments)})",
            "name": rng.choice(CALLEES).split(".")[0].strip("()"),
        }
        roll = rng.random()
        if roll < 0.1:
            yield rng.choice(IMPORTS)
        elif roll < 0.2:
            yield rng.choice(BINDINGS).format(parts["name"])
        elif roll < 0.45 and depth < 3:
            yield rng.choice(BLOCKS).format(**parts)
            yield from (" " + line for line in statements(rng, depth + 1))
        else:
            yield rng.choice(WRAPPERS).format(**parts)


def test_discovery():
    rng, found = random.Random(2), Counter()
    for _ in range(ROUNDS // 3):
        source = "\n".join([*rng.sample(IMPORTS, 7), *statements(rng), *statements(rng)])
        for kind in ("inputs", "randomness", "metrics", "outputs"):
            ours, theirs = (
                getattr(library, f"discover_{kind}")(source, source_reference="a.py").model_dump(mode="json")
                for library in (ev, apizr)
            )
            assert json.dumps(ours, sort_keys=True) == json.dumps(theirs, sort_keys=True), source
            found[kind] += any(ours.get(key) for key in ("artifacts", "controls", "signals"))
    assert min(found.values()) > 5


def test_fingerprints(tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/a.csv").write_text("abc")
    (tmp_path / "uv.lock").write_text("too long")
    (tmp_path / "poetry.lock").symlink_to("uv.lock")
    (tmp_path / "link").symlink_to("d")
    targets = [
        "d/a.csv",
        "d",
        "gone",
        "gone/a",
        "link",
        "link/a.csv",
        "d/a.csv/x",
        "uv.lock",
        ".csv",
        "a.CSV",
    ]

    def observe(library, root):
        policy = library.FingerprintPolicy(max_file_bytes=3)
        inputs = tuple(library.parse_input_declaration(f"{t}={t}") for t in [*targets, "s3://b/a.npz"])
        outputs = tuple(library.parse_output_declaration(f"{t}={t}") for t in targets)
        results = [
            library.fingerprint_inputs(root, inputs, policy=policy),
            library.fingerprint_outputs(root, outputs, policy=policy),
            library.discover_environment_specs(root),
        ]
        return [result.model_dump(mode="json") for result in results]

    for root in (tmp_path, tmp_path / "link", tmp_path / "gone"):
        assert observe(ev, root) == observe(apizr, root)
