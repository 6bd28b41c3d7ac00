"""The pages in a real browser. The `page` fixture fails a test on any console message or network request."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import polars as pl
import pytest

import rundelta as rd
from rundelta import dashboard
from tests.pages.results import HOSTILE, add_run, from_counts, hostile_store, plain_store
from tests.pages.serving import running

CONDITIONS = "[data-table=conditions]"
_STRAY_TEXT = """() => [...document.querySelectorAll("svg.rd-chart text")].filter((text) => {
    const [own, card] = [text, text.closest(".card")].map((element) => element.getBoundingClientRect());
    return own.width && (own.left < card.left || own.right > card.right);
}).map((text) => text.textContent)"""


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
    assert len(visit_all(page, site[0])) == 8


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
    page.select_option("select", "check")
    assert column(page, "table", 1) == ["passed"]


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
    fail, slow = page.locator(".cell").all_inner_texts()
    assert all(part in fail for part in ("worse", "+70.0", "4 of 40", "32 of 40", "after: 80.0%"))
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
    axes = {f"{name} {'axis' * 30}": [f"{'W' * 200}{n}" for n in range(2)] for name in "abcde"}
    page.set_viewport_size({"width": width, "height": 800})
    show(page, from_counts(axes, {0: 0.9}).to_html(), tmp_path)
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.locator("svg.rd-chart:visible").count() == 4
    assert page.evaluate(_STRAY_TEXT) == []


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
    assert page.inner_text(".verdict h2") == "Safer"
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.eval_on_selector(f"{CONDITIONS} .pill", "pill => pill.getBoundingClientRect().right") < 378
