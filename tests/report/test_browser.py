"""The pages in a real browser. The `page` fixture fails a test on any console message or network request."""

import re
import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

import polars as pl
import pytest

import rundelta as rd
from rundelta import dashboard
from tests.dashboard.serving import running
from tests.report.results import (
    HOSTILE,
    RANGES,
    add_run,
    erring,
    from_counts,
    hostile_store,
    plain_store,
    slipping,
)

CONDITIONS = "[data-table=conditions]:visible"
_STRAY_TEXT = """() => [...document.querySelectorAll("svg.rd-chart text")].filter((text) => {
    const [own, card] = [text, text.closest(".card")].map((element) => element.getBoundingClientRect());
    return own.width && (own.left < card.left || own.right > card.right);
}).map((text) => text.textContent)"""

# WCAG's ratio, against the backgrounds behind a text and the tile that it may lie on.
_FAINT_TEXT = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const paint = (colour, alpha = 1) => {
        Object.assign(pen, { fillStyle: colour, globalAlpha: alpha }).fillRect(0, 0, 1, 1);
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map((part) => ((part / 255 + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const under = (element) => (element ? [...under(element.parentElement), getComputedStyle(element)] : []);
    const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
    return [...document.querySelectorAll("body *")].filter((element) => {
        if (!hasText(element) || !element.getBoundingClientRect().width) return false;
        const styles = under(element), tile = element.parentElement.querySelector(":scope > rect[rx]");
        let back = styles.map((style) => paint(style.backgroundColor)).at(-1);
        if (tile && element.matches("g > [text-anchor=middle]"))
            back = paint(getComputedStyle(tile).color, +getComputedStyle(tile).fillOpacity);
        const ink = paint(styles.at(-1).color, styles.at(-1).opacity);
        return Math.max(ink / back, back / ink) < 4.5;
    }).map((element) => element.outerHTML);
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    store = plain_store(tmp_path_factory.mktemp("store"))
    add_run(store.root, "fixed")
    store.check("before", "fixed").save()
    saved = store.compare("before", "after").save()
    ui = dashboard.build(store.root).parent
    return ui, (ui / f"comparisons/{saved.id}.html").as_uri()


def show(page, html, folder):
    (folder / "page.html").write_text(html)
    page.goto((folder / "page.html").as_uri())


def column(page, table, place):
    return page.locator(f"{table} tbody td:nth-child({place})").all_inner_texts()


def visit_all(page, ui):
    """Follow every link from the first page, and return the text of each page."""
    waiting, seen = [ui / "index.html"], {}
    while waiting:
        if (path := waiting.pop()) not in seen:
            page.goto(path.as_uri())
            seen[path] = page.inner_text("body")
            assert page.evaluate("window.hacked") is None
            assert page.locator("img").count() == 0
            links = page.eval_on_selector_all("a", "links => links.map((link) => link.href)")
            waiting += [Path(unquote(urlsplit(link).path)) for link in links]
    assert set(seen) == set(ui.rglob("*.html"))
    return seen


def test_links_reach_every_page(page, site):
    assert len(visit_all(page, site[0])) == 10


def test_sorting(page, site):
    page.goto(site[1])
    assert column(page, CONDITIONS, 8)[:3] == ["worse", "worse", ""]
    page.click(f"{CONDITIONS} .more")
    assert len(column(page, CONDITIONS, 1)) == 20
    page.click(f"{CONDITIONS} th:has-text('load')")
    assert column(page, CONDITIONS, 1)[9:11] == ["2", "10"]
    for first in "0.0", "+70.0":
        page.click(f"{CONDITIONS} th:has-text('Change')")
        assert column(page, CONDITIONS, 5)[0] == first


def test_negative_and_tiny_numbers_sort_by_value(page, tmp_path):
    show(page, from_counts({"task": list("abcd")}, {0: 0.15, 1: 0.9, 2: 0, 3: 0.3}).to_html(), tmp_path)
    page.click(f"{CONDITIONS} th:has-text('Change')")
    assert column(page, CONDITIONS, 4) == ["−20.0", "−5.0", "+10.0", "+70.0"]
    page.click(f"{CONDITIONS} th:nth-child(6)")
    assert column(page, CONDITIONS, 1) == list("bcda")


def test_filtering_and_choosing_an_event(page, site):
    page.goto(site[1])
    page.fill(f"{CONDITIONS} input", "TASK-7")
    assert column(page, CONDITIONS, 2) == ["task-7"] * 2
    page.select_option(f"{CONDITIONS} select", "flagged")
    assert page.inner_text(f"{CONDITIONS} output") == "No match"
    page.fill(f"{CONDITIONS} input", "")
    assert column(page, CONDITIONS, 2) == ["task-3"] * 2
    page.click("button.event:has-text('slow')")
    assert column(page, CONDITIONS, 2) == []
    assert page.locator("[data-chart=heatmap] h3:visible").all_inner_texts() == ["Where slow changed"]

    page.click("nav >> text=Comparisons")
    page.wait_for_url("**/index.html")
    page.select_option("[data-table=results] [data-key=show]", "check")
    assert column(page, "[data-table=results]", 1) == ["passed"]
    page.goto(page.url.split("#")[0] + "#results.verdict=worse")
    page.wait_for_selector("[data-table=results] tbody tr:only-child:has-text('worse')")


def test_the_filter_reads_names_as_the_page_prints_them(page, tmp_path):
    axes = {"task": ["carrot", "carrot cake", "spoon"], "load": [-2, 0, 0.5, 10]}
    show(page, from_counts(axes, {0: 0.05, 11: 0.9}).to_html(), tmp_path)
    for typed, found in {
        "carrot 0": ["0 carrot", "0 carrot cake"],
        "0 · carrot": ["0 carrot"],
        "load 10 · task carrot": ["10 carrot"],
        "task=carrot cake load=0.5": ["0.5 carrot cake"],
        "task is spoon and load is -2": ["-2 spoon"],
        "load = −2 spo": ["-2 spoon"],
        "-15": ["-2 carrot"],
        "worse": ["10 spoon"],
        "20": [],
        "(": [],
    }.items():
        page.fill(f"{CONDITIONS} input", typed)
        rows = zip(column(page, CONDITIONS, 1), column(page, CONDITIONS, 2), strict=True)
        assert sorted(map(" ".join, rows)) == found, typed
    page.fill(f"{CONDITIONS} input", "")
    for way, change in ("fell", "−15.0"), ("rose", "+70.0"):
        page.select_option(f"{CONDITIONS} select", way)
        assert column(page, CONDITIONS, 5) == [change]


def test_back_and_reload_keep_the_event_filter_and_sort(page, site):
    page.goto(site[1])
    page.click("button.event:has-text('slow')")
    page.fill(f"{CONDITIONS} input", "task-7")
    page.locator(f"{CONDITIONS} th:has-text('load')").dblclick()
    page.click(f"{CONDITIONS} a >> nth=0")
    page.click(".back")
    page.click("nav >> text=Runs")
    page.wait_for_url("**/runs.html")
    page.go_back()
    page.reload()
    assert page.input_value(f"{CONDITIONS} input") == "task-7"
    assert column(page, CONDITIONS, 1) == ["10", "2"]
    assert page.is_visible("h2:text-is('slow by condition')")


def test_findings_lead_with_a_command_that_lists_their_episodes(page, site, cli):
    page.goto(site[1])
    assert page.locator("h2").all_inner_texts()[:3] == ["Worse", "Where to look", "Overall"]
    assert page.inner_text("#findings b >> nth=0") == "task is task-3"
    page.click("#findings .copyable button >> nth=0")
    command = page.evaluate("getSelection().toString()")
    assert command == page.inner_text(".verdict code")
    listed = cli(*shlex.split(command)[1:], "--store", site[0].parents[1]).stdout
    assert "task-3" in listed and "task-4" not in listed


def test_measures_and_ranges_in_tables(page, tmp_path):
    show(page, slipping(measures=["cost:lower"]).to_html(), tmp_path)
    cost = page.locator("#overall tr:has-text('cost') td").all_inner_texts()
    assert [text.split("\n")[0] for text in cost[:5]] == ["cost", "1,200", "1,800", "+600", "+50%"]
    page.click("button.event:has-text('pass')")
    assert column(page, CONDITIONS, 1) == [*RANGES[2:4], *RANGES[:2], *RANGES[4:]]
    page.click(f"{CONDITIONS} th:has-text('friction')")
    assert column(page, CONDITIONS, 1) == RANGES
    assert page.is_visible("[data-chart=profile]:has-text('pass along friction')")


def test_a_condition_shows_its_errors_and_flips_and_a_link_that_misses_says_why(page, tmp_path):
    result = erring(rd.check, tolerate=0.2, margin=0.25)
    show(page, result.to_html(), tmp_path)
    assert all(
        part in page.inner_text(".verdict .lines") for part in ("fails on a loss", "20 points", "25 points")
    )
    page.fill(f"{CONDITIONS} input", "task=d")
    assert "1 condition could not be compared" in page.inner_text(f"{CONDITIONS} .missing")
    page.fill(f"{CONDITIONS} input", "")
    page.select_option(f"{CONDITIONS} select", "errored")
    page.click(f"{CONDITIONS} tr:has-text('errored 0 → 70') a")
    page.wait_for_selector("#errors:has-text('70 of 100 episodes errored')")
    assert "6 broke, 3 fixed" in page.inner_text(".cell")
    assert [column(page, "#endings", place) for place in (2, 3)] == [
        ["97", "3", "0", "100"],
        ["24", "6", "70", "100"],
    ]
    assert page.inner_text("#command code") == """result.episodes("task = 'b'")"""
    for key, why in (
        (result.coverage.filter(task="d")["config_hash"].item(), "only in before"),
        ("x", "no condition"),
    ):
        page.evaluate("(key) => location.hash = `condition=${key}`", key)
        page.wait_for_selector(f"#absent:has-text('{why}')")


def test_on_paper_or_without_scripts_every_event_is_there(page, browser, tmp_path):
    tasks = pl.DataFrame({"task": [f"t{n}" for n in range(60)] * 2, "outcome": ["a"] * 60 + ["b"] * 60})
    show(page, rd.compare(tasks, tasks.clone(), axes="task", failures=["a", "b"]).to_html(), tmp_path)
    with browser.new_context(java_script_enabled=False) as context:
        (plain := context.new_page()).goto(page.url)
        assert plain.locator(CONDITIONS).count() == 3
        assert plain.inner_text("body").count("only the first 50 of 60 conditions") == 3
    page.fill(f"{CONDITIONS} input", "t")
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(f"{CONDITIONS} output").all_inner_texts() == ["60 of 60, filtered from 60 by: t"] * 3
    assert page.is_visible(".omits")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_enough_contrast(page, tmp_path, scheme):
    page.emulate_media(color_scheme=scheme)
    result = from_counts(
        {"a": list("wxyz"), "b": [1, 2, 3]}, {0: 0.9, 1: 0.32, 2: 0, 3: 0.1, 4: 0.25, 5: 0.29}
    )
    show(page, result.to_html(), tmp_path)
    assert page.evaluate(_FAINT_TEXT) == []
    ink, paper = ("#212121", "#fff") if scheme == "light" else ("#eee", "#1e1e1e")
    page.set_content(f"<body style='color:{ink};background:{paper}'>{result._repr_html_()}")
    assert page.evaluate(_FAINT_TEXT) == []


def test_one_condition_has_an_address_of_its_own(page, site):
    page.goto(site[1])
    page.locator("[data-chart=heatmap] g.linked:visible", has_text="load 10 · task task-3").click()
    page.wait_for_selector("#condition h1:text-is('10 · task-3')")
    page.go_back()
    page.locator(f"{CONDITIONS} tbody td.number").first.click()
    page.wait_for_selector("#condition")
    page.reload()
    page.wait_for_selector("#condition")
    assert page.is_hidden("#comparison")
    fail, _, slow = page.locator(".cell").all_inner_texts()
    assert all(part in fail for part in ("worse", "+70.0", "4 of 40", "32 of 40", "80.0%"))
    assert "not flagged" in slow
    page.click(".back")
    page.wait_for_selector("#comparison")


def test_light_and_dark(page, site):
    def colours():
        parts = "body", ".rd-chart .worse"
        return [page.eval_on_selector(part, "element => getComputedStyle(element).color") for part in parts]

    page.goto(site[1])
    light = colours()
    page.emulate_media(color_scheme="dark")
    assert not set(light) & set(colours())
    page.click(".theme")
    assert colours() == light


@pytest.mark.parametrize("width", [360, 1280])
def test_long_labels_stay_inside_the_page(page, tmp_path, width):
    axes = {f"{name} {'axis' * 30}": [f"{'W' * 200}{n}W" for n in range(2)] for name in "abcdef"}
    page.set_viewport_size({"width": width, "height": 800})
    show(page, from_counts(axes, {0: 0.9}).to_html(), tmp_path)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("svg.rd-chart:visible").count() == 4
    assert page.evaluate(_STRAY_TEXT) == []
    assert page.evaluate(
        "[...document.querySelectorAll('.scroll')].every((e) => e.scrollWidth === e.clientWidth)"
    )
    assert len(set(column(page, CONDITIONS, 1))) == 15
    page.fill(f"{CONDITIONS} input", f"{'W' * 200}0W · " * 5 + f"{'W' * 200}1W")
    assert page.inner_text(f"{CONDITIONS} output") == "1 of 1"


def test_hostile_names_stay_text(page, tmp_path):
    store = hostile_store(tmp_path / "store")
    saved = store.compare("previous", "latest").save()
    for path, text in visit_all(page, dashboard.build(store.root).parent).items():
        assert HOSTILE[0] in text, path
    show(page, saved.to_html(), tmp_path)
    assert set(HOSTILE[:-1]) < set(column(page, CONDITIONS, 1))
    page.click(f"{CONDITIONS} a:has-text('onerror')")
    page.wait_for_selector("#condition")
    assert page.inner_text("#condition h1") == f"{HOSTILE[1]} · 1"
    show(page, saved._repr_html_(), tmp_path)
    assert HOSTILE[0] in page.inner_text("body")
    assert page.evaluate("window.hacked") is None


def test_a_large_grid_says_what_it_leaves_out(page, tmp_path):
    result = from_counts({"task": [f"t{n}" for n in range(2000)], "load": list(range(10))}, {12_345: 0.9})
    show(page, html := result.to_html(), tmp_path)
    assert len(html.encode()) < 5e6
    assert "holds 16,000 of 20,000 conditions" in page.inner_text("#comparison")
    assert column(page, CONDITIONS, 2)[0] == "t1234"
    page.fill(f"{CONDITIONS} input", "t1234")
    assert "holds 16,000 of 20,000" in page.inner_text(f"{CONDITIONS} .missing")


def test_a_full_page_keeps_the_flagged_and_the_named(page, tmp_path, monkeypatch):
    monkeypatch.setattr("rundelta.report.pages.conditions.MOST_CELLS", 30)
    axes = {"a": [f"a{n}" for n in range(20)], "b": [f"b{n}" for n in range(20)]}
    show(page, from_counts(axes, dict.fromkeys(range(0, 400, 14), 0.9)).to_html(), tmp_path)
    page.select_option(f"{CONDITIONS} select", "flagged")
    assert page.inner_text(f"{CONDITIONS} output") == "15 of 29"

    monkeypatch.setattr("rundelta.report.pages.conditions.MOST_CELLS", 12)
    before, after = (
        {"task": [f"t{n:02}" for n in range(99)], "outcome": [*ends * 33]} for ends in ("yny", "nyy")
    )
    result = rd.compare(before, after, axes="task", success="y")
    show(page, result.to_html(), tmp_path)
    assert set(re.findall(r"t\d\d", dict(result.details)["cases"])) < set(column(page, CONDITIONS, 1))


def test_notebook_styles_do_not_leak(page, tmp_path):
    around = "<table><tr><th class='worse muted title paper'>a<td class=rd-quiet>b</table><svg><text class=bold>c</svg>"
    styles = """() => [...document.querySelectorAll("#around, #around *")].map((element) =>
        ["color", "font", "padding", "opacity", "fill", "text-align"].map((key) => getComputedStyle(element)[key]))"""
    page.set_content(f"<div id=around>{around}</div>")
    alone, result = page.evaluate(styles), from_counts({"task": ["a", "b"]}, {0: 0.9})
    page.set_content(f"<div id=around>{around}</div>{result._repr_html_()}{result.chart().svg}")
    assert page.evaluate(styles) == alone
    assert result.sentence in page.inner_text(".rd-result")


def test_the_served_pages_work_under_their_policy(page, site):
    with running(site[0].parents[1]) as server:
        page.goto(server.url)
        page.click("a.verdict")
        page.wait_for_selector(f"{CONDITIONS} tbody tr")
        assert page.inner_text("h1") == "before → after"


def test_under_censoring_the_table_shows_the_rates_that_the_change_lies_between(page, tmp_path):
    def run(*endings):
        return pl.DataFrame(endings, ["outcome", "days"], orient="row")

    before = run(("lost", 1), ("lost", 1), ("died", 2), ("lost", 4))
    after = run(("died", 1), ("died", 2), ("died", 3), ("lost", 4))
    result = rd.compare(before, after, time="days", censored="lost", failures=["died"], method="logrank_bh")
    show(page, result.to_html(), tmp_path)
    assert [column(page, CONDITIONS, place)[0] for place in (2, 3, 4)] == ["50.0%", "75.0%", "+25.0"]
    assert page.is_visible("#comparison [data-chart=incidence]")
    page.click(f"{CONDITIONS} a")
    page.wait_for_selector(".cell:has-text('estimate; 1 of 4 seen'):has-text('An estimate allows for')")


def test_with_one_trial_a_task_the_lost_tasks_come_first(page, tmp_path):
    before, after = ({"task": list("abcdef"), "outcome": list(ends)} for ends in ("nnyynn", "yynyyn"))
    show(page, rd.compare(before, after, axes="task", success="y").to_html(), tmp_path)
    assert column(page, CONDITIONS, 4) == ["−100.0", "+100.0", "+100.0", "+100.0", "0.0", "0.0"]


def test_a_public_data_set(page, shared, tmp_path):
    runs = (shared / "data/pi0_clutter" / name for name in ("baseline.csv", "cgvd.csv"))
    result = rd.compare(
        *runs, axes=["task", "distractor_kind", "n_distractors"], success="success", pair_by="seed"
    )
    show(page, result.to_html(), tmp_path)
    page.fill(f"{CONDITIONS} input", "worse")
    assert column(page, CONDITIONS, 2) == ["8", "14", "10"]
    assert page.inner_text(".verdict h2") == "Trade"
    assert "semantic and task is carrot" in page.inner_text("#findings b >> nth=0")
    page.set_viewport_size({"width": 390, "height": 800})
    assert (
        page.locator(f"{CONDITIONS} .pill").first.evaluate("pill => pill.getBoundingClientRect().right") < 378
    )
