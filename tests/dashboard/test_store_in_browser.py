"""A store's own pages in a real browser."""

from rundelta import dashboard
from tests.dashboard.serving import running


def test_a_turn_leads_to_its_comparison(page, store):
    page.goto(dashboard.build(store.root).with_name("history.html").as_uri())
    page.click("[data-table=turns-1] tbody td.number")
    page.wait_for_url("**/turns/*")
    assert page.title().startswith("worse: before → after")


def test_results_filter_by_verdict_and_by_id(page, store):
    failed, worse = store.check().save(), store.compare().save()
    page.goto(dashboard.build(store.root).as_uri())
    links = page.locator("[data-table=results] tbody a")
    page.fill("input[type=search]", worse.id[:8])
    assert links.get_attribute("href") == f"comparisons/{worse.id}.html"
    page.fill("input[type=search]", "")
    page.select_option("select[data-key=verdict]", "failed")
    assert links.get_attribute("href") == f"checks/{failed.id}.html"


def test_a_failed_refresh_shows_once_until_one_succeeds(page, store):
    index, names = dashboard.build(store.root), store.root / "trace-names.toml"
    with running(store.root) as server:
        names.write_text("[")
        for address in index.as_uri(), server.url:
            dashboard.refresh(store.root)
            page.goto(address)
            assert "may be out of date" in page.get_by_role("alert").inner_text()
    names.unlink()
    dashboard.refresh(store.root)
    page.goto(index.as_uri())
    assert page.get_by_role("alert").count() == 0
