import pytest

from rundelta.base.errors import InputError
from rundelta.readers.harness import read_logs
from tests.readers.harness.logs import read, rows, tally


def case(name, inside="", classname="m", time="0.5"):
    return f'<testcase classname="{classname}" name="{name}" time="{time}">{inside}</testcase>'


def suite(*cases, name="s"):
    return f'<testsuite name="{name}">{"".join(cases)}</testsuite>'


def report(path, *suites, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"<testsuites>{''.join(suites)}</testsuites>", encoding)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_each_element_gives_its_outcome(tmp_path, encoding):
    cases = [
        case("é", "<system-out>&lt;failure/&gt;</system-out>", time="1,234.5"),
        case("b", "<failure/><rerunFailure/><rerunError/>", time="0,25"),
        case("c", "<error/>", time=""),
        case("d", "<flakyError/>"),
        case("e", "<skipped/>"),
        '<testcase classname="m" name="f" status="notrun"/>',
    ]
    log = read(report(tmp_path / "a.xml", suite(suite(*cases)), encoding=encoding))
    assert rows(log, "test", "outcome", "attempts", "latency_s") == [
        ("é", "pass", 1, 1234.5),
        ("b", "fail", 3, 0.25),
        ("c", "error", 1, None),
        ("d", "flaky", 2, 0.5),
    ]
    assert "Left out 2 skipped tests." in log.notes


def test_pytests_reruns_and_teardowns_are_part_of_one_episode(tmp_path):
    cases = [
        case("a"),
        case("b"),
        case("a"),
        case("b", "<failure/>"),
        case("c", "<failure/>"),
        case("c", "<error/>"),
    ]
    log = read(report(tmp_path / "a.xml", suite(*cases, name="pytest")))
    assert rows(log, "test", "outcome", "attempts") == [("a", "flaky", 2), ("b", "fail", 2), ("c", "fail", 1)]


def test_other_runners_repeats_are_trials(tmp_path):
    log = read(report(tmp_path / "a.xml", suite(case("TestA"), case("TestA", "<failure/>"), case("TestA"))))
    assert (tally(log), log.frame["test"].n_unique()) == ({"pass": 2, "fail": 1}, 1)


def test_namesakes_in_different_suites_are_different_tests(tmp_path):
    suites = [suite(case("adds", classname="adds"), case("t"), name=name) for name in ("a.js", "b.js")]
    assert rows(read(report(tmp_path / "a.xml", *suites)), "suite", "test") == [
        *[("a.js", "adds"), ("m", "t | a.js")],
        *[("b.js", "adds"), ("m", "t | b.js")],
    ]


def test_a_file_for_each_class_is_one_run_and_a_second_build_is_another(tmp_path):
    for build in ("old", "new"):
        for module, name in ("xA", "xB", "yC"):
            report(tmp_path / build / module / f"TEST-{name}.xml", suite(case("t", classname=name)))
    (tmp_path / "new/pom.xml").write_text("<project/>")
    assert read(tmp_path / "new").frame["source_file"].to_list() == [
        "x/TEST-A.xml",
        "x/TEST-B.xml",
        "y/TEST-C.xml",
    ]
    assert len(read_logs([tmp_path / "old/x", tmp_path / "new/x"], {})) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE t [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><testsuite name="&b;"/>', "entities"),
        ('<!DOCTYPE t [<!ENTITY a SYSTEM "other.txt">]><testsuite>&a;</testsuite>', "entities"),
        ("<testsuite><testcase", "cut short"),
        (suite(case("a", "<skipped/>")), "no test that ran"),
    ],
)
def test_a_report_that_cannot_be_trusted_is_refused(tmp_path, text, message):
    (tmp_path / "a.xml").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.xml")
