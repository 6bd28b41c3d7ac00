"""Documents as plain JSON data, for tests to vary."""

import json

from rundelta import evidence as ev

A, B = "a" * 64, "b" * 64
SUBJECT = {"kind": "python", "reference": "train.py", "digest": A}


def plan(**fields):
    return {
        "schema_version": "apizr.experiment-plan/v1",
        "subject": SUBJECT,
        "execution": {"kind": "script"},
    } | fields


def run(**fields):
    base = {"schema_version": "apizr.experiment-run/v1", "plan_digest": B, "subject": SUBJECT}
    return base | {"status": "success"} | fields


def named(name, value, origin="runtime", **more):
    return {"name": name, "value": value, "origin": origin} | more


def read(document, library=ev):
    reader = library.read_plan if "execution" in document else library.read_run
    return reader(json.dumps(document).encode())


def nested(depth, value=1):
    return [nested(depth - 1, value)] if depth else value


def codes(result):
    return [diagnostic.code for diagnostic in result.diagnostics]


def notebook(*cells, **more):
    made = [
        cell if isinstance(cell, dict) else {"cell_type": "code", "source": cell.splitlines(True)}
        for cell in cells
    ]
    return json.dumps({"nbformat": 4, "cells": made} | more)
