import pytest
from axe_playwright_python.sync_playwright import Axe

from tests.support import case, form
from tools.screenshots import diff_page, source_pages


@pytest.fixture(scope="module")
def every_page(server, attention):
    paths = [
        "/",
        "/help",
        "/manual/review",
        "/diff",
        diff_page(server),
        "/docs",
        server.function_path(form("lit-test")).partition("/f/")[0],
    ]
    paths += [
        server.function_path(form("post-ra")),
        server.function_path(case("wide-load-two-users")),
    ]
    paths += source_pages(server).values()
    return [*attention.values(), *(server.url + path for path in paths)]


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_axe_finds_nothing_serious(theme, open_page, every_page, server):
    page, axe, serious = open_page(every_page[0], color_scheme=theme), Axe(), []
    options = {"resultTypes": ["violations"]}
    if theme == "dark":  # Only the colours differ.
        options["runOnly"] = ["color-contrast", "link-in-text-block"]

    def check():
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        violations = axe.run(page, options=options).response["violations"]
        serious.extend(
            (page.url, each["id"], each["nodes"][0]["html"])
            for each in violations
            if each["impact"] in ("serious", "critical")
        )

    for url in every_page:
        page.goto(url)
        check()
    page = open_page(f"{server.url}/a/0", expects_errors=True, color_scheme=theme)
    check()
    page.goto(server.url)
    page.locator("#source").fill(case("occupancy-gain").replace("11,", "11"))
    page.get_by_role("button", name="Analyze").click()
    page.locator("main .finding.error").wait_for()
    check()
    assert serious == []


@pytest.mark.parametrize("width", [360, 800, 1440])
def test_no_page_scrolls_sideways(width, open_page, every_page):
    page = open_page(every_page[0], viewport={"width": width, "height": 800})
    for url in every_page:
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") <= width, url
