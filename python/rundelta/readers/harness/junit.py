"""JUnit XML, as pytest, Surefire, Gradle, jest-junit, go-junit-report and most other test runners write it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from rundelta.base.errors import InputError
from rundelta.readers.harness.choices import Choices
from rundelta.readers.harness.log import Episode, Harness, Part
from rundelta.readers.harness.names import told_apart
from rundelta.readers.harness.source import Source, check_size

_SUITE = re.compile(rb"<testsuites?[\s/>]")
# Surefire, Gradle and nextest nest a test's further tries in its one element.
_FLAKY, _RERUN = {"flakyFailure", "flakyError"}, {"rerunFailure", "rerunError"}
_NOT_RUN = {"notrun", "disabled", "skipped"}  # the `status` of GoogleTest and CTest


class _Test(NamedTuple):
    suite: str
    group: str
    name: str
    outcome: str | None  # None if it was skipped
    attempts: int
    seconds: float | None


def recognises(source: Source) -> bool:
    # Without its NULs, UTF-16 reads as ASCII.
    return source.suffix == ".xml" and _SUITE.search(source.head.replace(b"\0", b"")) is not None


def read(source: Source, choices: Choices) -> list[Part]:
    root = _parse(source)
    tests = [
        test for suite in root.iter() if suite.tag in ("testsuite", "testsuites") for test in _tests(suite)
    ]
    # Two suites may have a class and a test of the same names.
    names = told_apart([(f"{test.group}\0{test.name}", test.suite) for test in tests])
    episodes = [
        Episode(
            (test.group, name.partition("\0")[2]),
            test.outcome,
            facts={"attempts": test.attempts, "latency_s": test.seconds},
        )
        for test, name in zip(tests, names, strict=True)
        if test.outcome
    ]
    skipped = {"skipped test": len(tests) - len(episodes)}
    notes = [] if episodes else ["it has no test that ran."]
    # Surefire and Gradle write a file for each class.
    name = source.folder.name if source.path.name.startswith("TEST-") else source.name
    return [Part(source.path, name, episodes, notes, launch=str(source.folder), left_out=skipped)]


def _parse(source: Source) -> Element:
    """The elements without their text, which is captured output and can be most of the file."""

    def refuse(*_: object) -> NoReturn:
        raise InputError(
            f"{source.path} declares XML entities, which no test report needs; remove its DOCTYPE"
        )

    check_size(source.path.stat().st_size, source.path)
    tree, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    try:
        parser.Parse(source.path.read_bytes(), True)
    except expat.ExpatError as error:
        raise InputError(
            f"{source.path} is cut short or is not XML ({error}); write the report again"
        ) from None
    return tree.close()


def _tests(suite: Element) -> Iterator[_Test]:
    title, entries = suite.get("name", ""), defaultdict(list)
    for place, case in enumerate(suite.findall("testcase")):
        group, name = case.get("classname", ""), case.get("name", "")
        # jest-junit repeats the name as the class. Only pytest's repeated entries are one run of a test.
        entries[title if group in ("", name) else group, name, title == "pytest" or -1 - place].append(case)
    for (group, name, _), cases in entries.items():
        # pytest writes a failed try that it reran as an empty entry, and a failed teardown as one of its own.
        reruns = sum(not _tags(case) & {"failure", "error", "skipped"} for case in cases[:-1])
        nested = sum(child.tag in _FLAKY | _RERUN for child in cases[-1])
        yield _Test(title, group, name, _outcome(cases), 1 + reruns + nested, _seconds(cases[-1]))


def _tags(case: Element) -> set[str]:
    return {child.tag for child in case}


def _outcome(cases: list[Element]) -> str | None:
    """An `error` is an exception that the test did not expect: a failure of the code, and no outage."""
    tags = set().union(*map(_tags, cases))
    if "failure" in tags:
        return "fail"
    if "error" in tags:
        return "error"
    if "skipped" in tags or cases[-1].get("status") in _NOT_RUN:
        return None
    return "flaky" if tags & _FLAKY or len(cases) > 1 else "pass"


def _seconds(case: Element) -> float | None:
    with suppress(ValueError):
        time = case.get("time", "")
        return float(time.replace(",", "" if "." in time else "."))  # Surefire's 1,234.5, or a decimal comma
    return None


HARNESS = Harness("JUnit", ("suite", "test"), "pass", (), recognises, read)
